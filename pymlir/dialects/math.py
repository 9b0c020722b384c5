"""The math dialect: elementary functions and bit counts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from pymlir.dialects.arith import FastMath, float_math, materialize
from pymlir.dialects.arith.constant import evaluate
from pymlir.dialects.arith.floating import FloatBinary, FloatUnary, format_of
from pymlir.dialects.arith.integer import IntegerBinary, bool_like, width_of
from pymlir.ir import Folded, Value, constant_of
from pymlir.ir.floats import FORMATS, FloatFormat
from pymlir.ir.integers import signed, unsigned
from pymlir.ods import (
    AllTypesMatch,
    BoolLike,
    Dialect,
    Elementwise,
    FloatLike,
    Op,
    OpValue,
    Pure,
    SameOperandsAndResultShape,
    SameOperandsAndResultType,
    SignlessIntegerOrIndexLike,
    TypeFrom,
    attr,
    declare_op,
    operand,
    result,
)

__all__ = [
    "AbsF", "AbsI", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atan2", "Atanh", "Cbrt", "Ceil",
    "ClampF", "CopySign", "Cos", "Cosh", "CtLz", "CtPop", "CtTz", "Erf", "Erfc", "Exp", "Exp2",
    "ExpM1", "FPowI", "Floor", "Fma", "IPowI", "IsFinite", "IsInf", "IsNaN", "IsNormal", "Log",
    "Log1p", "Log2", "Log10", "PowF", "Round", "RoundEven", "Rsqrt", "Sin", "SinCos", "Sinh",
    "Sqrt", "Tan", "Tanh", "Trunc", "dialect",
]  # fmt: skip

dialect = Dialect(
    "math", "Elementary functions and bit counts.", constant=materialize, is_lane_wise=True
)

_Compute = Callable[..., int | None]


def _through_doubles(function: Callable[..., float]) -> _Compute:
    """Fold f32 and f64 with the host's function. Outside its domain the op is left to run."""

    def compute(*arguments: Any) -> int | None:
        *operands, format = arguments
        if format not in (FORMATS["f32"], FORMATS["f64"]):
            return None
        try:
            return float_math.nearest(function(*map(format.decode, operands)), format)
        except (ValueError, OverflowError):
            return None

    return compute


def _rounding(to_integer: Callable[[Any], int]) -> _Compute:
    def compute(bits: int, format: FloatFormat) -> int | None:
        if not format.is_finite(bits):
            return bits
        whole = to_integer(float_math.exact(bits, format))
        return format.round(bool(bits & format.sign_bit), abs(whole))

    return compute


def _half_away(number: Any) -> int:
    whole = math.trunc(abs(number))
    return int(whole + (abs(number) - whole >= 0.5))


class _Function(FloatUnary):
    compute: ClassVar[_Compute | None] = None

    def fold(self) -> Folded:
        compute, constant = type(self).compute, constant_of(self.input)
        if compute is None or constant is None:
            return None
        return evaluate(lambda bits: compute(bits, format_of(self.type)), self.type, constant)


def _row(base: Any, title: str, summary: str, compute: _Compute | None) -> Any:
    members = {"compute": staticmethod(compute)} if compute else {}
    made = declare_op(base, f"math.{title.lower()}", summary, **members)
    made.__name__ = made.__qualname__ = title
    return made


def _function(title: str, summary: str, compute: _Compute | None = None) -> type[FloatUnary]:
    """Without `compute`, the op folds by Python's function of the same name."""
    compute = compute or _through_doubles(getattr(math, title.lower()))
    made: type[FloatUnary] = _row(_Function, title, summary, compute)
    return made


def _magnitude(bits: int, format: FloatFormat) -> int:
    return bits if format.specials == "zero" and format.is_nan(bits) else bits & ~format.sign_bit


