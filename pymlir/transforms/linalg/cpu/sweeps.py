"""Elementwise ops and reductions: one loop becomes the lanes of a vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pymlir.analysis.sizes import byte_size
from pymlir.dialects import arith, math, memref, scf, vector
from pymlir.dialects.vector.combining import combine, neutral
from pymlir.ir import FloatType, MemRefType, Type, Value, element_type, f32, f64, i1
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.approximations import APPROXIMATIONS
from pymlir.transforms.arith.narrow_floats import to_float
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg.combiners import Combiner, combiner_of
from pymlir.transforms.linalg.cpu.lanes import Lanes, has_vector_form
from pymlir.transforms.linalg.cpu.nest import Nest
from pymlir.transforms.linalg.cpu.tasks import Processor, tasks
from pymlir.transforms.scf.annotations import rolled_for, rolled_loop

Values = Sequence[Value]
Places = dict[Value, Index]
"""Where each of a nest's streams is."""

_BLOCK = 4096
"""The elements of the vector loop that one step of a task takes."""
_STRIDED_BLOCK = 64
"""Fewer where lanes lie in different cache lines, which the next steps then find in the cache."""
_SHORT_SUM = 128
"""The most terms that one f32 accumulator takes; longer sums are kept in f64."""
_ACCUMULATORS = 4
"""Vectors in flight, to hide the latency of a combiner."""
_UNROLLED_OPS = 40
"""A reduction's innermost loop that has no more in all its trips is written out."""
_TYPICAL_SIZE = 256
_BAND_ROWS, _BAND_COLUMNS = 8, 2048
"""What a reduction across the lanes' direction takes at a time, so that it streams through rows."""


