"""Constants."""

from __future__ import annotations

from typing import Any

from pymlir.dialects.llvm.attributes import PoisonAttr, UndefAttr, ZeroAttr
from pymlir.dialects.llvm.base import dialect
from pymlir.dialects.llvm.globals import AddressOf
from pymlir.dialects.llvm.types import (
    AnyLLVM,
    ArrayType,
    PointerType,
    StructType,
    TargetType,
    TokenType,
    is_compatible,
)
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    DenseElementsAttr,
    ElementsAttr,
    FloatAttr,
    FloatType,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    Type,
    Value,
    VectorType,
    i8,
    number_attr,
)
from pymlir.ir.strings import to_bytes
from pymlir.ods import AnyAttr, ConstantLike, OpValue, Pure, attr, result


def flattened(type: Type) -> tuple[int, Type]:
    """How many scalars nested arrays and vectors hold, and their type."""
    count = 1
    while isinstance(type, ArrayType | VectorType):
        count *= type.count if isinstance(type, ArrayType) else type.num_elements
        type = type.element
    return count, type


def _scalar_fits(given: Type, wanted: Type) -> bool:
    if isinstance(given, FloatType):
        return given is wanted or (isinstance(wanted, IntegerType) and wanted.width == given.width)
    return not isinstance(given, IntegerType | IndexType) or isinstance(wanted, IntegerType)


def _members(value: ArrayAttr, type: Type) -> list[tuple[Attribute, Type]] | None:
    """Each element with its type; None if the array cannot be a `type`."""
    if isinstance(type, StructType) and len(type.body) == len(value.elements):
        return list(zip(value.elements, type.body, strict=True))
    if isinstance(type, ArrayType) and type.count == len(value.elements):
        return [(element, type.element) for element in value.elements]
    return None


def _mismatch(value: Attribute, type: Type) -> str | None:
    """What keeps `value`, which is not an array, from being a `type`."""
    if isinstance(value, StringAttr):
        wanted = ArrayType(len(to_bytes(value.value)), i8)
        return None if type is wanted else f"expected '{wanted}' for the string constant"
    if isinstance(value, IntegerAttr | FloatAttr):
        return None if _scalar_fits(value.type, type) else f"'{value}' cannot be a '{type}'"
    if not isinstance(value, ElementsAttr):
        return "only supports integer, float, string, array or elements attributes"
    if not isinstance(type, VectorType | ArrayType):
        return "expected vector or array type"
    count, scalar = flattened(type)
    if isinstance(type, VectorType) and type.is_scalable:
        if not (isinstance(value, DenseElementsAttr) and value.is_splat):
            return "scalable vector type requires a splat attribute"
    elif count != value.type.num_elements:
        return "type and attribute have a different number of elements"
    return None if _scalar_fits(value.type.element, scalar) else f"its elements are not '{scalar}'"


class Constant(OpValue, name="llvm.mlir.constant"):
    """A number, string or aggregate. Built from a Python number (a splat, for a vector) too."""

    traits = [Pure, ConstantLike]
    format = "`(` $value `)` attr-dict `:` type($res)"

    value: Attribute = attr(AnyAttr)
    res = result(AnyLLVM)

    def __init__(self, value: Attribute | float, type: Type, **keywords: Any) -> None:
        if not isinstance(value, Attribute):
            is_splat = isinstance(type, VectorType)
            value = DenseElementsAttr.of(type, [value]) if is_splat else number_attr(value, type)  # type: ignore[arg-type]
        self._construct((value,), {"type": type, **keywords})

    def verify_types(self) -> None:
        pending = [(self.value, self.type)]
        while pending:
            value, type = pending.pop()
            if isinstance(value, ArrayAttr):
                if (members := _members(value, type)) is None:
                    raise self.error(f"an array of {len(value.elements)} cannot be a '{type}'")
                pending += [
                    (member, wanted)
                    for member, wanted in members
                    if member not in _SPECIALS and not isinstance(member, SymbolRefAttr)
                ]
            elif problem := _mismatch(value, type):
                raise self.error(problem)


class _Special(OpValue):
    traits = [Pure, ConstantLike]
    format = "attr-dict `:` type($res)"

    res = result(AnyLLVM)


class Undef(_Special, name="llvm.mlir.undef"):
    """An arbitrary value, which may differ at each use."""

    def constant_value(self) -> Attribute:
        return UndefAttr()


class Poison(_Special, name="llvm.mlir.poison"):
    """The poison value."""

    def constant_value(self) -> Attribute:
        return PoisonAttr()


class Zero(_Special, name="llvm.mlir.zero"):
    """Zero, a null pointer, or an aggregate of those."""

    def verify_types(self) -> None:
        if isinstance(self.type, TargetType) and not self.type.is_storable:
            raise self.error("target extension type does not support zero-initializer")

    def constant_value(self) -> Attribute:
        if isinstance(self.type, VectorType) and not isinstance(self.type.element, PointerType):
            return DenseElementsAttr.of(self.type, [0])
        is_number = isinstance(self.type, IntegerType | FloatType)
        return number_attr(0, self.type) if is_number else ZeroAttr()


class NoneToken(OpValue, name="llvm.mlir.none"):
    """The empty token."""

    traits = [Pure]
    format = "attr-dict `:` type($res)"

    res = result(TokenType())


_SPECIALS: dict[Attribute, type[_Special]] = {
    UndefAttr(): Undef,
    PoisonAttr(): Poison,
    ZeroAttr(): Zero,
}


def materialize(value: Attribute, type: Type) -> Value | None:
    """The op for what a fold gave."""
    if isinstance(value, SymbolRefAttr) and isinstance(type, PointerType):
        return AddressOf(value.root, type=type)
    if value in _SPECIALS:
        return _SPECIALS[value](type=type)
    fits = getattr(value, "type", None) is type and is_compatible(type)
    return Constant(value, type) if fits else None


dialect.constant = materialize
