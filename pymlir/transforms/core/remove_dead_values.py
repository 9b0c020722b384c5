"""Removes the values that nothing observable depends on, across loops and calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from pymlir.analysis.calls import CallGraph
from pymlir.analysis.dataflow import Solver
from pymlir.dialects import func, memref, ub
from pymlir.dialects.memref.canonical import replace_known_metadata
from pymlir.ir import Operation, Region, before
from pymlir.ir.operation import destroy
from pymlir.ods import LoopOp, is_effect_free
from pymlir.ods.effects import is_removable
from pymlir.ods.interfaces import RegionBranchOp
from pymlir.rewrite import Pass, Pattern, canonical_patterns, option
from pymlir.rewrite.greedy import Driver
from pymlir.rewrite.regions import erase_dead_cycles
from pymlir.transforms.core.signatures import keep_signature

__all__ = ["RemoveDeadValues"]


class _ControlFlowDriver(Driver):
    """Rewrites only loops and branches, and what that touches."""

    def gather(self, top_down: bool) -> tuple[list[Operation], list[Region]]:
        return [op for op in self.root.walk() if isinstance(op, RegionBranchOp | LoopOp)], []


class _Needs(Solver[bool]):
    """The ops and values that matter. A result of a function has the key (function, number)."""

    def __init__(self, root: Operation) -> None:
        super().__init__()
        self.root = root
        graph = CallGraph(root)
        self.calls: dict[func.Func, list[func.Call]] = {
            each: []
            for each in graph.functions
            if isinstance(each, func.Func) and not graph.has_unknown_callers(each)
        }
        self.receivers: dict[tuple[Operation, int], list[Hashable]] = defaultdict(list)
        """What each operand that is only passed on goes to."""
        self._callees: dict[Operation, func.Func] = {}
        for op in root.walk():
            callee = graph.callee(op)
            if isinstance(callee, func.Func) and callee in self.calls:
                if isinstance(op, func.Call):
                    self.calls[callee].append(op)
                else:
                    del self.calls[callee]
        for function, calls in self.calls.items():
            self._follow_calls(function, calls)
        for op in root.walk():
            if isinstance(op, RegionBranchOp):
                self._follow_regions(op)
        self.schedule(root.walk())
        self.solve()

    def _pass_on(self, op: Operation, receivers: Sequence[Hashable]) -> None:
        for position, receiver in enumerate(receivers, len(op.operands) - len(receivers)):
            self.receivers[op, position].append(receiver)

    def _follow_calls(self, function: func.Func, calls: Sequence[func.Call]) -> None:
        for call in calls:
            self._callees[call] = function
            self._pass_on(call, function.body.arguments)
        for block in function.body.blocks:
            if isinstance(last := block.terminator, func.Return):
                self._pass_on(last, [(function, n) for n in range(len(last.operands))])

    def _follow_regions(self, op: Operation) -> None:
        assert isinstance(op, RegionBranchOp)
        ends = [block.terminator for region in op.regions for block in region.blocks]
        for source in [op, *[end for end in ends if end.is_registered and not end.successors]]:
            for edge in op.region_edges(source, [None] * len(source.operands)):
                self._pass_on(source, edge.receivers)

    def keeps(self, op: Operation) -> bool:
        """As upstream, an unused load or allocation stays unless it loses an operand."""
        if op in self.facts or op.regions or is_effect_free(op):
            return op in self.facts
        return all(each in self.facts for each in (op.parent_op, *op.operands))

    def visit(self, op: Operation) -> None:
        used = [each for each in op.results if self.read(each)]
        if op is not self.root and not used:
            if not self.read(op.parent_op) or is_removable(op):
                return
        self.write(op, True)
        for result in used if op in self._callees else ():
            self.write((self._callees[op], result.number), True)
        for position, operand in enumerate(op.operands):
            receivers = self.receivers.get((op, position))
            if not receivers or any(map(self.read, receivers)):
                self.write(operand, True)


def _shrink(function: func.Func, calls: Sequence[func.Call], needs: _Needs) -> None:
    inputs = [each.number for each in function.body.arguments if each in needs.facts]
    outputs = [n for n in range(len(function.output_types)) if (function, n) in needs.facts]
    keep_signature(function, calls, inputs, outputs)


class RemoveDeadValues(Pass, name="remove-dead-values"):
    """Remove dead ops, values that loops carry for nothing, and private functions' idle values."""

    canonicalize: bool = option(default=True, help="then simplify loops and branches")

    def run(self, root: Operation) -> None:
        for region in [each for op in root.walk() for each in op.regions]:
            erase_dead_cycles(region)
        for query in root.walk(memref.ExtractStridedMetadata):
            with before(query):
                replace_known_metadata.function(query)
        needs = _Needs(root)
        dead = [op for op in root.walk(post_order=True) if not needs.keeps(op)]
        poisons = []
        for (op, position), receivers in needs.receivers.items():
            if op in needs.facts and needs.facts.keys().isdisjoint(receivers):
                with before(op):
                    poisons.append(ub.Poison(type=op.operands[position].type))
                op.set_operand(position, poisons[-1])
        destroy(dead)
        for function, calls in needs.calls.items():
            _shrink(function, [each for each in calls if not each.is_erased], needs)
        destroy([each for each in poisons if each.is_unused])
        driver = _ControlFlowDriver(root, self._patterns())
        while self.canonicalize and driver.sweep():
            pass

    def _patterns(self) -> list[Pattern]:
        return [
            each
            for each in canonical_patterns()
            if any(issubclass(root, RegionBranchOp | LoopOp) for root in each.roots)
        ]
