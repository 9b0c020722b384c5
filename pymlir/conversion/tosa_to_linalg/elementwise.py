"""TOSA's elementwise ops, as functions of scalars."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from pymlir.conversion.tosa_to_linalg.common import (
    element_of,
    extreme,
    is_zero,
    saturated,
    scalar_in,
    scaled,
)
from pymlir.dialects import arith, linalg, math, tensor, tosa
from pymlir.ir import FloatType, IntegerType, Value, element_type, f32, i1, i32, i64, index
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, computed_in, where
from pymlir.transforms.linalg import builders


def _applying(kind: Callable[..., Value]) -> Callable[..., Number]:
    return lambda first, *others: first.apply(kind, *others)


def _in_f32(kind: Callable[..., Value]) -> Callable[..., Number]:
    return computed_in(f32)(_applying(kind))


_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "add": operator.add,
    "bitwise_and": operator.and_,
    "bitwise_not": operator.invert,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "ceil": _applying(math.Ceil),
    "clz": _applying(math.CtLz),
    "cos": _in_f32(math.Cos),
    "equal": Number.eq,
    "erf": _in_f32(math.Erf),
    "exp": _in_f32(math.Exp),
    "floor": _applying(math.Floor),
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "intdiv": operator.truediv,
    "log": _in_f32(math.Log),
    "logical_and": operator.and_,
    "logical_left_shift": operator.lshift,
    "logical_not": operator.invert,
    "logical_or": operator.or_,
    "logical_right_shift": _applying(arith.ShRUI),
    "logical_xor": operator.xor,
    "pow": _in_f32(math.PowF),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": _in_f32(math.Rsqrt),
    "select": where,
    "sigmoid": computed_in(f32)(lambda x: 1 / (1 + (-x).apply(math.Exp))),
    "sin": _in_f32(math.Sin),
    "sub": operator.sub,
    "tanh": _in_f32(math.Tanh),
}
_OF_FLOATS = "ceil cos erf exp floor log pow reciprocal rsqrt sigmoid sin tanh".split()
_OF_INTEGERS = "arithmetic", "bitwise", "clz", "intdiv", "logical", "rescale", "table"


def lower_elementwise(op: tosa.Elementwise, *operands: Value) -> Value:
    name, count = op.name.removeprefix("tosa."), len(op.inputs)
    if name == "identity":
        return operands[0]
    element = element_type(op.inputs[0].type)
    if name.startswith(_OF_INTEGERS) if isinstance(element, FloatType) else name in _OF_FLOATS:
        raise op.error(f"cannot be lowered for elements of type '{element}'")
    function = _FUNCTIONS.get(name) or _function_of(op, *operands[count:])

    def compute(*elements: Value) -> Value:
        return function(*map(Number, elements, [each.type for each in op.inputs])).value

    inputs = builders.broadcast_together(operands[:count])
    return builders.elementwise(inputs, compute)


def _function_of(op: Any, *parameters: Value) -> Callable[..., Number]:
    """For the ops that have attributes, or further operands."""
    element = element_of(op)
    match op:
        case tosa.Cast():
            rounds = isinstance(element, IntegerType) and element is not i1
            return lambda x: (x.apply(math.RoundEven) if rounds and x.is_float else x).to(
                element_type(op.type)
            )
        case tosa.Clamp():
            bounds: Any = op.min_val, op.max_val
            low, high = (each.value for each in bounds)
            return lambda x: extreme(
                extreme(x, x.like(low), True, op.nan_mode), x.like(high), False, op.nan_mode
            )
        case tosa.ArithmeticRightShift(round=True):
            return lambda x, n: (x >> n) + where(n > 0, (x >> (n - 1).max(0)) & 1, 0)
        case tosa.ArithmeticRightShift():
            return operator.rshift
        case tosa.Mul() if isinstance(element, FloatType) or is_zero(parameters[0]):
            return lambda a, b: a.to(element) * b.to(element)
        case tosa.Mul():
            return lambda a, b: scaled(a, b, scalar_in(parameters[0])).to(element)
        case tosa.Negate() if isinstance(element, FloatType) or element is i64:
            return operator.neg
        case tosa.Negate():
            first, second = parameters
            return lambda x: saturated(
                scalar_in(first).to(i64) + scalar_in(second).to(i64) - x.to(i64), element
            )
        case tosa.Table():
            return lambda x: _looked_up(x, parameters[0])
        case tosa.Rescale():
            return lambda x: _rescaled(op, x, *parameters)
    return lambda a, b: extreme(a, b, op.name == "tosa.maximum", op.nan_mode)


def _looked_up(x: Number, table: Value) -> Number:
    def entry(position: Number) -> Number:
        return Number(tensor.Extract(table, [position.to(index).value]))

    if x.width == 8:
        return entry(x.to(i32) + 128)
    position = x.to(i32) + 32768
    base, following = (entry((position >> 7) + step).to(i32) for step in (0, 1))
    return (base << 7) + (following - base) * (position & 127)


def _rescaled(
    op: tosa.Rescale, x: Number, multiplier: Value, shift: Value, first: Value, second: Value
) -> Number:
    def wide(number: Number, is_unsigned: bool) -> Number:
        return number.bits("u" if is_unsigned else "").to(i64)

    rank = len(linalg.base.shape_of(op.input1))
    channel = linalg.Index(rank - 1) if op.per_channel and rank else ix.value(0)
    factor, places = (Number(tensor.Extract(each, [channel])) for each in (multiplier, shift))
    value = wide(x, op.input_unsigned) - wide(scalar_in(first), op.input_unsigned)
    value = scaled(value, factor, places, op.scale32 and op.rounding_mode == "DOUBLE_ROUND")
    return saturated(
        value + wide(scalar_in(second), op.output_unsigned), element_of(op), op.output_unsigned
    )


def lower_apply_scale(op: tosa.ApplyScale, *operands: Value) -> Value:
    def compute(value: Value, multiplier: Value, shift: Value) -> Value:
        twice = op.rounding_mode == "DOUBLE_ROUND"
        return (
            scaled(Number(value), Number(multiplier), Number(shift), twice).to(element_of(op)).value
        )

    if isinstance(op.type, IntegerType):
        return compute(*operands)
    if not linalg.base.is_tensor(op):
        raise op.error("cannot be lowered for vectors")
    return builders.elementwise(operands, compute)
