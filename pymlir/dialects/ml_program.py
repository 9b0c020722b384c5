"""The globals of the ml_program dialect, which modules exported from PyTorch carry along."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.ir import Attribute, SymbolRefAttr, Symbols, Type, Value
from pymlir.ir.strings import symbol
from pymlir.ods import (
    AnyAttr,
    Dialect,
    Op,
    OpValue,
    Pure,
    StrAttr,
    Symbol,
    TypeAttr,
    attr,
    flag,
    operand,
    result,
)
from pymlir.syntax import Parser, Printer

__all__ = ["Global", "GlobalLoad", "GlobalLoadConst", "GlobalStore", "dialect"]

dialect = Dialect(
    "ml_program", "The globals of ML frameworks.", allows_unknown_ops=True, is_lane_wise=True
)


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


def _verify_access(
    op: Op, found: object, name: SymbolRefAttr, type: Type, is_mutable: bool | None
) -> None:
    if not isinstance(found, Global):
        raise op.error(f"undefined global: {name}")
    if is_mutable not in (None, found.is_mutable):
        raise op.error(f"needs {name} to be {'mutable' if is_mutable else 'immutable'}")
    if found.value_type is not type:
        raise op.error(f"uses '{type}', but {name} holds '{found.value_type}'")


class _Load(OpValue):
    format = "$symbol `:` type($output) attr-dict"

    symbol: SymbolRefAttr = attr(SymbolRefAttr, name="global")
    output = result()

    def result_names(self) -> Sequence[str]:
        return [self.symbol.leaf]

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        is_mutable = False if isinstance(self, GlobalLoadConst) else None
        _verify_access(self, symbols.lookup(self, self.symbol), self.symbol, self.type, is_mutable)


class GlobalLoad(_Load, name="ml_program.global_load"):
    """The value that a global has now."""


class GlobalLoadConst(_Load, name="ml_program.global_load_const"):
    """The value of a global that is not mutable."""

    traits = [Pure]


class GlobalStore(Op, name="ml_program.global_store"):
    """Sets a mutable global."""

    format = "$symbol `=` $value `:` type($value) attr-dict"

    symbol: SymbolRefAttr = attr(SymbolRefAttr, name="global")
    value: Value = operand()

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        _verify_access(self, symbols.lookup(self, self.symbol), self.symbol, self.value.type, True)
