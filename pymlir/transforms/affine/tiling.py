"""Rectangular tiling of perfect affine loop nests."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

from pymlir.analysis.dependences import Access, AffineAccess, Dependences, accesses_in
from pymlir.analysis.iterations import Iteration
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import affine
from pymlir.dialects.affine.builders import d0
from pymlir.dialects.affine.composition import Applied
from pymlir.dialects.memref.base import ranked
from pymlir.ir import (
    AffineDim,
    IntegerSet,
    MLIRError,
    Operation,
    Value,
    at_end,
    before,
    index,
    insert,
)
from pymlir.rewrite import option
from pymlir.transforms.affine.loops import (
    combine,
    constant_trips,
    joined,
    set_bounds,
    trips_divisor,
)
from pymlir.transforms.loops import Reordering, perfect_nest

__all__ = ["AffineLoopTile", "tile"]

_DEFAULT_SIZE = 4


def _can_tile(band: Sequence[affine.For], sizes: Sequence[int], dependences: Dependences) -> bool:
    if any(loop.results or any(map(band[0].contains, loop.operands)) for loop in band):
        return False
    # A loop's tiles stay in order if no loop around it is split.
    first = next((n for n, size in enumerate(sizes[:-1]) if size > 1), None)
    for conflict in dependences.within(band[0]) if first is not None else ():
        distances = conflict.distances([loop.induction_variable for loop in band])
        for level in range(first or 0, len(band)):
            for later in distances[level + 1 :]:
                if conflict.is_possible(
                    distances[level] - 1, later * -1 - 1, zeros=distances[:level]
                ):
                    return False
    return True


def _end_of_tile(loop: affine.For, size: int) -> Applied:
    start, upper, trips = loop.induction_variable, loop.upper_bound, constant_trips(loop)
    if trips is not None and trips < size:
        return Applied.of([d0 + trips * loop.step], [start], ())
    if trips_divisor(loop) % size == 0:
        return Applied.of([d0 + size * loop.step], [start], ())
    end = AffineDim(len(upper.dims)) + size * loop.step
    return Applied.of([end, *upper.map.results], [*upper.dims, start], upper.symbols)


def tile(
    band: Sequence[affine.For], sizes: Sequence[int], dependences: Dependences | None = None
) -> list[affine.For] | None:
    """Make the perfectly nested loops of `band` step over tiles of so many iterations.

    Gives the new loops within a tile; None if the nest is not rectangular or a dependence forbids.
    """
    if len(sizes) != len(band) or min(sizes) < 1:
        raise MLIRError(f"expected {len(band)} positive tile sizes, not {sizes}", band[0].site)
    if not _can_tile(band, sizes, dependences or Dependences()):
        return None
    *ops, last = band[-1].body.entry.ops
    points: list[affine.For] = []
    for loop, size in zip(band, sizes, strict=True):
        start, users = loop.induction_variable, loop.induction_variable.users
        with before(last, loop.site):
            point = affine.For(*Applied.of([d0], [start], ()), *_end_of_tile(loop, size), loop.step)
        with at_end(point.body.add_block([index]), loop.site):
            last = affine.Yield()
        start.replace_all_uses_with(point.induction_variable, where=users.__contains__)
        loop.step *= size
        points.append(point)
    for op in ops:
        op.move_before(last)
    return points


def _separate_full_tiles(points: Sequence[affine.For]) -> None:
    """Give the tiles that are whole a nest of their own, which has constant trip counts."""
    ends = [loop.upper_bound.with_results(loop.upper_map.results[:1]) for loop in points]
    room = Applied.of((), (), ())
    for loop, end in zip(points, ends, strict=True):
        others = loop.upper_bound.with_results(loop.upper_map.results[1:])
        room = joined(room, combine(others, end, lambda bound, needed: bound - needed))
    if not (tests := room.map.results):
        return
    with before(points[0]):
        condition = IntegerSet(
            room.map.num_dims, room.map.num_symbols, tests, (False,) * len(tests)
        )
        branch, whole = affine.If(condition, room.inputs, result_types=()), points[0].clone()
    for loop, end in zip(perfect_nest(whole), ends, strict=False):
        set_bounds(loop, None, end)
    for region, nest in zip(branch.regions, (whole, points[0]), strict=True):
        with at_end(region.add_block(), nest.site):
            insert(nest)
            affine.Yield()


def _extent(accesses: Sequence[Access], dim: int, loop: affine.For) -> int | None:
    """How many elements lie between the lowest subscript and the highest."""
    spans = []
    for pair in product(accesses, repeat=2):
        shared = Iteration()
        low, high = [access.element(Iteration(shared, loop)) for access in pair]
        if not (low and high) or (span := shared.system.highest(high[dim] - low[dim])) is None:
            return None
        spans.append(span + 1)
    return max(spans)


def _footprint(loop: affine.For) -> int | None:
    """The bytes in the bounding boxes of what the nest's affine accesses touch."""
    groups: dict[Value, dict[Applied, Access]] = {}
    for access in accesses_in(loop):
        if isinstance(access.op, AffineAccess):
            groups.setdefault(access.op.memref, {})[access.op.applied] = access
    total = 0
    for buffer, accesses in groups.items():
        type, extents = ranked(buffer), []
        for dim, size in enumerate(type.shape):
            known = [n for n in (size, _extent([*accesses.values()], dim, loop)) if n is not None]
            if not known:
                return None
            extents.append(min(known))
        total += prod(extents) * byte_size(type.element)
    return total


def _dividing(size: int, trips: int | None) -> int:
    """The nearest smaller size that leaves no partial tile, and more than one tile."""
    if trips is None:
        return size
    return next(n for n in range(max(min(size, trips // 2), 1), 0, -1) if trips % n == 0)


class AffineLoopTile(Reordering, name="affine-loop-tile"):
    """Tile each outermost perfect nest of affine loops."""

    anchor = "func.func"
    tile_size: int = option(default=0, help="the size for every loop")
    tile_sizes: tuple[int, ...] = option(default=(), help="a size for each loop of a nest")
    cache_size: int = option(default=512, help="without sizes: the KiB that a tile should fit in")
    separate: bool = option(default=False, help="give whole tiles a nest of their own")

    def run(self, root: Operation) -> None:
        dependences = self.dependences()
        for outermost in [op for block in root.regions[0].blocks for op in block]:
            if isinstance(outermost, affine.For):
                band = perfect_nest(outermost)
                if (points := tile(band, self._sizes(band), dependences)) and self.separate:
                    _separate_full_tiles(points)

    def _sizes(self, band: Sequence[affine.For]) -> list[int]:
        depth = len(band)
        if self.tile_size or self.tile_sizes:
            given = [self.tile_size] * depth if self.tile_size else self.tile_sizes
            return [*given, *[_DEFAULT_SIZE] * depth][:depth]
        if self.cache_size < 1:
            return [1] * depth
        sizes = [_DEFAULT_SIZE] * depth
        if (footprint := _footprint(band[0])) is not None:
            excess = max(-(-footprint // (self.cache_size * 1024)), 1)
            side = int(excess ** (1 / depth))
            sizes = [*[side] * (depth - 1), max(excess // side ** (depth - 1), 1)]
        return list(map(_dividing, sizes, map(constant_trips, band)))
