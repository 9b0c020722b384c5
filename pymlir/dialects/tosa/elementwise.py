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
from pymlir.ir import Attribute, Value, element_type, i1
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


class Negate(Unary, name="tosa.negate"):
    """The negation, between two zero points."""

    input1_zp: Value = operand(OneElement)
    output_zp: Value = operand(OneElement)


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


class ApplyScale(TosaOp, OpValue, name="tosa.apply_scale"):
    """`value * multiplier / 2^shift`, rounded, on scalars."""

    value: Value = operand()
    multiplier: Value = operand()
    shift: Value = operand()
    rounding_mode: str = attr(RoundingMode)
    output = result()
