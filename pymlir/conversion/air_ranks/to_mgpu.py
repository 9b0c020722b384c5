"""Ranks and the symmetric heap, as the `mgpu*` calls that MLIR-AIR's runtime has too."""

from __future__ import annotations

from pymlir.analysis.memory import ProgramAliases
from pymlir.conversion.air_ranks.building import (
    Runtime,
    address_of,
    ahead_of,
    in_bytes,
    memref_at,
    moved_to,
    word,
)
from pymlir.conversion.air_ranks.levels import move_body, replace_by_token, run_on_host
from pymlir.dialects import air, arith, func, llvm, memref
from pymlir.dialects.memref.base import ranked
from pymlir.ir import MLIRError, Operation, Value, at_start, before, constant_int, i32, i64
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.air.structure import outermost_level

HEAP_INIT, HEAP_DESTROY = "mgpuSymmetricHeapInit", "mgpuSymmetricHeapDestroy"


class AirRankToMgpu(Pass, name="air-rank-to-mgpu"):
    """Inline each `air.rank` for this process's rank, in a function that has a symmetric heap."""

    heap_size: int = option(default=2**28, help="the bytes of each rank's heap")

    def run(self, root: Operation) -> None:
        if not 0 <= self.heap_size < 2**64:
            raise MLIRError(f"heap-size must be a number of bytes, not {self.heap_size}")
        runtime, ranks = Runtime(root), list(root.walk(air.Rank))
        for function in dict.fromkeys([each.enclosing(func.Func) for each in ranks]):
            if function is None:
                raise ranks[0].error("must be inside a func.func")
            with at_start(function.body.entry, function.site):
                runtime.call(HEAP_INIT, [self.heap_size])
            for end in function.walk(func.Return):
                with before(end):
                    runtime.call(HEAP_DESTROY)
        for rank in ranks:
            while (launch := rank.enclosing(air.Launch)) is not None:
                run_on_host(launch)
            _inline(rank, runtime)
        for universe in root.walk(air.UniverseAlloc):
            if universe.has_uses:
                raise universe.error("must be given straight to an air.rank")
            universe.erase()


def _inline(rank: air.Rank, runtime: Runtime) -> None:
    pool = rank.universe and rank.universe.op
    capacity = constant_int(pool.capacity) if isinstance(pool, air.UniverseAlloc) else None
    with ahead_of(rank):
        if capacity is not None and (sizes := ix.integers(rank.sizes)):
            if (wanted := ix.product(sizes)) not in range(capacity + 1):
                raise rank.error(f"has {wanted} ranks, but its universe has {capacity} devices")
        (number,) = runtime.call("mgpuGetRank", (), i32)
        rest, ids = ix.as_index(arith.ExtSI(number, type=i64)), list[Value]()
        for size in rank.sizes[:-1]:
            ids.append(arith.RemSI(rest, size))
            rest = arith.DivSI(rest, size)
        move_body(rank, [*ids, rest][: len(rank.sizes)])
    replace_by_token(rank)


class AirTranslateToLlvm(Pass, name="air-translate-to-llvm"):
    """Lower `air.translate` to arithmetic on the buffer's address and the heaps' bases."""

    def run(self, root: Operation) -> None:
        for op in root.walk(air.Translate):
            with before(op):
                address = address_of(op.source)
                start, end = [memref.Load(op.heap_bases, [n]) for n in (op.from_rank, op.to_rank)]
                op.replace_with(
                    moved_to(arith.AddI(address, arith.SubI(end, start)), op.source, op)
                )


class AirSymmetricAllocToMgpu(Pass, name="air-symmetric-alloc-to-mgpu"):
    """Lower each `memref.alloc` that is in `#air.symmetric_heap`, or marked `air.symmetric`."""

    def run(self, root: Operation) -> None:
        allocs = list(filter(air.is_symmetric, root.walk(memref.Alloc)))
        if not allocs:
            return
        runtime, aliases, pointers = Runtime(root), ProgramAliases(root), dict[Value, Value]()
        frees = [op for op in root.walk(memref.Dealloc) if aliases[op.memref].intersection(allocs)]
        for op in frees:
            if not aliases[op.memref].issubset(allocs):
                raise op.error("may free either symmetric or ordinary memory")
        for alloc in allocs:
            type, given = ranked(alloc), iter(alloc.dynamic_sizes)
            if type.layout is not None:
                raise alloc.error("in the symmetric heap requires an identity layout")
            if outermost_level(alloc) is not alloc:
                raise alloc.error(
                    "in the symmetric heap must be made by the host, outside launches"
                )
            with before(alloc):
                sizes = [next(given) if each is None else each for each in type.shape]
                arguments = word(in_bytes(ix.product(sizes), alloc)), llvm.Zero(type=llvm.ptr)
                (pointer,) = runtime.call("mgpuSymmetricAlloc", arguments, llvm.ptr)
                made = memref_at(pointer, type, [0, *sizes, *ix.row_major(sizes)])
            pointers[made] = pointer
            alloc.replace_with(made)
        for op in frees:
            with before(op):
                freed = pointers.get(op.memref) or llvm.IntToPtr(
                    word(address_of(op.memref)), type=llvm.ptr
                )
                runtime.call("mgpuSymmetricFree", [freed, llvm.Zero(type=llvm.ptr)])
            op.erase()
