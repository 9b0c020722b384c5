"""Allocations in a kernel become its work-group and private buffers."""

from __future__ import annotations

from math import prod

from pymlir.analysis.memory import viewed, views_of
from pymlir.analysis.sizes import buffer_bytes, round_up
from pymlir.chips import PORTABLE
from pymlir.conversion.air_to_rocdl.lanes import asks_for_lane
from pymlir.conversion.air_to_rocdl.workgroup import WorkGroup
from pymlir.dialects import air, gpu, memref, scf
from pymlir.ir import (
    IntegerAttr,
    MemRefType,
    Operation,
    Symbols,
    Type,
    Value,
    after,
    before,
    i8,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.air.structure import is_local, values_defined_by
from pymlir.transforms.air.windows import largest, reinterpret

STAGING = "air.staging"
"""Marks the allocation of data on its way, which may live in global memory instead."""

_GPU_SPACES = {air.SHARED: 3, air.PRIVATE: 5}
_ALIGNMENT = 16
_Allocation = memref.Alloc | memref.Alloca


def in_space(type: Type, space: int) -> Type:
    moved: Type = type.with_(memory_space=IntegerAttr(space) if space else None)
    return moved


def drop_unused_buffers(kernel: gpu.Launch) -> None:
    for alloc in list(kernel.walk()):
        if not isinstance(alloc, _Allocation):
            continue
        for view in reversed(views_of(alloc)):
            for user in view.users:
                if isinstance(user, memref.Dealloc):
                    user.erase()
            if view.op is not None and view.op.is_unused:
                view.op.erase()


def place_temporaries(kernel: gpu.Launch, wave_size: int) -> None:
    """Give a memory to each allocation that names none: the nearest that all its users share."""
    has_lanes = wave_size > 1 and any(map(asks_for_lane, kernel.walk()))
    for alloc in kernel.walk():
        if isinstance(alloc, _Allocation) and not is_local(alloc):
            is_own = isinstance(alloc, memref.Alloca) or not has_lanes
            space = air.PRIVATE if is_own and alloc.enclosing(air.Herd) else air.SHARED
            _move(alloc, space, "in a launch needs memory space 1 or 2")


def place_globals(root: Operation) -> None:
    """There is one of each, such as a lookup table, so it is in global memory whatever it says."""
    symbols = Symbols()
    uses = [op for op in root.walk(memref.GetGlobal) if is_local(op)]
    names = {op.symbol for op in uses if op.enclosing(air.Hierarchy)}
    for op in [op for op in uses if op.symbol in names]:
        _move(op, air.GLOBAL, "of memory space 1 or 2 cannot be passed on by a loop or a branch")
        if isinstance(holder := symbols.lookup(op, op.symbol), memref.Global):
            holder.memref_type = holder.memref_type.with_(memory_space=None)


def _move(buffer: _Allocation | memref.GetGlobal, space: int, refusal: str) -> None:
    for view in views_of(buffer):
        if any(user.is_terminator or _passes_on(user, view) for user in view.users):
            raise buffer.error(refusal)
        view.type = in_space(view.type, space)


def _passes_on(user: Operation, buffer: Value) -> bool:
    return any(each.type is buffer.type and viewed(each) is not buffer for each in user.results)


def _largest_type(alloc: _Allocation) -> MemRefType:
    type = alloc.type
    assert isinstance(type, MemRefType)
    if type.layout is not None:
        raise alloc.error("in a launch cannot have a layout")
    if type.is_static:
        return type
    bounds = ix.integers([largest(size) for size in _sizes(alloc)])
    if bounds is None:
        raise alloc.error("in a launch needs constant sizes, or sizes with a constant maximum")
    return MemRefType([prod(bounds)], type.element, None, type.memory_space)


def _sizes(alloc: _Allocation) -> list[ix.Index]:
    assert isinstance(alloc.type, MemRefType)
    given = iter(alloc.operands)
    return [next(given) if size is None else size for size in alloc.type.shape]


def _slice(pool: Value, number: ix.Index, stride: int, type: Type) -> Value:
    return memref.View(pool, ix.value(ix.multiply(number, stride)), [], type=type)


def _spill(alloc: _Allocation, kernel: gpu.Launch, stride: int) -> Value:
    """The work-group's part of a global buffer that lasts for the launch."""
    grid = [ix.literal(size) for size in kernel.grid]
    with before(kernel):
        size = ix.value(ix.product([*grid, stride]))
        pool = gpu.Alloc([size], result_types=[MemRefType([None], i8)]).results[0]
    with after(kernel):
        gpu.Dealloc(pool, result_types=[])
    number = ix.dot(kernel.block_ids[::-1], ix.row_major(grid[::-1]))
    return _slice(pool, number, stride, in_space(alloc.type, air.GLOBAL))


def hoist_buffers(group: WorkGroup) -> None:
    kernel = group.kernel
    allocs = [op for op in kernel.walk() if isinstance(op, _Allocation)]
    for captured in filter(is_local, kernel.body.captured_values()):
        user = next(each for each in captured.users if kernel.contains(each))
        raise user.error("uses a buffer of memory space 1 or 2 from outside its launch")
    room = PORTABLE.workgroup_bytes
    for alloc in sorted(allocs, key=lambda each: STAGING in each.attributes):
        if any(_outlives_iteration(user) for view in views_of(alloc) for user in view.users):
            raise alloc.error("in a launch cannot outlive its iteration: allocate before the loop")
        type = _largest_type(alloc)
        with before(alloc):
            if air.memory_space(type) == air.PRIVATE:
                buffer = kernel.add_private_buffer(type, alloc.site)
            else:
                stride = round_up(buffer_bytes(type), _ALIGNMENT)
                copies = group.waves if alloc.enclosing(air.Herd) else 1
                if STAGING in alloc.attributes and stride > room:
                    buffer, stride = _spill(alloc, kernel, stride), 0
                elif copies > 1:
                    pool = MemRefType([stride * copies], i8, None, type.memory_space)
                    buffer = _slice(kernel.add_workgroup_buffer(pool), group.wave, stride, type)
                else:
                    buffer = kernel.add_workgroup_buffer(type)
                room -= stride * copies
            if type is not alloc.type:
                assert isinstance(alloc.type, MemRefType) and alloc.type.strided is not None
                sizes = _sizes(alloc)
                strides = zip(alloc.type.strided.strides, ix.row_major(sizes), strict=True)
                steps = [known or ix.value(found) for known, found in strides]
                buffer = reinterpret(buffer, alloc.type, 0, sizes, steps)
        alloc.replace_with(buffer)


def _outlives_iteration(user: Operation) -> bool:
    return user.is_terminator and isinstance(user.parent_op, scf.For | scf.While)


def use_gpu_spaces(kernel: gpu.Launch) -> None:
    """Renumber AIR's memory spaces as the GPU's."""
    for op in kernel.walk():
        for value in filter(is_local, values_defined_by(op)):
            value.type = in_space(value.type, _GPU_SPACES[air.memory_space(value.type)])
