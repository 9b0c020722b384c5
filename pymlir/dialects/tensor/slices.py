"""Ops that cut, join and pad tensors."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._views import (
    Mixed,
    SliceOp,
    check_rank_reduction,
    known_int,
    sizes_agree,
    static_or_none,
    total,
)
from pymlir.dialects.tensor.base import NamedResult, resized_splat, type_of
from pymlir.dialects.tensor.elements import verify_element_region
from pymlir.ir import Folded, TensorType, Value, constant_of, index
from pymlir.ods import (
    AllTypesMatch,
    DenseI64ArrayAttr,
    DynamicIndexList,  # noqa: F401  (formats name it)
    HasParent,
    I64Attr,
    ImplicitTerminator,
    Op,
    Pure,
    attr,
    flag,
    merge_mixed,
    operand,
    region,
    result,
    variadic,
    verify_mixed,
)

_LISTS = """
    `` custom<DynamicIndexList>($offsets, $static_offsets)
    custom<DynamicIndexList>($sizes, $static_sizes)
    custom<DynamicIndexList>($strides, $static_strides) attr-dict `:` type($source)
"""


def slice_type(whole: Value, sizes: Sequence[Mixed]) -> TensorType:
    """The type of a slice that keeps every dimension."""
    sliced: TensorType = type_of(whole).with_(shape=tuple(map(static_or_none, sizes)))
    return sliced


def _verify_slice(op: ExtractSlice | InsertingOp, whole: Value, part: Value) -> None:
    rank = type_of(whole).rank
    op.verify_slice((rank, rank, rank))
    check_rank_reduction(op, slice_type(whole, op.mixed_sizes), type_of(part))
    op.verify_in_bounds(type_of(whole).shape)


def _is_whole(op: SliceOp, whole: Value, part: Value) -> bool:
    type = type_of(whole)
    if part.type is not type or not type.is_static:
        return False
    entries = [*op.mixed_offsets, *op.mixed_sizes, *op.mixed_strides]
    return list(map(known_int, entries)) == [*[0] * type.rank, *type.shape, *[1] * type.rank]


class ExtractSlice(NamedResult, SliceOp, name="tensor.extract_slice"):
    """A strided box of `source`. The result may leave out dimensions of size 1."""

    traits = [Pure]
    format = f"$source {_LISTS} `to` type($output)"

    source: Value = operand(TensorType)
    offsets: Sequence[Value] = variadic(index)
    sizes: Sequence[Value] = variadic(index)
    strides: Sequence[Value] = variadic(index)
    static_offsets: Sequence[int] = attr(DenseI64ArrayAttr)
    static_sizes: Sequence[int] = attr(DenseI64ArrayAttr)
    static_strides: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result(TensorType, name="extracted_slice")

    def verify_types(self) -> None:
        _verify_slice(self, self.source, self)

    def fold(self) -> Folded:
        source = self.source
        if splat := resized_splat(source, self.type):
            return splat
        if _is_whole(self, source, self):
            return source
        if isinstance(source, InsertSlice) and source.source.type is self.type:
            return source.source if _identical(self, source) else None
        return None


def _identical(first: SliceOp, second: SliceOp) -> bool:
    mine, theirs = [(op.mixed_offsets, op.mixed_sizes, op.mixed_strides) for op in (first, second)]
    return mine == theirs


class InsertingOp(Op, SliceOp):
    """What the two insertions of a slice share."""

    format = f"$source `into` $dest {_LISTS} `into` type($dest)"

    source: Value = operand(TensorType)
    dest: Value = operand(TensorType)
    offsets: Sequence[Value] = variadic(index)
    sizes: Sequence[Value] = variadic(index)
    strides: Sequence[Value] = variadic(index)
    static_offsets: Sequence[int] = attr(DenseI64ArrayAttr)
    static_sizes: Sequence[int] = attr(DenseI64ArrayAttr)
    static_strides: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        _verify_slice(self, self.dest, self.source)


class InsertSlice(InsertingOp, NamedResult, name="tensor.insert_slice"):
    """`dest`, with a strided box replaced. The source may leave out dimensions of size 1."""

    traits = [Pure, AllTypesMatch("dest", "output")]

    output = result(TensorType, name="inserted_slice")

    def fold(self) -> Folded:
        source, dest = self.source, self.dest
        if _is_whole(self, dest, source):
            return source
        if isinstance(dest, InsertSlice) and dest.source.type is source.type:
            if _identical(self, dest):
                self.dest = dest.dest
                return True
        if isinstance(source, ExtractSlice) and source.source is dest and _identical(self, source):
            return dest
        return dest if 0 in map(known_int, self.mixed_sizes) else None


class ParallelInsertSlice(InsertingOp, name="tensor.parallel_insert_slice"):
    """One thread's part of a result of `scf.forall`."""

    traits = [HasParent("scf.forall.in_parallel")]


