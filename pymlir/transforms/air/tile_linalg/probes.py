"""Whether attention may skip tiles: a weight of 0 does not cancel an infinity or a NaN in them."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.chips import PORTABLE
from pymlir.dialects import arith, math, memref, scf, vector
from pymlir.ir import FloatAttr, Value, f32
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count
from pymlir.transforms.air.tile_linalg.rows import Rows
from pymlir.transforms.air.tile_linalg.splitting import temporary
from pymlir.transforms.tiles.evaluation import Span, Tiles, broadcast
from pymlir.transforms.tiles.expressions import Apply, Axis, Graph, Load, Node, Reduce, Scalar

_ORDINARY = 1e15
"""Numbers below this are swamped by an additive mask, and so are their products."""


class Probes:
    """The magnitudes of some operands, summed for each key by kernels that run first."""

    def __init__(
        self, graph: Graph, operands: Sequence[Node], batch: Sequence[Axis], key: Axis
    ) -> None:
        self._key, self._places = key, list[Load]()
        self.nodes = [self._summed(graph, each, [*batch, key]) for each in operands]

    def _summed(self, graph: Graph, operand: Node, kept: Sequence[Axis]) -> Node:
        term = graph.node(Apply, f32, (graph.cast(operand, f32),), math.AbsF, ())
        if not (bound := sorted(term.axes - set(kept), key=lambda axis: axis.source[1])):
            return term
        zero = graph.node(Scalar, f32, (), FloatAttr.of(0.0, f32))
        total = graph.node(Reduce, f32, (term, zero), "add", tuple(bound))
        axes = [axis for axis in kept if axis in term.axes]
        self._places.append(place := temporary(graph, axes, f32))
        rows = Rows.of(Job(graph, axes, [(place, total)]))
        assert rows is not None
        rows.build(rows.schedules(PORTABLE)[0]._replace(split=1))
        return place

    def are_ordinary(self, kernel: Kernel, batch: Span) -> Value:
        def add(at: Value, total: Value) -> list[Value]:
            tiles = Tiles(kernel.memory, [kernel.span([self._key], at, kernel.lanes)], [batch])
            for node in self.nodes:
                part = broadcast(tiles.masked(tiles[node], [self._key], 0), tiles.shape)
                total = arith.AddF(total, part)
            return [total]

        zero, length = arith.Constant(0, f32), count(kernel.memory, [self._key])
        (parts,) = scf.for_(0, length, kernel.lanes, [broadcast(zero, [kernel.lanes])], add)
        total = vector.MultiReduction("add", parts, zero, [0])
        return arith.CmpF("olt", total, arith.Constant(_ORDINARY, f32))

    def free(self) -> None:
        for place in self._places:
            memref.Dealloc(place.buffer)
