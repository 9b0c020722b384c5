"""Lowers complex arithmetic to arith and math on the two parts."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan
from typing import Any, TypeAlias

from pymlir.dialects import arith, complex, math
from pymlir.ir import ComplexType, IntegerType, MLIRError, Operation, Value
from pymlir.rewrite import Pass, Pattern, convert, folded, option

__all__ = ["ConvertComplexToStandard"]


class _Real:
    """A float whose operators build ops."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def like(self, other: _Real | float) -> Value:
        return (
            other.value
            if isinstance(other, _Real)
            else arith.Constant(float(other), self.value.type)
        )

    def __call__(self, function: Callable[..., Value], *others: _Real | float) -> _Real:
        return _Real(function(self.value, *map(self.like, others)))

    def __add__(self, other: _Real | float) -> _Real:
        return self(arith.AddF, other)

    def __sub__(self, other: _Real | float) -> _Real:
        return self(arith.SubF, other)

    def __mul__(self, other: _Real | float) -> _Real:
        return self(arith.MulF, other)

    def __truediv__(self, other: _Real | float) -> _Real:
        return self(arith.DivF, other)

    def __neg__(self) -> _Real:
        return self(arith.NegF)

    def __abs__(self) -> _Real:
        return self(math.AbsF)

    def __lt__(self, other: _Real | float) -> Value:
        return arith.CmpF("olt", self.value, self.like(other))

    def __gt__(self, other: _Real | float) -> Value:
        return arith.CmpF("ogt", self.value, self.like(other))

    def equals(self, other: _Real | float) -> Value:
        return arith.CmpF("oeq", self.value, self.like(other))

    def unless(self, condition: Value, other: _Real | float) -> _Real:
        return _Real(arith.Select(condition, self.like(other), self.value))

    def signed(self, magnitude: _Real | float) -> _Real:
        """The magnitude, with this number's sign."""
        return _Real(math.CopySign(self.like(magnitude), self.value))


Pair: TypeAlias = tuple[_Real, _Real]


def _unless(pair: Pair, condition: Value, real: _Real | float, imaginary: _Real | float) -> Pair:
    return pair[0].unless(condition, real), pair[1].unless(condition, imaginary)


def _is_zero(x: _Real, y: _Real) -> Value:
    return arith.AndI(x.equals(0), y.equals(0))


def _is_infinite(x: _Real, y: _Real) -> Value:
    return arith.OrI(abs(x).equals(inf), abs(y).equals(inf))


def _scaled(x: _Real, y: _Real) -> Pair:
    """The larger magnitude, and the square of the smaller over it."""
    large, small = abs(x)(arith.MaximumF, abs(y)), abs(x)(arith.MinimumF, abs(y))
    ratio, is_infinite = (small / large).unless(large.equals(0), 0), _is_infinite(x, y)
    return _unless((large, ratio * ratio), is_infinite, inf, 0)


def _abs(x: _Real, y: _Real) -> _Real:
    large, square = _scaled(x, y)
    return large * (square + 1)(math.Sqrt)


def _mul(a: _Real, b: _Real, c: _Real, d: _Real) -> Pair:
    return a * c - b * d, a * d + b * c


def _plain_div(a: _Real, b: _Real, c: _Real, d: _Real) -> Pair:
    scale = c * c + d * d
    return (a * c + b * d) / scale, (b * c - a * d) / scale


def _div(a: _Real, b: _Real, c: _Real, d: _Real) -> Pair:
    """Smith's method, with C's results for zero and infinite operands."""
    is_tall = abs(c) < abs(d)
    large, small = _unless((c, d), is_tall, d, -c)
    first, second = _unless((a, b), is_tall, b, -a)
    ratio = small / large
    scale = large + small * ratio
    found = (first + second * ratio) / scale, (second - first * ratio) / scale
    is_lost = arith.AndI(*[arith.CmpF("uno", each.value, each.value) for each in found])

    def unit(part: _Real) -> _Real:
        return part.signed(_Real(part.like(0)).unless(abs(part).equals(inf), 1))

    growing, shrinking = _mul(unit(a), unit(b), c, -d), _mul(a, b, unit(c), -unit(d))
    mended = _unless(found, _is_infinite(c, d), shrinking[0] * 0, shrinking[1] * 0)
    is_growing = arith.AndI(_is_infinite(a, b), _abs(c, d) < inf)
    mended = _unless(mended, is_growing, growing[0] * inf, growing[1] * inf)
    mended = _unless(mended, _is_zero(c, d), c.signed(inf) * a, c.signed(inf) * b)
    return _unless(found, is_lost, *mended)


