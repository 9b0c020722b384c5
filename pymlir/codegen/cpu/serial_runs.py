"""Fencing off the code that has no SIMD form, so that it can run one lane at a time."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.codegen.cpu.building import is_scalar
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.lanes import LaneAnalysis, Structured, lane_wise_ops
from pymlir.dialects import gpu, scf
from pymlir.ir import Block, Operation, Value, at_end, before


class NotVectorizable(Exception):
    """The kernel has to run with at most so many lanes."""

    def __init__(self, lanes: int = 1) -> None:
        self.lanes = lanes


def has_barrier(op: Operation) -> bool:
    return any(True for _ in op.walk(gpu.Barrier))


def fence_serial_runs(group: Group) -> LaneAnalysis:
    """Put each vector or memref that differs between lanes, with its users, in a region op."""
    while True:
        lanes = LaneAnalysis(group)
        blocks, changed = [group.body.entry], False
        while blocks:
            changed |= _fence_block(blocks.pop(), lanes, blocks)
        if not changed:
            break
    for op in lane_wise_ops(group):
        if op.regions and not isinstance(op, Structured) and has_barrier(op):
            raise NotVectorizable
    return lanes


def _starts_run(op: Operation, lanes: LaneAnalysis) -> bool:
    values = list(op.results)
    if isinstance(op, Structured):
        values += [argument for region in op.regions for argument in region.arguments]
    return any(not is_scalar(value.type) and not lanes.is_uniform(value) for value in values)


def _fence_block(block: Block, lanes: LaneAnalysis, inner_blocks: list[Block]) -> bool:
    ops = block.ops
    position = {op: number for number, op in enumerate(ops)}

    def last_use(value: Value) -> int:
        holders = [each for user in value.users for each in (user, *user.ancestors())]
        return max([position[each] for each in holders if each in position], default=0)

    start, changed = 0, False
    while start < len(ops):
        end = cursor = start
        if _starts_run(ops[start], lanes):
            while cursor <= end:
                wide = [each for each in ops[cursor].results if not is_scalar(each.type)]
                end, cursor = max([end, *map(last_use, wide)]), cursor + 1
            if ops[end].is_terminator:
                raise NotVectorizable
            run = ops[start : end + 1]
            _wrap(run, [each for op in run for each in op.results if last_use(each) > end])
            changed = True
        elif isinstance(ops[start], Structured):
            inner_blocks += [each for region in ops[start].regions for each in region.blocks]
        start = end + 1
    return changed


def _wrap(run: Sequence[Operation], escaping: Sequence[Value]) -> None:
    with before(run[0]):
        fence = scf.ExecuteRegion(result_types=[value.type for value in escaping])
    block = fence.body.add_block()
    for op in run:
        block.insert(op)
    for old, new in zip(escaping, fence.results, strict=True):
        old.replace_all_uses_with(new, where=lambda user: not fence.contains(user))
    with at_end(block):
        scf.Yield(escaping)
