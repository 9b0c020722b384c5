"""Moves allocations out of loops and branches, or to the stack, and frees buffers sooner."""

from __future__ import annotations

from pymlir.analysis.dependences import is_private
from pymlir.analysis.memory import views_of
from pymlir.analysis.sizes import buffer_bytes
from pymlir.dialects import affine, memref, scf
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Operation, before
from pymlir.ods import AutomaticAllocationScope, LoopOp
from pymlir.rewrite import Pass, option

__all__ = [
    "BufferHoisting",
    "BufferLoopHoisting",
    "OptimizeAllocationLiveness",
    "PromoteBuffersToStack",
    "hoist_from_loops",
]


def _users(buffer: memref.Alloc) -> list[Operation]:
    return [user for view in views_of(buffer) for user in view.users]


def _frees(buffer: memref.Alloc) -> list[Operation]:
    return [user for user in _users(buffer) if isinstance(user, memref.Dealloc)]


def _stays_here(buffer: memref.Alloc) -> bool:
    """Whether only this run of its block can reach the buffer, and nothing else can free it."""
    if any(isinstance(user, memref.Realloc) for user in _users(buffer)):
        return False
    return is_private(buffer) and all(free.block is buffer.block for free in _frees(buffer))


def hoist_from_loops(root: Operation) -> None:
    """Let all iterations of a sequential loop share each buffer that none of them passes on."""
    for buffer in root.walk(memref.Alloc):
        while isinstance(loop := buffer.parent_op, scf.For | scf.While | affine.For):
            if any(map(loop.contains, buffer.operands)) or not _stays_here(buffer):
                break
            buffer.move_before(loop)
            for free in _frees(buffer):
                free.set_operand(0, buffer)
                free.move_after(loop)


class BufferLoopHoisting(Pass, name="buffer-loop-hoisting"):
    """Allocate before a sequential loop the buffers that live for one iteration."""

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        hoist_from_loops(root)


class BufferHoisting(Pass, name="buffer-hoisting"):
    """Allocate before a branch the buffers that it yields. Run it before they get their frees."""

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        if any(root.walk(memref.Dealloc)):
            return  # The buffer of the branch not taken would never be freed.
        for buffer in root.walk(memref.Alloc):
            while isinstance(branch := buffer.parent_op, scf.If | scf.IndexSwitch | affine.If):
                is_yielded = any(user.is_terminator for user in _users(buffer))
                if buffer.operands or not is_yielded:
                    break
                buffer.move_before(branch)


class PromoteBuffersToStack(Pass, name="promote-buffers-to-stack"):
    """Turn small static buffers that do not escape, and are in no loop, into memref.alloca."""

    anchor = "func.func"
    max_alloc_size_in_bytes: int = option(default=1024, help="the largest buffer to take")
    max_rank_of_allocated_memref: int = option(default=1, help="no effect: sizes must be static")

    def run(self, root: Operation) -> None:
        for buffer in root.walk(memref.Alloc):
            type = ranked(buffer)
            if buffer.operands or type.layout or not _stays_here(buffer) or _may_repeat(buffer):
                continue
            if buffer_bytes(type) <= self.max_alloc_size_in_bytes:
                for free in _frees(buffer):
                    free.erase()
                with before(buffer):
                    buffer.replace_with(memref.Alloca(alignment=buffer.alignment, type=type))


def _may_repeat(op: Operation) -> bool:
    """Whether it may run twice before its stack frame is released."""
    while (parent := op.parent_op) is not None and op.block is not None:
        if not op.block.is_entry:
            return True
        # A loop may be a scope by its trait, but its lowering releases nothing.
        if isinstance(parent, LoopOp) or parent.has(AutomaticAllocationScope):
            return isinstance(parent, LoopOp)
        op = parent
    return True


class OptimizeAllocationLiveness(Pass, name="optimize-allocation-liveness"):
    """Free each buffer just after its last use."""

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        for buffer in root.walk(memref.Alloc):
            if len(frees := _frees(buffer)) != 1 or not _stays_here(buffer):
                continue
            busy = {buffer} | {op for user in _users(buffer) for op in (user, *user.ancestors())}
            last = frees[0].previous_op
            while last is not None and last not in busy:
                last = last.previous_op
            frees[0].move_after(last or buffer)
