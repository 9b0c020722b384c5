"""Which values differ between the PEs of a work-group, and which between the lanes of a PE."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum

from pymlir.conversion.air_common.structure import own_accesses
from pymlir.conversion.air_common.windows import root_of
from pymlir.dialects import air, gpu, scf
from pymlir.ir import Operation, Value


class Varies(IntEnum):
    NEVER = 0
    BY_PE = 1
    BY_LANE = 2


_LANE_OPS = frozenset(
    f"gpu.{name}"
    for name in (
        "lane_id thread_id global_id shuffle rotate all_reduce warp_execute_on_lane_0 "
        "subgroup_reduce subgroup_broadcast"
    ).split()
)
_WAVE_OPS = ("gpu.block_dim", "gpu.subgroup_", "gpu.num_subgroups", "rocdl.", "nvvm.")


def asks_for_lane(op: Operation) -> bool:
    """Whether the op can tell that a PE is a wave."""
    return op.name in _LANE_OPS or op.name.startswith(_WAVE_OPS)


def _varies_by_itself(op: Operation) -> Varies:
    if op.name in _LANE_OPS or op.name.startswith(("gpu.subgroup_mma", "rocdl.", "nvvm.")):
        return Varies.BY_LANE
    return _by_wave(op) if isinstance(op, gpu.SubgroupId) else Varies.NEVER


def _by_wave(op: Operation) -> Varies:
    """Outside a herd, waves are not PEs: they are parts of one team, as lanes are."""
    return Varies.BY_PE if op.enclosing(air.Herd) else Varies.BY_LANE


def _agreement(op: Operation) -> Varies | None:
    """How much a collective's result varies, whatever its operands do. None for other ops."""
    if isinstance(op, gpu.AllReduce):
        return Varies.NEVER
    is_whole_wave = isinstance(op, gpu.SubgroupReduce) and op.cluster_size is None
    return _by_wave(op) if is_whole_wave or isinstance(op, gpu.SubgroupBroadcast) else None


def _deciding_operands(op: Operation) -> Sequence[Value]:
    """Leaves out what a loop only carries."""
    if isinstance(op, scf.While):
        return [op.condition_op.condition]
    return op.operands[:3] if isinstance(op, scf.For) else op.operands


def is_private(buffer: Value | None) -> bool:
    return buffer is not None and air.memory_space(buffer.type) == air.PRIVATE


def is_whole_buffer(root: Value, kernel: Operation) -> bool:
    """Whether `root` is one of the kernel's own buffers, and not a choice among several."""
    return root.op is None and root.block is kernel.regions[0].entry


class Dependence:
    """A private buffer varies as much as anything that is ever stored in it."""

    def __init__(self, kernel: gpu.Launch, given: Mapping[Value, Varies] = {}) -> None:
        self.kernel = kernel
        self._level: dict[object, Varies] = {}
        self._feeds: dict[object, list[object]] = defaultdict(list)
        seeds: dict[object, Varies] = dict.fromkeys(kernel.thread_ids, Varies.BY_LANE)
        for op in kernel.body.walk():
            self._connect(op, seeds)
        pending = [*seeds.items(), *given.items()]
        while pending:
            node, level = pending.pop()
            if level > self._level.get(node, Varies.NEVER):
                self._level[node] = level
                pending += [(each, level) for each in self._feeds[node] if each not in given]

    def _flow(self, sources: Iterable[object], *targets: object) -> None:
        for source in sources:
            self._feeds[source] += targets

    def _connect(self, op: Operation, seeds: dict[object, Varies]) -> None:
        inputs, control = ("inputs", op), ("control", op)
        seeds[inputs] = _varies_by_itself(op)
        self._flow(_deciding_operands(op), inputs)
        if (agreement := _agreement(op)) is None:
            self._flow([inputs], *op.results)
        else:
            seeds[op.results[0]] = agreement
        self._flow([("control", op.parent_op), ("inputs", op.parent_op)], control)
        if isinstance(op, air.Herd):
            seeds.update(dict.fromkeys(op.ids, Varies.BY_PE))
        elif isinstance(op, scf.For):
            self._flow([inputs], op.induction_variable)
            for parts in zip(op.inits, op.yielded, op.carried, op.results, strict=True):
                self._flow(parts[:2], *parts[2:])
        elif isinstance(op, scf.While):
            self._flow([inputs], *op.before.arguments, *op.after.arguments)
            for *sources, carried in zip(op.inits, op.yielded, op.before.arguments, strict=True):
                self._flow(sources, carried)
            passed = zip(op.condition_op.values, op.after.arguments, op.results, strict=True)
            for source, *targets in passed:
                self._flow([source], *targets)
        elif op.regions:
            blocks = [block for region in op.regions for block in region.blocks]
            self._flow([inputs], *[each for block in blocks for each in block.arguments])
            for block in blocks:
                ending = list(block.last_op.operands) if block.last_op else []
                if isinstance(op, scf.If):
                    for value, result in zip(ending, op.results, strict=True):
                        self._flow([value], result)
                else:
                    self._flow(ending, inputs)
        for buffer, writes in own_accesses(op):
            if buffer is not None and is_private(buffer):
                self._connect_private(op, root_of(buffer), writes, seeds)

    def _connect_private(
        self, op: Operation, root: Value, writes: bool, seeds: dict[object, Varies]
    ) -> None:
        roots = [root] if is_whole_buffer(root, self.kernel) else self.kernel.private_buffers
        contents = [("contents", each) for each in roots]
        if not writes or op.results:
            self._flow(contents, ("inputs", op))
        if writes:
            self._flow([("inputs", op), ("control", op)], *contents)
            if op.enclosing(air.Herd):
                seeds.update(dict.fromkeys(contents, Varies.BY_PE))

    def of_value(self, value: Value) -> Varies:
        return self._level.get(value, Varies.NEVER)

    def of_inputs(self, op: Operation) -> Varies:
        """Of what the op reads; for a loop or a branch, of what decides its course."""
        return self._level.get(("inputs", op), Varies.NEVER)

    def of_control(self, op: Operation) -> Varies:
        """Of whether, and how often, the op runs."""
        return self._level.get(("control", op), Varies.NEVER)

    def of(self, op: Operation) -> Varies:
        return max(self.of_inputs(op), self.of_control(op))
