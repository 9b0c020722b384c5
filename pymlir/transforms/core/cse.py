"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from pymlir.ir import Block, Operation, Region, Value
from pymlir.ir.dominance import DominatorTree, has_dominance
from pymlir.ir.nesting import descend
from pymlir.ods import (
    Commutative,
    IsolatedFromAbove,
    NoMemoryEffect,
    RecursiveEffects,
)
from pymlir.ods.effects import each_own_effects, is_removable
from pymlir.rewrite import Pass

__all__ = ["CSE"]

_Known = dict[Hashable, Operation]


class CSE(Pass, name="cse", thread_safe=True):
    """Replace each op that repeats a dominating one, and erase unused ops that have no effect."""

    def run(self, root: Operation) -> None:
        eliminator = _Eliminator()
        for region in root.regions:
            eliminator.visit_region(region, {}, 1)
        for op in eliminator.doomed:
            op.erase()


class _Eliminator:
    def __init__(self) -> None:
        self.doomed: list[Operation] = []
        # Many ops share one dictionary, and all of them outlive the pass's search.
        self._attribute_keys: dict[int, Hashable] = {}

    def visit_region(self, region: Region, known: _Known, depth: int) -> None:
        if not region.blocks:
            return
        children = DominatorTree(region).children if len(region.blocks) > 1 else {}
        pending = [(region.entry, len(known))]
        outer = len(known)
        while pending:
            block, inherited = pending.pop()
            while len(known) > inherited:
                known.popitem()
            self.visit_block(block, known, depth)
            pending += [(child, len(known)) for child in children.get(block, ())]
        while len(known) > outer:
            known.popitem()

    def visit_block(self, block: Block, known: _Known, depth: int) -> None:
        reads: _Known = {}
        for op in block:
            traits = op.all_traits
            if op.regions:
                inner = known if op.is_registered and IsolatedFromAbove not in traits else {}
                for region in op.regions:
                    descend(depth, self.visit_region, region, inner, depth + 1)
            table: _Known | None = known
            if NoMemoryEffect not in traits:
                table = self.table_for(op, known, reads)
            if op.is_terminator:
                continue
            results = op.results
            if not (results and results[0]._users) and op.is_unused and is_removable(op):
                self.doomed.append(op)
            elif table is not None and (key := self.key(op)) is not None:
                twin = table.setdefault(key, op)
                if twin is not op:
                    self.replace(op, twin)

    def table_for(self, op: Operation, known: _Known, reads: _Known) -> _Known | None:
        """Where an op with effects can find its twin. One that may write ends the `reads`."""
        table: _Known | None = known
        for effects in each_own_effects(op):
            for kind in ["write"] if effects is None else [effect.kind for effect in effects]:
                if kind == "write":
                    reads.clear()
                    return None
                is_plain_read = kind == "read" and not op.has(RecursiveEffects)
                table = reads if is_plain_read and table is not None else None
        return table

    def key(self, op: Operation) -> Hashable:
        """Equal for ops that compute the same; None for one that is never compared."""
        attributes = self._attribute_keys.get(id(op._attributes))
        if attributes is None:
            attributes = self._attribute_keys[id(op._attributes)] = frozenset(
                op._attributes.items()
            )
        operands, results = op._operands, op.results
        if Commutative in op.all_traits and (
            len(operands) != 2 or id(operands[0]) > id(operands[1])
        ):
            operands = tuple(sorted(operands, key=id))
        types = results[0].type if len(results) == 1 else tuple(op.result_types)
        key: tuple[object, ...] = type(op), attributes, operands, types
        if not op.regions:
            return key
        return None if any(len(r.blocks) > 1 for r in op.regions) else (key, contents(op))

    def replace(self, op: Operation, twin: Operation) -> None:
        in_graph = op.parent_region is not None and not has_dominance(op.parent_region)
        for old, new in zip(op.results, twin.results, strict=True):
            # In a graph, an earlier user is already filed under its operands.
            earlier = {u for u in old.users if in_graph and u.block is op.block and u.is_before(op)}
            old.replace_all_uses_with(new, but=earlier)
        if op.is_unused:
            self.doomed.append(op)


def contents(root: Operation) -> Hashable:
    """What is inside an op, with its values and blocks numbered."""
    ops = list(root.walk())
    blocks = [block for op in ops for region in op.regions for block in region.blocks]
    values: list[Value] = [argument for block in blocks for argument in block.arguments]
    values += [result for op in ops for result in op.results]
    numbers: dict[Any, int] = {each: number for number, each in enumerate([*blocks, *values])}

    def describe(op: Operation) -> tuple[Hashable, ...]:
        operands = [numbers.get(each, each) for each in (*op.operands, *op.successors)]
        if op.has(Commutative):
            operands.sort(key=hash)
        shape = tuple([len(region.blocks) for region in op.regions])
        place = numbers.get(op.block), len(op.results), getattr(op, "properties", None)
        return op.name, frozenset(op.attributes.items()), tuple(operands), shape, place

    arities = tuple([len(block.arguments) for block in blocks])
    return (
        tuple(map(describe, ops[1:])),
        describe(root)[3],
        arities,
        tuple([v.type for v in values]),
    )
