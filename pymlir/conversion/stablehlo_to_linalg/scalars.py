"""What each elementwise op makes of one element of each operand."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from pymlir.conversion.stablehlo_to_linalg import special_functions
from pymlir.dialects import arith, math, scf, stablehlo
from pymlir.dialects import complex as complex_
from pymlir.dialects.arith.floating import format_of
from pymlir.ir import FloatType, IntegerType, MLIRError, Operation, Value, element_type, f32
from pymlir.transforms.arith.numbers import (
    Number,
    computed_in,
    make_complex,
    where,
    widened,
)

Function = Callable[..., Number]


def _elementary(real: Callable[..., Value], of_complex: Any = None) -> Function:
    """`of_complex` is an op's class, or a function of numbers."""

    @computed_in(f32)
    def function(x: Number, *others: Number) -> Number:
        if x.is_complex and not isinstance(of_complex, type):
            found: Number = of_complex(x, *others)
            return found
        return x.apply(of_complex if x.is_complex else real, *others)

    return function


exp = _elementary(math.Exp, complex_.Exp)
sqrt = _elementary(math.Sqrt, complex_.Sqrt)
log1p = _elementary(math.Log1p, complex_.Log1p)
sin, cos = _elementary(math.Sin, complex_.Sin), _elementary(math.Cos, complex_.Cos)
atan2 = _elementary(math.Atan2, complex_.Atan2)
_inexact_power = _elementary(math.PowF, complex_.Pow)


def _swapped(z: Number) -> Number:
    return make_complex(z.imag, z.real)


def _roots(z: Number) -> tuple[Number, Number]:
    """`sqrt(1 - z)` and `sqrt(1 + z)`, from which Kahan's formulas keep to the branch cuts."""
    return sqrt(make_complex(1 - z.real, -z.imag)), sqrt(make_complex(1 + z.real, z.imag))


def _asin(z: Number) -> Number:
    a, b = _roots(z)
    real = atan2(z.real, a.real * b.real - a.imag * b.imag)
    return make_complex(real, (a.real * b.imag - a.imag * b.real).apply(math.Asinh))


def _acos(z: Number) -> Number:
    a, b = _roots(z)
    imaginary = (b.real * a.imag - b.imag * a.real).apply(math.Asinh)
    return make_complex(2 * atan2(a.real, b.real), imaginary)


def _acosh(z: Number) -> Number:
    angle = _acos(z)
    return make_complex(abs(angle.imag), angle.real.apply(math.CopySign, z.imag))


def _atanh(z: Number) -> Number:
    twice = log1p(z) - log1p(-z)
    return make_complex(twice.real * 0.5, twice.imag * 0.5)


def _hyperbolic(z: Number, own: Callable[..., Value], other: Callable[..., Value]) -> Number:
    return make_complex(z.real.apply(own) * cos(z.imag), z.real.apply(other) * sin(z.imag))


def _checked_division(a: Number, b: Number, is_remainder: bool) -> Number:
    """As in XLA, `a / 0` is -1 and `a % 0` is `a`; and an overflow wraps around."""
    if a.is_complex and is_remainder:
        raise MLIRError("the remainder of complex numbers is not defined")
    if a.is_float or a.is_complex:
        return (widened(a) % widened(b)).to(a.type) if is_remainder else a / b
    is_zero = is_bad = b.eq(0)
    if not a.is_unsigned:
        is_bad |= a.eq(-(2 ** (a.width - 1))) & b.eq(-1)
    divisor = where(is_bad, 1, b)
    return where(is_zero, a, a % divisor) if is_remainder else where(is_zero, -1, a / divisor)


def _power(base: Number, exponent: Number) -> Number:
    if base.is_float or base.is_complex:
        return _inexact_power(base, exponent)

    def step(_: Value, *carried: Value) -> list[Value]:
        product, square, bits = [Number(each, IntegerType(base.width, "u")) for each in carried]
        product = where((bits & 1).ne(0), product * square, product)
        return [each.value for each in (product, square * square, bits >> 1)]

    start = [base.like(1).value, base.value, exponent.value]
    found = Number(scf.for_(0, base.width, 1, start, step)[0], base.type)
    return found if base.is_unsigned else where((exponent < 0) & abs(base).ne(1), 0, found)


def _sign(x: Number) -> Number:
    if x.is_complex:
        return x.apply(complex_.Sign)
    if x.is_float:
        return where(abs(x) > 0, where(x < 0, -1, x.like(1)), x)
    return x.min(1) if x.is_unsigned else x.min(1).max(-1)


def _shift(kind: Callable[..., Value]) -> Function:
    """A shift by the width or more leaves none of the bits."""
    return lambda x, count: where(count.bits() < x.width, x.apply(kind, count), 0)


def _next_after(x: Number, target: Number) -> Number:
    bits, sign = x.bits(), 1 << x.width - 1
    away = where((x < target).eq(x > 0), bits + 1, bits - 1)
    found = where(x.eq(0), (target.bits() & sign) | 1, away).bitcast(x.type)
    return where(x.ne(x) | target.ne(target), x + target, where(x.eq(target), target, found))


def _multiply_high(a: Number, b: Number) -> Number:
    kind = arith.MulUIExtended if a.is_unsigned else arith.MulSIExtended
    return Number(kind(a.value, b.value).results[1], a.type)


