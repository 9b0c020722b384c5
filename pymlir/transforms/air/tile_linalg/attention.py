"""A contraction, a softmax and a second contraction, as one kernel that never stores the scores."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import e, inf, log2
from typing import Any, NamedTuple

from pymlir.chips import Chip
from pymlir.dialects import arith, math, scf, vector
from pymlir.dialects.vector.combining import combine
from pymlir.ir import FloatType, Value, bit_width, f32
from pymlir.layouts import power_of_two_above
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg import schedules
from pymlir.transforms.air.tile_linalg.contractions import scheduled
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count, read_tile
from pymlir.transforms.air.tile_linalg.masks import Mask
from pymlir.transforms.air.tile_linalg.probes import Probes
from pymlir.transforms.air.tile_linalg.schedules import Product, Schedule, points
from pymlir.transforms.air.tile_linalg.staging import Factor
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import (
    Span,
    Tiles,
    broadcast,
    contract,
    elementwise,
    reduced,
)
from pymlir.transforms.tiles.expressions import (
    Apply,
    Axis,
    Load,
    Node,
    Reduce,
    Scalar,
    is_op,
)
from pymlir.transforms.vector.reductions import converted

_WIDEST_HEAD, _LEAST_BAND, _FEW_QUERIES, _LONG_CACHE = 256, 256, 16, 512


def _bare(node: Node) -> Node:
    """Without changes of precision, and without a maximum with minus infinity."""
    while True:
        lowest = [
            each for each in node.operands if isinstance(each, Scalar) and each.number == -inf
        ]
        if is_op(node, arith.ExtF, arith.TruncF):
            node = node.operands[0]
        elif is_op(node, arith.MaximumF) and len(lowest) == 1:
            (node,) = [each for each in node.operands if each not in lowest]
        else:
            return node


def _divided(weight: Node) -> tuple[Node, Node | None]:
    """A numerator, and its denominator if it has one."""
    weight = _bare(weight)
    if is_op(weight, arith.DivF):
        return _bare(weight.operands[0]), _bare(weight.operands[1])
    for factor, other in (weight.operands, weight.operands[::-1]) * is_op(weight, arith.MulF):
        one, divisor = _bare(other).operands if is_op(_bare(other), arith.DivF) else (other, other)
        if isinstance(one, Scalar) and one.number == 1 and divisor is not other:
            return _bare(factor), _bare(divisor)
    return weight, None


def _is_lowest(tile: Value) -> Value:
    return elementwise(lambda a, b: arith.CmpF("oeq", a, b), tile, arith.Constant(-inf, f32))


def _guarded(weight: Node) -> tuple[Node, Reduce | None]:
    """A weight, and the reduction over its row that makes it 0, as in PyTorch's safe softmax."""
    if is_op(weight := _bare(weight), arith.Select):
        test, zero, kept = weight.operands
        if isinstance(test, Reduce) and getattr(_bare(zero), "number", None) == 0:
            return kept, test
    return weight, None


def _tests_emptiness(test: Reduce, top: Reduce) -> bool:
    """Whether it holds just where the row's maximum is minus infinity."""
    term = test.term
    if not (isinstance(term, Apply) and term.op is arith.CmpF and test.kind == "and"):
        return False
    score, limit = term.operands
    score = score.operands[0] if is_op(score, arith.ExtF) else score
    return (
        arith.CmpFPredicate.view(dict(term.attributes)["predicate"]) == "oeq"
        and (score, test.bound, top.kind) == (top.term, top.bound, "maximumf")
        and all(getattr(each, "number", None) == -inf for each in (limit, top.init))
        and bool(getattr(test.init, "number", None))
    )


