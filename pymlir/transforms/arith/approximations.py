"""Elementary functions of vectors as arithmetic, each within 2 units in the last place.

LLVM would call the C library once for each lane. The polynomials have their lowest terms first.
Those for f32 are minimax fits; `OF_DOUBLES` names the functions that also take f64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import factorial, inf, ldexp, log, nan, pi

from pymlir.dialects import arith, math, vector
from pymlir.dialects.arith.constant import uniform_of
from pymlir.dialects.arith.floating import format_of
from pymlir.ir import Value, element_type, f32, f64
from pymlir.transforms.arith.narrow_floats import bits_of, to_float

_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469057e-4
_EXP = 1, 1, 0.500000009, 0.166665196, 0.041666209, 0.00836882044, 0.00139503321
_TANH = -0.333332851, 0.133315152, -0.0537451446, 0.0206552184, -0.00572162989
_ERF = 0.12837915, -0.376124943, 0.112818028, -0.026765567, 0.00499098025, -0.00059768938
_LOG_ERFC = (
    0.000178471463, -1.12953325, -0.633309667, -0.108321317, 0.0251462487, -0.00418131016,
    0.00043659026, -2.1280182e-05,
)  # fmt: skip
_SCALED_ERFC = (
    0.282088673951, 0.282248469082, 0.245221882486, 0.185335037091, 0.055861055146, 0.0329800697904,
    -0.0179891209586, -0.293868196794, 0.384329683677, -0.192167468725, 0.035959918684,
)  # fmt: skip
"""erfc(x) exp(x x) / t, in t = 2 / (2 + x)."""
_SQRT_HALF_BITS = 0x3F3504F3
_EASY_POWER_BITS = 0xBF800000, 0x3F000000, 0x3F800000, 0x40000000
"""-1, 0.5, 1 and 2, which LLVM itself turns into arithmetic."""
_WIDE_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_TURNS_PER_RADIAN = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820FF2
"""Times 2**205."""


def like(x: Value, number: float) -> Value:
    return arith.Constant(number, x.type)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = like(x, coefficients[-1])
    for each in reversed(coefficients[:-1]):
        total = math.Fma(total, x, like(x, each))
    return total


def where(predicate: str, x: Value, limit: float, then: Value, otherwise: Value) -> Value:
    return arith.Select(arith.CmpF(predicate, x, like(x, limit)), then, otherwise)


def _at_most(x: Value, limit: float) -> Value:
    """A NaN stays."""
    return where("ogt", x, limit, like(x, limit), x)


def _is_double(x: Value) -> bool:
    return element_type(x.type) is f64


def _exp_of_bounded(x: Value) -> Value:
    format = format_of(x.type)
    # Adding it rounds to a whole number, which the low bits then hold.
    shifter = 1.5 * 2**format.fraction_bits
    shifted = math.Fma(x, like(x, 1 / log(2)), like(x, shifter))
    n = arith.SubF(shifted, like(x, shifter))
    rest = math.Fma(n, like(x, -_LN2_LOW), math.Fma(n, like(x, -_LN2_HIGH), x))
    bits = bits_of(shifted)
    power = arith.SubI(bits, like(bits, format.encode(shifter) - 2 * format.bias))
    half = arith.ShRUI(power, like(bits, 1))
    result = polynomial(rest, [1 / factorial(n) for n in range(14)] if _is_double(x) else _EXP)
    for part in (half, arith.SubI(power, half)):  # In two steps, to reach the denormals.
        scale = arith.ShLI(part, like(bits, format.fraction_bits))
        result = arith.MulF(result, arith.Bitcast(scale, type=x.type))
    return result


def exp(x: Value) -> Value:
    least, most = (-746, 710) if _is_double(x) else (-104, 89)
    # An underflow is slow on many processors, and masked scores are full of them.
    vanishes, zero = arith.CmpF("olt", x, like(x, least)), like(x, 0)
    bounded = _at_most(arith.Select(vanishes, zero, x), most)
    return arith.Select(vanishes, zero, _exp_of_bounded(bounded))


def log_(x: Value) -> Value:
    is_tiny = arith.CmpF("olt", x, like(x, 2.0**-126))
    bits = bits_of(arith.Select(is_tiny, arith.MulF(x, like(x, 2.0**23)), x))
    power: Value = arith.ShRSI(arith.SubI(bits, like(bits, _SQRT_HALF_BITS)), like(bits, 23))
    near_one = arith.Bitcast(arith.SubI(bits, arith.ShLI(power, like(bits, 23))), type=x.type)
    power = arith.SubI(power, arith.Select(is_tiny, like(bits, 23), like(bits, 0)))
    n, f = arith.SIToFP(power, type=x.type), arith.SubF(near_one, like(x, 1))
    # With s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2s is f - s f.
    s = arith.DivF(f, arith.AddF(f, like(x, 2)))
    square = arith.MulF(s, s)
    tail = arith.MulF(square, polynomial(square, [2 / 3, 2 / 5, 2 / 7, 2 / 9]))
    low = math.Fma(s, arith.SubF(tail, f), math.Fma(n, like(x, _LN2_LOW), f))
    result: Value = math.Fma(n, like(x, _LN2_HIGH), low)
    result = where("oeq", x, 0, like(x, -inf), where("oeq", x, inf, x, result))
    return where("ult", x, 0, like(x, nan), result)


def _tanh_series(terms: int) -> list[float]:
    """Of (tanh(x) - x) / x^3, in x^2. The derivative of tanh is one less its square."""
    odd = [Fraction(1)]
    for n in range(1, terms + 1):
        odd.append(
            -sum([a * b for a, b in zip(odd, odd[::-1], strict=True)], Fraction()) / (2 * n + 1)
        )
    return list(map(float, odd[1:]))


def tanh(x: Value) -> Value:
    size, square = math.AbsF(x), arith.MulF(x, x)
    series = polynomial(square, _tanh_series(20) if _is_double(x) else _TANH)
    small = math.Fma(arith.MulF(size, square), series, size)
    grown = _exp_of_bounded(_at_most(arith.AddF(size, size), 40))
    large = arith.SubF(like(x, 1), arith.DivF(like(x, 2), arith.AddF(grown, like(x, 1))))
    return math.CopySign(where("olt", size, 0.625, small, large), x)


def erf(x: Value) -> Value:
    size = math.AbsF(x)
    small = math.Fma(size, polynomial(arith.MulF(x, x), _ERF), size)
    large = arith.SubF(like(x, 1), _exp_of_bounded(polynomial(_at_most(size, 4), _LOG_ERFC)))
    return math.CopySign(where("olt", size, 0.93, small, large), x)


def log1p(x: Value) -> Value:
    rounded = arith.AddF(x, like(x, 1))
    kept = arith.SubF(rounded, like(x, 1))
    found = log_(rounded)
    corrected = arith.AddF(found, arith.DivF(arith.SubF(x, kept), rounded))
    return where("oeq", kept, 0, x, where("olt", math.AbsF(found), inf, corrected, found))


def expm1(x: Value) -> Value:
    series = polynomial(x, [1 / factorial(n) for n in range(2, 12)])
    small = math.CopySign(math.Fma(arith.MulF(x, x), series, x), x)
    return where("olt", math.AbsF(x), 1, small, arith.SubF(exp(x), like(x, 1)))


# The rest work in f64, to a little more than the precision of f32.


def _wide_exp(x: Value) -> Value:
    x = where("olt", x, -200, like(x, -200), _at_most(x, 200))
    shifted = math.Fma(x, like(x, 1 / log(2)), shifter := like(x, 1.5 * 2**52 + 1023))
    rest = math.Fma(arith.SubF(shifted, shifter), like(x, -log(2)), x)
    scale = arith.Bitcast(arith.ShLI(bits := bits_of(shifted), like(bits, 52)), type=x.type)
    return arith.MulF(polynomial(rest, [1 / factorial(n) for n in range(9)]), scale)


def _wide_log(x: Value) -> Value:
    """Of a number that is not negative."""
    bits = bits_of(x)
    power = arith.ShRSI(arith.SubI(bits, like(bits, _WIDE_SQRT_HALF_BITS)), like(bits, 52))
    near_one = arith.Bitcast(arith.SubI(bits, arith.ShLI(power, like(bits, 52))), type=x.type)
    s = arith.DivF(arith.SubF(near_one, like(x, 1)), arith.AddF(near_one, like(x, 1)))
    series = arith.MulF(s, polynomial(arith.MulF(s, s), [2 / n for n in range(1, 15, 2)]))
    found = math.Fma(arith.SIToFP(power, type=x.type), like(x, log(2)), series)
    return where("oeq", x, 0, like(x, -inf), where("olt", x, inf, found, x))


def erfc(x: Value) -> Value:
    size = to_float(_at_most(math.AbsF(x), 10.1), f64)
    t = arith.DivF(like(size, 2), arith.AddF(size, like(size, 2)))
    bell = _wide_exp(arith.NegF(arith.MulF(size, size)))
    tail = arith.MulF(arith.MulF(t, polynomial(t, _SCALED_ERFC)), bell)
    return to_float(where("olt", x, 0, arith.SubF(like(tail, 2), tail), tail), f32)


def _fraction(x: Value) -> Value:
    return arith.SubF(x, math.RoundEven(x))


def _turns(x: Value) -> Value:
    """x / 2 pi less the nearest whole number. Each product is exact (Payne and Hanek)."""
    wide = to_float(x, f64)
    total = like(wide, 0)
    for shift in range(174, -1, -29):
        part = ldexp(_TURNS_PER_RADIAN >> shift & (2**29 - 1), shift - 205)
        total = arith.AddF(total, _fraction(arith.MulF(wide, like(wide, part))))
    return _fraction(total)


def _sine_of_turns(t: Value) -> Value:
    """Within a quarter of a turn."""
    series = [(-1) ** (n // 2) * (2 * pi) ** n / factorial(n) for n in range(1, 15, 2)]
    return to_float(arith.MulF(t, polynomial(arith.MulF(t, t), series)), f32)


def sin(x: Value) -> Value:
    size = math.AbsF(t := _turns(x))
    folded = where("ogt", size, 0.25, arith.SubF(like(t, 0.5), size), size)
    return where("oeq", x, 0, x, _sine_of_turns(math.CopySign(folded, t)))


def cos(x: Value) -> Value:
    size = math.AbsF(_turns(x))
    return _sine_of_turns(arith.SubF(like(size, 0.25), size))


def power(x: Value, y: Value) -> Value:
    if uniform_of(y.source if isinstance(y, vector.Broadcast) else y) in _EASY_POWER_BITS:
        return math.PowF(x, y)
    size, one = math.AbsF(x), like(x, 1)
    found = to_float(_wide_exp(arith.MulF(to_float(y, f64), _wide_log(to_float(size, f64)))), f32)
    found = where("oeq", size, 1, where("uno", y, 0, y, one), found)
    is_odd = arith.CmpF("oeq", math.AbsF(_fraction(arith.MulF(y, like(y, 0.5)))), like(y, 0.5))
    found = arith.Select(is_odd, math.CopySign(found, x), found)
    of_negative = where("one", _fraction(y), 0, where("oeq", size, inf, found, like(x, nan)), found)
    found = where("olt", x, 0, of_negative, found)
    return where("oeq", y, 0, one, where("oeq", x, 1, one, found))


APPROXIMATIONS: dict[str, Callable[..., Value]] = {
    "math.log1p": log1p,
    "math.expm1": expm1,
    "math.erfc": erfc,
    "math.sin": sin,
    "math.cos": cos,
    "math.powf": power,
    "math.exp": exp,
    "math.log": log_,
    "math.tanh": tanh,
    "math.erf": erf,
}
OF_DOUBLES = frozenset(["math.exp", "math.tanh"])
