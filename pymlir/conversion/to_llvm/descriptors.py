"""A memref in the llvm dialect: the struct of its pointers, offset, sizes and strides."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Self, TypeVar

from pymlir.conversion.to_llvm.type_converter import LLVMTypeConverter
from pymlir.dialects import llvm
from pymlir.ir import MemRefType, MLIRError, StridedLayout, Type, Value

Part = TypeVar("Part")
Field = int | Value | Callable[[], Value]


def pack(
    start: Type | Value, parts: Iterable[tuple[Sequence[int], Value | Callable[[], Value]]]
) -> Value:
    """An aggregate with a value at each position. A function builds its value just before that."""
    whole = start if isinstance(start, Value) else llvm.Poison(type=start)
    for position, part in parts:
        whole = llvm.InsertValue(whole, part if isinstance(part, Value) else part(), position)
    return whole


def by_dimension(parts: Iterable[tuple[Sequence[int], Part]]) -> list[tuple[Sequence[int], Part]]:
    """A descriptor's fields, with each stride after its size: upstream's order for most ops."""
    return sorted(parts, key=lambda part: tuple(part[0][1:]))


def field_positions(rank: int) -> list[tuple[int, ...]]:
    return [(0,), (1,), (2,), *[(part, dim) for part in (3, 4) for dim in range(rank)]]


class MemRefDescriptor:
    """Reads the lowered `value` of a memref of this `type`. What the type fixes is a constant."""

    def __init__(self, types: LLVMTypeConverter, type: Type, value: Value) -> None:
        if not isinstance(type, MemRefType) or type.strided is None:
            raise MLIRError(f"'{type}' cannot be lowered: it is not a memref with strides")
        self.types, self.type, self.value = types, type, value
        self.layout: StridedLayout = type.strided

    @classmethod
    def build(
        cls,
        types: LLVMTypeConverter,
        type: Type,
        allocated: Field,
        aligned: Field,
        offset: Field,
        sizes: Sequence[Field],
        strides: Sequence[Field],
        start: Value | None = None,
        sizes_first: bool = False,
    ) -> Self:
        fields = [
            partial(types.index, each) if isinstance(each, int) else each
            for each in (allocated, aligned, offset, *sizes, *strides)
        ]
        parts = zip(field_positions(len(sizes)), fields, strict=True)
        ordered = parts if sizes_first else by_dimension(parts)
        return cls(types, type, pack(start or types(type), ordered))

    @classmethod
    def of_pointer(
        cls, types: LLVMTypeConverter, type: Type, pointer: Value, allocated: Value | None = None
    ) -> Self:
        """For a memref of static shape and layout, whose memory is at `pointer`."""
        layout = type.strided if isinstance(type, MemRefType) else None
        if layout is None or layout.offset is None or None in layout.strides:
            raise MLIRError(f"'{type}' must have a static layout")
        assert isinstance(type, MemRefType)
        strides = [each for each in layout.strides if each is not None]
        base = allocated or pointer
        return cls.build(types, type, base, pointer, layout.offset, type.static_shape, strides)

    def _field(self, known: int | None, *position: int) -> Value:
        if known is not None:
            return self.types.index(known)
        whole = self.value
        while self.types.forwards_fields and isinstance(whole, llvm.InsertValue):
            if (written := tuple(whole.position)) == position:
                return whole.value
            if written == position[:1]:
                break
            whole = whole.container
        return llvm.ExtractValue(self.value, position)

    def allocated(self) -> Value:
        """The pointer to free."""
        return self._field(None, 0)

    def aligned(self) -> Value:
        """The pointer from which `offset` counts."""
        return self._field(None, 1)

    def offset(self) -> Value:
        return self._field(self.layout.offset, 2)

    def size(self, dim: int) -> Value:
        return self._field(self.type.shape[dim], 3, dim)

    def stride(self, dim: int) -> Value:
        return self._field(self.layout.strides[dim], 4, dim)

    def sizes(self) -> list[Value]:
        return [self.size(dim) for dim in range(self.type.rank)]

    def strides(self) -> list[Value]:
        return [self.stride(dim) for dim in range(self.type.rank)]

    def fields(self) -> list[Value]:
        """Every field, as a call passes them."""
        return [self._field(None, *each) for each in field_positions(self.type.rank)]

    def data(self) -> Value:
        """The address of the first element."""
        if self.layout.offset == 0:
            return self.aligned()
        return llvm.GetElementPtr(self.aligned(), [self.offset()], self.types(self.type.element))


class UnrankedDescriptor:
    """Reads the lowered `value` of an unranked memref: its rank, and a ranked one's address."""

    def __init__(self, types: LLVMTypeConverter, value: Value) -> None:
        self.types, self.value = types, value

    @classmethod
    def build(cls, types: LLVMTypeConverter, rank: int | Value, pointer: Value) -> Self:
        type = llvm.StructType((types.index_type, llvm.ptr))
        return cls(types, pack(type, [((0,), types.index(rank)), ((1,), pointer)]))

    def rank(self) -> Value:
        return llvm.ExtractValue(self.value, (0,))

    def pointer(self) -> Value:
        return llvm.ExtractValue(self.value, (1,))

    def byte_size(self) -> Value:
        """The size of the ranked descriptor: two pointers, an offset, sizes and strides."""
        index = self.types.index
        count = llvm.Add(llvm.Mul(index(2), self.rank()), index(1))
        return llvm.Add(index(16), llvm.Mul(count, index((self.types.index_type.width + 7) // 8)))


def element_address(
    types: LLVMTypeConverter,
    type: Type,
    descriptor: Value,
    indices: Sequence[Value],
    in_bounds: bool = True,
) -> Value:
    """The address of an element of the memref of `type`, from lowered values.

    Pass `in_bounds=False` where it may lie outside, as for a masked access.
    """
    memref = MemRefDescriptor(types, type, descriptor)
    # A negative stride makes the sum wrap as an unsigned number.
    ascends = all(stride is not None and stride >= 0 for stride in memref.layout.strides)
    overflow = ("nsw, nuw" if ascends else "nsw") if in_bounds else "none"
    base, total = memref.data(), None
    for dim, term in enumerate(indices):
        if memref.layout.strides[dim] != 1:
            term = llvm.Mul(term, memref.stride(dim), overflow)
        total = term if total is None else llvm.Add(total, term, overflow)
    if total is None:
        return base
    no_wrap = ("inbounds, nuw" if ascends else "inbounds") if in_bounds else "none"
    return llvm.GetElementPtr(base, [total], types(memref.type.element), no_wrap)


def size_in_bytes(types: LLVMTypeConverter, element: Type, count: int | Value = 1) -> Value:
    """The size of `count` values of an LLVM type, as the target lays them out."""
    end = llvm.GetElementPtr(llvm.Zero(type=llvm.ptr), [count], element)
    return llvm.PtrToInt(end, type=types.index_type)
