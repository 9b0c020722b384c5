"""Turns buffers that are only read and written whole into values, through loops and branches."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pymlir.dialects import scf, ub, vector
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Block, Operation, Value, VectorType, at_end, at_start, before, insert


def promote(block: Block, buffers: Sequence[Value]) -> None:
    """Remove the buffers' transfers, which only `scf.for` and `scf.if` in `block` may hold."""
    writers: dict[Operation, list[Value]] = {}
    holders: set[Operation] = set()
    for buffer in buffers:
        for user in buffer.users:
            holders.update(around := list(user.ancestors()))
            for op in around if isinstance(user, vector.TransferWrite) else ():
                writers[op] = list(dict.fromkeys([*writers.get(op, ()), buffer]))
    with at_start(block):
        types = [VectorType(ranked(each).static_shape, ranked(each).element) for each in buffers]
        fresh: list[Value] = [ub.Poison(type=type) for type in types]
    _Promotion(writers, holders).run(block, dict(zip(buffers, fresh, strict=True)))


class _Promotion:
    def __init__(
        self, writers: dict[Operation, list[Value]], holders: Collection[Operation]
    ) -> None:
        self.writers, self.holders = writers, holders

    def run(self, block: Block, held: dict[Value, Value]) -> dict[Value, Value]:
        """`held` has each buffer's contents, and is brought up to date."""
        for op in block.ops:
            if isinstance(op, vector.TransferRead) and op.base in held:
                op.replace_with(held[op.base])
            elif isinstance(op, vector.TransferWrite) and op.base in held:
                held[op.base] = op.value
                op.erase()
            elif op in self.holders:
                self._enter(op, held)
        return held

    def _enter(self, op: Operation, held: dict[Value, Value]) -> None:
        changed = [each for each in self.writers.get(op, ()) if not _is_local(each, op)]
        inits, is_loop = [held[each] for each in changed], isinstance(op, scf.For)
        for region in op.regions:
            if changed and not region.blocks:
                with at_end(region.add_block(), op.site):
                    scf.Yield()
            for block in region.blocks:
                carried = [block.add_argument(each.type, op.site) for each in inits if is_loop]
                last = self.run(block, held | dict(zip(changed, carried, strict=False)))
                block.terminator.operands = [*block.terminator.operands, *map(last.get, changed)]  # type: ignore[list-item]
        if not changed:
            return
        types = [*op.result_types, *[each.type for each in inits]]
        with before(op):
            operands = [*op.operands, *(inits if is_loop else ())]
            twin = insert(op.create(operands, types, op.attributes, site=op.site))
        for region in op.regions:
            twin.add_region().take_blocks(region)
        count = len(op.results)
        held.update(zip(changed, twin.results[count:], strict=True))
        op.replace_with(twin.results[:count])


def _is_local(buffer: Value, op: Operation) -> bool:
    """Whether what it holds matters only within one run of one of the op's blocks."""
    users = set(buffer.users)
    inside = [each for each in op.walk() if each in users]
    if not inside:
        return True
    holder = inside[0].block
    is_fresh = isinstance(inside[0], vector.TransferWrite) and len(inside) == len(users)
    return is_fresh and all(any(e.block is holder for e in (u, *u.ancestors())) for u in inside)