AbsF = _function("AbsF", "Clears the sign.", _magnitude)
Acos = _function("Acos", "The inverse cosine.")
Acosh = _function("Acosh", "The inverse hyperbolic cosine.")
Asin = _function("Asin", "The inverse sine.")
Asinh = _function("Asinh", "The inverse hyperbolic sine.")
Atan = _function("Atan", "The inverse tangent.")
Atanh = _function("Atanh", "The inverse hyperbolic tangent.")
Cos = _function("Cos", "The cosine.")
Cosh = _function("Cosh", "The hyperbolic cosine.")
Erf = _function("Erf", "The error function.")
Erfc = _function("Erfc", "One minus the error function, without cancellation.")
Exp = _function("Exp", "e to the power of the input.")
Exp2 = _function("Exp2", "Two to the power of the input.")
ExpM1 = _function("ExpM1", "`exp(x) - 1`, accurate near zero.")
Log = _function("Log", "The natural logarithm.")
Log10 = _function("Log10", "The logarithm to base ten.")
Log1p = _function("Log1p", "`log(1 + x)`, accurate near zero.")
Log2 = _function("Log2", "The logarithm to base two.")
Sin = _function("Sin", "The sine.")
Sinh = _function("Sinh", "The hyperbolic sine.")
Sqrt = _function("Sqrt", "The square root.")
Tan = _function("Tan", "The tangent.")
Tanh = _function("Tanh", "The hyperbolic tangent.")
Ceil = _function("Ceil", "Rounds up to a whole number.", _rounding(math.ceil))
Floor = _function("Floor", "Rounds down to a whole number.", _rounding(math.floor))
Trunc = _function("Trunc", "Rounds towards zero to a whole number.", _rounding(math.trunc))
Round = _function("Round", "The nearest whole number; ties away from 0.", _rounding(_half_away))
RoundEven = _function("RoundEven", "The nearest whole number; ties to even.", _rounding(round))


class Cbrt(FloatUnary, name="math.cbrt"):
    """The cube root."""


class Rsqrt(FloatUnary, name="math.rsqrt"):
    """One over the square root."""


class Atan2(FloatBinary, name="math.atan2"):
    """The angle of the point whose y is `lhs` and whose x is `rhs`."""

    compute = staticmethod(_through_doubles(math.atan2))


class PowF(FloatBinary, name="math.powf"):
    """`lhs` to the power of `rhs`."""

    compute = staticmethod(_through_doubles(math.pow))


def _copy_sign(magnitude: int, sign: int, format: FloatFormat) -> int | None:
    differ = (magnitude ^ sign) & format.sign_bit
    return float_math.negate(magnitude, format) if differ else magnitude


class CopySign(FloatBinary, name="math.copysign"):
    """The magnitude of `lhs`, with the sign of `rhs`."""

    compute = staticmethod(_copy_sign)


