"""Running a level of the hierarchy as host code."""

from __future__ import annotations

from pymlir.analysis.memory import views_of
from pymlir.conversion.air_ranks.building import ahead_of, outermost_level
from pymlir.dialects import air, func, memref
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Operation, Value, before
from pymlir.transforms.air import structure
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


def use_global_memory(function: func.Func) -> None:
    """For the host's buffers of spaces 1 and 2: one kernel would hold all between their uses."""
    for alloc in function.walk(memref.Alloc):
        if structure.is_local(alloc) and outermost_level(alloc) is alloc:
            users = _users(alloc)
            is_passed = any(isinstance(op, func.Call) or op.is_terminator for op in users)
            is_per_pe = air.memory_space(alloc.type) == air.PRIVATE
            if not is_passed and not (is_per_pe and any(op.enclosing(air.Herd) for op in users)):
                _free_at_end(alloc)
                for view in views_of(alloc):
                    view.type = ranked(view).with_(memory_space=None)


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
