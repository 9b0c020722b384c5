"""Interfaces for control flow, through which passes work on any dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.ir import Attribute, Block, Operation, Region, SymbolRefAttr, Value
from pymlir.ir.traits import Terminator, Trait
from pymlir.ods.op import Interface


class _BranchTypes(Trait):
    def verify(self, op: Any) -> None:
        for number, block in enumerate(op.successors):
            given, wanted = op.successor_operands(number), block.arguments
            wanted = wanted[op.produced_operands(number) :]
            if len(given) != len(wanted):
                raise op.error(
                    f"branch has {len(given)} operands for successor #{number}, "
                    f"but target block has {len(wanted)}"
                )
            for value, argument in zip(given, wanted, strict=True):
                if value.type is not argument.type:
                    message = f"type mismatch for bb argument #{argument.number} of successor"
                    raise op.error(f"{message} #{number}")


class BranchOp(Interface):
    """A terminator that passes operands to its successors' arguments."""

    traits = [_BranchTypes("Branch", Terminator)]

    def successor_operands(self, number: int) -> Sequence[Value]:
        raise NotImplementedError

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        raise NotImplementedError

    def produced_operands(self, number: int) -> int:
        """How many leading arguments of the successor the op supplies by itself."""
        return 0

    def successor_for(self, operands: Sequence[Attribute | None]) -> Block | None:
        """The successor taken, if the constants known for the operands decide it."""
        return None


class CallOp(Interface):
    """An op that calls a function."""

    @property
    def call_target(self) -> SymbolRefAttr | Value:
        raise NotImplementedError

    @property
    def call_arguments(self) -> Sequence[Value]:
        raise NotImplementedError


class LoopOp(Interface):
    """An op that runs regions repeatedly, from which invariant code can be moved out."""

    def loop_regions(self) -> Sequence[Region]:
        assert isinstance(self, Operation)
        return self.regions
