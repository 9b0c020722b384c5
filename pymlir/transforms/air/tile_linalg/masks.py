"""Which columns of attention's scores a causal or sliding-window mask keeps, for a band of rows."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from pymlir.analysis.forms import Form
from pymlir.dialects import arith
from pymlir.ir import bit_width
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.evaluation import Span
from pymlir.transforms.tiles.expressions import Apply, Axis, Coordinate, Node, Scalar, is_op

_LOW = -1e3
_SWAMPING = -1e30
"""Adding an ordinary score to this leaves it about as it is."""
_UNDERFLOW = 110
"""The exponential of minus this is 0 in f32."""


def _linear(node: Node) -> Form | None:
    """An integer that is a sum of coordinates, which are too small to wrap."""
    if isinstance(node, Coordinate):
        return node.form
    if isinstance(node, Scalar):
        return Form(node.number) if isinstance(node.number, int) else None
    if not is_op(node, arith.IndexCast, arith.AddI, arith.SubI) or bit_width(node.type) < 32:
        return None
    first, last = _linear(node.operands[0]), _linear(node.operands[-1])
    if first is None or last is None:
        return None
    found = first + last * (is_op(node, arith.AddI) - is_op(node, arith.SubI))
    return found if bit_width(node.type) > 32 or found.is_within(-(2**31), 2**31) else None


def _slacks(test: Node, holds: bool) -> list[Form] | None:
    """Forms of which none is negative just where the test gives `holds`."""
    if is_op(test, arith.Select):  # As `tril(ones)` has it.
        chosen, other = [getattr(each, "number", None) for each in test.operands[1:]]
        is_plain = None not in (chosen, other) and bool(chosen) != bool(other)
        return _slacks(test.operands[0], holds == bool(chosen)) if is_plain else None
    if is_op(test, arith.XOrI) and getattr(test.operands[1], "number", None):
        return _slacks(test.operands[0], not holds)
    if is_op(test, arith.AndI if holds else arith.OrI):
        first, second = [_slacks(each, holds) for each in test.operands]
        return first + second if first and second else None
    if not is_op(test, arith.CmpI):
        return None
    assert isinstance(test, Apply)
    a, b = map(_linear, test.operands)
    predicate = arith.CmpIPredicate.view(dict(test.attributes)["predicate"])
    if a is None or b is None or predicate[0] not in ("su" if min(a.low, b.low) >= 0 else "s"):
        return None
    slack = (b - a if predicate[1] == "l" else a - b) - predicate.endswith("t")
    return [slack if holds else slack * -1 - 1]


def _ceiling(node: Node, known: dict[Node, float]) -> float:
    """The most that a score can be, given that of some nodes."""
    if node not in known:
        parts = [_ceiling(each, known) for each in node.operands if isinstance(node, Apply)]
        factor = getattr(node.operands[-1], "number", None) if node.operands else None
        found = inf
        if isinstance(node, Scalar) and node.number is not None:
            found = node.number
        elif is_op(node, arith.ExtF, arith.TruncF):
            found = parts[0]
        elif is_op(node, arith.Select):
            found = max(parts[1:])
        elif is_op(node, arith.AddF) and min(parts) <= _SWAMPING:
            found = min(parts) / 2
        elif is_op(node, arith.MulF, arith.DivF) and factor and factor > 0:
            found = parts[0] * (factor if is_op(node, arith.MulF) else 1 / factor)
        known[node] = found
    return known[node]


class Mask(NamedTuple):
    """`select` gives `kept` where no slack is negative, and else a number far below zero."""

    select: Node
    kept: Node
    slacks: Sequence[tuple[int, int, int]]
    """The factors of the row and of the column, and a constant."""
    ceiling: float
    """Of the scores that it rules out."""

    @staticmethod
    def of(score: Node, row: Axis, column: Axis) -> Mask | None:
        for select in [each for each in score.walk() if is_op(each, arith.Select)][::-1]:
            test, *choices = select.operands
            for holds, (kept, filler) in ((True, choices), (False, choices[::-1])):
                forms = _slacks(test, holds) or []
                slacks = [(f.terms.get(row, 0), f.terms.get(column, 0), f.constant) for f in forms]
                is_band = all(form.terms.keys() <= {row, column} for form in forms)
                if slacks and is_band and all(abs(step) == 1 for _, step, _ in slacks):
                    if (ceiling := _ceiling(score, {select: _ceiling(filler, {})})) <= _LOW:
                        return Mask(select, kept, slacks, ceiling)
        return None

    @property
    def threshold(self) -> float:
        """Beside a score above this, those that are ruled out have a weight of exactly 0."""
        return 0.99 * self.ceiling + _UNDERFLOW  # With room for rounding to bf16.

    def columns(self, rows: Span, length: Index, by_all: bool) -> tuple[Index, Index]:
        """The start and the end of those that all of these rows keep, or that any does."""
        start: Index = 0
        end = length
        for factor, step, constant in self.slacks:
            row = ix.add(rows.start, (rows.size - 1) * ((factor > 0) != by_all))
            if step > 0:
                start = ix.maximum(start, ix.dot([row], [-factor], -constant))
            else:
                end = ix.minimum(end, ix.dot([row], [factor], constant + 1))
        return start, end
