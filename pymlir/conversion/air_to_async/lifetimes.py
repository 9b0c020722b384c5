"""A buffer of space 1 or 2 lasts for the block that allocates it, as it does in a kernel."""

from __future__ import annotations

from pymlir.analysis.memory import views_of
from pymlir.dialects import air, memref
from pymlir.ir import Operation, Value, before
from pymlir.ods import LoopOp
from pymlir.transforms.air.structure import is_local
from pymlir.transforms.air.tokens import token_of


def free_once(root: Operation) -> None:
    """MLIR-AIR's programs may free a buffer on each trip of a loop, or never.

    The hierarchy must be open, and each level wait for its tasks before its terminator.
    """
    for alloc in filter(is_local, root.walk(memref.Alloc)):
        buffer = _handed_on(alloc)
        users = [user for view in views_of(buffer) for user in view.users]
        frees = [user for user in users if isinstance(user, memref.Dealloc)]
        repeated = [each for each in frees if _is_repeated(each, buffer)]
        block = buffer.block
        assert block is not None
        is_passed = any(user.is_terminator or _may_keep(user) for user in users)
        is_awaited = isinstance(block.parent_op, air.Hierarchy) or not any(
            token_of(op) for top in block for op in top.walk()
        )
        for each in repeated:
            each.erase()
        if frees == repeated and is_awaited and not is_passed:
            with before(block.terminator, alloc.site):
                memref.Dealloc(buffer)


def _handed_on(buffer: Value) -> Value:
    holder = buffer.block.parent_op if buffer.block else None
    if isinstance(holder, air.Execute):
        yielded = holder.body.entry.terminator.operands
        if buffer in yielded:
            return holder.outputs[yielded.index(buffer)]
    return buffer


def _is_repeated(free: Operation, buffer: Value) -> bool:
    for op in (free, *free.ancestors()):
        if isinstance(op, LoopOp | air.Hierarchy):
            return True
        if op.block is buffer.block:
            break
    return False


def _may_keep(user: Operation) -> bool:
    return user.name in ("func.call", "arith.select") or isinstance(user, LoopOp)
