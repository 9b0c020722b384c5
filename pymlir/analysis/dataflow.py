"""The data-flow solver, and the forward analysis of values that most clients derive from."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from pymlir.analysis.calls import CallGraph
from pymlir.ir import Attribute, Block, Operation, Region, Value
from pymlir.ir.dominance import has_dominance
from pymlir.ods import BranchOp, FunctionOp, ReturnLike
from pymlir.ods.interfaces import RegionBranchOp

Fact = TypeVar("Fact")

_MAX_LOOK_BACK = 48
"""How many ops deep a value outside the root is followed."""


class Solver(Generic[Fact]):
    """Visits ops until no fact changes. A fact is about a value, or about any other key."""

    def __init__(self) -> None:
        self.facts: dict[Hashable, Fact] = {}
        self._readers: dict[Hashable, dict[Operation, None]] = {}
        self._pending: dict[Operation, None] = {}
        self._current: Operation | None = None

    def visit(self, op: Operation) -> None:
        """Apply what `op` implies, by `read` and `write`."""
        raise NotImplementedError

    def schedule(self, ops: Iterable[Operation]) -> None:
        """Have these ops visited, the last first."""
        self._pending.update(dict.fromkeys(ops))

    def solve(self) -> None:
        while self._pending:
            self._current = self._pending.popitem()[0]
            self.visit(self._current)
        self._current = None

    def read(self, key: Hashable) -> Fact | None:
        """The fact so far, if any. The current op is visited again when it changes."""
        if self._current is not None:
            self._readers.setdefault(key, {})[self._current] = None
        return self.facts.get(key)

    def write(self, key: Hashable, fact: Fact) -> bool:
        """Set a fact. Gives whether that changed it."""
        if key in self.facts and self.facts[key] == fact:
            return False
        self.facts[key] = fact
        if key in self._readers:
            self._pending.update(self._readers[key])
        return True


class ForwardAnalysis(Solver[Fact]):
    """A fact for each value in `root`, from those of the values that it comes from.

    Facts flow through branches, regions and, with `follows_calls`, calls. A subclass gives
    `unknown`, `join` and `transfer`. `analysis[value]` also answers for a value outside the
    root or newer than the analysis, from the ops that define it; with no root, for any value.
    """

    follows_calls: ClassVar[bool] = False

    def __init__(self, root: Operation | None = None) -> None:
        super().__init__()
        self.root = root
        self.reached: set[Block | None] = set()
        """The blocks that control may enter."""
        self._depth = 0
        self._opaque: set[Operation] = set()
        self._graph = CallGraph(root) if root is not None and self.follows_calls else None
        self._calls: dict[Operation, dict[Operation, None]] = {}
        self._returns: dict[Operation, dict[Operation, None]] = {}
        if root is not None:
            self.start(root)
            self.solve()

    def unknown(self, value: Value) -> Fact:
        """What holds of any value: the top of the lattice."""
        raise NotImplementedError

    def join(self, first: Fact, second: Fact) -> Fact:
        """What holds of a value that may be either. Repeated joins must come to rest."""
        raise NotImplementedError

    def transfer(self, op: Operation, operands: Sequence[Fact]) -> Sequence[Fact] | None:
        """The facts of the results of an op without regions; None if it says nothing."""
        raise NotImplementedError

    def argument(self, value: Value) -> Fact:
        """The fact of a block argument that no value is passed to, such as a loop's counter."""
        return self.unknown(value)

    def merge(self, value: Value, old: Fact | None, new: Fact) -> Fact:
        """The fact of a block argument or result, when one more value arrives at it."""
        return new if old is None else self.join(old, new)

    def constant(self, fact: Fact) -> Attribute | None:
        """The constant that a fact implies, which rules out branches."""
        return None

    def __getitem__(self, value: Value) -> Fact:
        if value not in self.facts:
            self.facts[value] = self.outside(value)
        return self.facts[value]

    def outside(self, value: Value) -> Fact:
        """The fact of a value that the solver does not reach."""
        op = value.op
        if self._depth > _MAX_LOOK_BACK or (op is not None and op.regions):
            return self.unknown(value)
        self._depth += 1
        try:
            if op is None:
                return self.argument(value)
            found = self.transfer(op, [self[each] for each in op.operands])
        finally:
            self._depth -= 1
        return self.unknown(value) if found is None else found[value.number]

    def start(self, root: Operation) -> None:
        self._enter_blindly(root.regions)

    def write(self, key: Hashable, fact: Fact) -> bool:
        if changed := super().write(key, fact):
            if isinstance(key, Value):
                self._pending.update({op: None for op in key._users if op.block in self.reached})
        return changed

    def operand_facts(self, op: Operation) -> list[Fact] | None:
        """None until every operand has been reached."""
        assert self.root is not None
        facts = self.facts
        if any(each not in facts and self.root.contains(each) for each in op._operands):
            return None
        return [self[each] for each in op._operands]

    def visit(self, op: Operation) -> None:
        operands, parent = self.operand_facts(op), op.parent_op
        if operands is None:
            return
        callee = self._graph and self._graph.callee(op)
        if op in self._opaque:
            self._give_up(op.results)
            self._enter_blindly(op.regions)
        elif isinstance(op, FunctionOp):
            if self._graph is None or self._graph.has_unknown_callers(op):
                self._enter_blindly(op.regions)
        elif isinstance(op, RegionBranchOp):
            self._follow_edges(op, op, operands)
        elif callee:
            self._follow_call(op, callee)
        elif op.regions or op._successors:
            self._give_up(op.results)
            self._enter_blindly(op.regions)
        elif op.results:
            found = self.transfer(op, operands) or [self.unknown(each) for each in op.results]
            for result, fact in zip(op.results, found, strict=True):
                self.write(result, fact)
        if op._successors:
            self._follow_branch(op, operands)
        elif op.next_op is None and parent is not None and parent is not self.root:
            self._follow_exit(op, parent, operands)

    def _flow(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        for source, target in zip(sources, targets, strict=False):
            fact = self[source] if source.type is target.type else self.unknown(target)
            self.write(target, self.merge(target, self.facts.get(target), fact))
        self._give_up(targets[len(sources) :])

    def _give_up(self, values: Iterable[Value]) -> None:
        for value in values:
            self.write(value, self.unknown(value))

    def _enter(self, block: Block) -> None:
        if block not in self.reached:
            self.reached.add(block)
            self.schedule(reversed(block.ops))
            region = block.parent_region
            if region is not None and not has_dominance(region):
                self._cut_cycles(block)

    def _cut_cycles(self, block: Block) -> None:
        """Ops in a graph may wait for one another for ever, so nothing is derived of them."""
        for op in block:
            if op._operands:
                self._opaque.add(op)
                self._give_up(op.results)

    def _enter_blindly(self, regions: Iterable[Region]) -> None:
        for region in regions:
            if region.blocks:
                for value in region.arguments:
                    fact = self.argument(value)
                    is_called = region.parent_op in self._calls
                    self.write(value, self.merge(value, self[value], fact) if is_called else fact)
                self._enter(region.entry)

    def _follow_exit(self, op: Operation, parent: Operation, operands: Sequence[Fact]) -> None:
        if isinstance(parent, RegionBranchOp) and parent not in self._opaque:
            if op.is_registered and op.is_terminator:
                self._follow_edges(parent, op, operands)
            else:
                self._give_up(parent.results)
                self._enter_blindly(parent.regions)
        elif isinstance(parent, FunctionOp):
            self._returns.setdefault(parent, {})[op] = None
            for call in self._calls.get(parent, ()):
                self._flow(op.operands if op.has(ReturnLike) else (), call.results)

    def _follow_call(self, call: Any, callee: Operation) -> None:
        self._calls.setdefault(callee, {})[call] = None
        self._flow(call.call_arguments, callee.regions[0].arguments)
        self._enter(callee.regions[0].entry)
        for last in self._returns.get(callee, ()):
            self._flow(last.operands if last.has(ReturnLike) else (), call.results)

    def _follow_branch(self, op: Operation, operands: Sequence[Fact]) -> None:
        constants = [self.constant(each) for each in operands]
        taken = op.successor_for(constants) if isinstance(op, BranchOp) else None
        for number, block in enumerate(op.successors):
            if taken is None or taken is block:
                if isinstance(op, BranchOp):
                    produced = op.produced_operands(number)
                    self._give_up(block.arguments[:produced])
                    self._flow(op.successor_operands(number), block.arguments[produced:])
                else:
                    self._give_up(block.arguments)
                self._enter(block)

    def _follow_edges(self, owner: Any, source: Operation, operands: Sequence[Fact]) -> None:
        constants = [self.constant(each) for each in operands]
        for target, passed, receivers in owner.region_edges(source, constants):
            self._flow(passed, receivers)
            if target is None:
                self._give_up([each for each in owner.results if each not in receivers])
            elif target.blocks:
                for value in target.arguments:
                    if value not in receivers:
                        self.write(value, self.argument(value))
                self._enter(target.entry)
