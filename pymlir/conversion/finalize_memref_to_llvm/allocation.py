"""Lowers allocations, globals and copies."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.arguments import TENSOR
from pymlir.conversion.finalize_memref_to_llvm.common import (
    LLVMIndices,
    as_unranked,
    can_branch,
    descriptor,
    filled_shape,
    head_descriptor,
    repeat,
)
from pymlir.conversion.to_llvm import (
    Declarations,
    LLVMTypeConverter,
    MemRefDescriptor,
    llvm_types,
    size_in_bytes,
)
from pymlir.dialects import llvm, memref
from pymlir.dialects._structured import inline_body
from pymlir.dialects._views import Mixed
from pymlir.dialects.memref.base import any_memref, ranked
from pymlir.ir import (
    UNIT,
    DenseElementsAttr,
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    Operation,
    Type,
    Value,
    VectorType,
    at_end,
    bit_width,
    i8,
)
from pymlir.ir.nesting import descend
from pymlir.ir.shaped import row_major_strides
from pymlir.ods import AnyScalar
from pymlir.rewrite import Converted, lowering

_MALLOC_ALIGNMENT = 16
_NOT_ALLOCATED = 0xDEADBEEF
"""What the descriptor of a global has for the pointer to free, as upstream's does."""


class _Dense:
    """The sizes, strides and count of elements of a row-major buffer, as lowered values."""

    def __init__(self, types: LLVMTypeConverter, shape: Sequence[Mixed]) -> None:
        self.types, self.sizes = types, list(map(types.index, shape))
        self.strides: list[Value] = []
        self.count, known = types.index(1), 1
        for entry, size in zip(shape[::-1], self.sizes[::-1], strict=True):
            self.strides.insert(0, self.count)
            is_first, known = known == 1, known * entry if isinstance(entry, int) else 0
            if is_first:
                self.count = size
            else:
                self.count = types.index(known) if known else llvm.Mul(self.count, size)

    def at(self, type: Type, allocated: Value, aligned: Value) -> Value:
        fields = allocated, aligned, 0, self.sizes, self.strides
        return MemRefDescriptor.build(self.types, type, *fields, sizes_first=True).value


def is_contiguous(type: MemRefType) -> bool:
    if type.layout is None:
        return True
    if type.strided is None:
        return False
    dims = zip(type.shape, type.strided.strides, row_major_strides(type.shape), strict=True)
    return all(size == 1 or (dense is not None and stride == dense) for size, stride, dense in dims)


def _sizes(op: memref.Alloc | memref.Alloca, new: Converted) -> list[Mixed] | None:
    """None unless the layout is the identity, under that name or another."""
    type = ranked(op)
    if type.strided is not type.with_(layout=None).strided or op.symbols:
        return None
    if not llvm_types(new).can_convert(type):
        return None
    return filled_shape(type.shape, new(op.dynamic_sizes))


def _natural_alignment(element: Type) -> int:
    """What loads of `element` assume. Only vectors need more than `malloc` promises."""
    if not isinstance(element, VectorType):
        return 1
    scalar = element.element
    bits = bit_width(scalar) if isinstance(scalar, IntegerType | IndexType | FloatType) else 64
    size = (bits * (element.shape[-1] if element.rank else 1) + 7) // 8
    return 1 << (size - 1).bit_length()


def _in_space(pointer: Value, type: Type) -> Value:
    return pointer if pointer.type is type else llvm.AddrSpaceCast(pointer, type=type)


