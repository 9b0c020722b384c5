"""Traits about an op's structure and its place."""

from __future__ import annotations

from pymlir.ir import Operation, Region, StringAttr, symbol_name
from pymlir.ir.builder import current_site
from pymlir.ir.registry import op_class
from pymlir.ir.traits import NoTerminator, SymbolTable, Terminator, Trait

Commutative = Trait("Commutative")
"""The order of the operands does not matter, so constants are moved to the right."""
ReturnLike = Trait("ReturnLike", Terminator)
"""A terminator that hands its operands to the op around it, or to the caller."""
AffineScope = Trait("AffineScope")
"""Values defined directly inside the op may be affine symbols."""
AutomaticAllocationScope = Trait("AutomaticAllocationScope")
"""What is allocated on the stack inside the op is freed when it ends."""
SameVariadicOperandSize = Trait("SameVariadicOperandSize")
"""The operand fields of varying length all have one length."""
SameVariadicResultSize = Trait("SameVariadicResultSize")
"""The result fields of varying length all have one length."""
AttrSizedOperandSegments = Trait("AttrSizedOperandSegments")
"""Implied by two operand fields of varying length; name it only on an op with fewer."""


class HasParent(Trait):
    """The op stands directly inside one of the named ops."""

    def __init__(self, *names: str) -> None:
        super().__init__(f"HasParent({', '.join(names)})")
        self.names = names

    def verify(self, op: Operation) -> None:
        parent = op.parent_op
        if parent is None or parent.name not in self.names:
            raise op.error(f"expects parent op {' or '.join(map(repr, self.names))}")


class _SingleBlock(Trait):
    def verify(self, op: Operation) -> None:
        for number, region in enumerate(op.regions):
            if len(region.blocks) > 1:
                raise op.error(f"expects region #{number} to have 0 or 1 blocks")
            if region.blocks and region.entry.first_op is None and not op.has(NoTerminator):
                raise op.error("expects a non-empty block")


SingleBlock = _SingleBlock("SingleBlock")
"""Each region has at most one block."""


class ImplicitTerminator(Trait):
    """Each region has at most one block, which ends in the named op. Text may leave that out."""

    def __init__(self, name: str) -> None:
        super().__init__(f"ImplicitTerminator({name})", SingleBlock)
        self.name = name

    def verify(self, op: Operation) -> None:
        for region in op.regions:
            last = region.entry.last_op if region.blocks else None
            if last is not None and last.name != self.name:
                raise op.error(f"expects regions to end with '{self.name}', found '{last.name}'")


def ensure_terminator(region: Region, name: str) -> Region:
    """End `region` with an empty op of this name, unless it has a terminator. Gives the region."""
    block = region.blocks[-1] if region.blocks else region.add_block()
    if block.last_op is None or not block.last_op.is_terminator:
        block.insert(op_class(name).create(site=current_site()))
    return region


def has_bare_terminator(region: Region) -> bool:
    """Whether the entry block's terminator says nothing, and so may be left out of the text."""
    last = region.entry.last_op if region.blocks else None
    return last is None or not (last.operands or last.results or last.attributes)


class _NoRegionArguments(Trait):
    def verify(self, op: Operation) -> None:
        if any(region.arguments for region in op.regions):
            raise op.error("region should have no arguments")


NoRegionArguments = _NoRegionArguments("NoRegionArguments")
"""No region has arguments."""


_VISIBILITIES = [StringAttr(each) for each in ("public", "private", "nested")]


class _Symbol(Trait):
    def verify(self, op: Operation) -> None:
        if symbol_name(op) is None:
            return
        visibility = op.attributes.get("sym_visibility")
        if visibility is not None and visibility not in _VISIBILITIES:
            raise op.error(f"visibility must be public, private or nested, not {visibility}")
        parent = op.parent_op
        if parent is not None and parent.is_registered and not parent.has(SymbolTable):
            raise op.error("symbol's parent must have the SymbolTable trait")


Symbol = _Symbol("Symbol")
"""The op is named by its attribute `sym_name`, and may have a `sym_visibility`."""
