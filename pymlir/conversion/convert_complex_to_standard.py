"""Lowers complex arithmetic to arith and math on the two parts."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan
from typing import Any, TypeAlias

from pymlir.dialects import arith, complex, math
from pymlir.ir import ComplexType, IntegerType, MLIRError, Operation, Value
from pymlir.rewrite import Pass, Pattern, convert, folded, option
from pymlir.transforms.arith.numbers import Number, Operand, where

__all__ = ["ConvertComplexToStandard"]


Pair: TypeAlias = tuple[Number, Number]


def _unless(pair: Pair, condition: Number, real: Operand, imaginary: Operand) -> Pair:
    return where(condition, real, pair[0]), where(condition, imaginary, pair[1])


def _with_sign(magnitude: Operand, sign: Number) -> Number:
    return sign.like(magnitude).apply(math.CopySign, sign)


def _is_zero(x: Number, y: Number) -> Number:
    return x.eq(0) & y.eq(0)


def _is_infinite(x: Number, y: Number) -> Number:
    return abs(x).eq(inf) | abs(y).eq(inf)


def _scaled(x: Number, y: Number) -> Pair:
    """The larger magnitude, and the square of the smaller over it."""
    large, small = abs(x).max(abs(y)), abs(x).min(abs(y))
    ratio, is_infinite = where(large.eq(0), 0, small / large), _is_infinite(x, y)
    return _unless((large, ratio * ratio), is_infinite, inf, 0)


def _abs(x: Number, y: Number) -> Number:
    large, square = _scaled(x, y)
    return large * (square + 1).apply(math.Sqrt)


def _mul(a: Number, b: Number, c: Number, d: Number) -> Pair:
    return a * c - b * d, a * d + b * c


def _plain_div(a: Number, b: Number, c: Number, d: Number) -> Pair:
    scale = c * c + d * d
    return (a * c + b * d) / scale, (b * c - a * d) / scale


def _div(a: Number, b: Number, c: Number, d: Number) -> Pair:
    """Smith's method, with C's results for zero and infinite operands."""
    is_tall = abs(c) < abs(d)
    large, small = _unless((c, d), is_tall, d, -c)
    first, second = _unless((a, b), is_tall, b, -a)
    ratio = small / large
    scale = large + small * ratio
    found = (first + second * ratio) / scale, (second - first * ratio) / scale
    is_lost = found[0].ne(found[0]) & found[1].ne(found[1])

    def unit(part: Number) -> Number:
        return _with_sign(where(abs(part).eq(inf), 1, part.like(0)), part)

    growing, shrinking = _mul(unit(a), unit(b), c, -d), _mul(a, b, unit(c), -unit(d))
    mended = _unless(found, _is_infinite(c, d), shrinking[0] * 0, shrinking[1] * 0)
    is_growing = _is_infinite(a, b) & (_abs(c, d) < inf)
    mended = _unless(mended, is_growing, growing[0] * inf, growing[1] * inf)
    mended = _unless(mended, _is_zero(c, d), _with_sign(inf, c) * a, _with_sign(inf, c) * b)
    return _unless(found, is_lost, *mended)


def _exp(x: Number, y: Number) -> Pair:
    # Where e^x overflows, its product with a sine may not.
    whole, half = x.apply(math.Exp), (x * 0.5).apply(math.Exp)
    real, imaginary = [
        where(whole.eq(inf), half * each * half, whole * each)
        for each in (y.apply(math.Cos), y.apply(math.Sin))
    ]
    return _unless(
        (real, where(y.eq(0), y, imaginary)),
        (x.eq(-inf) & abs(y).eq(inf)),
        0,
        0,
    )


def _expm1(x: Number, y: Number) -> Pair:
    half = (y * 0.5).apply(math.Sin)
    real = x.apply(math.ExpM1) * y.apply(math.Cos) - half * half * 2
    return real, where(y.eq(0), y, x.apply(math.Exp) * y.apply(math.Sin))


def _log(x: Number, y: Number) -> Pair:
    large, square = _scaled(x, y)
    return large.apply(math.Log) + square.apply(math.Log1p) * 0.5, y.apply(math.Atan2, x)


def _log1p(x: Number, y: Number) -> Pair:
    real, imaginary = _log(x + 1, y)
    near = (x * (x + 2) + y * y).apply(math.Log1p) * 0.5
    return where(abs(x) + abs(y) < 0.5, near, real), imaginary


def _sqrt(x: Number, y: Number) -> Pair:
    large, square = _scaled(x, y)
    share = where(abs(x).eq(inf), 1, abs(x) / large)
    root = large.apply(math.Sqrt) * ((share + (square + 1).apply(math.Sqrt)) * 0.5).apply(math.Sqrt)
    other = abs(y) / (root * 2)
    real, imaginary = _unless((root, other), x < 0, other, root)
    found = _unless((real, _with_sign(imaginary, y)), _is_zero(x, y), 0, y)
    return _unless(found, abs(y).eq(inf), inf, y)


def _rsqrt(x: Number, y: Number) -> Pair:
    (real, imaginary), size = _sqrt(x, y), _abs(x, y)
    found = _unless((real / size, -imaginary / size), _is_infinite(x, y), 0, _with_sign(0, -y))
    return _unless(found, _is_zero(x, y), inf, nan)


def _sin(x: Number, y: Number) -> Pair:
    return where(x.eq(0), x, x.apply(math.Sin) * y.apply(math.Cosh)), x.apply(math.Cos) * y.apply(
        math.Sinh
    )


def _cos(x: Number, y: Number) -> Pair:
    return x.apply(math.Cos) * y.apply(math.Cosh), -where(
        x.eq(0), x, x.apply(math.Sin) * y.apply(math.Sinh)
    )


def _tanh(x: Number, y: Number) -> Pair:
    """Kahan's form. Far from the imaginary axis, its squares would overflow."""
    tangent, sine = y.apply(math.Tan), x.apply(math.Sinh)
    secant = tangent * tangent + 1
    scale = secant * sine * sine + 1
    found = secant * (sine * sine + 1).apply(math.Sqrt) * sine / scale, tangent / scale
    tail = y.apply(math.Sin) * y.apply(math.Cos) * 4 * (abs(x) * -2).apply(math.Exp)
    return _unless(found, abs(x) > 20, _with_sign(1, x), tail)


