"""Promotion of memory slots to SSA values."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from pymlir.ir import Block, Operation, Region, Type, Value, at_start
from pymlir.ir.dominance import DominatorTree, has_dominance
from pymlir.ods.interfaces import SlotAccess, SlotAllocation
from pymlir.rewrite import Pass, option
from pymlir.rewrite.regions import incoming_edges, is_adjustable

__all__ = ["Mem2Reg"]


class Mem2Reg(Pass, name="mem2reg", thread_safe=True):
    """Replace each slot that is only loaded and stored, within one region, by SSA values."""

    region_simplify: bool = option(default=True, help="no effect: no block is added")

    def run(self, root: Operation) -> None:
        graphs: dict[Region, _Graph] = {}
        pending: list[Operation] = [op for op in root.walk() if isinstance(op, SlotAllocation)]
        pending.reverse()
        while pending:
            op = pending.pop()
            region = op.parent_region
            if region is None or not isinstance(op, SlotAllocation) or not has_dominance(region):
                continue
            slot, type = op.results[0], op.slot_type()
            if (
                type is None
                or op.is_unused
                or not all(_is_simple(each, slot, type) for each in slot.users)
            ):
                continue
            graph = graphs[region] = graphs.get(region) or _Graph(region)
            # A slot whose address was kept in this one may now be promotable itself.
            pending += [each.op for each in _Promotion(op, type, graph).run() if each.op]


def _is_simple(user: Operation, slot: Value, type: Type) -> bool:
    is_near = slot.block is not None and user.parent_region is slot.block.parent_region
    return is_near and isinstance(user, SlotAccess) and user.can_promote(slot, type)


class _Graph(DominatorTree):
    @cached_property
    def frontiers(self) -> dict[Block, dict[Block, None]]:
        """For each block, those where its dominance ends."""
        found: dict[Block, dict[Block, None]] = {block: {} for block in self.children}
        for block, dominator in self.parent.items():
            for runner in block.predecessors:
                while runner in found and runner is not dominator and block not in found[runner]:
                    found[runner][block] = None
                    runner = self.parent[runner]
        return found


class _Promotion:
    """One slot. A definition is a store or a value, so that it outlasts the loads' replacement."""

    def __init__(self, allocation: Any, type: Type, graph: _Graph) -> None:
        self.allocation = allocation
        self.type = type
        self.graph = graph
        self.accesses: dict[Block, list[Any]] = {}
        for user in allocation.results[0].users:
            self.accesses.setdefault(user.block, []).append(user)
        self.on_exit: dict[Block, Any] = {allocation.block: None}
        self.on_entry: dict[Block, Any] = {allocation.block: None}
        for block, ops in self.accesses.items():
            block._number_ops()
            ops.sort(key=lambda op: op._order)
            if stores := [op for op in ops if op.stored_value() is not None]:
                self.on_exit[block] = stores[-1]

    @cached_property
    def initial(self) -> Value:
        with at_start(self.allocation.block, self.allocation.site):
            value: Value = self.allocation.initial_value(self.type)
        return value

    def value(self, definition: Any) -> Any:
        if definition is None:
            return self.initial
        return definition.stored_value() if isinstance(definition, SlotAccess) else definition

    def live_blocks(self) -> set[Block]:
        """Those that may read the value that they are entered with."""
        pending = []
        for block, ops in self.accesses.items():
            first = next((op for op in ops if op.results or op.stored_value() is not None), None)
            if first is not None and first.results and block is not self.allocation.block:
                pending.append(block)
        live = set(pending)
        for block in pending:
            for source in block.predecessors:
                if source not in live and source not in self.on_exit:
                    live.add(source)
                    pending.append(source)
        return live

    def joins(self) -> list[Block]:
        """The blocks that need an argument for the value."""
        live, found = self.live_blocks(), dict[Block, None]()
        pending = list(self.on_exit) if live else []
        for block in pending:
            for join in self.graph.frontiers.get(block, ()):
                if join in live and join not in found:
                    found[join] = None
                    pending.append(join)
        return list(found)

    def entering(self, start: Block) -> Any:
        climbed, block = [], start
        while block not in self.on_entry:
            climbed.append(block)
            parent = self.graph.parent.get(block)
            if parent is None or parent in self.on_exit:
                self.on_entry[block] = parent and self.on_exit[parent]
            else:
                block = parent
        self.on_entry.update(dict.fromkeys(climbed, self.on_entry[block]))
        return self.on_entry[start]

    def run(self) -> list[Value]:
        """Promote the slot if the branches allow it. Gives the values that were stored."""
        joins = self.joins()
        if not all(map(is_adjustable, joins)):
            return []
        for join in joins:
            self.on_entry[join] = join.add_argument(self.type, self.allocation.site)
        for join in joins:
            for branch, number in incoming_edges(join):
                source = branch.block
                last = self.on_exit[source] if source in self.on_exit else self.entering(source)
                passed = [*branch.successor_operands(number), self.value(last)]
                branch.set_successor_operands(number, passed)
        for block, ops in self.accesses.items():
            definition, is_reachable = self.entering(block), block in self.graph.children
            for op in ops:
                if op.results:
                    op.results[0].replace_all_uses_with(self.value(definition))
                elif is_reachable and op.stored_value() is not None:
                    definition = op
        accesses = [op for ops in self.accesses.values() for op in ops]
        stored = [value for op in accesses if (value := op.stored_value()) is not None]
        for op in (*accesses, self.allocation):
            op.erase()
        if "initial" in vars(self) and self.initial.op and self.initial.op.is_unused:
            self.initial.op.erase()
        return stored
