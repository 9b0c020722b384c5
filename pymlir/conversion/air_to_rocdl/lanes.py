"""Uniformity under AIR's rules, in which a PE is a wave."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from pymlir.analysis.uniformity import Uniformity, Varies, variance_of
from pymlir.dialects import air, gpu
from pymlir.ir import Operation, Value, i32

_PRIVATE_SPACES = air.PRIVATE, gpu.SPACE_NUMBERS["private"]


def asks_for_lane(op: Operation) -> bool:
    """Whether the op can tell that a PE is a wave."""
    return variance_of(op) != "operands" or isinstance(op, gpu.BlockDim | gpu.SubgroupQuery)


def is_private(buffer: Value | None) -> bool:
    return buffer is not None and air.memory_space(buffer.type) in _PRIVATE_SPACES


class HerdUniformity(Uniformity):
    """Of a kernel that may still hold herds. `BY_WAVE` is by PE."""

    def __init__(self, kernel: gpu.Launch, given: Mapping[Value, Varies] = {}) -> None:
        ids = [each for herd in kernel.walk(air.Herd) for each in herd.ids]
        seeds = dict.fromkeys(kernel.thread_ids, Varies.BY_LANE)
        super().__init__(kernel, {**seeds, **dict.fromkeys(ids, Varies.BY_WAVE), **given})

    def by_wave(self, op: Operation) -> Varies:
        """Outside a herd, waves are not PEs: they are parts of one team, as lanes are."""
        return Varies.BY_WAVE if op.enclosing(air.Herd) else Varies.BY_LANE

    def is_private(self, buffer: Value) -> bool:
        return is_private(buffer)

    def stored_by(self, op: Operation) -> Varies:
        """Waves that are not in the herd keep what they had."""
        least = Varies.BY_WAVE if op.enclosing(air.Herd) else Varies.NEVER
        return max(super().stored_by(op), least)


class WholeGroup:
    """The team of a barrier."""

    def __init__(self, kernel: gpu.Launch) -> None:
        self._kernel = kernel

    def divergence(self) -> Callable[[Operation], bool]:
        uniformity = HerdUniformity(self._kernel)
        return lambda op: bool(uniformity.of_inputs(op))

    def maximum(self, number: Value) -> Value:
        return gpu.AllReduce(number, "maxsi", uniform=True, type=i32)

    def ignore_idle(self, op: Operation, active: Value) -> None:
        """A barrier takes nothing from them."""
