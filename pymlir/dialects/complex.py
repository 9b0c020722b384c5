"""The complex dialect: arithmetic on complex numbers."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, Self

from pymlir.dialects import arith
from pymlir.dialects.arith import FastMath
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    ComplexType,
    FloatAttr,
    FloatType,
    Folded,
    IntegerType,
    Type,
    Value,
    constant_of,
    i1,
)
from pymlir.ods import (
    AllTypesMatch,
    AnyComplex,
    AttrDef,
    ConstantLike,
    Dialect,
    Elementwise,
    OpValue,
    Pure,
    SameOperandsAndResultType,
    SignlessInteger,
    TypeFrom,
    attr,
    declare_op,
    operand,
    result,
)
from pymlir.rewrite.patterns import canonical
from pymlir.syntax.attribute_parser import AttributeParser
from pymlir.syntax.attribute_printer import AttributePrinter

__all__ = [
    "Abs", "Add", "Angle", "Atan2", "Bitcast", "Conj", "Constant", "Cos", "Create", "Div", "Eq",
    "Exp", "Expm1", "Im", "Log", "Log1p", "Mul", "Neg", "Neq", "NumberAttr", "Pow", "Powi", "Re",
    "Rsqrt", "Sign", "Sin", "Sqrt", "Sub", "Tan", "Tanh", "dialect",
]  # fmt: skip


def _materialize(value: Attribute, type: Type) -> Value | None:
    is_pair = isinstance(value, ArrayAttr) and isinstance(type, ComplexType)
    return Constant(value, type) if is_pair else arith.materialize(value, type)


dialect = Dialect(
    "complex", "Arithmetic on complex numbers.", constant=_materialize, is_lane_wise=True
)

_Complex = AnyComplex.where("of floats", lambda type: isinstance(_part(type), FloatType))
_FLAGS = "(`fastmath` `` $fastmath^)? attr-dict"


def _part(type: Type) -> Type:
    return type.element if isinstance(type, ComplexType) else type


class NumberAttr(AttrDef, name="complex.number"):
    """A complex number: `#complex.number<:f32 1.0, 2.0>`."""

    real: FloatAttr
    imaginary: FloatAttr
    type: Type

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        element = parser.colon_type()
        real = parser.attribute(element)
        parser.expect(",")
        imaginary = parser.attribute(element)
        parser.expect(">")
        if not (isinstance(real, FloatAttr) and isinstance(imaginary, FloatAttr)):
            raise parser.error("expected two floating point values")
        if parser.accept(":"):
            parser.type()
        return cls(real, imaginary, ComplexType(element))

    def print(self, printer: AttributePrinter) -> str:
        parts = ", ".join([printer.untyped(each) for each in (self.real, self.imaginary)])
        return f"<:{printer.type(self.real.type)} {parts}> : {printer.type(self.type)}"


class Constant(OpValue, name="complex.constant"):
    """A complex number: `Constant(1 + 2j, type)`."""

    traits = [ConstantLike, Pure]
    format = "$value attr-dict `:` type($output)"

    value: ArrayAttr = attr(ArrayAttr)
    output = result(AnyComplex)

    def __init__(self, value: builtins.complex | Attribute, type: Type, **keywords: Any) -> None:
        if not isinstance(value, Attribute):
            value = ArrayAttr(
                [FloatAttr.of(each, _part(type)) for each in (value.real, value.imag)]
            )
        self._construct((value,), {"type": type, **keywords})

    def result_names(self) -> Sequence[str]:
        return ["cst"]

    def verify_types(self) -> None:
        if [getattr(each, "type", None) for each in self.value.elements] != [_part(self.type)] * 2:
            raise self.error(f"requires 'value' to be two numbers of type '{_part(self.type)}'")

    def fold(self) -> Folded:
        return self.value


def _number(value: Value) -> builtins.complex | None:
    known: Any = constant_of(value)
    is_pair = isinstance(known, ArrayAttr)
    return builtins.complex(*[each.value for each in known.elements]) if is_pair else None


def _is_zero(value: Value, sign: int) -> bool:
    """Whether both parts are the zero of this sign bit."""
    known: Any = constant_of(value)
    return _number(value) == 0 and all(bool(each.bits) == sign for each in known.elements)


class Create(OpValue, name="complex.create"):
    """The number with these two parts."""

    traits = [Pure, TypeFrom("real", "output", _part), TypeFrom("imaginary", "output", _part)]
    format = "$real `,` $imaginary attr-dict `:` type($output)"

    real: Value = operand(FloatType)
    imaginary: Value = operand(FloatType)
    output = result(_Complex)

    def __init__(self, real: Value, imaginary: Value, **keywords: Any) -> None:
        self._construct((real, imaginary), {"type": ComplexType(real.type), **keywords})

    def fold(self) -> Folded:
        real, imaginary = self.operands
        is_whole = (
            isinstance(real, Re) and isinstance(imaginary, Im) and real.input is imaginary.input
        )
        return real.input if is_whole else None  # type: ignore[attr-defined]


class Unary(OpValue):
    traits = [Pure, Elementwise]
    format = f"$input {_FLAGS} `:` type($input)"

    input: Value = operand(_Complex)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")


class _Function(Unary):
    traits = [SameOperandsAndResultType]

    output = result(_Complex)


class _Involution(_Function):
    def fold(self) -> Folded:
        return self.input.input if type(self.input) is type(self) else None


class _RealFunction(Unary):
    traits = [TypeFrom("output", "input", _part)]

    output = result(FloatType)


class _Part(_RealFunction):
    def fold(self) -> Folded:
        position, known = isinstance(self, Im), constant_of(self.input)
        if isinstance(known, ArrayAttr):
            return known.elements[position]
        return self.input.operands[position] if isinstance(self.input, Create) else None


class Re(_Part, name="complex.re"):
    """The real part."""


class Im(_Part, name="complex.im"):
    """The imaginary part."""


Abs = declare_op(_RealFunction, "complex.abs", "The distance from 0.")
Angle = declare_op(_RealFunction, "complex.angle", "The argument, from -pi to pi.")
Conj = declare_op(_Involution, "complex.conj", "Negates the imaginary part.")
Neg = declare_op(_Involution, "complex.neg", "Negates both parts.")
Cos = declare_op(_Function, "complex.cos", "The cosine.")
Exp = declare_op(_Function, "complex.exp", "e to the power of the operand.")
Expm1 = declare_op(_Function, "complex.expm1", "`exp(z) - 1`, accurate near 0.")
Log = declare_op(_Function, "complex.log", "The principal natural logarithm.")
Log1p = declare_op(_Function, "complex.log1p", "`log(1 + z)`, accurate near 0.")
Rsqrt = declare_op(_Function, "complex.rsqrt", "One over the square root.")
Sign = declare_op(_Function, "complex.sign", "`z / abs(z)`, or 0.")
Sin = declare_op(_Function, "complex.sin", "The sine.")
Sqrt = declare_op(_Function, "complex.sqrt", "The principal square root.")
Tan = declare_op(_Function, "complex.tan", "The tangent.")
Tanh = declare_op(_Function, "complex.tanh", "The hyperbolic tangent.")


class Binary(OpValue):
    traits = [Pure, SameOperandsAndResultType, Elementwise]
    format = f"$lhs `,` $rhs {_FLAGS} `:` type($output)"

    lhs: Value = operand(_Complex)
    rhs: Value = operand(_Complex)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(_Complex)


class Add(Binary, name="complex.add"):
    """The sum."""

    def fold(self) -> Folded:
        return self.lhs if _is_zero(self.rhs, 1) else None


class Sub(Binary, name="complex.sub"):
    """The difference."""

    def fold(self) -> Folded:
        return self.lhs if _is_zero(self.rhs, 0) else None


class _Scaling(Binary):
    def fold(self) -> Folded:
        return self.lhs if _number(self.rhs) == 1 else None


Mul = declare_op(_Scaling, "complex.mul", "The product.")
Div = declare_op(_Scaling, "complex.div", "The quotient.")
Pow = declare_op(Binary, "complex.pow", "The principal value of `lhs` to the power of `rhs`.")
Atan2 = declare_op(Binary, "complex.atan2", "The inverse tangent of `lhs / rhs`, by quadrant.")


class Powi(OpValue, name="complex.powi"):
    """`lhs` to the power of a signed integer."""

    traits = [Pure, Elementwise, AllTypesMatch("lhs", "output")]
    format = f"$lhs `,` $rhs {_FLAGS} `:` type($output) `,` type($rhs)"

    lhs: Value = operand(_Complex)
    rhs: Value = operand(SignlessInteger)
    fastmath: frozenset[str] | str | None = attr(FastMath, default=None)
    output = result(_Complex)


class _Comparison(OpValue):
    traits = [Pure, Elementwise, AllTypesMatch("lhs", "rhs")]
    format = "$lhs `,` $rhs attr-dict `:` type($lhs)"

    lhs: Value = operand(_Complex)
    rhs: Value = operand(_Complex)
    output = result(i1)


Eq = declare_op(_Comparison, "complex.eq", "Whether both parts are equal.")
Neq = declare_op(_Comparison, "complex.neq", "Whether a part differs, or is NaN.")


class Bitcast(OpValue, name="complex.bitcast"):
    """The bits of a complex number as an integer or a float, or the reverse."""

    traits = [Pure]
    format = "$input attr-dict `:` type($input) `to` type($output)"

    input: Value = operand()
    output = result()

    def verify_types(self) -> None:
        types = self.input.type, self.type
        pairs = [each for each in types if isinstance(each, ComplexType)]
        others = [each for each in types if isinstance(each, IntegerType | FloatType)]
        if types[0] is not types[1] and (len(pairs), len(others)) != (1, 1):
            raise self.error("requires a complex type, and an integer or float type")
        if pairs and others and 2 * pairs[0].element.width != others[0].width:  # type: ignore[attr-defined]
            raise self.error("casting bitwidths do not match")

    def fold(self) -> Folded:
        source = self.input.input if isinstance(self.input, Bitcast) else self.input
        return next((each for each in (self.input, source) if each.type is self.type), None)


@canonical
def part_of_negation(op: Re | Im) -> Value | None:
    negation = op.input
    if isinstance(negation, Neg) and isinstance(negation.input, Create):
        return arith.NegF(negation.input.operands[isinstance(op, Im)])
    return None
