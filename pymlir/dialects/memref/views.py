"""Views: the elements of a buffer, or some of them, in another arrangement."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Self

from pymlir.dialects import _reshapes, _views
from pymlir.dialects._views import (
    Mixed,
    SliceOp,
    check_rank_reduction,
    has_identity_layout,
    known_int,
    slice_fields,
    static_or_none,
)
from pymlir.dialects.memref.base import (
    AnyMemRef,
    Named,
    any_memref,
    check_identity_layout,
    check_same_storage,
    layout_of,
    ranked,
)
from pymlir.dialects.memref.casts import Cast
from pymlir.dialects.memref.layouts import (
    collapsed_type,
    dropped_dims,
    expanded_type,
    is_rank_reduced,
    select_dims,
    subview_type,
    without_dims,
)
from pymlir.ir import (
    AffineMap,
    Folded,
    MemRefType,
    StridedLayout,
    Value,
    constant_int,
    i8,
    index,
)
from pymlir.ir.shaped import size_text
from pymlir.ods import (
    DenseI64ArrayAttr,
    DynamicIndexList,  # noqa: F401  (formats below name it)
    Pure,
    SignlessIntegerOrIndex,
    StridedMemRef,
    attr,
    memref_of,
    operand,
    result,
    variadic,
)
from pymlir.ods.interfaces import ViewLike
from pymlir.syntax import Parser, Printer


class Window(Named, SliceOp, ViewLike):
    """The base of the views that have offsets, sizes and strides."""

    keeps_base = True
    traits = [Pure]

    source: Value = operand(AnyMemRef)
    offsets: Sequence[Value] = variadic(index)
    sizes: Sequence[Value] = variadic(index)
    strides: Sequence[Value] = variadic(index)
    static_offsets: Sequence[int] = attr(DenseI64ArrayAttr)
    static_sizes: Sequence[int] = attr(DenseI64ArrayAttr)
    static_strides: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result(StridedMemRef)


class SubView(Window, name="memref.subview"):
    """A slice of a buffer. Its type may leave out dimensions of size 1."""

    format = """
        $source `` custom<DynamicIndexList>($offsets, $static_offsets)
        custom<DynamicIndexList>($sizes, $static_sizes)
        custom<DynamicIndexList>($strides, $static_strides)
        attr-dict `:` type($source) `to` type($output)
    """

    source: Value = operand(StridedMemRef)
    output = result(StridedMemRef, name="subview")

    @property
    def full_type(self) -> MemRefType:
        """The type that the slice has with all its dimensions."""
        source = ranked(self.source)
        return subview_type(source, self.mixed_offsets, self.mixed_sizes, self.mixed_strides)

    @property
    def dropped_dims(self) -> set[int]:
        """The dimensions of the source that the result lacks."""
        full, type = self.full_type, ranked(self)
        found = dropped_dims(full, type)
        if found is None:
            # Only the strides of unit dimensions can be at odds, and those address nothing.
            found = _views.dropped_dims(full.shape, type.shape)
        assert found is not None
        return found

    def verify_types(self) -> None:
        source, found = ranked(self.source), ranked(self)
        self.verify_slice((source.rank,) * 3)
        check_same_storage(self, source, found)
        full = self.full_type
        check_rank_reduction(self, full, found)
        if not is_rank_reduced(full, found):
            raise self.error(
                f"expected result type to be '{full}' or a rank-reduced version "
                f"(mismatch of result layout), but got '{found}'"
            )
        self.verify_in_bounds(source.shape)

    def fold(self) -> Folded:
        type, source = ranked(self), self.source
        if source.type is not type:
            return None
        layout = layout_of(type)
        if type.is_static and None not in (layout.offset, *layout.strides):
            return source
        if not isinstance(source, SubView) or source.mixed_sizes != self.mixed_sizes:
            return None
        return source if self.is_dense_from_origin else None

    @property
    def is_dense_from_origin(self) -> bool:
        pairs = zip(self.mixed_offsets, self.mixed_strides, strict=True)
        return all((known_int(offset), known_int(stride)) == (0, 1) for offset, stride in pairs)


def subview(
    source: Value,
    offsets: Sequence[Mixed],
    sizes: Sequence[Mixed],
    strides: Sequence[Mixed] | None = None,
    *,
    drop: Collection[int] = (),
) -> SubView:
    """Build a `SubView` with its type inferred, less the unit dimensions in `drop`."""
    strides = [1] * len(sizes) if strides is None else strides
    type = without_dims(subview_type(ranked(source), offsets, sizes, strides), drop)
    return SubView(source, *slice_fields(offsets, sizes, strides), type=type)


class ReinterpretCast(Window, name="memref.reinterpret_cast"):
    """The source's allocation under a new offset, sizes and strides. The old ones do not count."""

    format = """
        $source `to` `offset` `` `:` custom<DynamicIndexList>($offsets, $static_offsets)
        `` `,` `sizes` `` `:` custom<DynamicIndexList>($sizes, $static_sizes)
        `` `,` `strides` `` `:` custom<DynamicIndexList>($strides, $static_strides)
        attr-dict `:` type($source) `to` type($output)
    """

    output = result(StridedMemRef, name="reinterpret_cast")

    def verify_types(self) -> None:
        type = ranked(self)
        self.verify_slice((1, type.rank, type.rank))
        check_same_storage(self, self.source.type, type)
        layout = layout_of(type)
        for what, claimed, given in (
            ("size", type.shape, self.mixed_sizes),
            ("offset", [layout.offset], self.mixed_offsets),
            ("stride", layout.strides, self.mixed_strides),
        ):
            for number, entry in zip(claimed, given, strict=True):
                if number is not None and number != entry:
                    wanted = size_text(static_or_none(entry))
                    raise self.error(f"expected result type with {what} = {wanted}, not {number}")

    def fold(self) -> Folded:
        inner = self.source
        if isinstance(inner, ReinterpretCast | Cast) or (
            isinstance(inner, SubView) and all(known_int(n) == 0 for n in inner.mixed_offsets)
        ):
            self.source = inner.source
            return True
        type = ranked(self)
        if inner.type is type and type.is_static and self.static_offsets[0] == 0:
            layout = layout_of(type)
            return None if None in (layout.offset, *layout.strides) else inner
        return None


