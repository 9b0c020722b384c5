"""Floating-point arithmetic."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from pymlir.dialects.arith import float_math
from pymlir.dialects.arith.attributes import FastMath
from pymlir.dialects.arith.constant import evaluate, uniform
from pymlir.ir import Folded, Type, Value, constant_of
from pymlir.ir.floats import FloatFormat
from pymlir.ods import (
    Commutative,
    Elementwise,
    FloatLike,
    OpValue,
    Pure,
    SameOperandsAndResultType,
    attr,
    operand,
    result,
)


def format_of(type: Type) -> FloatFormat:
    """The layout of a float, or of each element."""
    scalar: Any = getattr(type, "element", type)
    format: FloatFormat = scalar.format
    return format


class FloatUnary(OpValue):
    """An op on one float."""

    traits = [Pure, SameOperandsAndResultType, Elementwise]
    format = "$input (`fastmath` `` $fastmath^)? attr-dict `:` type($output)"

    input: Value = operand(FloatLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(FloatLike)


class NegF(FloatUnary, name="arith.negf"):
    """Flips the sign."""

    def fold(self) -> Folded:
        if isinstance(self.input, NegF):
            return self.input.input
        return evaluate(
            lambda a: float_math.negate(a, format_of(self.type)), self.type, constant_of(self.input)
        )


class FloatBinary(OpValue):
    """An op on two floats of one type."""

    traits = [Pure, SameOperandsAndResultType, Elementwise]
    format = "$lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($output)"

    lhs: Value = operand(FloatLike)
    rhs: Value = operand(FloatLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(FloatLike)

    compute: ClassVar[staticmethod[[int, int, FloatFormat], int | None]]
    identity: ClassVar[float | None] = None
    """The right operand that leaves the left one as it is."""

    def fold(self) -> Folded:
        lhs, rhs = self._operands
        if not (lhs.is_constant or rhs.is_constant):
            return None
        left, right = constant_of(lhs), constant_of(rhs)
        format, bits = format_of(self.type), uniform(right)
        if bits is not None and self.identity is not None:
            if float_math.is_same(bits, self.identity, format):
                return lhs
        return evaluate(lambda a, b: self.compute(a, b, format), self.type, left, right)


class AddF(FloatBinary, name="arith.addf"):
    """The sum."""

    traits = [Commutative]
    compute = staticmethod(float_math.add)
    identity = -0.0


class SubF(FloatBinary, name="arith.subf"):
    """The difference."""

    compute = staticmethod(float_math.subtract)
    identity = 0.0


class MulF(FloatBinary, name="arith.mulf"):
    """The product."""

    traits = [Commutative]
    compute = staticmethod(float_math.multiply)
    identity = 1.0

    def fold(self) -> Folded:
        if self._operands[1].is_constant and {"nnan", "nsz"}.issubset(self.fastmath):
            bits = uniform(constant_of(self.rhs))
            if bits is not None and float_math.exact(bits, format_of(self.type)) == 0:
                return self.rhs
        return super().fold()


class DivF(FloatBinary, name="arith.divf"):
    """The quotient."""

    compute = staticmethod(float_math.divide)
    identity = 1.0


class RemF(FloatBinary, name="arith.remf"):
    """The remainder, with the dividend's sign."""

    compute = staticmethod(float_math.remainder)


class _Extreme(FloatBinary):
    traits = [Commutative]

    def fold(self) -> Folded:
        lhs, rhs = self._operands
        return lhs if lhs is rhs else super().fold()


class MaximumF(_Extreme, name="arith.maximumf"):
    """The greater, where 0 is above -0; NaN if either is."""

    compute = staticmethod(float_math.maximum)
    identity = -math.inf


class MinimumF(_Extreme, name="arith.minimumf"):
    """The lesser, where -0 is below 0; NaN if either is."""

    compute = staticmethod(float_math.minimum)
    identity = math.inf


class MaxNumF(_Extreme, name="arith.maxnumf"):
    """The greater; if one is NaN, the other. Of two zeros it may give either."""

    compute = staticmethod(float_math.max_number)
    identity = math.nan


class MinNumF(_Extreme, name="arith.minnumf"):
    """The lesser; if one is NaN, the other. Of two zeros it may give either."""

    compute = staticmethod(float_math.min_number)
    identity = math.nan
