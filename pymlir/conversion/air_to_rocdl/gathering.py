"""Deciding what each kernel holds, where the program has AIR outside launches."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.memory import views_of
from pymlir.dialects import air, func, gpu, memref
from pymlir.ir import (
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    Operation,
    Value,
    after,
    before,
)
from pymlir.ods import LoopOp, is_effect_free
from pymlir.transforms.air.structure import is_local, outermost_level


def outermost_launch(op: Operation) -> air.Launch | None:
    launches = [each for each in (op, *op.ancestors()) if isinstance(each, air.Launch)]
    return launches[-1] if launches else None


def gather_into_launches(function: func.Func) -> None:
    """Put AIR that stands outside any launch into one, with all that shares its buffers."""
    for alloc in function.walk(memref.Alloc):
        if is_local(alloc) and outermost_level(alloc) is alloc:
            gather_users(alloc)
    channels: dict[str, list[Operation]] = {}
    for end in function.walk(air.ChannelEnd):
        channels.setdefault(end.chan_name, []).append(end)
    for ends in channels.values():
        _wrap(ends)
    for op in function.walk():
        if isinstance(op, air.Hierarchy | air.Transfer):
            _wrap([op])


def gather_users(alloc: memref.Alloc) -> None:
    views = views_of(alloc)
    users = [user for view in views for user in view.users]
    for user in users:
        if isinstance(user, memref.Dealloc):
            user.erase()
    users = [user for user in users if not user.is_erased]
    launches = {outermost_launch(user) for user in users}
    if not users:
        alloc.erase()
    elif len(launches) == 1 and (launch := launches.pop()) and _is_own(alloc, launch):
        launch.body.entry.insert(alloc, launch.body.entry.first_op)
    elif any(isinstance(user, air.Transfer) or user.enclosing(air.Hierarchy) for user in users):
        _wrap([alloc, *users])


def _is_own(alloc: memref.Alloc, launch: air.Launch) -> bool:
    """Whether the buffer need not last from one run of the launch to the next."""
    if alloc.operands:
        return False
    loops = [op for op in launch.ancestors() if isinstance(op, LoopOp) and not op.contains(alloc)]
    if not loops:
        return True
    users = {user for view in views_of(alloc) for user in view.users}
    first = next(op for op in launch.walk() if op in users)
    holder = first.parent_op
    return _overwrites(first, alloc) and holder is not None and all(map(holder.contains, users))


def _overwrites(op: Operation, buffer: Value) -> bool:
    if isinstance(op, air.DmaMemcpyNd | air.ChannelGet):
        return op.dst is buffer and not op.window("dst").simplified().sizes
    return op.name in ("linalg.fill", "linalg.copy", "memref.copy") and op.operands[1] is buffer


def span_of(ops: Sequence[Operation]) -> Sequence[Operation]:
    """The shortest run of one block's ops that holds all these."""
    chains = [{each.block: each for each in (op, *op.ancestors())} for op in ops]
    block = next(block for block in chains[0] if all(block in chain for chain in chains))
    holders = {chain[block] for chain in chains}
    if block is None or any(isinstance(holder, func.Func) for holder in holders):
        raise ops[0].error("shares a buffer or a channel across a branch, so no kernel can hold it")
    places = [number for number, op in enumerate(block) if op in holders]
    return block.ops[places[0] : places[-1] + 1]


def _wrap(ops: Sequence[Operation]) -> None:
    """See that one launch holds all these ops."""
    launches = {outermost_launch(op) for op in ops}
    if len(launches) == 1 and None not in launches:
        return
    span = span_of(list(map(outermost_level, ops)))
    with before(span[0]):
        launch = air.Launch.with_body([])
    for op in span:
        launch.body.entry.insert(op, launch.body.entry.last_op)
    first_kept: Operation = launch
    derived = _derived_from_memory(span)
    for op in reversed(span):
        wanted = [each for each in op.results if not all(map(launch.contains, each.users))]
        if wanted and op not in derived:
            op.move_before(first_kept)
            first_kept = op
        for result in wanted if op in derived else ():
            _hand_to_host(result, launch)


def _derived_from_memory(span: Sequence[Operation]) -> set[Operation]:
    derived: set[Operation] = set()
    for op in span:
        is_read = not isinstance(op, memref.Alloc) and not is_effect_free(op)
        if is_read or any(each.op in derived for inner in op.walk() for each in inner.operands):
            derived.add(op)
    return derived


def _hand_to_host(value: Value, launch: air.Launch) -> None:
    """Bring a number out of the kernel, through global memory."""
    assert value.op is not None
    if not isinstance(value.type, IntegerType | IndexType | FloatType):
        raise value.op.error("gives a value to the host, but must run in a kernel")
    type = MemRefType([], value.type)
    with before(launch):
        cell = gpu.Alloc([], result_types=[type]).results[0]
    with after(launch):
        copy = memref.Alloc(type=type)
        gpu.Memcpy(copy, cell, result_types=[])
        value.replace_all_uses_with(memref.Load(copy, []), where=lambda op: not launch.contains(op))
        memref.Dealloc(copy)
        gpu.Dealloc(cell, result_types=[])
    with after(value.op):
        memref.Store(value, cell, [])