class Concat(NamedResult, name="tensor.concat"):
    """Joins tensors end to end along `dim`."""

    traits = [Pure]
    format = "`dim` `(` $dim `)` $inputs attr-dict `:` functional-type(operands, results)"

    dim: int = attr(I64Attr)
    inputs: Sequence[Value] = variadic(TensorType)
    output = result(TensorType, name="concat")

    @property
    def joined_shape(self) -> list[int | None]:
        """What the inputs tell of the result's shape."""
        shape: list[int | None] = []
        for dim, sizes in enumerate(zip(*[type_of(v).shape for v in self.inputs], strict=True)):
            known = [size for size in sizes if size is not None]
            if dim == self.dim:
                shape.append(sum(known) if len(known) == len(sizes) else None)
            elif len(set(known)) > 1:
                raise self.error(f"static concatenation size mismatch along dimension {dim}")
            else:
                shape.append(known[0] if known else None)
        return shape

    def verify_types(self) -> None:
        type = type_of(self)
        if not self.inputs:
            raise self.error("requires at least one input")
        if any((t.rank, t.element) != (type.rank, type.element) for t in map(type_of, self.inputs)):
            raise self.error("inputs and result must have one rank and one element type")
        if not 0 <= self.dim < type.rank:
            raise self.error("concatenation dim must be less than the tensor rank")
        if not sizes_agree(self.joined_shape, type.shape):
            raise self.error(f"result type '{type}' does not match the shape that the inputs give")

    def fold(self) -> Folded:
        return self.inputs[0] if self.operand_types == (self.type,) else None


def padded_shape(source: Value, low: Sequence[Mixed], high: Sequence[Mixed]) -> list[int | None]:
    sides = zip(type_of(source).shape, low, high, strict=True)
    return [total(size, total(static_or_none(a), static_or_none(b))) for size, a, b in sides]


class Pad(NamedResult, name="tensor.pad"):
    """Extends a tensor at both ends of each dimension, with the elements that its body gives."""

    traits = [Pure, ImplicitTerminator("tensor.yield")]
    format = """
        $source (`nofold` $nofold^)?
        `low` `` custom<DynamicIndexList>($low, $static_low)
        `high` `` custom<DynamicIndexList>($high, $static_high)
        $body attr-dict `:` type($source) `to` type($output)
    """

    source: Value = operand(TensorType)
    low: Sequence[Value] = variadic(index)
    high: Sequence[Value] = variadic(index)
    static_low: Sequence[int] = attr(DenseI64ArrayAttr)
    static_high: Sequence[int] = attr(DenseI64ArrayAttr)
    nofold: bool = flag(default=False)
    output = result(TensorType, name="padded")
    body = region(blocks=1)

    @property
    def mixed_low(self) -> list[Mixed]:
        return merge_mixed(self.low, self.static_low)

    @property
    def mixed_high(self) -> list[Mixed]:
        return merge_mixed(self.high, self.static_high)

    @property
    def padding_value(self) -> Value | None:
        """The element that it pads with, if that is the same everywhere."""
        value = self.body.entry.terminator.operands[0]
        return value if constant_of(value) or not self.contains(value) else None

    def verify_types(self) -> None:
        rank, shape = type_of(self.source).rank, type_of(self).shape
        verify_mixed(self, "low padding", self.low, self.static_low, rank)
        verify_mixed(self, "high padding", self.high, self.static_high, rank)
        wanted = padded_shape(self.source, self.mixed_low, self.mixed_high)
        if len(shape) != rank or any(
            a not in (None, b) for a, b in zip(wanted, shape, strict=True)
        ):
            raise self.error(f"specified type '{self.type}' does not match the inferred shape")

    def verify(self) -> None:
        verify_element_region(self, self.body)

    def fold(self) -> Folded:
        is_same = self.source.type is self.type and type_of(self).is_static
        return self.source if is_same and not self.nofold else None
