"""Canonical forms that move what is known of shapes into types, and casts out of the way."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._reshapes import collapsed_shape
from pymlir.dialects._views import (
    Mixed,
    dropped_dims,
    fold_constants,
    in_bounds,
    known_int,
    sizes_agree,
    slice_fields,
    static_or_none,
)
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import (
    Bitcast,
    Cast,
    CollapseShape,
    ExpandShape,
    before_cast,
    cast_to,
    knows_all_of,
)
from pymlir.dialects.tensor.elements import Dim, Empty, Extract, Generate, Insert
from pymlir.dialects.tensor.slices import (
    Concat,
    ExtractSlice,
    InsertingOp,
    InsertSlice,
    Pad,
    padded_shape,
)
from pymlir.ir import Operation, TensorType, Type, Value, before, insert
from pymlir.ir.shaped import compatible_shapes
from pymlir.ods import split_mixed
from pymlir.rewrite.patterns import canonical


def with_shape(value: Value, shape: Sequence[int | None]) -> TensorType:
    changed: TensorType = type_of(value).with_(shape=tuple(shape))
    return changed


def rebuilt(op: Operation, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """Build `op` anew with other operands and result types; give its results, cast back."""
    twin = insert(op.create(operands, types, op.attributes, op.regions, site=op.site))
    return [cast_to(new, old.type) for new, old in zip(twin.results, op.results, strict=True)]


def absorb_casts_into_destinations(op: Operation, dests: Sequence[Value]) -> list[Value] | None:
    """For an op whose results have the types of `dests`."""
    operands = tuple(map(before_cast, op.operands))
    if operands == op.operands:
        return None
    types = [before_cast(dest).type for dest in dests if isinstance(dest.type, TensorType)]
    return rebuilt(op, operands, types)


def _joined(*types: Type) -> list[int | None] | None:
    """All that the types know of one shape; None if none is ranked."""
    shapes = [type.shape for type in types if isinstance(type, TensorType)]
    columns = zip(*shapes, strict=False)
    return [next((n for n in c if n is not None), None) for c in columns] if shapes else None


@canonical
def merge_casts(op: Cast) -> Value | None:
    """The middle type may be dropped if it checks nothing that the ends do not."""
    if not isinstance(inner := op.source, Cast):
        return None
    first, last = inner.source.type, op.type
    if isinstance(first, TensorType) and isinstance(last, TensorType):
        if not sizes_agree(first.shape, last.shape):
            return None
    is_implied = _joined(first, inner.type, last) == _joined(first, last)
    return Cast(inner.source, type=last) if is_implied else None


@canonical
def merge_bitcasts(op: Bitcast) -> Value | None:
    inner = op.source
    if isinstance(inner, Bitcast) and compatible_shapes(inner.source.type, op.type):
        return Bitcast(inner.source, type=op.type)
    return None


def _adds_sizes(op: Cast) -> bool:
    return op.type is not op.source.type and knows_all_of(op.type, op.source.type)


@canonical
def cast_into_producer(op: Cast) -> Value | None:
    source = op.source
    if not _adds_sizes(op):
        return None
    shape = type_of(op).shape
    if isinstance(source, Empty):
        dynamic = [dim for dim, size in enumerate(type_of(source).shape) if size is None]
        pairs = zip(dynamic, source.dynamic_sizes, strict=True)
        return Empty([size for dim, size in pairs if shape[dim] is None], type=op.type)
    if isinstance(source, ExtractSlice):
        sizes = source.mixed_sizes
        dropped = dropped_dims(list(map(static_or_none, sizes)), type_of(source).shape) or ()
        for dim, size in zip(
            [d for d in range(len(sizes)) if d not in dropped], shape, strict=True
        ):
            sizes[dim] = sizes[dim] if size is None else size
        lists = source.mixed_offsets, sizes, source.mixed_strides
        if in_bounds(type_of(source.source).shape, *lists):
            return ExtractSlice(source.source, *slice_fields(*lists), type=op.type)
    if isinstance(source, Pad) and source.has_one_use:
        return _retyped(source, op.type)
    return None


def _retyped(op: Operation, type: Type) -> Value:
    twin = op.clone()
    twin.results[0].type = type
    return insert(twin).results[0]


@canonical
def fold_constant_sizes(op: Empty | Generate) -> list[Value] | None:
    left = iter(op.dynamic_sizes)
    sizes = fold_constants([next(left) if n is None else n for n in type_of(op).shape], 0)
    if sizes is None:
        return None
    return rebuilt(op, split_mixed(sizes)[0], [with_shape(op, list(map(static_or_none, sizes)))])


@canonical
def size_before_cast(op: Dim) -> Value | None:
    cast = op.source
    if isinstance(cast, Cast) and getattr(cast.source.type, "rank", 1) > 0:
        return Dim(cast.source, op.index)
    return None


@canonical
def element_before_cast(op: Extract) -> Value | None:
    cast = op.source
    if isinstance(cast, Cast) and isinstance(cast.source.type, TensorType):
        return Extract(cast.source, op.indices)
    return None


@canonical
def insert_into_cast(op: Insert) -> list[Value] | None:
    return absorb_casts_into_destinations(op, [op.dest])


@canonical
def collapse_before_cast(op: CollapseShape) -> list[Value] | None:
    source = before_cast(op.source)
    if source is op.source:
        return None
    shape = collapsed_shape(type_of(source).shape, op.reassociation)
    return rebuilt(op, [source], [with_shape(op, shape)])


@canonical
def expand_to_static_shape(op: ExpandShape) -> Value | None:
    source = before_cast(op.source)
    if source is op.source:
        return None
    sizes = op.mixed_output_shape
    for size, group in zip(type_of(source).shape, op.reassociation, strict=True):
        for dim in group if size is not None else ():
            known = known_int(sizes[dim])
            sizes[dim] = sizes[dim] if known is None or known < 0 else known
    if sizes == op.mixed_output_shape:
        return None
    shape = list(map(static_or_none, sizes))
    narrow = with_shape(source, collapsed_shape(shape, op.reassociation))
    if not sizes_agree(narrow.shape, type_of(op.source).shape) or not sizes_agree(
        shape, type_of(op).shape
    ):
        return None
    cast = Cast(op.source, type=narrow)
    expanded = ExpandShape(cast, op.reassociation, *split_mixed(sizes), type=with_shape(op, shape))
    return Cast(expanded, type=op.type)


def _folded_lists(op: ExtractSlice | InsertingOp, whole: Value) -> list[list[Mixed]] | None:
    """The offsets, sizes and strides with constants in place, if that changes them."""
    old = [op.mixed_offsets, op.mixed_sizes, op.mixed_strides]
    new = [fold_constants(each, low) or each for each, low in zip(old, (0, 0, None), strict=True)]
    return new if new != old and in_bounds(type_of(whole).shape, *new) else None


def _kept_shape(
    op: ExtractSlice | InsertingOp, part: Value, sizes: Sequence[Mixed]
) -> list[int | None]:
    """The shape of `sizes`, less the dimensions that `op` drops."""
    dropped = dropped_dims(list(map(static_or_none, op.mixed_sizes)), type_of(part).shape) or ()
    return [static_or_none(size) for dim, size in enumerate(sizes) if dim not in dropped]


@canonical
def fold_extracted_constants(op: ExtractSlice) -> Value | None:
    lists = _folded_lists(op, op.source)
    if lists is None:
        return None
    type = with_shape(op, _kept_shape(op, op, lists[1]))
    return cast_to(ExtractSlice(op.source, *slice_fields(*lists), type=type), op.type)


@canonical
def extract_before_cast(op: ExtractSlice) -> list[Value] | None:
    source, lists = before_cast(op.source), (op.mixed_offsets, op.mixed_sizes, op.mixed_strides)
    if source is op.source or any(known_int(each) is not None for each in op.operands[1:]):
        return None
    fits = in_bounds(type_of(source).shape, *lists)
    return rebuilt(op, [source, *op.operands[1:]], [op.type]) if fits else None


def _cast_source(op: InsertingOp, source: Value, type: Type) -> Value:
    """Only insertions may stand in `scf.forall.in_parallel`, so its casts go before it."""
    with before(op if isinstance(op, InsertSlice) else op.parent_op or op):
        return cast_to(source, type)


@canonical
def fold_inserted_constants(op: InsertingOp) -> Operation | None:
    lists = _folded_lists(op, op.dest)
    if lists is None:
        return None
    source = _cast_source(
        op, op.source, with_shape(op.source, _kept_shape(op, op.source, lists[1]))
    )
    return type(op)(source, op.dest, *slice_fields(*lists))


@canonical
def insert_before_casts(op: InsertingOp) -> list[Value] | None:
    source, dest, sizes = before_cast(op.source), before_cast(op.dest), op.mixed_sizes
    if (source, dest) == (op.source, op.dest) or any(
        known_int(v) is not None for v in op.operands[2:]
    ):
        return None
    dropped = dropped_dims(list(map(static_or_none, sizes)), type_of(op.source).shape) or ()
    kept = [dim for dim in range(len(sizes)) if dim not in dropped]
    for dim, size in zip(kept, type_of(source).shape, strict=True):
        sizes[dim] = sizes[dim] if size is None else size
    lists = op.mixed_offsets, sizes, op.mixed_strides
    if not in_bounds(type_of(dest).shape, *lists):
        return None
    twin = type(op)(source, dest, *slice_fields(*lists))
    return [cast_to(new, op.dest.type) for new in twin.results]


@canonical
def sharpen_concatenation(op: Concat) -> Sequence[Value] | bool:
    joined, inputs = op.joined_shape, list(op.inputs)
    for number, value in enumerate(inputs):
        shape = [*joined[: op.dim], type_of(value).shape[op.dim], *joined[op.dim + 1 :]]
        inputs[number] = cast_to(value, with_shape(value, shape))
    if inputs != list(op.inputs):
        op.inputs = inputs
        return True
    if len(inputs) == 1:
        return [cast_to(inputs[0], op.type)]
    type = with_shape(op, _joined(op.type, with_shape(op, joined)) or ())
    return type is not op.type and rebuilt(op, inputs, [type])


@canonical
def drop_empty_padding(op: Pad) -> Value | None:
    is_empty = all(known_int(each) == 0 for each in [*op.mixed_low, *op.mixed_high])
    fits = (
        compatible_shapes(op.source.type, op.type)
        and type_of(op).element is type_of(op.source).element
    )
    return Cast(op.source, type=op.type) if is_empty and fits and not op.nofold else None


@canonical
def sharpen_padding(op: Pad) -> Value | None:
    """Take in a cast of the source, or else the amounts that are constant."""
    source, low, high = before_cast(op.source), op.mixed_low, op.mixed_high
    if source is op.source:
        low, high = [fold_constants(each, 0) or each for each in (low, high)]
    exact = padded_shape(source, low, high)
    if not sizes_agree(exact, type_of(op).shape):
        return None
    type = with_shape(
        op, [new if old is None else old for old, new in zip(type_of(op).shape, exact, strict=True)]
    )
    if source is op.source and (type is op.type or type_of(op).is_static):
        return None
    (low_values, static_low), (high_values, static_high) = split_mixed(low), split_mixed(high)
    fields = low_values, high_values, static_low, static_high, op.nofold
    attributes = op.discardable_attributes
    return cast_to(
        Pad(source, *fields, type=type, regions=op.regions, attributes=attributes), op.type
    )
