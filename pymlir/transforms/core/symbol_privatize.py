"""Hides a module's symbols, so that symbol-dce and inline may erase them."""

from __future__ import annotations

from pymlir.ir import Operation, StringAttr
from pymlir.ir.symbols import symbol_name
from pymlir.rewrite import Pass, option

__all__ = ["SymbolPrivatize"]


class SymbolPrivatize(Pass, name="symbol-privatize"):
    """Make the symbols directly inside the root private."""

    exclude: tuple[str, ...] = option(default=(), help="the symbols to leave as they are")

    def run(self, root: Operation) -> None:
        for op in [op for region in root.regions for block in region.blocks for op in block]:
            if symbol_name(op) not in (None, *self.exclude):
                op.set_attribute("sym_visibility", StringAttr("private"))
