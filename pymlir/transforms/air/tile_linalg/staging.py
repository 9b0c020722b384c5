"""How the tiles of a contraction's factors get to shared memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pymlir.dialects import memref
from pymlir.ir import MemRefType, Value
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count, read_tile, write_tile
from pymlir.transforms.air.tile_linalg.rows import fastest_axis
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import Memory, Span, Tiles, broadcast
from pymlir.transforms.tiles.expressions import Axis, Load, Node

Tiling = tuple[Sequence[Axis], int]


class Factor(NamedTuple):
    """An operand of a product. `sides` has each named dimension's axes, and its tile's size."""

    node: Node
    batch: Sequence[Axis]
    sides: Mapping[str, Tiling]
    packed: Value | None = None
    """A buffer that has each of its tiles in one piece."""

    @property
    def spelling(self) -> str:
        """The names of a tile's dimensions. It lies in shared memory as it does in global."""
        fastest = fastest_axis(self.node)
        return "".join(sorted(self.sides, key=lambda name: fastest in self.sides[name][0]))

    @property
    def _tiling(self) -> list[Tiling]:
        return [(self.batch, 1), *[self.sides[name] for name in self.spelling]]

    def _counts(self, memory: Memory) -> list[Index]:
        return [ix.divide_up(count(memory, axes), size) for axes, size in self._tiling]

    def _number(self, memory: Memory, spans: Sequence[Span]) -> Index:
        position = [ix.divide(span.start, span.size) for span in spans]
        return ix.dot(position, ix.row_major(self._counts(memory)))

    def _tile(self, memory: Memory, batch: Span, *spans: Span) -> Value:
        """What overhangs is zero."""
        tiles, axes = Tiles(memory, spans, [batch]), [e for span in spans for e in span.axes]
        tile = tiles[self.node]
        if not isinstance(self.node, Load) or not self.node.axes.issuperset(axes):
            tile = tiles.masked(tile, axes, 0)
        return broadcast(tile, tiles.shape)

    def stage(self, kernel: Kernel, batch: Span, **named: Span) -> Value:
        """Put a tile in shared memory; gives the buffer."""
        spans = [batch, *[named[name] for name in self.spelling]]
        if self.packed is None:
            return kernel.staged(self._tile(kernel.memory, *spans))
        return kernel.staged(read_tile(self.packed, self._number(kernel.memory, spans)))

    def pack(self, job: Job) -> Factor:
        """Build a kernel that copies it, tile by tile, to a new buffer. The caller frees that."""
        tiles, (_, (_, rows), (_, columns)) = (
            ix.product(self._counts(Memory(job.graph))),
            self._tiling,
        )
        known = tiles if isinstance(tiles, int) else None
        type = MemRefType([known, rows, columns], self.node.type)
        buffer = memref.Alloc([ix.value(tiles)] if known is None else [], type=type)
        kernel = Kernel(job, self._tiling, min(max(rows * columns // 16, 64), 1024))
        with kernel.launch() as spans:
            write_tile(
                self._tile(kernel.memory, *spans), buffer, self._number(kernel.memory, spans)
            )
        return self._replace(packed=buffer)
