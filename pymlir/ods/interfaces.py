"""Interfaces for control flow and memory, through which passes work on any dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from pymlir.ir import Attribute, Block, Operation, Region, SymbolRefAttr, Type, Value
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

    branch_name: ClassVar[str] = "cf.br"
    """The unconditional branch that joins the caller to an inlined body of several blocks."""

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


class RegionEdge(NamedTuple):
    """One way that control can go on, with the values that it takes along."""

    target: Region | None
    """The region entered; None for leaving the op."""
    passed: Sequence[Value]
    receivers: Sequence[Value]
    """The region's arguments, or the op's results, that get `passed`. Others may hold anything."""


class RegionBranchOp(Interface):
    """An op that passes control, and values, to its regions and back."""

    def region_edges(
        self, source: Operation, operands: Sequence[Attribute | None]
    ) -> Sequence[RegionEdge]:
        """Where control may go from `source`: this op, or a terminator that leaves a region of it.

        `operands` has the constants known for those of `source`, which may rule edges out.
        """
        raise NotImplementedError


class InliningLimit(Interface):
    """An op that cannot be inlined just anywhere. Any other registered op can."""

    def can_inline_at(self, call: Operation) -> bool:
        """Whether this op, which is the callee or is inside it, stays valid in place of `call`."""
        raise NotImplementedError


class SlotAllocation(Interface):
    """An op whose first result is memory for one value, which `mem2reg` may do without."""

    def slot_type(self) -> Type | None:
        """The type of that value; None if this allocation cannot be promoted."""
        raise NotImplementedError

    def initial_value(self, type: Type) -> Value:
        """Build what a load gives before any store."""
        raise NotImplementedError


class SlotAccess(Interface):
    """A use of a slot that `mem2reg` can erase. Its result, if it has one, is the slot's value."""

    def can_promote(self, slot: Value, type: Type) -> bool:
        """Whether the op only loads or stores the whole `slot` as `type`, or only marks it."""
        raise NotImplementedError

    def stored_value(self) -> Value | None:
        """What the op stores, if it does."""
        return None