def _reduce_precision(x: Number, exponent_bits: int, fraction_bits: int) -> Number:
    format, bits = format_of(x.type), x.bits()
    if (dropped := format.fraction_bits - fraction_bits) > 0:
        bits = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) & -(1 << dropped)
    if exponent_bits < format.exponent_bits:
        sign, reach = bits & format.sign_bit, (1 << exponent_bits - 1) - 1
        exponent = (bits ^ sign) >> format.fraction_bits
        bits = where(exponent > format.bias + reach, sign | format.infinity(), bits)
        bits = where(exponent <= format.bias - reach, sign, bits)
    return where(x.ne(x), x, bits.bitcast(x.type))


def _nearest_scale(x: Number, type: FloatType) -> Number:
    """A power of two. arith's conversion would drop the sign and the fraction."""
    x = x.to(f32)
    exponent = (x.bits() + (1 << 22)) >> 23
    return where(x > 0, exponent, type.format.nan).to(IntegerType(type.width)).bitcast(type)


def in_total_order(x: Number) -> Number:
    """A number that compares as `x` does under IEEE 754's total order."""
    if not x.is_float:
        return x
    bits = x.bits("")
    return where(bits < 0, bits ^ ((1 << x.width - 1) - 1), bits)


FUNCTIONS: dict[str, Function] = {
    "abs": abs,
    "acos": _elementary(math.Acos, _acos),
    "acosh": _elementary(math.Acosh, _acosh),
    "add": operator.add,
    "and": operator.and_,
    "asin": _elementary(math.Asin, _asin),
    "asinh": _elementary(math.Asinh, lambda z: _swapped(_asin(_swapped(z)))),
    "atan": _elementary(math.Atan, lambda z: _swapped(_atanh(_swapped(z)))),
    "atan2": atan2,
    "atanh": _elementary(math.Atanh, _atanh),
    "bessel_i1e": special_functions.bessel_i1e,
    "cbrt": _elementary(math.Cbrt, lambda z: _inexact_power(z, z.like(1 / 3))),
    "ceil": _elementary(math.Ceil),
    "clamp": lambda low, x, high: x.max(low).min(high),
    "complex": make_complex,
    "conj": Number.conj,
    "cosh": _elementary(math.Cosh, lambda z: _hyperbolic(z, math.Cosh, math.Sinh)),
    "cosine": cos,
    "count_leading_zeros": lambda x: x.apply(math.CtLz),
    "digamma": special_functions.digamma,
    "divide": lambda a, b: _checked_division(a, b, is_remainder=False),
    "erf": _elementary(math.Erf),
    "erf_inv": special_functions.erf_inv,
    "erfc": _elementary(math.Erfc),
    "exponential": exp,
    "exponential_minus_one": _elementary(math.ExpM1, complex_.Expm1),
    "floor": _elementary(math.Floor),
    "imag": lambda z: z.imag,
    "is_finite": lambda x: abs(widened(x)) < inf,
    "is_inf": lambda x: abs(widened(x)).eq(inf),
    "is_neg_inf": lambda x: widened(x).eq(-inf),
    "is_pos_inf": lambda x: widened(x).eq(inf),
    "lgamma": special_functions.lgamma,
    "log": _elementary(math.Log, complex_.Log),
    "log_plus_one": log1p,
    "logistic": computed_in(f32)(lambda x: 1 / (1 + exp(-x))),
    "maximum": Number.max,
    "minimum": Number.min,
    "mulhi": _multiply_high,
    "multiply": operator.mul,
    "negate": operator.neg,
    "next_after": _next_after,
    "not": operator.invert,
    "or": operator.or_,
    "polygamma": special_functions.polygamma,
    "popcnt": lambda x: x.apply(math.CtPop),
    "power": _power,
    "real": lambda z: z.real,
    "remainder": lambda a, b: _checked_division(a, b, is_remainder=True),
    "round_nearest_afz": _elementary(math.Round),
    "round_nearest_even": _elementary(math.RoundEven),
    "rsqrt": _elementary(math.Rsqrt, complex_.Rsqrt),
    "select": where,
    "shift_left": _shift(arith.ShLI),
    "shift_right_arithmetic": lambda x, n: x.apply(arith.ShRSI, n.bits().min(x.width - 1)),
    "shift_right_logical": _shift(arith.ShRUI),
    "sign": _sign,
    "sine": sin,
    "sinh": _elementary(math.Sinh, lambda z: _hyperbolic(z, math.Sinh, math.Cosh)),
    "sqrt": sqrt,
    "square": lambda x: x * x,
    "subtract": operator.sub,
    "tan": _elementary(math.Tan, complex_.Tan),
    "tanh": _elementary(math.Tanh, complex_.Tanh),
    "xor": operator.xor,
    "zeta": special_functions.zeta,
}


def compute(op: Operation, numbers: Sequence[Number]) -> Number:
    """Build an elementwise op's result for these elements."""
    element = element_type(op.results[0].type)
    name = op.name.partition(".")[2].removeprefix("broadcast_")
    if name == "compare":
        comparison: Any = op
        lhs, rhs = (
            map(in_total_order, numbers) if comparison.compare_type == "TOTALORDER" else numbers
        )
        return lhs.compare(comparison.comparison_direction.lower(), rhs)
    match op:
        case stablehlo.Convert() if isinstance(element, FloatType) and not element.format.signed:
            return _nearest_scale(numbers[0], element)
        case stablehlo.Convert():
            return numbers[0].to(element)
        case stablehlo.BitcastConvert():
            return numbers[0].bitcast(element)
        case stablehlo.ReducePrecision():
            return _reduce_precision(numbers[0], op.exponent_bits, op.mantissa_bits)
    return FUNCTIONS[name](*numbers)
