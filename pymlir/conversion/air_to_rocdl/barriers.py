"""Placing a barrier wherever two work-items could otherwise disagree on the order of two ops."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.analysis.memory import Aliases, own_accesses, root_of
from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.conversion.air_to_rocdl.lanes import is_private
from pymlir.conversion.air_to_rocdl.roles import Role, Roles
from pymlir.conversion.air_to_rocdl.workgroup import WorkGroup
from pymlir.dialects import air, gpu, scf
from pymlir.ir import Block, Operation, Value, before
from pymlir.ods import LoopOp
from pymlir.transforms.air.structure import is_local


class _Access(NamedTuple):
    root: Value | None
    writes: bool
    role: Role | None
    """None for an access by a whole herd, seen from outside it."""
    is_dma: bool
    by_lane: bool


class _Summary(NamedTuple):
    first: frozenset[_Access]
    """The accesses that may come before any barrier."""
    last: frozenset[_Access]
    """Those that may come after every barrier."""
    has_barrier: bool
    """Whether every path passes one."""


_NOTHING: frozenset[_Access] = frozenset()


def place_barriers(group: WorkGroup, uniformity: Uniformity, roles: Roles) -> list[Operation]:
    """Gives the new barriers, some of which may stand where work-items diverge."""
    placer = _Placer(group, uniformity, roles)
    if group.size > 1:
        for op in group.kernel.walk(post_order=True):
            placer.summaries[op] = placer.summarise(op)
    return placer.placed


class _Placer:
    def __init__(self, group: WorkGroup, uniformity: Uniformity, roles: Roles) -> None:
        self.group, self.uniformity, self.roles = group, uniformity, roles
        self.summaries: dict[Operation, _Summary] = {}
        self.placed: list[Operation] = []
        self.aliases = Aliases(group.kernel)

    def summarise(self, op: Operation) -> _Summary:
        if isinstance(op, gpu.Barrier):
            return _Summary(_NOTHING, _NOTHING, True)
        role, is_dma = self.roles.get(op, Role.EACH), isinstance(op, air.DmaMemcpyNd)
        by_lane = self.group.team(op)[1] > 1 and self.uniformity.of(op) == Varies.BY_LANE
        own = frozenset(
            _Access(buffer and root_of(buffer), writes, role, is_dma, by_lane)
            for buffer, writes in own_accesses(op)
            if not is_private(buffer)
        )
        blocks = [block for region in op.regions for block in region.blocks]
        parts = [self.order(block, op) for block in blocks]
        first, last = own.union(*[p.first for p in parts]), own.union(*[p.last for p in parts])
        if isinstance(op, LoopOp) and role is Role.EACH and not isinstance(op, scf.Parallel):
            if self.clash(last, first, blocks[-1].terminator):
                for block in blocks:
                    self.place(block.terminator)
                return _Summary(first, _NOTHING, _surely_runs(op))
        if isinstance(op, air.Herd):
            if self.group.lanes > 1 and self.group.takes_turns(op):
                self.separate_turns(op, last, first)
            first, last = (frozenset(a._replace(role=None) for a in each) for each in (first, last))
        return _Summary(first, last, _surely_runs(op) and all(p.has_barrier for p in parts))

    def order(self, block: Block, owner: Operation) -> _Summary:
        first, pending, has_barrier = _NOTHING, _NOTHING, False
        for op in block.ops:
            summary = self.summaries.pop(op)
            if owner not in self.roles and self.clash(pending, summary.first, op):
                self.place(op)
                pending, has_barrier = _NOTHING, True
            if not has_barrier:
                first |= summary.first
            pending = summary.last if summary.has_barrier else pending | summary.last
            has_barrier |= summary.has_barrier
        return _Summary(first, pending, has_barrier)

    def separate_turns(
        self, herd: air.Herd, last: frozenset[_Access], first: frozenset[_Access]
    ) -> None:
        """The PEs that one wave runs in turn share its copy of the herd's own buffers."""
        reused = [each for each in last if each.root is None or is_local(each.root)]
        if self.clash(frozenset(reused), first, herd):
            self.place(herd.body.entry.terminator)

    def place(self, op: Operation) -> None:
        with before(op):
            self.placed.append(gpu.Barrier())

    def clash(self, earlier: frozenset[_Access], later: frozenset[_Access], at: Operation) -> bool:
        together = not self.uniformity.of_control(at)
        return any(
            (a.writes or b.writes) and self.may_alias(a.root, b.root) and _unordered(a, b, together)
            for a in earlier
            for b in later
        )

    def may_alias(self, a: Value | None, b: Value | None) -> bool:
        if a is None or b is None:
            return not any(is_local(each) for each in (a, b) if each is not None)
        return is_local(a) == is_local(b) and self.aliases.may_alias(a, b)


def _unordered(a: _Access, b: _Access, together: bool) -> bool:
    """Whether `a` needs a barrier to come before `b`, which all the work-group may reach."""
    if a.role is None or b.role is None or a.role is not b.role or a.role is Role.SHARED:
        return True
    # Lanes order their own accesses themselves. But a DMA is complete for all, and all see the
    # same at a place that does not depend on the lane.
    return a.by_lane != b.by_lane or (together and a.is_dma and a.writes != b.writes)


def _surely_runs(op: Operation) -> bool:
    """Whether one of the op's regions is sure to run."""
    if isinstance(op, scf.For):
        return bool(op.trip_count)
    return isinstance(op, air.Herd) or (isinstance(op, scf.If) and bool(op.else_region.blocks))
