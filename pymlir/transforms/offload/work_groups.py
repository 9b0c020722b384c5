"""One kernel for a sequence of small ops. A work-group's threads share out the points of each,
and then wait for one another. They all follow the loops and branches around those ops.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pymlir.analysis.memory import is_memref, views_of
from pymlir.analysis.sizes import buffer_bytes, byte_size, round_up
from pymlir.chips import PORTABLE
from pymlir.dialects import cf, gpu, linalg, memref, scf
from pymlir.dialects.gpu.attributes import MAPPINGS
from pymlir.ir import IntegerAttr, Operation, Value, after, before, insert
from pymlir.ods import effects_of
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.async_copies import STAGES
from pymlir.transforms.offload import launches
from pymlir.transforms.offload.assertions import can_hoist_assertions, hoist_assertions
from pymlir.transforms.offload.points import share_out
from pymlir.transforms.offload.steps import (
    can_share,
    extents,
    is_followed_by_all,
    is_quick,
    steps_of,
    writes,
)

_MOST_THREADS, _THREAD_UNIT = 512, 64
_TINY = 8
"""So few elements stay in one thread's registers, and are done sooner than a barrier."""
_ARGUMENT_BYTES = 3072
"""Drivers take 4 KiB, and some arguments are added later."""


def _allocations(root: Operation) -> list[memref.Alloc]:
    return [op for op in steps_of(root) if isinstance(op, memref.Alloc)]


def _can_move_space(alloc: memref.Alloc) -> bool:
    """Whether it is static, and no branch or select mixes it with other buffers."""
    views = views_of(alloc)
    return not alloc.operands and not any(
        user.is_terminator or any(is_memref(each) and each not in views for each in user.results)
        for view in views
        for user in view.users
    )


def _buffers(loop: Operation) -> list[list[memref.Alloc]]:
    """What can be in shared memory, in sets of one type whose lifetimes follow one another."""
    time = {op: number for number, op in enumerate(loop.walk())}
    sets: list[list[memref.Alloc]] = []
    ends: dict[Value, int] = {}
    for alloc in filter(_can_move_space, _allocations(loop)):
        users = [user for view in views_of(alloc) for user in view.users]
        users = [each for each in users if not isinstance(each, memref.Dealloc)]
        around = [op for each in users for op in (each, *each.ancestors())]
        uses = [op for op in around if op.block is alloc.block]
        ends[alloc] = max([time[op] for each in (alloc, *uses) for op in each.walk()])
        for each in sets:
            if each[-1].type is alloc.type and ends[each[-1]] < time[alloc]:
                each.append(alloc)
                break
        else:
            sets.append([alloc])
    return sets


def _bytes(buffers: Sequence[Sequence[memref.Alloc]]) -> int:
    return sum([round_up(buffer_bytes(each[0].type), 16) for each in buffers])


def fits_work_groups(loop: scf.Forall) -> bool:
    """Whether the loop is mapped to blocks, and is made of elementwise ops on small tensors."""
    structured = list(loop.walk(linalg.StructuredOp))
    return (
        list(loop.mapping or ()) == [MAPPINGS["block"].attribute("x")]
        and loop.is_normalized
        and can_share(loop)
        and {kind for op in structured for kind in op.iterators} == {"parallel"}
        and not _spilled(loop)
        and not list(loop.walk(cf.Assert))
    )


def group_for_each_point(loop: scf.Forall) -> None:
    threads = _threads_for(loop)
    with before(loop), launches.launch(loop.upper_bounds[0], threads) as kernel:
        launches.take_body(loop, kernel.block_ids[:1])
    loop.erase()
    _cooperate(kernel, threads)


def fits_one_group(loop: Operation) -> bool:
    """Whether a sequential loop has work for several threads, and too little for a GPU."""
    if not isinstance(loop, scf.For | scf.While) or not can_share(loop):
        return False
    outside = {each for region in loop.regions for each in region.captured_values()}
    arguments = [*outside, *_spilled(loop)]
    return (
        any(prod(extents(op)) > _TINY for op in steps_of(loop))
        and all(is_quick(op) for op in loop.walk() if is_followed_by_all(op))
        and all(size in outside for op in _allocations(loop) for size in op.operands)
        and can_hoist_assertions(loop)
        and sum([round_up(byte_size(each.type), 8) for each in arguments]) <= _ARGUMENT_BYTES
    )


def _spilled(loop: Operation) -> list[memref.Alloc]:
    """The temporaries that shared memory cannot hold."""
    spilled = [op for op in _allocations(loop) if not _can_move_space(op)]
    buffers = sorted(_buffers(loop), key=lambda each: buffer_bytes(each[0].type))
    while _bytes(buffers) > PORTABLE.workgroup_bytes:
        spilled += buffers.pop()
    return spilled


def in_one_group(loop: Operation) -> None:
    threads = _threads_for(loop)
    for alloc in _spilled(loop):
        with before(loop):  # A size may be negative where the loop makes no iteration.
            alloc.operands = [ix.value(ix.maximum(size, 0)) for size in alloc.operands]
            insert(alloc)
        with after(loop):
            memref.Dealloc(alloc)
    hoist_assertions(loop)
    for each in loop.walk(scf.For):  # Its temporaries are no tiles, to be fetched ahead.
        each.set_attribute(STAGES, IntegerAttr(1))
    _cooperate(launches.into_kernel([loop], threads), threads)


def _threads_for(loop: Operation) -> int:
    points = max([1, *[extents(op)[0] for op in steps_of(loop)]])
    return min(round_up(points, _THREAD_UNIT), _MOST_THREADS)


def _cooperate(kernel: gpu.Launch, threads: int) -> None:
    space, thread = gpu.AddressSpace.attribute("workgroup"), kernel.thread_ids[0]
    for allocs in _buffers(kernel):
        buffer = kernel.add_workgroup_buffer(allocs[0].type.with_(memory_space=space))
        for alloc in allocs:
            for view in views_of(alloc):
                view.type = view.type.with_(memory_space=space)
            alloc.replace_with(buffer)
    for op in list(steps_of(kernel)):
        if isinstance(op, memref.Dealloc):
            op.erase()
        elif effects_of(op) != []:
            with after(op):
                gpu.Barrier()
            _share(op, thread, threads)
    launches.run_privately(kernel)


def _share(op: Operation, thread: Value, threads: int) -> None:
    """An op that only reads is run by all threads, since all need its results."""
    op = launches.as_linalg_copy(op) if isinstance(op, memref.Copy) else op
    with before(op):
        if isinstance(op, linalg.StructuredOp):
            share_out(op, thread, threads)
            op.erase()
        elif isinstance(op, scf.Forall | scf.Parallel):
            with ix.shared_out(launches.counts_of(op), thread, threads) as trips:
                launches.take_body(op, trips)
            op.erase()
        elif writes(op):
            with scf.when(ix.compare("eq", thread, 0)):
                insert(op)