def _tan(x: Number, y: Number) -> Pair:
    real, imaginary = _tanh(-y, x)
    return imaginary, -real


def _sign(x: Number, y: Number) -> Pair:
    size = _abs(x, y)
    return _unless((x / size, y / size), _is_zero(x, y), x, y)


def _pow(a: Number, b: Number, c: Number, d: Number) -> Pair:
    size, angle = _abs(a, b), b.apply(math.Atan2, a)
    length = size.apply(math.PowF, c) * (-d * angle).apply(math.Exp)
    turn = c * angle + where(d.eq(0), 0, d * size.apply(math.Log))
    found = length * turn.apply(math.Cos), where(turn.eq(0), 0, length * turn.apply(math.Sin))
    found = _unless(found, (size.eq(0) & (c > 0)), 0, 0)
    return _unless(found, (_is_zero(c, d) | _is_zero(a - 1, b)), 1, 0)


def _atan2(a: Number, b: Number, c: Number, d: Number) -> Pair:
    """`-i log((w + i z) / sqrt(z^2 + w^2))`, of z and w."""
    first, second = _mul(a, b, a, b), _mul(c, d, c, d)
    real, imaginary = _log(*_div(c - b, d + a, *_sqrt(first[0] + second[0], first[1] + second[1])))
    return imaginary, -real


_FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": _abs,
    "add": lambda a, b, c, d: (a + c, b + d),
    "angle": lambda x, y: y.apply(math.Atan2, x),
    "atan2": _atan2,
    "conj": lambda x, y: (x, -y),
    "cos": _cos,
    "div": _div,
    "eq": lambda a, b, c, d: a.eq(c) & b.eq(d),
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "mul": _mul,
    "neg": lambda x, y: (-x, -y),
    "neq": lambda a, b, c, d: a.ne(c) | b.ne(d),
    "pow": _pow,
    "powi": lambda a, b, n: _pow(a, b, n.to(a.type), a.like(0)),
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
        parts = [Number(part) for each in op.operands for part in _parts(each)]
        found = formulas[op.name.partition(".")[2]](*parts)
        return (
            found.value
            if isinstance(found, Number)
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


class ConvertComplexToStandard(
    ComplexRangePass, name="convert-complex-to-standard", thread_safe=True
):
    """Lower complex arithmetic to arith and math on the real and imaginary parts."""

    def run(self, root: Operation) -> None:
        convert(root, self.formulas())
