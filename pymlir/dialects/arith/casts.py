"""Casts between integer, index and float types."""

from __future__ import annotations

from typing import ClassVar

from pymlir.dialects.arith import float_math
from pymlir.dialects.arith.attributes import FastMath, Overflow, RoundingMode
from pymlir.dialects.arith.constant import evaluate
from pymlir.dialects.arith.floating import format_of
from pymlir.dialects.arith.integer import width_of
from pymlir.ir import (
    FloatType,
    Folded,
    MemRefType,
    TensorType,
    Value,
    constant_of,
    element_type,
    index,
)
from pymlir.ir.integers import signed, unsigned
from pymlir.ods import (
    Elementwise,
    FloatLike,
    OpValue,
    Pure,
    SameOperandsAndResultShape,
    SignlessInteger,
    SignlessIntegerLike,
    SignlessIntegerOrIndex,
    SignlessIntegerOrIndexLike,
    attr,
    memref_of,
    operand,
    result,
)
from pymlir.ods.interfaces import IntegerFunction

_IndexCastable = SignlessIntegerOrIndexLike | memref_of(SignlessIntegerOrIndex)
_Bitcastable = SignlessIntegerLike | FloatLike | memref_of(SignlessInteger, FloatType)


class Cast(OpValue):
    """An op that gives its input in another element type: `ExtF(x, type=f64)`."""

    traits = [Pure, SameOperandsAndResultShape, Elementwise]
    format = "$input attr-dict `:` type($input) `to` type($output)"

    input: Value = operand()
    output = result()

    is_signed: ClassVar[bool] = False

    def is_compatible(self, source: int, target: int) -> bool:
        """Whether the op casts between these widths."""
        return True

    def verify_types(self) -> None:
        source, target = self.input.type, self.type
        agree = isinstance(source, MemRefType) == isinstance(target, MemRefType)
        if isinstance(source, TensorType) and isinstance(target, TensorType):
            agree = source.shape == target.shape and source.encoding is target.encoding
        if not (agree and self.is_compatible(width_of(source), width_of(target))):
            raise self.error(
                f"operand type '{source}' and result type '{target}' are cast incompatible"
            )

    def convert(self, raw: int) -> int | None:
        """The result for one element: an integer, or the bits of a float."""
        return (signed if self.is_signed else unsigned)(raw, width_of(self.input.type))

    def fold(self) -> Folded:
        constant = constant_of(self._operands[0])
        if constant is None or isinstance(self.type, MemRefType):
            return None
        return evaluate(self.convert, self.type, constant)

    def skip_input(self) -> bool:
        """Cast what the input, itself a cast, was made from."""
        assert isinstance(self.input, Cast)
        self.input = self.input.input
        return True


class _IntegerCast(Cast, IntegerFunction):
    input: Value = operand(SignlessIntegerLike)
    output = result(SignlessIntegerLike)


class _Extension(_IntegerCast):
    def is_compatible(self, source: int, target: int) -> bool:
        return source < target

    def fold(self) -> Folded:
        return self.skip_input() if type(self.input) is type(self) else super().fold()


class ExtUI(_Extension, name="arith.extui"):
    """Widens an integer, with zeros."""


class ExtSI(_Extension, name="arith.extsi"):
    """Widens an integer, copying the sign."""

    is_signed = True


class TruncI(_IntegerCast, name="arith.trunci"):
    """Keeps an integer's low bits. `overflow` says when losing the others gives poison."""

    format = "$input (`overflow` `` $overflow^)? attr-dict `:` type($input) `to` type($output)"

    overflow: frozenset[str] | str = attr(Overflow, default="none", name="overflowFlags")

    def is_compatible(self, source: int, target: int) -> bool:
        return source > target

    def fold(self) -> Folded:
        inner = self.input
        if isinstance(inner, _Extension):
            if inner.input.type is self.type:
                return inner.input
            if width_of(inner.input.type) > width_of(self.type):
                if isinstance(inner, ExtUI) and "nsw" in self.overflow:
                    self.overflow = "none"
                return self.skip_input()
        if isinstance(inner, TruncI):
            self.overflow = frozenset(self.overflow) & frozenset(inner.overflow)
            return self.skip_input()
        return super().fold()


class _FloatCast(Cast):
    input: Value = operand(FloatLike)
    output = result(FloatLike)

    def convert(self, raw: int) -> int | None:
        return float_math.convert_exactly(raw, format_of(self.input.type), format_of(self.type))


class ExtF(_FloatCast, name="arith.extf"):
    """Widens a float."""

    format = "$input (`fastmath` `` $fastmath^)? attr-dict `:` type($input) `to` type($output)"

    fastmath: frozenset[str] | str | None = attr(FastMath, default=None)

    def is_compatible(self, source: int, target: int) -> bool:
        return source < target

    def fold(self) -> Folded:
        inner = self.input
        if isinstance(inner, TruncF) and inner.input.type is self.type:
            if all("contract" in (flags or ()) for flags in (self.fastmath, inner.fastmath)):
                return inner.input
        return super().fold()


