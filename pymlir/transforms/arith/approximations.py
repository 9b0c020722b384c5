"""Elementary functions of f32 vectors as arithmetic, each within 2 units in the last place.

LLVM would call the C library once for each lane. The polynomials are minimax fits, lowest first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, log, nan

from pymlir.dialects import arith, math
from pymlir.ir import Value
from pymlir.transforms.arith.narrow_floats import bits_of

_LN2_HIGH = 0.693359375
_LN2_LOW = log(2) - _LN2_HIGH
_EXP = 1, 1, 0.500000009, 0.166665196, 0.041666209, 0.00836882044, 0.00139503321
_TANH = -0.333332851, 0.133315152, -0.0537451446, 0.0206552184, -0.00572162989
_ERF = 0.12837915, -0.376124943, 0.112818028, -0.026765567, 0.00499098025, -0.00059768938
_LOG_ERFC = (
    0.000178471463, -1.12953325, -0.633309667, -0.108321317, 0.0251462487, -0.00418131016,
    0.00043659026, -2.1280182e-05,
)  # fmt: skip
_SQRT_HALF_BITS = 0x3F3504F3


def _like(x: Value, number: float) -> Value:
    return arith.Constant(number, x.type)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = _like(x, coefficients[-1])
    for each in reversed(coefficients[:-1]):
        total = math.Fma(total, x, _like(x, each))
    return total


def _where(predicate: str, x: Value, limit: float, then: Value, otherwise: Value) -> Value:
    return arith.Select(arith.CmpF(predicate, x, _like(x, limit)), then, otherwise)


def _at_most(x: Value, limit: float) -> Value:
    """A NaN stays."""
    return _where("ogt", x, limit, _like(x, limit), x)


def _exp_of_bounded(x: Value) -> Value:
    shifter = 1.5 * 2**23  # Adding it rounds to a whole number, which the low bits then hold.
    shifted = math.Fma(x, _like(x, 1 / log(2)), _like(x, shifter))
    n = arith.SubF(shifted, _like(x, shifter))
    rest = math.Fma(n, _like(x, -_LN2_LOW), math.Fma(n, _like(x, -_LN2_HIGH), x))
    bits = bits_of(shifted)
    power = arith.SubI(bits, _like(bits, 0x4B400000))
    half = arith.ShRSI(power, _like(bits, 1))
    result = _polynomial(rest, _EXP)
    for part in (half, arith.SubI(power, half)):  # In two steps, to reach the denormals.
        scale = arith.ShLI(arith.AddI(part, _like(bits, 127)), _like(bits, 23))
        result = arith.MulF(result, arith.Bitcast(scale, type=x.type))
    return result


def exp(x: Value) -> Value:
    # An underflow is slow on many processors, and masked scores are full of them.
    vanishes, zero = arith.CmpF("olt", x, _like(x, -104)), _like(x, 0)
    bounded = _at_most(arith.Select(vanishes, zero, x), 89)
    return arith.Select(vanishes, zero, _exp_of_bounded(bounded))


def log_(x: Value) -> Value:
    is_tiny = arith.CmpF("olt", x, _like(x, 2.0**-126))
    bits = bits_of(arith.Select(is_tiny, arith.MulF(x, _like(x, 2.0**23)), x))
    power: Value = arith.ShRSI(arith.SubI(bits, _like(bits, _SQRT_HALF_BITS)), _like(bits, 23))
    near_one = arith.Bitcast(arith.SubI(bits, arith.ShLI(power, _like(bits, 23))), type=x.type)
    power = arith.SubI(power, arith.Select(is_tiny, _like(bits, 23), _like(bits, 0)))
    n, f = arith.SIToFP(power, type=x.type), arith.SubF(near_one, _like(x, 1))
    # With s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2s is f - s f.
    s = arith.DivF(f, arith.AddF(f, _like(x, 2)))
    square = arith.MulF(s, s)
    tail = arith.MulF(square, _polynomial(square, [2 / 3, 2 / 5, 2 / 7, 2 / 9]))
    low = math.Fma(s, arith.SubF(tail, f), math.Fma(n, _like(x, _LN2_LOW), f))
    result: Value = math.Fma(n, _like(x, _LN2_HIGH), low)
    result = _where("oeq", x, 0, _like(x, -inf), _where("oeq", x, inf, x, result))
    return _where("ult", x, 0, _like(x, nan), result)


def tanh(x: Value) -> Value:
    size, square = math.AbsF(x), arith.MulF(x, x)
    small = math.Fma(arith.MulF(size, square), _polynomial(square, _TANH), size)
    grown = _exp_of_bounded(_at_most(arith.AddF(size, size), 20))
    large = arith.SubF(_like(x, 1), arith.DivF(_like(x, 2), arith.AddF(grown, _like(x, 1))))
    return math.CopySign(_where("olt", size, 0.625, small, large), x)


def erf(x: Value) -> Value:
    size = math.AbsF(x)
    small = math.Fma(size, _polynomial(arith.MulF(x, x), _ERF), size)
    large = arith.SubF(_like(x, 1), _exp_of_bounded(_polynomial(_at_most(size, 4), _LOG_ERFC)))
    return math.CopySign(_where("olt", size, 0.93, small, large), x)


APPROXIMATIONS: dict[str, Callable[[Value], Value]] = {
    "math.exp": exp,
    "math.log": log_,
    "math.tanh": tanh,
    "math.erf": erf,
}
