"""Matrix products and their kin: a work-group makes a tile, and a work-item holds part of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

from pymlir.dialects import scf
from pymlir.ir import Type, Value
from pymlir.transforms import indices as ix
from pymlir.transforms.air.copies import WIDE_BYTES
from pymlir.transforms.air.tile_linalg.kernel import Kernel, coordinates, divides, when_all
from pymlir.transforms.air.tile_linalg.nest import Nest, Operand, Point, load, split, store
from pymlir.transforms.air.tile_linalg.staging import stage, tiled
from pymlir.transforms.indices import Index


class Contraction(NamedTuple):
    """`out[m, n] = body(left[m, k], right[k, n], out[m, n])` over k, in any order of dimensions."""

    nest: Nest
    left: Operand
    right: Operand
    m: int
    n: int
    k: int

    @staticmethod
    def of(nest: Nest) -> Contraction | None:
        if (len(nest.ins), len(nest.outs), len(nest.reduced)) != (2, 1, 1) or nest.uses_indices:
            return None
        if len(nest.parallel) < 2 or not all(
            e.is_buffer and e.element_bytes for e in nest.operands
        ):
            return None
        n, k = nest.parallel[-1], nest.reduced[0]
        left, right = sorted(nest.ins, key=lambda each: n in each.loops)
        own = [loop for loop in nest.parallel if loop in left.loops - right.loops]
        if not own or n not in right.loops - left.loops or k not in left.loops & right.loops:
            return None
        return Contraction(nest, left, right, own[-1], n, k)


class Run(NamedTuple):
    """Adjacent rows or columns of a tile."""

    start: Index
    length: int


class Products(ABC):
    """The frame that both ways of multiplying share: totals are loaded, added to, and stored."""

    total_type: Type
    shape: tuple[int, int]
    """The rows and columns of a work-item's totals."""
    least_side: int

    def __init__(self, contraction: Contraction, kernel: Kernel, rows: int, columns: int) -> None:
        self.nest, self.left, self.right, self.m, self.n, self.k = contraction
        self.kernel = kernel
        self.tile = {self.m: rows, self.n: columns}
        for loop, side in self.tile.items():
            if isinstance(size := self.nest.sizes[loop], int):
                self.tile[loop] = max(self.least_side, min(side, 1 << (size - 1).bit_length()))
        self.sides = {self.m: self.left, self.n: self.right}

    @abstractmethod
    def owned(self, item: Value) -> tuple[Sequence[Run], Sequence[Run]]:
        """The rows and the columns of the tile whose crossings are the work-item's totals."""

    @abstractmethod
    def accumulate(self, origin: dict[int, Index], totals: Value) -> None:
        """Take the totals of the tile at `origin` through all of k."""

    def as_type(self, value: Value, type: Type) -> Value:
        return value

    def _pieces(self, item: Value, origin: Point) -> Iterator[tuple[int, range, dict[int, Index]]]:
        """The work-item's pieces of the output: their place among its totals, and their point."""
        row_runs, column_runs = self.owned(item)
        width = gcd(column_runs[0].length, self.nest.outs[0].width_along(self.n))
        rows = [ix.add(run.start, n) for run in row_runs for n in range(run.length)]
        columns = [ix.add(r.start, n) for r in column_runs for n in range(0, r.length, width)]
        rows = [ix.add(origin[self.m], row) for row in rows]
        columns = [ix.add(origin[self.n], column) for column in columns]
        for i, row in enumerate(rows):
            for j, column in enumerate(columns):
                yield i, range(j * width, (j + 1) * width), {**origin, self.m: row, self.n: column}

    def build(self) -> None:
        nest, kernel, (output,) = self.nest, self.kernel, self.nest.outs
        items = self.tile[self.m] * self.tile[self.n] // (self.shape[0] * self.shape[1])
        with tiled(nest, kernel, self.tile, items) as origin:
            totals = kernel.private(self.shape, self.total_type)
            with kernel.herd() as item:
                for i, js, point in self._pieces(item, origin):
                    for loop, width in ((self.m, 1), (self.n, len(js))):
                        point[loop] = nest.clamped(loop, point[loop], self.tile[loop], width)
                    for j, part in zip(js, output.read(point, self.n, len(js)), strict=True):
                        store(self.as_type(part, self.total_type), totals, [i, j])
            self.accumulate(origin, totals)
            with kernel.herd() as item:
                for i, js, point in self._pieces(item, origin):
                    with when_all(
                        [c for n, t in self.tile.items() for c in nest.within(n, point[n], t)]
                    ):
                        parts = [self.as_type(load(totals, [i, j]), output.element) for j in js]
                        output.write(parts, point, self.n)


