"""Recomputes cheap values inside launches, so that they need not be kernel arguments."""

from __future__ import annotations

from pymlir.dialects import gpu
from pymlir.ir import Operation, Value
from pymlir.rewrite import Pass

_CHEAP = ("memref.dim", "arith.select", "arith.cmpi")


def sink_into(launch: gpu.Launch) -> None:
    """Copy in the constants that the launch uses, and the cheap ops that need no new argument."""
    captured = launch.body.captured_values()
    available = set(captured)
    copies: dict[Value, Value] = {}
    entry = launch.body.entry
    first = entry.first_op

    def copy(op: Operation) -> None:
        if op.results[0] not in copies:
            entry.insert(op.clone(copies), first)

    for value in captured:
        op = value.op
        if op is None or not (op.is_constant or op.name in _CHEAP):
            continue
        constants = [each.op for each in op.operands if each.op and each.op.is_constant]
        if all(each in available or each.op in constants for each in op.operands):
            for each in (*constants, op):
                copy(each)
    for op in launch.walk() if copies else ():
        if op is not launch and not copies.keys().isdisjoint(op.operands):
            op.operands = [copies.get(each, each) for each in op.operands]


class GpuLaunchSinkIndexComputations(Pass, name="gpu-launch-sink-index-computations"):
    """Copy constants and cheap index computations into the `gpu.launch`es that use them."""

    def run(self, root: Operation) -> None:
        for launch in root.walk(gpu.Launch):
            sink_into(launch)
