"""Gathers, scatters, prefetches and atomics, in which each lane has its own address."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pymlir.conversion.convert_xegpu_to_xevm.hints import cache_control
from pymlir.conversion.convert_xegpu_to_xevm.types import (
    advanced,
    lowered,
    not_distributed,
    pointer_type,
    require_whole_bytes,
    widened,
    xe_types,
)
from pymlir.dialects import arith, gpu, llvm, scf, vector, xegpu, xevm
from pymlir.dialects.xegpu.blocks import descriptor_of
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
    if not in_descriptor or tuple(type.shape) != (xevm.SUBGROUP_SIZE,):
        raise not_distributed(op, f"has {type.num_elements} offsets or masks, not 1")
    own = vector.Extract.at(value, gpu.LaneId())
    return arith.IndexCast(own, type=i64) if type.element is index else own


@lowering
def lower_lane_descriptor(op: xegpu.CreateDesc | xegpu.UpdateOffset, new: Converted) -> Value:
    require_whole_bytes(op, element := descriptor_of(op).element)
    address = widened(lowered(new, op.operands[0]))
    return advanced(address, _own(op, new, op.offsets, in_descriptor=True), element)


def _address(op: Any, new: Converted, memory: Value, element: Type | int) -> Callable[[], Value]:
    """Asks for the operands now, which fixes the order of their bridges, and builds later."""
    if isinstance(element, Type):
        require_whole_bytes(op, element)
    base = lowered(new, memory)
    offset = op.offsets and _own(op, new, op.offsets, in_descriptor=False)

    def build() -> Value:
        address = advanced(widened(base), offset, element) if offset else base
        return llvm.IntToPtr(address, type=pointer_type(memory.type))

    return build


def _masked(op: xegpu.Load | xegpu.Store, new: Converted, memory: Value) -> tuple[Value, Value]:
    """The lane's pointer and its mask."""
    type, value = memory.type, op.value.type
    if isinstance(type, xegpu.TensorDesc) and isinstance(value, VectorType):
        if value.num_elements != type.chunk_size:
            raise not_distributed(op, f"moves {value.num_elements} elements, not one chunk")
    build = _address(op, new, memory, element_type(value))
    mask = _own(op, new, op.mask, isinstance(type, xegpu.TensorDesc))
    return build(), mask


@lowering
def lower_gather(op: xegpu.Load, new: Converted) -> Value:
    (pointer, mask), type = _masked(op, new, op.source), new(op.type)
    hint = {"cache_control": xevm.LoadCacheControl.attribute(cache_control(op))}

    def load() -> list[Value]:
        return [
            _checked(
                llvm.Load(pointer, type=type, alignment=xe_types(new).alignment, attributes=hint)
            )
        ]

    return scf.if_(mask, load, lambda: [arith.Constant(0, type)])[0]


@lowering
def lower_scatter(op: xegpu.Store, new: Converted) -> list[Value]:
    value, (pointer, mask) = new(op.value), _masked(op, new, op.dest)
    hint = {"cache_control": xevm.StoreCacheControl.attribute(cache_control(op, is_store=True))}
    with scf.when(mask):
        _checked(llvm.Store(value, pointer, alignment=xe_types(new).alignment, attributes=hint))
    return []


@lowering
def lower_prefetch(op: xegpu.Prefetch, new: Converted) -> list[Value]:
    unit = op.offset_align_byte or element_type(op.source.type)
    _checked(xevm.Prefetch(_address(op, new, op.source, unit)(), cache_control(op)))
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
    start, olds = llvm.IntToPtr(new(op.tensor_desc), type=pointer_type(type)), []
    for number in range(type.num_elements):

        def update(number: int = number) -> list[Value]:
            pointer = llvm.GetElementPtr(start, [number], type.element)
            value = vector.Extract.at(op.value, number)
            return [_checked(llvm.AtomicRMW(_ATOMICS[op.kind], pointer, value, "seq_cst"))]

        mask = vector.Extract.at(op.mask, number)
        olds += scf.if_(mask, update, lambda: [arith.Constant(0, type.element)])
    return vector.FromElements(olds, type=op.type)


def _checked(op: Any) -> Any:
    op.verify_declaration()
    return op


PATTERNS = [lower_lane_descriptor, lower_gather, lower_scatter, lower_prefetch, lower_atomic]
