"""Ops that make each element from the elements at the same place."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pymlir.dialects.stablehlo.attributes import ComparisonType, Direction, ResultAccuracy
from pymlir.dialects.stablehlo.base import (
    SIGNATURE,
    Booleans,
    Floats,
    Inexact,
    Integers,
    Tensor,
    TensorOp,
    UnaryOp,
    element_of,
    parse_signature,
    print_signature,
    same_types,
    shape_of,
)
from pymlir.ir import ComplexType, FloatType, IntegerType, TensorType, Type, Value, bit_width, i1
from pymlir.ir.elements import scalar_of
from pymlir.ods import Directive, I32Attr, attr, declare_op, operand, tensor_of
from pymlir.ods.constraints import Constraint
from pymlir.syntax import Parser, Printer

UnaryTypes, BinaryTypes, TernaryTypes = map(same_types, (1, 2, 3))


class ElementwiseOp(TensorOp):
    """Its operands have one shape and element type, from which the result's element follows."""

    yields: ClassVar[staticmethod[[Type], Type] | None] = None

    def result_element(self, given: Type) -> Type:
        return given if self.yields is None else self.yields(given)

    def verify_alike(self, values: Sequence[Value]) -> list[int | None]:
        shape = self.common_shape(*map(shape_of, values))
        wanted = [TensorType(tuple(shape), element_of(values[0]))] * len(values)
        self.require_types([value.type for value in values], wanted, "the operand types")
        return shape

    def verify_types(self) -> None:
        shape = self.verify_alike(self.operands)
        self.require_result(shape, self.result_element(element_of(self.operands[0])))


class Unary(ElementwiseOp):
    format = "$input attr-dict `:` custom<UnaryTypes>(type($input), type($output))"

    input: Value = operand(Tensor)


class Binary(ElementwiseOp):
    format = (
        "$lhs `,` $rhs attr-dict `:` custom<BinaryTypes>(type($lhs), type($rhs), type($output))"
    )

    lhs: Value = operand(Tensor)
    rhs: Value = operand(Tensor)


class _Approximate(Unary):
    result_accuracy: ResultAccuracy | None = attr(ResultAccuracy, default=None)


def declare_rows(
    prefix: str,
    base: type[ElementwiseOp],
    takes: Constraint,
    rows: dict[str, str],
    yields: Callable[[Type], Type] | None = None,
) -> None:
    """Declare ops that differ in their names and summaries alone."""
    for name, summary in rows.items():
        members: dict[str, Any] = {f.name: operand(takes) for f in base.declaration.operands.fields}
        if yields is not None:
            members["yields"] = staticmethod(yields)
        declare_op(base, f"{prefix}{name}", summary, **members)


def boolean(element: Type) -> Type:
    return i1


Numbers = Tensor.where("other than booleans", lambda type: not Booleans.accepts(type))
Counts = Integers.where("other than booleans", lambda type: not Booleans.accepts(type))

BINARY: list[tuple[Constraint, dict[str, str]]] = [
    (Tensor, {
        "add": "The sum; for booleans, or.",
        "multiply": "The product; for booleans, and.",
        "maximum": "The greater; NaN if either is. Complex numbers are ordered by their parts.",
        "minimum": "The lesser; NaN if either is. Complex numbers are ordered by their parts.",
    }),
    (Numbers, {
        "subtract": "The difference.",
        "divide": "The quotient; for integers, rounded towards zero.",
        "remainder": "The remainder, with the dividend's sign.",
        "power": "`lhs` to the power of `rhs`.",
    }),
    (Inexact, {"atan2": "The angle of the point whose y is `lhs` and whose x is `rhs`."}),
    (Integers, {"and": "Bitwise and.", "or": "Bitwise or.", "xor": "Bitwise exclusive or."}),
    (Counts, {
        "shift_left": "Shifts left.",
        "shift_right_arithmetic": "Shifts right, copying the sign.",
        "shift_right_logical": "Shifts right, with zeros.",
    }),
]  # fmt: skip
for _takes, _rows in BINARY:
    declare_rows("stablehlo.", Binary, _takes, _rows)

declare_rows("stablehlo.", _Approximate, Inexact, {
    "cbrt": "The cube root.",
    "cosine": "The cosine.",
    "exponential": "e to the power of the input.",
    "exponential_minus_one": "`exp(x) - 1`, accurate near zero.",
    "log": "The natural logarithm.",
    "log_plus_one": "`log(1 + x)`, accurate near zero.",
    "logistic": "`1 / (1 + exp(-x))`.",
    "rsqrt": "One over the square root.",
    "sine": "The sine.",
    "sqrt": "The square root.",
    "tan": "The tangent.",
    "tanh": "The hyperbolic tangent.",
})  # fmt: skip
declare_rows("stablehlo.", Unary, Floats, {
    "ceil": "Rounds up to a whole number.",
    "floor": "Rounds down to a whole number.",
    "round_nearest_afz": "The nearest whole number; ties away from zero.",
    "round_nearest_even": "The nearest whole number; ties to even.",
})  # fmt: skip
declare_rows("stablehlo.", Unary, Counts, {
    "count_leading_zeros": "The number of zeros above the highest set bit.",
    "popcnt": "The number of set bits.",
})  # fmt: skip
declare_rows("stablehlo.", Unary, Numbers, {
    "negate": "The negative.",
    "sign": "-1, 0 or 1; for a complex number, its direction.",
})  # fmt: skip
declare_rows("stablehlo.", Unary, Integers, {"not": "Flips each bit."})
declare_rows("stablehlo.", Unary, Numbers, {"abs": "The magnitude."}, scalar_of)
declare_rows(
    "stablehlo.",
    Unary,
    Inexact,
    {"real": "The real part.", "imag": "The imaginary part."},
    scalar_of,
)
declare_rows(
    "stablehlo.", Unary, Floats, {"is_finite": "Whether it is no NaN or infinity."}, boolean
)