def _exp(x: _Real, y: _Real) -> Pair:
    # Where e^x overflows, its product with a sine may not.
    whole, half = x(math.Exp), (x * 0.5)(math.Exp)
    real, imaginary = [
        (whole * each).unless(whole.equals(inf), half * each * half)
        for each in (y(math.Cos), y(math.Sin))
    ]
    return _unless(
        (real, imaginary.unless(y.equals(0), y)),
        arith.AndI(x.equals(-inf), abs(y).equals(inf)),
        0,
        0,
    )


def _expm1(x: _Real, y: _Real) -> Pair:
    half = (y * 0.5)(math.Sin)
    real = x(math.ExpM1) * y(math.Cos) - half * half * 2
    return real, (x(math.Exp) * y(math.Sin)).unless(y.equals(0), y)


def _log(x: _Real, y: _Real) -> Pair:
    large, square = _scaled(x, y)
    return large(math.Log) + square(math.Log1p) * 0.5, y(math.Atan2, x)


def _log1p(x: _Real, y: _Real) -> Pair:
    real, imaginary = _log(x + 1, y)
    near = (x * (x + 2) + y * y)(math.Log1p) * 0.5
    return real.unless(abs(x) + abs(y) < 0.5, near), imaginary


def _sqrt(x: _Real, y: _Real) -> Pair:
    large, square = _scaled(x, y)
    share = (abs(x) / large).unless(abs(x).equals(inf), 1)
    root = large(math.Sqrt) * ((share + (square + 1)(math.Sqrt)) * 0.5)(math.Sqrt)
    other = abs(y) / (root * 2)
    real, imaginary = _unless((root, other), x < 0, other, root)
    found = _unless((real, y.signed(imaginary)), _is_zero(x, y), 0, y)
    return _unless(found, abs(y).equals(inf), inf, y)


def _rsqrt(x: _Real, y: _Real) -> Pair:
    (real, imaginary), size = _sqrt(x, y), _abs(x, y)
    found = _unless((real / size, -imaginary / size), _is_infinite(x, y), 0, (-y).signed(0))
    return _unless(found, _is_zero(x, y), inf, nan)


def _sin(x: _Real, y: _Real) -> Pair:
    return (x(math.Sin) * y(math.Cosh)).unless(x.equals(0), x), x(math.Cos) * y(math.Sinh)


def _cos(x: _Real, y: _Real) -> Pair:
    return x(math.Cos) * y(math.Cosh), -(x(math.Sin) * y(math.Sinh)).unless(x.equals(0), x)


def _tanh(x: _Real, y: _Real) -> Pair:
    """Kahan's form. Far from the imaginary axis, its squares would overflow."""
    tangent, sine = y(math.Tan), x(math.Sinh)
    secant = tangent * tangent + 1
    scale = secant * sine * sine + 1
    found = secant * (sine * sine + 1)(math.Sqrt) * sine / scale, tangent / scale
    tail = y(math.Sin) * y(math.Cos) * 4 * (abs(x) * -2)(math.Exp)
    return _unless(found, abs(x) > 20, x.signed(1), tail)


def _tan(x: _Real, y: _Real) -> Pair:
    real, imaginary = _tanh(-y, x)
    return imaginary, -real


def _sign(x: _Real, y: _Real) -> Pair:
    size = _abs(x, y)
    return _unless((x / size, y / size), _is_zero(x, y), x, y)


def _pow(a: _Real, b: _Real, c: _Real, d: _Real) -> Pair:
    size, angle = _abs(a, b), b(math.Atan2, a)
    length = size(math.PowF, c) * (-d * angle)(math.Exp)
    turn = c * angle + (d * size(math.Log)).unless(d.equals(0), 0)
    found = length * turn(math.Cos), (length * turn(math.Sin)).unless(turn.equals(0), 0)
    found = _unless(found, arith.AndI(size.equals(0), c > 0), 0, 0)
    return _unless(found, arith.OrI(_is_zero(c, d), _is_zero(a - 1, b)), 1, 0)


