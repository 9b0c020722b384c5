"""Declares attributes written `<key = value, ...>`, one table row each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pymlir.ir import Attribute, DistinctAttr, FloatAttr, IntegerAttr, SymbolRefAttr, Type
from pymlir.ir.registry import declaring_dialect
from pymlir.ods import AttrDef, ListOf, ParameterSyntax, param
from pymlir.ods.parameter_syntax import syntax_for
from pymlir.syntax import AttributeParser, AttributePrinter

Kinds = Mapping[str, Any]
"""For each word that may stand for a field's kind: a class, or a `ParameterSyntax`."""

_COMMON: Kinds = {
    "int": int, "bool": bool, "str": str, "any": Attribute, "type": Type, "integer": IntegerAttr,
    "float": FloatAttr, "distinct": DistinctAttr, "symbol": SymbolRefAttr,
}  # fmt: skip


class Aliased(AttrDef):
    """An attribute that is printed at the top of the file, under its mnemonic."""

    def alias(self) -> str:
        return self.full_name.partition(".")[2]


class _Named(ParameterSyntax):
    """An attribute of the dialect, which may be declared further down."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def kind(self) -> Any:
        return declaring_dialect(self.name).attributes[self.name.partition(".")[2]]

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("#") or bool(self.kind.is_next(parser))

    def parse(self, parser: AttributeParser) -> Any:
        return parser.stripped(self.kind)

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return printer.stripped(value)


class _ListInRecord(ListOf):
    """Leaves the comma before the next key unread."""

    def parse(self, parser: AttributeParser) -> Any:
        items = [self.item.parse(parser)]
        while True:
            start = parser.position
            if not (parser.accept(",") and self.item.is_next(parser)):
                parser.position = start
                return tuple(items)
            items.append(self.item.parse(parser))


def record(
    name: str,
    summary: str,
    fields: str,
    kinds: Kinds | None = None,
    bases: tuple[type, ...] = (AttrDef,),
    format: str = "`<` struct(params) `>`",
) -> Any:
    """Declare the attribute `name`. `fields` has a `key:kind` for each parameter.

    A kind is one of `kinds`, a common one, or the mnemonic of another attribute of the dialect.
    After it, `?` makes it optional, `=` gives it the default 0 or false, and `*` makes it a list.
    """
    dialect, _, mnemonic = name.partition(".")
    namespace: dict[str, Any] = {"__annotations__": {}, "__doc__": summary}
    for field in fields.split():
        key, _, marked = field.partition(":")
        word = marked.rstrip("?=*")
        kind: Any = {**_COMMON, **(kinds or {})}.get(word) or _Named(f"{dialect}.{word}")
        syntax = kind if isinstance(kind, ParameterSyntax) else syntax_for(kind)
        mark = marked[len(word) :]
        if mark == "*":
            namespace[key] = param(_ListInRecord(syntax), default=())
        elif mark:
            namespace[key] = param(syntax, default=None if mark == "?" else kind())
        else:
            namespace[key] = param(syntax)
        namespace["__annotations__"][key] = Any
    title = mnemonic.title().replace("_", "").replace(".", "") + "Attr"
    metaclass: Any = type(AttrDef)
    return metaclass(title, bases, namespace, name=name, format=format)
