"""Matmuls, batched matmuls and convolutions as one GEMM: packed panels and a register tile.

A task makes a block of the result. For each stretch of the reduction it packs its columns of B,
and then each few rows of A, whatever their strides; so a convolution is an implicit GEMM.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from pymlir.analysis.sizes import byte_size, round_up
from pymlir.dialects import arith, math, memref, scf, vector
from pymlir.dialects.vector.combining import combine
from pymlir.ir import FloatType, MemRefType, Operation, Type, Value, f32, index
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.narrow_floats import to_float
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg.combiners import combiner_of
from pymlir.transforms.linalg.cpu.lanes import Lanes, has_vector_form
from pymlir.transforms.linalg.cpu.nest import Nest, Stream
from pymlir.transforms.linalg.cpu.tasks import Processor, tasks
from pymlir.transforms.scf.annotations import rolled_for, rolled_loop
from pymlir.transforms.vector.transposing import SIDE, transposed

_DEPTH = 256
"""Steps of the reduction in a panel."""
_PANEL_BYTES = 1024
"""Of a row of the packed B, which then stays in the L2 cache."""
_BLOCK_ROWS = 384
_FEWEST_ROWS, _FEWEST_COLUMNS = 3, 4
"""With fewer, packing costs more than it saves."""
_FEW_TILES = 2
"""So few register tiles down the result read B where it lies, if its rows are contiguous."""
_STREAMS, _STREAM_BYTES, _SHORT_ROW_BYTES = 8, 8192, 512
"""They take so many rows of B at a time, and so much of each, as the hardware prefetches those."""
_MOST_PARTIAL_SUMS = 512
_ROWS_AHEAD, _LINE_BYTES = 4, 64
_MOST_ROWS_IN_PLACE = 6
"""Of A. More could all fall in one set of the L1 cache, and not fit."""

_Rows = tuple[Value, Sequence[Index]]
"""A buffer, and where each of a tile's rows of A starts in it."""
_Loader = Callable[[Index, int], Value]
"""Builds a vector of B, given the step of the reduction and the column within the tile."""


class Factor(NamedTuple):
    """One operand of the product, and the ops that make it from its element alone."""

    stream: Stream
    element: Value
    ops: Sequence[Operation]
    value: Value

    @property
    def buffer(self) -> Value:
        assert self.stream.buffer is not None
        return self.stream.buffer


def _factor(nest: Nest, value: Value) -> Factor | None:
    needed, ops = {value}, list[Operation]()
    for op in reversed(nest.body.ops):
        if needed.intersection(op.results):
            needed.update(op.operands)
            ops.insert(0, op)
    sources = [each for each in nest.streams if each in needed]
    if len(sources) != 1 or nest.streams[sources[0]].buffer is None:
        return None
    if any(isinstance(op, memref.Load) for op in ops):
        return None
    return Factor(nest.streams[sources[0]], sources[0], ops, value)


def _bounded(size: Index, most: int, unit: int = 1) -> int:
    return round_up(min(size, most), unit) if isinstance(size, int) else round_up(most, unit)


