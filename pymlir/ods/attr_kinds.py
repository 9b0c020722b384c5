"""What an op's attribute may be, how Python sees it, and how a format writes it."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any, TypeAlias

from pymlir.ir import (
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    Type,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
    index,
    none,
)
from pymlir.ir.strings import symbol
from pymlir.ods.constraints import Constraint, as_constraint
from pymlir.ods.definitions import AttrDef
from pymlir.syntax import AttributeParser, AttributePrinter


def _same(value: Any) -> Any:
    return value


class AttrKind:
    """A constraint on an attribute, with conversions to and from the value that its field shows.

    A known `type` is left out of the text. Subclasses may give the attribute other syntax.
    """

    def __init__(
        self,
        description: str,
        accepts: Callable[[Any], bool],
        view: Callable[[Any], Any] = _same,
        build: Callable[[Any], Attribute] = _same,
        type: Type | None = None,
    ) -> None:
        self.description = description
        self.accepts = accepts
        self.view = view
        self.build = build
        self.type = type
        self.opener: str | None = None

    def opened_by(self, opener: str) -> AttrKind:
        """The same kind, known by its first character where it is optional."""
        known = copy(self)
        known.opener = opener
        return known

    def where(self, description: str, test: Callable[[Any], bool]) -> AttrKind:
        """A narrower kind. `test` receives the Python value."""
        narrower = copy(self)
        narrower.description = f"{self.description} {description}"
        narrower.accepts = lambda attribute: self.accepts(attribute) and test(self.view(attribute))
        return narrower

    def attribute(self, value: Any) -> Attribute:
        """`value` as an attribute, unless it is one."""
        return value if isinstance(value, Attribute) else self.build(value)

    def is_next(self, parser: AttributeParser) -> bool:
        """Whether the text at the cursor starts such an attribute."""
        if self.opener is not None:
            return parser.peek(self.opener)
        return parser.at_attribute and not parser.peek("{") and not parser.peek("loc")

    def parse(self, parser: AttributeParser) -> Attribute:
        return parser.attribute(self.type)

    def print(self, printer: AttributePrinter, attribute: Any) -> str:
        return printer.untyped(attribute) if self.type else printer.attribute(attribute)


class DialectKind(AttrKind):
    """A dialect's attribute, which a format writes without its name."""

    def __init__(self, definition: type[AttrDef]) -> None:
        super().__init__(f"#{definition.full_name}", lambda each: isinstance(each, definition))
        self.definition = definition

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("#") or self.definition.is_next(parser)

    def parse(self, parser: AttributeParser) -> Attribute:
        return parser.stripped(self.definition)

    def print(self, printer: AttributePrinter, attribute: Any) -> str:
        return printer.stripped(attribute)


class _SymbolName(AttrKind):
    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("@")

    def parse(self, parser: AttributeParser) -> Attribute:
        return StringAttr(parser.symbol_name())

    def print(self, printer: AttributePrinter, attribute: Any) -> str:
        return symbol(attribute.value)


class _DenseArray(AttrKind):
    def __init__(self, element: Type) -> None:
        super().__init__(
            f"{element} dense array",
            lambda each: isinstance(each, DenseArrayAttr) and each.element is element,
            lambda array: array.values,
            lambda values: DenseArrayAttr(element, tuple(map(int, values))),
        )
        self.element = element

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("[")

    def parse(self, parser: AttributeParser) -> Attribute:
        if parser.peek("#"):
            return parser.attribute()
        items = parser.delimited("[", lambda: parser.attribute_of(IntegerAttr, self.element))
        return self.build([item.value for item in items])

    def print(self, printer: AttributePrinter, attribute: Any) -> str:
        return f"[{attribute.body}]"


Kind: TypeAlias = AttrKind | type[Attribute]
"""A kind, or a class of attributes, which Python then sees as they are."""


def as_kind(given: Kind) -> AttrKind:
    """The kind of a class of attributes, to narrow it with `where`."""
    if isinstance(given, AttrKind):
        return given
    if not (isinstance(given, type) and issubclass(given, Attribute)):
        raise TypeError(f"expected an attribute kind or class, not {given!r}")
    if issubclass(given, AttrDef):
        return DialectKind(given)
    kind = AttrKind(given.__name__, lambda each: isinstance(each, given))
    kind.opener = {ArrayAttr: "[", DictionaryAttr: "{", SymbolRefAttr: "@"}.get(given)
    return kind


def integer_attr(type: Type) -> AttrKind:
    """An integer of this type, seen as an `int`."""
    return AttrKind(
        f"{type} attribute",
        lambda each: isinstance(each, IntegerAttr) and each.type is type,
        lambda each: each.value,
        lambda value: IntegerAttr(value, type),
        type,
    )


def float_attr(type: Type) -> AttrKind:
    """A float of this type, seen as a `float`."""
    return AttrKind(
        f"{type} attribute",
        lambda each: isinstance(each, FloatAttr) and each.type is type,
        lambda each: each.value,
        lambda value: FloatAttr.of(value, type),
        type,
    )


def type_attr(constraint: Constraint) -> AttrKind:
    """A type, as an attribute."""
    wanted = as_constraint(constraint)
    return AttrKind(
        wanted.description, lambda each: isinstance(each, Type) and wanted.accepts(each)
    )


def array_of(element: Kind) -> AttrKind:
    """An `ArrayAttr` of such elements, seen as a tuple of their Python values."""
    kind = as_kind(element)
    return AttrKind(
        f"array of {kind.description}",
        lambda each: isinstance(each, ArrayAttr) and all(map(kind.accepts, each.elements)),
        lambda array: tuple(map(kind.view, array.elements)),
        lambda values: ArrayAttr(tuple(map(kind.attribute, values))),
    ).opened_by("[")


def _is_string(attribute: Attribute) -> bool:
    return isinstance(attribute, StringAttr)


AnyAttr = AttrKind("any attribute", lambda each: True)
TypedAttr = AttrKind(
    "attribute with a type", lambda each: isinstance(getattr(each, "type", None), Type)
)
I8Attr, I16Attr, I32Attr, I64Attr, IndexAttr = map(integer_attr, (i8, i16, i32, i64, index))
F32Attr, F64Attr = float_attr(f32), float_attr(f64)
BoolAttr = integer_attr(i1)
BoolAttr.view = lambda each: bool(each.value)
StrAttr = AttrKind("string", _is_string, lambda each: each.value, StringAttr, none).opened_by('"')
SymbolNameAttr = _SymbolName("symbol name", _is_string, lambda each: each.value, StringAttr)
FlatSymbolRefAttr = AttrKind(
    "flat symbol reference",
    lambda each: isinstance(each, SymbolRefAttr) and not each.nested,
    lambda each: each.root,
    SymbolRefAttr,
).opened_by("@")
TypeAttr = as_kind(Type)
DenseBoolArrayAttr, DenseI8ArrayAttr = _DenseArray(i1), _DenseArray(i8)
DenseI16ArrayAttr, DenseI32ArrayAttr = _DenseArray(i16), _DenseArray(i32)
DenseI64ArrayAttr = _DenseArray(i64)
I32ArrayAttr, I64ArrayAttr = array_of(I32Attr), array_of(I64Attr)
BoolArrayAttr, StrArrayAttr = array_of(BoolAttr), array_of(StrAttr)
