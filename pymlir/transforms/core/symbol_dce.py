"""Dead symbol elimination."""

from __future__ import annotations

from collections.abc import Iterator

from pymlir.ir import Operation, SymbolRefAttr, Symbols
from pymlir.ir.symbols import referenced_symbols, symbol_name, symbol_visibility
from pymlir.ods import SymbolTable
from pymlir.rewrite import Pass

__all__ = ["SymbolDCE"]


class SymbolDCE(Pass, name="symbol-dce"):
    """Erase the symbols that nothing outside can see and that nothing live names."""

    def run(self, root: Operation) -> None:
        if not root.has(SymbolTable):
            raise root.error("is not a symbol table, which symbol-dce needs")
        symbols = Symbols()
        unproved: dict[Operation, bool] = {}
        hidden_root = root.block is None or _visibility(root) in (None, "private")
        pending = [(root, hidden_root)]
        named: set[Operation] = set()
        while pending:
            op, is_hidden = pending.pop()
            for target in _named_by(op, symbols) if op is not root else ():
                named.add(target)
                if target in unproved:
                    pending.append((target, unproved.pop(target)))
            for inner in [each for r in op.regions for block in r.blocks for each in block]:
                visibility = _visibility(inner)
                hidden = is_hidden or visibility in (None, "private")
                is_optional = op.has(SymbolTable) and hidden and visibility not in (None, "public")
                if is_optional and inner not in named and inner.is_unused:
                    unproved[inner] = hidden
                else:
                    pending.append((inner, hidden))
        for op in unproved:
            op.erase()


def _visibility(op: Operation) -> str | None:
    """None for an op that is not a symbol."""
    is_symbol = "sym_name" in op.inherent_names and symbol_name(op) is not None
    return symbol_visibility(op) if is_symbol else None


def _named_by(op: Operation, symbols: Symbols) -> Iterator[Operation]:
    """The symbols that the attributes of `op` name, with the tables on the way to them."""
    for reference in referenced_symbols(op) if op._attributes or not op.is_registered else ():
        for scope in {op.parent_op or op, op}:
            for depth in range(len(reference.nested) + 1):
                found = symbols.lookup(
                    scope, SymbolRefAttr(reference.root, reference.nested[:depth])
                )
                if found is not None:
                    yield found
