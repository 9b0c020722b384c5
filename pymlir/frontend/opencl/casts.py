"""Which conversions C allows between kinds of value, implicitly and by a cast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pymlir.frontend.opencl.c_types import (
    BOOL,
    VOID,
    CType,
    ImageType,
    Numeric,
    PointerTo,
    common_type,
)
from pymlir.frontend.opencl.flow import NOTHING
from pymlir.frontend.opencl.numbers import TRUE, Number, assemble, convert, lanes, truth
from pymlir.frontend.opencl.pointers import Buffer, Operand, Pointer, null
from pymlir.ir import MLIRError


def is_null(operand: Operand) -> bool:
    if isinstance(operand, Pointer):
        return not isinstance(operand.buffer, Buffer) and is_null(operand.buffer)
    return isinstance(operand, Number) and operand.data == 0 and not operand.type.is_float


def as_number(operand: Operand) -> Number:
    if not isinstance(operand, Number):
        raise MLIRError(f"expected a number, not '{operand.type}'")
    return operand


def as_condition(operand: Operand) -> Number:
    if isinstance(operand, Pointer):
        return TRUE if isinstance(operand.buffer, Buffer) else truth(operand.buffer)
    if not isinstance(operand, Number) or operand.type.is_vector:
        raise MLIRError(f"a condition must be a scalar, not '{operand.type}'")
    return truth(operand)


def is_within(space: str, other: str) -> bool:
    return space == other or other == "generic" and space != "constant"


def implicit(operand: Operand, type: CType) -> Operand:
    """The conversion of an assignment."""
    if operand.type == type:
        return operand
    if isinstance(type, PointerTo):
        if isinstance(operand, Pointer) and is_within(operand.target.space, type.target.space):
            return replace(operand, type=type)
        if is_null(operand):
            return null(type)
    elif isinstance(type, Numeric):
        if isinstance(operand, Number) and not operand.type.is_vector:
            return convert(operand, type)
        if isinstance(operand, Pointer) and type == BOOL:
            return as_condition(operand)
    hint = ""
    if isinstance(operand, Pointer) and isinstance(type, PointerTo):
        hint = ": the address spaces differ"
    elif isinstance(operand, Number) and isinstance(type, Numeric):
        hint = f"; use convert_{type}" if operand.type.lanes == type.lanes else ""
    raise MLIRError(f"cannot convert '{operand.type}' to '{type}'{hint}")


def is_integer(type: CType) -> bool:
    return isinstance(type, Numeric) and type.kind in "su" and not type.is_vector


def explicit(operand: Operand, type: CType) -> Operand:
    """The conversion of a cast, unless it is between a pointer and an integer."""
    if type is VOID:
        return NOTHING
    if isinstance(operand, Pointer) and isinstance(type, PointerTo):
        if is_within(type.target.space, operand.target.space):
            return replace(operand, type=type)
    return implicit(operand, type)


def balanced(first: Operand, second: Operand) -> CType:
    """The type of a `?:` with these two outcomes."""
    if isinstance(first, Number) and isinstance(second, Number):
        return common_type(first.type, second.type)
    if VOID in (first.type, second.type):
        return VOID
    if isinstance(first.type, ImageType):
        raise MLIRError("an image can only be passed to a function")
    is_generic = isinstance(second, Pointer) and second.target.space == "generic"
    is_wider = is_generic and not is_null(second)
    return second.type if is_null(first) or is_wider else first.type


def vector_literal(parts: Sequence[Operand], type: Numeric) -> Number:
    scalars: list[Number] = []
    for part in map(as_number, parts):
        if part.type.is_vector and part.type.scalar != type.scalar:
            raise MLIRError(f"'{part.type}' cannot be part of a '{type}'")
        scalars += lanes(convert(part, type.with_lanes(part.type.lanes)))
    if len(scalars) != type.lanes:
        raise MLIRError(f"'{type}' takes {type.lanes} components, not {len(scalars)}")
    return assemble(scalars)
