"""Who runs each op, so that code which ignores its lane has its effect once.

The work-items that reach an op together are a team: a PE's lanes in a herd, else the work-group.
"""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum, auto
from itertools import groupby

from pymlir.analysis.memory import own_accesses
from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.conversion.air_to_rocdl.lanes import is_private
from pymlir.conversion.air_to_rocdl.workgroup import WorkGroup
from pymlir.dialects import air, gpu, memref, scf
from pymlir.ir import Block, IntegerAttr, MemRefType, Operation, Value, after, before
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.guards import guard


class Role(Enum):
    EACH = auto()
    """Every member of the team runs the op, as it is written."""
    LEADER = auto()
    """The first member runs it for the team."""
    SHARED = auto()
    """Its elements, or its iterations, are dealt among the members."""


class Roles(dict[Operation, Role]):
    """The role of each op, and of all inside it, that is not `EACH`. Guards the leaders' ops."""

    def __init__(
        self, group: WorkGroup, uniformity: Uniformity, tiles: Collection[Operation]
    ) -> None:
        """`tiles` are the ops that will be spread over the lanes."""
        self.group, self.uniformity, self.tiles = group, uniformity, tiles
        self._needs_all: set[Operation] = set()
        self._writes: set[Operation] = set()
        for op in group.kernel.walk(post_order=True):
            self._classify(op)
        pending = [group.kernel.body.entry]
        while pending:
            block = pending.pop()
            ops = block.ops
            if self.group.team(ops[-1])[1] > 1:
                self._guard_leaders(block)
            ops = [op for op in ops if op not in self and uniformity.of(op) < Varies.BY_LANE]
            pending += [
                b for op in ops for region in op.regions for b in region.blocks if b.first_op
            ]

    def _classify(self, op: Operation) -> None:
        written = [buffer for buffer, writes in own_accesses(op) if writes]
        if not all(map(is_private, written)):
            self._writes.add(op)
        if self._can_be_shared(op) or (op in self.tiles and not op.regions):
            self.update(dict.fromkeys(op.walk(), Role.SHARED))
        if (
            op in self
            or any(map(is_private, written))
            or isinstance(op, air.Herd | gpu.Barrier)
            or self.uniformity.of(op) == Varies.BY_LANE
        ):
            self._needs_all.add(op)
        for marked in (self._writes, self._needs_all):
            if op in marked and op.parent_op is not None:
                marked.add(op.parent_op)

    def _can_be_shared(self, op: Operation) -> bool:
        if not isinstance(op, air.DmaMemcpyNd | scf.Parallel) or self.group.team(op)[1] == 1:
            return False
        if isinstance(op, scf.Parallel) and (op.results or op in self._needs_all):
            return False
        common = Varies.BY_WAVE if op.enclosing(air.Herd) else Varies.NEVER
        return all(
            self.uniformity.of(inner) <= common
            and not any(is_private(buffer) for buffer, _ in own_accesses(inner))
            for inner in op.walk()
        )

    def _guard_leaders(self, block: Block) -> None:
        for op in reversed(block.ops[:-1]):
            if op in self._needs_all or op.is_constant:
                continue
            users = [user for result in op.results for user in result.users]
            wanted_by_all = any(self.get(user) is not Role.LEADER for user in users)
            if op in self._writes:
                if wanted_by_all and any(isinstance(t, MemRefType) for t in op.result_types):
                    continue
                if wanted_by_all:
                    self._broadcast(op)
            elif wanted_by_all or not users:
                continue
            self.update(dict.fromkeys(op.walk(), Role.LEADER))
        runs = groupby(block.ops, lambda op: self.get(op) is Role.LEADER)
        for run in [list(run) for is_leaders, run in runs if is_leaders]:
            with before(run[0]):
                is_leader = ix.compare("eq", self.group.team(run[0])[0], 0)
            self[guard(run, is_leader)] = Role.LEADER

    def _broadcast(self, op: Operation) -> None:
        """Hand the results of the leader's op to its team, through work-group memory."""
        group = self.group
        for result in [each for each in op.results if each.has_uses]:
            cells = MemRefType([group.waves], result.type, None, IntegerAttr(air.SHARED))
            buffer = group.kernel.add_workgroup_buffer(cells)
            with before(op):
                place: list[Value] = [ix.value(group.wave if op.enclosing(air.Herd) else 0)]
            with after(op):
                store = memref.Store(result, buffer, place)
                result.replace_all_uses_with(memref.Load(buffer, place), but=[store])
            self[store] = Role.LEADER
