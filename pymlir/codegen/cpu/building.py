"""Small builders and clean-ups that the steps of the work-group pass share."""

from __future__ import annotations

from collections.abc import Callable

from pymlir.dialects import arith, llvm, vector
from pymlir.ir import (
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    index,
)
from pymlir.ods import Op
from pymlir.ods.effects import is_trivially_dead
from pymlir.ods.interfaces import Convergent
from pymlir.transforms.indices import Index

DIVISIONS = (
    arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI, arith.CeilDivSI, arith.CeilDivUI,
    arith.FloorDivSI,
)  # fmt: skip


def element_pointer(array: Value, position: Index, element: Type) -> Value:
    return llvm.GetElementPtr(array, [position], element)


def lanes_off(mask: Value, count: Callable[[Value], Value]) -> Value:
    """How many lanes are off at one end: `count` is `math.CtTz` or `math.CtLz`."""
    assert isinstance(mask.type, VectorType)
    packed = vector.BitCast(mask, type=VectorType([1], IntegerType(mask.type.num_elements)))
    return arith.IndexCastUI(count(vector.Extract.at(packed, 0)), type=index)


def is_harmless(op: Operation) -> bool:
    """Whether an op may run where the program would not have run it."""
    if not isinstance(op, Op) or op.regions or isinstance(op, Convergent):
        return False
    return op.effects() == [] and op.is_speculatable()


def is_scalar(type: Type) -> bool:
    return isinstance(type, IntegerType | IndexType | FloatType)


def remove_dead_ops(root: Operation) -> None:
    """One sweep from the end, over the ops that have no regions."""
    for op in reversed(list(root.walk())):
        if op.results and not op.regions and is_trivially_dead(op):
            op.erase()
