"""Stack slots are taken once for each call, and not on each trip of a loop."""

from __future__ import annotations

from functools import cache

from pymlir.dialects import llvm
from pymlir.ir import Block, Operation, before, constant_int
from pymlir.ir.dominance import DominatorTree
from pymlir.rewrite import Pass


class LLVMHoistAllocas(Pass, name="llvm-hoist-allocas"):
    """Move each `llvm.alloca` of constant size to the entry, unless one trip sees another's."""

    def run(self, root: Operation) -> None:
        tree_of = cache(DominatorTree)
        for slot in root.walk(llvm.Alloca):
            size, region = constant_int(slot.size), slot.parent_region
            if size is None or region is None or slot.block is region.entry:
                continue
            if not _may_reach_next_trip(slot, tree_of(region)):
                first = region.entry.first_op
                assert first is not None
                with before(first, slot.site):
                    slot.size = llvm.Constant(size, slot.size.type)
                slot.move_before(first)


def _may_reach_next_trip(slot: llvm.Alloca, tree: DominatorTree) -> bool:
    """Whether its address may be held anywhere but in values that its definition dominates."""

    def is_below(block: Block | None) -> bool:
        return block is not None and slot.block is not None and tree.dominates(slot.block, block)

    holders = {slot.results[0]: None}
    pending = list(holders)
    while pending:
        value = pending.pop()
        for user in value.users:
            derived = list(user.results) if _carries_address(user) else []
            if isinstance(user, llvm.Store) and user.value is value:
                home = user.operands[1]
                if not isinstance(home, llvm.Alloca) or not is_below(home.block):
                    return True
                derived = [home]
            for block in user.successors:
                if block is slot.block or not is_below(block):
                    return True
                derived += block.arguments
            pending += [each for each in derived if each not in holders]
            holders.update(dict.fromkeys(derived))
    return False


def _carries_address(op: Operation) -> bool:
    if isinstance(op, llvm.Load | llvm.Call):
        return any(isinstance(t, llvm.PointerType | llvm.StructType) for t in op.result_types)
    return True