class LaneProducts(Products):
    """Each work-item applies the op's own body to 8 by 8 elements, in the order of k."""

    SIDE, RUN = 8, 4
    shape = SIDE, SIDE
    least_side = 16

    def __init__(
        self, contraction: Contraction, kernel: Kernel, rows: int, columns: int, depth: int
    ) -> None:
        super().__init__(contraction, kernel, rows, columns)
        self.depth = depth
        self.total_type = self.nest.outs[0].element

    def owned(self, item: Value) -> tuple[Sequence[Run], Sequence[Run]]:
        # Runs are half a tile apart, so that neighbouring work-items read neighbouring words.
        sizes = list(self.tile.values())
        position = coordinates(item, [size // self.SIDE for size in sizes])
        rows, columns = (
            [Run(ix.dot([at], [self.RUN], half), self.RUN) for half in (0, size // 2)]
            for at, size in zip(position, sizes, strict=True)
        )
        return rows, columns

    def accumulate(self, origin: dict[int, Index], totals: Value) -> None:
        size = self.nest.sizes[self.k]
        whole = ix.multiply(ix.divide(size, self.depth), self.depth)
        if whole != 0:
            with scf.loop(0, whole, self.depth) as start:
                self._add_tile(origin | {self.k: start}, totals, self.depth, self.depth)
        if not divides(self.depth, size):
            with scf.loop(whole, size, self.RUN) as start:
                count = ix.minimum(ix.subtract(size, start), self.RUN)
                self._add_tile(origin | {self.k: start}, totals, self.RUN, count)

    def _add_tile(self, origin: Point, totals: Value, depth: int, count: Index) -> None:
        """Stage `depth` values of k, and use the first `count`."""
        nest, kernel, k, sides = self.nest, self.kernel, self.k, self.sides
        buffers = {
            # A tile that is turned on its way in is padded, to spread its stores over the banks.
            loop: kernel.shared([depth, self.tile[loop] + self.RUN * (e.fastest == k)], e.element)
            for loop, e in sides.items()
        }
        with kernel.herd() as item:
            for loop, each in sides.items():
                tile, whole = {k: depth, loop: self.tile[loop]}, k if count == depth else None
                stage(nest, kernel, item, each, origin, tile, buffers[loop], whole)
        with kernel.herd() as item:
            owned = dict(zip(sides, self.owned(item), strict=True))
            with scf.loop(0, count) as at:
                factors = [self._staged(buffers[n], at, owned[n], sides[n]) for n in sides]
                self._update(totals, *factors)

    def _staged(self, buffer: Value, at: Value, runs: Sequence[Run], each: Operand) -> list[Value]:
        width = gcd(self.RUN, WIDE_BYTES // each.element_bytes)
        starts = [ix.add(run.start, n) for run in runs for n in range(0, run.length, width)]
        return [part for start in starts for part in split(load(buffer, [at, start], width), width)]

    def _update(self, totals: Value, left: Sequence[Value], right: Sequence[Value]) -> None:
        """Apply the body at each crossing of the left and right factors."""
        held = self.kernel.private([self.SIDE], right[0].type)
        for j, value in enumerate(right):
            store(value, held, [j])
        for i, value in enumerate(left):
            with scf.loop(0, self.SIDE) as at:
                found = {self.left: value, self.right: load(held, [at])}
                elements = [*[found[each] for each in self.nest.ins], load(totals, [i, at])]
                store(self.nest.apply(elements, {})[0], totals, [i, at])
