"""A herd's linalg ops, DMAs and transfers as vector ops, which use private buffers only whole."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pymlir.analysis.memory import Aliases
from pymlir.conversion.air_to_rocdl.lanes import is_private
from pymlir.dialects import air, arith, linalg, memref, vector
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import AffineMap, Operation, Value, VectorType, i1, index
from pymlir.transforms import indices as ix
from pymlir.transforms.air.windows import padding, walk_of
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import (
    TILES,
    Memory,
    Span,
    Tiles,
    broadcast,
    contract,
    elementwise,
    reshaped,
)
from pymlir.transforms.tiles.expressions import Axis, Graph, Inexpressible, Load, Node, Reduce
from pymlir.transforms.tiles.fragments import shape_of
from pymlir.transforms.vector.building import transposed


class MovingPart(Inexpressible):
    """Registers cannot be indexed at run time; shared memory can."""


def _box(view: memref.SubView) -> tuple[list[int], list[int]]:
    offsets, sizes = ix.integers(view.mixed_offsets), ix.integers(view.mixed_sizes)
    if offsets is None or sizes is None or ix.integers(view.mixed_strides) != [1] * len(sizes):
        raise MovingPart("it uses a part of a private buffer whose place is not constant")
    return offsets, sizes


def _identity(view: Value) -> tuple[list[Value], AffineMap]:
    type = ranked(view)
    if not type.is_static or not type.rank or not type.num_elements:
        raise Inexpressible(f"'{type}' has no constant shape of rank 1 or more")
    return [ix.value(0)] * type.rank, AffineMap.identity(type.rank)


def _part(whole: Value, offsets: Sequence[int], sizes: Sequence[int]) -> Value:
    if shape_of(whole) == tuple(sizes):
        return whole
    return vector.ExtractStridedSlice(whole, offsets, sizes, [1] * len(sizes))


def read(view: Value) -> Value:
    """All of a view, as a tile."""
    origin, map = _identity(view)
    type = VectorType(ranked(view).static_shape, ranked(view).element)
    if not is_private(view) or isinstance(view, memref.Alloc | memref.Alloca):
        zero = arith.Constant(0, type.element)
        return vector.TransferRead(view, origin, map, zero, None, [True] * type.rank, type=type)
    if isinstance(view, memref.SubView):
        return reshaped(_part(read(view.source), *_box(view)), type.static_shape)
    if isinstance(view, memref.CollapseShape | memref.ExpandShape | memref.Cast):
        return reshaped(read(view.operands[0]), type.static_shape)
    raise Inexpressible("it uses a private buffer through a view that registers cannot follow")


def _write_part(tile: Value, view: Value, offsets: Sequence[int], sizes: Sequence[int]) -> None:
    tile = reshaped(tile, sizes)
    if tuple(sizes) != tuple(ranked(view).shape):
        tile = vector.InsertStridedSlice(tile, read(view), offsets, [1] * len(sizes))
    write(tile, view)


def write(tile: Value, view: Value) -> None:
    origin, map = _identity(view)
    if not is_private(view) or isinstance(view, memref.Alloc | memref.Alloca):
        tile = reshaped(tile, ranked(view).static_shape)
        vector.TransferWrite(tile, view, origin, map, None, [True] * len(origin))
    elif isinstance(view, memref.SubView):
        _write_part(tile, view.source, *_box(view))
    elif isinstance(view, memref.CollapseShape | memref.ExpandShape | memref.Cast):
        write(tile, view.operands[0])
    else:
        raise Inexpressible("it uses a private buffer through a view that registers cannot follow")


class _WholeOp(Tiles):
    """A tile with a dimension for each axis."""

    def __init__(self, graph: Graph, axes: Sequence[Axis]) -> None:
        super().__init__(Memory(graph), [Span([axis], 0, axis.high + 1) for axis in axes])
        self.axes = list(axes)

    def _compact(self, node: Node) -> tuple[Value, list[Axis]]:
        """The value with a dimension for each of its own axes, and those."""
        if isinstance(node, Load) and (axes := node.plain_axes):
            return reshaped(read(node.buffer), [axis.high + 1 for axis in axes]), axes
        axes = [axis for axis in self.axes if axis in node.axes]
        return self._squeezed(self[node], axes), axes

    def _squeezed(self, value: Value, axes: Sequence[Axis]) -> Value:
        own = [axis for axis in self.axes if axis in axes]
        value = broadcast(value, [axis.high + 1 if axis in axes else 1 for axis in self.axes])
        value = reshaped(value, [axis.high + 1 for axis in own] or [1])
        return transposed(value, list(map(own.index, axes)))

    def _expanded(self, value: Value, axes: Sequence[Axis]) -> Value:
        value = transposed(value, [axes.index(axis) for axis in self.axes if axis in axes])
        return reshaped(value, [axis.high + 1 if axis in axes else 1 for axis in self.axes])

    def load(self, place: Load) -> Value:
        if (axes := place.plain_axes) is not None:
            tile = reshaped(read(place.buffer), [axis.high + 1 for axis in axes] or [1])
            return self._expanded(tile, axes)
        if is_private(place.buffer):
            raise MovingPart("it reads a private buffer by a map that is no permutation")
        return super().load(place)

    def store(self, place: Load, value: Value) -> None:
        if ranked(place.buffer).rank or is_private(place.buffer):
            write(self._squeezed(value, place.plain_axes or []), place.buffer)
        else:
            memref.Store(vector.Extract.at(self._squeezed(value, []), 0), place.buffer, [])

    def reduction(self, node: Reduce) -> Value:
        a, b = node.factors or (node, node)
        is_product = set(node.bound) <= a.axes & b.axes and node.axes == (a.axes | b.axes) - set(
            node.bound
        )
        if not (is_product and a.axes - b.axes and b.axes - a.axes):
            return super().reduction(node)
        kept = [axis for axis in self.axes if axis in node.axes]
        total = self._squeezed(self[node.init], kept)
        (x, first), (y, second) = self._compact(a), self._compact(b)
        return self._expanded(contract((first, second, kept), x, y, total, node.may_fuse), kept)


def _linalg(op: linalg.StructuredOp, aliases: Aliases) -> None:
    if op.is_on_tensors or not all(op.loop_sizes):
        raise Inexpressible("its sizes are not constant")
    graph = Graph()
    axes, outputs = graph.outputs(op)
    for place, _ in outputs:
        others = [load for _, load in graph.reads] + [each for each, _ in outputs]
        if any(e is not place and aliases.may_alias(e.buffer, place.buffer) for e in others):
            raise Inexpressible("an output may overlap another operand")
    bound = [axis for _, node in outputs for each in node.find(Reduce) for axis in each.bound]
    if not (axes := list(dict.fromkeys(axes + bound))):
        raise Inexpressible("it has one element")
    _WholeOp(graph, axes).write(outputs)


def _private_window(window: air.Window) -> tuple[list[int], list[int], list[int]]:
    """A box of the buffer: its offsets, and its dimensions' sizes and order in the walk."""
    type = ranked(window.memref)
    _identity(window.memref)
    shape, window = list(type.static_shape), window.with_literals()
    if not window.sizes and not any(window.offsets):
        return [0] * type.rank, shape, list(range(type.rank))
    offsets, sizes, strides = (ix.integers(each) for each in window[1:])
    if offsets is None or sizes is None or strides is None:
        raise MovingPart("it uses a part of a private buffer whose place is not constant")
    if tuple(strides) == layout_of(type).strides and len(offsets) == type.rank:
        if all(at + size <= end for at, size, end in zip(offsets, sizes, shape, strict=True)):
            return offsets, sizes, list(range(type.rank))
    order = sorted(range(len(sizes)), key=lambda dim: -strides[dim])
    dense = ix.row_major([sizes[dim] for dim in order])
    is_dense = all(sizes[d] == 1 or strides[d] == n for d, n in zip(order, dense, strict=True))
    if any(offsets) or prod(sizes) != type.num_elements or not is_dense or type.layout:
        raise MovingPart("it walks a private buffer in an order that registers cannot follow")
    return [], [sizes[dim] for dim in order], [order.index(dim) for dim in range(len(sizes))]