class Attention(NamedTuple):
    """`product` sums `exp(score - top) * value`, divided by `total` if `is_divided`."""

    job: Job
    product: Reduce
    top: Reduce
    total: Reduce | None
    is_divided: bool
    is_empty: Reduce | None
    """Where it holds, all of a row is masked, and its weights are 0."""
    scores: Reduce
    """The contraction of which the score is a function."""
    query: Node
    key: Node
    value: Node
    b: Sequence[Axis]
    m: Sequence[Axis]
    d: Sequence[Axis]

    @property
    def kind(self) -> str:
        return "attention"

    @staticmethod
    def of(job: Job, chip: Chip) -> Attention | None:
        reductions = [node for node in job.nodes() if isinstance(node, Reduce)]
        for product in reductions if len(reductions) in (3, 4, 5) else ():
            for factors in (product.factors, (product.factors or ())[::-1]):
                if factors and (found := Attention._match(job, reductions, product, *factors)):
                    return found if found.schedules(chip) else None
        return None

    def leaves_idle(self, chip: Chip) -> bool:
        """Whether a few queries of a few heads read long caches."""
        sides = self.b, self.m, self.product.bound
        heads, queries, keys = map(points, sides)
        is_few = queries <= _FEW_QUERIES and heads < 2 * chip.compute_units
        return is_few and keys >= _LONG_CACHE and all(map(schedules.is_known, sides))

    @staticmethod
    def _match(
        job: Job, reductions: Sequence[Reduce], product: Reduce, weight: Node, value: Node
    ) -> Attention | None:
        weight, is_empty = _guarded(weight)
        power, divisor = _divided(weight)
        if not is_op(power, math.Exp) or not is_op(gap := _bare(power.operands[0]), arith.SubF):
            return None
        score, top = map(_bare, gap.operands)
        if not isinstance(top, Reduce) or top.kind not in ("maximumf", "maxnumf"):
            return None
        sums = [e for e in reductions if e.kind == "add" and _bare(e.term) is power]
        total, inner = sums[0] if sums else None, score.find(Reduce)
        if _bare(top.term) is not score or divisor not in (None, total) or len(inner) != 1:
            return None
        (scores,), n = inner, set(product.bound)
        if is_empty and not (divisor and _tests_emptiness(is_empty, top)):
            return None
        if set(reductions) != {product, top, scores, total, is_empty} - {None}:
            return None
        if scores.factors is None:
            return None
        if any(set(each.bound) != n for each in (top, *sums)) or value.find(Reduce):
            return None
        query, key = sorted(scores.factors, key=lambda each: not each.axes.isdisjoint(n))
        rows = scores.axes - n
        m = [axis for axis in job.axes if axis in rows and axis not in key.axes | value.axes]
        b = [axis for axis in job.axes if axis in rows and axis not in m]
        d = [axis for axis in job.axes if axis not in rows]
        # Heads that share their keys get work-groups of their own, so that a mask sees one axis.
        if len(m) > 1 and points([longest := max(m, key=lambda axis: axis.high)]) >= _LEAST_BAND:
            m, b = [longest], [axis for axis in job.axes if axis in rows and axis != longest]
        if not (m and d and score.axes == scores.axes and set(m + b) == rows):
            return None
        if n & query.axes or n & set(job.axes) or not n <= key.axes & value.axes:
            return None
        if not (set(d) <= value.axes and set(scores.bound) <= query.axes & key.axes):
            return None
        if {product.type, scores.type} != {f32} or not isinstance(value.type, FloatType):
            return None
        if any(each.init.find(Reduce) for each in reductions):
            return None
        if not all(schedules.is_known(e) and points(e) <= _WIDEST_HEAD for e in (d, scores.bound)):
            return None
        return Attention(
            job, product, top, total, bool(divisor), is_empty, scores, query, key, value, b, m, d
        )

    def schedules(self, chip: Chip) -> list[Schedule]:
        b, m, n, k = map(points, (self.b, self.m, self.product.bound, self.scores.bound))
        widest = max([self.query.type, self.value.type], key=bit_width)
        return schedules.for_attention(chip, Product(b, m, n, k, widest, f32), points(self.d))

    def build(self, schedule: Schedule) -> None:
        width = max(power_of_two_above(points(self.d)), 16)
        tiling = [(self.b, 1), (self.m, schedule.rows), (self.d, width)]
        kernel = Kernel(self.job, tiling, schedule.lanes)
        probes = self._probes()
        with kernel.launch(also=probes.nodes if probes else ()) as (batch, rows, head):
            band = _Band(self, kernel, schedule, batch, rows, head)
            tiles, (top, total, sums) = band.tiles, band.run(probes)
            tiles.values[self.top] = converted(top, self.top.type)
            if self.total is not None:
                tiles.values[self.total] = total = tiles.combined(self.total, total)
            if self.is_divided:
                share = elementwise(arith.DivF, arith.Constant(1, f32), total)
                if self.is_empty:
                    tiles.values[self.is_empty] = is_empty = _is_lowest(top)
                    share = elementwise(arith.Select, is_empty, arith.Constant(0, f32), share)
                sums = elementwise(arith.MulF, sums, share)
            tiles.values[self.product] = tiles.combined(self.product, sums)
            tiles.write(self.job.outputs)
        if probes:
            probes.free()

    @property
    def mask(self) -> Mask | None:
        m, n = self.m, self.product.bound
        return Mask.of(_bare(self.top.term), m[0], n[0]) if len(m) == len(n) == 1 else None

    def _probes(self) -> Probes | None:
        """Of the values, and of what an additive mask leaves in the scores that it rules out."""
        if (mask := self.mask) is None:
            return None
        graph, (n,) = self.job.graph, self.product.bound
        (filler,) = [each for each in mask.select.operands[1:] if each is not mask.kept]
        left = graph.replaced(self.top.term, mask.select, filler).walk(lambda e: e is self.scores)
        found = [self.key if e is self.scores else e for e in left if isinstance(e, Load | Reduce)]
        floats = [each for each in found if isinstance(each.type, FloatType) and n in each.axes]
        return Probes(graph, [self.value, *floats], self.b, n)