def reinterpret(
    source: Value, offset: Mixed, sizes: Sequence[Mixed], strides: Sequence[Mixed]
) -> ReinterpretCast:
    """Build a `ReinterpretCast` whose type shows all that is static."""
    storage = any_memref(source.type)
    layout = StridedLayout(tuple(map(static_or_none, strides)), static_or_none(offset))
    shape = tuple(map(static_or_none, sizes))
    type = MemRefType(shape, storage.element, layout, storage.memory_space)
    return ReinterpretCast(source, *slice_fields([offset], sizes, strides), type=type)


class CollapseShape(_reshapes.Collapse, ViewLike, name="memref.collapse_shape"):
    """A view in which each group of dimensions, which must be contiguous, is one dimension."""

    keeps_base = True
    source: Value = operand(StridedMemRef)
    output = result(StridedMemRef, name="collapse_shape")

    def cast(self, value: Value) -> Value:
        return Cast(value, type=self.type)

    def verify_types(self) -> None:
        super().verify_types()
        wanted = collapsed_type(ranked(self.source), self.reassociation)
        if wanted is None:
            raise self.error("invalid source layout map or collapsing non-contiguous dims")
        if wanted is not self.type:
            raise self.error(f"expected collapsed type to be '{wanted}' but found '{self.type}'")


