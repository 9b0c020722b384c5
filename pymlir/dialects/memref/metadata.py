"""Asking a buffer for its rank, sizes, strides, offset and address."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.memref.allocation import Allocation
from pymlir.dialects.memref.base import AnyMemRef, Named, look_through_casts, ranked
from pymlir.dialects.memref.casts import Cast
from pymlir.dialects.memref.views import SubView, View
from pymlir.ir import Folded, IndexType, IntegerAttr, MemRefType, Type, Value, constant_int, index
from pymlir.ods import (
    NoMemoryEffect,
    Op,
    OpValue,
    Pure,
    SameVariadicResultSize,
    StridedMemRef,
    memref_of,
    operand,
    result,
    variadic_result,
)
from pymlir.ods.interfaces import IntegerRange, ViewLike


def dynamic_size(memref: Value, dim: int) -> Value | None:
    """The operand that gave a dynamic size to the op that made `memref`."""
    if isinstance(memref, Allocation):
        sizes = memref.dynamic_sizes
    elif isinstance(memref, View | SubView):
        sizes = memref.sizes
    else:
        return None
    return sizes[ranked(memref).shape[:dim].count(None)]


class Dim(Named, IntegerRange, name="memref.dim"):
    """The size of one dimension. The constructor also takes its number as an integer."""

    traits = [NoMemoryEffect]
    format = "attr-dict $source `,` $index `:` type($source)"

    source: Value = operand(AnyMemRef)
    index: Value = operand(IndexType())
    output = result(IndexType(), name="dim")

    def __init__(self, source: Value, index: Mixed, **keywords: Any) -> None:
        self._construct((source, as_value(index)), keywords)

    def verify_types(self) -> None:
        if isinstance(self.source.type, MemRefType) and not self.source.type.rank:
            raise self.error(f"needs a memref with dimensions, but got '{self.source.type}'")

    @property
    def known_dim(self) -> int | None:
        """The dimension's number, if it is a constant within the source's rank."""
        dim, type = constant_int(self.index), self.source.type
        is_valid = dim is not None and isinstance(type, MemRefType) and 0 <= dim < type.rank
        return dim if is_valid else None

    def integer_range(self, operands: Sequence[tuple[int, int]]) -> tuple[int, int]:
        return 0, 2**63 - 1

    def is_speculatable(self) -> bool:
        return self.known_dim is not None

    def fold(self) -> Folded:
        if (dim := self.known_dim) is None:
            return None
        if (size := ranked(self.source).shape[dim]) is not None:
            return IntegerAttr(size, index)
        return dynamic_size(self.source, dim) or look_through_casts(self)


class Rank(OpValue, name="memref.rank"):
    """The number of dimensions."""

    traits = [Pure]
    format = "$memref attr-dict `:` type($memref)"

    memref: Value = operand(AnyMemRef)
    output = result(index)

    def fold(self) -> Folded:
        type = self.memref.type
        return IntegerAttr(type.rank, index) if isinstance(type, MemRefType) else None


class ExtractAlignedPointerAsIndex(Named, name="memref.extract_aligned_pointer_as_index"):
    """The address from which the buffer's offset counts."""

    traits = [Pure]
    format = "$source `:` type($source) `->` type(results) attr-dict"

    source: Value = operand(AnyMemRef)
    output = result(index, name="intptr")


class ExtractStridedMetadata(Op, ViewLike, name="memref.extract_strided_metadata"):
    """The allocation, offset, sizes and strides, from which `reinterpret_cast` makes the buffer."""

    traits = [Pure, SameVariadicResultSize]
    format = "$source `:` type($source) `->` type(results) attr-dict"

    source: Value = operand(StridedMemRef)
    base_buffer = result(memref_of(ranks=[0]))
    offset = result(index)
    sizes = variadic_result(index)
    strides = variadic_result(index)

    def infer_result_types(self) -> Sequence[Type]:
        type = ranked(self.source)
        return [type.with_(shape=(), layout=None), *[index] * (1 + 2 * type.rank)]

    def fold(self) -> Folded:
        cast = self.source
        if not isinstance(cast, Cast) or not StridedMemRef.accepts(cast.source.type):
            return None
        if not all(map(self.is_unknown_or_unused, self.results[1:])):
            return None
        self.source = cast.source
        return True

    def static_value(self, result: Value) -> int | None:
        """What the source's type says of an offset, size or stride among the results."""
        type = ranked(self.source)
        assert type.strided is not None
        return [type.strided.offset, *type.shape, *type.strided.strides][result.number - 1]

    def is_unknown_or_unused(self, result: Value) -> bool:
        return not result.has_uses or self.static_value(result) is None