class Sweep:
    """Along a parallel loop each lane keeps the op's order; along a reduction they form a tree."""

    def __init__(self, nest: Nest, processor: Processor) -> None:
        self.nest, self.processor = nest, processor
        loops = range(len(nest.sizes))
        self.reduced = [loop for loop in loops if nest.is_reduction[loop]]
        self.combiners = [
            combiner_of(*pair) if self.reduced else None
            for pair in zip(nest.outputs, nest.yielded, strict=True)
        ]
        self.kinds = [each.kind for each in self.combiners if each]
        free = [loop for loop in loops if not nest.is_reduction[loop] or all(self.combiners)]
        self.along = (
            min(reversed(free), key=self._cost, default=None) if has_vector_form(nest) else None
        )
        self.count = 1 if self.along is None else self._lane_count(self.along)
        self.across = [loop for loop in loops if loop not in (*self.reduced, self.along)]
        self.across.sort(key=lambda loop: -self._cost(loop))

    def typical_size(self, loop: int) -> int:
        size = self.nest.sizes[loop]
        return size if isinstance(size, int) else _TYPICAL_SIZE

    def _cost(self, loop: int) -> float:
        """Roughly the cycles for each element, with this loop in the lanes."""
        nest, lanes = self.nest, self.processor.vector_bytes // 4
        trips = max(self.typical_size(loop), 1)
        cost = (1 + len(nest.body.ops)) * -(-trips // lanes) / trips
        repeats = 1
        for each in self.reduced:
            repeats *= max(self.typical_size(each), 1)
        for key, stream in nest.streams.items():
            if stream.buffer is not None and not stream.is_adjacent(loop):
                cost += 4 / repeats if key in nest.outputs else 2
        return cost + 16 / repeats * nest.is_reduction[loop]

    def _lane_count(self, loop: int) -> int:
        widest = max(byte_size(each.type) for each in self.nest.outputs)
        count, size = self.processor.vector_bytes // max(widest, 4), self.typical_size(loop)
        if self.reduced and len(self.nest.body.ops) < 12:
            most = count * _ACCUMULATORS
            while count < most and (size % (2 * count) == 0 or size >= 8 * count):
                count *= 2
        elif size >= 8 * count and any(op.name in APPROXIMATIONS for op in self.nest.body):
            count *= 2  # A polynomial is one long chain, which another can overlap.
        if self.processor.vector_bytes < 64 and loop not in self.reduced:
            return min(count, max(2, size))  # A masked store is slower than a few narrow ones.
        return min(count, max(2, 1 << (size - 1).bit_length()))

    def _sum_type(self, number: int) -> Type:
        """What an output is accumulated in."""
        type, combiner = self.nest.outputs[number].type, self.combiners[number]
        if combiner is None or not isinstance(type, FloatType) or type.width > 32:
            return type
        if combiner.kind != "add":
            return f32
        terms = self.nest.count(self.reduced)
        lanes = self.count if self.along in self.reduced else 1
        return f32 if isinstance(terms, int) and terms <= _SHORT_SUM * lanes else f64

    def build(self) -> None:
        nest, along = self.nest, self.along
        self.types = [self._sum_type(number) for number in range(len(nest.outputs))]
        is_blocked = along is not None and along not in self.reduced
        length = nest.sizes[along] if along is not None and is_blocked else 1
        rows = nest.count(self.across)
        weight = sum(20 if op.name in APPROXIMATIONS else 1 for op in nest.body) + 3 * len(
            nest.streams
        )
        lanes = min(self.count, self.processor.vector_bytes // 4)
        cycles = ix.divide(ix.multiply(ix.product(nest.sizes), weight), lanes)
        wanted = self.processor.tasks_for(cycles)
        block: Index = self._block() if is_blocked else 1
        self.is_banded = block != _STRIDED_BLOCK and is_blocked and self._has_bands()
        if self.is_banded:
            parts = ix.divide_up(ix.minimum(wanted, self.processor.cores), ix.maximum(rows, 1))
            parts = ix.maximum(parts, ix.divide_up(length, _BAND_COLUMNS))
            vectors = ix.divide_up(length, ix.multiply(parts, self.count))
            block = ix.multiply(ix.maximum(vectors, 1), self.count)
        blocks = ix.divide_up(length, block)
        steps = ix.multiply(blocks, rows)
        count = ix.minimum(wanted, steps)
        with tasks(count, self.processor.cores > 1) as task:
            ends = [ix.divide(ix.multiply(steps, ix.add(task, n)), count) for n in (0, 1)]
            first, last = (0, steps) if count == 1 else ends
            self.totals = [
                memref.Alloca(alignment=64, type=MemRefType([_BAND_COLUMNS], type))
                for type in self.types * self.is_banded
            ]

            def step(number: Index) -> Values:
                # Strided blocks go through all rows before the next block.
                if block == _STRIDED_BLOCK:
                    row, part = ix.digits(number, [rows, blocks])
                else:
                    part, row = ix.digits(number, [blocks, rows])
                places = {
                    key: ix.add(each.start, nest.offset(each, self.across, row))
                    for key, each in nest.streams.items()
                }
                start = ix.multiply(part, block)
                end = length if blocks == 1 else ix.minimum(ix.add(start, block), length)
                self._step(places, start, end)
                return ()

            rolled_for(first, last, 1, (), step)

    def _block(self) -> int:
        assert self.along is not None
        streams = [each for each in self.nest.streams.values() if each.buffer is not None]
        if self.across and not all(each.is_adjacent(self.along) for each in streams):
            return _STRIDED_BLOCK
        return 4 * _STRIDED_BLOCK if self.reduced else _BLOCK

    def _has_bands(self) -> bool:
        is_long = bool(self.reduced) and self.typical_size(self.reduced[-1]) >= 2 * _BAND_ROWS
        return is_long and all(self.combiners) and i1 not in self.types

    def _moved(self, places: Places, loop: int, trips: Index) -> Places:
        streams = self.nest.streams
        return {k: ix.dot([trips], [streams[k].strides[loop]], at) for k, at in places.items()}

    def _in_vectors(
        self,
        start: Index,
        end: Index,
        inits: Values,
        body: Callable[[Index, Lanes, Values], Values],
    ) -> Values:
        """Whole vectors, and then a masked one if the loop's size leaves any."""
        assert self.along is not None
        size, count = self.nest.sizes[self.along], self.count
        is_whole = isinstance(size, int) and size % count == 0
        left = 0 if is_whole else ix.remainder(ix.subtract(end, start), count)
        last = ix.subtract(end, left)
        held = rolled_for(
            start, last, count, inits, lambda at, *carried: body(at, Lanes(count), carried)
        )
        if isinstance(left, int):
            return body(last, Lanes(count, left), held) if left else held
        return scf.if_(
            ix.compare("ne", left, 0), lambda: body(last, Lanes(count, left), held), lambda: held
        )

    def _step(self, places: Places, start: Index, end: Index) -> None:
        along, inner = self.along, [n for n in range(len(self.nest.sizes)) if n not in self.across]
        # LLVM cannot tell that the stores leave these alone, and so would hoist nothing.
        self.fixed = {
            key: memref.Load(each.buffer, [ix.value(places[key])])
            for key, each in self.nest.streams.items()
            if each.buffer is not None
            and key not in self.nest.outputs
            and all(each.strides[loop] == 0 for loop in inner)
        }
        if along is None:
            self._in_order(places, Lanes(1))
        elif along in self.reduced:
            self._as_tree(places, along)
        elif self.is_banded:
            self._in_bands(self._moved(places, along, start), along, ix.subtract(end, start))
        elif self._can_overlap(self.nest.sizes[along]):
            self._with_overlap(places, along, start, end)
        else:
            self._in_vectors(
                start,
                end,
                (),
                lambda at, lanes, _: self._in_order(self._moved(places, along, at), lanes),
            )

    def _can_overlap(self, size: Index) -> bool:
        """Whether the last block has more than a vector, and a part of one at its end."""
        return (
            isinstance(size, int) and size % self.count != 0 and size % self._block() > self.count
        )

    def _with_overlap(self, places: Places, along: int, start: Index, end: Index) -> None:
        """The last vector reaches back, as masked stores are slow without AVX-512.

        It is computed first, since the op may work in place.
        """
        whole, last = Lanes(self.count), ix.subtract(end, self.count)
        totals = self._totals(final := self._moved(places, along, last), whole)
        with rolled_loop(start, last, self.count) as at:
            self._in_order(self._moved(places, along, at), whole)
        self._finish(totals, final, whole)

    def _stride(self, key: Value) -> Index:
        return 0 if self.along is None else self.nest.streams[key].strides[self.along]

    def _in_pairs(self, key: Value, lanes: Lanes) -> bool:
        """Whether the lanes are one part of neighbouring complex numbers."""
        return self.nest.streams[key].part is not None and self._stride(key) == 2 <= lanes.count

    def _load(self, key: Value, places: Places, lanes: Lanes) -> Value:
        buffer, _, _, part = self.nest.streams[key]
        assert buffer is not None
        if key in self.fixed:
            return self.fixed[key]
        if self._in_pairs(key, lanes):
            return lanes.load_part(buffer, places[key], part or 0)
        return lanes.load(buffer, places[key], self._stride(key))

    def _initial(self, number: int, places: Places, lanes: Lanes) -> Value:
        key = self.nest.outputs[number]
        value = self.nest.fills.get(key) or self._load(key, places, lanes)
        return converted(value, self.types[number])

    def _finish(self, totals: Values, places: Places, lanes: Lanes) -> None:
        outputs = self.nest.outputs
        values = [converted(each, key.type) for key, each in zip(outputs, totals, strict=True)]
        for number, key in enumerate(outputs):
            buffer, _, _, part = self.nest.streams[key]
            assert buffer is not None
            if not self._in_pairs(key, lanes):
                lanes.store(values[number], buffer, places[key], self._stride(key))
            elif part == 0:
                lanes.store_parts(values[number], values[number + 1], buffer, places[key])

    def _over(
        self,
        loops: Sequence[int],
        places: Places,
        inits: Values,
        body: Callable[[Places, Values], Values],
    ) -> Values:
        if not loops:
            return body(places, inits)

        def trip(number: Index, *carried: Value) -> Values:
            return self._over(loops[1:], self._moved(places, loops[0], number), carried, body)

        size = self.nest.sizes[loops[0]]
        if (
            len(loops) == 1
            and isinstance(size, int)
            and size * len(self.nest.body.ops) <= _UNROLLED_OPS
        ):
            for number in range(size):
                inits = trip(number, *inits)
            return inits
        return rolled_for(0, size, 1, inits, trip)

    def _in_order(self, places: Places, lanes: Lanes) -> Values:
        self._finish(self._totals(places, lanes), places, lanes)
        return ()

    def _totals(self, places: Places, lanes: Lanes) -> Values:
        inits = [
            lanes.wide(self._initial(number, places, lanes))
            if key.has_uses or self.reduced
            else key
            for number, key in enumerate(self.nest.outputs)
        ]
        return self._over(
            self.reduced, places, inits, lambda at, held: self._point(at, lanes, held)
        )

    def _neutrals(self, types: Sequence[Type]) -> Values:
        pairs, whole = zip(self.kinds, types, strict=True), Lanes(self.count)
        return [arith.Constant(neutral(kind, type), whole.type(type)) for kind, type in pairs]

    def _in_bands(self, places: Places, along: int, length: Index) -> None:
        """A few rows at a time, over all columns. Their totals wait in memory."""
        *outer, inner = self.reduced
        whole, height = Lanes(self.count), self.nest.sizes[inner]
        narrow = [
            f32 if type is f64 and key.type is not f64 else type
            for key, type in zip(self.nest.outputs, self.types, strict=True)
        ]

        def each_vector(start: Places, body: Callable[[Places, Index, Lanes], object]) -> Values:
            def visit(column: Index, lanes: Lanes, _: Values) -> Values:
                body(self._moved(start, along, column), column, lanes)
                return ()

            return self._in_vectors(0, length, (), visit)

        def begin(at: Places, column: Index, lanes: Lanes) -> None:
            for number, totals in enumerate(self.totals):
                whole.store(self._initial(number, at, lanes), totals, column)

        def band(start: Places, top: Index) -> Values:
            is_whole = isinstance(height, int) and height % _BAND_ROWS == 0
            rows = _BAND_ROWS if is_whole else ix.minimum(ix.subtract(height, top), _BAND_ROWS)

            def add(at: Places, column: Index, lanes: Lanes) -> None:
                def row(number: Index, *held: Value) -> Values:
                    return self._point(self._moved(at, inner, number), lanes, held)

                parts = rolled_for(0, rows, 1, self._neutrals(narrow), row)
                for kind, totals, part in zip(self.kinds, self.totals, parts, strict=True):
                    old = whole.load(totals, column)
                    new = combine(kind, old, converted(part, element_type(old.type)))
                    whole.store(new, totals, column)

            return each_vector(self._moved(start, inner, top), add)

        def end(at: Places, column: Index, lanes: Lanes) -> None:
            self._finish([whole.load(totals, column) for totals in self.totals], at, lanes)

        each_vector(places, begin)
        self._over(
            outer,
            places,
            (),
            lambda at, _: rolled_for(0, height, _BAND_ROWS, (), partial(band, at)),
        )
        each_vector(places, end)

    def _as_tree(self, places: Places, along: int) -> None:
        one, neutrals = Lanes(1), self._neutrals(self.types)

        def row(at: Places, held: Values) -> Values:
            def part(first: Index, lanes: Lanes, old: Values) -> Values:
                new = self._point(self._moved(at, along, first), lanes, old)
                if lanes.mask is None:
                    return new
                return [arith.Select(lanes.mask, *pair) for pair in zip(new, old, strict=True)]

            return self._in_vectors(0, self.nest.sizes[along], held, part)

        parts = self._over([each for each in self.reduced if each != along], places, neutrals, row)
        totals = [
            combine(kind, self._initial(number, places, one), _across_lanes(kind, part))
            for number, (kind, part) in enumerate(zip(self.kinds, parts, strict=True))
        ]
        self._finish(totals, places, one)

    def _point(self, places: Places, lanes: Lanes, held: Values) -> Values:
        """The outputs' new values."""
        nest = self.nest
        values: dict[Any, Any] = dict(zip(nest.outputs, held, strict=True))
        ramps: dict[Value, int] = {}
        for key, stream in nest.streams.items():
            stride = self._stride(key)
            if stream.buffer is None:
                values[key] = lanes.ramp(places[key], stride)
                ramps[key] = int(stride != 0)
            elif key not in nest.outputs:
                values[key] = self._load(key, places, lanes)
        combined = {each.op for each in self.combiners if each}
        lanes.run([op for op in nest.body.ops[:-1] if op not in combined], values, ramps)
        return [
            lanes.wide(values.get(new, new))
            if each is None
            else _accumulate(each, old, values, lanes)
            for each, old, new in zip(self.combiners, held, nest.yielded, strict=True)
        ]


def converted(value: Value, element: Type) -> Value:
    return to_float(value, element) if isinstance(element, FloatType) else value


def _accumulate(combiner: Combiner, total: Value, values: dict[Any, Any], lanes: Lanes) -> Value:
    element, term = element_type(total.type), combiner.term

    def widened(value: Value) -> Value:
        return lanes.wide(converted(values.get(value, value), element))

    if combiner.kind == "add" and isinstance(term, arith.MulF):
        if element is not f64 or term.type is not f32:
            return math.Fma(widened(term.lhs), widened(term.rhs), total)
    return combine(combiner.kind, total, widened(term))


def _across_lanes(kind: str, parts: Value) -> Value:
    is_float = isinstance(element_type(parts.type), FloatType)
    return vector.Reduction(kind, parts, fastmath=frozenset(["reassoc"] * is_float))
