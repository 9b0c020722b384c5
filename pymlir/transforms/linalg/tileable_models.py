"""The tiling of the ops that have no indexing maps: pack, unpack, softmax and `tensor.pad`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.integers import Integers
from pymlir.dialects import linalg, tensor
from pymlir.dialects._views import Mixed, as_value, known_int, static_or_none
from pymlir.dialects.affine.builders import apply, d0, d1, d2, greatest, least, s0
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineConstant, Value, clone_region
from pymlir.ods import split_mixed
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
        op = self.op
        return [
            apply(d0 + d1 + d2, [dimension(op.source, dim), low, high]) if size is None else size
            for dim, (size, low, high) in enumerate(
                zip(shape_of(op), op.mixed_low, op.mixed_high, strict=True)
            )
        ]

    def tile(self, box: Box, destinations: Sequence[Value]) -> Tile:
        def clamped(number: Mixed, most: Mixed) -> Mixed:
            return least([d0, d1], [greatest([d0, AffineConstant(0)], [number]), most])

        read, lows, highs = box, [], []
        for dim, (offset, size, low) in enumerate(zip(*box, self.op.mixed_low, strict=True)):
            whole = dimension(self.op.source, dim)
            first = clamped(apply(d0 - d1, [offset, low]), whole)
            end = clamped(apply(d0 + d1 - d2, [offset, size, low]), whole)
            # As values, since a static slice may not start at the end of its source.
            read = read.with_(dim, as_value(first), apply(d0 - d1, [end, first]))
            lows.append(clamped(apply(d0 - d1, [low, offset]), size))
            highs.append(apply(d0 - d1 - d2, [size, lows[-1], read.sizes[dim]]))
        (low_values, ahead), (high_values, behind) = split_mixed(lows), split_mixed(highs)
        padded = tensor.Pad(
            part_of(self.op.source, read), low_values, high_values, ahead, behind, self.op.nofold,
            type=type_of(self.op).with_(shape=tuple(map(static_or_none, box.sizes))),
            regions=(clone_region(self.op.body),),
        )  # fmt: skip
        return Tile(padded, [padded])


tiling_of.register(linalg.Pack, _PackTiling)
tiling_of.register(linalg.Unpack, _UnpackTiling)
tiling_of.register(linalg.Softmax, _SoftmaxTiling)
tiling_of.register(tensor.Pad, lambda op: _PadTiling(op) if op.padding_value else None)
