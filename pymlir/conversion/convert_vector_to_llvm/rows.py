"""A lowered n-D vector is nested arrays of rows; a 0-D one is a row of one element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from pymlir.conversion.to_llvm import llvm_types
from pymlir.dialects import llvm
from pymlir.ir import DenseElementsAttr, Operation, Type, Value, VectorType, i64
from pymlir.rewrite import Converted, Pattern, lowering
from pymlir.rewrite.patterns import annotated_roots
from pymlir.transforms.vector.building import Position, positions

_MAX_ELEMENTS = 2**18


def convertible(function: Callable[[Any, Converted], Any]) -> Pattern:
    """Like `lowering`, for ops all of whose types LLVM has."""

    @wraps(function)
    def guarded(op: Operation, new: Converted) -> Any:
        types = *op.operand_types, *op.result_types
        for type in types:
            if isinstance(type, VectorType) and type.num_elements > _MAX_ELEMENTS:
                raise op.error(f"cannot be lowered: '{type}' has over {_MAX_ELEMENTS} elements")
        return function(op, new) if llvm_types(new).can_convert(*types) else None

    return lowering(roots=annotated_roots(function))(guarded)


def row_type(lowered: Type) -> VectorType:
    while isinstance(lowered, llvm.ArrayType):
        lowered = lowered.element
    assert isinstance(lowered, VectorType)
    return lowered


def part_at(whole: Value, position: Sequence[int]) -> Value:
    return llvm.ExtractValue(whole, position) if position else whole


def with_part(whole: Value, part: Value, position: Sequence[int]) -> Value:
    return llvm.InsertValue(whole, part, position) if position else part


def from_rows(type: Type, new: Converted, row: Callable[[Position], Value]) -> Value:
    """The lowered vector of the source `type` that has `row(position)` at each position."""
    if not isinstance(new(type), llvm.ArrayType):
        return row(())
    whole: Value = llvm.Poison(type=new(type))
    for position in positions(type, -1):
        whole = llvm.InsertValue(whole, row(position), position)
    return whole


def lane(number: int) -> Value:
    return llvm.Constant(number, i64)


def splat(scalar: Value, type: VectorType) -> Value:
    poison = llvm.Poison(type=type)
    first = llvm.InsertElement(poison, scalar, lane(0))
    is_single = tuple(type.shape) == (1,) and not type.is_scalable
    return first if is_single else llvm.ShuffleVector(first, poison, [0] * type.shape[0])


def lane_numbers(type: VectorType) -> Value:
    """0, 1, 2..."""
    if type.is_scalable:
        numbers: Value = llvm.intrinsic("stepvector")(type=type)
        return numbers
    return llvm.Constant(DenseElementsAttr.of(type, range(type.shape[0])), type)
