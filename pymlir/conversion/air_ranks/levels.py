"""Running a level of the hierarchy as host code."""

from __future__ import annotations

from collections.abc import Iterator

from pymlir.analysis.memory import views_of
from pymlir.conversion.air_ranks.building import ahead_of
from pymlir.conversion.air_to_rocdl.gathering import gather_users, span_of
from pymlir.dialects import air, func, memref
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Operation, Value, before
from pymlir.transforms.air import structure
from pymlir.transforms.air.structure import outermost_level
from pymlir.transforms.core.inlining import move_here


def run_on_host(level: air.Hierarchy) -> None:
    """Its instances run one after another, and the levels inside it become kernels."""
    for op in level.walk():
        if op.enclosing(air.Hierarchy) is level and isinstance(op, memref.Alloc):
            if not structure.is_local(op):
                _free_at_end(op)
    with ahead_of(level):
        structure.loop_nest(structure.loop_bounds(level), (), lambda at, _: move_body(level, at))
    replace_by_token(level)


def move_body(level: air.Hierarchy, ids: list[Value]) -> list[Value]:
    move_here(level.body.entry, [*ids, *level.sizes, *level.arguments])
    return []


def replace_by_token(op: Operation) -> None:
    with before(op):
        op.replace_with([air.WaitAll(result_types=[air.token]).results[0] for _ in op.results])


def gather_private_buffers(function: func.Func) -> None:
    """Put each host buffer of which every PE has a copy in the smallest launch that will do."""
    for alloc in filter(_is_per_pe, _host_buffers(function)):
        span = span_of([op for op in _users(alloc) if not isinstance(op, memref.Dealloc)])
        if span[0].block is alloc.block:
            alloc.move_before(span[0])
            gather_users(alloc)


def use_global_memory(function: func.Func) -> None:
    """For the host's other local buffers, or one kernel would hold all between their uses."""
    for alloc in _host_buffers(function):
        if not _is_per_pe(alloc):
            _free_at_end(alloc)
            for view in views_of(alloc):
                view.type = ranked(view).with_(memory_space=None)


def _host_buffers(function: func.Func) -> Iterator[memref.Alloc]:
    """Those of spaces 1 and 2 that are made outside launches, and whose uses are all in sight."""
    for alloc in function.walk(memref.Alloc):
        if structure.is_local(alloc) and outermost_level(alloc) is alloc:
            if not any(isinstance(op, func.Call) or op.is_terminator for op in _users(alloc)):
                yield alloc


def _is_per_pe(alloc: memref.Alloc) -> bool:
    is_private = air.memory_space(alloc.type) == air.PRIVATE
    return is_private and any(op.enclosing(air.Herd) for op in _users(alloc))


def _users(buffer: Value) -> list[Operation]:
    return [user for view in views_of(buffer) for user in view.users]


def _free_at_end(alloc: memref.Alloc) -> None:
    """An instance's buffer needs no dealloc, but the host's does."""
    assert alloc.block is not None
    users = _users(alloc)
    if not any(isinstance(op, memref.Dealloc) or op.is_terminator for op in users):
        with before(alloc.block.terminator):
            holders = [each for op in users for each in (op, *op.ancestors())]
            started = [op for op in dict.fromkeys(holders) if op.block is alloc.block]
            if tokens := [each for op in started for each in op.results if each.type is air.token]:
                air.WaitAll(dependencies=tokens, result_types=())
            memref.Dealloc(alloc)
