"""What TOSA's lowerings share: their frame, scalars, shapes and fixed-point scaling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pymlir.dialects import arith, math, tensor, tosa
from pymlir.dialects._views import sizes_agree
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import (
    DenseElementsAttr,
    IntegerType,
    MLIRError,
    OpaqueType,
    Operation,
    TensorType,
    Type,
    UnrankedTensorType,
    Value,
    constant_of,
    element_type,
    i64,
)
from pymlir.rewrite import Pattern
from pymlir.rewrite.patterns import annotated_roots
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, signless, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import shapes

Lowering = Callable[..., Value | Sequence[Value]]
"""Takes the op and its operands, ranked and without signs, and gives its results so."""


def as_pattern(function: Lowering) -> Pattern:
    def lower(op: Operation) -> list[Value]:
        for type in map(element_type, (*op.operand_types, *op.result_types)):
            if isinstance(type, OpaqueType):
                raise op.error(
                    f"has the quantized or unknown type '{type}', which is not supported"
                )
        found = function(op, *[_plain(op, each) for each in op.operands])
        values = [found] if isinstance(found, Value) else found
        return [as_type(op, new, old.type) for new, old in zip(values, op.results, strict=True)]

    lower.__name__ = function.__name__
    return Pattern(lower, annotated_roots(function))


def _plain(op: Operation, value: Value) -> Value:
    while isinstance(value.type, UnrankedTensorType):
        if not isinstance(value, tensor.Cast):
            raise op.error("cannot be lowered for a tensor whose rank is unknown")
        value = value.source
    type = value.type
    if isinstance(type, TensorType) and signless(type.element) is not type.element:
        return tensor.Bitcast(value, type=type.with_element(signless(type.element)))
    return value


def as_type(op: Operation, value: Value, type: Type) -> Value:
    found = value.type
    if not isinstance(found, TensorType):
        return value
    if signless(found.element) is not signless(element_type(type)) or not sizes_agree(
        found.shape, getattr(type, "shape", found.shape)
    ):
        raise op.error(f"has the type '{type}', but its operands give '{found}'")
    if found.element is not element_type(type):
        value = tensor.Bitcast(value, type=found.with_element(element_type(type)))
    return cast_to(value, type)


def element_of(op: Operation) -> Type:
    return signless(element_type(op.results[0].type))


def is_zero(value: Value) -> bool:
    known = constant_of(value.source if isinstance(value, tensor.Bitcast) else value)
    return isinstance(known, DenseElementsAttr) and known.element().value == 0


def scalar_in(value: Value) -> Number:
    """The element of a tensor that has just one."""
    origin = [0] * type_of(value).rank
    return Number(
        shapes.uniform_element(value) or tensor.Extract(value, list(map(ix.value, origin)))
    )


def _leading_zeros(size: Index) -> Index:
    return 64 - size.bit_length() if isinstance(size, int) else math.CtLz(size)


_SIZE_FUNCTIONS: dict[str, Callable[..., Index]] = {
    "add": ix.add,
    "div_ceil": ix.divide_up,
    "div_floor": ix.divide,
    "exp2": lambda a: (
        1 << a if isinstance(a, int) and 0 <= a < 63 else arith.ShLI(ix.value(1), ix.value(a))
    ),
    "log2_ceil": lambda a: ix.subtract(64, _leading_zeros(ix.subtract(a, 1))),
    "log2_floor": lambda a: ix.subtract(63, _leading_zeros(a)),
    "max": lambda a, b: ix.subtract(ix.add(a, b), ix.minimum(a, b)),
    "min": ix.minimum,
    "mod": ix.remainder,
    "mul": ix.multiply,
    "sub": ix.subtract,
}


def sizes_in(shape: Value) -> list[Index]:
    """What a `!tosa.shape` holds."""
    op: Any = shape.op
    if isinstance(op, tosa.ConstShape):
        return [each.value for each in op.values.elements()][: op.type.rank]  # type: ignore[attr-defined]
    if isinstance(op, tosa.Dim):
        return [shapes.size_of(_plain(op, op.input1), op.axis)]
    if isinstance(op, tosa.ConcatShape):
        return [size for each in op.inputs for size in sizes_in(each)]
    if isinstance(op, tosa.SliceShape) and isinstance(
        start := ix.literal(scalar_in(op.start).value), int
    ):
        return sizes_in(op.input)[start : start + op.type.rank]  # type: ignore[attr-defined]
    if not isinstance(op, tosa.ShapeFunction):
        raise MLIRError("a shape must come from constants and the sizes of tensors", shape.site)
    name, lists = (
        op.name.removeprefix("tosa.").removesuffix("_shape"),
        list(map(sizes_in, op.inputs)),
    )
    if name in ("div_ceil", "div_floor", "mod") and 0 in lists[1]:
        raise op.error("divides by zero")
    return list(map(_SIZE_FUNCTIONS[name], *lists))


def extreme(first: Number, second: Number, is_max: bool, nan_mode: str) -> Number:
    if first.is_float and nan_mode == "IGNORE":
        return first.apply(arith.MaxNumF if is_max else arith.MinNumF, second)
    return first.max(second) if is_max else first.min(second)


def limits(type: Type, is_unsigned: bool = False) -> tuple[float, float]:
    if not isinstance(type, IntegerType):
        return float("-inf"), float("inf")
    low = 0 if is_unsigned else -(1 << type.width - 1)
    return low, low + (1 << type.width) - 1


def saturated(wide: Number, type: Type, is_unsigned: bool = False) -> Number:
    low, high = limits(type, is_unsigned)
    return wide.max(low).min(high).to(type)


def scaled(value: Number, multiplier: Number, shift: Number, rounds_twice: bool = False) -> Number:
    """`value * multiplier / 2^shift`, to the nearest, as an i64."""
    value, shift = value.to(i64), shift.to(i64)
    half = (constant(1, i64) << shift) >> 1
    if rounds_twice:
        half = where(shift > 31, half + where(value >= 0, constant(1 << 30, i64), -(1 << 30)), half)
    return (value * multiplier.to(i64) + half) >> shift
