"""What the lowerings of memref ops share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.to_llvm import (
    LLVMTypeConverter,
    MemRefDescriptor,
    UnrankedDescriptor,
    llvm_types,
)
from pymlir.dialects import llvm
from pymlir.dialects._views import Mixed, Shape
from pymlir.dialects.memref.base import any_memref
from pymlir.ir import Block, MemRefType, Operation, StridedLayout, Value, at_end
from pymlir.ods import SingleBlock
from pymlir.rewrite import Converted
from pymlir.transforms.core.block_splitting import split_off_head
from pymlir.transforms.indices import IndexBuilder


def descriptor(new: Converted, memref: Value) -> MemRefDescriptor:
    return MemRefDescriptor(llvm_types(new), memref.type, new(memref))


def head_descriptor(new: Converted, memref: Value) -> MemRefDescriptor:
    """A descriptor that has the pointers and the offset of a ranked or unranked memref."""
    if isinstance(memref.type, MemRefType):
        return descriptor(new, memref)
    types, unranked = llvm_types(new), any_memref(memref.type)
    head = MemRefType((), unranked.element, StridedLayout((), None), unranked.memory_space)
    address = UnrankedDescriptor(types, new(memref)).pointer()
    return MemRefDescriptor(types, head, llvm.Load(address, type=types(head)))


def extent_address(new: Converted, memref: Value, ranked: Value, position: Value) -> Value:
    """Where the descriptor at `ranked`, of an unranked memref, has a size or, later, a stride."""
    types = llvm_types(new)
    pointer = types.pointer_to(any_memref(memref.type))
    layout = llvm.StructType([pointer, pointer, types.index_type, types.index_type])
    first = llvm.GetElementPtr(ranked, [0, 3], layout)
    return llvm.GetElementPtr(first, [position], types.index_type)


def as_unranked(types: LLVMTypeConverter, rank: int, value: Value) -> Value:
    """The unranked descriptor for a ranked one, which it puts on the stack."""
    slot = llvm.Alloca(types.index(1), value.type)
    llvm.Store(value, slot)
    return UnrankedDescriptor.build(types, rank, slot).value


class LLVMIndices(IndexBuilder):
    """Products in the llvm dialect, of numbers and of values that are already converted."""

    def __init__(self, types: LLVMTypeConverter) -> None:
        self._types = types

    def known(self, entry: Mixed) -> Mixed:
        return entry

    def build_product(self, a: Mixed, b: Mixed) -> Mixed:
        return llvm.Mul(self._types.index(a), self._types.index(b))


def filled_shape(shape: Shape, dynamic: Sequence[Value]) -> list[Mixed]:
    left = iter(dynamic)
    return [next(left) if size is None else size for size in shape]


def can_branch(op: Operation) -> bool:
    """Whether the block of `op` may be split."""
    parent = op.parent_op
    return parent is not None and not parent.has(SingleBlock) and parent.name != "scf.while"


def open_block(op: Operation) -> Block:
    """Split the block before `op`. Gives the first part, which needs a terminator."""
    if not can_branch(op):
        raise op.error("lowers to a loop, so it needs convert-scf-to-cf to run first")
    return split_off_head(op)


def repeat(
    op: Operation,
    types: LLVMTypeConverter,
    count: Value,
    inits: Sequence[Value],
    body: Callable[..., Sequence[Value]],
) -> None:
    """Build, before `op`, a loop in which `body(i, *carried)` gives the next carried values.

    `body` builds before `op` too, and so may nest another loop.
    """
    zero, head = types.index(0), open_block(op)
    test, rest = open_block(op), op.block
    assert rest is not None
    counter, *carried = (test.add_argument(each.type, op.site) for each in (count, *inits))
    with at_end(head):
        llvm.Br(test, [zero, *inits])
    first = open_block(op)
    with at_end(first):
        llvm.Br(rest)
    following = body(counter, *carried)
    llvm.Br(test, [llvm.Add(counter, types.index(1)), *following])
    split_off_head(op)
    with at_end(test):
        llvm.CondBr(llvm.ICmp("slt", counter, count), first, rest)
