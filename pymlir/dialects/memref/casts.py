"""Ops that give the same elements in the same places, under another type or with a promise."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.memref.base import AnyMemRef, Named, any_memref
from pymlir.ir import Folded, MemRefType, Type, Value
from pymlir.ods import (
    AllTypesMatch,
    I32Attr,
    Op,
    Pure,
    SameOperandsAndResultType,
    attr,
    memref_of,
    operand,
    result,
    variadic,
    variadic_result,
)
from pymlir.ods.interfaces import ViewLike


def _paired_numbers(
    source: MemRefType, target: MemRefType
) -> list[tuple[int | None, int | None]] | None:
    """Each size, stride and offset of one type beside the other's; None if they do not pair up."""
    if source.rank != target.rank:
        return None
    pairs = list(zip(source.shape, target.shape, strict=True))
    if source.layout is target.layout:
        return pairs
    first, second = source.strided, target.strided
    if first is None or second is None:
        return None
    strides = zip(first.strides, second.strides, strict=True)
    return [*pairs, (first.offset, second.offset), *strides]


def can_cast(source: Type, target: Type) -> bool:
    """Whether `memref.cast` takes one memref type to the other."""
    first, second = any_memref(source), any_memref(target)
    if (first.element, first.memory_space) != (second.element, second.memory_space):
        return False
    if isinstance(first, MemRefType) and isinstance(second, MemRefType):
        pairs = _paired_numbers(first, second)
        return pairs is not None and all(a is None or b is None or a == b for a, b in pairs)
    return isinstance(first, MemRefType) or isinstance(second, MemRefType)


def uncast(value: Value) -> Value:
    """What `value` is a cast of, if that cast only forgets static facts; otherwise `value`."""
    if not isinstance(value, Cast):
        return value
    source, target = value.source.type, value.type
    if not (isinstance(source, MemRefType) and isinstance(target, MemRefType)):
        return value
    pairs = _paired_numbers(source, target) if source.strided else None
    if pairs is None or any(known is None and claimed is not None for known, claimed in pairs):
        return value
    return value.source


class Cast(Named, ViewLike, name="memref.cast"):
    """The same buffer, under a type that says more or less of its rank, sizes and layout."""

    keeps_base = True
    traits = [Pure]
    format = "$source attr-dict `:` type($source) `to` type($output)"

    source: Value = operand(AnyMemRef)
    output = result(AnyMemRef, name="cast")

    def verify_types(self) -> None:
        if not can_cast(self.source.type, self.type):
            raise self.error(
                f"operand type '{self.source.type}' and result type '{self.type}' "
                "are cast incompatible"
            )

    def fold(self) -> Folded:
        inner = self.source
        if isinstance(inner, Cast) and isinstance(inner.source.type, MemRefType):
            if can_cast(inner.source.type, self.type):
                self.source = inner.source
                return self.source if self.source.type is self.type else True
        return inner if inner.type is self.type else None


class MemorySpaceCast(Named, ViewLike, name="memref.memory_space_cast"):
    """The same buffer, as seen from another memory space."""

    traits = [Pure]
    format = "$source attr-dict `:` type($source) `to` type($output)"

    source: Value = operand(AnyMemRef)
    output = result(AnyMemRef, name="memspacecast")

    def verify_types(self) -> None:
        if self.source.type.with_(memory_space=any_memref(self.type).memory_space) is not self.type:
            raise self.error(
                f"operand type '{self.source.type}' and result type '{self.type}' "
                "are cast incompatible"
            )

    def fold(self) -> Folded:
        if isinstance(self.source, MemorySpaceCast):
            self.source = self.source.source
            return self.source if self.source.type is self.type else True
        return self.source if self.source.type is self.type else None


class AssumeAlignment(Named, ViewLike, name="memref.assume_alignment"):
    """The same buffer, with the promise that its first element is aligned to so many bytes."""

    traits = [Pure, SameOperandsAndResultType]
    format = "$memref `,` $alignment attr-dict `:` type($memref)"

    memref: Value = operand(memref_of())
    alignment: int = attr(I32Attr)
    output = result(memref_of(), name="assume_align")

    def verify_types(self) -> None:
        if self.alignment <= 0 or self.alignment.bit_count() != 1:
            raise self.error("alignment must be power of 2")

    def fold(self) -> Folded:
        inner = self.memref
        is_known = isinstance(inner, AssumeAlignment) and inner.alignment == self.alignment
        return inner if is_known else None


class DistinctObjects(Op, ViewLike, name="memref.distinct_objects"):
    """The same buffers, with the promise that no two of them overlap."""

    traits = [Pure, AllTypesMatch("memrefs", "outputs")]
    format = "$memrefs attr-dict `:` type($memrefs)"

    memrefs: Sequence[Value] = variadic(memref_of())
    outputs = variadic_result(memref_of())

    def viewed(self, result: Value) -> Value:
        return self.operands[result.number]

    def verify_types(self) -> None:
        if not self.memrefs:
            raise self.error("expected at least one operand")
