"""Runs a loop's copies into shared memory several iterations ahead, in the background."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.forms import Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.sizes import buffer_bytes, byte_size
from pymlir.chips import Chip
from pymlir.dialects import arith, gpu, memref, scf, vector, warp
from pymlir.ir import IntegerAttr, Value, after, at_start, before, insert
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.buffers import (
    Access,
    accesses_of,
    has_descriptor,
    is_whole_load,
    load_or_zeros,
    rotate_buffer,
    spare_workgroup_bytes,
)
from pymlir.transforms.gpu.direct_copies import OtherLanes, lane_order
from pymlir.transforms.gpu.eliminate_barriers import eliminate
from pymlir.transforms.gpu.loop_slices import (
    Slice,
    dependencies,
    leaves_global_memory_alone,
    nest_of,
    refilled,
)

STAGES = "gpu.stages"
"""On an `scf.for`: how many copies to keep of the shared buffers that it refills."""

_USUAL_STAGES = 4
_ON_CORES = warp.LoadMatrices.name, warp.GroupMma.name, "amdgpu.mfma"


def _origin(store: Access, loop: scf.For) -> tuple[memref.Load | vector.Load, Value | None] | None:
    """The global load whose result alone is stored, and its condition if else zeros are."""
    if store.stored is None or not store.stored.has_one_use or store.is_indivisible:
        return None
    load, condition = load_or_zeros(store.stored)
    if load is None or not is_whole_load(load) or not store.is_aligned(WIDEST_ACCESS):
        return None
    inputs = [*load.operands, *([condition] if condition else [])]
    is_pure = dependencies(inputs, nest_of(store.op, loop), loop) is not None
    return (load, condition) if is_pure and loop.contains(load) else None


def _are_direct(kernel: gpu.Func, stores: Sequence[Access], loop: scf.For, chip: Chip) -> bool:
    """Whether AMD's loads straight to LDS can stand for these stores."""
    lanes = OtherLanes(kernel)
    for store in stores:
        found = _origin(store, loop)
        assert found is not None
        (source, *inputs), size = found[0].operands, byte_size(found[0].type)
        inputs += filter(None, found[1:])
        if size != chip.direct_copy_bytes or not has_descriptor(source):
            return False
        if not lane_order(kernel, store.offset, store.width, chip):
            return False
        if not lanes.can_copy(store.op, store.offset, inputs):
            return False
    return True


def _start_copies(stores: Sequence[Access], loop: scf.For) -> None:
    for store in stores:
        found, op = _origin(store, loop), store.op
        assert found and store.stored and store.stored.op
        (source, *indices), (_, base, *place) = found[0].operands, op.operands
        with before(op):
            warp.CopyAsync(base, place, source, indices, store.width, found[1])
        op.erase()
        store.stored.op.erase()


def _defer_products(loop: scf.For) -> bool:
    """Let each iteration's `wgmma` run on into the next, if only that one needs its result."""
    waits, carried = list(loop.walk(warp.GroupWait)), list(loop.carried)
    for wait in waits:
        start = wait.accumulators
        first = start.accumulators if isinstance(start, warp.GroupMma) else None
        if first not in carried or not (first and first.has_one_use and wait.has_one_use):
            return False
        if loop.yielded[carried.index(first)] is not wait:
            return False
        if any(each.type is not start.b[0].type for each in start.a):  # type: ignore[attr-defined]
            return False
    for wait in waits:
        wait.pending, result = len(waits), loop.results[list(loop.yielded).index(wait)]
        with after(loop):
            result.replace_all_uses_with(done := warp.GroupWait(result, 0), but=[done])
    return bool(waits)


def copy_ahead(kernel: gpu.Func, loop: scf.For, chip: Chip) -> bool:
    """For a loop that feeds matrix cores, or that asks for stages. Gives whether it could."""
    asked = loop.attributes.get(STAGES)
    uses_cores = any(op.name in _ON_CORES for op in loop.walk())
    if not ((asked or uses_cores) and leaves_global_memory_alone(loop)):
        return False
    integers = Integers(kernel)
    if not (counter := integers.counter(loop.induction_variable)):
        return False
    stores: dict[Value, list[Access]] = {}
    for buffer in kernel.workgroup_buffers:
        own = [each for each in refilled(buffer, loop, integers) if each.stored is not None]
        if own and buffer_bytes(buffer.type) % WIDEST_ACCESS == 0:
            stores |= {buffer: own} if all(_origin(each, loop) for each in own) else {}
    size = sum([buffer_bytes(buffer.type) for buffer in stores])
    wanted = asked.value if isinstance(asked, IntegerAttr) else _USUAL_STAGES
    stages = min(wanted, 1 + spare_workgroup_bytes(kernel, chip) // max(size, 1))
    every = [each for own in stores.values() for each in own]
    if chip.direct_copy_bytes:  # A barrier there waits for all copies, so more stages would idle.
        stages = min(stages, 2) if every and _are_direct(kernel, every, loop, chip) else 1
    if not stores or stages < 2:
        return False
    _start_copies(every, loop)
    for buffer in stores:
        accesses = accesses_of(buffer, integers)
        assert accesses
        rotate_buffer(kernel, buffer, accesses, Form.of(counter), stages)
    # A product that is still running keeps one more stage busy.
    is_deferred = stages > 3 and len(stores) == len(_described(loop)) and _defer_products(loop)
    _issue_early(kernel, loop, stages - 1 - is_deferred)
    return True


def _described(loop: scf.For) -> set[Value]:
    return {op.base for op in loop.walk(warp.DescribeMatrix)}


def _issue_early(kernel: gpu.Func, loop: scf.For, distance: int) -> None:
    copies, part = list(loop.walk(warp.CopyAsync)), Slice(loop)
    for copy in copies:
        part.add(copy)

    def issue(variable: Value) -> None:
        with scf.when(arith.CmpI("slt", variable, loop.upper_bound)):
            part.build(variable, lambda op, mapping: insert(op.clone(mapping)))
        warp.CommitCopies()

    def ahead(variable: Value, count: Value | int) -> Value:
        return arith.AddI(variable, arith.MulI(ix.value(count, loop.step.type), loop.step))

    body, barriers = loop.body.entry, list(loop.walk(gpu.Barrier))
    with at_start(body, loop.site):
        barrier = gpu.Barrier()
    # The new barrier orders the copies, so the old ones stay only for what else they order.
    eliminate(kernel, barriers, copies)
    with before(loop):
        gpu.Barrier()
        with scf.loop(0, ix.value(distance, loop.step.type)) as number:
            issue(ahead(loop.lower_bound, number))
    # The copies are issued while the tensor cores are busy, if those run by themselves.
    busy = next((op for op in body if isinstance(op, warp.GroupWait)), None)
    with before(busy) if busy else after(barrier):
        issue(ahead(loop.induction_variable, distance))
    with before(barrier):
        warp.WaitCopies(distance - 1)
    for op in copies:
        op.erase()
    part.erase_unused()
