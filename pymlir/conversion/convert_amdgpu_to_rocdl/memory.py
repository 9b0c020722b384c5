"""Buffer descriptors and the accesses through them, and the special loads of LDS."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from pymlir.chips import Chip
from pymlir.conversion.convert_amdgpu_to_rocdl.common import (
    bitcast,
    bits_of,
    is_cdna4,
    require,
    word,
    words_for,
)
from pymlir.conversion.to_llvm import MemRefDescriptor, element_address, llvm_types
from pymlir.dialects import amdgpu, llvm, rocdl
from pymlir.ir import IntegerType, Type, Value, VectorType, bit_width, i16, i32, i64
from pymlir.rewrite import Converted
from pymlir.transforms.gpu.direct_copies import AWAITED

_DATA_FORMAT = 7 << 12 | 4 << 15
"""32-bit floats. Raw accesses ignore the format, but one of 0 disables the buffer."""
_RDNA_LEVEL = 1 << 24
_SWIZZLES = 1 << 14


def _resized(value: Value, type: IntegerType) -> Value:
    width = bit_width(value.type)
    cast = llvm.ZExt if width < type.width else llvm.Trunc
    return value if width == type.width else cast(value, type=type)


def _byte_count(memref: MemRefDescriptor) -> Value:
    reaches: list[Value] = [
        llvm.Mul(*pair) for pair in zip(memref.sizes(), memref.strides(), strict=True)
    ]
    elements = reduce(llvm.intrinsic("umax"), reaches or [memref.types.index(1)])
    bits = llvm.Mul(_resized(elements, i64), llvm.Constant(bits_of(memref.type.element), i64))
    return llvm.UDiv(bits, llvm.Constant(8, i64))


def _descriptor(
    base: Value, size: Value, is_checked: bool, chip: Chip, space: int, stride: Value | None = None
) -> Value:
    flags = _DATA_FORMAT
    if chip.generation != "gcn5":
        flags |= _RDNA_LEVEL | (3 if is_checked else 2) << 28
    stride = stride or llvm.Constant(0, i16)
    made: Value = rocdl.op("make.buffer.rsrc")(
        base, stride, size, word(flags), type=llvm.PointerType(space)
    )
    return made


def _place(op: amdgpu.BufferAccess, new: Converted, chip: Chip) -> list[Value]:
    """The descriptor, the lane's and the wave's byte offsets, and the cache policy."""
    memref = MemRefDescriptor(llvm_types(new), op.memref.type, new(op.memref))
    if bits_of(memref.type.element) % 8:
        raise op.error("needs elements of whole bytes")
    position = word(op.index_offset or 0)
    for index, stride in zip(op.indices, memref.strides(), strict=True):
        position = llvm.Add(position, llvm.Mul(index, _resized(stride, i32)))
    size = word(bits_of(memref.type.element) // 8)
    offsets = [llvm.Mul(each, size) for each in (position, op.sgpr_offset or word(0))]
    buffer = _descriptor(memref.data(), _byte_count(memref), op.bounds_check, chip, 8)
    return [buffer, *offsets, word(0)]


def _moved_as(op: amdgpu.BufferAccess, type: Type) -> Type:
    """What an instruction moves in place of a vector of narrow elements."""
    bits = bits_of(type)
    if bits not in (8, 16, 32, 64, 96, 128):
        raise op.error(f"moves 8, 16, 32, 64, 96 or 128 bits at once, not {bits}")
    if not isinstance(type, VectorType) or (bit_width(type.element) >= 32 and bits > 32):
        return type
    return words_for(type) if bits >= 32 else IntegerType(bits)


def _load(op: amdgpu.BufferLoad, new: Converted, chip: Chip) -> Value:
    type = new(op.type)
    loaded = rocdl.op("raw.ptr.buffer.load")(*_place(op, new, chip), type=_moved_as(op, type))
    return bitcast(loaded, type)


def _store(op: amdgpu.BufferStore, new: Converted, chip: Chip) -> list[Value]:
    value = new(op.value)
    stored = bitcast(value, _moved_as(op, value.type))
    rocdl.op("raw.ptr.buffer.store")(stored, *_place(op, new, chip))
    return []


def _atomic(op: amdgpu.BufferAtomic, new: Converted, chip: Chip) -> list[Value]:
    name = op.name.rpartition("_")[2]
    rocdl.op(f"raw.ptr.buffer.atomic.{name}")(new(op.value), *_place(op, new, chip))
    return []


def _compare_swap(op: amdgpu.BufferCompareSwap, new: Converted, chip: Chip) -> Value:
    if bits_of(op.type) not in (32, 64):
        raise op.error("swaps 32 or 64 bits")
    both = [bitcast(new(each), IntegerType(bits_of(op.type))) for each in (op.value, op.expected)]
    old = rocdl.op("raw.ptr.buffer.atomic.cmpswap")(*both, *_place(op, new, chip))
    return bitcast(old, new(op.type))


def _fat_cast(op: amdgpu.FatRawBufferCast, new: Converted, chip: Chip) -> Value:
    types = llvm_types(new)
    source = MemRefDescriptor(types, op.source.type, new(op.source))
    base, offset = (source.data(), 0) if op.reset_offset else (source.aligned(), source.offset())
    size = op.valid_bytes or _byte_count(source)
    if isinstance(offset, Value) and not op.valid_bytes:
        # The descriptor starts ahead of the view, so its size must cover the offset too.
        element = llvm.Constant(bits_of(source.type.element) // 8, i64)
        size = llvm.Add(size, llvm.Mul(_resized(offset, i64), element))
    stride = None
    if op.swizzle_stride and chip.version // 100 in (94, 95):
        stride = llvm.Or(_resized(op.swizzle_stride, i16), llvm.Constant(_SWIZZLES, i16))
    fat = _descriptor(base, size, op.bounds_check, chip, 7, stride)
    sizes, strides = source.sizes(), source.strides()
    return MemRefDescriptor.build(types, op.type, fat, fat, offset, sizes, strides).value


def _address(new: Converted, memref: Value, indices: Sequence[Value]) -> Value:
    return element_address(llvm_types(new), memref.type, new(memref), new(indices), False)


def _gather(op: amdgpu.GatherToLds, new: Converted, chip: Chip) -> list[Value]:
    require(op, chip, lambda each: each.generation in ("gcn5", "rdna2"))
    if op.bits > 32:
        require(op, chip, is_cdna4, f"it for {op.bits} bits")
    source = _address(new, op.source, op.source_indices)
    if source.type is llvm.ptr:
        source = llvm.AddrSpaceCast(source, type=llvm.PointerType(1))
    target = _address(new, op.target, op.target_indices)
    copy = rocdl.op("load.to.lds")(source, target, op.bits // 8, 0, 0)
    copy.set_attribute(AWAITED, op.attributes.get(AWAITED))
    return []


def _transpose_load(op: amdgpu.TransposeLoad, new: Converted, chip: Chip) -> Value:
    require(op, chip, is_cdna4)
    assert isinstance(type := new(op.type), VectorType)
    width, address = bit_width(type.element), _address(new, op.source, op.indices)
    read = rocdl.op(f"ds.read.tr{width}.b{bits_of(type)}")
    return bitcast(read(address, type=type if width == 16 else words_for(type)), type)


RULES: dict[type, Any] = {
    amdgpu.BufferLoad: _load,
    amdgpu.BufferStore: _store,
    amdgpu.BufferAtomic: _atomic,
    amdgpu.BufferCompareSwap: _compare_swap,
    amdgpu.FatRawBufferCast: _fat_cast,
    amdgpu.GatherToLds: _gather,
    amdgpu.TransposeLoad: _transpose_load,
}
