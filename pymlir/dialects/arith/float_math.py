"""Float arithmetic on bit patterns, rounded once to the format, to nearest with ties to even."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from pymlir.dialects.arith.integer_math import RELATIONS
from pymlir.ir.floats import FloatFormat

Binary = Callable[[int, int, FloatFormat], int | None]


def exact(bits: int, format: FloatFormat) -> Any:
    """The value as a `float`, or as a `Fraction` where a double would not hold it."""
    if format.width <= 64 or not format.is_finite(bits) or not bits & ~format.sign_bit:
        return format.decode(bits)
    from fractions import Fraction

    negative, significand, exponent = format.decompose(bits)
    return (-significand if negative else significand) * Fraction(2) ** exponent


def nearest(value: Any, format: FloatFormat) -> int:
    """The bits nearest to an `int`, `float` or `Fraction`."""
    if isinstance(value, float):
        return format.nan if math.isnan(value) else format.encode(value)
    return format.round(value < 0, *abs(value).as_integer_ratio())


def quiet(nan: int, format: FloatFormat) -> int:
    return nan | format.nan


def negate(bits: int, format: FloatFormat) -> int | None:
    if format.specials == "zero" and not bits & ~format.sign_bit:
        return bits
    return bits ^ format.sign_bit if format.signed else None


def _arithmetic(function: Callable[[Any, Any], Any]) -> Binary:
    # A double has over twice the digits of each narrower format, so rounding twice is harmless.
    def compute(a: int, b: int, format: FloatFormat) -> int | None:
        x, y = exact(a, format), exact(b, format)
        if x != x or y != y:
            return quiet(a if x != x else b, format)
        if isinstance(x, float) != isinstance(y, float):
            # Beside a zero or an infinity, a wide number is passed on or counts only by its sign.
            wide = y if isinstance(x, float) else x
            sign = 1.0 if wide > 0 else -1.0
            answer = function(sign, y) if wide is x else function(x, sign)
            return nearest(abs(wide) * int(answer) if abs(answer) == 1 else answer, format)
        answer = function(x, y)
        if format.specials == "none" and not math.isfinite(answer):
            return None
        return nearest(answer, format) if format.signed or answer > 0 else None

    return compute


def _divide(x: Any, y: Any) -> Any:
    return x / y if y else x * math.copysign(math.inf, y)


def _remainder(x: Any, y: Any) -> Any:
    if not y or abs(x) == math.inf:
        return math.nan
    if isinstance(x, float):
        return math.fmod(x, y)
    rest = abs(x) % abs(y) or 0.0
    return rest if x > 0 else -rest


def _extreme(choose: Callable[..., int], ignores_nan: bool) -> Binary:
    def compute(a: int, b: int, format: FloatFormat) -> int:
        if format.is_nan(a):
            return b if ignores_nan else quiet(a, format)
        if format.is_nan(b):
            return a if ignores_nan else quiet(b, format)
        sign = format.sign_bit
        return choose(a, b, key=lambda bits: ~(bits ^ sign) if bits & sign else bits)

    return compute


add, subtract, multiply = map(_arithmetic, (operator.add, operator.sub, operator.mul))
divide, remainder = _arithmetic(_divide), _arithmetic(_remainder)
maximum, minimum = _extreme(max, ignores_nan=False), _extreme(min, ignores_nan=False)
max_number, min_number = _extreme(max, ignores_nan=True), _extreme(min, ignores_nan=True)


def compare(predicate: str, a: int, b: int, format: FloatFormat) -> bool:
    if predicate in ("true", "false"):
        return predicate == "true"
    if format.is_nan(a) or format.is_nan(b):
        return predicate[0] == "u"
    if predicate in ("ord", "uno"):
        return predicate == "ord"
    return RELATIONS[predicate[1:]](exact(a, format), exact(b, format))


def convert_exactly(bits: int, source: FloatFormat, target: FloatFormat) -> int | None:
    """The same value in another format; None if that does not hold it."""
    converted = source.convert(bits, target)
    same_kind = source.is_nan(bits) == target.is_nan(converted)
    return converted if same_kind and target.convert(converted, source) == bits else None


def is_same(bits: int, number: float, format: FloatFormat) -> bool:
    """Whether the bits are just that number. All NaNs are the same; the two zeros are not."""
    if math.isnan(number):
        return format.is_nan(bits)
    negative = math.copysign(1, number) < 0
    return exact(bits, format) == number and bool(bits & format.sign_bit) == negative


def holds(wide: FloatFormat, narrow: FloatFormat) -> bool:
    """Whether every finite value of `narrow` is also one of `wide`."""
    return wide.exponent_bits >= narrow.exponent_bits and wide.fraction_bits >= narrow.fraction_bits
