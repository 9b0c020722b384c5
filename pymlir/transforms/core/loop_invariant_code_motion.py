"""Loop-invariant code motion."""

from __future__ import annotations

from collections import deque

from pymlir.ir import Operation, Region
from pymlir.ods import LoopOp, Op, RecursiveEffects, is_effect_free
from pymlir.rewrite import Pass

__all__ = ["LoopInvariantCodeMotion"]


class LoopInvariantCodeMotion(Pass, name="loop-invariant-code-motion", thread_safe=True):
    """Move out of each loop the ops that give the same on every trip and are harmless on none."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(post_order=True):
            if isinstance(loop, LoopOp) and loop is not root:
                hoist_invariants(loop)


def hoist_invariants(loop: LoopOp) -> None:
    """The same, for one loop."""
    assert isinstance(loop, Operation)
    for region in loop.loop_regions():
        _hoist(loop, region)


def _hoist(loop: Operation, region: Region) -> None:
    pending = deque([op for block in region.blocks for op in block])
    while pending:
        op = pending.popleft()
        if op.parent_region is region and not op.is_terminator and _can_leave(op, region):
            op.move_before(loop)
            pending += [user for result in op.results for user in result.users]


def _can_leave(root: Operation, region: Region) -> bool:
    pending = [(root, True)]
    while pending:
        op, runs = pending.pop()
        if runs and not (isinstance(op, Op) and op.is_speculatable()):
            return False
        if any(each.block and each.block.parent_region is region for each in op._operands):
            return False
        runs = runs and op.has(RecursiveEffects)
        pending += [(inner, runs) for r in op.regions for block in r.blocks for inner in block]
    return is_effect_free(root)