class Library:
    """The lowerings that call the C library, or upstream's runner library."""

    def __init__(self, aligned_alloc: bool, generic_functions: bool) -> None:
        self.aligned_alloc = aligned_alloc
        self.generic_functions = generic_functions
        self.declarations = Declarations()

    def _call(self, name: str, arguments: Sequence[Value], output: Type = llvm.void) -> Operation:
        if self.generic_functions:
            name = f"_mlir_memref_to_llvm_{name.replace('malloc', 'alloc')}"
        return self.declarations.call(name, arguments, output)

    def _allocate(
        self, op: memref.Alloc | memref.Realloc, types: LLVMTypeConverter, sizes: Sequence[Mixed]
    ) -> Value:
        type, index = ranked(op), types.index
        dense = _Dense(types, sizes)
        size = size_in_bytes(types, types(type.element), dense.count)
        alignment = op.alignment or _natural_alignment(type.element)
        if self.aligned_alloc:
            alignment = max(alignment, _MALLOC_ALIGNMENT)
            size = llvm.And(llvm.Add(size, index(alignment - 1)), index(-alignment))
            call = self._call("aligned_alloc", [index(alignment), size], llvm.ptr)
        else:
            size = llvm.Add(size, index(alignment)) if alignment > 1 else size
            call = self._call("malloc", [size], llvm.ptr)
            call.set_attribute(TENSOR, op.attributes.get(TENSOR))
        allocated = aligned = _in_space(call.results[0], types.pointer_to(type))
        if alignment > 1 and not self.aligned_alloc:
            negated = llvm.Sub(index(0), llvm.PtrToInt(allocated, type=types.index_type))
            aligned = llvm.GetElementPtr(allocated, [llvm.And(negated, index(alignment - 1))], i8)
        return dense.at(type, allocated, aligned)

    def _free(self, pointer: Value) -> None:
        self._call("free", [_in_space(pointer, llvm.ptr)])

    def lower_alloc(self, op: memref.Alloc, new: Converted) -> Value | None:
        sizes = _sizes(op, new)
        return None if sizes is None else self._allocate(op, llvm_types(new), sizes)

    def lower_realloc(self, op: memref.Realloc, new: Converted) -> Value:
        types, old = llvm_types(new), descriptor(new, op.source)
        sizes = filled_shape(ranked(op).shape, [new(op.size)] if op.size else [])
        grown = MemRefDescriptor(types, op.type, self._allocate(op, types, sizes))
        before, after = old.size(0), grown.size(0)
        kept = llvm.Select(llvm.ICmp("ult", before, after), before, after)
        size = size_in_bytes(types, types(old.type.element), kept)
        llvm.intrinsic("memcpy")(grown.aligned(), old.aligned(), size, False)
        self._free(old.allocated())
        return grown.value

    def lower_dealloc(self, op: memref.Dealloc, new: Converted) -> Sequence[Value]:
        self._free(head_descriptor(new, op.memref).allocated())
        return []

    def lower_copy(self, op: memref.Copy, new: Converted) -> Sequence[Value]:
        types = llvm_types(new)
        element = types(any_memref(op.source.type).element)
        if all(isinstance(type, MemRefType) for type in op.operand_types):
            source, target = descriptor(new, op.source), descriptor(new, op.target)
            if is_contiguous(source.type) and is_contiguous(target.type):
                dims = enumerate(source.type.shape)
                sizes: list[Mixed] = [source.size(dim) if n is None else n for dim, n in dims]
                size = size_in_bytes(types, element, LLVMIndices(types).product(sizes))
                llvm.intrinsic("memcpy")(target.data(), source.data(), size, False)
                return []
            if can_branch(op):
                _copy_in_loops(op, source, target)
                return []
        stack, addresses = llvm.intrinsic("stacksave")(type=llvm.ptr), []
        for operand in op.operands:
            value = new(operand)
            if isinstance(operand.type, MemRefType):
                value = as_unranked(types, operand.type.rank, value)
            addresses.append(llvm.Alloca(types.index(1), value.type))
            llvm.Store(value, addresses[-1])
        self.declarations.call("memrefCopy", [size_in_bytes(types, element), *addresses])
        llvm.intrinsic("stackrestore")(stack)
        return []


def _copy_in_loops(op: memref.Copy, source: MemRefDescriptor, target: MemRefDescriptor) -> None:
    types, element = source.types, source.types(source.type.element)

    def copy(dim: int, read: Value, write: Value) -> None:
        if dim == source.type.rank:
            llvm.Store(llvm.Load(read, type=element), write)
            return

        def body(at: Value) -> Sequence[Value]:
            first, second = (
                llvm.GetElementPtr(base, [llvm.Mul(at, side.stride(dim))], element)
                for base, side in ((read, source), (write, target))
            )
            descend(dim + 1, copy, dim + 1, first, second)
            return []

        repeat(op, types, source.size(dim), [], body)

    copy(0, source.data(), target.data())


@lowering
def lower_alloca(op: memref.Alloca, new: Converted) -> Value | None:
    if (sizes := _sizes(op, new)) is None:
        return None
    types, type = llvm_types(new), ranked(op)
    dense = _Dense(types, sizes)
    memory = llvm.Alloca(
        dense.count, types(type.element), op.alignment, type=types.pointer_to(type)
    )
    return dense.at(type, memory, memory)


@lowering
def lower_alloca_scope(op: memref.AllocaScope, new: Converted) -> Sequence[Value]:
    stack, results = llvm.intrinsic("stacksave")(type=llvm.ptr), inline_body(op.body, op)
    llvm.intrinsic("stackrestore")(stack)
    return results


@lowering
def lower_global(op: memref.Global, new: Converted) -> Sequence[Value]:
    types, type, value = llvm_types(new), op.memref_type, op.initial_value
    if type.strided is not type.with_(layout=None).strided:
        raise op.error(f"cannot be lowered: '{type}' does not have the identity layout")
    storage = types(type.element)
    for size in reversed(type.static_shape):
        storage = llvm.ArrayType(size, storage)
    if isinstance(value, DenseElementsAttr) and not type.rank and AnyScalar.accepts(type.element):
        value = value.element()
    is_visible = op.sym_visibility in (None, "public")
    lowered = llvm.Global(
        op.sym_name,
        storage,
        None if value is UNIT else value,
        op.constant,
        op.alignment,
        types.address_space(type),
        linkage="external" if is_visible else "private",
    )
    if value is UNIT:
        with at_end(lowered.initializer.add_block()):
            llvm.Return(llvm.Undef(type=storage))
    return []


@lowering
def lower_get_global(op: memref.GetGlobal, new: Converted) -> Value:
    types, type = llvm_types(new), ranked(op)
    dense = _Dense(types, type.static_shape)
    address = llvm.AddressOf(op.symbol, type=types.pointer_to(type))
    nothing = llvm.IntToPtr(types.index(_NOT_ALLOCATED), type=address.type)
    return dense.at(type, nothing, address)