class Fma(OpValue, name="math.fma"):
    """`a * b + c`, rounded once."""

    traits = [Pure, SameOperandsAndResultType, Elementwise]
    format = "$a `,` $b `,` $c (`fastmath` `` $fastmath^)? attr-dict `:` type($output)"

    a: Value = operand(FloatLike)
    b: Value = operand(FloatLike)
    c: Value = operand(FloatLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(FloatLike)


class ClampF(OpValue, name="math.clampf"):
    """The input, held between two bounds. Poison if they are out of order."""

    traits = [Pure, SameOperandsAndResultType, Elementwise]
    format = """
        $input `to` ` ` `[` $low `,` $high `]` (`fastmath` `` $fastmath^)?
        attr-dict `:` type($output)
    """

    input: Value = operand(FloatLike)
    low: Value = operand(FloatLike)
    high: Value = operand(FloatLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(FloatLike)


class FPowI(OpValue, name="math.fpowi"):
    """A float to the power of a signed integer."""

    traits = [Pure, SameOperandsAndResultShape, AllTypesMatch("lhs", "output"), Elementwise]
    format = "$lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($lhs) `,` type($rhs)"

    lhs: Value = operand(FloatLike)
    rhs: Value = operand(SignlessIntegerOrIndexLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(FloatLike)


class SinCos(Op, name="math.sincos"):
    """The sine and the cosine."""

    traits = [Pure, AllTypesMatch("input", "sin", "cos"), Elementwise]
    format = "$input (`fastmath` `` $fastmath^)? attr-dict `:` type($input)"

    input: Value = operand(FloatLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    sin = result(FloatLike)
    cos = result(FloatLike)


class FloatTest(OpValue):
    """An op that tells whether a float is of some kind."""

    traits = [Pure, TypeFrom("output", "input", bool_like), Elementwise]
    format = "$input attr-dict `:` type($input)"

    input: Value = operand(FloatLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(BoolLike)

    compute: ClassVar[staticmethod[[FloatFormat, int], bool]]

    def fold(self) -> Folded:
        format, constant = format_of(self.input.type), constant_of(self.input)
        return evaluate(lambda bits: self.compute(format, bits), self.type, constant)


def _is_infinite(format: FloatFormat, bits: int) -> bool:
    return not format.is_finite(bits) and not format.is_nan(bits)


def _is_normal(format: FloatFormat, bits: int) -> bool:
    return format.is_finite(bits) and format.decompose(bits)[1] >> format.fraction_bits == 1


IsFinite: type[FloatTest] = _row(
    FloatTest, "IsFinite", "Whether a float is neither infinite nor NaN.", FloatFormat.is_finite
)
IsInf: type[FloatTest] = _row(FloatTest, "IsInf", "Whether a float is infinite.", _is_infinite)
IsNaN: type[FloatTest] = _row(FloatTest, "IsNaN", "Whether a float is NaN.", FloatFormat.is_nan)
IsNormal: type[FloatTest] = _row(
    FloatTest, "IsNormal", "Whether a float is finite, and neither zero nor subnormal.", _is_normal
)


class IntegerUnary(OpValue):
    """An op on one integer."""

    traits = [Pure, SameOperandsAndResultType, Elementwise]
    format = "$input attr-dict `:` type($output)"

    input: Value = operand(SignlessIntegerOrIndexLike)
    output = result(SignlessIntegerOrIndexLike)

    compute: ClassVar[staticmethod[[int, int], int]]

    def fold(self) -> Folded:
        width, constant = width_of(self.type), constant_of(self.input)
        return evaluate(lambda a: self.compute(unsigned(a, width), width), self.type, constant)


class AbsI(IntegerUnary, name="math.absi"):
    """The magnitude of a signed integer. The most negative one stays as it is."""

    compute = staticmethod(lambda a, width: abs(signed(a, width)))


class CtLz(IntegerUnary, name="math.ctlz"):
    """The number of zeros above the highest set bit; for zero, the width."""

    compute = staticmethod(lambda a, width: width - a.bit_length())


class CtTz(IntegerUnary, name="math.cttz"):
    """The number of zeros below the lowest set bit; for zero, the width."""

    compute = staticmethod(lambda a, width: (a & -a).bit_length() - 1 if a else width)


class CtPop(IntegerUnary, name="math.ctpop"):
    """The number of set bits."""

    compute = staticmethod(lambda a, width: a.bit_count())


_WIDEST_POWER = 4096
"""The time that a power takes grows with the cube of the width."""


def _integer_power(base: int, power: int, width: int) -> int | None:
    base, power = signed(base, width), signed(power, width)
    if power >= 0:
        return pow(base, power, 1 << width) if width <= _WIDEST_POWER else None
    return None if base == 0 else pow(base, power & 1) if abs(base) == 1 else 0


class IPowI(IntegerBinary, name="math.ipowi"):
    """A signed integer to the power of another. Negative powers round towards zero."""

    traits = [Pure]
    compute = staticmethod(_integer_power)
