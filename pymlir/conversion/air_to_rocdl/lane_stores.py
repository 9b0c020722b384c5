"""Refusing stores in which the lanes of a PE are sure to disagree."""

from __future__ import annotations

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integer_rules import width_of
from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import root_of
from pymlir.analysis.uniformity import Varies
from pymlir.conversion.air_to_rocdl.lanes import HerdUniformity
from pymlir.dialects import air, arith, gpu, memref, vector
from pymlir.ir import Operation, Value

ONE_THREAD_ADVICE = "if a PE is meant to be one thread, use --wave-size 1, or wave_size=1"

_CASTS = arith.SIToFP, arith.UIToFP, arith.ExtF, arith.TruncF, vector.Broadcast


def refuse_lane_races(kernel: gpu.Launch, wave_size: int) -> None:
    """A program that does this takes a PE for one thread."""
    queries = [op for op in kernel.walk() if _counts_lanes(op) and op.enclosing(air.Herd)]
    if wave_size == 1 or not queries:
        return
    lane, uniformity = Atom("lane", 0, wave_size - 1), HerdUniformity(kernel)
    in_group = Form.of(Atom("wave", 0, 1023)) * wave_size + Form.of(lane)
    integers = Integers(
        None,
        {
            op.results[0]: Form.of(lane) if isinstance(op, gpu.LaneId) else in_group
            for op in queries
        },
    )

    def differs(value: Value) -> bool:
        while isinstance(value, _CASTS):
            value = value.operands[0]
        if not width_of(value.type):
            return False
        form = integers[value]
        others = [leaf.source for leaf in form.leaves if leaf.source is not None]
        if any(uniformity[each] > Varies.BY_WAVE for each in others):
            return False
        gaps = [form.substitute(lane, n) - form.substitute(lane, 0) for n in range(1, wave_size)]
        return any(gap.low > 0 or gap.high < 0 for gap in gaps)

    for op in kernel.walk():
        if isinstance(op, memref.Store | vector.Store) and op.enclosing(air.Herd):
            value, buffer, *indices = op.operands
            level = max(uniformity.of_control(op), *[uniformity[n] for n in (buffer, *indices)])
            is_own = uniformity.is_private(buffer) or isinstance(root_of(buffer), memref.Alloca)
            if level <= Varies.BY_WAVE and not is_own and differs(value):
                cause = f"puts different values in one element, from the {wave_size} lanes of a PE"
                raise op.error(f"{cause}; {ONE_THREAD_ADVICE}")


def _counts_lanes(op: Operation) -> bool:
    return isinstance(op, gpu.LaneId) or (
        isinstance(op, gpu.ThreadId | gpu.GlobalId) and not op.axis
    )
