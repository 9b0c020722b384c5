"""Affine expressions. The operators simplify as upstream's do, so that the text agrees."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import gcd
from typing import TYPE_CHECKING, Any, TypeVar

from pymlir.ir.attribute import Interned

T = TypeVar("T")


class AffineExpr(Interned):
    """An expression over dimensions and symbols. `//` is floordiv and `%` is mod."""

    if TYPE_CHECKING:

        @property
        def is_symbolic(self) -> bool:
            """Whether it holds no dimension."""

        @property
        def divisor(self) -> int:
            """The largest number known to divide it."""

    def __add__(self, other: AffineExpr | int) -> AffineExpr:
        other = as_expr(other)
        return _simplify_sum(self, other) or AffineBinary("+", *_ordered(self, other))

    def __mul__(self, other: AffineExpr | int) -> AffineExpr:
        other = as_expr(other)
        return _simplify_product(self, other) or AffineBinary("*", *_ordered(self, other))

    def __floordiv__(self, other: AffineExpr | int) -> AffineExpr:
        return _divide("floordiv", self, as_expr(other))

    def ceildiv(self, other: AffineExpr | int) -> AffineExpr:
        return _divide("ceildiv", self, as_expr(other))

    def __mod__(self, other: AffineExpr | int) -> AffineExpr:
        return _modulo(self, as_expr(other))

    def __neg__(self) -> AffineExpr:
        return self * -1

    def __sub__(self, other: AffineExpr | int) -> AffineExpr:
        return self + -as_expr(other)

    def __radd__(self, other: int) -> AffineExpr:
        return self + other

    def __rmul__(self, other: int) -> AffineExpr:
        return self * other

    def __rsub__(self, other: int) -> AffineExpr:
        return -self + other

    def walk(self) -> Iterator[AffineExpr]:
        """Each distinct subexpression, operands first and left to right."""
        seen: set[AffineExpr] = set()
        pending: list[AffineExpr] = [self]
        while pending:
            expr = pending[-1]
            if isinstance(expr, AffineBinary) and not (expr.lhs in seen and expr.rhs in seen):
                pending.append(expr.rhs if expr.lhs in seen else expr.lhs)
            else:
                seen.add(pending.pop())
                yield expr

    def reduce(self, leaf: Callable[[AffineExpr], T], combine: Callable[[str, T, T], T]) -> T:
        """Fold the tree from its leaves, with no recursion. `combine` takes the operator first."""
        done: dict[AffineExpr, T] = {}
        for expr in self.walk():
            if isinstance(expr, AffineBinary):
                done[expr] = combine(expr.kind, done[expr.lhs], done[expr.rhs])
            else:
                done[expr] = leaf(expr)
        return done[self]

    def substitute(
        self, dims: Sequence[AffineExpr | int] = (), symbols: Sequence[AffineExpr | int] = ()
    ) -> AffineExpr:
        """Replace the leading dimensions and symbols, and simplify what that changes."""
        done: dict[AffineExpr, AffineExpr] = {}
        for expr in self.walk():
            new = expr
            if isinstance(expr, AffineBinary):
                if (done[expr.lhs], done[expr.rhs]) != (expr.lhs, expr.rhs):
                    new = apply_operator(expr.kind, done[expr.lhs], done[expr.rhs])
            elif isinstance(expr, AffineDim) and expr.position < len(dims):
                new = as_expr(dims[expr.position])
            elif isinstance(expr, AffineSymbol) and expr.position < len(symbols):
                new = as_expr(symbols[expr.position])
            done[expr] = new
        return done[self]


class AffineDim(AffineExpr):
    """`d0`, `d1`, ..."""

    position: int
    if not TYPE_CHECKING:
        is_symbolic, divisor = False, 1


class AffineSymbol(AffineExpr):
    """`s0`, `s1`, ..."""

    position: int
    if not TYPE_CHECKING:
        is_symbolic, divisor = True, 1


class AffineConstant(AffineExpr):
    """A 64-bit integer."""

    value: int

    def verify(self) -> None:
        self.__dict__.update(is_symbolic=True, divisor=abs(self.value))


class AffineBinary(AffineExpr):
    """`lhs kind rhs`, as given; `kind` is one of + * floordiv ceildiv mod."""

    kind: str
    lhs: AffineExpr
    rhs: AffineExpr

    def verify(self) -> None:
        left, right = self.lhs.divisor, self.rhs.divisor
        if self.kind == "*":
            divisor = left * right if left * right < 2**63 else 1
        elif self.kind in ("+", "mod"):
            divisor = gcd(left, right)
        else:
            divisor = left // right if _constant(self.rhs) and left % right == 0 else 1
        symbolic = self.lhs.is_symbolic and self.rhs.is_symbolic
        self.__dict__.update(is_symbolic=symbolic, divisor=divisor)


def as_expr(value: AffineExpr | int) -> AffineExpr:
    """An integer as a constant; an expression as it is."""
    return AffineConstant(value) if isinstance(value, int) else value


def apply_operator(kind: str, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    """`lhs kind rhs`, simplified."""
    if kind == "+":
        return lhs + rhs
    if kind == "*":
        return lhs * rhs
    return lhs % rhs if kind == "mod" else _divide(kind, lhs, rhs)


def _constant(expr: AffineExpr) -> int | None:
    return expr.value if isinstance(expr, AffineConstant) else None


def _fitting(value: int) -> AffineExpr | None:
    return AffineConstant(value) if -(2**63) <= value < 2**63 else None


def _with_constant(expr: AffineExpr, kind: str) -> tuple[AffineExpr, int] | None:
    """The two sides of `x kind constant`."""
    if isinstance(expr, AffineBinary) and expr.kind == kind:
        constant = _constant(expr.rhs)
        return None if constant is None else (expr.lhs, constant)
    return None


def _ordered(lhs: Any, rhs: Any) -> tuple[AffineExpr, AffineExpr]:
    if isinstance(lhs, AffineDim | AffineSymbol) and isinstance(rhs, AffineDim | AffineSymbol):
        swap = (lhs.is_symbolic, lhs.position) > (rhs.is_symbolic, rhs.position)
        return (rhs, lhs) if swap else (lhs, rhs)
    return lhs, rhs


def _simplify_sum(lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr | None:
    left, right = _constant(lhs), _constant(rhs)
    if left is not None and right is not None:
        return _fitting(left + right)
    if left is not None or (lhs.is_symbolic and not rhs.is_symbolic):
        return rhs + lhs
    if right == 0:
        return lhs
    offset = _with_constant(lhs, "+")
    if offset and right is not None:
        total = _fitting(offset[1] + right)
        return total and offset[0] + total
    first, first_factor = _with_constant(lhs, "*") or (lhs, 1)
    second, second_factor = _with_constant(rhs, "*") or (rhs, 1)
    if first is second:
        total = _fitting(first_factor + second_factor)
        return total and first * total
    if offset:
        return offset[0] + rhs + offset[1]
    match rhs:
        case AffineBinary(_, AffineBinary("*", quotient, factor), AffineConstant(-1)):
            if rhs.kind == "*" and quotient is AffineBinary("floordiv", lhs, factor):
                return lhs % factor
        case AffineBinary("*", AffineBinary("floordiv", dividend, divisor), factor):
            if dividend is lhs and (_constant(divisor) or 0) > 0 and divisor is -factor:
                return lhs % divisor
            if isinstance(lhs, AffineBinary) and lhs.kind == "+":
                tail = _simplify_sum(lhs.rhs, rhs)
                return tail and lhs.lhs + tail
    return None


def _simplify_product(lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr | None:
    left, right = _constant(lhs), _constant(rhs)
    if left is not None and right is not None:
        return _fitting(left * right)
    if not lhs.is_symbolic and not rhs.is_symbolic:
        return None
    if not rhs.is_symbolic or left is not None:
        return rhs * lhs
    if right in (0, 1):
        return lhs if right else rhs
    scaled = _with_constant(lhs, "*")
    if not scaled:
        return None
    if right is None:
        return scaled[0] * rhs * scaled[1]
    factor = _fitting(scaled[1] * right)
    return factor and scaled[0] * factor


def _divide(kind: str, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    left, right = _constant(lhs), _constant(rhs)
    simplified = None
    if right == 1:
        simplified = lhs
    elif right and left is not None:
        simplified = _fitting(left // right if kind == "floordiv" else -(-left // right))
    elif right and isinstance(lhs, AffineBinary):
        scaled = _with_constant(lhs, "*")
        if scaled and scaled[1] % right == 0:
            simplified = scaled[0] * (scaled[1] // right)
        elif kind == "floordiv" and lhs.kind == "+" and _splits(lhs, right):
            terms = _terms(lhs, right)
            simplified = terms[0] // right
            for term in terms[1:]:
                simplified += term // right
    return simplified or AffineBinary(kind, lhs, rhs)


def _splits(total: AffineBinary, divisor: int) -> bool:
    return total.lhs.divisor % divisor == 0 or total.rhs.divisor % divisor == 0


def _terms(total: AffineExpr, divisor: int) -> list[AffineExpr]:
    """The summands that can be divided one by one; a loop, since sums lean left and grow long."""
    terms = []
    while isinstance(total, AffineBinary) and total.kind == "+" and _splits(total, divisor):
        terms.append(total.rhs)
        total = total.lhs
    return [total, *reversed(terms)]


def _modulo(lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    right = _constant(rhs)
    while right is not None and right >= 1:
        if (left := _constant(lhs)) is not None:
            return AffineConstant(left % right)
        if lhs.divisor % right == 0:
            return AffineConstant(0)
        inner = _with_constant(lhs, "mod")
        if isinstance(lhs, AffineBinary) and lhs.kind == "+" and _splits(lhs, right):
            lhs = lhs.rhs if lhs.lhs.divisor % right == 0 else lhs.lhs
        elif inner and inner[1] >= 1 and inner[1] % right == 0:
            lhs = inner[0]
        else:
            break
    return AffineBinary("mod", lhs, rhs)


def expr_text(expr: AffineExpr, name: Callable[[AffineExpr], str] | None = None) -> str:
    """The text of `expr`. `name` spells dimensions and symbols, where `d0` and `s0` will not do."""
    texts: dict[AffineExpr, str] = {}

    def tight(operand: AffineExpr) -> str:
        return f"({texts[operand]})" if isinstance(operand, AffineBinary) else texts[operand]

    for node in expr.walk():
        match node:
            case AffineConstant(value):
                text = str(value)
            case AffineDim(position) | AffineSymbol(position):
                text = name(node) if name else f"{'ds'[node.is_symbolic]}{position}"
            case AffineBinary("*", lhs, AffineConstant(-1)):
                text = f"-{tight(lhs)}"
            case AffineBinary("+", lhs, AffineBinary("*", term, AffineConstant(-1))):
                is_sum = isinstance(term, AffineBinary) and term.kind == "+"
                text = f"{texts[lhs]} - {tight(term) if is_sum else texts[term]}"
            case AffineBinary("+", lhs, AffineBinary("*", term, AffineConstant(by))) if by < -1:
                text = f"{texts[lhs]} - {tight(term)} * {-by}"
            case AffineBinary("+", lhs, AffineConstant(value)) if value < 0:
                text = f"{texts[lhs]} - {-value}"
            case AffineBinary("+", lhs, rhs):
                text = f"{texts[lhs]} + {texts[rhs]}"
            case AffineBinary(kind, lhs, rhs):
                text = f"{tight(lhs)} {kind} {tight(rhs)}"
        texts[node] = text
    return texts[expr]