class ExpandShape(_reshapes.Expand, ViewLike, name="memref.expand_shape"):
    """A view in which each dimension is split into a group, whose sizes the output shape gives."""

    keeps_base = True
    source: Value = operand(StridedMemRef)
    output = result(StridedMemRef, name="expand_shape")

    def verify_types(self) -> None:
        super().verify_types()
        for dim, size in enumerate(ranked(self).shape):
            if size not in (None, self.static_output_shape[dim]):
                raise self.error(f"invalid output shape provided at pos {dim}")
        wanted = expanded_type(ranked(self.source), ranked(self).shape, self.reassociation)
        if wanted is not self.type:
            raise self.error(f"expected expanded type to be '{wanted}' but found '{self.type}'")


class Transpose(Named, ViewLike, name="memref.transpose"):
    """A view with the dimensions in another order. No element moves."""

    keeps_base = True
    traits = [Pure]

    source: Value = operand(StridedMemRef)
    permutation: AffineMap = attr(AffineMap)
    output = result(StridedMemRef, name="transpose")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ref, names = parser.operand(), parser.delimited("(", parser.keyword)
        parser.expect("->")
        order = [names.index(name) for name in parser.delimited("(", lambda: parser.keyword(names))]
        permutation, attributes = AffineMap.projection(len(names), order), parser.attr_dict()
        source = parser.resolve(ref, parser.colon_type())
        parser.expect("to")
        return cls(source, permutation, type=parser.type(), attributes=attributes)

    def print(self, printer: Printer) -> str:
        return (
            f" {printer.value(self.source)} {self.permutation.body}"
            f"{printer.attr_dict(self.attributes, self.inherent_names)} : "
            f"{printer.type(self.source.type)} to {printer.type(self.type)}"
        )

    def verify_types(self) -> None:
        source, found, order = ranked(self.source), ranked(self), self.permutation.positions
        if not self.permutation.is_permutation or order is None or len(order) != source.rank:
            raise self.error("expected a permutation map of same rank as the input")
        wanted = select_dims(source, order)
        if (
            found if has_identity_layout(wanted) else found.with_(layout=found.strided)
        ) is not wanted:
            raise self.error(f"result type '{found}' is not equivalent to '{wanted}'")

    def fold(self) -> Folded:
        inner = self.source
        if self.permutation.is_identity and inner.type is self.type:
            return inner
        if not isinstance(inner, Transpose):
            return None
        self.permutation = self.permutation.compose(inner.permutation)
        self.source = inner.source
        return True


class View(Named, ViewLike, name="memref.view"):
    """The bytes of a buffer from `byte_shift` on, as a contiguous buffer of any element type."""

    traits = [Pure]
    format = """
        $source `[` $byte_shift `]` `` `[` $sizes `]` attr-dict `:` type($source) `to` type($output)
    """

    source: Value = operand(memref_of(i8, ranks=[1]))
    byte_shift: Value = operand(index)
    sizes: Sequence[Value] = variadic(index, default=())
    output = result(memref_of(), name="view")

    def verify_types(self) -> None:
        type = ranked(self)
        check_identity_layout(self, self.source.type, type)
        check_same_storage(self, self.source.type, type.with_element(i8))
        if len(self.sizes) != type.num_dynamic:
            raise self.error(f"incorrect number of size operands for type '{type}'")

    def fold(self) -> Folded:
        is_whole = self.source.type is self.type and ranked(self).is_static
        return self.source if is_whole and constant_int(self.byte_shift) == 0 else None


class Reshape(Named, ViewLike, name="memref.reshape"):
    """A contiguous buffer under the sizes that the buffer `shape` holds."""

    traits = [Pure]
    format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    source: Value = operand(AnyMemRef)
    shape: Value = operand(memref_of(SignlessIntegerOrIndex, ranks=[1]))
    output = result(AnyMemRef, name="reshape")

    def verify_types(self) -> None:
        if any_memref(self.source.type).element is not any_memref(self.type).element:
            raise self.error("element types of source and destination should be the same")
        check_identity_layout(self, self.source.type, self.type)
        if isinstance(self.type, MemRefType) and ranked(self.shape).shape[0] != self.type.rank:
            raise self.error("length of shape operand differs from the result's memref rank")