def _places(
    window: air.Window, shape: Sequence[int], pads: Sequence[tuple[int, int]]
) -> tuple[Value, Value, Value]:
    """The flat view, indices and mask of a window, whose elements fill a tile of this shape."""
    walk = walk_of(window)
    outer = [ix.add(size, sum(pad)) for size, pad in zip(walk.sizes, pads, strict=False)]
    sizes = ix.integers(outer or walk.sizes)
    if sizes is None:
        raise Inexpressible("its sizes are not constant")
    steps = [
        reshaped(
            vector.Step(type=VectorType([size], index)),
            [size if n == dim else 1 for n in range(len(shape))],
        )
        for dim, size in enumerate(shape)
        if size > 1
    ]
    point: list[Index]
    if [size for size in sizes if size > 1] == [size for size in shape if size > 1]:
        point = [steps.pop(0) if size > 1 else 0 for size in sizes]
    else:
        number = TILES.dot(steps, ix.row_major([size for size in shape if size > 1]))
        quotients = [elementwise(arith.DivUI, number, each) for each in ix.row_major(sizes)]
        point = [elementwise(arith.RemUI, *pair) for pair in zip(quotients, sizes, strict=True)]
    mask: Value = arith.Constant(1, i1)
    for dim, (pad, size) in enumerate(zip(pads, walk.sizes, strict=False)):
        point[dim] = TILES.add(point[dim], -pad[0])
        inside = elementwise(lambda a, b: arith.CmpI("ult", a, b), point[dim], size)
        mask = elementwise(arith.AndI, mask, inside)
    indices = TILES.dot(point, [dim.stride for dim in walk.dims], walk.base)
    return walk.buffer, broadcast(ix.value(indices), shape), broadcast(mask, shape)


