"""The transitive reduction of the graph of tokens."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from operator import and_, or_

from pymlir.dialects import air, func, scf
from pymlir.ir import Operation, Value
from pymlir.rewrite import Pass
from pymlir.transforms.air.dependency import may_converse
from pymlir.transforms.air.hazards import Hazards, shares_origin
from pymlir.transforms.air.tokens import Carrier, token_of

__all__ = ["AirDependencyCanonicalize"]

_Waiter = air.AsyncOp | air.Execute


class AirDependencyCanonicalize(Pass, name="air-dependency-canonicalize"):
    """Drop each dependency that the others imply, and order the users of a level's buffers."""

    def run(self, root: Operation) -> None:
        hazards = Hazards(root)
        for function in root.walk(func.Func):
            for op in function.walk():
                if isinstance(op, air.Herd | air.Execute):
                    _retrace(op, hazards)
            graph = _Graph()
            graph.add(function)
            for op in function.walk():
                if isinstance(op, _Waiter) and not isinstance(op.parent_op, scf.Reduce):
                    op.dependencies = graph.reduced(op.dependencies)


def _retrace(op: air.Herd | air.Execute, hazards: Hazards) -> None:
    """An op that waits for one level that uses its buffers must wait for those after it too."""
    levels = [each.op for each in op.dependencies if isinstance(each.op, air.Hierarchy)]
    levels = [level for level in levels if level.block is op.block]
    own, other = hazards.accesses(op) if levels else [], op.previous_op
    while other is not None and any(level.is_before(other) for level in levels):
        if isinstance(other, air.Hierarchy) and other.results and not may_converse(other, op):
            pairs = [(a, b) for a in hazards.accesses(other) for b in own if shares_origin(a, b)]
            if any(hazards.conflict(*pair) for pair in pairs):
                op.dependencies = [*other.results, *op.dependencies]
        other = other.previous_op


class _Graph:
    """Each token has a bit, in program order, and the bits of those signalled before it."""

    def __init__(self) -> None:
        self._bits: dict[Value, int] = {}
        self._before: dict[Value, int] = {}

    def _bit(self, token: Value) -> int:
        return self._bits.setdefault(token, 1 << len(self._bits))

    def _reach(self, tokens: Iterable[Value]) -> int:
        return reduce(or_, [self._bit(t) | self._before.get(t, 0) for t in tokens], 0)

    def reduced(self, tokens: Iterable[Value]) -> list[Value]:
        """Latest first."""
        distinct = sorted(set(tokens), key=self._bit, reverse=True)
        implied = reduce(or_, [self._before.get(each, 0) for each in distinct], 0)
        return [each for each in distinct if not implied & self._bit(each)]

    def add(self, op: Operation) -> None:
        if isinstance(op, scf.For):
            self._add_loop(op)
        else:
            self._add_regions(op)
        if isinstance(op, _Waiter) and op.results:
            self._before[op.results[0]] = self._reach(op.dependencies)
        elif isinstance(op, scf.Parallel) and (token := token_of(op)) is not None:
            last = op.body.entry.terminator.regions[token.number].entry.terminator.operands[0].op
            if isinstance(last, air.WaitAll) and last.block is not None:
                if set(last.block.arguments) <= set(last.dependencies):
                    self._before[token] = self._reach([op.inits[token.number]])
        elif isinstance(op, Carrier) and not isinstance(op, scf.For):
            for token in [each for each in op.results if each.type is air.token]:
                ends = [region.entry.terminator.operands[token.number] for region in op.regions]
                self._before[token] = reduce(and_, [self._reach([end]) for end in ends])
        for result in [each for each in op.results if each.type is air.token]:
            self._bit(result)

    def _add_regions(self, op: Operation) -> None:
        for block in [block for region in op.regions for block in region.blocks]:
            for argument in [each for each in block.arguments if each.type is air.token]:
                self._bit(argument)
            for inner in block:
                self.add(inner)

    def _add_loop(self, loop: scf.For) -> None:
        """A carried token implies its first value only if each iteration passes that on."""
        self._add_regions(loop)
        passed = zip(loop.carried, loop.body.entry.terminator.operands, strict=True)
        chained = [
            (loop.inits[number], token, loop.results[number])
            for number, (token, following) in enumerate(passed)
            if token.type is air.token and self._reach([following]) & self._bit(token)
        ]
        for first, token, result in chained:
            reach, bit = self._reach([first]), self._bit(token)
            self._before.update({t: b | reach for t, b in self._before.items() if b & bit})
            self._before[token] = self._before[result] = reach
