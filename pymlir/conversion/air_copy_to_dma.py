"""Copies between memory spaces as DMAs, with the views on either side folded in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

from pymlir.analysis.memory import viewed
from pymlir.dialects import air, memref
from pymlir.ir import IntegerAttr, MemRefType, Operation, Value, before, element_type, i32
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index

__all__ = ["AirCopyToDma"]

_COPIES = "memref.copy", "linalg.copy", "linalg.pack", "linalg.unpack"


class _Axis(NamedTuple):
    """Adds `(offset + i) * stride` to the address, for each i below `size`."""

    offset: Index
    size: Index
    stride: Index


class _View(NamedTuple):
    """A memref in terms of its `root`. `shown` gives the axes that are its dimensions."""

    root: Value
    axes: list[_Axis]
    shown: list[int]

    def dims(self) -> list[_Axis]:
        return [self.axes[position] for position in self.shown]

    def with_dims(self, dims: Sequence[_Axis], fixed: Sequence[_Axis] = ()) -> _View:
        """Other dimensions, after the axes that stand still."""
        still = [axis for n, axis in enumerate(self.axes) if n not in self.shown] + [*fixed]
        return _View(self.root, [*still, *dims], [*range(len(still), len(still) + len(dims))])

    def split(self, groups: Sequence[Sequence[Index]]) -> _View:
        """Each dimension cut into dimensions of these sizes."""
        dims = [
            _Axis(axis.offset if n == len(sizes) - 1 else 0, size, ix.multiply(unit, axis.stride))
            for axis, sizes in zip(self.dims(), groups, strict=True)
            for n, (size, unit) in enumerate(zip(sizes, ix.row_major(sizes), strict=True))
        ]
        return self.with_dims(dims)

    def permuted(self, order: Sequence[int]) -> _View:
        return self.with_dims([self.dims()[position] for position in order])

    def window(self) -> air.Window:
        axes, type = self.axes, self.root.type
        # As many offsets as the root has dimensions count in its strides, not in these.
        if isinstance(type, MemRefType) and type.strided and len(axes) == type.rank:
            pairs = zip(axes, type.strided.strides, strict=True)
            if any(axis.offset != 0 and axis.stride != own for axis, own in pairs):
                axes = [_Axis(0, 1, 1), *axes]
        return air.Window(self.root, *map(list, zip(*axes, strict=True)))


def _static_strides(buffer: Value) -> list[int] | None:
    type = buffer.type
    return (
        ix.integers(type.strided.strides) if isinstance(type, MemRefType) and type.strided else None
    )


def _is_reinterpreted(buffer: Value) -> TypeGuard[memref.ReinterpretCast]:
    """Whether it gives a shape to memory that starts where its source does."""
    if not isinstance(buffer, memref.ReinterpretCast):
        return False
    type = buffer.source.type
    return not isinstance(type, MemRefType) or (type.layout is None and type.rank > 0)


def _whole(buffer: Value) -> _View | None:
    """A view of all of `buffer`; None unless its strides are known."""
    if _is_reinterpreted(buffer):
        strides = [ix.literal(each) for each in buffer.mixed_strides]
        axes = [_Axis(0, *pair) for pair in zip(buffer.mixed_sizes, strides, strict=True)]
        start, shown = ix.literal(buffer.mixed_offsets[0]), [*range(len(axes))]
        if 1 not in strides:
            return _View(buffer.source, [_Axis(start, 1, 1), *axes], [n + 1 for n in shown])
        unit = len(strides) - 1 - strides[::-1].index(1)
        axes[unit] = axes[unit]._replace(offset=start)
        return _View(buffer.source, axes, shown)
    if not (own := _static_strides(buffer)):
        return None
    assert isinstance(buffer.type, MemRefType)
    sizes: list[Index] = [
        memref.Dim(buffer, ix.value(axis)) if size is None else size
        for axis, size in enumerate(buffer.type.shape)
    ]
    return _View(buffer, [_Axis(0, *p) for p in zip(sizes, own, strict=True)], [*range(len(own))])


def _sliced(view: _View, op: memref.SubView) -> _View:
    axes, fixed = list(view.axes), []
    entries = zip(view.shown, op.mixed_offsets, op.mixed_sizes, op.mixed_strides, strict=True)
    for position, *given in entries:
        (offset, size, step), old = map(ix.literal, given), axes[position]
        start = ix.add(old.offset, offset)
        if step != 1 and start != 0:
            fixed.append(_Axis(start, 1, old.stride))
        axes[position] = _Axis(start if step == 1 else 0, size, ix.multiply(old.stride, step))
    shown = [n + len(fixed) for dim, n in enumerate(view.shown) if dim not in op.dropped_dims]
    return _View(view.root, [*fixed, *axes], shown)


def _is_foldable(buffer: Value) -> bool:
    source = viewed(buffer)
    if source is None or not isinstance(buffer.type, MemRefType):
        return False
    if isinstance(buffer, memref.ExpandShape) and not buffer.type.is_static:
        return False
    kinds = memref.SubView, memref.Transpose, memref.ExpandShape, memref.Cast
    return isinstance(buffer, kinds) and (
        _is_reinterpreted(source) or bool(_static_strides(source))
    )


def _view_of(buffer: Value) -> _View | None:
    steps: list[Any] = []
    while _is_foldable(buffer):
        steps.append(buffer)
        buffer = steps[-1].source
    view = _whole(buffer)
    for op in reversed(steps):
        assert view is not None
        if isinstance(op, memref.SubView):
            view = _sliced(view, op)
        elif isinstance(op, memref.Transpose):
            view = view.permuted(op.permutation.positions or ())
        elif isinstance(op, memref.ExpandShape) and isinstance(op.type, MemRefType):
            shape = op.type.static_shape
            view = view.split([[shape[n] for n in group] for group in op.reassociation])
    return view


def _window_of(buffer: Value) -> air.Window:
    view = _view_of(buffer) if _is_reinterpreted(buffer) or _is_foldable(buffer) else None
    return view.window().simplified() if view is not None and view.axes else air.Window(buffer)


def _tiled_window(op: Any, plain: Value) -> air.Window | None:
    """The side of a `linalg.pack` or `unpack` that is not tiled, walked in the other's order."""
    type, tiles = plain.type, dict(zip(op.inner_dims_pos, op.static_inner_tiles, strict=True))
    if not (isinstance(type, MemRefType) and type.is_static) or op.inner_tiles:
        return None
    shape = type.static_shape
    if any(shape[dim] % tile for dim, tile in tiles.items()) or not (view := _view_of(plain)):
        return None
    groups = [[n // tiles[d], tiles[d]] if d in tiles else [n] for d, n in enumerate(shape)]
    firsts = [sum(map(len, groups[:dim])) for dim in range(type.rank)]
    outer = [firsts[dim] for dim in op.outer_dims_perm or range(type.rank)]
    return view.split(groups).permuted([*outer, *[firsts[dim] + 1 for dim in tiles]]).window()


def _to_dma(op: Operation) -> air.DmaMemcpyNd | None:
    source, target = op.operands[:2]
    if op.results or air.memory_space(source.type) == air.memory_space(target.type):
        return None
    is_buffer = hasattr(source.type, "memory_space")
    if not is_buffer or element_type(source.type) is not element_type(target.type):
        return None
    src = _tiled_window(op, source) if op.name == "linalg.pack" else _window_of(source)
    dst = _tiled_window(op, target) if op.name == "linalg.unpack" else _window_of(target)
    return air.DmaMemcpyNd.between(dst, src) if dst and src else None


def _fold_views(dma: air.DmaMemcpyNd) -> None:
    for side in dma.sides:
        window = dma.window(side)
        if not (window.offsets or window.sizes):
            dma.set_window(side, _window_of(window.memref))


def _erase_unused_views(buffer: Value) -> None:
    while (view := buffer.op) and not view.is_erased and viewed(buffer) and view.is_unused:
        buffer = view.operands[0]
        view.erase()


class AirCopyToDma(Pass, name="air-copy-to-dma"):
    """Turn `memref.copy` and linalg's copy, pack and unpack between memory spaces into DMAs."""

    def run(self, root: Operation) -> None:
        for op in root.regions[0].walk():
            with before(op):
                if isinstance(op, air.DmaMemcpyNd) and op.pad_before is None:
                    sides: Sequence[Value] = op.src, op.dst
                    _fold_views(op)
                elif op.name in _COPIES and _to_dma(op):
                    sides = op.operands[:2]
                    op.erase()
                else:
                    continue
            for side in sides:
                _erase_unused_views(side)
        for number, dma in enumerate(root.walk(air.DmaMemcpyNd), 1):
            dma.set_attribute("id", IntegerAttr(number, i32))
