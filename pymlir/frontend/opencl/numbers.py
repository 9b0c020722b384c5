"""Scalar and vector values: constants kept in Python, lanes, and conversions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pymlir.dialects import arith, vector
from pymlir.frontend.opencl.c_types import BOOL, Numeric
from pymlir.ir import DenseElementsAttr, FloatType, Value, VectorType, i1, index
from pymlir.ir.elements import pack


@dataclass(frozen=True, eq=False, slots=True)
class Number:
    """A value of a numeric type.

    `data` is a Python number or a tuple of them while the value is known, else an SSA value. That
    of a scalar integer may be an i1, to be widened only if it is used as a number.
    """

    type: Numeric
    data: Any

    @property
    def is_known(self) -> bool:
        return not isinstance(self.data, Value)

    @property
    def is_bit(self) -> bool:
        return not self.is_known and self.data.type is i1

    @property
    def known_lanes(self) -> tuple[Any, ...]:
        return self.data if isinstance(self.data, tuple) else (self.data,)

    def emit(self) -> Value:
        """The SSA value, made at the insertion point if need be."""
        type = self.type.mlir
        if isinstance(self.data, Value):
            return self.data if self.data.type is type else arith.ExtUI(self.data, type=type)
        if isinstance(type, VectorType):
            return arith.Constant(DenseElementsAttr.of(type, self.data))
        return arith.Constant(self.data, type)

    def as_index(self) -> Value:
        if self.is_known:
            return arith.Constant(self.data, index)
        value = self.emit()
        if self.type.bits == 64 and isinstance(value, arith.IndexCast):
            return value.input
        return (arith.IndexCast if self.type.kind == "s" else arith.IndexCastUI)(value, type=index)

    def to_bytes(self) -> bytes:
        """A known value as it lies in memory."""
        scalar = self.type.scalar.mlir
        encode = scalar.format.encode if isinstance(scalar, FloatType) else int
        return pack([encode(lane) for lane in self.known_lanes], scalar)

    def equals(self, other: Number) -> bool:
        """Whether the two are surely the same."""
        if self.is_known and other.is_known:
            return self.to_bytes() == other.to_bytes()
        return self.data is other.data


def _fitted(value: float, type: Numeric) -> float:
    if type.kind == "b":
        return int(value != 0)
    if isinstance(scalar := type.scalar.mlir, FloatType):
        format = scalar.format
        exact = isinstance(value, int)
        return format.decode(
            format.round(value < 0, int(abs(value))) if exact else format.encode(value)
        )
    low, high = type.limits
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(max(low, min(high, value)))
    return (value - low) % (high - low + 1) + low


def known(value: float | Sequence[float], type: Numeric) -> Number:
    """A constant, converted as C does. One number fills a vector."""
    lanes = value if isinstance(value, tuple | list) else (value,) * type.lanes
    fitted = tuple([_fitted(lane, type) for lane in lanes])  # type: ignore[arg-type]
    return Number(type, fitted if type.is_vector else fitted[0])


TRUE, FALSE = known(1, BOOL), known(0, BOOL)


def from_index(value: Value, type: Numeric) -> Number:
    return Number(type, arith.IndexCast(value, type=type.mlir))


def lane(number: Number, position: int) -> Number:
    """One lane of a vector; a scalar is its own lane."""
    if not number.type.is_vector:
        return number
    data = number.data[position] if number.is_known else vector.Extract.at(number.data, position)
    return Number(number.type.scalar, data)


def lanes(number: Number) -> list[Number]:
    return [lane(number, position) for position in range(number.type.lanes)]


def assemble(parts: Sequence[Number]) -> Number:
    """The vector of some scalars of one type; of one scalar, itself."""
    if len(parts) == 1:
        return parts[0]
    type = parts[0].type.with_lanes(len(parts))
    if all(part.is_known for part in parts):
        return Number(type, tuple([part.data for part in parts]))
    return Number(type, vector.FromElements([part.emit() for part in parts], type=type.mlir))


def swizzle(number: Number, positions: Sequence[int]) -> Number:
    if number.is_known or len(positions) == 1:
        return assemble([lane(number, position) for position in positions])
    type = number.type.with_lanes(len(positions))
    return Number(type, vector.Shuffle(number.data, number.data, positions, type=type.mlir))


def lanewise(function: Callable[..., Number], *numbers: Number) -> Number:
    return assemble([function(*each) for each in zip(*map(lanes, numbers), strict=True)])


def truth(number: Number) -> Number:
    """Whether a scalar is not zero."""
    if number.is_known:
        return TRUE if number.data != 0 else FALSE
    if number.is_bit:
        return Number(BOOL, number.data)
    zero = known(0, number.type).emit()
    if number.type.is_float:
        return Number(BOOL, arith.CmpF("une", number.data, zero))
    return Number(BOOL, arith.CmpI("ne", number.data, zero))


def negation(flag: Number) -> Number:
    if flag.is_known:
        return FALSE if flag.data else TRUE
    return Number(BOOL, arith.XOrI(flag.data, TRUE.emit()))


def either(first: Number, second: Number) -> Number:
    """The logical or of two bools."""
    for one, other in ((first, second), (second, first)):
        if one.is_known:
            return one if one.data else other
    return Number(BOOL, arith.OrI(first.data, second.data))


def both(first: Number, second: Number) -> Number:
    """The logical and of two bools."""
    for one, other in ((first, second), (second, first)):
        if one.is_known:
            return other if one.data else one
    return Number(BOOL, arith.AndI(first.data, second.data))


def choose(flag: Number, chosen: Number, other: Number) -> Number:
    """One of two values of a type, by a bool."""
    if flag.is_known:
        return chosen if flag.data else other
    if chosen.type == BOOL and other.is_known:
        return either(negation(flag), chosen) if other.data else both(flag, chosen)
    if chosen.type == BOOL and chosen.is_known:
        return either(flag, other) if chosen.data else both(negation(flag), other)
    return Number(chosen.type, arith.Select(flag.data, chosen.emit(), other.emit()))


def _cast_op(old: Numeric, new: Numeric) -> Any:
    if old.is_float and new.is_float:
        return arith.ExtF if new.bits > old.bits else arith.TruncF
    if old.is_float:
        return arith.FPToSI if new.kind == "s" else arith.FPToUI
    if new.is_float:
        return arith.SIToFP if old.kind == "s" else arith.UIToFP
    if new.bits < old.bits and old != BOOL:
        return arith.TruncI
    return arith.ExtSI if old.kind == "s" else arith.ExtUI


def convert(number: Number, type: Numeric) -> Number:
    """C's conversion, lane by lane. A scalar fills a vector."""
    old = number.type
    if old == type:
        return number
    if number.is_known:
        return known(number.data, type)
    if type == BOOL:
        return truth(number)
    if type.lanes != old.lanes:
        return Number(type, vector.Broadcast(convert(number, type.scalar).emit(), type=type.mlir))
    if number.is_bit and not type.is_float or number.data.type is type.mlir:
        return Number(type, number.data)
    if isinstance(number.data, arith.IndexCast) and old.bits == 64 and not type.is_float:
        return from_index(number.data.input, type)
    return Number(type, _cast_op(old, type)(number.emit(), type=type.mlir))


def reinterpret(number: Number, type: Numeric) -> Number:
    """The same bits as a type of the same size. Three lanes take the room of four."""
    old = number.type
    if old.lanes == type.lanes:
        value = number.emit()
        return Number(
            type, value if old.mlir is type.mlir else arith.Bitcast(value, type=type.mlir)
        )
    if old.lanes == 3:
        return reinterpret(swizzle(number, (0, 1, 2, 2)), type)
    if type.lanes == 3:
        return swizzle(reinterpret(number, type.with_lanes(4)), range(3))
    value = number.emit()
    if not old.is_vector:
        value = vector.Broadcast(value, type=VectorType([1], old.mlir))
    value = vector.BitCast(value, type=VectorType([type.lanes], type.scalar.mlir))
    return Number(type, value if type.is_vector else vector.Extract.at(value, 0))
