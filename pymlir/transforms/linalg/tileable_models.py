"""The tiling of the ops that have no indexing maps: pack, unpack, softmax and `tensor.pad`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pymlir.analysis.integers import Integers
from pymlir.dialects import arith, linalg, scf, tensor
from pymlir.dialects._views import Mixed, as_value, known_int, static_or_none, total
from pymlir.dialects.affine.builders import apply, d0, d1, greatest, least, s0, s1, s2
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Value, clone_region
from pymlir.ods import split_mixed
from pymlir.rewrite import folded
from pymlir.transforms.linalg.shapes import empty
from pymlir.transforms.linalg.tileable import (
    Box,
    Tile,
    Tiling,
    dimension,
    dimensions,
    part_of,
    tiling_of,
    with_operands,
)


class _RelayoutTiling(Tiling):
    """The loops are the outer dimensions of the destination."""

    op: linalg.Pack | linalg.Unpack

    @property
    def iterators(self) -> Sequence[str]:
        return ["parallel"] * len(self.op.outer_order)

    @property
    def _tiles(self) -> dict[int, Mixed]:
        return dict(zip(self.op.inner_dims_pos, self.op.tiles, strict=True))

    def destinations(self) -> Sequence[Value]:
        return [self.op.dest]

    def domain(self) -> Sequence[Mixed]:
        return dimensions(self.op.dest)[: len(self.iterators)]

    def _packed(self, outer: Box) -> Box:
        return Box([*outer.offsets, *[0] * len(self.op.tiles)], [*outer.sizes, *self.op.tiles])

    def _applied(self, source: Value, dest: Value) -> linalg.Pack | linalg.Unpack:
        tiled: linalg.Pack = with_operands(self.op, [source, dest, *self.op.operands[2:]], [dest])
        return tiled


class _PackTiling(_RelayoutTiling):
    def tile(self, box: Box, destinations: Sequence[Value]) -> Tile:
        sizes, read = dimensions(self.op.source), Box.whole(box.sizes)
        for dim, whole in enumerate(sizes):
            offset, size = [each[self.op.outer_order.index(dim)] for each in box]
            if (tile := self._tiles.get(dim)) is not None:
                offset, size = apply(d0 * s0, [offset], [tile]), apply(d0 * s0, [size], [tile])
            if getattr(self.op, "padding_value", None) is not None:
                size = least([d0, d1], [size, apply(d0 - d1, [whole, offset])])
            read = read.with_(dim, offset, size)
        tiled = self._applied(
            part_of(self.op.source, read), part_of(destinations[0], self._packed(box))
        )
        return Tile(tiled, tiled.results)

    def result_box(self, number: int, box: Box) -> Box:
        return self._packed(box)

    def iterations_for(self, number: int, box: Box) -> Box | None:
        rank = len(self.iterators)
        inner = [*box.offsets[rank:], *box.sizes[rank:]]
        whole = [*[0] * len(self.op.tiles), *self.op.tiles]
        return Box(box.offsets[:rank], box.sizes[:rank]) if inner == whole else None


class _UnpackTiling(_RelayoutTiling):
    def tile(self, box: Box, destinations: Sequence[Value]) -> Tile:
        read, skipped = box, list[Mixed]([0] * len(box.sizes))
        for dim, tile in sorted(self._tiles.items()):
            offset, size, known = box.offsets[dim], box.sizes[dim], known_int(tile)
            if not known or Integers().exact(offset).divisor % known:
                skipped[dim] = apply(d0 % s0, [offset], [tile])
            first = apply(d0 // s0, [offset], [tile])
            read = read.with_(
                dim, first, apply((d0 + d1).ceildiv(s0), [skipped[dim], size], [tile])
            )
        outer = Box(*[[each[dim] for dim in self.op.outer_order] for each in read])
        source = part_of(self.op.source, self._packed(outer))
        if all(each == 0 for each in skipped):
            tiled = self._applied(source, part_of(destinations[0], box))
            return Tile(tiled, tiled.results)
        if not self.op.results:
            raise self.op.error("on memrefs can be tiled only by multiples of its inner tiles")
        # A box that starts within a tile is cut out of the tiles that it overlaps.
        sizes = [apply(d0 + d1, pair) for pair in zip(skipped, box.sizes, strict=True)]
        tiled = self._applied(source, empty(sizes, element_of(source)))
        return Tile(tiled, [part_of(tiled.results[0], Box(skipped, box.sizes))])


class _SoftmaxTiling(Tiling):
    op: linalg.Softmax

    @property
    def iterators(self) -> Sequence[str]:
        dims = range(len(shape_of(self.op.input)))
        return ["whole" if dim == self.op.dimension else "parallel" for dim in dims]

    def destinations(self) -> Sequence[Value]:
        return [self.op.init]

    def domain(self) -> Sequence[Mixed]:
        return dimensions(self.op.input)

    def tile(self, box: Box, destinations: Sequence[Value]) -> Tile:
        parts = [part_of(self.op.input, box), part_of(destinations[0], box)]
        tiled = with_operands(self.op, parts, parts[1:])
        return Tile(tiled, tiled.results)

    def iterations_for(self, number: int, box: Box) -> Box | None:
        dim = self.op.dimension
        is_whole = box.offsets[dim] == 0 and box.sizes[dim] == shape_of(self.op.input)[dim]
        return box if is_whole else None


class _PadTiling(Tiling):
    op: tensor.Pad

    @property
    def iterators(self) -> Sequence[str]:
        return ["parallel"] * len(self.op.static_low)

    def destinations(self) -> Sequence[Value]:
        return [empty(self.domain(), element_of(self.op))]

    def domain(self) -> Sequence[Mixed]:
        return padded_sizes(self.op)

    def tile(self, box: Box, destinations: Sequence[Value]) -> Tile:
        op, read, lows, highs = self.op, box, list[Mixed](), list[Mixed]()
        is_outside: Value | None = None
        for dim, (offset, size, low) in enumerate(zip(*box, op.mixed_low, strict=True)):
            whole, first = dimension(op.source, dim), offset
            ahead: Mixed = 0
            if has_low := known_int(low) != 0:
                ahead = _most(0, _less(low, offset))
                first = _most(_less(offset, low), 0)
            first = _least(first, whole)
            count = _least(_less(whole, first), _less(size, ahead))
            count = _most(count, 0) if has_low else count
            is_empty = arith.CmpI("eq", as_value(count), as_value(0))
            is_outside = arith.OrI(is_empty, is_outside) if is_outside else is_empty
            # As a value, since a static slice may not start at the end of its source.
            read = read.with_(dim, as_value(first) if count == 0 else first, count)
            lows.append(ahead)
            has_high = known_int(op.mixed_high[dim]) != 0
            highs.append(_less(_less(size, count), ahead) if has_high else 0)
        type, built = type_of(op).with_(shape=tuple(map(static_or_none, box.sizes))), []

        def only_padding() -> list[Value]:
            dynamic = [size for size in box.sizes if isinstance(size, Value)]
            return [tensor.Generate(dynamic, type=type, regions=(clone_region(op.body),))]

        def padded_part() -> list[Value]:
            part = part_of(op.source, read)
            built.append(pad_like(op, part, lows, highs))
            return [cast_to(built[0], type)]

        values = scf.if_(is_outside, only_padding, padded_part) if is_outside else padded_part()
        return Tile(built[0], values)


def _less(first: Mixed, second: Mixed) -> Mixed:
    return apply(d0 - d1, [first, second])


def _least(*pair: Mixed) -> Mixed:
    return least([d0, d1], pair)


def _most(*pair: Mixed) -> Mixed:
    return greatest([d0, d1], pair)


def padded_sizes(op: tensor.Pad) -> list[Mixed]:
    sides = zip(shape_of(op), op.mixed_low, op.mixed_high, strict=True)
    return [
        apply(s0 + s1 + s2, (), [folded(tensor.Dim(op.source, as_value(dim))), low, high])
        if size is None
        else size
        for dim, (size, low, high) in enumerate(sides)
    ]


def pad_like(
    op: tensor.Pad, source: Value, low: Sequence[Mixed], high: Sequence[Mixed]
) -> tensor.Pad:
    """Build a pad with the body of `op`."""
    sides = zip(shape_of(source), map(static_or_none, low), map(static_or_none, high), strict=True)
    type = type_of(op).with_(shape=tuple([reduce(total, each) for each in sides]))
    (lows, ahead), (highs, behind) = split_mixed(low), split_mixed(high)
    body = clone_region(op.body)
    return tensor.Pad(source, lows, highs, ahead, behind, op.nofold, type=type, regions=(body,))


tiling_of.register(linalg.Pack, _PackTiling)
tiling_of.register(linalg.Unpack, _UnpackTiling)
tiling_of.register(linalg.Softmax, _SoftmaxTiling)
tiling_of.register(tensor.Pad, lambda op: _PadTiling(op) if op.padding_value else None)
