"""The types of views: what slicing, reshaping and transposing do to strides and offsets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from pymlir.dialects._reshapes import Groups, collapsed_shape
from pymlir.dialects._views import Mixed, Shape, has_identity_layout, product, static_or_none, total
from pymlir.dialects.memref.base import layout_of
from pymlir.ir import MemRefType, StridedLayout


def _view(
    source: MemRefType, shape: Shape, strides: Sequence[int | None], offset: int | None
) -> MemRefType:
    layout = StridedLayout(tuple(strides), offset)
    return MemRefType(shape, source.element, layout, source.memory_space)


def subview_type(
    source: MemRefType, offsets: Sequence[Mixed], sizes: Sequence[Mixed], strides: Sequence[Mixed]
) -> MemRefType:
    """The type of a subview that keeps every dimension."""
    layout = layout_of(source)
    offset, steps = layout.offset, []
    for start, step, stride in zip(offsets, strides, layout.strides, strict=True):
        offset = total(offset, product(static_or_none(start), stride))
        steps.append(product(static_or_none(step), stride))
    return _view(source, [static_or_none(size) for size in sizes], steps, offset)


def select_dims(source: MemRefType, dims: Sequence[int]) -> MemRefType:
    """The view that has just these dimensions, in this order."""
    layout = layout_of(source)
    shape, strides = [source.shape[dim] for dim in dims], [layout.strides[dim] for dim in dims]
    return _view(source, shape, strides, layout.offset)


def without_dims(source: MemRefType, dropped: Collection[int]) -> MemRefType:
    return select_dims(source, [dim for dim in range(source.rank) if dim not in dropped])


def _dropped_by_strides(full: MemRefType, reduced: MemRefType) -> set[int] | None:
    """The unit dimensions of `full` that `reduced` lacks; None if the types do not tell.

    Where there are more unit dimensions than are dropped, the strides say which ones are left.
    """
    if full.rank == reduced.rank:
        return set()
    units = {dim for dim, size in enumerate(full.shape) if size == 1}
    if len(units) + reduced.rank == full.rank:
        return units
    strides = layout_of(full).strides
    spare = Counter(strides)
    spare.subtract(layout_of(reduced).strides)
    dropped = set()
    for dim in sorted(units):
        if spare[strides[dim]] > 0:
            spare[strides[dim]] -= 1
            dropped.add(dim)
    return dropped if len(dropped) + reduced.rank == full.rank else None


def dropped_dims(full: MemRefType, reduced: MemRefType) -> set[int] | None:
    """The unit dimensions without which `full` has the sizes and the strides of `reduced`."""
    left, dropped = list(zip(reduced.shape, layout_of(reduced).strides, strict=True)), set()
    for dim in reversed(range(full.rank)):
        if left and left[-1] == (full.shape[dim], layout_of(full).strides[dim]):
            left.pop()
        elif full.shape[dim] == 1:
            dropped.add(dim)
        else:
            return None
    return None if left else dropped


def is_rank_reduced(full: MemRefType, reduced: MemRefType) -> bool:
    """Upstream's test of the layout, which does not pair strides with sizes."""
    dropped = _dropped_by_strides(full, reduced)
    return dropped is not None and without_dims(full, dropped).strided is reduced.strided


def expanded_type(source: MemRefType, shape: Shape, groups: Groups) -> MemRefType:
    if has_identity_layout(source):
        return MemRefType(shape, source.element, None, source.memory_space)
    layout = layout_of(source)
    strides: list[int | None] = [1] * len(shape)
    for group, stride in zip(groups, layout.strides, strict=True):
        for dim in reversed(group):
            strides[dim], stride = stride, product(stride, shape[dim])
    return _view(source, shape, strides, layout.offset)


def collapsed_type(source: MemRefType, groups: Groups) -> MemRefType | None:
    """None if the static strides show that a group is not contiguous."""
    shape = collapsed_shape(source.shape, groups)
    if has_identity_layout(source):
        return MemRefType(shape, source.element, None, source.memory_space)
    layout, strides = layout_of(source), []
    for group in groups:
        # The stride of a unit dimension means nothing, and a dynamic size may turn out to be 1.
        last = next((dim for dim in reversed(group) if source.shape[dim] != 1), group[0])
        stride = (
            layout.strides[last] if source.shape[last] is not None or last == group[0] else None
        )
        strides.append(stride)
        for dim in reversed(group[1:]):
            stride, outer = product(stride, source.shape[dim]), layout.strides[dim - 1]
            if source.shape[dim - 1] != 1 and None not in (stride, outer) and stride != outer:
                return None
    return _view(source, shape, strides, layout.offset)
