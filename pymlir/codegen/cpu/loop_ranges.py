"""Where a subscript is least and greatest in the loops around it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pymlir.analysis.forms import HUGE, Atom, Form
from pymlir.analysis.integer_rules import opaque
from pymlir.analysis.integers import counter_of
from pymlir.dialects import arith, scf
from pymlir.ir import Operation, Value
from pymlir.ods.interfaces import CountedLoop, Counter
from pymlir.transforms.memref.accesses import Extents

LOW, BOTH, HIGH = -1, 0, 1
"""Which end of its range a subscript may leave."""
_NARROW = 1 << 16
_MOST_POINTS = 16


class Span(NamedTuple):
    """A loop's variable goes from `first` to `last`, if `first` is below `end`."""

    variable: Value
    first: Form
    last: Form
    end: Form
    is_exact: bool = True
    """Otherwise `last` may be more than the variable reaches."""
    unsigned: Sequence[Form] = ()
    """All of this holds only if these are not negative."""


class Point(NamedTuple):
    """`position` must be from 0 to below `size`."""

    position: Form
    size: Form
    side: int = BOTH


def source_of(leaf: Atom) -> Value:
    value: Value = leaf.source[0] if leaf.kind == "size" else leaf.source
    return value


class LoopRanges(Extents):
    """Forms whose leaves are the loops' own variables. `nests` has the spans of special ops."""

    def __init__(self, given: Mapping[Value, Form] = {}) -> None:
        self.nests: dict[Operation, Sequence[Span]] = {}
        super().__init__(None, given)

    def argument(self, value: Value) -> Form:
        span = None if (counter := counter_of(value)) is None else self._span(counter)
        if span is None or span.unsigned:
            return opaque(value)
        return opaque(value, span.first.low, max(span.last.high, span.first.low))

    def spans(self, op: Operation) -> Sequence[Span]:
        if op not in self.nests:
            spans = map(self._span, op.counters() if isinstance(op, CountedLoop) else ())
            self.nests[op] = [span for span in spans if span is not None]
        return self.nests[op]

    def _span(self, counter: Counter) -> Span | None:
        if counter.lower is None or counter.upper is None:
            return None
        first, end, step = map(self.exact, (counter.lower, counter.upper, counter.step))
        unsigned = [each for each in (first, end) if counter.is_unsigned and each.low < 0]
        last, is_exact = end - 1, not step.terms and step.constant > 0
        if is_exact and step.constant > 1:
            last = first + (last - first) // step.constant * step.constant
        return Span(counter.variable, first, last, end, is_exact and not unsigned, unsigned)

    def is_natural(self, form: Form, anchor: Operation) -> bool:
        """Whether the loops and the conditions around an op keep a form from being negative."""
        for inner, outer in zip((anchor, *anchor.ancestors()), anchor.ancestors(), strict=False):
            if form.low >= 0 or not form.terms:
                break
            for fact in self._facts(inner, outer):
                if (form - fact).low >= 0:
                    return True
                form = _narrowed(form, fact)
            for span in self.spans(outer):
                leaf = _leaf(form, span)
                if leaf and not span.unsigned and (slope := _slope(form, leaf)):
                    if slope.low >= 0:
                        form = form.substitute(leaf, span.first)
                    elif slope.high <= 0:
                        if form.substitute(leaf, span.end - 1).low >= 0:
                            return True
                        form = form.substitute(leaf, span.last)
        return form.low >= 0

    def _facts(self, inner: Operation, outer: Operation) -> Iterator[Form]:
        """Forms that are not negative in a branch."""
        if not isinstance(outer, scf.If):
            return
        is_taken, conditions = inner.parent_region is outer.then_region, [outer.condition]
        for condition in conditions:
            if isinstance(condition, arith.AndI if is_taken else arith.OrI):
                conditions += condition.operands[: 2 * (len(conditions) < _MOST_POINTS)]
            elif isinstance(condition, arith.CmpI) and condition.predicate not in ("eq", "ne"):
                sign, direction, strictness = tuple(condition.predicate)
                less, more = map(self.exact, condition.operands)
                if (direction == "g") == is_taken:
                    less, more = more, less
                if sign == "s" or more.low >= 0:
                    yield more - less - int((strictness == "t") == is_taken)
                    yield from [less] * (sign == "u")

    def exactly(self, point: Point, loop: Operation) -> list[Point] | None:
        """Points that the loop reaches, and that are in bounds only if all its others are."""
        points: list[Point] | None = [point]
        spans = self.spans(loop)
        if not spans or not all(span.is_exact for span in spans):
            return None
        for span in spans:
            points = points and _at_ends(points, span)
        return points if points and not any(_varies(each, loop) for each in points) else None

    def roughly(self, point: Point, nest: Sequence[Operation]) -> list[Point] | None:
        """Points outside a nest, innermost op first, such that it is in bounds if they all are."""
        points: list[Point] | None = [point]
        naturals: list[Form] = []
        for op in nest:
            spans = self.spans(op)
            points = points and _smoothed(points, op, spans)
            for span in spans:
                naturals += span.unsigned
                points = points and _at_ends(points, span, naturals)
            while points and naturals:
                points.append(Point(natural := naturals.pop(), Form(min(natural.high + 1, HUGE))))
            points = points and list(dict.fromkeys(points))
            if not points or len(points) > _MOST_POINTS or any(_varies(p, op) for p in points):
                return None
        return points


