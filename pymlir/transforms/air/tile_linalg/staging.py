"""Tiles of the iteration space, and copying an operand's part of one into work-group memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import gcd

from pymlir.ir import Value
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg.kernel import Kernel, ceil_divide
from pymlir.transforms.air.tile_linalg.nest import Nest, Operand, Point, split, store
from pymlir.transforms.indices import Index

Tile = Mapping[int, int]
"""The extent of each tiled loop."""


@contextmanager
def tiled(nest: Nest, kernel: Kernel, tile: Tile, items: int) -> Iterator[dict[int, Index]]:
    """Launch a work-group for each tile of the parallel loops; gives the tile's first point."""
    steps = [tile.get(loop, 1) for loop in nest.parallel]
    groups = [
        ceil_divide(nest.sizes[n], step) for n, step in zip(nest.parallel, steps, strict=True)
    ]
    with kernel.launch(groups, items) as position:
        yield dict(zip(nest.parallel, map(ix.multiply, position, steps), strict=True))


def for_each_piece(
    nest: Nest,
    kernel: Kernel,
    item: Value,
    operand: Operand,
    origin: Point,
    tile: Tile,
    use: Callable[[Value, int, Point], None],
    whole: int | None = None,
) -> None:
    """Deal a two-loop tile of `operand` among the work-items, in the widest pieces that it allows.

    `use` receives each piece, its width, and its place in the tile. Pieces run along the operand's
    fastest loop, if that is tiled. The tile is known not to overhang the loop `whole`.
    """
    slow, fast = sorted(tile, key=lambda loop: loop == operand.fastest)
    width = gcd(operand.width_along(fast), tile[fast])
    with ix.shared_out([tile[slow], tile[fast] // width], item, kernel.items) as (row, column):
        place, point = {slow: row, fast: ix.multiply(column, width)}, dict(origin)
        for loop, count in ((slow, 1), (fast, width)):
            point[loop] = ix.add(origin[loop], place[loop])
            if loop != whole:
                point[loop] = nest.clamped(loop, point[loop], tile[loop], count)
        use(operand.piece(point, width), width, place)


def stage(
    nest: Nest,
    kernel: Kernel,
    item: Value,
    operand: Operand,
    origin: Point,
    tile: Tile,
    buffer: Value,
    whole: int | None = None,
) -> None:
    """Copy a tile into `buffer`, whose two dimensions are the tile's loops, in order."""
    first, second = tile

    def put(piece: Value, width: int, place: Point) -> None:
        parts = split(piece, width) if operand.fastest == first else [piece]
        for n, part in enumerate(parts):
            store(part, buffer, [ix.add(place[first], n), place[second]])

    for_each_piece(nest, kernel, item, operand, origin, tile, put, whole)
