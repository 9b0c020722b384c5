"""Kernels without a contraction: maps, and rows that are reduced and then perhaps mapped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.analysis.sizes import byte_size
from pymlir.chips import Chip
from pymlir.dialects import arith, scf
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.dialects.vector.combining import combine, neutral
from pymlir.ir import Value
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg import schedules
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count
from pymlir.transforms.air.tile_linalg.schedules import Schedule, points
from pymlir.transforms.air.tile_linalg.splitting import peel, split
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import Span, Tiles, broadcast, reduced
from pymlir.transforms.tiles.expressions import Axis, Coordinate, Load, Node, Reduce

_LEAST_TURNED = 8


def fastest_axis(*nodes: Node) -> Axis | None:
    """That along which the largest of the loads under some nodes is contiguous."""
    loads = [place for node in nodes for place in node.find(Load)]
    for place in sorted(loads, key=lambda each: -points(list(each.axes))):
        strides = layout_of(ranked(place.buffer)).strides
        for subscript, stride in reversed(list(zip(place.operands, strides, strict=True))):
            terms = subscript.form.terms if isinstance(subscript, Coordinate) else {}
            steps = [atom for atom, factor in terms.items() if factor == stride == 1]
            if found := [leaf for atom in steps for leaf in atom.leaves]:
                return max(found, key=lambda axis: (axis.high, axis.source[1]))
    return None


class Map(NamedTuple):
    job: Job
    across: Axis | None
    """The axis along which an input runs, if the output does not. Tiles are then square."""

    @staticmethod
    def of(job: Job) -> Map | None:
        if any(isinstance(node, Reduce) for node in job.nodes()):
            return None
        last = job.axes[-1] if job.axes else None
        ways = [fastest_axis(place) for place in job.places() if last in place.axes]
        turned = [
            e for e in ways if e and last and e != last and min(e.high, last.high) >= _LEAST_TURNED
        ]
        return Map(job, turned[0] if turned else None)

    @property
    def kind(self) -> str:
        return "transpose" if self.across else "map"

    def schedules(self, chip: Chip) -> list[Schedule]:
        sizes = [byte_size(place.type) for place in self.job.places()]
        if self.across:
            turned = [p for p in self.job.places() if fastest_axis(p) == self.across]
            side = 64 if sum([byte_size(place.type) for place in turned]) <= 4 else 32
            return [Schedule(each, each) for each in (side, 96 - side)]
        best = schedules.for_map(chip, points(self.job.axes), min(sizes), len(self.job.nodes()))
        return schedules.with_neighbours(chip, best)

    def build(self, schedule: Schedule) -> None:
        axes = list(self.job.axes)
        tiling = [([], 1), (axes, schedule.rows * schedule.columns)]
        if self.across:
            others = [axis for axis in axes[:-1] if axis != self.across]
            tiling = [(others, 1), ([self.across], schedule.rows), (axes[-1:], schedule.columns)]
        kernel = Kernel(self.job, tiling, schedule.lanes)
        with kernel.launch() as (fixed, *spans):
            Tiles(kernel.memory, spans, [fixed]).write(self.job.outputs)


def _in_rounds(reductions: Sequence[Reduce]) -> list[list[Reduce]]:
    """Those of a round need only the results of earlier ones. They are given operands first."""
    rounds: dict[Reduce, int] = {}
    for node in reductions:
        rounds[node] = max([rounds[each] + 1 for each in node.find(Reduce)[:-1]], default=0)
    return [[e for e in rounds if rounds[e] == n] for n in range(max(rounds.values()) + 1)]


class _LongRows(Tiles):
    """Values of whole rows. Each round of reductions is a loop, which computes its terms anew."""

    def __init__(
        self, kernel: Kernel, fixed: Span, rows: Span, columns: Span, length: Index
    ) -> None:
        super().__init__(kernel.memory, [rows, Span(())], [fixed])
        self.columns, self.length = columns, length

    def step(self, at: Value) -> Tiles:
        columns = self.columns._replace(start=ix.add(self.columns.start, at))
        tiles = Tiles(self.memory, [self.spans[0], columns], self.fixed)
        tiles.values |= self.values
        return tiles

    def totals(self, nodes: Sequence[Reduce]) -> list[Value]:
        """Of the terms alone."""
        shape = [self.shape[0], self.columns.size]

        def add(at: Value, *totals: Value) -> list[Value]:
            tiles = self.step(at)
            terms = [tiles.masked(tiles[e.term], e.bound, neutral(e.kind, e.type)) for e in nodes]
            return [
                combine(node.kind, total, broadcast(term, shape))
                for node, total, term in zip(nodes, totals, terms, strict=True)
            ]

        starts = [broadcast(arith.Constant(neutral(e.kind, e.type), e.type), shape) for e in nodes]
        found = scf.for_(0, self.length, shape[1], starts, add)
        return [reduced(node.kind, each, [1]) for node, each in zip(nodes, found, strict=True)]


class Rows(NamedTuple):
    """Every reduction is over `columns`, and gives a value for each of the `rows`."""

    job: Job
    rows: Sequence[Axis]
    columns: Sequence[Axis]
    reductions: Sequence[Reduce]

    @property
    def kind(self) -> str:
        return "reduction"

    @staticmethod
    def of(job: Job) -> Rows | None:
        reductions = [node for node in job.nodes() if isinstance(node, Reduce)]
        if not reductions:
            return None
        columns = reductions[0].bound
        rows = [axis for axis in job.axes if axis not in columns]
        if any(set(each.bound) != set(columns) for each in reductions):
            return None
        if len(job.axes) - len(rows) not in (0, len(columns)):
            return None
        fastest = fastest_axis(reductions[0].term)
        return Rows(job, rows, sorted(columns, key=lambda axis: axis == fastest), reductions)

    @property
    def writes_columns(self) -> bool:
        return len(self.job.axes) > len(self.rows)

    @property
    def reuses(self) -> bool:
        return self.writes_columns or len(_in_rounds(self.reductions)) > 1

    @property
    def is_across(self) -> bool:
        """Whether neighbouring rows are adjacent in memory."""
        roots = [root for _, root in self.job.outputs]
        return fastest_axis(self.reductions[0].term, *roots) in self.rows

    @property
    def _is_over_pairs(self) -> bool:
        """Whether each load is of a row or of a column, so that a tall tile reuses it."""
        loads = [each.axes for node in self.reductions for each in node.term.find(Load)]
        return all(e.isdisjoint(self.rows) or e.isdisjoint(self.columns) for e in loads)

    @property
    def stays_in_registers(self) -> bool:
        return not self.is_across and points(self.columns) <= schedules.LONGEST_ROW

    def _leaves_idle(self, chip: Chip) -> bool:
        """Whether a few work-groups would each go through much data, several times."""
        rows, length = points(self.rows), points(self.columns)
        height = schedules.for_rows(chip, rows, length, self.is_across, True).rows
        is_few = rows < chip.compute_units // 4 * height
        return self.reuses and is_few and height * length > 4 * schedules.LONGEST_ROW

    def repeats_work(self, chip: Chip) -> bool:
        """Whether its reductions would do better in kernels of their own."""
        if self._leaves_idle(chip) or any(map(_is_product, self.reductions)):
            return True
        return any(each.axes != set(self.rows) for each in self.reductions)

    def schedules(self, chip: Chip) -> list[Schedule]:
        length = points(self.columns)
        if not schedules.is_known(self.columns):
            length = length * 1024 if points(self.rows) == 1 else length // 2
        rows = points(self.rows)
        is_whole = self.reuses and (self.writes_columns or not self._leaves_idle(chip))
        best = schedules.for_rows(chip, rows, length, self.is_across, is_whole)
        if self._is_over_pairs and not self.reuses and rows >= 2048 and length >= 256:
            best = schedules.FOR_PAIRS
        return schedules.with_neighbours(chip, best)

    def build(self, schedule: Schedule) -> Sequence[Job]:
        """Gives what is left for other kernels."""
        job, parts = self.job, None
        if schedule.split > 1 and self.reuses and not self.writes_columns:
            return peel(job, _in_rounds(self.reductions)[0])
        if schedule.split > 1 and not self.reuses:
            parts = split(job, self.reductions, self.rows, schedule.split)
        # What depends only on the outer axes is then computed once for all rows of a tile.
        is_whole = self.rows and schedules.is_known(self.rows[-1:])
        outer = self.rows[:-1] if is_whole and points(self.rows[-1:]) % schedule.rows == 0 else []
        tiling = [
            ([parts.axis] if parts else [], 1),
            (outer, 1),
            (self.rows[len(outer) :], schedule.rows if self.rows else 1),
        ]
        kernel = Kernel(parts.first(job) if parts else job, tiling, schedule.lanes)
        with kernel.launch() as (part, fixed, rows):
            length = count(kernel.memory, self.columns)
            columns = kernel.span(self.columns, 0, schedule.columns)
            if parts:
                columns, length = parts.share(kernel, part, self.columns, schedule.columns)
                totals = _LongRows(kernel, fixed, rows, columns, length).totals(self.reductions)
                for (place, _), total in zip(parts.outputs, totals, strict=True):
                    Tiles(kernel.memory, [rows, Span(())], [part, fixed]).store(place, total)
            elif isinstance(length, int) and length <= schedule.columns:
                Tiles(kernel.memory, [rows, columns], [fixed]).write(job.outputs)
            else:
                self._write_long(_LongRows(kernel, fixed, rows, columns, length))
        return [parts.rest] if parts else []

    def _write_long(self, tiles: _LongRows) -> None:
        for nodes in _in_rounds(self.reductions):
            for node, total in zip(nodes, tiles.totals(nodes), strict=True):
                tiles.values[node] = tiles.combined(node, total)
        # A value for a row may replace one that the columns' values need.
        narrow = [each for each in self.job.outputs if each[0].axes.isdisjoint(self.columns)]
        if wide := [each for each in self.job.outputs if each not in narrow]:
            with scf.loop(0, tiles.length, tiles.columns.size) as at:
                tiles.step(at).write(wide)
        tiles.write(narrow)


def _is_product(node: Reduce) -> bool:
    a, b = node.factors or (node, node)
    return bool(a.axes - b.axes and b.axes - a.axes)
