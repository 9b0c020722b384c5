"""Integer expressions as sums of multiples of bounded atoms, simplified by those bounds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from math import gcd
from operator import floordiv, mod, mul, xor
from typing import Any

from pymlir.ir.integers import signed

HUGE = 1 << 62
"""Beyond this, machine arithmetic may wrap, and nothing is simplified."""


class Atom:
    """An integer from `low` to `high`: a leaf that stands for `source`, or an operation on forms.

    The kinds of operation are `//` and `%`, each of a form that is not negative by a positive
    constant; `/`, a division that leaves nothing; `*`; `^`; and `wrap`, the number in the atom's
    range that equals a form modulo a power of two.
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
        return self is other or (type(other) is Atom and self._key == other._key)

    @property
    def _key(self) -> tuple[object, ...]:
        return self.kind, self.source, self.parts, self.low, self.high

    def apply(self, first: Any, second: Any) -> Any:
        """Its operation, on two numbers."""
        if self.kind == "wrap":
            return (first - self.low) % second + self.low
        return _OPERATIONS[self.kind](first, second)


_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "//": floordiv, "/": floordiv, "%": mod, "^": xor, "*": mul,
}  # fmt: skip


class Form:
    """`constant` plus each atom of `terms` times its coefficient."""

    __slots__ = ("constant", "high", "low", "terms")

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        low = high = constant
        self.terms = terms or {}
        for atom, factor in self.terms.items():
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
        self.constant, self.low, self.high = constant, low, high

    @staticmethod
    def of(atom: Atom) -> Form:
        return Form(atom.low) if atom.low == atom.high else Form(0, {atom: 1})

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __eq__(self, other: Any) -> bool:
        is_form = isinstance(other, Form)
        return is_form and self.constant == other.constant and self.terms == other.terms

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
            if total := terms.get(atom, 0) + factor:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        return Form(self.constant + other.constant, terms)

    def __sub__(self, other: Form | int) -> Form:
        return self + other * -1

    def __mul__(self, scale: Form | int) -> Form:
        if isinstance(scale, Form):
            return self._product(scale)
        terms = {atom: factor * scale for atom, factor in self.terms.items()} if scale else None
        return Form(self.constant * scale, terms)

    def _product(self, other: Form) -> Form:
        if not self.terms or not other.terms:
            return other * self.constant if other.terms else self * other.constant
        a, b = [each.split(each.divisor)[0] for each in (self, other)]
        corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        atom = Atom("*", min(corners), max(corners), parts=(a, b))
        return Form.of(atom) * (self.divisor * other.divisor)

    def reduced(self, width: int) -> Form:
        """The same modulo `2**width`, with small coefficients and no needless wrapping."""
        total = Form(self.constant)
        for atom, factor in self.terms.items():
            is_needless = atom.kind == "wrap" and factor * atom.parts[1].constant % 2**width == 0
            total += atom.parts[0] * factor if is_needless else Form(0, {atom: factor})
        terms = {atom: signed(factor, width) for atom, factor in total.terms.items()}
        return Form(signed(total.constant, width), {a: f for a, f in terms.items() if f})

    def wrapped(self, width: int, is_signed: bool = True) -> Form:
        """What so many bits of it read as. Low bits that cannot carry stay linear."""
        size = 1 << width
        low = -(size // 2) if is_signed else 0
        if self.is_within(low, low + size):
            return self
        form = self.reduced(width)
        form -= (form.low - low) // size * size
        if form.high < low + size:
            return form
        units = {gcd(factor, size // 2) for factor in form.terms.values()} | {1}
        for unit in sorted(units, reverse=True):
            coarse, fine = form.split(unit)
            if fine.is_within(0, unit):
                break
        count, start = size // unit, low // unit
        coarse = Form(signed(coarse.constant, count.bit_length() - 1), coarse.terms)
        atom = Atom("wrap", start, start + count - 1, parts=(coarse, Form(count)))
        return Form.of(atom) * unit + fine

    def slope(self, leaf: Atom, is_fixed: Callable[[Atom], bool]) -> int | None:
        """How much it grows with each step of `leaf`, if it is linear in that.

        None too if it has another leaf that is not fixed while that one changes.
        """
        others = [atom for atom in self.terms if atom != leaf]
        if all(each != leaf and is_fixed(each) for atom in others for each in atom.leaves):
            return self.terms.get(leaf, 0)
        return None

    def split(self, unit: int) -> tuple[Form, Form]:
        """`a` and `b` such that this is `unit * a + b`."""
        whole = {a: f // unit for a, f in self.terms.items() if f % unit == 0}
        rest = {a: f for a, f in self.terms.items() if f % unit}
        return Form(self.constant // unit, whole), Form(self.constant % unit, rest)

    def divmod(self, divisor: int) -> tuple[Form, Form]:
        """The quotient and remainder, for the values that are not negative."""
        whole, rest = self.split(divisor)
        if rest.low < 0 or not self.is_within(-HUGE, HUGE):
            whole, rest = Form(), self
        elif rest.high < divisor:
            return whole, rest
        else:
            for unit in sorted({gcd(divisor, f) for f in rest.terms.values()} - {1}, reverse=True):
                coarse, fine = rest.split(unit)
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
                values[atom] = list(map(atom.apply, *operands))
            if known := values.get(atom):
                totals = [total + factor * each for total, each in zip(totals, known, strict=True)]
        return totals

    def substitute(self, leaf: Atom, value: Form | int) -> Form:
        """With a number or another form in place of a leaf."""
        total = Form(self.constant, {a: f for a, f in self.terms.items() if leaf not in a.leaves})
        for atom, factor in self.terms.items():
            if atom.parts and leaf in atom.leaves:
                first, second = [part.substitute(leaf, value) for part in atom.parts]
                if atom.kind == "wrap":
                    total += first.wrapped(second.constant.bit_length() - 1, atom.low < 0) * factor
                else:
                    operand = second if atom.kind in ("^", "*") else second.constant
                    total += atom.apply(first, operand) * factor
            elif atom == leaf:
                total += value * factor
        return total

    def __repr__(self) -> str:
        return f"<Form from {self.low} to {self.high}, a multiple of {self.divisor}>"
