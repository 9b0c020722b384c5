"""Simplifying a map by what the loops around it say of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import TypeAlias

from pymlir.dialects.affine.composition import OPERATIONS, Applied, leaves
from pymlir.dialects.affine.flattening import ONE, ZERO, linear_terms
from pymlir.ir import AffineBinary, AffineConstant, AffineDim, AffineExpr, AffineMap, Value
from pymlir.ir.affine import apply_operator
from pymlir.ods import Interface

Range: TypeAlias = tuple[int | None, int | None]
"""The least and the greatest value, each None if it is not known."""


class CountingLoop(Interface):
    """A loop whose first body argument counts."""

    def counter_range(self) -> Range:
        raise NotImplementedError

    def counter_divisor(self) -> int:
        """A number that divides every value of the counter."""
        raise NotImplementedError


def _loop_of(value: Value | None) -> CountingLoop | None:
    if value is None or value.op is not None or value.number or value.block is None:
        return None
    loop = value.block.parent_op
    return loop if isinstance(loop, CountingLoop) else None


def _linear_range(expr: AffineExpr, applied: Applied) -> Range:
    terms = linear_terms(expr)
    if terms is None:
        return None, None
    ends: list[int | None] = [0, 0]
    for term, coefficient in terms.items():
        loop = _loop_of(applied.input_for(term))
        known = (1, 1) if term is ONE else loop.counter_range() if loop else (None, None)
        ends = [
            None if end is None or part is None else end + part * coefficient
            for end, part in zip(ends, known if coefficient > 0 else known[::-1], strict=True)
        ]
    return ends[0], ends[1]


def range_of(expr: AffineExpr, applied: Applied) -> Range:
    divisions = []
    while isinstance(expr, AffineBinary) and expr.kind not in ("+", "*"):
        if not isinstance(expr.rhs, AffineConstant) or expr.rhs.value < 1:
            break
        divisions.append((expr.kind, expr.rhs.value))
        expr = expr.lhs
    low, high = _linear_range(expr, applied)
    for kind, by in reversed(divisions):
        if kind != "mod":
            bias = by - 1 if kind == "ceildiv" else 0
            low, high = (None if end is None else (end + bias) // by for end in (low, high))
        elif low is not None and high is not None and low // by == high // by:
            low, high = low % by, high % by
        else:
            low, high = 0, by - 1
    return low, high


def interval_of(
    expr: AffineExpr, map: AffineMap, inputs: Sequence[tuple[int, int]]
) -> tuple[int, int]:
    """The least and the greatest value of `expr`, given those of the inputs of `map`."""
    anything = -(2**63), 2**63 - 1
    known = dict(zip(leaves(map), inputs, strict=True))

    def leaf(each: AffineExpr) -> tuple[int, int]:
        return (each.value, each.value) if isinstance(each, AffineConstant) else known[each]

    def combine(kind: str, lhs: tuple[int, int], rhs: tuple[int, int]) -> tuple[int, int]:
        if kind not in ("+", "*") and rhs[0] < 1:
            return anything
        if kind == "mod" and (rhs[0] != rhs[1] or lhs[0] // rhs[0] != lhs[1] // rhs[0]):
            return 0, rhs[1] - 1
        corners = [OPERATIONS[kind](a, b) for a in lhs for b in rhs]
        fits = anything[0] <= min(corners) and max(corners) <= anything[1]
        return (min(corners), max(corners)) if fits else anything

    return expr.reduce(leaf, combine)


def _divisor(expr: AffineExpr, applied: Applied) -> int:
    loop = _loop_of(applied.input_for(expr)) if isinstance(expr, AffineDim) else None
    return loop.counter_divisor() if loop else expr.divisor


def _is_below(expr: AffineExpr, limit: int, applied: Applied) -> bool:
    """Whether `expr` is a constant or a counter that stays in `0..limit - 1`."""
    low, high = (None, None) if isinstance(expr, AffineBinary) else range_of(expr, applied)
    return low is not None and high is not None and low >= 0 and high < limit


def _simplify_division(expr: AffineExpr, applied: Applied) -> AffineExpr:
    if not isinstance(expr, AffineBinary) or expr.kind in ("+", "*"):
        return expr
    if not isinstance(expr.rhs, AffineConstant) or expr.rhs.value < 1:
        return expr
    kind, dividend, by = expr.kind, expr.lhs, expr.rhs.value
    low, high = range_of(dividend if kind == "mod" else expr, applied)
    if low is not None and high is not None:
        if kind != "mod" and low == high:
            return AffineConstant(low)
        if kind == "mod" and 0 <= low < by and high < by:
            return dividend
    if isinstance(dividend, AffineBinary) and dividend.kind == "+":
        for multiple, rest in ((dividend.rhs, dividend.lhs), (dividend.lhs, dividend.rhs)):
            step = _divisor(multiple, applied)
            if _is_below(rest, step, applied):
                if kind == "floordiv" and by % step == 0:
                    return multiple // by
                return rest % by if kind == "mod" and step % by == 0 else expr
    return ZERO if kind == "mod" and gcd(_divisor(dividend, applied), by) == by else expr


def simplify_divisions(applied: Applied) -> Applied:
    """Resolve the quotients and remainders that the ranges and steps of counters decide."""

    def combine(kind: str, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
        return _simplify_division(apply_operator(kind, lhs, rhs), applied)

    return applied.with_results([e.reduce(lambda leaf: leaf, combine) for e in applied.map.results])


def without_dominated(applied: Applied, is_max: bool) -> Applied:
    """Drop the results that can never be the sole maximum, or minimum."""
    if not applied.inputs:
        return applied
    entries = []
    for expr in applied.map.results:
        low, high = range_of(expr, applied)
        exact = AffineConstant(low) if low is not None and low == high else expr
        if not is_max:
            low, high = (None if end is None else -end for end in (high, low))
        entries.append((exact, low, high))
    # Of results that tie, the first stays.
    for entry in entries[::-1]:
        if entry[2] is not None and any(
            other is not entry and other[1] is not None and other[1] >= entry[2]
            for other in entries
        ):
            entries = [other for other in entries if other is not entry]
    return applied.with_results([expr for expr, _, _ in entries])
