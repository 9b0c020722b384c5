"""The ops that work element by element. Sizes of 1 are broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects.tosa.base import (
    NanMode,
    OneElement,
    RoundingMode,
    Tensor,
    TosaOp,
    of_rank,
    shape_of,
)
from pymlir.ir import Attribute, IntegerType, Value, element_type, i1, i8, i16, i32
from pymlir.ods import (
    AnyAttr,
    BoolAttr,
    Commutative,
    OpValue,
    attr,
    declare_op,
    operand,
    result,
    tensor_of,
)

_Flags = tensor_of(i1, unranked=True)


class Elementwise(TosaOp, OpValue):
    output = result(Tensor)

    @property
    def inputs(self) -> Sequence[Value]:
        """The operands that have an element for each of the result's."""
        return self.operands

    def verify_types(self) -> None:
        shapes = [shape for shape in map(shape_of, self.inputs) if shape is not None]
        if len(set(map(len, shapes))) > 1:
            raise self.error("operands don't have matching ranks")
        joined = []
        for sizes in zip(*shapes, strict=True):
            known = set(sizes) - {1, None}
            if len(known) > 1:
                raise self.error("operands don't have broadcast-compatible shapes")
            joined.append(known.pop() if known else None if None in sizes else 1)
        self.check_shape(self, joined if len(shapes) == len(self.inputs) else None)
        self.verify_elements()

    def verify_elements(self) -> None:
        self.check_elements(*self.inputs, self)


class Unary(Elementwise):
    input1: Value = operand(Tensor)

    @property
    def inputs(self) -> Sequence[Value]:
        return self.operands[:1]


class Binary(Elementwise):
    input1: Value = operand(Tensor)
    input2: Value = operand(Tensor)

    @property
    def inputs(self) -> Sequence[Value]:
        return self.operands[:2]


class _Comparison(Binary):
    output = result(_Flags)

    def verify_elements(self) -> None:
        self.check_elements(*self.operands)


class _Extreme(Binary):
    traits = [Commutative]

    nan_mode: str = attr(NanMode, default="PROPAGATE")


_TABLE: dict[Any, dict[str, str]] = {
    Unary: {
        "abs": "The magnitude.",
        "bitwise_not": "Flips each bit.",
        "ceil": "Rounds up.",
        "clz": "Counts the leading zero bits.",
        "cos": "The cosine.",
        "erf": "The error function.",
        "exp": "e to the power of the operand.",
        "floor": "Rounds down.",
        "identity": "The operand.",
        "log": "The natural logarithm.",
        "logical_not": "The opposite truth value.",
        "reciprocal": "One over the operand.",
        "rsqrt": "One over the square root.",
        "sigmoid": "`1 / (1 + exp(-x))`.",
        "sin": "The sine.",
        "tanh": "The hyperbolic tangent.",
    },
    Binary: {
        "add": "The sum.",
        "bitwise_and": "The bits that both have.",
        "bitwise_or": "The bits that either has.",
        "bitwise_xor": "The bits that just one has.",
        "intdiv": "The quotient, rounded towards zero.",
        "logical_and": "Whether both hold.",
        "logical_left_shift": "Shifts left.",
        "logical_or": "Whether either holds.",
        "logical_right_shift": "Shifts right, with zeros.",
        "logical_xor": "Whether just one holds.",
        "pow": "The first to the power of the second.",
        "sub": "The difference.",
    },
    _Comparison: {
        "equal": "Whether they are equal.",
        "greater": "Whether the first is greater.",
        "greater_equal": "Whether the first is at least the second.",
    },
    _Extreme: {"maximum": "The greater.", "minimum": "The smaller."},
}
for _base, _rows in _TABLE.items():
    for _name, _summary in _rows.items():
        declare_op(_base, f"tosa.{_name}", _summary)


class ArithmeticRightShift(Binary, name="tosa.arithmetic_right_shift"):
    """Shifts right, with the sign. With `round`, adds the last bit that was shifted out."""

    round: bool = attr(BoolAttr)


