"""Systems of linear constraints on integers, decided by Fourier-Motzkin elimination."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import count
from math import gcd
from typing import TypeAlias

from pymlir.analysis.forms import HUGE, Atom, Form

_Row: TypeAlias = dict[int, int]
"""The coefficient of each unknown, by its number."""

_CONSTANT, _KEPT = -1, -2
_MAX_ROWS = 600
"""Elimination can square the number of rows at each step. Past this, nothing is concluded."""


class System:
    """Forms that are zero and forms that are not negative, whose atoms are the unknowns.

    Answers are safe rather than exact: a system that is called feasible may have no solution.
    """

    def __init__(self) -> None:
        self.zeros: list[Form] = []
        self.naturals: list[Form] = []
        self._numbers = count()
        self._quotients: dict[tuple[Form, int], Form] = {}

    def unknown(self, low: int = -HUGE, high: int = HUGE) -> Form:
        """A new unknown, from `low` to `high`."""
        found = Form.of(Atom("unknown", low, high, next(self._numbers)))
        self.naturals += [found - low] * (low > -HUGE) + [Form(high) - found] * (high < HUGE)
        return found

    def quotient(self, dividend: Form, divisor: int) -> Form:
        """Rounded down, by a positive number."""
        if not dividend.terms:
            return Form(dividend.constant // divisor)
        if (dividend, divisor) not in self._quotients:
            self._quotients[dividend, divisor] = found = self.unknown()
            self.naturals += [dividend - found * divisor, found * divisor + divisor - 1 - dividend]
        return self._quotients[dividend, divisor]

    def is_feasible(self, *naturals: Form, zeros: Iterable[Form] = ()) -> bool:
        """Whether there may be a solution in which these constraints hold too."""
        return (
            _project(_rows([*self.zeros, *zeros]), _rows([*self.naturals, *naturals])) is not None
        )

    def implies(self, natural: Form) -> bool:
        """Whether the form is sure not to be negative."""
        return not self.is_feasible(natural * -1 - 1)

    def highest(self, form: Form) -> int | None:
        """A number that the form does not exceed, if one can be found."""
        (bound,) = _rows([form])
        rows = _project(_rows(self.zeros), [*_rows(self.naturals), {**bound, _KEPT: -1}])
        ends = [row.get(_CONSTANT, 0) for row in rows or () if row.keys() <= {_KEPT, _CONSTANT}]
        return min(ends, default=None)


def _rows(forms: Iterable[Form]) -> list[_Row]:
    return [
        {_CONSTANT: form.constant} | {atom.source: factor for atom, factor in form.terms.items()}
        for form in forms
    ]


def _combined(first: _Row, scale: int, second: _Row, factor: int) -> _Row:
    total = {key: first.get(key, 0) * scale + second.get(key, 0) * factor for key in first | second}
    return {key: value for key, value in total.items() if value}


def _divisor(row: _Row) -> int:
    return gcd(*[factor for key, factor in row.items() if key != _CONSTANT])


def _without_equations(zeros: list[_Row], rows: list[_Row]) -> list[_Row] | None:
    """Solve each equation over the integers, by Euclid's algorithm; None if one has no solution."""
    while zeros:
        equation = zeros[-1]
        divisor, constant = _divisor(equation), equation.get(_CONSTANT, 0)
        if constant % divisor if divisor else constant:
            return None
        if not divisor:
            zeros.pop()
            continue
        pivot = min(equation.keys() - {_CONSTANT}, key=lambda key: abs(equation[key]))
        change = {key: factor // equation[pivot] for key, factor in equation.items()}
        if abs(equation[pivot]) != divisor:
            del change[pivot]  # The pivot stays, and stands for a sum with smaller coefficients.
        zeros, rows = (
            [_combined(row, 1, change, -row[pivot]) if pivot in row else row for row in each]
            for each in (zeros, rows)
        )
    return rows


def _tightened(rows: Iterable[_Row]) -> list[_Row] | None:
    """Without common factors and weaker twins; None if a row cannot hold."""
    best: dict[frozenset[tuple[int, int]], int] = {}
    for row in rows:
        divisor, constant = _divisor(row), row.get(_CONSTANT, 0)
        if divisor:
            terms = frozenset([(k, f // divisor) for k, f in row.items() if k != _CONSTANT])
            best[terms] = min(best.get(terms, constant // divisor), constant // divisor)
        elif constant < 0:
            return None
    return [{**dict(terms), _CONSTANT: constant} for terms, constant in best.items()]


def _project(zeros: list[_Row], naturals: list[_Row]) -> list[_Row] | None:
    """What is left when the unknowns are eliminated; None if there is no solution."""
    rows = _without_equations(zeros, naturals)
    while rows is not None and (rows := _tightened(rows)) and len(rows) <= _MAX_ROWS:
        signs = Counter([(key, f > 0) for row in rows for key, f in row.items() if key >= 0])
        if not signs:
            break
        key = min(signs, key=lambda each: signs[each[0], True] * signs[each[0], False])[0]
        lowers = [row for row in rows if row.get(key, 0) > 0]
        uppers = [row for row in rows if row.get(key, 0) < 0]
        rows = [row for row in rows if key not in row]
        rows += [_combined(low, -high[key], high, low[key]) for low in lowers for high in uppers]
    return rows
