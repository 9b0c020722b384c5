"""Awaiting what an `air.execute` gives only where it is needed."""

from __future__ import annotations

from pymlir.dialects import async_
from pymlir.ir import Operation
from pymlir.ods import is_effect_free


def await_late(wait: async_.Await) -> None:
    """Repeat `wait`, and what is computed from it, in each task that uses the value.

    Otherwise the parent could block before it has started the put that the value depends on.
    """
    chain: dict[Operation, None] = {wait: None}
    op = wait.next_op
    while op is not None:
        if any(each.op in chain for each in op.operands):
            if is_effect_free(op) and not (op.regions or op.is_terminator):
                chain[op] = None
        op = op.next_op
    for op in reversed(chain):
        _copy_to_users(op)


def _copy_to_users(op: Operation) -> None:
    """Replace `op` by a copy before its first use in each task."""
    firsts: dict[Operation | None, Operation] = {}
    owners: dict[Operation, Operation | None] = {}
    for user in [user for result in op.results for user in result.users]:
        holder = next(
            each
            for each in (user, *user.ancestors())
            if each.block is op.block or isinstance(each.parent_op, async_.Execute)
        )
        task = owners[user] = holder.parent_op
        if task not in firsts or holder.is_before(firsts[task]):
            firsts[task] = holder
    twins = {task: op.clone() for task in firsts}
    for task, first in firsts.items():
        assert first.block is not None
        first.block.insert(twins[task], first)
    for user, task in owners.items():
        copies = dict(zip(op.results, twins[task].results, strict=True))
        user.operands = [copies.get(each, each) for each in user.operands]
    op.erase()
