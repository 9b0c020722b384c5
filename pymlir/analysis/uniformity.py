"""Which values differ between the waves of a work-group, and which between a wave's lanes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any

from pymlir.analysis.dataflow import ForwardAnalysis
from pymlir.analysis.memory import is_allocation, is_memref, own_accesses, root_of
from pymlir.ir import Operation, SymbolRefAttr, Symbols, Value
from pymlir.ir.registry import find_dialect
from pymlir.ods import BranchOp, CallOp
from pymlir.ods.interfaces import LaneVariance, RegionBranchOp, Variance


class Varies(IntEnum):
    """Among the work-items that reach a value together."""

    NEVER = 0
    BY_WAVE = 1
    LINEARLY = 2
    """Lane `l` has `first + l * stride`. Only an analysis that knows strides says so."""
    BY_LANE = 3


@cache
def _is_lane_wise(dialect: str) -> bool:
    found = find_dialect(dialect)
    return found is not None and found.is_lane_wise


def variance_of(op: Operation) -> Variance:
    """What an op declares, or its dialect does. One that says nothing varies by lane."""
    if isinstance(op, LaneVariance):
        return op.lane_variance()
    return "operands" if op.is_registered and _is_lane_wise(op.dialect_name) else "lane"


class Uniformity(ForwardAnalysis[Varies]):
    """`uniformity[value]` says how it varies in `root`, whose surroundings do not, bar `given`.

    A private buffer varies as much as anything that is ever stored in it.
    """

    def __init__(self, root: Operation, given: Mapping[Value, Varies] = {}) -> None:
        self._given = given
        self._symbols = Symbols()
        self._callees: dict[Operation, bool] = {}
        super().__init__(root)

    def of_inputs(self, op: Operation) -> Varies:
        """Of what the op reads; for a loop or a branch, of what decides its course."""
        return self.facts.get(("inputs", op), Varies.NEVER)

    def of_control(self, op: Operation) -> Varies:
        """Of whether, and how often, the op runs."""
        return self.facts.get(("inside", op.parent_op), Varies.NEVER)

    def of(self, op: Operation) -> Varies:
        return max(self.of_inputs(op), self.of_control(op))

    # What a client with another model of execution overrides.

    def by_wave(self, op: Operation) -> Varies:
        """How something varies that the lanes of a wave agree on."""
        return Varies.BY_WAVE

    def is_private(self, buffer: Value) -> bool:
        """Whether each work-item has its own copy."""
        from pymlir.dialects import gpu, memref

        root = root_of(buffer)
        if not is_memref(root):  # A generic pointer may be to the stack.
            return getattr(root.type, "address_space", 0) in (0, 5)
        return isinstance(root.op, memref.Alloca) or gpu.space_of(root.type) == "private"

    def by_itself(self, op: Operation) -> Varies:
        """How an op varies whatever its operands."""
        variance = variance_of(op)
        if variance == "lane" or (isinstance(op, CallOp) and self._callee_varies(op)):
            return Varies.BY_LANE
        return self.by_wave(op) if variance == "wave" else Varies.NEVER

    def refine(self, value: Value, level: Varies) -> Varies:
        """The level of a result or induction variable, whose op's inputs have this one."""
        return level

    # The analysis.

    def _callee_varies(self, call: Any) -> bool:
        if not isinstance(call.call_target, SymbolRefAttr):
            return True
        callee = self._symbols.lookup(call, call.call_target)
        if callee is not None and callee not in self._callees:
            self._callees[callee] = False  # A recursive call adds nothing.
            self._callees[callee] = any(self.by_itself(op) for op in callee.walk())
        return callee is not None and self._callees[callee]

    def _level(self, key: Hashable) -> Varies:
        return self.read(key) or Varies.NEVER

    def _raise(self, key: Hashable, level: Varies) -> None:
        if level > self.facts.get(key, Varies.NEVER):
            self.write(key, level)

    def outside(self, value: Value) -> Varies:
        return self._given.get(value, Varies.NEVER)

    def unknown(self, value: Value) -> Varies:
        owner = value.op or (value.block and value.block.parent_op)
        level = self.merge(value, self.facts.get(value), self._level(("inputs", owner)))
        return self._given.get(value, level)

    def argument(self, value: Value) -> Varies:
        owner = value.block and value.block.parent_op
        if value in self._given or owner is self.root:
            return self.outside(value)
        return self.refine(value, self._level(("inputs", owner)))

    def merge(self, value: Value, old: Varies | None, new: Varies) -> Varies:
        owner = value.op or (value.block and value.block.parent_op)
        level = max(old or Varies.NEVER, new, self._level(("inputs", owner)))
        return Varies.BY_LANE if level is Varies.LINEARLY else level

    def transfer(self, op: Operation, operands: Sequence[Varies]) -> Sequence[Varies]:
        level = self._level(("inputs", op))
        return [
            self._given[each] if each in self._given else self.refine(each, self._agreed(op, level))
            for each in op.results
        ]

    def _agreed(self, op: Operation, level: Varies) -> Varies:
        """A collective gives all who take part one result, whatever their operands."""
        variance = variance_of(op)
        if variance == "group agreement":
            return min(level, self._level(("inside", op.parent_op)))
        if variance == "wave agreement":
            is_partial = self._level(("inside", op.parent_op)) is Varies.BY_LANE
            return Varies.BY_LANE if is_partial else self.by_wave(op)
        return level

    def visit(self, op: Operation) -> None:
        if self.operand_facts(op) is None:
            return
        parent = op.parent_op
        level = max([self.by_itself(op), *[self[each] for each in _deciding(op)]])
        if variance_of(op).endswith("agreement"):
            level = Varies.BY_LANE
        if level is Varies.LINEARLY:
            level = Varies.BY_LANE
        self._raise(("inputs", op), level)
        self._follow_private_memory(op)
        if op.is_terminator and parent is not None and (parent is not self.root or op.successors):
            self._raise(("inputs", parent), level)
            self._raise(("inside", parent), level)
        if op.regions:
            around = self._level(("inside", parent))
            self._raise(("inside", op), max(around, self._level(("inputs", op))))
        if op.regions and variance_of(op).endswith("agreement"):
            for result, fact in zip(op.results, self.transfer(op, ()), strict=True):
                self.write(result, fact)
        else:
            super().visit(op)

    def _follow_private_memory(self, op: Operation) -> None:
        for buffer, writes in own_accesses(op) if op.operands and not op.regions else ():
            if buffer is None or not self.is_private(buffer):
                continue
            root = root_of(buffer)
            own = ("contents", root if is_allocation(root) else "unknown")
            if not writes or op.results:
                others = ("contents", "unknown" if is_allocation(root) else "any")
                self._raise(("inputs", op), max(self._level(own), self._level(others)))
            if writes:
                for key in (own, ("contents", "any")):
                    self._raise(key, self.stored_by(op))

    def stored_by(self, op: Operation) -> Varies:
        """How a private buffer varies once the op has written to it."""
        return max(self._level(("inputs", op)), self._level(("inside", op.parent_op)))


def _deciding(op: Operation) -> Sequence[Value]:
    """The operands, without those that the op only hands on to a region or a block."""
    owner = op.parent_op if op.is_terminator else op
    passed: list[Value] = []
    if isinstance(op, BranchOp):
        passed = [each for n in range(len(op.successors)) for each in op.successor_operands(n)]
    elif isinstance(owner, RegionBranchOp) and op.is_registered and not op.successors:
        edges = owner.region_edges(op, [None] * len(op.operands))
        passed = list(edges[0].passed) if edges else []
    left = list(op.operands)
    for each in passed:
        if each in left:
            left.remove(each)
    return left
