"""Removes each barrier that no pair of conflicting memory accesses needs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from pymlir.analysis.forms import Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import Aliases, function_of, root_of
from pymlir.dialects import gpu, scf
from pymlir.ir import MemRefType, Operation, Value
from pymlir.ods import effects_of
from pymlir.rewrite import Pass
from pymlir.transforms.gpu.buffers import accesses_of, kernels_in, memory_of

_MAX_STEPS = 2000
"""How far the search goes from a barrier before it gives up, and keeps the barrier."""

Phases: TypeAlias = frozenset[tuple[Operation, bool]]
"""For loops around the barrier: whether an odd number of iterations lies in between."""


class _Touch(NamedTuple):
    memory: Hashable
    """A work-group buffer, "global", "dynamic", or "any"."""
    writes: bool
    alternates_in: Operation | None = None
    """The loop whose iterations take turns on the halves of the buffer."""
    is_other_half: bool = False

    def conflicts(self, other: _Touch) -> bool:
        if "any" in (self.memory, other.memory):
            return True
        take_turns = self.alternates_in is not None and self.alternates_in is other.alternates_in
        apart = take_turns and self.is_other_half != other.is_other_half
        return self.memory == other.memory and (self.writes or other.writes) and not apart


_ANYTHING = _Touch("any", True)


class _Search:
    def __init__(self, kernel: gpu.Func, ignored: Sequence[Operation]) -> None:
        self.kernel, self.ignored = kernel, set(ignored)
        self.buffers = set(kernel.workgroup_buffers)
        self.aliases = Aliases(kernel)
        self.alternating = self._alternating(Integers(kernel))
        self.synchronising = {op for each in kernel.walk(gpu.Barrier) for op in each.ancestors()}
        self._touches: dict[Operation, set[_Touch]] = {}

    def _alternating(self, integers: Integers) -> dict[Operation, Operation]:
        """The accesses that choose a buffer's half by the parity of a loop's iteration."""
        counters = {op: integers.counter(op.induction_variable) for op in self.kernel.walk(scf.For)}
        turns = {Form.of(counter) % 2: loop for loop, counter in counters.items() if counter}
        found: dict[Operation, Operation] = {}
        for buffer in self.buffers:
            for access in accesses_of(buffer, integers) or ():
                assert isinstance(buffer.type, MemRefType)
                half = max(buffer.type.num_elements // 2, 1)
                first, last = access.offset // half, (access.offset + (access.width - 1)) // half
                if first.terms and first == last and first in turns:
                    found[access.op] = turns[first]
        return found

    def _memory(self, value: Value | None) -> Hashable:
        if value is None or not isinstance(value.type, MemRefType):
            return "any"
        space, (origin, *others) = memory_of(value), self.aliases[value]
        if space == "private" or (origin in self.buffers and not others):
            return "private" if space == "private" else origin
        if isinstance(root_of(value).op, gpu.DynamicSharedMemory):
            return "dynamic"
        is_given = all(isinstance(each, Value) and function_of(each) for each in (origin, *others))
        return "global" if space == "global" and is_given else "any"

    def touches(self, top: Operation) -> set[_Touch]:
        """The shared memory that an op, or any inside it, may use."""
        if top not in self._touches:
            found = self._touches[top] = set()
            for op in top.walk():
                if (
                    isinstance(op, gpu.Barrier | gpu.SubgroupReduce | scf.For | scf.If)
                    or op in self.ignored
                ):
                    continue
                effects = effects_of(op)
                # A `while` that reads may be waiting for another work-group.
                if effects is None or (effects and isinstance(op, scf.While)):
                    found.add(_ANYTHING)
                for kind, value in effects or ():
                    if (memory := self._memory(value)) != "private":
                        found.add(_Touch(memory, kind != "read", self.alternating.get(op)))
        return self._touches[top]

    def reach(self, barrier: Operation, forward: bool) -> set[_Touch]:
        """What can be touched between this barrier and the next ones, or the previous."""
        found: set[_Touch] = set()
        start: Phases = frozenset([(op, False) for op in barrier.ancestors()])
        pending, seen = self._after(barrier, start, forward), set()
        while pending:
            state = op, phases = pending.pop()
            if state in seen or (isinstance(op, gpu.Barrier) and op is not barrier):
                continue
            seen.add(state)
            if op is None or len(seen) > _MAX_STEPS:
                return {_ANYTHING}
            if op in self.synchronising and isinstance(op, scf.For | scf.If):
                entries = [region.entry for region in op.regions if region.blocks]
                pending += [
                    (each.first_op if forward else each.last_op, phases) for each in entries
                ]
                if op.trip_count if isinstance(op, scf.For) else len(entries) == 2:
                    continue
            else:
                known = dict(phases)
                for touch in self.touches(op):
                    loop = touch.alternates_in
                    if loop is not None and loop in known:
                        found.add(touch._replace(is_other_half=known[loop]))
                    else:
                        found.add(touch._replace(alternates_in=None))
            pending += self._after(op, phases, forward)
        return found

    def _after(
        self, op: Operation, phases: Phases, forward: bool
    ) -> list[tuple[Operation | None, Phases]]:
        """The ops that may run next in this direction; None stands for any."""
        found: list[tuple[Operation | None, Phases]] = []
        while (neighbour := op.next_op if forward else op.previous_op) is None:
            parent = op.parent_op
            if parent is self.kernel:
                return found
            if not isinstance(parent, scf.For | scf.If):
                return [(None, phases)]
            if isinstance(parent, scf.For):
                turned = frozenset([(loop, odd != (loop is parent)) for loop, odd in phases])
                body = parent.body.entry
                found.append((body.first_op if forward else body.last_op, turned))
            op, phases = parent, frozenset([each for each in phases if each[0] is not parent])
        return [*found, (neighbour, phases)]


def eliminate(
    kernel: gpu.Func, barriers: Sequence[Operation], ignored: Sequence[Operation] = ()
) -> None:
    """Remove those of these barriers that are not needed, the ones in inner loops first."""
    search = _Search(kernel, ignored)
    for barrier in sorted(barriers, key=lambda each: -len(list(each.ancestors()))):
        later = search.reach(barrier, forward=True)
        earlier = search.reach(barrier, forward=False) if later else ()
        if not any(first.conflicts(second) for first in earlier for second in later):
            barrier.erase()


class GpuEliminateBarriers(Pass, name="gpu-eliminate-barriers"):
    """Remove the barriers that order no conflicting accesses."""

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            if barriers := list(kernel.walk(gpu.Barrier)):
                eliminate(kernel, barriers)
