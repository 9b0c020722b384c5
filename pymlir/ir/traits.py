"""The traits that the IR itself acts on. `pymlir.ods` has the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pymlir.ir.operation import Operation


class Trait:
    """A property of an op class. A plain instance is a marker; subclasses add checks."""

    implies: tuple[Trait, ...] = ()

    def __init__(self, description: str, *implies: Trait) -> None:
        self.description = description
        self.implies = implies

    def verify_types(self, op: Operation) -> None:
        """Check what follows from the op's types and attributes alone. The outcome is reused."""

    def verify(self, op: Operation) -> None:
        """Check the rest, before the ops inside are verified."""

    def __repr__(self) -> str:
        return self.description


Terminator = Trait("Terminator")
NoTerminator = Trait("NoTerminator")
IsolatedFromAbove = Trait("IsolatedFromAbove")
GraphRegions = Trait("GraphRegions")
SymbolTable = Trait("SymbolTable")
ConstantLike = Trait("ConstantLike")
