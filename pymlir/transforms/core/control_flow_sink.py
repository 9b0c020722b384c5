"""Moves ops into the one branch that uses them."""

from __future__ import annotations

from pymlir.ir import Operation, Region
from pymlir.ods import LoopOp, is_effect_free
from pymlir.ods.interfaces import RegionBranchOp
from pymlir.rewrite import Pass

__all__ = ["ControlFlowSink"]


class ControlFlowSink(Pass, name="control-flow-sink"):
    """Move each op without effects into a region that may not run, if all its users are there."""

    def run(self, root: Operation) -> None:
        # Last first, so that an op follows its users.
        for op in reversed(list(root.walk())[1:]):
            if not op.is_terminator and is_effect_free(op):
                while (region := _only_user_region(op)) is not None:
                    op.move_before(region.entry.ops[0])


def _only_user_region(op: Operation) -> Region | None:
    regions = {_region_beside(op, user) for result in op.results for user in result.users}
    region = regions.pop() if len(regions) == 1 else None
    branch = region.parent_op if region is not None else None
    is_branch = isinstance(branch, RegionBranchOp) and not isinstance(branch, LoopOp)
    return region if is_branch and branch is not None and len(branch.regions) > 1 else None


def _region_beside(op: Operation, user: Operation) -> Region | None:
    """The region that holds `user`, of an op in the block of `op`."""
    for each in (user, *user.ancestors()):
        if each.parent_op is not None and each.parent_op.block is op.block:
            return each.parent_region
    return None
