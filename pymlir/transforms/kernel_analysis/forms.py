"""Integer expressions as sums of multiples of bounded atoms, simplified by those bounds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from math import gcd
from operator import floordiv, mod, xor
from typing import Any

HUGE = 1 << 62
"""Beyond this, machine arithmetic may wrap, and nothing is simplified."""


class Atom:
    """An integer from `low` to `high`: a leaf that stands for `source`, or an operation on forms.

    The kinds of operation are `//` and `%`, each of a form that is not negative by a positive
    constant, and `^`.
    """

    __slots__ = ("_hash", "depth", "high", "kind", "leaves", "low", "parts", "source")

    def __init__(
        self, kind: str, low: int, high: int, source: Hashable = None, parts: tuple[Form, ...] = ()
    ) -> None:
        self.kind, self.low, self.high = kind, low, high
        self.source: Any = source
        self.parts = parts
        self.depth: int = 1 + max([part.depth for part in parts], default=0)
        self._hash = hash((kind, source, parts))
        self.leaves: frozenset[Atom] = (
            parts[0].leaves | parts[1].leaves if parts else frozenset([self])
        )

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return (self.kind, self.source, self.parts) == (other.kind, other.source, other.parts)


_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {"//": floordiv, "%": mod, "^": xor}


class Form:
    """`constant` plus each atom of `terms` times its coefficient."""

    __slots__ = ("constant", "high", "low", "terms")

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant = self.low = self.high = constant
        self.terms = terms or {}
        for atom, factor in self.terms.items():
            self.low += factor * (atom.low if factor > 0 else atom.high)
            self.high += factor * (atom.high if factor > 0 else atom.low)

    @staticmethod
    def of(atom: Atom) -> Form:
        return Form(atom.low) if atom.low == atom.high else Form(0, {atom: 1})

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __eq__(self, other: Any) -> bool:
        return (self.constant, self.terms) == (other.constant, other.terms)

    @property
    def depth(self) -> int:
        return max([atom.depth for atom in self.terms], default=0)

    @property
    def leaves(self) -> frozenset[Atom]:
        return frozenset().union(*[atom.leaves for atom in self.terms])

    @property
    def divisor(self) -> int:
        """A number that divides every value; 0 if the form is 0."""
        return gcd(self.constant, *self.terms.values())

    def is_within(self, low: int, limit: int) -> bool:
        return low <= self.low and self.high < limit

    def __add__(self, other: Form | int) -> Form:
        if isinstance(other, int):
            return Form(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
            if not terms[atom]:
                del terms[atom]
        return Form(self.constant + other.constant, terms)

    def __mul__(self, scale: int) -> Form:
        terms = {atom: factor * scale for atom, factor in self.terms.items()} if scale else None
        return Form(self.constant * scale, terms)

    def _split(self, unit: int) -> tuple[Form, Form]:
        """`a` and `b` such that this is `unit * a + b`."""
        whole = {a: f // unit for a, f in self.terms.items() if f % unit == 0}
        rest = {a: f for a, f in self.terms.items() if f % unit}
        return Form(self.constant // unit, whole), Form(self.constant % unit, rest)

    def divmod(self, divisor: int) -> tuple[Form, Form]:
        """The quotient and remainder, for the values that are not negative."""
        whole, rest = self._split(divisor)
        if rest.low < 0 or not self.is_within(-HUGE, HUGE):
            whole, rest = Form(), self
        elif rest.high < divisor:
            return whole, rest
        else:
            for unit in sorted({gcd(divisor, f) for f in rest.terms.values()} - {1}, reverse=True):
                coarse, fine = rest._split(unit)
                if fine.is_within(0, unit):
                    quotient, remainder = coarse.divmod(divisor // unit)
                    return whole + quotient, remainder * unit + fine
        most, parts = max(rest.high, 0), (rest, Form(divisor))
        quotient = Form.of(Atom("//", 0, most // divisor, parts=parts))
        return whole + quotient, Form.of(Atom("%", 0, min(most, divisor - 1), parts=parts))

    def __floordiv__(self, divisor: int) -> Form:
        return self.divmod(divisor)[0]

    def __mod__(self, divisor: int) -> Form:
        return self.divmod(divisor)[1]

    def __xor__(self, other: Form) -> Form:
        """For forms that are not negative."""
        if not self.terms and not other.terms:
            return Form(self.constant ^ other.constant)
        if not self.high or not other.high:
            return self + other
        high = (1 << max(self.high, other.high).bit_length()) - 1
        return Form.of(Atom("^", 0, high, parts=(self, other)))

    def evaluate(self, values: dict[Atom, list[int]], count: int) -> list[int]:
        """Its values in `count` cases, for which `values` has the leaves; any other counts as 0.

        The atoms that it computes are added to `values`.
        """
        totals = [self.constant] * count
        for atom, factor in self.terms.items():
            if atom.parts and atom not in values:
                operands = [part.evaluate(values, count) for part in atom.parts]
                values[atom] = list(map(_OPERATIONS[atom.kind], *operands))
            if known := values.get(atom):
                totals = [total + factor * each for total, each in zip(totals, known, strict=True)]
        return totals

    def substitute(self, leaf: Atom, value: int) -> Form:
        total = Form(self.constant, {a: f for a, f in self.terms.items() if leaf not in a.leaves})
        for atom, factor in self.terms.items():
            if atom.parts and leaf in atom.leaves:
                first, second = [part.substitute(leaf, value) for part in atom.parts]
                operand = second if atom.kind == "^" else second.constant
                total += _OPERATIONS[atom.kind](first, operand) * factor
            elif atom == leaf:
                total += factor * value
        return total
