"""What passes between ranks, as calls that pymlir's runtime makes through MPI."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from pymlir.analysis.arguments import Access, BufferAccesses
from pymlir.analysis.memory import is_memref, root_of
from pymlir.conversion.air_ranks.building import Runtime, ahead_of, behind
from pymlir.conversion.air_ranks.crossing import crossing_channels
from pymlir.conversion.air_ranks.dmas import lower_dmas
from pymlir.conversion.air_ranks.levels import (
    gather_private_buffers,
    run_on_host,
    use_global_memory,
)
from pymlir.conversion.air_ranks.messages import WITHIN_RANK, can_stage, lower_ends
from pymlir.conversion.air_ranks.to_mgpu import HEAP_INIT
from pymlir.conversion.air_to_rocdl.gathering import span_of
from pymlir.conversion.air_to_rocdl.tokens import remove_tokens, start_producers_first
from pymlir.dialects import air, func, memref
from pymlir.ir import UNIT, Operation, before
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.air import structure
from pymlir.transforms.air.structure import outermost_level

_Transfer = TypeVar("_Transfer", bound=air.Transfer)


class AirRankToMpi(Pass, name="air-rank-to-mpi"):
    """Have the runtime move what crosses ranks, by channels and DMAs, and check their number."""

    for_upstream: bool = option(default=False, help="add only mgpu* calls, unless data crosses")

    def run(self, root: Operation) -> None:
        if any(root.walk(air.ChannelEnd)):
            structure.inline_device_calls(root)
        structure.open_hierarchy(root)
        runtime = Runtime(root)
        functions = [each for each in root.walk(func.Func) if any(each.walk(air.Rank))]
        crossing = {each: crossing_channels(each, runtime.symbols) for each in functions}
        for function, names in crossing.items():
            _refuse_symmetric_results(function)
            start_producers_first(function, as_one=names)
        crossing_ends = sum(len(_ends_of(*each)) for each in crossing.items())
        if crossing_ends == len(list(root.walk(air.ChannelEnd))):
            remove_tokens(root)  # Without channels within a rank, no op can wait for a later one.
        for function, names in crossing.items():
            _lower_transfers(function, names, runtime)
        if self.for_upstream:
            for rank in root.walk(air.Rank):
                for side in (ahead_of, behind):
                    with side(rank):
                        runtime.call("mgpuBarrier")
        else:
            _add_checks(root, runtime)
        for level in root.walk(air.Hierarchy, post_order=True):
            level.isolate()


def _add_checks(root: Operation, runtime: Runtime) -> None:
    """Calls that tell the runtime where the program is, and how many ranks it needs."""
    for rank in root.walk(air.Rank):
        with ahead_of(rank):
            runtime.call("pymlir_rank_begin", [runtime.about(rank), ix.product(rank.sizes)])
        with behind(rank):
            runtime.call("pymlir_rank_barrier", [runtime.about(rank, "the end of air.rank")])
    for call in root.walk(func.Call):
        with before(call):
            if call.callee == HEAP_INIT:
                runtime.call("pymlir_rank_require_launcher", [runtime.about(call)])
            elif call.callee == "mgpuBarrier" and not call.results:
                runtime.call("pymlir_rank_barrier", [runtime.about(call, "a barrier")])
                call.erase()


def _refuse_symmetric_results(function: func.Func) -> None:
    for end in function.walk(func.Return):
        for buffer in map(root_of, filter(is_memref, end.operands)):
            if isinstance(buffer, memref.Alloc) and air.is_symmetric(buffer):
                raise end.error("gives a symmetric buffer, but the heap ends here: return a copy")


def _ends_of(function: func.Func, channels: set[str]) -> list[air.ChannelEnd]:
    return [each for each in function.walk(air.ChannelEnd) if each.chan_name in channels]


def _lower_transfers(function: func.Func, routed: set[str], runtime: Runtime) -> None:
    dmas = [each for each in function.walk(air.DmaMemcpyNd) if each.crosses_ranks]
    gather_private_buffers(function)
    while True:
        ends = _ends_of(function, routed)
        unfit = [op for op, own in _by_kernel(ends).items() if not can_stage(op, own)]
        for level in unfit:
            assert isinstance(level, air.Hierarchy)
            _refuse_lanes(level, next(filter(level.contains, ends)))
            run_on_host(level)
        interrupted = _interrupted_ends(function, [*ends, *dmas])
        for end in interrupted:
            end.set_attribute(WITHIN_RANK, UNIT)
            routed.add(end.chan_name)
        if not unfit and not interrupted:
            break
    use_global_memory(function)
    for op in dict.fromkeys(map(outermost_level, [*ends, *dmas])):
        for task in [each for each in op.ancestors() if isinstance(each, air.Execute)][-1:]:
            with behind(task):  # The runtime takes a rank that waits to be idle.
                pass
    for kernel, own_ends in _by_kernel(ends).items():
        lower_ends(kernel, own_ends, runtime)
    for kernel, own_dmas in _by_kernel(dmas).items():
        lower_dmas(kernel, own_dmas, runtime)


def _interrupted_ends(function: func.Func, routed: Sequence[air.Transfer]) -> list[air.ChannelEnd]:
    """Of a rank's own channels that no kernel can hold, for the host's work between the ends."""
    stops = {*map(outermost_level, routed), *filter(_meets_other_ranks, function.walk())}
    by_channel: dict[str, list[air.ChannelEnd]] = {}
    for end in function.walk(air.ChannelEnd):
        if end not in routed:
            by_channel.setdefault(end.chan_name, []).append(end)
    return [
        end
        for ends in by_channel.values()
        if len(kernels := list(_by_kernel(ends))) > 1
        if any(op in stops for top in span_of(kernels) for op in top.walk())
        for end in ends
    ]


def _meets_other_ranks(op: Operation) -> bool:
    if isinstance(op, memref.Alloc | memref.Dealloc):
        made = root_of(op.memref) if isinstance(op, memref.Dealloc) else op
        return isinstance(made, memref.Alloc) and air.is_symmetric(made)
    return isinstance(op, air.Rank) or (isinstance(op, func.Call) and op.callee.startswith("mgpu"))


def _refuse_lanes(level: air.Hierarchy, end: air.ChannelEnd) -> None:
    """Or anything else that only a kernel has."""
    own = [op for op in level.walk() if op.enclosing(air.Hierarchy) is level]
    needs = [op for op in own if op.dialect_name == "gpu"]
    if isinstance(level, air.Herd):
        outer = level.body.captured_values()
        needs += [v.op or level for v in outer if air.memory_space(v.type) == air.PRIVATE]
    if needs:
        error = end.error("crosses ranks where the kernel cannot stop for it: split the launch")
        raise error.note("this keeps the host from running it", needs[0].site)


def _by_kernel(ops: Iterable[_Transfer]) -> dict[Operation, list[_Transfer]]:
    found: dict[Operation, list[_Transfer]] = {}
    for op in ops:
        found.setdefault(outermost_level(op), []).append(op)
    return found


class AirPlaceSymmetricHeap(Pass, name="air-place-symmetric-heap"):
    """Ask for the heap in the host's memory, not the GPU's, if host code may touch it."""

    def run(self, root: Operation) -> None:
        if Access.HOST in BufferAccesses(root).of_origin[None]:
            runtime = Runtime(root)
            for call in root.walk(func.Call):
                if call.callee == HEAP_INIT:
                    with before(call):
                        runtime.call("pymlir_rank_use_host_memory")
