"""Small builders and clean-ups that the steps of the work-group pass share."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TypeAlias

from pymlir.dialects import arith, llvm
from pymlir.ir import (
    Attribute,
    Context,
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Source,
    Type,
    Value,
    constant_int,
    index,
)
from pymlir.ods import Op
from pymlir.ods.effects import is_trivially_dead
from pymlir.syntax import AttributeParser

Index: TypeAlias = int | Value
DIVISIONS = (
    arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI, arith.CeilDivSI, arith.CeilDivUI,
    arith.FloorDivSI,
)  # fmt: skip


def value_of(number: Index, type: Type = index) -> Value:
    return number if isinstance(number, Value) else arith.Constant(number, type)


def _known(number: Index) -> Index:
    constant = constant_int(number) if isinstance(number, Value) else number
    return number if constant is None else constant


def add(first: Index, second: Index) -> Index:
    first, second = _known(first), _known(second)
    if isinstance(first, int) and isinstance(second, int):
        return first + second
    if first == 0 or second == 0:
        return second if first == 0 else first
    return arith.AddI(value_of(first), value_of(second))


def multiply(first: Index, second: Index) -> Index:
    first, second = _known(first), _known(second)
    if isinstance(first, int) and isinstance(second, int):
        return first * second
    if first == 0 or second == 0:
        return 0
    if first == 1 or second == 1:
        return second if first == 1 else first
    return arith.MulI(value_of(first), value_of(second))


def dot(indices: Iterable[Index], strides: Iterable[Index], start: Index = 0) -> Index:
    for position, stride in zip(indices, strides, strict=True):
        start = add(start, multiply(position, stride))
    return start


def divide_up(number: Index, divisor: int) -> Index:
    rounded = add(number, divisor - 1)
    if isinstance(rounded, int):
        return rounded // divisor
    return rounded if divisor == 1 else arith.DivUI(rounded, value_of(divisor))


def as_index(number: Value) -> Value:
    return number if number.type is index else arith.IndexCast(number, type=index)


def element_pointer(array: Value, position: Index, element: Type) -> Value:
    return llvm.GetElementPtr(array, [position], element)


def is_harmless(op: Operation) -> bool:
    """Whether an op may run where the program would not have run it."""
    return isinstance(op, Op) and not op.regions and op.effects() == [] and op.is_speculatable()


def is_scalar(type: Type) -> bool:
    return isinstance(type, IntegerType | IndexType | FloatType)


@cache
def _as_written() -> Attribute:
    text = "#llvm.loop_annotation<vectorize = <disable = true>, unroll = <disable = true>>"
    return AttributeParser(Source(text), Context()).attribute()


def keep_rolled(loops: Iterable[Operation]) -> None:
    """Stop LLVM from widening loops that are SIMD code already, which only takes time."""
    for loop in loops:
        loop.attributes = {"loop_annotation": _as_written(), **loop.attributes}


def remove_dead_ops(root: Operation) -> None:
    """One sweep from the end, over the ops that have no regions."""
    for op in reversed(list(root.walk())):
        if op.results and not op.regions and is_trivially_dead(op):
            op.erase()