class TruncF(_FloatCast, name="arith.truncf"):
    """Narrows a float; to the nearest, with ties to even, unless a rounding mode is given."""

    format = """
        $input ($roundingmode^)? (`fastmath` `` $fastmath^)?
        attr-dict `:` type($input) `to` type($output)
    """

    roundingmode: str | None = attr(RoundingMode, default=None)
    fastmath: frozenset[str] | str | None = attr(FastMath, default=None)

    def is_compatible(self, source: int, target: int) -> bool:
        return source > target

    def fold(self) -> Folded:
        inner = self.input
        if isinstance(inner, ExtF):
            source, middle = format_of(inner.input.type), format_of(inner.type)
            if float_math.holds(middle, source):
                if inner.input.type is self.type:
                    return inner.input
                if source.width > width_of(self.type):
                    return self.skip_input()
        return super().fold()


class _Scaling(OpValue):
    traits = [Pure, Elementwise]

    input: Value = operand(FloatLike)
    scale: Value = operand(FloatLike)
    output = result(FloatLike)

    def verify_widths(self, narrow: Value, wide: Value) -> None:
        kinds = [(type(each.type), getattr(each.type, "shape", None)) for each in (narrow, wide)]
        if kinds[0] != kinds[1] or width_of(narrow.type) >= width_of(wide.type):
            raise self.error(f"cannot cast '{self.input.type}' to '{self.type}'")


class ScalingExtF(_Scaling, name="arith.scaling_extf"):
    """Widens a float and multiplies it by a power of two, which is the exponent of `scale`."""

    format = """
        $input `,` $scale (`fastmath` `` $fastmath^)?
        attr-dict `:` type($input) `,` type($scale) `to` type($output)
    """

    fastmath: frozenset[str] | str | None = attr(FastMath, default=None)

    def verify_types(self) -> None:
        self.verify_widths(self.input, self)


class ScalingTruncF(_Scaling, name="arith.scaling_truncf"):
    """Divides a float by a power of two, which is the exponent of `scale`, and narrows it."""

    format = """
        $input `,` $scale ($roundingmode^)? (`fastmath` `` $fastmath^)?
        attr-dict `:` type($input) `,` type($scale) `to` type($output)
    """

    roundingmode: str | None = attr(RoundingMode, default=None)
    fastmath: frozenset[str] | str | None = attr(FastMath, default=None)

    def verify_types(self) -> None:
        self.verify_widths(self, self.input)


class _ToFloat(Cast):
    input: Value = operand(SignlessIntegerLike)
    output = result(FloatLike)

    def convert(self, raw: int) -> int | None:
        return float_math.nearest(super().convert(raw), format_of(self.type))


class UIToFP(_ToFloat, name="arith.uitofp"):
    """The float nearest to an unsigned integer."""


class SIToFP(_ToFloat, name="arith.sitofp"):
    """The float nearest to a signed integer."""

    is_signed = True


class _ToInteger(Cast):
    input: Value = operand(FloatLike)
    output = result(SignlessIntegerLike)

    def convert(self, raw: int) -> int | None:
        format, read = format_of(self.input.type), signed if self.is_signed else unsigned
        if not format.is_finite(raw):
            return None
        whole = int(float_math.exact(raw, format))
        return whole if read(whole, width_of(self.type)) == whole else None


class FPToUI(_ToInteger, name="arith.fptoui"):
    """Rounds a float towards zero, to an unsigned integer. One out of range gives poison."""


class FPToSI(_ToInteger, name="arith.fptosi"):
    """Rounds a float towards zero, to a signed integer. One out of range gives poison."""

    is_signed = True


class _IndexCast(Cast, IntegerFunction):
    input: Value = operand(_IndexCastable)
    output = result(_IndexCastable)

    def is_compatible(self, source: int, target: int) -> bool:
        return (element_type(self.input.type) is index) != (element_type(self.type) is index)


class IndexCast(_IndexCast, name="arith.index_cast"):
    """Casts to or from `index`, truncating or copying the sign."""

    is_signed = True


class IndexCastUI(_IndexCast, name="arith.index_castui"):
    """Casts to or from `index`, truncating or widening with zeros."""


class Bitcast(Cast, name="arith.bitcast"):
    """The same bits, as another type of their width."""

    input: Value = operand(_Bitcastable)
    output = result(_Bitcastable)

    def is_compatible(self, source: int, target: int) -> bool:
        return source == target

    def fold(self) -> Folded:
        return self.input if self.input.type is self.type else super().fold()
