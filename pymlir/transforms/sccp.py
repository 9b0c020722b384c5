"""Sparse conditional constant propagation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pymlir.ir import Attribute, Block, Folded, Operation, Region, Value, at_start, detached
from pymlir.ir.dominance import has_dominance
from pymlir.ods import BranchOp, FunctionOp, ReturnLike
from pymlir.ods.effects import is_removable
from pymlir.ods.interfaces import RegionBranchOp
from pymlir.rewrite import Pass
from pymlir.rewrite.folding import ConstantPool, is_in_place, materialize_constant
from pymlir.transforms.call_graph import CallGraph

__all__ = ["SCCP"]


class _Fact(NamedTuple):
    """What a value is known to be, and the dialect that can build that."""

    constant: Attribute | None
    dialect: str = ""


_VARYING = _Fact(None)


class SCCP(Pass, name="sccp"):
    """Replace the values that are constant on every path that can run, even across calls."""

    def run(self, root: Operation) -> None:
        facts, pool = _Analysis(root).solve(), ConstantPool(root)
        made: dict[tuple[Any, ...], Value | None] = {}

        def replace(value: Value, near: Operation) -> bool:
            constant, dialect = facts.get(value, _VARYING)
            if constant is None:
                return False
            home = pool.home(near)
            key = home, dialect, constant, value.type
            if key not in made:
                with at_start(home, value.site):
                    built = materialize_constant(dialect, constant, value.type)
                # Several dialects may build their constants with one op.
                made[key] = made.setdefault((home, type(built), constant, value.type), built)
                if built is not made[key] and built is not None and built.op is not None:
                    built.op.erase()
            if (twin := made[key]) is not None:
                value.replace_all_uses_with(twin)
            return twin is not None

        pending = [block for region in root.regions for block in reversed(region.blocks)]
        while pending:
            block = pending.pop()
            for op in block:
                replaced = [replace(result, op) for result in op.results]
                if replaced and all(replaced) and is_removable(op):
                    op.erase()
                else:
                    pending += [each for region in op.regions for each in reversed(region.blocks)]
            for argument in block.arguments:
                if block.first_op is not None:
                    replace(argument, block.first_op)


class _Analysis:
    """A value without a fact has not been reached. Facts only move on, to constant, to varying."""

    def __init__(self, root: Operation) -> None:
        self.root = root
        self.graph = CallGraph(root)
        self.facts: dict[Value, _Fact] = {}
        self.followers: dict[Value, dict[Value, None]] = {}
        self.live: set[Block | None] = set()
        self.pending: dict[Operation, None] = {}
        self.calls: dict[Operation | None, dict[Operation, None]] = {}
        self.returns: dict[Operation | None, dict[Operation, None]] = {}
        self.escaping = {
            f for op, f in self.graph.references(root) if self.graph.callee(op) is not f
        }

    def solve(self) -> dict[Value, _Fact]:
        self.enter_blindly(self.root.regions)
        while self.pending:
            op = self.pending.popitem()[0]
            if op.block in self.live:
                self.visit(op)
        return self.facts

    def learn(self, start: Value, fact: _Fact) -> None:
        work = [(start, fact)]
        for value, given in work:
            old = self.facts.get(value)
            if old is None or (old.constant is not None and old.constant is not given.constant):
                new = self.facts[value] = given if old is None else _VARYING
                self.pending.update(value._users)
                work += [(follower, new) for follower in self.followers.get(value, ())]

    def flow(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        """From now on, each target may hold whatever its source does."""
        for source, target in zip(sources, targets, strict=False):
            if source.type is not target.type:
                self.learn(target, _VARYING)
                continue
            self.followers.setdefault(source, {})[target] = None
            if source in self.facts:
                self.learn(target, self.facts[source])
        self.give_up(targets[len(sources) :])

    def give_up(self, values: Iterable[Value]) -> None:
        for value in values:
            self.learn(value, _VARYING)

    def enter(self, block: Block) -> None:
        if block not in self.live:
            self.live.add(block)
            self.pending.update(dict.fromkeys(reversed(block.ops)))
            region = block.parent_region
            if region is not None and not has_dominance(region):
                # Values in a graph may wait for one another for ever.
                ops = [op for op in block if op._operands]
                self.give_up([result for op in ops for result in op.results])

    def enter_blindly(self, regions: Iterable[Region]) -> None:
        for region in regions:
            if region.blocks:
                self.give_up(region.arguments)
                self.enter(region.entry)

    def constants(self, op: Operation) -> list[Attribute | None] | None:
        """None until every operand has been reached."""
        for operand in op._operands:
            if operand not in self.facts and not self.root.contains(operand):
                self.facts[operand] = _VARYING
        if all(operand in self.facts for operand in op._operands):
            return [self.facts[operand].constant for operand in op._operands]
        return None

    def visit(self, op: Operation) -> None:
        constants, parent = self.constants(op), op.parent_op
        if constants is None:
            return
        if isinstance(op, FunctionOp):
            if op in self.escaping or not self.graph.is_internal(op):
                self.enter_blindly(op.regions)
        elif isinstance(op, RegionBranchOp):
            self.follow_region_edges(op, op, constants)
        elif callee := self.graph.callee(op):
            self.follow_call(op, callee)
        elif op.regions or op._successors:
            self.give_up(op.results)
            self.enter_blindly(op.regions)
        elif op.results:
            self.follow_fold(op, constants)
        if op._successors:
            self.follow_branch(op, constants)
        elif op.next_op is None and parent is not None:
            self.follow_exit(op, parent, constants)

    def follow_exit(
        self, op: Operation, parent: Operation, constants: list[Attribute | None]
    ) -> None:
        if isinstance(parent, RegionBranchOp) and parent is not self.root:
            if op.is_registered and op.is_terminator:
                self.follow_region_edges(parent, op, constants)
            else:
                self.give_up(parent.results)
                self.enter_blindly(parent.regions)
        elif isinstance(parent, FunctionOp):
            self.returns.setdefault(parent, {})[op] = None
            for call in self.calls.get(parent, ()):
                self.flow(op.operands if op.has(ReturnLike) else (), call.results)

    def follow_call(self, call: Any, callee: Operation) -> None:
        self.calls.setdefault(callee, {})[call] = None
        self.flow(call.call_arguments, callee.regions[0].arguments)
        self.enter(callee.regions[0].entry)
        for last in self.returns.get(callee, ()):
            self.flow(last.operands if last.has(ReturnLike) else (), call.results)

    def follow_branch(self, op: Operation, constants: list[Attribute | None]) -> None:
        taken = op.successor_for(constants) if isinstance(op, BranchOp) else None
        for number, block in enumerate(op.successors):
            if taken is None or taken is block:
                self.enter(block)
                if isinstance(op, BranchOp):
                    produced = op.produced_operands(number)
                    self.give_up(block.arguments[:produced])
                    self.flow(op.successor_operands(number), block.arguments[produced:])
                else:
                    self.give_up(block.arguments)

    def follow_region_edges(
        self, owner: Any, source: Operation, constants: list[Attribute | None]
    ) -> None:
        for target, passed, receivers in owner.region_edges(source, constants):
            self.flow(passed, receivers)
            self.give_up({*(target.arguments if target else owner.results)}.difference(receivers))
            if target is not None and target.blocks:
                self.enter(target.entry)

    def follow_fold(self, op: Operation, constants: list[Attribute | None]) -> None:
        stand_ins: dict[Value, Value] = {}
        for operand, constant in zip(op._operands, constants, strict=True):
            if constant is not None and not operand.is_constant:
                with detached():
                    made = materialize_constant(self.facts[operand].dialect, constant, operand.type)
                stand_ins[operand] = made or operand
        outcome = op.constant_value() if op.is_constant else _fold_with(op, stand_ins)
        if outcome is None or isinstance(outcome, bool):
            self.give_up(op.results)
            return
        originals = {twin: operand for operand, twin in stand_ins.items()}
        items = [outcome] if isinstance(outcome, Value | Attribute) else outcome
        for item, result in zip(items, op.results, strict=True):
            if isinstance(item, Attribute):
                self.learn(result, _Fact(item, op.dialect_name))
            elif (source := originals.get(item, item)) in self.facts:
                self.flow([source], [result])
            else:
                self.give_up([result])


def _fold_with(op: Operation, stand_ins: dict[Value, Value]) -> Folded:
    """What `op` would fold to, were some of its operands others. The op is left as it was."""
    operands, attributes, types = op._operands, op._attributes, op.result_types
    if stand_ins:
        op.operands = [stand_ins.get(each, each) for each in operands]
    outcome = op.fold()
    for _ in range(2):
        outcome = op.fold() if is_in_place(op, outcome) else outcome
    if op._operands is not operands:
        op.operands = operands
    op._attributes = attributes
    for result, type in zip(op.results, types, strict=True):
        result.type = type
    return None if is_in_place(op, outcome) else outcome
