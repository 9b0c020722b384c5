"""Spells out what views do to offsets, sizes and strides, as index arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from pymlir.dialects import memref
from pymlir.dialects._views import Mixed, as_value, slice_fields
from pymlir.dialects.affine.builders import apply
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.dialects.memref.canonical import replace_known_metadata
from pymlir.ir import AffineConstant, AffineExpr, AffineSymbol, Operation, Value
from pymlir.ods import StridedMemRef, ViewLike
from pymlir.rewrite import Pass, Pattern, folded, pattern, rewrite
from pymlir.transforms.indices import IndexBuilder

__all__ = ["ExpandStridedMetadata", "patterns"]

_Reshaped = memref.SubView | memref.ExpandShape | memref.CollapseShape


class _Metadata(NamedTuple):
    base: Value
    offset: Mixed
    sizes: Sequence[Mixed]
    strides: Sequence[Mixed]


def _metadata(source: Value) -> _Metadata:
    """What the type says, and for the rest what a new query gives."""
    query = memref.ExtractStridedMetadata(source)
    offset, *rest = (
        each if (known := query.static_value(each)) is None else known for each in query.results[1:]
    )
    rank = ranked(source).rank
    return _Metadata(query.base_buffer, offset, rest[:rank], rest[rank:])


class _AffineIndices(IndexBuilder):
    """A whole sum of products as one `affine.apply`, as upstream has it."""

    def product(self, entries: Iterable[Mixed]) -> Mixed:
        return self._applied([entries])

    def dot(self, point: Iterable[Mixed], strides: Iterable[Mixed], start: Mixed = 0) -> Mixed:
        return self._applied([[start], *zip(point, strides, strict=True)])

    def _applied(self, terms: Iterable[Iterable[Mixed]]) -> Mixed:
        symbols: list[Mixed] = []
        total: AffineExpr = AffineConstant(0)
        for term in terms:
            product: AffineExpr = AffineConstant(1)
            for factor in term:
                symbols.append(factor)
                product *= factor if isinstance(factor, int) else AffineSymbol(len(symbols) - 1)
            total += product
        return apply(total, (), symbols)


_ix = _AffineIndices()


def _of_subview(op: memref.SubView) -> _Metadata:
    source = _metadata(op.source)
    strides = list(map(_ix.product, zip(op.mixed_strides, source.strides, strict=True)))
    offset = _ix.dot(op.mixed_offsets, source.strides, source.offset)
    sizes, dropped = op.mixed_sizes, op.dropped_dims
    kept = [dim for dim in range(len(sizes)) if dim not in dropped]
    return _Metadata(source.base, offset, [sizes[d] for d in kept], [strides[d] for d in kept])


def _of_expansion(op: memref.ExpandShape) -> _Metadata:
    source, sizes = _metadata(op.source), op.mixed_output_shape
    strides: list[Mixed] = [1] * len(sizes)
    for group, stride in zip(op.reassociation, source.strides, strict=True):
        for dim in group:
            strides[dim] = _ix.product([stride, *sizes[dim + 1 : group[-1] + 1]])
    return source._replace(sizes=sizes, strides=strides)


def _stride_of_group(source: _Metadata, group: Sequence[int]) -> Mixed:
    """The stride of the last dimension that has more than one element. Others may have any."""
    from pymlir.dialects import arith

    def innermost(stride: Mixed, dim: int) -> Mixed:
        size = source.sizes[dim]
        if isinstance(size, int):
            return stride if size == 1 else source.strides[dim]
        is_unit = arith.CmpI("eq", size, as_value(1))
        return arith.Select(is_unit, as_value(stride), as_value(source.strides[dim]))

    return reduce(innermost, group[1:], source.strides[group[0]])


def _of_collapse(op: memref.CollapseShape) -> _Metadata:
    source, groups = _metadata(op.source), op.reassociation
    sizes = [_ix.product([source.sizes[dim] for dim in group]) for group in groups]
    strides = []
    for group, known in zip(groups, layout_of(ranked(op)).strides, strict=True):
        if known is not None or ranked(op.source).layout is None:
            strides.append(source.strides[group[-1]] if known is None else known)
        else:
            strides.append(_stride_of_group(source, group))
    return source._replace(sizes=sizes, strides=strides)


def _of_view(op: _Reshaped) -> _Metadata:
    if isinstance(op, memref.SubView):
        return _of_subview(op)
    return _of_expansion(op) if isinstance(op, memref.ExpandShape) else _of_collapse(op)


@pattern
def expand_view(op: _Reshaped) -> Value:
    for user in op.users:
        if isinstance(user, memref.Dim):
            folded(user)  # The size of a view can be an affine symbol; that of a cast cannot.
    base, offset, sizes, strides = _of_view(op)
    type = ranked(op)
    layout = layout_of(type)
    offsets, sizes, strides = (
        [entry if claim is None else claim for claim, entry in zip(claims, entries, strict=True)]
        for claims, entries in (
            ([layout.offset], [offset]),
            (type.shape, sizes),
            (layout.strides, strides),
        )
    )
    return memref.ReinterpretCast(base, *slice_fields(offsets, sizes, strides), type=type)


def _of_allocation(op: Value, dynamic_sizes: Sequence[Value], base_type: object) -> _Metadata:
    left = iter(dynamic_sizes)
    sizes = [next(left) if size is None else size for size in ranked(op).shape]
    strides = _ix.row_major(sizes)
    base = op
    if op.type is not base_type:
        base = memref.ReinterpretCast(
            op, *slice_fields([0], [], []), type=ranked(op).with_(shape=())
        )
    return _Metadata(base, 0, sizes, strides)


def _resolved(op: memref.ExtractStridedMetadata) -> _Metadata | None:
    source = op.source
    match source:
        case memref.SubView() | memref.ExpandShape() | memref.CollapseShape():
            return _of_view(source)
        case memref.Alloc() | memref.Alloca() | memref.GetGlobal() if not ranked(source).layout:
            return _of_allocation(source, source.operands, op.base_buffer.type)
        case memref.ReinterpretCast(inner) if StridedMemRef.accepts(inner.type):
            base = memref.ExtractStridedMetadata(inner).base_buffer
            return _Metadata(
                base, source.mixed_offsets[0], source.mixed_sizes, source.mixed_strides
            )
        case memref.MemorySpaceCast(inner):
            found = _metadata(inner)
            return found._replace(base=memref.MemorySpaceCast(found.base, type=op.base_buffer.type))
        case memref.AssumeAlignment(inner):
            return _metadata(inner)
    if isinstance(source.op, memref.ExtractStridedMetadata):
        return _Metadata(source, 0, (), ())
    return None


@pattern
def resolve_metadata(op: memref.ExtractStridedMetadata) -> Sequence[Value] | None:
    found = _resolved(op)
    if found is None:
        return None
    return [found.base, *map(as_value, (found.offset, *found.sizes, *found.strides))]


@pattern
def address_of_source(op: memref.ExtractAlignedPointerAsIndex) -> bool:
    view = op.source.op
    shares_base = isinstance(view, ViewLike) and view.keeps_base
    if view is None or not (shares_base or isinstance(view, memref.ExtractStridedMetadata)):
        return False
    op.source = view.operands[0]
    return True


def patterns() -> list[Pattern]:
    """For `rewrite`."""
    return [expand_view, replace_known_metadata, resolve_metadata, address_of_source]


class ExpandStridedMetadata(Pass, name="expand-strided-metadata", thread_safe=True):
    """Replace subviews and reshapes by reinterpret_cast and affine arithmetic on their metadata."""

    def run(self, root: Operation) -> None:
        rewrite(root, patterns())
