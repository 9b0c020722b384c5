"""Lowers the arith dialect to the llvm dialect."""

from __future__ import annotations

from typing import Any

from pymlir.conversion.scalar_to_llvm import ToLLVM, by_rows, fast_math, is_foreign_float, resized
from pymlir.conversion.to_llvm import llvm_types, one_to_one, unrolled
from pymlir.dialects import arith, llvm
from pymlir.dialects.arith.integer import width_of
from pymlir.dialects.llvm.intrinsics import intrinsic
from pymlir.ir import (
    DenseElementsAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    Type,
    Value,
    element_type,
    with_element_type,
)
from pymlir.rewrite import Converted, Pattern, Rewritten, lowering
from pymlir.transforms.arith import expand as arith_expand
from pymlir.transforms.arith import narrow_floats

__all__ = ["ConvertArithToLLVM", "patterns"]

_PLAIN = {
    arith.AndI: llvm.And, arith.OrI: llvm.Or, arith.XOrI: llvm.XOr,
    arith.RemSI: llvm.SRem, arith.RemUI: llvm.URem,
    arith.MaxSI: intrinsic("smax"), arith.MaxUI: intrinsic("umax"),
    arith.MinSI: intrinsic("smin"), arith.MinUI: intrinsic("umin"),
    arith.ExtSI: llvm.SExt, arith.ExtUI: llvm.ZExt,
    arith.ExtF: llvm.FPExt, arith.TruncF: llvm.FPTrunc,
    arith.SIToFP: llvm.SIToFP, arith.UIToFP: llvm.UIToFP,
    arith.FPToSI: llvm.FPToSI, arith.FPToUI: llvm.FPToUI,
}  # fmt: skip
_WRAPPING = {
    arith.AddI: llvm.Add, arith.SubI: llvm.Sub, arith.MulI: llvm.Mul,
    arith.ShLI: llvm.Shl, arith.TruncI: llvm.Trunc,
}  # fmt: skip
_EXACT = {
    arith.DivSI: llvm.SDiv, arith.DivUI: llvm.UDiv, arith.ShRSI: llvm.AShr, arith.ShRUI: llvm.LShr,
}  # fmt: skip
_FLOATING = {
    arith.AddF: llvm.FAdd, arith.SubF: llvm.FSub, arith.MulF: llvm.FMul, arith.DivF: llvm.FDiv,
    arith.RemF: llvm.FRem, arith.NegF: llvm.FNeg,
    arith.MaximumF: intrinsic("maximum"), arith.MinimumF: intrinsic("minimum"),
    arith.MaxNumF: intrinsic("maxnum"), arith.MinNumF: intrinsic("minnum"),
}  # fmt: skip


@lowering
def lower_constant(op: arith.Constant, new: Converted) -> Rewritten:
    if not llvm_types(new).can_convert(op.type) or isinstance(op.type, MemRefType):
        return None
    value = op.value
    if is_foreign_float(element := element_type(op.type)):
        if isinstance(value, FloatAttr):
            value = IntegerAttr(value.bits, new(element))
        elif isinstance(value, DenseElementsAttr):
            value = DenseElementsAttr(value.type.with_element(new(element)), value.data)
    return llvm.Constant(value, new(op.type))


@by_rows(arith.CmpI)
def lower_cmpi(op: arith.CmpI, type: Type, lhs: Value, rhs: Value) -> Value:
    return llvm.ICmp(op.predicate, lhs, rhs, type=type)


@by_rows(arith.CmpF)
def lower_cmpf(op: arith.CmpF, type: Type, lhs: Value, rhs: Value) -> Value:
    predicate = f"_{op.predicate}" if op.predicate in ("true", "false") else op.predicate
    return llvm.FCmp(predicate, lhs, rhs, type=type, **fast_math(op))


@lowering
def lower_select(op: arith.Select, new: Converted) -> Rewritten:
    if not llvm_types(new).can_convert(op.type):
        return None
    condition, *values = new(op.operands)
    if not isinstance(condition.type, llvm.ArrayType):
        return llvm.Select(condition, *values)
    return unrolled(lambda _, *parts: llvm.Select(*parts), [condition, *values], new(op.type))


@lowering(benefit=2)
def lower_cast_that_changes_nothing(
    op: arith.Bitcast | arith.IndexCast | arith.IndexCastUI, new: Converted
) -> Rewritten:
    if not llvm_types(new).can_convert(op.type):
        return None
    if not isinstance(op.type, MemRefType):
        return new(op.input) if new(op.input.type) is new(op.type) else None
    source, target = (new(element_type(each.type)) for each in (op.input, op))
    if width_of(source) != width_of(target):
        raise op.error("cannot be lowered: the elements of a memref cannot change their size")
    return new(op.input)


@by_rows(arith.IndexCast, arith.IndexCastUI)
def lower_index_cast(op: arith.IndexCast | arith.IndexCastUI, type: Type, value: Value) -> Value:
    return resized(value, type, op.is_signed)


@lowering
def lower_sum_with_carry(op: arith.AddUIExtended, new: Converted) -> Rewritten:
    if not llvm_types(new).can_convert(op.sum.type):
        return None
    total = arith.AddI(op.lhs, op.rhs)
    return [total, arith.CmpI("ult", total, op.lhs)]


@lowering
def lower_wide_product(op: arith.MulSIExtended | arith.MulUIExtended, new: Converted) -> Rewritten:
    if not llvm_types(new).can_convert(op.low.type):
        return None

    def high_half(type: Type, *operands: Value) -> Value:
        wide = with_element_type(type, IntegerType(2 * width_of(type)))
        lhs, rhs = (resized(each, wide, isinstance(op, arith.MulSIExtended)) for each in operands)
        shifted = llvm.LShr(llvm.Mul(lhs, rhs), llvm.Constant(width_of(type), wide))
        return llvm.Trunc(shifted, type=type)

    return [arith.MulI(op.lhs, op.rhs), unrolled(high_half, new(op.operands), new(op.high.type))]


def _table(targets: dict[Any, Any], settings: Any = None) -> list[Pattern]:
    return [one_to_one(source, target, settings) for source, target in targets.items()]


def patterns() -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`. They cover every op and float type."""
    computing: list[Any] = [
        *_FLOATING,
        arith.CmpF,
        arith.SIToFP,
        arith.UIToFP,
        arith.FPToSI,
        arith.FPToUI,
    ]
    return [
        arith_expand.expand_unsigned_ceiling,
        arith_expand.expand_signed_rounding,
        arith_expand.expand_scaling,
        arith_expand.expand_directed_rounding,
        *narrow_floats.cast_patterns(is_foreign_float),
        narrow_floats.promotion(is_foreign_float, computing),
        *_table({**_PLAIN, arith.Bitcast: llvm.Bitcast}),
        *_table(_WRAPPING, lambda op: {"overflow": op.overflow}),
        *_table(_EXACT, lambda op: {"exact": op.exact}),
        *_table(_FLOATING, fast_math),
        lower_constant,
        lower_cmpi,
        lower_cmpf,
        lower_select,
        lower_cast_that_changes_nothing,
        lower_index_cast,
        lower_sum_with_carry,
        lower_wide_product,
    ]


class ConvertArithToLLVM(ToLLVM, name="convert-arith-to-llvm"):
    """Lower arith ops on scalars and vectors to the llvm dialect."""

    def patterns(self) -> list[Pattern]:
        return patterns()
