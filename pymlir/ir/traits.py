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
"""The op ends a block."""
NoTerminator = Trait("NoTerminator")
"""The op's blocks need no terminator."""
IsolatedFromAbove = Trait("IsolatedFromAbove")
"""The op's regions use no value from outside them."""
GraphRegions = Trait("GraphRegions")
"""In the op's regions, a value may be used before it is defined."""
SymbolTable = Trait("SymbolTable")
"""The symbols directly inside the op have distinct names, by which they are found."""
ConstantLike = Trait("ConstantLike")
"""The op's result is its attribute `value`, or its only attribute. Folds see that."""