def _dma(op: air.DmaMemcpyNd) -> None:
    source, target = op.window("src"), op.window("dst")
    if is_private(op.src):
        if padding(op):
            raise MovingPart("it pads a private buffer")
        offsets, sizes, order = _private_window(source)
        tile = _part(read(op.src), offsets, sizes) if offsets else reshaped(read(op.src), sizes)
        tile = transposed(tile, order)
    if not is_private(op.dst):
        flat, indices, mask = _places(target, shape_of(tile), ())
        vector.Scatter(flat, [ix.value(0)], indices, mask, tile)
        return
    offsets, sizes, order = _private_window(target)
    shape = [sizes[dim] for dim in order]
    if not is_private(op.src):
        flat, indices, mask = _places(source, shape, padding(op))
        type = VectorType(shape, ranked(op.dst).element)
        tile = vector.Gather(flat, [ix.value(0)], indices, mask, arith.Constant(0, type), type=type)
    tile = transposed(reshaped(tile, shape), [order.index(dim) for dim in range(len(order))])
    if offsets:
        _write_part(tile, op.dst, offsets, sizes)
    else:
        write(tile, op.dst)


def _transfer(op: Operation) -> list[Value]:
    assert isinstance(op, vector.TransferRead | vector.TransferWrite | vector.Load | vector.Store)
    is_read = isinstance(op, vector.TransferRead | vector.Load)
    shape, rank = shape_of(op.results[0] if is_read else op.operands[0]), ranked(op.base).rank
    axes = list(getattr(op, "axes", range(rank - len(shape), rank)))
    offsets = ix.integers(op.indices)
    if offsets is None or None in axes or getattr(op, "mask", None):
        raise MovingPart("it uses a part of a private buffer whose place is not constant")
    sizes = [shape[axes.index(dim)] if dim in axes else 1 for dim in range(rank)]
    ends = zip(offsets, sizes, ranked(op.base).shape, strict=True)
    if not all(0 <= at <= (end or 0) - size for at, size, end in ends):
        raise MovingPart("it overhangs a private buffer")
    if is_read:
        part = reshaped(_part(read(op.base), offsets, sizes), [sizes[dim] for dim in sorted(axes)])
        return [transposed(part, list(map(sorted(axes).index, axes)))]
    _write_part(
        transposed(op.operands[0], list(map(axes.index, sorted(axes)))), op.base, offsets, sizes
    )
    return []


def vectorize(op: Operation, aliases: Aliases) -> Sequence[Value]:
    """Build what replaces a linalg op, or another op on a private buffer. Gives its results."""
    if isinstance(op, linalg.StructuredOp):
        _linalg(op, aliases)
    elif isinstance(op, air.DmaMemcpyNd):
        _dma(op)
    elif isinstance(op, vector.TransferRead | vector.TransferWrite | vector.Load | vector.Store):
        return _transfer(op)
    else:
        raise Inexpressible("it uses a private buffer element by element")
    return ()
