"""Giving each PE its own copy of a private buffer that is allocated outside its herd."""

from __future__ import annotations

from itertools import zip_longest
from math import prod

from pymlir.analysis.memory import own_accesses, views_of
from pymlir.analysis.sizes import buffer_bytes
from pymlir.dialects import air, memref, scf
from pymlir.ir import MemRefType, Operation, Value, at_start, before, i8
from pymlir.ir.builder import insert
from pymlir.transforms import indices as ix


def _writes(op: Operation, buffer: Value) -> bool:
    return not isinstance(op, air.ChannelPut) and (buffer, True) in own_accesses(op)


def replicate_private_buffers(root: Operation) -> None:
    """The hierarchy must be open."""
    for alloc in root.walk(memref.Alloc):
        if air.memory_space(alloc.type) != air.PRIVATE or alloc.enclosing(air.Herd):
            continue
        holder = alloc.parent_op
        if isinstance(holder, air.Execute) and holder.body.entry.first_op is alloc:
            _hoist(alloc, holder)
        uses = [(user, view) for view in views_of(alloc) for user in view.users]
        if any(_writes(user, view) and user.enclosing(air.Herd) for user, view in uses):
            _replicate(alloc, uses)


def _hoist(alloc: memref.Alloc, holder: air.Execute) -> None:
    alloc.move_before(holder)
    for yielded, result in zip(holder.body.entry.terminator.operands, holder.outputs, strict=True):
        if yielded is alloc:
            result.replace_all_uses_with(alloc)


def _replicate(alloc: memref.Alloc, uses: list[tuple[Operation, Value]]) -> None:
    herds = dict.fromkeys(filter(None, [user.enclosing(air.Herd) for user, _ in uses]))
    shapes = [ix.integers(herd.sizes) for herd in herds]
    type = alloc.type
    assert isinstance(type, MemRefType)
    outside = [(user, view) for user, view in uses if not user.enclosing(air.Herd)]
    setters = [user for user, view in outside if _writes(user, view)]
    is_read = any(isinstance(user, memref.Load) for user, _ in outside)
    is_viewed = any(
        view is not alloc and not view.op.enclosing(air.Herd) for _, view in uses if view.op
    )
    if None in shapes or not type.is_static or type.layout is not None:
        raise alloc.error("is private to each PE, so it and its herds need constant sizes")
    runs_once = any(op.results or isinstance(op, air.ChannelGet) for op in setters)
    if is_viewed or runs_once or (setters and is_read):
        raise alloc.error("is private to each PE, so outside herds it can only be filled or read")
    box = [max(sizes) for sizes in zip_longest(*filter(None, shapes), fillvalue=1)]
    stride = -(-buffer_bytes(type) // 16) * 16
    with before(alloc):
        pool = memref.Alloc(type=MemRefType([prod(box) * stride], i8, None, type.memory_space))

    def copy_of(pe: ix.Index) -> Value:
        return memref.View(pool, ix.value(ix.multiply(pe, stride)), [], type=type)

    for herd in herds:
        with at_start(herd.body.entry, herd.site):
            own = copy_of(ix.dot(herd.ids, ix.row_major(box)))
        alloc.replace_all_uses_with(own, where=herd.contains)
    for user in alloc.users:
        if isinstance(user, memref.Dealloc):
            user.set_operand(0, pool)
        elif user in setters:
            with before(user), scf.loop(0, prod(box)) as pe:
                insert(user.clone({alloc: copy_of(pe)}))
            user.erase()
    with before(alloc):
        alloc.replace_with(copy_of(0))
