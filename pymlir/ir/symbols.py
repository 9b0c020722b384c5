"""Symbol tables, and the uses of symbols."""

from __future__ import annotations

from collections.abc import Iterator

from pymlir.ir.attribute import Attribute
from pymlir.ir.attributes import StringAttr, SymbolRefAttr
from pymlir.ir.operation import Operation, UnregisteredOp
from pymlir.ir.traits import SymbolTable


def symbol_name(op: Operation) -> str | None:
    """The name that `op` defines, if any."""
    name = op._attributes.get("sym_name")
    return name.value if isinstance(name, StringAttr) else None


def symbol_visibility(op: Operation) -> str:
    """One of public, private and nested."""
    visibility = op._attributes.get("sym_visibility")
    return visibility.value if isinstance(visibility, StringAttr) else "public"


def nearest_symbol_table(op: Operation) -> Operation | None:
    """`op` if it is a symbol table, else the innermost one around it."""
    table: Operation | None = op
    while table is not None and SymbolTable not in table.all_traits:
        table = table.parent_op
    return table


def referenced_symbols(op: Operation) -> Iterator[SymbolRefAttr]:
    """The symbol references in the attributes of `op`, at any depth."""
    pending: list[Attribute] = list(op._attributes.values())
    if isinstance(op, UnregisteredOp) and op.properties is not None:
        pending.append(op.properties)
    seen = set()
    while pending:
        attribute = pending.pop()
        if isinstance(attribute, SymbolRefAttr):
            yield attribute
        elif attribute not in seen:
            seen.add(attribute)
            pending += attribute.children()


class Symbols:
    """Looks symbols up, reading each table once. It sees only the additions made through it."""

    def __init__(self) -> None:
        self._tables: dict[Operation, dict[str, Operation]] = {}

    def copy(self) -> Symbols:
        """One that has the tables read so far, and keeps those that it reads later to itself."""
        other = Symbols()
        other._tables |= self._tables
        return other

    def table(self, owner: Operation) -> dict[str, Operation]:
        """The symbols directly inside `owner`, by name."""
        if owner not in self._tables:
            ops = [op for region in owner.regions for block in region.blocks for op in block]
            named = [(symbol_name(op), op) for op in reversed(ops)]
            self._tables[owner] = {name: op for name, op in named if name is not None}
        return self._tables[owner]

    def lookup(self, start: Operation, reference: SymbolRefAttr | str) -> Operation | None:
        """What `reference` names, seen from the nearest symbol table at or around `start`."""
        path = [reference] if isinstance(reference, str) else [reference.root, *reference.nested]
        found: Operation | None = start
        while found is not None and SymbolTable not in found.all_traits:
            # An unregistered op may be a symbol table; it is taken for one if it has the name.
            if not found.is_registered and path[0] in self.table(found):
                break
            found = found.parent_op
        for name in path:
            if found is None or (found.is_registered and not found.has(SymbolTable)):
                return None
            found = self.table(found).get(name)
        return found

    def insert(self, owner: Operation, op: Operation, before: Operation | None = None) -> str:
        """Add `op` to the table `owner`, renamed if its name is taken. Gives the name."""
        table = self.table(owner)
        name = wanted = symbol_name(op) or "symbol"
        suffix = 0
        while table.get(name, op) is not op:
            name, suffix = f"{wanted}_{suffix}", suffix + 1
        op.set_attribute("sym_name", StringAttr(name))
        owner.regions[0].entry.insert(op, before)
        table[name] = op
        return name


def lookup_symbol(start: Operation, reference: SymbolRefAttr | str) -> Operation | None:
    """One lookup, as by `Symbols.lookup`. For many, keep a `Symbols`."""
    return Symbols().lookup(start, reference)
