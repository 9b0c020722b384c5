"""The frame of a kernel: a launch, its segment, and a herd."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pymlir.dialects import air, arith, memref, vector
from pymlir.dialects.memref.base import ranked
from pymlir.ir import AffineMap, IntegerAttr, MemRefType, Value, VectorType, before
from pymlir.transforms import indices as ix
from pymlir.transforms.air.levels import LANES
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import Memory, Span
from pymlir.transforms.tiles.expressions import Axis, Graph, Load, Node, size_of


class Job(NamedTuple):
    """What one kernel computes: for each point of `axes`, a value for each place."""

    graph: Graph
    axes: Sequence[Axis]
    outputs: Sequence[tuple[Load, Node]]
    temporaries: Sequence[Value] = ()
    """Buffers to free after the kernel."""

    def nodes(self) -> list[Node]:
        return list(dict.fromkeys([node for _, root in self.outputs for node in root.walk()]))

    def places(self) -> list[Load]:
        read = [node for node in self.nodes() if isinstance(node, Load)]
        return [place for place, _ in self.outputs] + read


@contextmanager
def inside(level: air.Hierarchy) -> Iterator[Sequence[Value]]:
    """Build the body with any value at hand; those from outside then become arguments."""
    with before(level.body.entry.terminator):
        yield level.ids
    level.isolate()


@contextmanager
def work_group(groups: Index) -> Iterator[Value]:
    """Build a segment; gives its number."""
    with inside(air.Launch.with_body([ix.value(groups)])) as (number,):
        with inside(air.Segment.with_body([])):
            yield number


def count(memory: Memory, axes: Sequence[Axis]) -> Index:
    return ix.product([memory.number(size_of(axis)) for axis in axes])


def coordinates(number: Index, sizes: Sequence[Index]) -> list[Index]:
    """`number` as a row-major position."""
    return ix.digits(number, sizes[::-1])[::-1]


class Kernel:
    """A work-group for each tile of some groups of axes. It is one PE, of `lanes` lanes."""

    def __init__(self, job: Job, tiling: Sequence[tuple[Sequence[Axis], int]], lanes: int) -> None:
        self.job, self.tiling, self.lanes = job, tiling, lanes
        self.memory = Memory(job.graph)

    def _tiles(self, memory: Memory) -> list[Index]:
        return [ix.divide_up(count(memory, axes), size) for axes, size in self.tiling]

    @contextmanager
    def launch(self, band: int = 1, also: Sequence[Node] = ()) -> Iterator[list[Span]]:
        """Build the PE's body; gives the spans of its tile.

        With `band`, so many tiles of the last group but one are taken together, which keeps the
        operands of a matmul in the L2 cache. `also` are nodes that it reads beside the job's.
        """
        with work_group(ix.product(self._tiles(Memory(self.job.graph)))) as number:
            self._herd = air.Herd.with_body([ix.value(1), ix.value(1)])
            self._herd.set_attribute(LANES, IntegerAttr(self.lanes))
            with inside(self._herd):
                self.memory.prepare([*self.job.nodes(), *self.job.places(), *also])
                tiles = self._tiles(self.memory)
                if band == 1:
                    position = coordinates(number, tiles)
                else:
                    *position, rest = coordinates(number, [*tiles[:-2], ix.product(tiles[-2:])])
                    position += _in_bands(rest, tiles[-2], tiles[-1], band)
                pairs = zip(self.tiling, position, strict=True)
                yield [self.span(axes, ix.multiply(at, n), n) for (axes, n), at in pairs]

    def span(self, axes: Sequence[Axis], start: Index, size: int, unit: int = 0) -> Span:
        """The last span ends at the first multiple of `unit`, or of `size`, past the points."""
        total = count(self.memory, axes)
        is_even = (unit or size) == 1 or (isinstance(total, int) and total % (unit or size) == 0)
        return Span(axes, start, size, None if is_even else total)

    def staged(self, tile: Value) -> Value:
        """Write a tile to a new buffer in the segment's memory, and give that."""
        assert isinstance(tile.type, VectorType)
        type = MemRefType(tile.type.shape, tile.type.element, None, IntegerAttr(air.SHARED))
        with before(self._herd):
            buffer = memref.Alloc(type=type)
        write_tile(tile, buffer)
        return buffer


def _origin(outer: Sequence[Index]) -> tuple[list[Value], AffineMap]:
    rank = len(outer) + 2
    return list(map(ix.value, (*outer, 0, 0))), AffineMap.projection(rank, [rank - 2, rank - 1])


def write_tile(tile: Value, buffer: Value, *outer: Index) -> None:
    vector.TransferWrite(tile, buffer, *_origin(outer), None, [True, True])


def read_tile(buffer: Value, *outer: Index) -> Value:
    """All of a buffer's last two dimensions."""
    type = VectorType([size or 0 for size in ranked(buffer).shape[-2:]], ranked(buffer).element)
    zero = arith.Constant(0, type.element)
    return vector.TransferRead(buffer, *_origin(outer), zero, None, [True, True], type=type)


def _in_bands(number: Index, rows: Index, columns: Index, band: int) -> list[Index]:
    if isinstance(rows, int) and (rows <= band or rows % band == 0):
        band = min(band, rows)
        first, column, row = coordinates(number, [rows // band, columns, band])
        return [ix.dot([first], [band], row), column]
    first = ix.multiply(ix.divide(number, size := ix.multiply(columns, band)), band)
    height, rest = ix.minimum(ix.subtract(rows, first), band), ix.remainder(number, size)
    return [ix.add(first, ix.remainder(rest, height)), ix.divide(rest, height)]
