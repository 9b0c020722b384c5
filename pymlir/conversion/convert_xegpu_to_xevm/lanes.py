"""Gathers, scatters, prefetches and atomics, in which each lane has its own address."""

from __future__ import annotations

from functools import partial

from pymlir.conversion.convert_xegpu_to_xevm.hints import cache_control
from pymlir.conversion.convert_xegpu_to_xevm.types import (
    advanced,
    checked,
    lowered,
    not_distributed,
    pointer_type,
    require_whole_bytes,
    widened,
    xe_types,
)
from pymlir.dialects import arith, gpu, llvm, scf, vector, xegpu, xevm
from pymlir.dialects.xegpu.blocks import descriptor_of
from pymlir.dialects.xevm.attributes import LoadCacheControl, StoreCacheControl
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.ir import Operation, Type, Value, VectorType, element_type, i64, index
from pymlir.rewrite import Converted, lowering

_ATOMICS = {
    "addf": "fadd", "addi": "add", "assign": "xchg", "andi": "_and", "ori": "_or", "xori": "_xor",
    "maxs": "max", "maxu": "umax", "mins": "min", "minu": "umin", "maxnumf": "fmax",
    "minnumf": "fmin", "maximumf": "fmaximum", "minimumf": "fminimum",
}  # fmt: skip


def _own(op: Operation, new: Converted, value: Value, in_descriptor: bool) -> Value:
    """The lane's offset or mask. With a descriptor, a vector may hold those of all 16 lanes."""
    type = value.type
    if not isinstance(type, VectorType) or type.num_elements == 1:
        return lowered(new, value)
    if not in_descriptor or tuple(type.shape) != (SUBGROUP_SIZE,):
        raise not_distributed(op, f"has {type.num_elements} offsets or masks, not 1")
    own = vector.Extract.at(value, gpu.LaneId())
    return arith.IndexCast(own, type=i64) if type.element is index else own


@lowering
def lower_lane_descriptor(op: xegpu.CreateDesc | xegpu.UpdateOffset, new: Converted) -> Value:
    require_whole_bytes(op, element := descriptor_of(op).element)
    address = widened(lowered(new, op.operands[0]))
    return advanced(address, _own(op, new, op.offsets, in_descriptor=True), element)


def _pointer(memory: Value, base: Value, offset: Value | None, unit: Type | int) -> Value:
    address = advanced(widened(base), offset, unit) if offset else base
    return llvm.IntToPtr(address, type=pointer_type(memory.type))


def _masked(op: xegpu.Load | xegpu.Store, new: Converted, memory: Value) -> tuple[Value, Value]:
    """The lane's pointer and its mask."""
    type, value = memory.type, op.value.type
    require_whole_bytes(op, element_type(value))
    if isinstance(type, xegpu.TensorDesc) and isinstance(value, VectorType):
        if value.num_elements != type.chunk_size:
            raise not_distributed(op, f"moves {value.num_elements} elements, not one chunk")
    offset = op.offsets and _own(op, new, op.offsets, in_descriptor=False)
    mask = _own(op, new, op.mask, in_descriptor=isinstance(type, xegpu.TensorDesc))
    return _pointer(memory, lowered(new, memory), offset, element_type(value)), mask


@lowering
def lower_gather(op: xegpu.Load, new: Converted) -> Value:
    pointer, mask = _masked(op, new, op.source)
    type, alignment = new(op.type), xe_types(new).alignment
    hint = {"cache_control": LoadCacheControl.attribute(cache_control(op))}

    def load() -> list[Value]:
        return [checked(llvm.Load(pointer, type=type, alignment=alignment, attributes=hint))]

    return scf.if_(mask, load, lambda: [arith.Constant(0, type)])[0]


@lowering
def lower_scatter(op: xegpu.Store, new: Converted) -> list[Value]:
    pointer, mask = _masked(op, new, op.dest)
    value, alignment = new(op.value), xe_types(new).alignment
    hint = {"cache_control": StoreCacheControl.attribute(cache_control(op, is_store=True))}
    with scf.when(mask):
        checked(llvm.Store(value, pointer, alignment=alignment, attributes=hint))
    return []


@lowering
def lower_prefetch(op: xegpu.Prefetch, new: Converted) -> list[Value]:
    unit = op.offset_align_byte or element_type(op.source.type)
    if isinstance(unit, Type):
        require_whole_bytes(op, unit)
    offset = op.offsets and _own(op, new, op.offsets, in_descriptor=False)
    pointer = _pointer(op.source, lowered(new, op.source), offset, unit)
    checked(xevm.Prefetch(pointer, cache_control(op)))
    return []


@lowering
def lower_atomic(op: xegpu.AtomicRMW, new: Converted) -> Value:
    type = descriptor_of(op.tensor_desc)
    if op.kind not in _ATOMICS:
        raise op.error(f"has no atomic '{op.kind}' in the hardware; it has {', '.join(_ATOMICS)}")
    if type.rank != 1 or (type.is_scattered and type.num_elements > 1):
        raise not_distributed(op, "has more than one address")
    if op.mask.type is not VectorType(type.shape, element_type(op.mask.type)):
        raise op.error("needs a mask for each element")
    start = llvm.IntToPtr(new(op.tensor_desc), type=pointer_type(type))

    def update(number: int) -> list[Value]:
        pointer = llvm.GetElementPtr(start, [number], type.element)
        value = vector.Extract.at(op.value, number)
        return [checked(llvm.AtomicRMW(_ATOMICS[op.kind], pointer, value, "seq_cst"))]

    olds: list[Value] = []
    for number in range(type.num_elements):
        mask = vector.Extract.at(op.mask, number)
        olds += scf.if_(mask, partial(update, number), lambda: [arith.Constant(0, type.element)])
    return vector.FromElements(olds, type=op.type)


PATTERNS = [lower_lane_descriptor, lower_gather, lower_scatter, lower_prefetch, lower_atomic]
