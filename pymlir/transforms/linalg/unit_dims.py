"""Dropping loops and dimensions of size 1."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod
from typing import Any

from pymlir.dialects import affine, linalg, memref, tensor
from pymlir.dialects._reshapes import Groups, collapsed_shape
from pymlir.dialects._views import Shape, slice_fields
from pymlir.dialects.linalg import canonical
from pymlir.dialects.linalg.base import shape_of
from pymlir.dialects.tensor import canonical_casts, canonical_values
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.slices import InsertingOp
from pymlir.ir import (
    AffineConstant,
    AffineDim,
    AffineExpr,
    AffineMap,
    AffineSymbol,
    MemRefType,
    Operation,
    TensorType,
    Value,
    at_end,
    before,
    index,
)
from pymlir.ods import split_mixed
from pymlir.rewrite import Pass, Pattern, option, pattern, rewrite
from pymlir.rewrite.folding import folded
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import generics, shapes
from pymlir.transforms.linalg.fusion import RESHAPE_FORMS
from pymlir.transforms.linalg.generics import Operand, covers, remake
from pymlir.transforms.simplify import simplify

__all__ = ["FoldUnitExtentDims", "ResolveRankedResultDims", "ResolveResultDims", "drop_unit_loops"]


def _groups_without(rank: int, dropped: Collection[int]) -> list[list[int]]:
    """Each dropped dimension joins the kept one before it, or else the first."""
    starts = [dim for dim in range(rank) if dim not in dropped]
    ends = [*starts[1:], rank]
    return [list(range(start * (n > 0), ends[n])) for n, start in enumerate(starts)]


def _without(value: Value, dropped: Collection[int]) -> Value:
    type = value.type
    if not dropped:
        return value
    groups = _groups_without(len(shape_of(value)), dropped)
    if isinstance(type, MemRefType):
        shape = tuple(collapsed_shape(type.shape, groups))
        return memref.CollapseShape(value, groups, type=type.with_(shape=shape))
    return shapes.collapse(value, groups)


def _restored(value: Value, groups: Groups, type: TensorType) -> Value:
    """Expand to `type`, where each group has at most one size other than 1."""
    if value.type is type:
        return value
    owners = {dim: n for n, group in enumerate(groups) for dim in group}
    shape = [
        tensor.Dim(value, ix.value(owners[dim])) if size is None else size
        for dim, size in enumerate(type.shape)
    ]
    return tensor.ExpandShape(value, groups, *split_mixed(shape), type=type)


def _can_collapse(value: Value) -> bool:
    type = value.type
    if isinstance(type, MemRefType):
        return type.layout is None
    return isinstance(type, TensorType) and type.encoding is None


def drop_unit_loops(op: linalg.StructuredOp) -> list[Value] | None:
    """Build `op` anew without its loops of one iteration. Gives values for its results."""
    kept = [loop for loop, size in enumerate(op.loop_sizes) if size != 1]
    zero = AffineConstant(0)
    loops = [AffineDim(kept.index(n)) if n in kept else zero for n in range(len(op.iterators))]
    maps, dropped, sizes = [], [], [size for size in op.loop_sizes if size != 1]
    for value, map in zip(op.operands, op.maps, strict=True):
        exprs = [each.substitute(loops) for each in map.results]
        if not generics.fits(value, map, AffineMap(len(kept), 0, tuple(exprs)), sizes):
            return None
        units = [n for n, size in enumerate(shape_of(value)) if size == 1 and exprs[n] is zero]
        dropped.append(units if _can_collapse(value) else [])
        left = [each for n, each in enumerate(exprs) if n not in dropped[-1]]
        maps.append(AffineMap(len(kept), 0, tuple(left)))
    if maps == list(op.maps) or not covers(maps, len(kept)):
        return None
    values = [_without(*each) for each in zip(op.operands, dropped, strict=True)]
    operands, count = (
        [Operand(*each) for each in zip(values, maps, op.payload.arguments, strict=True)],
        len(op.ins),
    )
    for each in op.payload:
        if isinstance(each, linalg.Index) and loops[each.dim] is not AffineDim(each.dim):
            with before(each):
                each.replace_with(
                    linalg.Index(kept.index(each.dim)) if each.dim in kept else ix.value(0)
                )
    kinds = op.iterators
    made = remake(op, operands[:count], operands[count:], [kinds[loop] for loop in kept])
    return [
        _restored(new, _groups_without(type_of(old).rank, units), type_of(old))
        for new, old, units in zip(made.results, op.results, dropped[count:], strict=False)
    ]


def _drop_unit_padding(op: tensor.Pad) -> Value | None:
    scalar, type = op.padding_value, type_of(op)
    low, high = [list(map(ix.literal, side)) for side in (op.mixed_low, op.mixed_high)]
    sides = enumerate(zip(type_of(op.source).shape, low, high, strict=True))
    units = [dim for dim, side in sides if side == (1, 0, 0)]
    if scalar is None or not units or type.encoding is not None:
        return None
    source, kept = _without(op.source, units), [n for n in range(type.rank) if n not in units]
    (lows, static_low), (highs, static_high) = [
        split_mixed([side[n] for n in kept]) for side in (low, high)
    ]
    if scalar.op and op.contains(scalar):
        scalar.op.move_before(op)
    smaller = type.with_(shape=tuple([type.shape[n] for n in kept]))
    padded = tensor.Pad(source, lows, highs, static_low, static_high, op.nofold, type=smaller)
    with at_end(padded.body.add_block([index] * len(kept))):
        tensor.Yield(scalar)
    return _restored(padded, _groups_without(type.rank, units), type)


def _groups_of_slice(shape: Shape) -> list[list[int]] | None:
    """Each size of 1 joins the next larger one, or else the last. None if there is no 1."""
    rank = len(shape)
    mirrored = _groups_without(rank, [rank - 1 - n for n, size in enumerate(shape) if size == 1])
    groups = [[rank - 1 - dim for dim in reversed(group)] for group in reversed(mirrored)]
    return groups if len(groups) < rank else None


@pattern
def extract_without_unit_dims(op: tensor.ExtractSlice) -> Value | None:
    type = type_of(op)
    if (groups := _groups_of_slice(type.shape)) is None:
        return None
    fields = slice_fields(op.mixed_offsets, op.mixed_sizes, op.mixed_strides)
    smaller = type.with_(shape=tuple(collapsed_shape(type.shape, groups)))
    return _restored(tensor.ExtractSlice(op.source, *fields, type=smaller), groups, type)


@pattern
def insert_without_unit_dims(op: InsertingOp) -> bool:
    if (groups := _groups_of_slice(type_of(op.source).shape)) is None:
        return False
    holder = op.parent_op if isinstance(op, tensor.ParallelInsertSlice) else None
    with before(holder or op):
        op.source = shapes.collapse(op.source, groups)
    return True


def _apply(expr: AffineExpr | int, sizes: Sequence[Value]) -> Value:
    if isinstance(expr, int):
        return ix.value(expr)
    return folded(affine.Apply(AffineMap(0, len(sizes), (expr,)), sizes))


def _combined(sizes: Sequence[Index], is_product: bool) -> Value:
    values = [each for each in sizes if isinstance(each, Value)]
    terms: list[Any] = [
        *map(AffineSymbol, range(len(values))),
        *[n for n in sizes if isinstance(n, int)],
    ]
    return _apply(prod(terms) if is_product else sum(terms), values)


@pattern
def size_from_operands(op: tensor.Dim) -> Value | None:
    """Ask for a result's size where it comes from, so that the op itself has one use less."""
    source, dim = op.source, op.dimension
    producer = source.op
    if dim is None:
        return None
    match producer:
        case linalg.StructuredOp():
            expr = producer.maps[len(producer.ins) + source.number].results[dim]
            if isinstance(expr, AffineDim):
                value, position = producer.loop_extents[expr.position]
                return tensor.Dim(value, ix.value(position))
        case tensor.ExpandShape():
            return ix.value(producer.mixed_output_shape[dim])
        case tensor.CollapseShape():
            group = producer.reassociation[dim]
            return _combined([generics.queried_size(producer.source, n) for n in group], True)
        case tensor.Pad():
            size = generics.queried_size(producer.source, dim)
            return _combined([size, producer.mixed_low[dim], producer.mixed_high[dim]], False)
        case tensor.ExtractSlice() if type_of(source).shape[dim] is None:
            return producer.sizes[type_of(source).shape[:dim].count(None)]
    return None