class Convert(Unary, name="stablehlo.convert"):
    """The nearest value of another type. A float saturates as an integer, and NaN is 0."""

    def result_element(self, given: Type) -> Type:
        return element_of(self)


declare_op(Convert, "stablehlo.uniform_quantize", "Converts to a quantized type.")
declare_op(Convert, "stablehlo.uniform_dequantize", "Converts from a quantized type.")


def _parse_complex(parser: Parser) -> tuple[Type, ...]:
    if signature := parse_signature(parser, 2):
        return signature
    whole = parser.type_of(TensorType)
    part = whole.with_element(scalar_of(whole.element))
    return part, part, whole


def _print_complex(printer: Printer, real: Type, imaginary: Type, whole: TensorType) -> str:
    is_plain = real is imaginary is whole.with_element(scalar_of(whole.element))
    return printer.type(whole) if is_plain else print_signature(printer, (real, imaginary, whole))


ComplexTypes = Directive(_parse_complex, _print_complex)


class Complex(ElementwiseOp, name="stablehlo.complex"):
    """A complex number, from its parts."""

    format = (
        "$lhs `,` $rhs attr-dict `:` custom<ComplexTypes>(type($lhs), type($rhs), type($output))"
    )
    yields = staticmethod(ComplexType)

    lhs: Value = operand(tensor_of(FloatType))
    rhs: Value = operand(tensor_of(FloatType))


class Compare(ElementwiseOp, name="stablehlo.compare"):
    """Compares numbers. With `TOTALORDER`, -NaN < -inf < -0 < 0 < inf < NaN."""

    format = f"$comparison_direction `,` $lhs `,` $rhs (`,` $compare_type^)? {SIGNATURE}"
    yields = staticmethod(boolean)

    lhs: Value = operand(Tensor)
    rhs: Value = operand(Tensor)
    comparison_direction: str = attr(Direction)
    compare_type: str | None = attr(ComparisonType, default=None)


def _parse_select(parser: Parser) -> tuple[Type, ...]:
    if signature := parse_signature(parser, 3):
        return signature
    condition = parser.type()
    parser.expect(",")
    return condition, *[parser.type()] * 3


def _print_select(printer: Printer, *types: Type) -> str:
    return printer.types(types[:2]) if len(set(types[1:])) == 1 else print_signature(printer, types)


SelectTypes = Directive(_parse_select, _print_select)


class Select(ElementwiseOp, name="stablehlo.select"):
    """One of two elements. The condition may be a scalar."""

    format = """
        $pred `,` $on_true `,` $on_false attr-dict `:`
        custom<SelectTypes>(type($pred), type($on_true), type($on_false), type($output))
    """

    pred: Value = operand(Booleans)
    on_true: Value = operand(Tensor)
    on_false: Value = operand(Tensor)

    def verify_types(self) -> None:
        shape = self.verify_alike(self.operands[1:])
        shape = self.common_shape(shape, shape_of(self.pred) or shape)
        self.require_result(shape, element_of(self.on_true))


class Clamp(ElementwiseOp, name="stablehlo.clamp"):
    """`minimum(maximum(input, min), max)`. The bounds may be scalars."""

    format = """
        $min `,` $input `,` $max attr-dict `:`
        custom<TernaryTypes>(type($min), type($input), type($max), type($output))
    """

    min: Value = operand(Tensor)
    input: Value = operand(Tensor)
    max: Value = operand(Tensor)

    def verify_types(self) -> None:
        self.require(len(set(map(element_of, self.operands))) == 1, "one element type")
        bounds = [shape for shape in map(shape_of, (self.min, self.max)) if shape]
        self.require_result(self.common_shape(shape_of(self.input), *bounds))


def _parse_format(parser: Parser) -> tuple[int, int]:
    start, found = parser.position, re.fullmatch(r"e([0-9]{1,9})m([0-9]{1,9})", parser.keyword())
    if found is None:
        raise parser.error("expected a format such as e5m10", start)
    return int(found[1]), int(found[2])


FloatFormat = Directive(
    _parse_format, lambda printer, exponent, fraction: f"e{exponent}m{fraction}"
)


class ReducePrecision(ElementwiseOp, name="stablehlo.reduce_precision"):
    """Rounds to a float format that has so many bits, and keeps the type."""

    format = """
        $input `,` `format` `=` custom<FloatFormat>($exponent_bits, $mantissa_bits) attr-dict `:`
        custom<UnaryTypes>(type($input), type($output))
    """

    input: Value = operand(Floats)
    exponent_bits: int = attr(I32Attr.where("from 1 to 1024", lambda bits: 0 < bits <= 1024))
    mantissa_bits: int = attr(I32Attr.where("from 0 to 1024", lambda bits: 0 <= bits <= 1024))


class BitcastConvert(UnaryOp, name="stablehlo.bitcast_convert"):
    """The same bits as another type. The narrower side has a last dimension for the pieces."""

    format = f"$input {SIGNATURE}"

    def verify_types(self) -> None:
        elements = element_of(self.input), element_of(self)
        self.require(
            all(isinstance(each, IntegerType | FloatType) for each in elements)
            or all(isinstance(each, ComplexType) for each in elements),
            "two real or two complex element types",
        )
        narrow, wide = sorted([self.input, self], key=lambda each: bit_width(element_of(each)))
        pieces, left = divmod(bit_width(element_of(wide)), bit_width(element_of(narrow)) or 1)
        self.require(not left, "one width to divide the other")
        self.common_shape(shape_of(narrow), shape_of(wide) + [pieces] * (pieces > 1))
