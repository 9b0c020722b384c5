"""Makes loads and stores address the buffers that their views are of."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import affine, memref, vector
from pymlir.dialects._views import Mixed, as_value, known_int
from pymlir.dialects.affine.builders import apply, s0, s1, s2
from pymlir.dialects.memref.base import ranked
from pymlir.dialects.vector.transfers import TransferOp
from pymlir.ir import AffineMap, Operation, Value, VectorType, before, index
from pymlir.ods import split_mixed
from pymlir.rewrite import Pass, Pattern, pattern
from pymlir.transforms.simplify import simplify

__all__ = ["FoldMemRefAliasOps", "patterns"]

_Access = (
    memref.Load | memref.Store | vector.Load | vector.Store | vector.MaskedLoad
    | vector.MaskedStore | vector.TransferRead | vector.TransferWrite
)  # fmt: skip


def _kept_dims(view: memref.SubView) -> list[int]:
    dropped = view.dropped_dims
    return [dim for dim in range(len(view.static_sizes)) if dim not in dropped]


def _through_subview(view: memref.SubView, indices: Sequence[Mixed]) -> list[Mixed]:
    inner = dict(zip(_kept_dims(view), indices, strict=True))
    steps = enumerate(zip(view.mixed_offsets, view.mixed_strides, strict=True))
    return [apply(s0 + s1 * s2, (), [at, inner.get(dim, 0), by]) for dim, (at, by) in steps]


def _through_expansion(view: memref.ExpandShape, op: _Access) -> list[Mixed]:
    # Only scalar accesses promise to start within bounds.
    is_disjoint, sizes = isinstance(op, memref.Load | memref.Store), view.mixed_output_shape
    return [
        affine.LinearizeIndex(
            [op.indices[dim] for dim in group],
            *split_mixed([sizes[dim] for dim in group]),
            is_disjoint,
        )
        if len(group) > 1
        else op.indices[group[0]]
        for group in view.reassociation
    ]


def _through_collapse(view: memref.CollapseShape, indices: Sequence[Value]) -> list[Mixed]:
    type = ranked(view.source)
    sizes = memref.ExtractStridedMetadata(view.source).sizes
    found: list[Mixed] = [] if indices else [0] * type.rank
    for group, at in zip(view.reassociation, indices, strict=True):
        basis = split_mixed([type.shape[dim] or sizes[dim] for dim in group])
        types = [index] * len(group)
        found += (
            affine.DelinearizeIndex(at, *basis, result_types=types).results if group[1:] else [at]
        )
    return found


def _walked_dims(op: _Access) -> Sequence[int]:
    """The dimensions of the buffer along which a vector runs."""
    if isinstance(op, TransferOp):
        return [axis for axis in op.axes if axis is not None]
    data, rank = (op.results or [op.value])[0].type, len(op.indices)  # type: ignore[union-attr]
    is_scalar = isinstance(op, memref.Load | memref.Store)
    return range(rank - data.rank, rank) if isinstance(data, VectorType) and not is_scalar else ()


def _keeps_vectors(view: Value, op: _Access) -> bool:
    """Whether the op's vector runs through the view's source as it does through the view."""
    walked = _walked_dims(op)
    if isinstance(op, TransferOp) and not (all(op.in_bounds) and isinstance(view, memref.SubView)):
        return False
    if isinstance(view, memref.SubView):
        kept, strides = _kept_dims(view), view.mixed_strides
        shift = len(strides) - len(kept)
        is_inner = isinstance(op, TransferOp) or all(kept[dim] == dim + shift for dim in walked)
        return is_inner and all(known_int(strides[kept[dim]]) == 1 for dim in walked)
    assert isinstance(view, memref.ExpandShape | memref.CollapseShape)
    groups = view.reassociation[::-1]
    return len(walked) <= len(groups) and all(len(each) == 1 for each in groups[: len(walked)][:-1])


@pattern
def access_source_of_view(op: _Access) -> bool:
    view = op.memref if isinstance(op, memref.Load | memref.Store) else op.base
    if not isinstance(view, memref.SubView | memref.ExpandShape | memref.CollapseShape):
        return False
    if not _keeps_vectors(view, op):
        return False
    # A mask holds just one op.
    with before(op.parent_op if isinstance(op.parent_op, vector.Mask) else op):
        if isinstance(view, memref.SubView):
            indices = _through_subview(view, op.indices)
            if isinstance(op, TransferOp):
                kept = AffineMap.projection(len(indices), _kept_dims(view))
                op.permutation_map = op.permutation_map.compose(kept)
        elif isinstance(view, memref.ExpandShape):
            indices = _through_expansion(view, op)
        else:
            indices = _through_collapse(view, op.indices)
        op.set_operand(op.operands.index(view), view.source)
        op.indices = list(map(as_value, indices))
    return True


@pattern
def merge_subviews(op: memref.SubView) -> Value | None:
    outer = op.source
    if not isinstance(outer, memref.SubView):
        return None
    if any(known_int(each) != 1 for each in (*op.mixed_strides, *outer.mixed_strides)):
        return None
    inner = dict(zip(_kept_dims(outer), op.mixed_sizes, strict=True))
    sizes = [inner.get(dim, size) for dim, size in enumerate(outer.mixed_sizes)]
    offsets = _through_subview(outer, op.mixed_offsets)
    dropped = outer.dropped_dims | {_kept_dims(outer)[dim] for dim in op.dropped_dims}
    merged = memref.subview(outer.source, offsets, sizes, drop=dropped)
    return merged if merged.type is op.type else memref.Cast(merged, type=op.type)


def patterns() -> list[Pattern]:
    """For `rewrite`."""
    return [access_source_of_view, merge_subviews]


class FoldMemRefAliasOps(Pass, name="fold-memref-alias-ops", thread_safe=True):
    """Fold subviews and reshapes into the loads, stores and subviews that use them."""

    def run(self, root: Operation) -> None:
        simplify(root, patterns())
