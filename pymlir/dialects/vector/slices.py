"""Ops that read or replace a box of a vector."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from pymlir.dialects.vector.base import (
    NonZeroRank,
    ScalableRow,
    dense_of,
    dims_of,
    linearize,
    resized_splat,
    shape_of,
    type_of,
)
from pymlir.dialects.vector.elements import MAX_SEPARATE_ELEMENTS
from pymlir.ir import DenseElementsAttr, Folded, Operation, Type, Value, VectorType
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    I64ArrayAttr,
    I64Attr,
    OpValue,
    Pure,
    attr,
    operand,
    result,
    vector_of,
)


def box_numbers(offsets: Sequence[int], part: Type, whole: Type) -> Iterator[int]:
    """The row-major numbers, in `whole`, of the elements of a `part` placed at `offsets`."""
    shape, sizes = shape_of(whole), shape_of(part)
    sizes = (1,) * (len(shape) - len(sizes)) + sizes
    starts = [*offsets, *[0] * (len(shape) - len(offsets))]
    ranges = [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    return (linearize(position, shape) for position in product(*ranges))


def _verify_box(
    op: Operation, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int], whole: Type
) -> None:
    if any(stride != 1 for stride in strides):
        raise op.error("expected strides to be 1")
    for axis, (start, size, limit) in enumerate(zip(offsets, sizes, shape_of(whole), strict=False)):
        if start < 0 or size < 1 or start + size > limit:
            raise op.error(f"expected the slice of dimension {axis} to be confined to [0, {limit})")


class ExtractStridedSlice(OpValue, name="vector.extract_strided_slice"):
    """The box of `sizes` at `offsets` in the leading dimensions. Strides must be 1."""

    traits = [Pure]
    format = "$source attr-dict `:` type($source) `to` type($output)"

    source: Value = operand(NonZeroRank)
    offsets: Sequence[int] = attr(I64ArrayAttr)
    sizes: Sequence[int] = attr(I64ArrayAttr)
    strides: Sequence[int] = attr(I64ArrayAttr)
    output = result(NonZeroRank)

    def infer_result_types(self) -> Sequence[Type]:
        whole, sizes = type_of(self.source), self.sizes
        if not len(self.offsets) == len(sizes) == len(self.strides) <= whole.rank:
            raise self.error("expected offsets, sizes and strides of one length, within the rank")
        _verify_box(self, self.offsets, sizes, self.strides, whole)
        for axis, size in enumerate(sizes):
            if whole.scalable[axis] and size != whole.shape[axis]:
                raise self.error(f"expected the whole of the scalable dimension {axis}")
        return [whole.with_(shape=(*sizes, *whole.shape[len(sizes) :]))]

    def fold(self) -> Folded:
        if self.source.type is self.type:
            return self.source
        if self._look_through_inserts():
            return True
        type, dense = type_of(self), dense_of(self.source)
        if dense is None or dense.is_splat:
            return resized_splat(self.source, type)
        numbers = box_numbers(self.offsets, type, dense.type)
        return DenseElementsAttr.of(type, [dense.element(number) for number in numbers])

    def _look_through_inserts(self) -> bool:
        source, sizes = self.source, shape_of(self.type)
        offsets = [*self.offsets, *[0] * (len(sizes) - len(self.offsets))]
        while isinstance(source, InsertStridedSlice) and type_of(source.value).rank == len(sizes):
            inner = [mine - theirs for mine, theirs in zip(offsets, source.offsets, strict=True)]
            axes = list(zip(inner, sizes, shape_of(source.value.type), strict=True))
            if all(0 <= start <= limit - size for start, size, limit in axes):
                if shape_of(source.value.type)[len(self.sizes) :] != sizes[len(self.sizes) :]:
                    return False
                self.source, self.offsets = source.value, inner[: len(self.offsets)]
                return True
            if all(-size < start < limit for start, size, limit in axes):
                return False
            source = source.dest
        return False


class InsertStridedSlice(OpValue, name="vector.insert_strided_slice"):
    """A vector with the box at `offsets` replaced. Strides must be 1."""

    traits = [Pure, AllElementTypesMatch("value", "output"), AllTypesMatch("dest", "output")]
    format = "$value `,` $dest attr-dict `:` type($value) `into` type($dest)"

    value: Value = operand(NonZeroRank)
    dest: Value = operand(NonZeroRank)
    offsets: Sequence[int] = attr(I64ArrayAttr)
    strides: Sequence[int] = attr(I64ArrayAttr)
    output = result(NonZeroRank)

    def verify_types(self) -> None:
        part, whole = type_of(self.value), type_of(self)
        if len(self.offsets) != whole.rank:
            raise self.error("expected offsets of same size as destination vector rank")
        if not len(self.strides) == part.rank <= whole.rank:
            raise self.error("expected a stride for each source dimension, and no higher a rank")
        lead = whole.rank - part.rank
        _verify_box(self, self.offsets, [*[1] * lead, *part.shape], self.strides, whole)
        for inner, outer in zip(dims_of(part), dims_of(whole)[lead:], strict=True):
            if (inner[1] or outer[1]) and inner != outer:
                raise self.error("requires the scalable dimensions of both vectors to match")

    def fold(self) -> Folded:
        return self.value if self.value.type is self.type else None

    def constant(self) -> DenseElementsAttr | None:
        """The result, if both operands are constants and it is small enough to spell out."""
        part, whole, type = dense_of(self.value), dense_of(self.dest), type_of(self)
        if not part or not whole or type.is_scalable or type.num_elements > MAX_SEPARATE_ELEMENTS:
            return None
        elements = whole.elements()
        for source, target in enumerate(box_numbers(self.offsets, part.type, type)):
            elements[target] = part.element(source)
        return DenseElementsAttr.of(type, elements)


def _verify_multiple(op: Operation, position: int, part: VectorType) -> None:
    if position % part.num_elements:
        raise op.error("requires a position that is a multiple of the subvector's length")


class ScalableExtract(OpValue, name="vector.scalable.extract"):
    """The subvector at `pos` in a scalable vector."""

    traits = [Pure, AllElementTypesMatch("source", "output")]
    format = "$source `[` $pos `]` attr-dict `:` type($output) `from` type($source)"

    source: Value = operand(ScalableRow)
    pos: int = attr(I64Attr)
    output = result(vector_of(ranks=[1]))

    def verify_types(self) -> None:
        _verify_multiple(self, self.pos, type_of(self))


class ScalableInsert(OpValue, name="vector.scalable.insert"):
    """A scalable vector with the subvector at `pos` replaced."""

    traits = [Pure, AllElementTypesMatch("value", "dest"), AllTypesMatch("dest", "output")]
    format = "$value `,` $dest `[` $pos `]` attr-dict `:` type($value) `into` type($dest)"

    value: Value = operand(vector_of(ranks=[1]))
    dest: Value = operand(ScalableRow)
    pos: int = attr(I64Attr)
    output = result(ScalableRow)

    def verify_types(self) -> None:
        _verify_multiple(self, self.pos, type_of(self.value))
