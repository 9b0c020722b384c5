"""The one op of the ml_program dialect that programs exported from PyTorch carry along."""

from __future__ import annotations

from typing import Self

from pymlir.ir import Attribute, Type
from pymlir.ir.strings import symbol
from pymlir.ods import AnyAttr, Dialect, Op, StrAttr, Symbol, TypeAttr, attr, flag
from pymlir.syntax import Parser, Printer

__all__ = ["Global", "dialect"]

dialect = Dialect("ml_program", "The globals of ML frameworks.", allows_unknown_ops=True)


class Global(Op, name="ml_program.global"):
    """A named value. One that is not mutable needs its initial `value`."""

    traits = [Symbol]

    sym_name: str = attr(StrAttr)
    value_type: Type = attr(TypeAttr, name="type")
    is_mutable: bool = flag(default=False)
    value: Attribute | None = attr(AnyAttr, default=None)
    sym_visibility: str | None = attr(StrAttr, default=None)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parser.keyword(("public", "private", "nested"))
        is_mutable, name, value = parser.accept("mutable"), parser.symbol_name(), None
        if parser.accept("("):
            value = parser.attribute()
            parser.expect(")")
        type = parser.colon_type()
        return cls(name, type, is_mutable, value, visibility, attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        text = f" {self.sym_visibility or 'public'}{' mutable' * self.is_mutable}"
        text += f" {symbol(self.sym_name)}"
        text += "" if self.value is None else f"({printer.attribute(self.value)})"
        text += f" : {printer.type(self.value_type)}"
        return text + printer.attr_dict(self.attributes, self.inherent_names)

    def verify_types(self) -> None:
        if not self.is_mutable and self.value is None:
            raise self.error("immutable global must have an initial value")
