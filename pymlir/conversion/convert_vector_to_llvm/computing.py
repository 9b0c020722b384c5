"""Lowers the ops that compute: multiply-adds, reductions, steps and masks."""

from __future__ import annotations

from typing import Any

from pymlir.conversion.convert_vector_to_llvm.rows import (
    convertible,
    from_rows,
    lane_numbers,
    row_type,
    splat,
)
from pymlir.conversion.to_llvm import unrolled
from pymlir.dialects import llvm, vector
from pymlir.ir import DenseElementsAttr, FloatType, Value, bit_width, i32
from pymlir.rewrite import Converted, Pattern, pattern
from pymlir.transforms.vector.building import Position

_REDUCTIONS = {
    "minui": "umin", "minsi": "smin", "maxui": "umax", "maxsi": "smax",
    "minnumf": "fmin", "maxnumf": "fmax", "minimumf": "fminimum", "maximumf": "fmaximum",
}  # fmt: skip


@convertible
def lower_fma(op: vector.FMA, new: Converted) -> Value:
    intrinsic = llvm.intrinsic("fmuladd")
    return unrolled(lambda type, *rows: intrinsic(*rows, type=type), new(op.operands), new(op.type))


@convertible
def lower_reduction(op: vector.Reduction, new: Converted) -> Any:
    type, name, operands = new(op.type), _REDUCTIONS.get(op.kind, op.kind), [new(op.source)]
    if not isinstance(type, FloatType):
        return llvm.intrinsic(f"vector.reduce.{name}")(*operands, type=type)
    if name in ("add", "mul"):
        start = new(op.acc) if op.acc else llvm.Constant(float(name == "mul"), type)
        name, operands = f"f{name}", [start, *operands]
    return llvm.intrinsic(f"vector.reduce.{name}")(*operands, fastmath=op.fastmath, type=type)


def reassociating() -> Pattern:
    """A pattern that lets each sum and product of floats be reordered."""

    @pattern(benefit=2)
    def allow_reassociation(op: vector.Reduction) -> Value | None:
        if "reassoc" in op.fastmath or not isinstance(op.type, FloatType):
            return None
        return vector.Reduction(op.kind, op.source, op.acc, op.fastmath | {"reassoc"})

    return allow_reassociation


@convertible
def lower_step(op: vector.Step, new: Converted) -> Value:
    return lane_numbers(row_type(new(op.type)))


@convertible
def lower_vscale(op: vector.VScale, new: Converted) -> Any:
    return llvm.intrinsic("vscale")(type=new(op.type))


@convertible
def lower_constant_mask(op: vector.ConstantMask, new: Converted) -> Value:
    type, (*outer, count) = row_type(new(op.type)), op.mask_dim_sizes
    lanes = [int(number < count) for number in range(type.shape[0])]
    set, unset = [llvm.Constant(DenseElementsAttr.of(type, bits), type) for bits in (lanes, [0])]
    return from_rows(op.type, new, lambda at: set if all(map(int.__lt__, at, outer)) else unset)


@convertible
def lower_create_mask(op: vector.CreateMask, new: Converted) -> Value:
    type, (*outer, count) = row_type(new(op.type)), new(op.bounds)
    if bit_width(count.type) > 32:
        # Narrow lanes compare faster, and the clamped bound fits them.
        for name, limit in (("smax", 0), ("smin", 2**31 - 1)):
            count = llvm.intrinsic(name)(count, llvm.Constant(limit, count.type))
        count = llvm.Trunc(count, type=i32)
    numbers = type.with_element(count.type)
    set = llvm.ICmp("slt", lane_numbers(numbers), splat(count, numbers))

    def row(position: Position) -> Value:
        mask: Value = set
        for entry, bound in zip(position, outer, strict=True):
            inside = llvm.ICmp("slt", llvm.Constant(entry, bound.type), bound)
            mask = llvm.Select(inside, mask, llvm.Constant(0, type))
        return mask

    return from_rows(op.type, new, row)
