"""Lowers the ops that only read descriptors, or make new ones."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.finalize_memref_to_llvm.common import (
    LLVMIndices,
    as_unranked,
    descriptor,
    extent_address,
    filled_shape,
    head_descriptor,
    repeat,
)
from pymlir.conversion.to_llvm import (
    LLVMTypeConverter,
    MemRefDescriptor,
    UnrankedDescriptor,
    element_address,
    llvm_types,
    size_in_bytes,
)
from pymlir.dialects import llvm, memref
from pymlir.dialects._views import Mixed
from pymlir.dialects.memref.base import any_memref, ranked
from pymlir.ir import MemRefType, StridedLayout, Type, Value, bit_width, constant_int, i8
from pymlir.rewrite import Converted, lowering


def _view(
    source: MemRefDescriptor,
    type: Type,
    offset: Mixed,
    sizes: Sequence[Mixed],
    strides: Sequence[Mixed],
) -> Value:
    """Another descriptor for the source's memory, which `type` may place in another space."""
    space = source.types.pointer_to(any_memref(type))
    allocated, aligned = (
        pointer if pointer.type is space else llvm.AddrSpaceCast(pointer, type=space)
        for pointer in (source.allocated(), source.aligned())
    )
    return source.build(source.types, type, allocated, aligned, offset, sizes, strides).value


def _unranked_view(source: MemRefDescriptor, type: Type, rank: Value) -> UnrankedDescriptor:
    """A descriptor on the stack for the source's memory, whose sizes and strides are to come."""
    types, storage = source.types, any_memref(type)
    size = UnrankedDescriptor.build(types, rank, llvm.Poison(type=llvm.ptr)).byte_size()
    slot = llvm.Alloca(size, i8, alignment=8)
    head = MemRefType((), storage.element, StridedLayout((), None), storage.memory_space)
    llvm.Store(_view(source, head, source.offset(), (), ()), slot)
    return UnrankedDescriptor.build(types, rank, slot)


@lowering
def lower_cast(op: memref.Cast, new: Converted) -> Value | None:
    types, source = llvm_types(new), op.source.type
    if not types.can_convert(source, op.type):
        return None
    if not isinstance(source, MemRefType):
        return llvm.Load(UnrankedDescriptor(types, new(op.source)).pointer(), type=new(op.type))
    value = new(op.source)
    return value if isinstance(op.type, MemRefType) else as_unranked(types, source.rank, value)


@lowering
def lower_memory_space_cast(op: memref.MemorySpaceCast, new: Converted) -> Value:
    types, source = llvm_types(new), head_descriptor(new, op.source)
    if isinstance(op.type, MemRefType):
        return _view(source, op.type, source.offset(), source.sizes(), source.strides())
    old = UnrankedDescriptor(types, new(op.source))
    cast, zero = _unranked_view(source, op.type, old.rank()), types.index(0)
    target = extent_address(new, op, cast.pointer(), zero)
    extents = extent_address(new, op.source, old.pointer(), zero)
    size = size_in_bytes(types, types.index_type, llvm.Add(old.rank(), old.rank()))
    llvm.intrinsic("memcpy")(target, extents, size, False)
    return cast.value


@lowering
def lower_reinterpret_cast(op: memref.ReinterpretCast, new: Converted) -> Value:
    offsets, sizes, strides = (
        [entry if isinstance(entry, int) else new(entry) for entry in entries]
        for entries in (op.mixed_offsets, op.mixed_sizes, op.mixed_strides)
    )
    source = head_descriptor(new, op.source)
    whole = llvm.Poison(type=new(op.type))
    pointers = source.allocated(), source.aligned()
    return source.build(source.types, op.type, *pointers, offsets[0], sizes, strides, whole).value


@lowering
def lower_transpose(op: memref.Transpose, new: Converted) -> Value:
    source, order = descriptor(new, op.source), op.permutation.positions or ()
    sizes, strides = list(map(source.size, order)), list(map(source.stride, order))
    return _view(source, op.type, source.offset(), sizes, strides)


@lowering
def lower_view(op: memref.View, new: Converted) -> Value:
    types, source = llvm_types(new), descriptor(new, op.source)
    start = llvm.GetElementPtr(source.aligned(), [new(op.byte_shift)], i8)
    sizes = filled_shape(ranked(op).shape, new(op.sizes))
    strides = LLVMIndices(types).row_major(sizes)
    return source.build(types, op.type, source.allocated(), start, 0, sizes, strides).value


def _as_index(types: LLVMTypeConverter, value: Value) -> Value:
    if value.type is types.index_type:
        return value
    resize = llvm.SExt if bit_width(value.type) < types.index_type.width else llvm.Trunc
    return resize(value, type=types.index_type)


@lowering
def lower_reshape(op: memref.Reshape, new: Converted) -> Value:
    types, source, shape = (
        llvm_types(new),
        head_descriptor(new, op.source),
        descriptor(new, op.shape),
    )

    def size_at(dim: Value) -> Value:
        address = element_address(types, shape.type, shape.value, [dim])
        return _as_index(types, llvm.Load(address, type=types(shape.type.element)))

    if isinstance(op.type, MemRefType):
        dims = enumerate(op.type.shape)
        sizes: list[Mixed] = [size_at(types.index(dim)) if n is None else n for dim, n in dims]
        return _view(source, op.type, source.offset(), sizes, LLVMIndices(types).row_major(sizes))
    rank = shape.size(0)
    reshaped = _unranked_view(source, op.type, rank)

    def fill(done: Value, stride: Value) -> Sequence[Value]:
        dim = llvm.Sub(llvm.Sub(rank, done), types.index(1))
        size = size_at(dim)
        llvm.Store(size, extent_address(new, op, reshaped.pointer(), dim))
        llvm.Store(stride, extent_address(new, op, reshaped.pointer(), llvm.Add(rank, dim)))
        return [llvm.Mul(stride, size)]

    repeat(op, types, rank, [types.index(1)], fill)
    return reshaped.value


@lowering
def lower_dim(op: memref.Dim, new: Converted) -> Value | None:
    types = llvm_types(new)
    if not types.can_convert(op.source.type):
        return None
    if not isinstance(op.source.type, MemRefType):
        ranked_at = UnrankedDescriptor(types, new(op.source)).pointer()
        address = extent_address(new, op.source, ranked_at, new(op.index))
        return llvm.Load(address, type=types.index_type)
    source, dim = descriptor(new, op.source), new(op.index)
    if (known := constant_int(dim)) is None:
        known = op.known_dim
    if known is not None and 0 <= known < source.type.rank:
        return source.size(known)
    size = source.size(0)
    for other in range(1, source.type.rank):
        size = llvm.Select(llvm.ICmp("eq", dim, types.index(other)), source.size(other), size)
    return size


@lowering
def lower_rank(op: memref.Rank, new: Converted) -> Value:
    if isinstance(op.memref.type, MemRefType):
        return llvm_types(new).index(op.memref.type.rank)
    return UnrankedDescriptor(llvm_types(new), new(op.memref)).rank()


@lowering
def lower_aligned_pointer(op: memref.ExtractAlignedPointerAsIndex, new: Converted) -> Value:
    return llvm.PtrToInt(head_descriptor(new, op.source).aligned(), type=new(op.type))


@lowering
def lower_metadata(op: memref.ExtractStridedMetadata, new: Converted) -> Sequence[Value]:
    source = descriptor(new, op.source)
    base = _view(source, op.base_buffer.type, 0, (), ())
    return [base, source.offset(), *source.sizes(), *source.strides()]
