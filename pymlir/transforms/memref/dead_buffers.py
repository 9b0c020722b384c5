"""Erases the buffers that are never read, with the ops that write them."""

from __future__ import annotations

from pymlir.analysis.dependences import Dependences, accesses_in, is_private
from pymlir.analysis.memory import is_allocation, views_of
from pymlir.dialects import vector
from pymlir.ir import Operation, Value
from pymlir.ir.operation import destroy

__all__ = ["erase_dead_buffers", "erase_if_unread"]


def erase_if_unread(buffer: Value) -> None:
    """Erase an allocation whose users, and those of its views, only write or free it."""
    if buffer.op is None or not is_allocation(buffer) or not is_private(buffer):
        return
    views = views_of(buffer)
    users = dict.fromkeys([user for view in views for user in view.users])
    if all(each.is_write and each.buffer in views for each in accesses_in(*users)) and all(
        result in views or not result.has_uses for user in users for result in user.results
    ):
        destroy([*users, buffer.op])


def _written_before(read: vector.TransferRead, dependences: Dependences) -> Value | None:
    op = read.previous_op if read.is_plain else None
    while op is not None:
        if isinstance(op, vector.TransferWrite) and op.base is read.base:
            if op.is_plain and op.touches_same(read):
                return op.value
        if any(dependences.conflicts(accesses_in(op), accesses_in(read))):
            return None
        op = op.previous_op
    return None


def erase_dead_buffers(root: Operation) -> None:
    """Forward written vectors to the transfers that read them back, and then erase."""
    dependences = Dependences()
    for read in root.walk(vector.TransferRead):
        if accesses_in(read) and (value := _written_before(read, dependences)):
            read.replace_with(value)
    for op in root.walk():
        for result in op.results[:1]:
            erase_if_unread(result)
