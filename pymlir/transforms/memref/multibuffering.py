"""Gives a buffer that a loop refills several copies, which its iterations use in turn."""

from __future__ import annotations

from pymlir.analysis.memory import views_of
from pymlir.dialects import affine, memref, scf
from pymlir.dialects.affine.builders import apply, d0, d1, d2
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Operation, Value, at_start, before
from pymlir.ods import CallOp
from pymlir.ods.interfaces import ViewLike

__all__ = ["multibuffer"]


def _redirect(old: Value, new: Value) -> None:
    """Give the uses of a view to one with another layout."""
    for user in old.users:
        if isinstance(user, memref.SubView):
            with before(user):
                slices = user.mixed_offsets, user.mixed_sizes, user.mixed_strides
                _redirect(user, memref.subview(new, *slices, drop=user.dropped_dims))
            user.erase()
    old.replace_all_uses_with(new)


def _takes_any_layout(op: Operation) -> bool:
    is_bound = isinstance(op, ViewLike | CallOp | scf.For) or op.is_terminator
    return isinstance(op, memref.SubView) or not is_bound


def _is_refilled(buffer: memref.Alloc, users: list[Operation], loop: Operation) -> bool:
    """Whether each iteration starts by overwriting all of it."""
    first = next(op for op in loop.walk() if op in users)
    is_copy = isinstance(first, memref.Copy) and first.parent_op is loop
    return is_copy and first.operands[1] is buffer is not first.operands[0]


def multibuffer(buffer: memref.Alloc, factor: int, assume_refilled: bool = False) -> Value | None:
    """Replace a static buffer that only one loop uses. None if an iteration may read another's."""
    type, frees = ranked(buffer), [op for op in buffer.users if isinstance(op, memref.Dealloc)]
    users = [op for op in buffer.users if op not in frees]
    loops = [
        loop
        for loop in (users[0].ancestors() if users else ())
        if isinstance(loop, scf.For | affine.For) and all(map(loop.contains, users))
    ]
    if not loops or loops[0].contains(buffer) or factor < 1 or buffer.operands or type.layout:
        return None
    if not all(_takes_any_layout(op) for view in views_of(buffer) for op in view.users):
        return None
    loop, (counter,) = loops[0], loops[0].counters()
    if counter.lower is None or not (assume_refilled or _is_refilled(buffer, users, loop)):
        return None
    with before(buffer):
        shape = type.static_shape
        copies = memref.Alloc(alignment=buffer.alignment, type=type.with_(shape=(factor, *shape)))
    for free in frees:
        free.set_operand(0, copies)
    with at_start(loop.body.entry, buffer.site):
        turn = apply((d0 - d1) // d2 % factor, [counter.variable, counter.lower, counter.step])
        _redirect(buffer, memref.subview(copies, [turn, *[0] * type.rank], [1, *shape], drop=[0]))
    buffer.erase()
    return copies
