"""How the parameters of types and attributes are written."""

from __future__ import annotations

from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from pymlir.ir import Attribute, FloatAttr, Type, f64
from pymlir.ir.strings import quote
from pymlir.syntax import AttributeParser, AttributePrinter


class ParameterSyntax:
    """Reads and prints one parameter. Give one to `param` where the annotation is not enough."""

    def normalize(self, value: Any) -> Any:
        """The value to store for a constructor's argument; an error if it is not valid."""
        return value

    def is_next(self, parser: AttributeParser) -> bool:
        """Whether the text at the cursor starts a value."""
        raise NotImplementedError

    def parse(self, parser: AttributeParser) -> Any:
        raise NotImplementedError

    def print(self, printer: AttributePrinter, value: Any) -> str:
        raise NotImplementedError


class _Scalar(ParameterSyntax):
    def __init__(self, kind: type) -> None:
        self.kind = kind

    def is_next(self, parser: AttributeParser) -> bool:
        if self.kind is bool:
            return parser.peek("true") or parser.peek("false")
        first = parser.text[parser.position : parser.position + 1]
        return first == '"' if self.kind is str else first.isdigit() or parser.peek("-")

    def parse(self, parser: AttributeParser) -> Any:
        if self.kind is bool:
            number = parser.optional_integer()
            return parser.keyword(("true", "false")) == "true" if number is None else bool(number)
        if self.kind is str:
            return parser.string()
        return parser.integer() if self.kind is int else parser.real()

    def print(self, printer: AttributePrinter, value: Any) -> str:
        if self.kind is float:
            return printer.untyped(FloatAttr.of(value, f64))
        return quote(value) if self.kind is str else str(value).lower()


class _Nested(ParameterSyntax):
    """An attribute or type. One of a known dialect class loses its name unless `qualified`."""

    def __init__(self, kind: Any, qualified: bool) -> None:
        self.kind = kind
        self.is_stripped = not qualified and getattr(kind, "is_declared", False)

    def is_next(self, parser: AttributeParser) -> bool:
        if self.is_stripped and self.kind.is_next(parser):
            return True
        return parser.at_type if issubclass(self.kind, Type) else parser.at_attribute

    def parse(self, parser: AttributeParser) -> Any:
        if self.is_stripped:
            return parser.stripped(self.kind)
        is_type = issubclass(self.kind, Type)
        return parser.type_of(self.kind) if is_type else parser.attribute_of(self.kind)

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return printer.stripped(value) if self.is_stripped else printer.attribute(value)


class IntegerList(ParameterSyntax):
    """`[0, 1]`."""

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("[")

    def parse(self, parser: AttributeParser) -> Any:
        return tuple(parser.delimited("[", parser.integer))

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return str(list(value))


class ListOf(ParameterSyntax):
    """A tuple of one or more items, with commas between."""

    def __init__(self, item: ParameterSyntax) -> None:
        self.item = item

    def is_next(self, parser: AttributeParser) -> bool:
        return self.item.is_next(parser)

    def parse(self, parser: AttributeParser) -> Any:
        return tuple(parser.separated(lambda: self.item.parse(parser)))

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return ", ".join([self.item.print(printer, item) for item in value])


def syntax_for(annotation: Any, qualified: bool = False) -> ParameterSyntax:
    """The syntax of an int, bool, float, str, attribute or type; a tuple of one; or one or None."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        choices = [each for each in arguments if each is not NoneType]
        return syntax_for(choices[0] if len(choices) == 1 else Attribute, qualified)
    if origin in (tuple, Sequence):
        return ListOf(syntax_for(arguments[0], qualified))
    if annotation in (int, bool, float, str):
        return _Scalar(annotation)
    if isinstance(annotation, type) and issubclass(annotation, Attribute):
        return _Nested(annotation, qualified)
    raise TypeError(f"a parameter of type {annotation} needs param(syntax), or a custom directive")