def _narrowed(form: Form, fact: Form) -> Form:
    """The form with a tighter leaf, if a fact that is not negative bounds just that."""
    if len(fact.terms) != 1:
        return form
    ((leaf, factor),) = fact.terms.items()
    if leaf.parts or leaf not in form.leaves:
        return form
    low = max(leaf.low, -(fact.constant // factor)) if factor > 0 else leaf.low
    high = min(leaf.high, fact.constant // -factor) if factor < 0 else leaf.high
    if low > high:
        return form
    return form.substitute(leaf, Form.of(Atom(leaf.kind, low, high, leaf.source)))


def _varies(point: Point, op: Operation) -> bool:
    return varies(point.position, op) or varies(point.size, op)


def varies(form: Form, op: Operation) -> bool:
    return any(op.contains(source_of(leaf)) for leaf in form.leaves)


def _leaf(form: Form, span: Span) -> Atom | None:
    return next((leaf for leaf in form.leaves if leaf.source is span.variable), None)


class _Slope(NamedTuple):
    low: int
    high: int
    is_linear: bool


def _slope(form: Form, leaf: Atom, naturals: list[Form] | None = None) -> _Slope | None:
    """How a form changes with a step of a leaf; None unless it only ever goes one way.

    With `naturals`, factors are taken not to be negative, and are listed there.
    """
    low, high, is_linear = 0, 0, True
    for atom, factor in form.terms.items():
        if leaf not in atom.leaves:
            continue
        moving = [part for part in atom.parts if leaf in part.leaves]
        inner = _slope(moving[0], leaf, naturals) if len(moving) == 1 else None
        if atom == leaf:
            ends = [1]
        elif inner and atom.kind == "*":
            other = atom.parts[moving[0] is atom.parts[0]]
            least = other.low
            if naturals is not None and least < 0 < other.high:
                least = 0
                naturals.append(other)
            ends = [a * b for a in inner[:2] for b in (least, other.high)]
            is_linear &= inner.is_linear
        elif inner and atom.kind == "//":
            ends, is_linear = [0, *inner[:2]], False
        else:
            return None
        low += min(each * factor for each in ends)
        high += max(each * factor for each in ends)
    return _Slope(low, high, is_linear) if is_linear or low >= 0 or high <= 0 else None


def _at_ends(
    points: Sequence[Point], span: Span, naturals: list[Form] | None = None
) -> list[Point] | None:
    found = []
    for position, size, side in points:
        if (leaf := _leaf(position, span)) is None:
            found.append(Point(position, size, side))
            continue
        if (slope := _slope(position, leaf, naturals)) is None:
            return None
        direction = 1 if slope.low >= 0 else -1 if slope.high <= 0 else 0
        for end, extreme in ((span.first, -direction), (span.last, direction)):
            if side * extreme >= 0:
                found.append(Point(position.substitute(leaf, end), size, side or extreme))
    return found


def _smoothed(points: Sequence[Point], op: Operation, spans: Sequence[Span]) -> list[Point] | None:
    """Without the terms that jump about within `op`, and with points that say nothing wraps."""
    variables, pending, found = {span.variable for span in spans}, list(points), []

    def jumps(atom: Atom) -> bool:
        leaves = [leaf for leaf in atom.leaves if op.contains(source_of(leaf))]
        return any(a.source not in variables or not _slope(Form.of(atom), a) for a in leaves)

    def unwrapped(form: Form) -> Form:
        total = Form(form.constant)
        for atom, factor in form.terms.items():
            term = Form.of(atom)
            if atom.kind == "*":
                term = unwrapped(atom.parts[0]) * unwrapped(atom.parts[1])
            elif atom.kind == "wrap" and _NARROW <= atom.high - atom.low < 2**63 and jumps(atom):
                pending.append(Point(atom.parts[0] - atom.low, atom.parts[1]))
                term = unwrapped(atom.parts[0])
            total += term * factor
        return total

    for given, size, side in pending:
        position = unwrapped(given)
        atom = next(filter(jumps, position.terms), None)
        if atom is None:
            found.append(Point(position, size, side))
            continue
        if atom.high - atom.low >= _NARROW or len(pending) > 4 * _MOST_POINTS:
            return None
        factor = position.terms[atom]
        rest = position - Form.of(atom) * factor
        ends = zip(sorted([atom.low * factor, atom.high * factor]), (LOW, HIGH), strict=True)
        pending += [Point(rest + end, size, own) for end, own in ends if own * side >= 0]
    return list(dict.fromkeys(found))
