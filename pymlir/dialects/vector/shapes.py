"""Ops that rearrange or reinterpret the elements of vectors."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.ub import POISON
from pymlir.dialects.vector.base import (
    POISON_INDEX,
    AnyVector,
    FixedVector,
    NonZeroRank,
    dense_of,
    dims_of,
    poison_of,
    resized_splat,
    type_of,
    vector_with,
)
from pymlir.ir import (
    DenseElementsAttr,
    FloatType,
    Folded,
    IndexType,
    IntegerType,
    MLIRError,
    Type,
    Value,
    VectorType,
    f16,
    f32,
)
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    DenseI64ArrayAttr,
    Op,
    OpValue,
    Pure,
    TypeFrom,
    attr,
    operand,
    result,
)


def stored_bits(element: Type) -> int:
    """The size of an element under the default data layout, in which a pointer has 64 bits."""
    return element.width if isinstance(element, IntegerType | FloatType | IndexType) else 64


class _Cast(OpValue):
    traits = [Pure]
    format = "$source attr-dict `:` type($source) `to` type($output)"

    source: Value = operand(AnyVector)
    output = result(AnyVector)


class ShapeCast(_Cast, name="vector.shape_cast"):
    """The same elements, in the same row-major order, in another shape."""

    traits = [AllElementTypesMatch("source", "output")]

    def verify_types(self) -> None:
        old, new = type_of(self.source), type_of(self)
        if old.num_elements != new.num_elements:
            raise self.error("has different number of elements at source and result")
        if sum(old.scalable) != sum(new.scalable):
            raise self.error("has different number of scalable dims at source and result")

    def fold(self) -> Folded:
        source = self.source
        if source.type is self.type:
            return source
        if isinstance(source, ShapeCast) or (isinstance(source, Transpose) and source.keeps_order):
            self.source = source.source
            return True
        dense = dense_of(source)
        return DenseElementsAttr(type_of(self), dense.data) if dense else poison_of(source)


class BitCast(_Cast, name="vector.bitcast"):
    """The bits of each innermost row, read as elements of another type."""

    def verify_types(self) -> None:
        old, new = type_of(self.source), type_of(self)
        if old.rank != new.rank or old.shape[:-1] != new.shape[:-1]:
            raise self.error(
                "requires the same rank, and equal sizes in all but the last dimension"
            )
        if len({stored_bits(t.element) * (t.shape[-1] if t.rank else 1) for t in (old, new)}) > 1:
            raise self.error("source/result bitwidth of the minor 1-D vectors must be equal")

    def fold(self) -> Folded:
        source = self.source
        if source.type is self.type:
            return source
        if isinstance(source, BitCast):
            self.source = source.source
            return self.source if self.source.type is self.type else True
        dense, old, new = dense_of(source), type_of(source).element, type_of(self).element
        if dense is None or not dense.is_splat:
            return None
        if (old, new) == (f16, f32):
            return DenseElementsAttr(type_of(self), dense.data * 2)
        if isinstance(old, IntegerType) and isinstance(new, IntegerType):
            if 0 < old.width < new.width and new.width % old.width == 0:
                bits = dense.raw[0] % (1 << old.width)
                repeated = sum(bits << shift for shift in range(0, new.width, old.width))
                return DenseElementsAttr.of(type_of(self), [repeated])
        return None


class Transpose(OpValue, name="vector.transpose"):
    """Permutes dimensions: dimension `i` of the result is `permutation[i]` of the source."""

    traits = [Pure]
    format = "$source `,` $permutation attr-dict `:` type($source) `to` type($output)"

    source: Value = operand(AnyVector)
    permutation: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result(AnyVector)

    def infer_result_types(self) -> Sequence[Type]:
        type, dims = type_of(self.source), dims_of(self.source.type)
        if sorted(self.permutation) != list(range(type.rank)):
            raise self.error(f"expected a permutation of {type.rank} dimensions")
        return [vector_with([dims[axis] for axis in self.permutation], type.element)]

    def accepts_result_types(self, inferred: Sequence[Type]) -> bool:
        return inferred[0].with_(scalable=()) is self.type.with_(scalable=())

    @property
    def keeps_order(self) -> bool:
        """Whether only dimensions of size 1 move."""
        dims = dims_of(self.source.type)
        moved = [axis for axis in self.permutation if dims[axis] != (1, False)]
        return moved == sorted(moved)

    def fold(self) -> Folded:
        source = self.source
        if known := resized_splat(source, type_of(self)) or poison_of(source):
            return known
        return source if source.type is self.type and self.keeps_order else None


class Shuffle(OpValue, name="vector.shuffle"):
    """Picks entries along the leading dimension of two vectors laid end to end; -1 is poison."""

    traits = [Pure, AllElementTypesMatch("first", "second", "output")]
    format = "operands $mask attr-dict `:` type(operands)"

    first: Value = operand(FixedVector)
    second: Value = operand(FixedVector)
    mask: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result(NonZeroRank)

    def infer_result_types(self) -> Sequence[Type]:
        if not self.mask:
            raise self.error("invalid mask length")
        first = type_of(self.first)
        return [VectorType((len(self.mask), *first.shape[1:]), first.element)]

    def verify_types(self) -> None:
        first, second = type_of(self.first), type_of(self.second)
        if first.rank != second.rank or first.shape[1:] != second.shape[1:]:
            raise self.error("requires operands that differ in their leading dimension at most")
        size = first.shape[0] + second.shape[0] if first.rank else 2
        for number, entry in enumerate(self.mask, 1):
            if not POISON_INDEX <= entry < size:
                raise self.error(f"mask index #{number} out of range")

    def fold(self) -> Folded:
        first, second, mask = type_of(self.first), type_of(self.second), list(self.mask)
        if not first.rank:
            return None
        size, start = first.shape[0], mask[0]
        is_run = mask == list(range(start, start + len(mask)))
        if is_run and (start, len(mask)) == (0, size):
            return self.first
        if is_run and (start, len(mask)) == (size, second.shape[0]):
            return self.second
        if poison_of(self.first) and poison_of(self.second):
            return POISON
        halves = [dense_of(each) for each in self.operands]
        if first.rank != 1 or not all(dense_of(v) or poison_of(v) for v in self.operands):
            return None
        # Any value may stand for poison.
        filler = next(half for half in reversed(halves) if half).element()
        elements = []
        for entry in mask:
            half = None if entry == POISON_INDEX else halves[entry >= size]
            elements.append(half.element(entry - size * (entry >= size)) if half else filler)
        return DenseElementsAttr.of(type_of(self), elements)


def _doubled(type: VectorType) -> VectorType:
    *outer, (size, scalable) = dims_of(type) or [(1, False)]
    return vector_with([*outer, (size * 2, scalable)], type.element)


def _halved(type: VectorType) -> VectorType:
    *outer, (size, scalable) = dims_of(type)
    if size % 2:
        raise MLIRError("the trailing dimension of the source must have an even number of elements")
    return vector_with([*outer, (size // 2, scalable)], type.element)


class Interleave(OpValue, name="vector.interleave"):
    """Alternates the elements of two vectors along the last dimension."""

    traits = [Pure, AllTypesMatch("lhs", "rhs"), TypeFrom("output", "lhs", _doubled)]
    format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($output)"

    lhs: Value = operand(AnyVector)
    rhs: Value = operand(AnyVector)
    output = result(NonZeroRank)


class Deinterleave(Op, name="vector.deinterleave"):
    """The even and the odd elements along the last dimension."""

    traits = [Pure, AllTypesMatch("even", "odd"), TypeFrom("even", "source", _halved)]
    format = "$source attr-dict `:` type($source) `->` type($even)"

    source: Value = operand(NonZeroRank)
    even = result(NonZeroRank, name="res1")
    odd = result(NonZeroRank, name="res2")
