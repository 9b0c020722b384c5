"""A contraction, a softmax and a second contraction, as one kernel that never stores the scores."""

from __future__ import annotations

from collections.abc import Sequence
from math import e, inf, log2
from typing import Any, NamedTuple

from pymlir.analysis.forms import Form
from pymlir.chips import Chip
from pymlir.dialects import arith, math, scf
from pymlir.dialects.arith.comparison import CmpIPredicate
from pymlir.dialects.vector.combining import combine
from pymlir.ir import FloatType, Value, bit_width, f32
from pymlir.layouts import power_of_two_above
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg import schedules
from pymlir.transforms.air.tile_linalg.contractions import stage, with_stages
from pymlir.transforms.air.tile_linalg.kernel import Job, Kernel, count, whole
from pymlir.transforms.air.tile_linalg.schedules import Product, Schedule, points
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
    Coordinate,
    Node,
    Reduce,
    Scalar,
    is_op,
)
from pymlir.transforms.vector.reductions import converted

_WIDEST_HEAD = 256
_RULED_OUT = -1e30
"""A score this low has no weight beside any ordinary one."""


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


def _linear(node: Node) -> Form | None:
    """An integer that is a sum of coordinates, which are too small to wrap."""
    if isinstance(node, Coordinate):
        return node.form
    if isinstance(node, Scalar):
        return Form(node.number) if isinstance(node.number, int) else None
    forms = [_linear(each) for each in node.operands]
    if None in forms or not isinstance(node, Apply) or bit_width(node.type) < 32:
        return None
    first, last = forms[0], forms[-1]
    assert first is not None and last is not None
    results = {arith.IndexCast: first, arith.AddI: first + last, arith.SubI: first - last}
    found = results.get(node.op)  # type: ignore[call-overload]
    return found if found is not None and found.is_within(-(2**31), 2**31) else None


