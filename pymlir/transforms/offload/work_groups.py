"""One kernel for a sequence of small linalg ops, whose temporaries lie in shared memory."""

from __future__ import annotations

from collections.abc import Iterator

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import is_memref, views_of
from pymlir.analysis.sizes import buffer_bytes, round_up
from pymlir.chips import PORTABLE
from pymlir.dialects import gpu, linalg, memref, scf
from pymlir.dialects.gpu.attributes import MAPPINGS
from pymlir.ir import Block, Operation, Value, after, before, insert
from pymlir.ods import is_effect_free
from pymlir.rewrite import run_passes
from pymlir.transforms import indices as ix
from pymlir.transforms.offload import launches
from pymlir.transforms.offload.eligibility import obstacle_to_tiling, work_of

_MOST_THREADS, _THREAD_UNIT = 512, 64


def _steps(block: Block) -> Iterator[Operation]:
    """The ops that a whole work-group runs together."""
    for op in block.ops[:-1]:
        if isinstance(op, scf.For) and not any(map(is_memref, op.results)):
            yield from _steps(op.body.entry)
        else:
            yield op


def _can_share(op: Operation) -> bool:
    if isinstance(op, linalg.StructuredOp):
        is_own = TENSOR in op.attributes and not obstacle_to_tiling(op)
        return is_own and set(op.iterators) == {"parallel"}
    if isinstance(op, memref.Copy):
        return bool(getattr(op.source.type, "shape", ()))
    if isinstance(op, memref.Alloc):
        return not op.operands
    if isinstance(op, memref.Dealloc):
        return isinstance(op.memref, memref.Alloc) and op.memref.block is op.block
    is_plain = op.dialect_name in ("affine", "arith", "memref") and not op.regions
    return is_plain and is_effect_free(op) and sum(map(is_memref, op.operands)) <= 1


def _buffers(loop: scf.Forall) -> list[list[memref.Alloc]]:
    """The allocations, in sets of one type whose lifetimes follow one another."""
    time = {op: n for n, outer in enumerate(loop.body.entry.ops) for op in outer.walk()}
    sets: list[list[memref.Alloc]] = []
    ends: dict[Value, int] = {}
    for alloc in loop.walk(memref.Alloc):
        users = [user for view in views_of(alloc) for user in view.users]
        ends[alloc] = max([time[e] for e in (alloc, *users) if not isinstance(e, memref.Dealloc)])
        for each in sets:
            if each[-1].type is alloc.type and ends[each[-1]] < time[alloc]:
                each.append(alloc)
                break
        else:
            sets.append([alloc])
    return sets


def fits_work_groups(loop: scf.Forall) -> bool:
    """Whether the loop is mapped to blocks, and is made of elementwise ops on small tensors."""
    return (
        list(loop.mapping or ()) == [MAPPINGS["block"].attribute("x")]
        and loop.is_normalized
        and all(map(_can_share, steps := list(_steps(loop.body.entry))))
        and any(isinstance(op, linalg.StructuredOp) for op in steps)
        and sum([buffer_bytes(each[0].type) for each in _buffers(loop)]) <= PORTABLE.workgroup_bytes
    )


def group_for_each_point(loop: scf.Forall) -> None:
    """The threads share out the points of each op, and then wait for one another."""
    for copy in list(loop.walk(memref.Copy)):
        launches.as_linalg_copy(copy)
    ops, space = list(loop.walk(linalg.StructuredOp)), gpu.AddressSpace.attribute("workgroup")
    threads = min(round_up(max(map(work_of, ops)), _THREAD_UNIT), _MOST_THREADS)
    buffers = _buffers(loop)
    with before(loop), launches.launch(loop.upper_bounds[0], threads) as kernel:
        loop.induction_variables[0].replace_all_uses_with(kernel.block_ids[0])
        for op in loop.body.entry.ops[:-1]:
            insert(op)
        for free in list(kernel.walk(memref.Dealloc)):
            free.erase()
        for allocs in buffers:
            buffer = kernel.add_workgroup_buffer(allocs[0].type.with_(memory_space=space))
            for alloc in allocs:
                for view in views_of(alloc):
                    view.type = view.type.with_(memory_space=space)
                alloc.replace_with(buffer)
        for op in ops:
            with after(op):
                gpu.Barrier()
    run_passes(kernel, "convert-linalg-to-parallel-loops", verify_each=False)
    for nest in list(kernel.walk(scf.Parallel)):
        sizes = list(map(ix.literal, nest.upper_bounds))
        with before(nest), ix.shared_out(sizes, kernel.thread_ids[0], threads) as point:
            for variable, coordinate in zip(nest.induction_variables, point, strict=True):
                variable.replace_all_uses_with(ix.value(coordinate))
            for op in nest.body.entry.ops[:-1]:
                insert(op)
        nest.erase()
    loop.erase()
