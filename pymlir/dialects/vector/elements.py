"""Ops that build vectors from their parts, and take them apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, ClassVar, Self, cast

from pymlir.dialects.ub import POISON
from pymlir.dialects.vector.base import (
    POISON_INDEX,
    AnyVector,
    FixedVector,
    dense_of,
    dims_of,
    linearize,
    poison_of,
    resized_splat,
    shape_of,
    type_of,
    vector_or_scalar,
)
from pymlir.dialects.vector.shapes import ShapeCast
from pymlir.ir import (
    Attribute,
    DenseElementsAttr,
    FloatAttr,
    Folded,
    IntegerAttr,
    Type,
    Value,
    VectorType,
    constant_int,
    constant_of,
    element_type,
    index,
)
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    DenseI64ArrayAttr,
    DynamicIndexList,  # noqa: F401  (formats name it)
    Op,
    OpValue,
    Pure,
    TypeFrom,
    attr,
    merge_mixed,
    operand,
    result,
    split_mixed,
    variadic,
    variadic_result,
    vector_of,
    verify_mixed,
)

MAX_SEPARATE_ELEMENTS = 1 << 20
# Folding into a larger constant that has other uses would bloat the IR.
MAX_COPIED_CONSTANT = 256


def is_broadcastable(source: Type, target: VectorType) -> bool:
    if not isinstance(source, VectorType):
        return source is target.element
    pairs = zip(dims_of(source)[::-1], dims_of(target)[::-1], strict=False)
    return source.rank <= target.rank and all(old in (new, (1, False)) for old, new in pairs)


def splat_source(value: Value) -> Value | None:
    """The scalar that `value` is a broadcast of."""
    is_splat = isinstance(value, Broadcast) and not isinstance(value.source.type, VectorType)
    return value.operands[0] if is_splat and isinstance(value, Op) else None


def _number_of(value: Value) -> IntegerAttr | FloatAttr | None:
    """A scalar constant. Those of the llvm dialect may differ in type from their attributes."""
    constant = constant_of(value)
    is_number = isinstance(constant, IntegerAttr | FloatAttr) and constant.type is value.type
    return cast("IntegerAttr | FloatAttr", constant) if is_number else None


class Broadcast(OpValue, name="vector.broadcast"):
    """Repeats a scalar or a vector along new leading dimensions, and along those of size 1."""

    traits = [Pure, AllElementTypesMatch("source", "output")]
    format = "$source attr-dict `:` type($source) `to` type($output)"

    source: Value = operand()
    output = result(AnyVector)

    def verify_types(self) -> None:
        if not is_broadcastable(self.source.type, type_of(self)):
            raise self.error(f"cannot broadcast '{self.source.type}' to '{self.type}'")

    def fold(self) -> Folded:
        source, type = self.source, type_of(self)
        if source.type is type:
            return source
        if isinstance(source, ShapeCast) and is_broadcastable(source.source.type, type):
            pairs = zip(
                shape_of(source.source.type)[::-1], shape_of(source.type)[::-1], strict=False
            )
            if all(old == new for old, new in pairs):
                self.source = source.source
                return True
        if number := _number_of(source):
            return DenseElementsAttr.of(type, [number])
        return resized_splat(source, type) or poison_of(source)


class _Positioned(OpValue):
    """An op on one position of a vector, which is its last operand before the indices."""

    if TYPE_CHECKING:
        # Not annotations, which would count as the first fields.
        dynamic_position = cast("Sequence[Value]", ())
        static_position = cast("Sequence[int]", ())

    @property
    def position(self) -> list[int | Value]:
        return merge_mixed(self.dynamic_position, self.static_position)

    @position.setter
    def position(self, position: Sequence[int | Value]) -> None:
        self.dynamic_position, self.static_position = split_mixed(position)

    def _verify_position(self, whole: VectorType, part: Type) -> None:
        dynamic, static = self.dynamic_position, self.static_position
        if isinstance(part, VectorType) and not part.rank:
            raise self.error("expected a scalar instead of a 0-d vector")
        verify_mixed(self, "position", dynamic, static)
        if len(static) > whole.rank:
            raise self.error("expected position attribute of rank no greater than vector rank")
        for axis, entry in enumerate(self.position):
            if isinstance(entry, int) and not POISON_INDEX <= entry < whole.shape[axis]:
                raise self.error(
                    f"expected position attribute #{axis + 1} to be a non-negative integer "
                    "smaller than the corresponding vector dimension or poison (-1)"
                )

    def _fold_position(self, whole: VectorType) -> bool:
        old = self.position
        new = list(old)
        for axis, entry in enumerate(old):
            known = None if isinstance(entry, int) else constant_int(entry)
            if known is not None and POISON_INDEX <= known < whole.shape[axis]:
                new[axis] = known
        if new != old:
            self.position = new
        return new != old


class Extract(_Positioned, name="vector.extract"):
    """The element or the subvector at a position. The index -1 gives poison."""

    traits = [Pure, AllElementTypesMatch("source", "output")]
    format = """
        $source `` custom<DynamicIndexList>($dynamic_position, $static_position)
        attr-dict `:` type($output) `from` type($source)
    """

    source: Value = operand(AnyVector)
    dynamic_position: Sequence[Value] = variadic(index)
    static_position: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result()

    @classmethod
    def at(cls, source: Value, *position: int | Value) -> Self:
        """Build the op from integers and values."""
        return cls(source, *split_mixed(position))

    def infer_result_types(self) -> Sequence[Type]:
        whole = type_of(self.source)
        return [vector_or_scalar(dims_of(whole)[len(self.static_position) :], whole.element)]

    def accepts_result_types(self, inferred: Sequence[Type]) -> bool:
        return inferred[0] is self.type or any(
            shape_of(wrapped) == (1,) and element_type(wrapped) is bare
            for wrapped, bare in ((inferred[0], self.type), (self.type, inferred[0]))
        )

    def verify_types(self) -> None:
        self._verify_position(type_of(self.source), self.type)

    def fold(self) -> Folded:
        if self.source.type is self.type and not self.static_position:
            return self.source
        if known := poison_of(self.source):
            return known
        changed = self._fold_position(type_of(self.source))
        if POISON_INDEX in self.static_position:
            return POISON
        if self.type is not self.infer_result_types()[0]:
            return changed
        return self._constant() or self.fold_through_producer() or changed

    fold_through_producer: ClassVar[Callable[[Extract], Folded]]
    """Set by extract_folds.py, which knows all the ops that may produce the source."""

    def _constant(self) -> Attribute | None:
        dense, whole = dense_of(self.source), type_of(self.source)
        if dense is None or (self.dynamic_position and not dense.is_splat):
            return None
        first = 0 if dense.is_splat else linearize(self.static_position, whole.shape)
        if not isinstance(self.type, VectorType):
            return dense.element(first)
        count = 1 if dense.is_splat else self.type.num_elements
        return DenseElementsAttr.of(self.type, [dense.element(first + i) for i in range(count)])


class Insert(_Positioned, name="vector.insert"):
    """A vector with the element or subvector at a position replaced. The index -1 gives poison."""

    traits = [Pure, AllElementTypesMatch("value", "output"), AllTypesMatch("dest", "output")]
    format = """
        $value `,` $dest custom<DynamicIndexList>($dynamic_position, $static_position)
        attr-dict `:` type($value) `into` type($dest)
    """

    value: Value = operand()
    dest: Value = operand(AnyVector)
    dynamic_position: Sequence[Value] = variadic(index)
    static_position: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result(AnyVector)

    @classmethod
    def at(cls, value: Value, dest: Value, *position: int | Value) -> Self:
        """Build the op from integers and values."""
        return cls(value, dest, *split_mixed(position))

    def verify_types(self) -> None:
        self._verify_position(type_of(self), self.value.type)
        if len(self.static_position) + len(shape_of(self.value.type)) != type_of(self).rank:
            raise self.error("expected position rank + source rank to match dest vector rank")

    def fold(self) -> Folded:
        if self.value.type is self.type and not self.static_position:
            return self.value
        changed, dest = self._fold_position(type_of(self)), self.dest
        if isinstance(dest, Insert) and dest.position == self.position:
            self.dest = dest.dest
            return True
        return POISON if POISON_INDEX in self.static_position else self._constant() or changed

    def _constant(self) -> Attribute | None:
        dest, type = dense_of(self.dest), type_of(self)
        if dest is None or self.dynamic_position or type.is_scalable:
            return None
        if type.num_elements > (
            MAX_SEPARATE_ELEMENTS if self.dest.has_one_use else MAX_COPIED_CONSTANT
        ):
            return None
        if (part := dense_of(self.value) or _number_of(self.value)) is None:
            return None
        new = part.elements() if isinstance(part, DenseElementsAttr) else [part]
        if len(new) != prod(type.shape[len(self.static_position) :]):
            return None
        elements, first = dest.elements(), linearize(self.static_position, type.shape)
        elements[first : first + len(new)] = new
        return DenseElementsAttr.of(type, elements)


class FromElements(OpValue, name="vector.from_elements"):
    """A vector of the given scalars, in row-major order."""

    traits = [Pure, TypeFrom("elements", "output", element_type)]
    format = "$elements attr-dict `:` type($output)"

    elements: Sequence[Value] = variadic()
    output = result(FixedVector)

    def verify_types(self) -> None:
        if len(self.elements) != type_of(self).num_elements:
            raise self.error(f"has {len(self.elements)} elements, which do not fill '{self.type}'")

    def fold(self) -> Folded:
        first = self.elements[0].op
        if isinstance(first, ToElements) and first.source.type is self.type:
            if first.results == self.elements:
                return first.source
        numbers = [number for each in self.elements if (number := _number_of(each))]
        if len(numbers) == len(self.elements):
            return DenseElementsAttr.of(type_of(self), numbers)
        return None


class ToElements(Op, name="vector.to_elements"):
    """All the scalars of a vector, in row-major order."""

    traits = [Pure]
    format = "$source attr-dict `:` type($source)"

    source: Value = operand(AnyVector)
    elements = variadic_result()

    def infer_result_types(self) -> Sequence[Type]:
        type = type_of(self.source)
        if type.num_elements > MAX_SEPARATE_ELEMENTS:
            raise self.error(f"cannot have more than {MAX_SEPARATE_ELEMENTS} results")
        return [type.element] * type.num_elements

    def fold(self) -> Folded:
        if isinstance(self.source, FromElements):
            return self.source.elements
        scalar = splat_source(self.source)
        return scalar and [scalar] * len(self.results)


class Step(OpValue, name="vector.step"):
    """The indices 0, 1, 2..."""

    traits = [Pure]
    format = "attr-dict `:` type($output)"

    output = result(vector_of(index, ranks=[1]))


class VScale(OpValue, name="vector.vscale"):
    """The factor by which the hardware multiplies scalable dimensions."""

    traits = [Pure]
    format = "attr-dict"

    output = result(index)

    def result_names(self) -> Sequence[str]:
        return ["vscale"]
