"""Loops that wait for another work-item or another rank, as a spin lock's does."""

from __future__ import annotations

from collections.abc import Iterable

from pymlir.analysis.memory import own_accesses, root_of
from pymlir.dialects import llvm, memref, scf, vector
from pymlir.ir import Operation, Value

_Atomic = memref.AtomicRMW | memref.GenericAtomicRMW | llvm.AtomicRMW | llvm.AtomicCmpXchg
_Load = memref.Load | vector.Load | llvm.Load


def may_spin(loop: Operation) -> bool:
    """Whether a loop's condition depends on an atomic, or on a load that a fence keeps inside."""
    if not isinstance(loop, scf.While):
        return False
    has_fence = any(isinstance(op, llvm.Fence) for op in loop.walk())
    if not has_fence and not any(isinstance(op, _Atomic) for op in loop.walk()):
        return False
    for op in [each.op for each in _slice(loop, [loop.condition_op.condition])]:
        if isinstance(op, _Atomic) or (has_fence and isinstance(op, _Load)):
            return True
        # What an atomic gave may pass through a private variable.
        if isinstance(op, memref.Load) and isinstance(root_of(op.memref).op, memref.Alloca):
            return True
    return False


def polls(loop: scf.While, only_by_loads: bool = False) -> bool:
    """Whether it reads memory until that changes, and can itself neither change it nor count."""
    reads = _Load if only_by_loads else _Load | _Atomic
    for op in loop.walk():
        if not op.regions and not isinstance(op, reads | llvm.Fence):
            if any(is_written for _, is_written in own_accesses(op)):
                return False
    deciding = _slice(loop, [loop.condition_op.condition])
    # It may carry what it last read, but nothing that it computes from what it carried.
    carried = {*loop.before.arguments, *loop.after.arguments}
    passed = {*loop.condition_op.operands[1:], *loop.after.entry.terminator.operands}
    advances = carried & _slice(loop, passed & deciding - carried)
    return not advances and any(isinstance(each.op, reads) for each in deciding)


def _slice(loop: Operation, values: Iterable[Value]) -> set[Value]:
    """These values, and those in the loop that they come from."""
    pending, seen = list(values), set[Value]()
    while pending:
        if (value := pending.pop()) not in seen and loop.contains(value):
            seen.add(value)
            pending += _sources(value)
    return seen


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
