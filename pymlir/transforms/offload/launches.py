"""Kernels that are not tiled: a thread for each point of a loop, or one thread in all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from pymlir.analysis.arguments import TENSOR
from pymlir.dialects import gpu, linalg, memref, scf
from pymlir.ir import UNIT, MemRefType, Operation, Value, at_end, before, insert
from pymlir.rewrite import run_passes
from pymlir.transforms import indices as ix
from pymlir.transforms.offload.eligibility import is_reorderable
from pymlir.transforms.offload.points import share_out

_THREADS, _MOST_THREADS, _MANY_POINTS = 128, 512, 2**20
"""A GPU starts work-groups at a fixed rate, which would bound a loop of many short iterations."""


@contextmanager
def launch(groups: ix.Index, threads: int) -> Iterator[gpu.Launch]:
    """Build a kernel's body. A grid may not be empty, so a dynamic count is tested first."""
    with nullcontext() if isinstance(groups, int) else scf.when(ix.compare("ne", groups, 0)):
        one = ix.value(1)
        kernel = gpu.Launch.over([ix.value(groups), one, one], [ix.value(threads), one, one])
        with at_end(kernel.body.entry):
            yield kernel
            gpu.Terminator()


def run_privately(root: Operation) -> None:
    """Lower the ops inside a kernel's op, which each thread runs by itself."""
    for op in root.walk():
        with before(op):
            if isinstance(op, memref.Alloc):
                op.replace_with(memref.Alloca(type=op.type))
            elif isinstance(op, memref.Dealloc):
                op.erase()
            elif isinstance(op, memref.Copy):
                as_linalg_copy(op)
    for op in list(root.walk(linalg.StructuredOp)):
        if is_reorderable(op):
            with before(op):
                share_out(op, 0, 1)
            op.erase()
    if any(op.dialect_name == "linalg" for op in root.walk()):
        run_passes(root, "convert-linalg-to-loops", verify_each=False)


def as_linalg_copy(op: memref.Copy) -> Operation:
    """The operands of a copy do not overlap."""
    with before(op):
        copy = linalg.Copy([op.source], [op.target], attributes={TENSOR: UNIT})
    op.erase()
    return copy


def in_one_thread(ops: Sequence[Operation]) -> None:
    run_privately(into_kernel(ops, 1))


def into_kernel(ops: Sequence[Operation], threads: int) -> gpu.Launch:
    """Move neighbouring ops into one work-group. The host loads the results that it uses."""
    results = [each for op in ops for each in op.results if each.has_uses]
    following = ops[-1].next_op
    assert following is not None
    with before(following, ops[0].site):
        cells = [
            memref.Alloc(attributes={TENSOR: UNIT}, type=MemRefType((), each.type))
            for each in results
        ]
        loads = [memref.Load(cell) for cell in cells]
        for each, load in zip(results, loads, strict=True):
            each.replace_all_uses_with(load)
        for cell in cells:
            memref.Dealloc(cell)
    with before(loads[0] if loads else following, ops[0].site), launch(1, threads) as kernel:
        for op in ops:
            insert(op)
        for each, cell in zip(results, cells, strict=True):
            memref.Store(each, cell)
    for load in loads:
        fetch(load)
    return kernel


def thread_for_each_point(loop: scf.Forall | scf.Parallel) -> None:
    with before(loop):
        counts = counts_of(loop)
        total = ix.product(counts)
        threads = _MOST_THREADS if isinstance(total, int) and total >= _MANY_POINTS else _THREADS
        if total != 0:
            with launch(ix.divide_up(total, threads), threads) as kernel:
                number = ix.dot([kernel.block_ids[0]], [threads], kernel.thread_ids[0])
                with scf.when(ix.compare("ult", number, total)):
                    take_body(loop, ix.digits(number, counts[::-1])[::-1])
            run_privately(kernel)
    loop.erase()


def counts_of(loop: scf.Forall | scf.Parallel) -> list[ix.Index]:
    return list(map(ix.trip_count, loop.lower_bounds, loop.upper_bounds, loop.steps))


def take_body(loop: scf.Forall | scf.Parallel, trips: Sequence[ix.Index]) -> None:
    """Move it here, as the iteration with these numbers."""
    for variable, trip, lower, step in zip(
        loop.induction_variables, trips, loop.lower_bounds, loop.steps, strict=True
    ):
        variable.replace_all_uses_with(ix.value(ix.dot([trip], [step], lower)))
    for op in loop.body.entry.ops[:-1]:
        insert(op)


def element_view(buffer: Value, indices: Sequence[Value]) -> Value:
    rank = len(indices)
    return memref.subview(buffer, indices, [1] * rank, drop=range(rank)) if rank else buffer


def fetch(load: memref.Load) -> None:
    """Copy the element to the host, which waits for no more than that."""
    with before(load):
        cell = memref.Alloca(type=MemRefType((), load.type))
        gpu.Memcpy(cell, element_view(load.memref, load.indices))
        load.replace_with(memref.Load(cell))
