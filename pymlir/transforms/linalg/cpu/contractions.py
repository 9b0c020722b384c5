"""Matmuls, batched matmuls and convolutions as one GEMM: packed panels and a register tile.

A task makes a block of the result. For each stretch of the reduction it packs its columns of B,
and then each few rows of A, whatever their strides; so a convolution is an implicit GEMM.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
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
_FEW_TILES, _FEW_CONVERTING_TILES = 24, 3
"""So few register tiles down the result read B where it lies, if its rows are contiguous."""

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

    def build(self) -> None:
        nest = self.nest
        self.m, self.n, batches = map(nest.count, (self.rows, self.columns, self.batch))
        self.run, self.runs = nest.sizes[self.depth[-1]], nest.count(self.depth[:-1])
        self._choose_tile()
        converts = self.b.ops or self.b.value.type is not self.type
        self.reads_b_in_place = (
            isinstance(self.m, int)
            and self.m <= self.height * (_FEW_CONVERTING_TILES if converts else _FEW_TILES)
            and len(self.depth) == 1
            and self._is_b_adjacent()
        )
        cycles = ix.divide(ix.product([batches, self.m, self.n, self.run, self.runs]), self.lanes)
        wanted = self.processor.tasks_for(cycles)
        most_columns = _PANEL_BYTES // byte_size(self.type) // self.width * self.width or self.width
        across, down = ix.divide_up(self.n, most_columns), ix.divide_up(self.m, _BLOCK_ROWS)
        # Each task packs its own panels, so no more are made than keep the cores busy.
        cores = ix.minimum(wanted, self.processor.cores)
        parts = ix.maximum(ix.product([batches, across, down]), 1)
        total = ix.multiply(ix.divide_up(parts, cores), cores)
        if isinstance(self.m, int) and isinstance(self.n, int) and self.m < self.n:
            across = ix.divide_up(total, ix.maximum(ix.multiply(batches, down), 1))
        else:
            down = ix.divide_up(total, ix.maximum(ix.multiply(batches, across), 1))
        rows, down = _split(self.m, down, self.height)
        columns, across = _split(self.n, across, self.width)
        self.block = (
            _bounded(rows, _BLOCK_ROWS, self.height),
            _bounded(columns, most_columns, self.width),
        )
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
        self.is_deep = not isinstance(steps, int) or steps > _DEPTH
        # Whole vectors are stored past the end of a run, and rows must not share cache sets.
        self.pitch = _bounded(steps, _DEPTH, self.lanes) + max(self.lanes, SIDE)
        rows, columns = self.block
        sizes = (
            self.height * self.pitch,
            self.pitch * columns,
            (rows if self.is_deep else self.height) * columns,
        )
        kind = memref.Alloca if on_stack else memref.Alloc
        buffers = [kind(alignment=64, type=MemRefType([size], self.type)) for size in sizes]
        self.packed_a, self.packed_b, self.sums = buffers
        yield
        for buffer in () if on_stack else buffers:
            memref.Dealloc(buffer)

    def _task(self, batch: Index, top: Index, bottom: Index, left: Index, columns: Index) -> None:
        nest = self.nest
        a, b, c = [
            ix.add(each.start, nest.offset(each, self.batch, batch))
            for each in (self.a.stream, self.b.stream, self.c)
        ]
        # An empty reduction still takes one turn, in which the result gets its first value.
        run, runs = ix.maximum(self.run, 1), ix.maximum(self.runs, 1)
        length = ix.divide_up(run, ix.divide_up(run, _DEPTH))
        together = ix.divide_up(runs, ix.divide_up(runs, ix.divide(_DEPTH, length)))
        with rolled_loop(0, runs, together) as first_run, rolled_loop(0, run, length) as start:
            stretch = _Stretch(
                first_run,
                ix.minimum(together, ix.subtract(self.runs, first_run)),
                start,
                ix.minimum(length, ix.subtract(self.run, start)),
            )
            if not self.reads_b_in_place:
                self._pack_b(b, stretch, left, columns)
            with rolled_loop(top, bottom, self.height) as row:
                self._pack_a(a, stretch, row)
                held = ix.multiply(ix.subtract(row, top), self.block[1]) if self.is_deep else 0
                is_first = ix.compare("eq", ix.add(first_run, start), 0)
                with rolled_loop(0, columns, self.width) as column:
                    rest = ix.subtract(columns, column)
                    if self.reads_b_in_place:
                        corner = ix.add(b, ix.add(left, column))
                        load_b = partial(self._load_b, corner, start, rest)
                    else:
                        load_b = partial(self._load_packed_b, column)
                    self._multiply(stretch, load_b, ix.add(held, column), rest, is_first)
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

    def _pack_a(self, start: Index, stretch: _Stretch, top: Index) -> None:
        """Rows past the end repeat the last."""
        stream, stride = self.a.stream, self.a.stream.strides[self.depth[-1]]

        def row_start(number: Index) -> Index:
            row = ix.minimum(ix.add(top, number), ix.subtract(self.m, 1))
            return self.nest.offset(stream, self.rows, row)

        def copy(source: Index, target: Index, step: Index, lanes: Lanes) -> None:
            element = lanes.load(self.a.buffer, ix.dot([step], [stride], source))
            Lanes(lanes.count).store(
                self._prepared(self.a, element, lanes), self.packed_a, ix.add(target, step)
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
        stream, width = self.b.stream, self.width
        stride = stream.strides[self.depth[-1]]
        is_adjacent = self._is_b_adjacent()
        turns = stride == 1 and not is_adjacent and self.lanes % SIDE == 0
        with rolled_loop(0, columns, width) as panel:
            first, target = ix.add(left, panel), ix.multiply(panel, self.pitch)
            if turns:
                return self._pack_b_transposed(start, stretch, first, target)
            is_full = isinstance(self.n, int) and self.n % width == 0
            parts = [
                (
                    at,
                    Lanes(
                        self.lanes,
                        None if is_full else ix.subtract(ix.subtract(columns, panel), at),
                    ),
                )
                for at in range(0, width, self.lanes)
            ]
            offsets = [] if is_adjacent else [self._offsets(ix.add(first, at)) for at, _ in parts]
            with (
                self._each_run(self.b, start, stretch) as (source, done),
                rolled_loop(0, stretch.length) as step,
            ):
                source = ix.dot([step], [stride], source)
                row = ix.dot([ix.add(done, step)], [width], target)
                for number, (at, lanes) in enumerate(parts):
                    if is_adjacent:
                        element = lanes.load(self.b.buffer, ix.add(ix.add(source, first), at))
                    else:
                        element = lanes.gather(self.b.buffer, source, offsets[number])
                    Lanes(self.lanes).store(
                        self._prepared(self.b, element, lanes), self.packed_b, ix.add(row, at)
                    )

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
                    Lanes(SIDE).store(column, self.packed_b, ix.add(corner, n * self.width))

    def _load_packed_b(self, column: Index, step: Index, at: int) -> Value:
        place = ix.dot([column, step], [self.pitch, self.width], at)
        return Lanes(self.lanes).load(self.packed_b, place)

    def _load_b(self, corner: Index, start: Index, columns: Index, step: Index, at: int) -> Value:
        is_full = isinstance(self.n, int) and self.n % self.width == 0
        lanes = Lanes(self.lanes, None if is_full else ix.subtract(columns, at))
        stride = self.b.stream.strides[self.depth[-1]]
        place = ix.dot([ix.add(start, step)], [stride], ix.add(corner, at))
        return self._prepared(self.b, lanes.load(self.b.buffer, place), lanes)

    def _multiply(
        self, stretch: _Stretch, load_b: _Loader, corner: Index, left: Index, is_first: Value
    ) -> None:
        """A register tile, with no more vectors than the columns that are left need."""

        def tile(vectors: int) -> None:
            self._register_tile(
                ix.multiply(stretch.runs, stretch.length), load_b, corner, vectors, is_first
            )

        def narrowest(choices: Sequence[int]) -> None:
            if len(choices) == 1:
                return tile(choices[0])
            fits = ix.compare("sle", left, choices[0] * self.lanes)
            scf.if_(fits, lambda: tile(choices[0]), lambda: narrowest(choices[1:]))

        if isinstance(self.n, int):
            narrowest(sorted({self.vectors, -(-(self.n % self.width) // self.lanes)} - {0}))
        else:
            narrowest(range(1, self.vectors + 1))

    def _register_tile(
        self, steps: Index, load_b: _Loader, corner: Index, vectors: int, is_first: Value
    ) -> None:
        lanes = Lanes(self.lanes)
        places = [
            (row, at)
            for row in range(self.height)
            for at in range(0, vectors * self.lanes, self.lanes)
        ]

        def step(number: Index, *sums: Value) -> list[Value]:
            b = {at: load_b(number, at) for _, at in places[:vectors]}
            new: list[Value] = []
            for (row, at), total in zip(places, sums, strict=True):
                if not at:
                    a = lanes.wide(lanes.load(self.packed_a, ix.add(number, row * self.pitch), 0))
                is_float = isinstance(self.type, FloatType)
                new.append(
                    math.Fma(a, b[at], total)
                    if is_float
                    else arith.AddI(arith.MulI(a, b[at]), total)
                )
            return new

        zero = arith.Constant(0, lanes.type(self.type))
        sums = rolled_for(0, steps, 1, [zero] * len(places), step)
        addresses = [ix.add(corner, row * self.block[1] + at) for row, at in places]

        def with_earlier() -> list[Value]:
            earlier = [lanes.load(self.sums, each) for each in addresses]
            return [combine("add", *pair) for pair in zip(earlier, sums, strict=True)]

        totals = scf.if_(is_first, lambda: sums, with_earlier) if self.is_deep else sums
        for total, address in zip(totals, addresses, strict=True):
            lanes.store(total, self.sums, address)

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
                    self.sums, ix.dot([row], [self.block[1]], ix.add(held, column))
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


def _split(size: Index, parts: Index, unit: int) -> tuple[Index, Index]:
    """A multiple of `unit` that cuts a size into at most so many parts, and how many it makes."""
    each = ix.multiply(
        ix.maximum(ix.divide_up(size, ix.multiply(ix.maximum(parts, 1), unit)), 1), unit
    )
    return each, ix.divide_up(size, each)