class Contraction:
    """`rows` are loops of A and C, `columns` of B and C, `depth` of A and B; others `batch`."""

    @staticmethod
    def of(nest: Nest, processor: Processor) -> Contraction | None:
        if len(nest.outputs) != 1 or 0 in nest.sizes or not has_vector_form(nest):
            return None
        combiner = combiner_of(nest.outputs[0], nest.yielded[0])
        if combiner is None or combiner.kind != "add" or not any(nest.is_reduction):
            return None
        if (
            not isinstance(combiner.term, arith.MulF | arith.MulI)
            or byte_size(combiner.term.type) < 2
        ):
            return None
        a, b = [_factor(nest, each) for each in combiner.term.operands]
        if a is None or b is None:
            return None
        found = [Contraction(nest, processor, *pair) for pair in ((a, b), (b, a))]
        return max([each for each in found if each._pays()], key=Contraction._merit, default=None)

    def __init__(self, nest: Nest, processor: Processor, a: Factor, b: Factor) -> None:
        self.nest, self.processor, self.a, self.b = nest, processor, a, b
        self.c = nest.streams[nest.outputs[0]]
        loops = range(len(nest.sizes))
        parallel = [loop for loop in loops if not nest.is_reduction[loop]]
        self.rows = [loop for loop in parallel if b.stream.strides[loop] == 0]
        self.columns = self._columns(
            [n for n in parallel if a.stream.strides[n] == 0 and n not in self.rows]
        )
        self.batch = [loop for loop in parallel if loop not in (*self.rows, *self.columns)]
        self.depth = sorted(
            (loop for loop in loops if nest.is_reduction[loop]), key=self._run_length
        )
        type = a.value.type
        self.type: Type = f32 if isinstance(type, FloatType) and type.width < 32 else type
        self.lanes = processor.vector_bytes // byte_size(self.type)

    def _columns(self, loops: list[int]) -> list[int]:
        """As many as lie one after another in C, the fastest last."""
        strides, sizes = self.c.strides, self.nest.sizes
        chain = [loop for loop in loops if strides[loop] == 1][:1] or loops[-1:]
        for inner in chain:
            if isinstance(sizes[inner], int) and isinstance(strides[inner], int):
                chain += [
                    n
                    for n in loops
                    if n not in chain and strides[n] == ix.multiply(strides[inner], sizes[inner])
                ][:1]
        return chain[::-1]

    def _run_length(self, loop: int) -> int:
        """The loop with the most goes innermost, where one that is contiguous packs as vectors."""
        size = self.nest.sizes[loop]
        length = size if isinstance(size, int) else _DEPTH
        return length * (4 if self.a.stream.strides[loop] == 1 else 1)

    def _at_least(self, loops: Sequence[int], least: int) -> bool:
        sizes = ix.integers([self.nest.sizes[loop] for loop in loops])
        return sizes is None or prod(sizes) >= least

    def _pays(self) -> bool:
        return self._at_least(self.rows, _FEWEST_ROWS) and self._at_least(
            self.columns, _FEWEST_COLUMNS
        )

    def _merit(self) -> tuple[bool, bool]:
        return self._at_least(self.columns, self.lanes // 2), self.c.strides[self.columns[-1]] == 1

    def _is_b_adjacent(self) -> bool:
        return len(self.columns) == 1 and self.b.stream.strides[self.columns[0]] == 1

    def may_pack_for_one_row(self) -> bool:
        """As when a model of any length decodes a token: a matrix times a vector needs no GEMM."""
        is_dynamic = ix.integers([self.nest.sizes[loop] for loop in self.rows]) is None
        return is_dynamic and [self.b.stream.strides[loop] for loop in self.depth] == [1]

    def _choose_tile(self) -> None:
        """The vectors and rows of accumulators that fill the registers and waste the least."""
        most = 4 if self.processor.registers >= 32 else 2
        needed = ix.divide_up(self.n, self.lanes)
        self.vectors = most
        if isinstance(needed, int):
            choices = range(most, 1, -1) if needed > 1 else [1]
            self.vectors = min(choices, key=lambda v: (needed % v == 1, needed < v))
        height = min(12, self.processor.registers * 3 // 4 // self.vectors)
        if isinstance(self.m, int):
            height = -(-self.m // -(-self.m // height))
        self.height, self.width = height, self.vectors * self.lanes

    def _choose_blocks(self) -> Index:
        """Whether B is packed, and how much of it is taken at a time. Gives the most columns."""
        size, few_rows = byte_size(self.type), _FEW_TILES * self.height
        can_stay = len(self.depth) == 1 and self._is_b_adjacent()
        self.packs_b = ix.if_less(few_rows, self.m, 1, 0) if can_stay else 1
        streams = ix.maximum(ix.divide_up(self.run, _MOST_PARTIAL_SUMS), _STREAMS)
        streams = ix.if_less(_SHORT_ROW_BYTES // size, self.n, ix.minimum(streams, _DEPTH), _DEPTH)
        self.most_steps = ix.if_less(0, self.packs_b, _DEPTH, streams)
        packed, streamed = [
            each // size // self.width * self.width for each in (_PANEL_BYTES, _STREAM_BYTES)
        ]
        self.packed_columns = (
            self.width if self.packs_b == 0 else _bounded(self.n, packed, self.width)
        )
        self.sums_size = max(
            (self.packs_b != 0) * _bounded(self.m, _BLOCK_ROWS, self.height) * self.packed_columns,
            (self.packs_b != 1) * few_rows * _bounded(self.n, streamed, self.width),
        )
        return ix.if_less(0, self.packs_b, packed, streamed)

    def build(self) -> None:
        nest = self.nest
        self.m, self.n, batches = map(nest.count, (self.rows, self.columns, self.batch))
        self.run, self.runs = nest.sizes[self.depth[-1]], nest.count(self.depth[:-1])
        self._choose_tile()
        most_columns = self._choose_blocks()
        cycles = ix.divide(ix.product([batches, self.m, self.n, self.run, self.runs]), self.lanes)
        wanted = self.processor.tasks_for(cycles)
        across, down = ix.divide_up(self.n, most_columns), ix.divide_up(self.m, _BLOCK_ROWS)
        # Each task packs its own panels, so no more are made than keep the cores busy.
        cores = ix.minimum(wanted, self.processor.cores)
        parts = ix.maximum(ix.product([batches, across, down]), 1)
        total = ix.multiply(ix.divide_up(parts, cores), cores)
        across, down = [
            ix.if_less(self.m, self.n, *choices)
            for choices in (
                (ix.divide_up(total, ix.maximum(ix.multiply(batches, down), 1)), across),
                (down, ix.divide_up(total, ix.maximum(ix.multiply(batches, across), 1))),
            )
        ]
        rows, down = _split(self.m, down, self.height)
        columns, across = _split(self.n, across, self.width)
        self.sums_pitch = columns
        count = ix.product([batches, down, across])
        is_parallel = wanted != 1 and count != 1
        with tasks(count, is_parallel) as task, self._scratch(is_parallel):
            row, column, batch = ix.digits(task, [down, across, batches])
            row, column = ix.multiply(row, rows), ix.multiply(column, columns)
            self._task(
                batch,
                row,
                ix.minimum(ix.add(row, rows), self.m),
                column,
                ix.minimum(columns, ix.subtract(self.n, column)),
            )

    @contextmanager
    def _scratch(self, on_stack: bool) -> Iterator[None]:
        steps = ix.multiply(self.run, self.runs)
        self.is_deep = ix.if_less(self.most_steps, steps, 1, 0) != 0
        # Whole vectors are stored past the end of a run, and rows must not share cache sets.
        self.pitch = _bounded(steps, _DEPTH, self.lanes) + max(self.lanes, SIDE)
        sizes = self.height * self.pitch, self.pitch * self.packed_columns, self.sums_size
        # One allocation: the C library gives the pages of several back after each call.
        *starts, total = accumulate([0, *[round_up(each, _LINE_BYTES) for each in sizes]])
        self.packed_a, self.packed_b, self.sums = starts
        kind = memref.Alloca if on_stack else memref.Alloc
        self.scratch = kind(alignment=_LINE_BYTES, type=MemRefType([total], self.type))
        yield
        if not on_stack:
            memref.Dealloc(self.scratch)

    def _task(self, batch: Index, top: Index, bottom: Index, left: Index, columns: Index) -> None:
        nest = self.nest
        a, b, c = [
            ix.add(each.start, nest.offset(each, self.batch, batch))
            for each in (self.a.stream, self.b.stream, self.c)
        ]
        # An empty reduction still takes one turn, in which the result gets its first value.
        run, runs = ix.maximum(self.run, 1), ix.maximum(self.runs, 1)
        length = ix.divide_up(run, ix.divide_up(run, self.most_steps))
        together = ix.divide_up(runs, ix.divide_up(runs, ix.divide(self.most_steps, length)))
        # A last panel that is not full is always packed, as masks would not leave enough registers.
        unpacked = ix.if_less(0, self.packs_b, 0, ix.subtract(columns, self._odd_columns(columns)))
        packed = 0 if unpacked is columns else ix.subtract(columns, unpacked)
        with rolled_loop(0, runs, together) as first_run, rolled_loop(0, run, length) as start:
            stretch = _Stretch(
                first_run,
                ix.minimum(together, ix.subtract(self.runs, first_run)),
                start,
                ix.minimum(length, ix.subtract(self.run, start)),
            )
            if packed != 0:
                self._pack_b(b, stretch, ix.add(left, unpacked), packed)
            with rolled_loop(top, bottom, self.height) as row:
                held = (
                    ix.dot([ix.subtract(row, top)], [self.sums_pitch], self.sums)
                    if self.is_deep
                    else self.sums
                )
                rows_of_a = self._rows_of_a(a, stretch, row)
                if unpacked != 0:
                    tiles = partial(
                        self._tiles_in_place, stretch, rows_of_a, ix.add(b, left), held, unpacked
                    )
                    heights = (
                        {self.height}
                        if isinstance(self.m, int)
                        else {1, self.height // 2, self.height}
                    )
                    _least_of(heights, ix.subtract(bottom, row), tiles)
                if packed != 0:
                    self._packed_tiles(stretch, rows_of_a, ix.add(held, unpacked), packed)
                ends = [
                    ix.compare("sge", ix.add(first_run, together), runs),
                    ix.compare("sge", ix.add(start, length), run),
                ]
                with scf.when(ix.all_of(ends)):
                    self._finish(
                        c,
                        held,
                        row,
                        ix.minimum(ix.subtract(bottom, row), self.height),
                        left,
                        columns,
                    )

    def _odd_columns(self, columns: Index) -> Index:
        """How many of a task's columns are left after its full panels."""
        is_full = isinstance(self.n, int) and self.n % self.width == 0
        return 0 if is_full else ix.remainder(columns, self.width)

    def _prepared(self, factor: Factor, element: Value, lanes: Lanes) -> Value:
        values: dict[Any, Any] = {factor.element: element}
        lanes.run(factor.ops, values)
        value = values[factor.value]
        return lanes.wide(to_float(value, self.type) if isinstance(self.type, FloatType) else value)

    @contextmanager
    def _each_run(
        self, factor: Factor, start: Index, stretch: _Stretch
    ) -> Iterator[tuple[Index, Index]]:
        """Gives where a run starts in the operand, and its first step in the panel."""
        with rolled_loop(0, stretch.runs) as run:
            moved = self.nest.offset(factor.stream, self.depth[:-1], ix.add(stretch.first_run, run))
            stride = factor.stream.strides[self.depth[-1]]
            yield (
                ix.dot([stretch.start], [stride], ix.add(start, moved)),
                ix.multiply(run, stretch.length),
            )

    def _row_start(self, top: Index, number: Index) -> Index:
        """In A. Rows past the end repeat the last."""
        row = ix.minimum(ix.add(top, number), ix.subtract(self.m, 1))
        return self.nest.offset(self.a.stream, self.rows, row)

    def _rows_of_a(self, start: Index, stretch: _Stretch, top: Index) -> _Rows:
        """Where they lie, if a tile can use them as they are; or else packed."""
        a, numbers = self.a, range(self.height)
        is_ready = not a.ops and a.value.type is self.type and self.height <= _MOST_ROWS_IN_PLACE
        if is_ready and [a.stream.strides[loop] for loop in self.depth] == [1]:
            start = ix.add(start, stretch.start)
            return a.buffer, [ix.add(start, self._row_start(top, each)) for each in numbers]
        self._pack_a(start, stretch, top)
        return self.scratch, [self.packed_a + each * self.pitch for each in numbers]

    def _pack_a(self, start: Index, stretch: _Stretch, top: Index) -> None:
        stride, row_start = self.a.stream.strides[self.depth[-1]], partial(self._row_start, top)

        def copy(source: Index, target: Index, step: Index, lanes: Lanes) -> None:
            element = lanes.load(self.a.buffer, ix.dot([step], [stride], source))
            Lanes(lanes.count).store(
                self._prepared(self.a, element, lanes),
                self.scratch,
                ix.add(ix.add(target, step), self.packed_a),
            )

        if stride == 1:
            with rolled_loop(0, self.height) as row:
                with self._each_run(self.a, ix.add(start, row_start(row)), stretch) as (
                    source,
                    first,
                ):
                    for step, lanes in self._vectors(stretch.length):
                        copy(source, ix.dot([row], [self.pitch], first), step, lanes)
        else:
            starts = [row_start(row) for row in range(self.height)]
            with (
                self._each_run(self.a, start, stretch) as (source, first),
                rolled_loop(0, stretch.length) as step,
            ):
                for number, each in enumerate(starts):
                    copy(ix.add(source, each), ix.add(first, number * self.pitch), step, Lanes(1))

    def _vectors(self, count: Index) -> Iterator[tuple[Index, Lanes]]:
        """Build a loop of whole vectors over `count` elements, and a masked one for the rest."""
        is_whole = isinstance(count, int) and count % self.lanes == 0
        left = 0 if is_whole else ix.remainder(count, self.lanes)
        last = ix.subtract(count, left)
        with rolled_loop(0, last, self.lanes) as step:
            yield step, Lanes(self.lanes)
        if not is_whole:
            with scf.when(ix.compare("ne", left, 0)):
                yield last, Lanes(self.lanes, left)

    def _pack_b(self, start: Index, stretch: _Stretch, left: Index, columns: Index) -> None:
        """Panels of `width` columns, one after another."""
        if self._is_b_adjacent():
            return self._pack_b_by_rows(ix.add(start, left), stretch, columns)
        stride = self.b.stream.strides[self.depth[-1]]
        with rolled_loop(0, columns, self.width) as panel:
            first, target = ix.add(left, panel), ix.dot([panel], [self.pitch], self.packed_b)
            if stride == 1 and self.lanes % SIDE == 0:
                return self._pack_b_transposed(start, stretch, first, target)
            parts = self._parts_of_panel(
                None if self._odd_columns(columns) == 0 else ix.subtract(columns, panel)
            )
            offsets = [self._offsets(ix.add(first, at)) for at, _ in parts]
            with self._each_step_of_b(start, stretch) as (source, row):
                for (at, lanes), each in zip(parts, offsets, strict=True):
                    self._store_b(
                        lanes.gather(self.b.buffer, source, each),
                        lanes,
                        ix.add(ix.add(target, row), at),
                    )

    def _pack_b_by_rows(self, start: Index, stretch: _Stretch, columns: Index) -> None:
        """In the order of memory: down a panel, each load would miss the cache and the TLB."""
        buffer, odd = self.b.buffer, self._odd_columns(columns)
        full = ix.subtract(columns, odd)
        ahead = ix.multiply(self.b.stream.strides[self.depth[-1]], _ROWS_AHEAD)
        with self._each_step_of_b(start, stretch) as (source, row):

            def copy(panel: Index, on: Index | None) -> None:
                target = ix.dot([panel], [self.pitch], ix.add(row, self.packed_b))
                for at, lanes in self._parts_of_panel(on):
                    place = ix.add(ix.add(source, panel), at)
                    if at * byte_size(self.b.element.type) % _LINE_BYTES == 0:
                        later = [ix.value(ix.add(place, ahead))]
                        memref.Prefetch(buffer, later, is_write=False, locality=2, is_data=True)
                    self._store_b(lanes.load(buffer, place), lanes, ix.add(target, at))

            with rolled_loop(0, full, self.width) as panel:
                copy(panel, None)
            if odd != 0:
                with scf.when(ix.compare("ne", odd, 0)):
                    copy(full, odd)

    def _parts_of_panel(self, on: Index | None) -> list[tuple[int, Lanes]]:
        """The first column of each vector, with its lanes. Only `on` columns exist, if given."""
        return [
            (at, Lanes(self.lanes, None if on is None else ix.subtract(on, at)))
            for at in range(0, self.width, self.lanes)
        ]

    @contextmanager
    def _each_step_of_b(self, start: Index, stretch: _Stretch) -> Iterator[tuple[Index, Index]]:
        """Gives where a row starts in B, and where in a panel."""
        with (
            self._each_run(self.b, start, stretch) as (source, done),
            rolled_loop(0, stretch.length) as step,
        ):
            yield (
                ix.dot([step], [self.b.stream.strides[self.depth[-1]]], source),
                ix.multiply(ix.add(done, step), self.width),
            )

    def _store_b(self, element: Value, lanes: Lanes, place: Index) -> None:
        Lanes(self.lanes).store(self._prepared(self.b, element, lanes), self.scratch, place)

    def _offsets(self, first: Index) -> Value:
        """In B, of a vector's columns."""
        lanes = Lanes(self.lanes)

        def add(lane: Value, offsets: Value) -> list[Value]:
            offset = self.nest.offset(self.b.stream, self.columns, ix.add(first, lane))
            return [vector.Insert.at(ix.value(offset), offsets, lane)]

        return scf.for_(0, self.lanes, 1, [arith.Constant(0, lanes.type(index))], add)[0]

    def _pack_b_transposed(
        self, start: Index, stretch: _Stretch, first: Index, target: Index
    ) -> None:
        with rolled_loop(0, self.width, SIDE) as group:
            columns = [
                ix.minimum(ix.add(ix.add(first, group), n), ix.subtract(self.n, 1))
                for n in range(SIDE)
            ]
            starts = [self.nest.offset(self.b.stream, self.columns, each) for each in columns]
            with (
                self._each_run(self.b, start, stretch) as (source, done),
                rolled_loop(0, stretch.length, SIDE) as step,
            ):
                is_whole = isinstance(stretch.length, int) and stretch.length % SIDE == 0
                lanes = Lanes(SIDE, None if is_whole else ix.subtract(stretch.length, step))
                rows = [
                    lanes.load(self.b.buffer, ix.add(ix.add(source, step), each)) for each in starts
                ]
                corner = ix.dot([ix.add(done, step)], [self.width], ix.add(target, group))
                for n, column in enumerate(
                    transposed([self._prepared(self.b, each, lanes) for each in rows])
                ):
                    Lanes(SIDE).store(column, self.scratch, ix.add(corner, n * self.width))

    def _tiles_in_place(
        self, stretch: _Stretch, rows: _Rows, start: Index, held: Index, columns: Index, height: int
    ) -> None:
        lanes, stride = Lanes(self.lanes), self.b.stream.strides[self.depth[-1]]
        with rolled_loop(0, columns, self.width) as column:
            corner = ix.dot([stretch.start], [stride], ix.add(start, column))

            def load(step: Index, at: int) -> Value:
                place = ix.dot([step], [stride], ix.add(corner, at))
                return self._prepared(self.b, lanes.load(self.b.buffer, place), lanes)

            lowest = rows[0], rows[1][:height]
            self._register_tile(stretch, lowest, load, ix.add(held, column), self.width)

    def _packed_tiles(self, stretch: _Stretch, rows: _Rows, held: Index, columns: Index) -> None:
        """The last has no more vectors than its columns need."""
        widths = set(range(self.lanes, self.width + 1, self.lanes))
        if isinstance(self.n, int):
            widths &= {self.width, round_up(self.n % self.width, self.lanes)}
        with rolled_loop(0, columns, self.width) as column:

            def load(step: Index, at: int) -> Value:
                place = ix.dot([column, step], [self.pitch, self.width], self.packed_b + at)
                return Lanes(self.lanes).load(self.scratch, place)

            tile = partial(self._register_tile, stretch, rows, load, ix.add(held, column))
            _least_of(widths, ix.subtract(columns, column), tile)

    def _register_tile(
        self, stretch: _Stretch, rows: _Rows, load_b: _Loader, corner: Index, width: int
    ) -> None:
        lanes, (buffer, starts), columns = Lanes(self.lanes), rows, range(0, width, self.lanes)
        places = [(row, at) for row in range(len(starts)) for at in columns]

        def step(number: Index, *sums: Value) -> list[Value]:
            b = {at: load_b(number, at) for at in columns}
            new: list[Value] = []
            for (row, at), total in zip(places, sums, strict=True):
                if not at:
                    a = lanes.wide(lanes.load(buffer, ix.add(number, starts[row]), 0))
                is_float = isinstance(self.type, FloatType)
                new.append(
                    math.Fma(a, b[at], total)
                    if is_float
                    else arith.AddI(arith.MulI(a, b[at]), total)
                )
            return new

        zero = arith.Constant(0, lanes.type(self.type))
        steps = ix.multiply(stretch.runs, stretch.length)
        sums = rolled_for(0, steps, 1, [zero] * len(places), step)
        addresses = [ix.dot([row], [self.sums_pitch], ix.add(corner, at)) for row, at in places]

        def with_earlier() -> list[Value]:
            earlier = [lanes.load(self.scratch, each) for each in addresses]
            return [combine("add", *pair) for pair in zip(earlier, sums, strict=True)]

        is_first = ix.compare("eq", ix.add(stretch.first_run, stretch.start), 0)
        totals = scf.if_(is_first, lambda: sums, with_earlier) if self.is_deep else sums
        for total, address in zip(totals, addresses, strict=True):
            lanes.store(total, self.scratch, address)

    def _finish(
        self, start: Index, held: Index, top: Index, rows: Index, left: Index, columns: Index
    ) -> None:
        """Add the sums to the result."""
        (output,), buffer, stride = (
            self.nest.outputs,
            self.c.buffer,
            self.c.strides[self.columns[-1]],
        )
        assert buffer is not None
        is_float = isinstance(self.type, FloatType)
        with rolled_loop(0, rows) as row:
            line = ix.add(start, self.nest.offset(self.c, self.rows, ix.add(top, row)))
            for column, lanes in self._vectors(columns):
                place = ix.dot([ix.add(left, column)], [stride], line)
                sums = Lanes(self.lanes).load(
                    self.scratch, ix.dot([row], [self.sums_pitch], ix.add(held, column))
                )
                old = self.nest.fills.get(output) or lanes.load(buffer, place, stride)
                total = combine(
                    "add", lanes.wide(to_float(old, self.type) if is_float else old), sums
                )
                lanes.store(
                    to_float(total, output.type) if is_float else total, buffer, place, stride
                )


class _Stretch(NamedTuple):
    """A part of the reduction: some runs of its innermost loop, or a part of one."""

    first_run: Index
    runs: Index
    start: Index
    length: Index


def _least_of(sizes: set[int], needed: Index, build: Callable[[int], None]) -> None:
    """Build a version for each size. The least that is enough runs, or else the largest."""
    least = min(sizes)
    if larger := sizes - {least}:
        is_enough = ix.compare("sle", needed, least)
        scf.if_(is_enough, lambda: build(least), lambda: _least_of(larger, needed, build))
    else:
        build(least)


def _split(size: Index, parts: Index, unit: int) -> tuple[Index, Index]:
    """A multiple of `unit` that cuts a size into at most so many parts, and how many it makes."""
    each = ix.multiply(
        ix.maximum(ix.divide_up(size, ix.multiply(ix.maximum(parts, 1), unit)), 1), unit
    )
    return each, ix.divide_up(size, each)