class _Band:
    """A work-group's queries. It walks the keys, and keeps each row's maximum and sums."""

    def __init__(
        self,
        plan: Attention,
        kernel: Kernel,
        schedule: Schedule,
        batch: Span,
        rows: Span,
        head: Span,
    ) -> None:
        self.plan, self.kernel, self.schedule, self.batch = plan, kernel, schedule, batch
        n, k, self.score = plan.product.bound, plan.scores.bound, _bare(plan.top.term)
        self.mask = plan.mask
        if self.mask:  # The last rows have the most work, so they start first.
            bands = ix.divide_up(count(kernel.memory, plan.m), rows.size)
            last = ix.multiply(ix.subtract(bands, 1), rows.size)
            rows = rows._replace(start=ix.subtract(last, rows.start))
        self.rows, self.head, self.length = rows, head, count(kernel.memory, n)
        self.tiles = Tiles(kernel.memory, [rows, head], [batch])
        self.depth = kernel.span(k, 0, max(power_of_two_above(points(k)), 16))
        deep, wide = (k, self.depth.size), (n, schedule.columns)
        self.query = Factor(plan.query, plan.b, {"m": (plan.m, rows.size), "k": deep})
        self.key = Factor(plan.key, plan.b, {"n": wide, "k": deep})
        self.value = Factor(plan.value, plan.b, {"n": wide, "d": (plan.d, head.size)})
        self.queries = self.query.stage(kernel, batch, m=rows, k=self.depth)

    def run(self, probes: Probes | None) -> Sequence[Value]:
        zero, column, size = arith.Constant(0, f32), [self.rows.size, 1], self.schedule.columns
        first = broadcast(converted(self.tiles[self.plan.top.init], f32), column)
        state = [first, broadcast(zero, column), broadcast(zero, self.tiles.shape)]
        steps, mask = ix.divide_up(self.length, size), self.mask
        if mask is None or probes is None:
            return self._walk(0, steps, 0, state)
        start, end = mask.columns(self.rows, self.length, by_all=False)
        skipped = ix.divide(start := ix.minimum(start, self.length), size)
        needed = ix.subtract(ix.divide_up(ix.maximum(start, end), size), skipped)
        are_ordinary = probes.are_ordinary(self.kernel, self.batch)

        def sweep(number: Value, *state: Value) -> Sequence[Value]:
            """The second takes the tiles that are ruled out, unless they have no weight."""
            least = vector.MultiReduction("minnumf", state[0], arith.Constant(inf, f32), [0, 1])
            is_high = arith.CmpF("ogt", least, arith.Constant(mask.threshold, f32))
            is_enough = arith.OrI(arith.AndI(is_high, are_ordinary), ix.compare("eq", number, 0))
            last = arith.Select(is_enough, ix.value(needed), ix.value(steps))
            return self._walk(ix.multiply(number, needed), last, skipped, state)

        return scf.for_(0, 2, 1, state, sweep)

    def _walk(
        self, first: Index, last: Index, shift: Index, state: Sequence[Value]
    ) -> Sequence[Value]:
        """Over some tiles of keys, which are numbered in a circle from the tile `shift`."""
        size = self.schedule.columns

        def step(number: Index, *state: Value) -> list[Value]:
            if shift != 0:
                number = ix.remainder(ix.add(number, shift), ix.divide_up(self.length, size))
            start = ix.multiply(number, size)
            return self._step(self.kernel.span(self.plan.product.bound, start, size), *state)

        return scheduled(scf.for_(first, last, 1, state, step), self.schedule)

    def _step(self, columns: Span, top: Value, total: Value, sums: Value) -> list[Value]:
        plan, kernel = self.plan, self.kernel
        keys = self.key.stage(kernel, self.batch, n=columns, k=self.depth)
        values = self.value.stage(kernel, self.batch, n=columns, d=self.head)
        score = self._scores(columns, keys)
        new = combine(plan.top.kind, top, reduced(plan.top.kind, score, [1]))
        weights, decay = self._weights(score, top, new)
        total = arith.AddF(arith.MulF(total, decay), reduced("add", weights, [1]))
        weights = converted(weights, plan.value.type)
        if plan.value.type is f32:
            weights = read_tile(kernel.staged(weights))
        spelling, sums = ("mn", self.value.spelling, "md"), elementwise(arith.MulF, sums, decay)
        return [new, total, contract(spelling, weights, read_tile(values), sums)]

    def _scores(self, columns: Span, keys: Value) -> Value:
        """Only a tile at the edge of the mask, or of the keys, tests each element."""
        plan, mask = self.plan, self.mask
        block = partial(Tiles, self.kernel.memory, [self.rows, columns], [self.batch])
        start = broadcast(block()[plan.scores.init], block().shape)
        spelling = self.query.spelling, self.key.spelling, "mn"
        key = read_tile(keys)  # First, so that its barrier does not come between the reads.
        products = contract(spelling, read_tile(self.queries), key, start)

        def scores(is_inside: bool) -> list[Value]:
            tiles, node = block(), self.score
            if is_inside and mask:
                node = plan.job.graph.replaced(node, mask.select, mask.kept)
            tiles.values[plan.scores] = products
            found = broadcast(converted(tiles[node], f32), tiles.shape)
            return [found if is_inside else tiles.masked(found, columns.axes, -inf)]

        if mask is None and columns.limit is None:
            return scores(True)[0]
        first, end = mask.columns(self.rows, self.length, by_all=True) if mask else (0, self.length)
        tests = ("sge", columns.start, first), ("sle", ix.add(columns.start, columns.size), end)
        is_inside = ix.all_of([ix.compare(*each) for each in tests])
        return scf.if_(is_inside, partial(scores, True), partial(scores, False))[0]

    def _weights(self, score: Value, old: Value, new: Value) -> tuple[Value, Value]:
        """The scores' exponentials under the new maximum, and what the earlier ones shrink by."""
        shift = elementwise(arith.Select, _is_lowest(new), arith.Constant(0, f32), new)

        def exp(value: Value) -> Value:
            gap = elementwise(arith.SubF, value, shift)
            if self.plan.value.type is f32:
                return math.Exp(gap)
            # The weights are about to be rounded to 16 bits, so the hardware's exp2 will do.
            quick: Any = frozenset(["afn"])
            return math.Exp2(elementwise(arith.MulF, gap, arith.Constant(log2(e), f32)), quick)

        return exp(score), exp(old)