class Attention(NamedTuple):
    """`product` sums `exp(score - top) * value`, divided by `total` if `is_divided`."""

    job: Job
    product: Reduce
    top: Reduce
    total: Reduce | None
    is_divided: bool
    scores: Reduce
    """The contraction of which the score is a function."""
    query: Node
    key: Node
    value: Node
    b: Sequence[Axis]
    m: Sequence[Axis]
    d: Sequence[Axis]

    kind = "attention"

    @staticmethod
    def of(job: Job, chip: Chip) -> Attention | None:
        reductions = [node for node in job.nodes() if isinstance(node, Reduce)]
        for product in reductions if len(reductions) in (3, 4) else ():
            for factors in (product.factors, (product.factors or ())[::-1]):
                if factors and (found := Attention._match(job, reductions, product, *factors)):
                    return found if found.schedules(chip) else None
        return None

    @staticmethod
    def _match(
        job: Job, reductions: Sequence[Reduce], product: Reduce, weight: Node, value: Node
    ) -> Attention | None:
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
        if set(reductions) != {product, top, scores, *sums[:1]} or scores.factors is None:
            return None
        if any(set(each.bound) != n for each in (top, *sums)) or value.find(Reduce):
            return None
        query, key = sorted(scores.factors, key=lambda each: not each.axes.isdisjoint(n))
        rows = scores.axes - n
        m = [axis for axis in job.axes if axis in rows and axis not in key.axes | value.axes]
        b = [axis for axis in job.axes if axis in rows and axis not in m]
        d = [axis for axis in job.axes if axis not in rows]
        is_plain = (
            m
            and d
            and score.axes == scores.axes
            and set(m + b) == rows
            and query.axes.isdisjoint(n)
        )
        is_plain = (
            is_plain
            and n <= key.axes & value.axes
            and value.axes >= set(d)
            and n.isdisjoint(job.axes)
        )
        if not is_plain or not set(scores.bound) <= query.axes & key.axes:
            return None
        if {product.type, scores.type} != {f32} or not isinstance(value.type, FloatType):
            return None
        if any(each.init.find(Reduce) for each in reductions):
            return None
        if not all(schedules.is_known(e) and points(e) <= _WIDEST_HEAD for e in (d, scores.bound)):
            return None
        return Attention(
            job, product, top, total, bool(divisor), scores, query, key, value, b, m, d
        )

    def schedules(self, chip: Chip) -> list[Schedule]:
        b, m, n, k = map(points, (self.b, self.m, self.product.bound, self.scores.bound))
        widest = max([self.query.type, self.value.type], key=bit_width)
        best = schedules.for_attention(chip, Product(b, m, n, k, widest, f32), points(self.d))
        if best is None:
            return []
        return [
            best,
            best._replace(rows=max(best.rows // 2, 16), lanes=max(best.lanes // 2, chip.wave_size)),
        ]

    def _last_column(self, rows: Span, length: Index) -> Index:
        """Where a causal mask starts to rule out every score of these rows."""
        score = _bare(self.top.term)
        if not is_op(score, arith.Select) or (len(self.m), len(self.product.bound)) != (1, 1):
            return length
        test, *choices = score.operands
        numbers = [getattr(_bare(each), "number", None) for each in choices]
        ruled_out = [number is not None and number <= _RULED_OUT for number in numbers]
        sides = [_linear(each) for each in test.operands] if is_op(test, arith.CmpI) else []
        if not sides or sides[0] is None or sides[1] is None or sum(ruled_out) != 1:
            return length
        assert isinstance(test, Apply)
        predicate = CmpIPredicate.view(dict(test.attributes)["predicate"])
        if predicate[0] not in "su" or (
            predicate[0] == "u" and min(sides[0].low, sides[1].low) < 0
        ):
            return length
        # The test holds where `slack` is not negative; so a score is kept where `slack` is not.
        slack = (sides[1] - sides[0]) * (1 if predicate[1] == "l" else -1) - predicate.endswith("t")
        slack = slack * -1 - 1 if ruled_out[0] else slack
        if slack.terms != {self.m[0]: 1, self.product.bound[0]: -1} or slack.constant < 0:
            return length
        return ix.minimum(length, ix.add(rows.start, rows.count + slack.constant))

    def build(self, schedule: Schedule) -> None:
        width = max(power_of_two_above(points(self.d)), 16)
        tiling = [(self.b, 1), (self.m, schedule.rows), (self.d, width)]
        kernel = Kernel(self.job, tiling, schedule.lanes)
        with kernel.launch() as (batch, rows, head):
            tiles, n = Tiles(kernel.memory, [rows, head], [batch]), self.product.bound
            depth = kernel.span(
                self.scores.bound, 0, max(power_of_two_above(points(self.scores.bound)), 16)
            )
            query, down = stage(kernel, self.query, {"m": rows, "k": depth}, [batch])

            def step(at: Value, top: Value, total: Value, sums: Value) -> list[Value]:
                columns = kernel.span(n, at, schedule.columns)
                key, across = stage(kernel, self.key, {"n": columns, "k": depth}, [batch])
                value, along = stage(kernel, self.value, {"n": columns, "d": head}, [batch])
                block = Tiles(kernel.memory, [rows, columns], [batch])
                start = broadcast(block[self.scores.init], block.shape)
                block.values[self.scores] = contract(
                    self.scores, (down, across, "mn"), whole(query), whole(key), start
                )
                score = block.masked(converted(block[_bare(self.top.term)], f32), n, -inf)
                new = combine(self.top.kind, top, reduced(self.top.kind, score, [1]))
                weights, decay = self._weights(score, top, new)
                total = arith.AddF(arith.MulF(total, decay), reduced("add", weights, [1]))
                weights = converted(weights, self.value.type)
                if self.value.type is f32:
                    weights = whole(kernel.staged(weights))
                sums = elementwise(arith.MulF, sums, decay)
                return [
                    new,
                    total,
                    contract(self.product, ("mn", along, "md"), weights, whole(value), sums),
                ]

            zero, column = arith.Constant(0, f32), [rows.count, 1]
            first = broadcast(converted(tiles[self.top.init], f32), column)
            starts = [first, broadcast(zero, column), broadcast(zero, tiles.shape)]
            end = self._last_column(rows, count(kernel.memory, n))
            top, total, sums = with_stages(
                scf.for_(0, end, schedule.columns, starts, step), schedule.stages
            )
            tiles.values[self.top] = converted(top, self.top.type)
            if self.total is not None:
                tiles.values[self.total] = total = tiles.combined(self.total, total)
            if self.is_divided:
                sums = elementwise(
                    arith.MulF, sums, elementwise(arith.DivF, arith.Constant(1, f32), total)
                )
            tiles.values[self.product] = tiles.combined(self.product, sums)
            tiles.write(self.job.outputs)

    def _weights(self, score: Value, old: Value, new: Value) -> tuple[Value, Value]:
        """The scores' exponentials under the new maximum, and what the earlier ones shrink by."""
        is_empty = elementwise(lambda a, b: arith.CmpF("oeq", a, b), new, arith.Constant(-inf, f32))
        shift = elementwise(arith.Select, is_empty, arith.Constant(0, f32), new)

        def exp(value: Value) -> Value:
            gap = elementwise(arith.SubF, value, shift)
            if self.value.type is f32:
                return math.Exp(gap)
            # The weights are about to be rounded to 16 bits, so the hardware's exp2 will do.
            quick: Any = frozenset(["afn"])
            return math.Exp2(elementwise(arith.MulF, gap, arith.Constant(log2(e), f32)), quick)

        return exp(score), exp(old)
