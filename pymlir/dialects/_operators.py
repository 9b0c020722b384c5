"""The ops that Python's operators build. `Value` calls these functions."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from typing import TypeVar

from pymlir.dialects import arith, vector
from pymlir.ir import (
    AffineMap,
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    MLIRError,
    Type,
    Value,
    VectorType,
    constant_int,
    element_type,
    i1,
    index,
)
from pymlir.ir.builder import current_point, current_site
from pymlir.ods import FloatLike, SignlessIntegerOrIndexLike

_Operand = TypeVar("_Operand")
_Build = Callable[[Value, Value], Value]


def _modulo(a: Value, b: Value) -> Value:
    return arith.SubI(a, arith.MulI(arith.FloorDivSI(a, b), b))


_ARITHMETIC: dict[str, tuple[_Build | None, _Build | None]] = {
    "+": (arith.AddI, arith.AddF),
    "-": (arith.SubI, arith.SubF),
    "*": (arith.MulI, arith.MulF),
    "/": (None, arith.DivF),
    "//": (arith.FloorDivSI, None),
    "%": (_modulo, None),
    "&": (arith.AndI, None),
    "|": (arith.OrI, None),
    "^": (arith.XOrI, None),
    "<<": (arith.ShLI, None),
    ">>": (arith.ShRSI, None),
}
"""For integers, and for floats."""
_PREDICATES = {
    "<": ("slt", "olt"), "<=": ("sle", "ole"), ">": ("sgt", "ogt"), ">=": ("sge", "oge"),
    "==": ("eq", "oeq"), "!=": ("ne", "une"),
}  # fmt: skip


def error(cause: str) -> MLIRError:
    return MLIRError(cause, current_site())


def require_insertion_point() -> None:
    if current_point.get() is None:
        raise TypeError("an operator on a value builds an op, so it needs an insertion point")


def as_type(operand: object, type: Type) -> Value:
    """A value of this type, or a Python number as a constant of it."""
    element = element_type(type)
    if isinstance(operand, Value):
        if operand.type is not type:
            raise error(f"expected '{type}', but got '{operand.type}': cast it with an arith op")
        return operand
    if isinstance(operand, Integral) and isinstance(element, IntegerType | IndexType):
        width = element.width if isinstance(element, IntegerType) else 64
        if -(2 ** (width - 1)) <= int(operand) < 2**width:
            return arith.Constant(int(operand), type)
    if isinstance(operand, Real) and isinstance(element, FloatType):
        return arith.Constant(float(operand), type)
    raise error(f"{operand!r} is not a number of type '{element}'")


def _is_float(symbol: str, value: Value) -> bool:
    require_insertion_point()
    if FloatLike.accepts(value.type):
        return True
    if not SignlessIntegerOrIndexLike.accepts(value.type):
        raise error(f"'{symbol}' needs numbers, or vectors or tensors of them, not '{value.type}'")
    return False


def _loaded(operand: _Operand) -> _Operand | Value:
    """In a herd, whose lanes share the work, a tile stands for the vector of its elements."""
    type, point = getattr(operand, "type", None), current_point.get()
    owner = point.block.parent_op if point is not None and point.block is not None else None
    if not (isinstance(operand, Value) and isinstance(type, MemRefType) and owner is not None):
        return operand
    if not type.is_static or all(op.name != "air.herd" for op in (owner, *owner.ancestors())):
        return operand
    start, identity = [arith.Constant(0, index)] * type.rank, AffineMap.identity(type.rank)
    padding, whole = arith.Constant(0, type.element), VectorType(type.static_shape, type.element)
    return vector.TransferRead(
        operand, start, identity, padding, None, [True] * type.rank, type=whole
    )


def _spread(operand: Value, like: Value) -> Value:
    is_scalar = isinstance(like.type, VectorType) and operand.type is like.type.element
    return vector.Broadcast(operand, type=like.type) if is_scalar else operand


def binary(symbol: str, value: Value, other: object, is_reflected: bool = False) -> Value:
    value, other = _loaded(value), _loaded(other)
    if isinstance(other, Value):
        value, other = _spread(value, other), _spread(other, value)
    is_float = _is_float(symbol, value)
    lhs, rhs = (value, as_type(other, value.type))[:: -1 if is_reflected else 1]
    if symbol in _PREDICATES:
        if is_float:
            return arith.CmpF(_PREDICATES[symbol][1], lhs, rhs)
        predicate = _PREDICATES[symbol][0]
        is_boolean = element_type(value.type) is i1  # Whose true, if signed, is -1.
        return arith.CmpI(predicate.replace("s", "u") if is_boolean else predicate, lhs, rhs)
    build = _ARITHMETIC[symbol][is_float]
    if build is None:
        raise error(
            f"'{symbol}' is not defined for '{value.type}'" + "; use '//'" * (symbol == "/")
        )
    return build(lhs, rhs)


def negate(value: Value) -> Value:
    value = _loaded(value)
    return arith.NegF(value) if _is_float("-", value) else binary("-", value, 0, True)


def invert(value: Value) -> Value:
    value = _loaded(value)
    if _is_float("~", value):
        raise error(f"'~' is not defined for '{value.type}'")
    return binary("^", value, -1)


def as_index(entry: object) -> int | Value:
    """An index value, or an integer for a constant."""
    if isinstance(entry, Integral):
        return int(entry)
    if not isinstance(entry, Value):
        raise error(f"an index must be an integer or a value, not {entry!r}")
    if (known := constant_int(entry)) is not None:
        return known
    return (
        arith.IndexCast(entry, type=index)
        if isinstance(entry.type, IntegerType)
        else as_type(entry, index)
    )