class Mul(Binary, name="tosa.mul"):
    """The product. That of 32-bit integers is rounded and shifted right by `shift`."""

    shift: Value = operand(OneElement)

    def verify_elements(self) -> None:
        self.check_elements(*self.inputs)
        given, made = element_type(self.input1.type), element_type(self.type)
        if not isinstance(given, IntegerType) or not isinstance(made, IntegerType):
            self.check_elements(self.input1, self)
        elif made.width < given.width:
            raise self.error("needs a result at least as wide as its operands")
        if element_type(self.shift.type) is not i8:
            raise self.error("needs a shift of type 'i8'")


class Negate(Unary, name="tosa.negate"):
    """The negation, between two zero points."""

    input1_zp: Value = operand(OneElement)
    output_zp: Value = operand(OneElement)

    def verify_elements(self) -> None:
        super().verify_elements()
        self.check_zero_point(self.input1_zp, self.input1)
        self.check_zero_point(self.output_zp, self)


class Clamp(Unary, name="tosa.clamp"):
    """The nearest number from `min_val` to `max_val`."""

    min_val: Attribute = attr(AnyAttr)
    max_val: Attribute = attr(AnyAttr)
    nan_mode: str = attr(NanMode, default="PROPAGATE")

    def verify_elements(self) -> None:
        super().verify_elements()
        if any(
            type(getattr(each, "type", None)) is not type(element_type(self.type))
            for each in (self.min_val, self.max_val)
        ):
            raise self.error("needs bounds of the element type")
        low, high = (getattr(each, "value", 0) for each in (self.min_val, self.max_val))
        if not low <= high:
            raise self.error(f"expected min_val <= max_val, but got {low} and {high}")


class Select(Elementwise, name="tosa.select"):
    """The second operand where the first holds, and else the third."""

    input1: Value = operand(_Flags)
    input2: Value = operand(Tensor)
    input3: Value = operand(Tensor)

    def verify_elements(self) -> None:
        self.check_elements(self.input2, self.input3, self)


class _Converting(Unary):
    def verify_elements(self) -> None:
        pass


class Cast(_Converting, name="tosa.cast"):
    """Converts each element. Floats round to the nearest integer, and saturate."""


class Table(_Converting, name="tosa.table"):
    """Looks an i8 up among 256 entries, or interpolates an i16 among 513."""

    table: Value = operand(of_rank(1))


class Rescale(_Converting, name="tosa.rescale"):
    """Scales integers by `multiplier / 2^shift`, between two zero points, and saturates."""

    multiplier: Value = operand(of_rank(1))
    shift: Value = operand(of_rank(1))
    input_zp: Value = operand(OneElement)
    output_zp: Value = operand(OneElement)
    scale32: bool = attr(BoolAttr)
    rounding_mode: str = attr(RoundingMode)
    per_channel: bool = attr(BoolAttr)
    input_unsigned: bool = attr(BoolAttr)
    output_unsigned: bool = attr(BoolAttr)

    def verify_elements(self) -> None:
        sides = (self.input1, self.input_zp), (self, self.output_zp)
        for (data, point), is_unsigned in zip(
            sides, (self.input_unsigned, self.output_unsigned), strict=True
        ):
            element, own = element_type(data.type), element_type(point.type)
            if not isinstance(element, IntegerType) or getattr(own, "width", 0) != element.width:
                raise self.error("needs integers, and zero points as wide as they are")
            self.check_zero_point(point, point, is_unsigned and element.width == 16)
        multiplier, shift = (element_type(each.type) for each in (self.multiplier, self.shift))
        if multiplier is not (i32 if self.scale32 else i16) or shift is not i8:
            raise self.error("needs an 'i8' shift, and an 'i32' multiplier; without scale32, 'i16'")
        channels = (shape_of(self.input1) or [None])[-1] if self.per_channel else 1
        self.check_shape(self.multiplier, [channels])
        self.check_shape(self.shift, [channels])


class ApplyScale(TosaOp, OpValue, name="tosa.apply_scale"):
    """`value * multiplier / 2^shift`, rounded, on scalars."""

    value: Value = operand()
    multiplier: Value = operand()
    shift: Value = operand()
    rounding_mode: str = attr(RoundingMode)
    output = result()