def _atan2(a: _Real, b: _Real, c: _Real, d: _Real) -> Pair:
    """`-i log((w + i z) / sqrt(z^2 + w^2))`, of z and w."""
    first, second = _mul(a, b, a, b), _mul(c, d, c, d)
    real, imaginary = _log(*_div(c - b, d + a, *_sqrt(first[0] + second[0], first[1] + second[1])))
    return imaginary, -real


_FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": _abs,
    "add": lambda a, b, c, d: (a + c, b + d),
    "angle": lambda x, y: y(math.Atan2, x),
    "atan2": _atan2,
    "conj": lambda x, y: (x, -y),
    "cos": _cos,
    "div": _div,
    "eq": lambda a, b, c, d: _Real(arith.AndI(a.equals(c), b.equals(d))),
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "mul": _mul,
    "neg": lambda x, y: (-x, -y),
    "neq": lambda a, b, c, d: _Real(
        arith.OrI(arith.CmpF("une", a.value, c.value), arith.CmpF("une", b.value, d.value))
    ),
    "pow": _pow,
    "powi": lambda a, b, n: _pow(
        a, b, _Real(arith.SIToFP(n.value, type=a.value.type)), _Real(a.like(0))
    ),
    "rsqrt": _rsqrt,
    "sign": _sign,
    "sin": _sin,
    "sqrt": _sqrt,
    "sub": lambda a, b, c, d: (a - c, b - d),
    "tan": _tan,
    "tanh": _tanh,
}


def _parts(value: Value) -> list[Value]:
    if not isinstance(value.type, ComplexType):
        return [value]
    return [folded(complex.Re(value)), folded(complex.Im(value))]


def _as(value: Value, type: Any) -> Value:
    return value if value.type is type else arith.Bitcast(value, type=type)


def lower_bitcast(op: complex.Bitcast) -> Value:
    """The real part is the low half, as in memory."""
    if op.input.type is op.type:
        return op.input
    part: Any = (op.type if isinstance(op.type, ComplexType) else op.input.type).element  # type: ignore[attr-defined]
    half, whole = IntegerType(part.width), IntegerType(2 * part.width)
    shift = arith.Constant(part.width, whole)
    if isinstance(op.type, ComplexType):
        bits = _as(op.input, whole)
        low, high = [
            _as(arith.TruncI(each, type=half), part) for each in (bits, arith.ShRUI(bits, shift))
        ]
        return complex.Create(low, high)
    low, high = [arith.ExtUI(_as(each, half), type=whole) for each in _parts(op.input)]
    return _as(arith.OrI(low, arith.ShLI(high, shift)), op.type)


def patterns(plain_division: bool = False) -> list[Pattern]:
    """They leave `complex.create`, `complex.re`, `complex.im` and constants."""
    formulas = {**_FORMULAS, "div": _plain_div} if plain_division else _FORMULAS

    def lower_function(op: Operation) -> Value:
        parts = [_Real(part) for each in op.operands for part in _parts(each)]
        found = formulas[op.name.partition(".")[2]](*parts)
        return (
            found.value
            if isinstance(found, _Real)
            else complex.Create(found[0].value, found[1].value)
        )

    roots = [complex.dialect.ops[f"complex.{name}"] for name in formulas]
    return [Pattern(lower_function, roots), Pattern(lower_bitcast)]


class ComplexRangePass(Pass):
    complex_range: str = option(
        default="improved", help="improved division avoids overflow; basic and none do not"
    )

    def formulas(self) -> list[Pattern]:
        if self.complex_range not in ("improved", "basic", "none"):
            raise MLIRError(f"complex-range is improved, basic or none, not '{self.complex_range}'")
        return patterns(self.complex_range != "improved")


class ConvertComplexToStandard(ComplexRangePass, name="convert-complex-to-standard"):
    """Lower complex arithmetic to arith and math on the real and imaginary parts."""

    def run(self, root: Operation) -> None:
        convert(root, self.formulas())
