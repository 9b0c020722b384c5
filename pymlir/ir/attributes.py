"""The builtin attributes that have no shape."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.integers import decimal_text, signed, unsigned
from pymlir.ir.strings import by_name, quote, symbol
from pymlir.ir.types import FloatType, IndexType, IntegerType, dialect_text, i1, i64, none

if TYPE_CHECKING:
    from pymlir.syntax.attribute_printer import AttributePrinter


def wrap_integer(value: int, type: Type) -> int:
    """`value` in the range of `type`: unsigned for `ui` types and `i1`, else signed."""
    if not isinstance(type, IntegerType | IndexType):
        raise MLIRError(f"expected an integer or index type, not '{type}'")
    wrap = unsigned if type is i1 or type.sign == "u" else signed
    return wrap(int(value), type.width)


def integer_text(value: int, type: Type) -> str:
    return ("true" if value else "false") if type is i1 else decimal_text(value)


class IntegerAttr(Attribute):
    """`7 : i32`, or `true`. The value wraps to its type, as by `wrap_integer`."""

    value: int
    type: Type = i64

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        return wrap_integer(*arguments), arguments[1]

    def text(self, printer: AttributePrinter) -> str:
        value, type = self.arguments
        if type is i1:
            return integer_text(value, type)
        return f"{decimal_text(value)} : {printer.texts[type]}"


class FloatAttr(Attribute):
    """`1.5 : f32`, held as bits so that -0.0 and NaN payloads last. Build it with `of`."""

    bits: int
    type: FloatType

    @staticmethod
    def of(value: float, type: Type) -> FloatAttr:
        """The value of `type` nearest to `value`."""
        if not isinstance(type, FloatType):
            raise MLIRError(f"floating point value not valid for type '{type}'")
        return FloatAttr(type.format.encode(value), type)

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        if not isinstance(arguments[0], int):
            raise TypeError("FloatAttr takes a bit pattern; FloatAttr.of takes a number")
        return arguments

    @property
    def value(self) -> float:
        return self.type.format.decode(self.bits)

    def text(self, printer: AttributePrinter) -> str:
        return f"{self.type.format.text(self.bits)} : {self.type.keyword}"


class StringAttr(Attribute):
    """A string of any bytes; see `pymlir.ir.strings`."""

    value: str
    type: Type = none

    def text(self, printer: AttributePrinter) -> str:
        return quote(self.value) + ("" if self.type is none else f" : {printer.type(self.type)}")


class UnitAttr(Attribute):
    """An attribute whose presence is its meaning."""

    def text(self, printer: AttributePrinter) -> str:
        return "unit"


class ArrayAttr(Attribute):
    """`[a, b]`."""

    elements: Sequence[Attribute]

    def text(self, printer: AttributePrinter) -> str:
        return f"[{', '.join([printer.element(element) for element in self.elements])}]"


class DictionaryAttr(Attribute):
    """`{name = value}`, sorted by name. Build it with `of`."""

    entries: tuple[tuple[str, Attribute], ...] = ()

    @staticmethod
    def of(entries: Mapping[str, Attribute]) -> DictionaryAttr:
        return DictionaryAttr(tuple(entries.items()))

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        return (tuple(by_name(dict(arguments[0]).items())),)

    @cached_property
    def mapping(self) -> Mapping[str, Attribute]:
        return dict(self.entries)

    def text(self, printer: AttributePrinter) -> str:
        return printer.dictionary(self.entries)


class SymbolRefAttr(Attribute):
    """`@root::@nested`."""

    root: str
    nested: Sequence[str] = ()

    @property
    def leaf(self) -> str:
        return self.nested[-1] if self.nested else self.root

    def text(self, printer: AttributePrinter) -> str:
        return "::".join(map(symbol, (self.root, *self.nested)))


class DenseArrayAttr(Attribute):
    """`array<i32: 1, 2>`. Floats are held as bits."""

    element: Type
    values: Sequence[int] = ()

    def children(self) -> Iterator[Attribute]:
        return iter(())

    @property
    def body(self) -> str:
        """The values, with commas."""
        element = self.element
        if isinstance(element, FloatType):
            return ", ".join(map(element.format.text, self.values))
        return ", ".join([integer_text(value, element) for value in self.values])

    def text(self, printer: AttributePrinter) -> str:
        return f"array<{printer.type(self.element)}{': ' if self.values else ''}{self.body}>"


class Identity:
    """What tells one distinct attribute from another."""


class DistinctAttr(Attribute):
    """`distinct[0]<value>`: unequal to any other, whatever its value."""

    identity: Identity
    value: Attribute

    def alias(self) -> str | None:
        return None if self.value is UNIT else "distinct"

    def text(self, printer: AttributePrinter) -> str:
        number = printer._distinct_number(self)
        return f"distinct[{number}]<{'' if self.value is UNIT else printer.attribute(self.value)}>"


class OpaqueAttr(Attribute):
    """An attribute of an unregistered dialect, kept as text."""

    dialect: str
    body: str
    type: Type = none

    def alias(self) -> str | None:
        """Upstream lifts sparse encodings, which are long and recur in every tensor type."""
        is_encoding = self.dialect == "sparse_tensor" and self.body.startswith("encoding<")
        return "sparse" if is_encoding else None

    def text(self, printer: AttributePrinter) -> str:
        type = "" if self.type is none else f" : {printer.type(self.type)}"
        return dialect_text("#", self.dialect, self.body) + type


UNIT = UnitAttr()
TRUE, FALSE = IntegerAttr(1, i1), IntegerAttr(0, i1)


def number_attr(value: float, type: Type) -> IntegerAttr | FloatAttr:
    """A Python number as an attribute of the scalar `type`."""
    if isinstance(value, float) or isinstance(type, FloatType):
        return FloatAttr.of(value, type)
    return IntegerAttr(value, type)
