"""Loops that may wait for another work-item, as a spin lock's does.

The lanes of a gang leave a loop together. One that has taken a lock could then never release it.
"""

from __future__ import annotations

from pymlir.analysis.memory import root_of
from pymlir.dialects import llvm, memref, scf
from pymlir.ir import Operation, Value

_Atomic = memref.AtomicRMW | memref.GenericAtomicRMW


def may_spin(loop: Operation) -> bool:
    """Whether a loop's condition depends on an atomic, or on a load that a fence keeps inside."""
    if not isinstance(loop, scf.While):
        return False
    has_fence = any(isinstance(op, llvm.Fence) for op in loop.walk())
    if not has_fence and not any(isinstance(op, _Atomic) for op in loop.walk()):
        return False
    pending, seen = [loop.condition_op.condition], set()
    while pending:
        value = pending.pop()
        if value in seen or not loop.contains(value):
            continue
        seen.add(value)
        if isinstance(op := value.op, _Atomic):
            return True
        if isinstance(op, memref.Load):  # What an atomic gave may pass through a private variable.
            if has_fence or isinstance(root_of(op.memref).op, memref.Alloca):
                return True
        pending += _sources(value)
    return False


def _sources(value: Value) -> list[Value]:
    """What a value is computed from, or chosen by."""
    assert value.block is not None
    op = value.op or value.block.parent_op
    assert op is not None
    if not op.regions:
        return list(op.operands)
    # A loop's or a branch's values line up at the ends of all these lists.
    own = op.results if value.op else value.block.arguments
    from_end = len(own) - list(own).index(value)
    ends = [block.terminator.operands for region in op.regions for block in region.blocks]
    deciding = [op.condition_op.condition] if isinstance(op, scf.While) else op.operands[:3]
    return [*deciding, *[each[-from_end] for each in (op.operands, *ends) if len(each) >= from_end]]