@pattern
def smaller_empty(
    op: tensor.CollapseShape | tensor.ExpandShape | tensor.ExtractSlice,
) -> Value | None:
    if not isinstance(op.source, tensor.Empty):
        return None
    if isinstance(op, tensor.ExtractSlice):
        return tensor.Empty(op.sizes, type=op.type)
    dynamic = [dim for dim, size in enumerate(type_of(op).shape) if size is None]
    if isinstance(op, tensor.ExpandShape):
        sizes = [ix.value(op.mixed_output_shape[dim]) for dim in dynamic]
    else:
        groups = [op.reassociation[dim] for dim in dynamic]
        sizes = [
            _combined([generics.queried_size(op.source, n) for n in group], True)
            for group in groups
        ]
    return tensor.Empty(sizes, type=op.type)


SIZE_FORMS = [size_from_operands, canonical_values.size_of_empty, smaller_empty]


class FoldUnitExtentDims(Pass, name="linalg-fold-unit-extent-dims", thread_safe=True):
    """Drop the loops and dimensions of size 1 from linalg.generic ops, pads and slices."""

    use_rank_reducing_slices: bool = option(default=False, help="no effect: reshapes drop them")

    def run(self, root: Operation) -> None:
        for op in root.walk(post_order=True):
            with before(op):
                if isinstance(op, linalg.Generic) and (results := drop_unit_loops(op)) is not None:
                    op.replace_with(results)
                elif isinstance(op, tensor.Pad) and (padded := _drop_unit_padding(op)):
                    op.replace_with(padded)
        simplify(
            root,
            [
                generics.read_outputs_as_inputs,
                extract_without_unit_dims,
                insert_without_unit_dims,
                canonical.element_of_fill,
                canonical.move_of_fill,
                canonical.reshape_of_fill,
                canonical.padding_of_fill,
                canonical.insert_without_padding,
                canonical.concatenation_of_fills,
                *RESHAPE_FORMS,
                Pattern(canonical_casts.fold_constant_sizes.function, [tensor.Empty]),
                *SIZE_FORMS,
                canonical_values.size_from_producer,
            ],
        )


class ResolveResultDims(Pass, name="resolve-shaped-type-result-dims"):
    """Ask for the sizes of tensors where they come from, and not of the ops that compute them."""

    error_on_pattern_iteration_limit: bool = option(default=True, help="no effect: always so")

    def run(self, root: Operation) -> None:
        rewrite(root, [size_from_operands, canonical_values.size_of_empty])


class ResolveRankedResultDims(ResolveResultDims, name="resolve-ranked-shaped-type-result-dims"):
    """The same as resolve-shaped-type-result-dims."""
