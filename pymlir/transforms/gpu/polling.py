"""Passes that let one rank's code wait for a flag which another rank sets."""

from __future__ import annotations

from pymlir.analysis.spinning import polls
from pymlir.analysis.uniformity import Varies
from pymlir.dialects import arith, gpu, llvm, scf
from pymlir.ir import Operation, Symbols, after, at_start, before, detached, i32, insert
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.rewrite import Pass, option
from pymlir.transforms.core.inlining import inline_calls
from pymlir.transforms.gpu.reconverge_subgroups import WaveUniformity

_YIELD = "sched_yield"


class FenceSpinLoops(Pass, name="fence-spin-loops"):
    """Make each loop that polls memory see what other processes and devices write."""

    yields: bool = option(default=False, help="give up the CPU's core between two polls")

    def run(self, root: Operation) -> None:
        for loop in list(filter(polls, root.walk(scf.While))):
            gives_loads = not loop.is_unused and polls(loop, only_by_loads=True)
            with at_start(loop.before.entry, loop.site):
                llvm.Fence("acquire")
            if self.yields:
                with at_start(loop.after.entry, loop.site):
                    llvm.Call(_declare_yield(loop), [], result_types=[i32])
            if gives_loads:
                # What came with the flag may have been read just before it, so read again.
                with before(loop):
                    insert(loop.clone())
            with after(loop):
                llvm.Fence("acquire")


def _declare_yield(user: Operation) -> str:
    module, symbols = nearest_symbol_table(user), Symbols()
    assert module is not None
    if _YIELD not in symbols.table(module):
        with detached(user.site):
            declared = llvm.Func(_YIELD, llvm.FuncType(i32, []))
        symbols.insert(module, declared, module.regions[0].entry.first_op)
    return _YIELD


class GpuOrderLanes(Pass, name="gpu-order-lanes"):
    """Let one lane's release, acquire or spin loop count for its wave, as in lockstep."""

    def run(self, root: Operation) -> None:
        for kernel in [each for each in root.walk(gpu.Func) if each.is_kernel]:
            inline_calls(
                kernel.walk(),
                wanted=lambda _, callee, can: can and any(map(_orders, callee.walk())),
            )
            lanes, size = WaveUniformity(kernel), gpu.wave_size_of(kernel) or 1
            places: dict[tuple[Operation, str], None] = {}
            for op in kernel.walk() if size > 1 else ():
                around = [op, *filter(kernel.contains, op.ancestors())] if _orders(op) else []
                parting = [o for o in around if o.regions and lanes.of_inputs(o) is Varies.BY_LANE]
                if parting and len(kernel.body.blocks) == 1:
                    places |= {(parting[-1], order): None for order in _orders(op)}
            for op, order in places:
                with (before if order == "release" else after)(op):
                    _meet(size)


def _orders(op: Operation) -> list[str]:
    if isinstance(op, scf.While):
        return ["acquire"] * polls(op)
    if isinstance(op, llvm.Load | llvm.Store | llvm.AtomicRMW):
        both = op.ordering in ("acq_rel", "seq_cst")
        return [each for each in ("release", "acquire") if both or op.ordering == each]
    return []


def _meet(wave_size: int) -> None:
    """A barrier for one wave. A shuffle is one, as long as something needs its result."""
    llvm.Fence("release")
    zero, lane = arith.Constant(0, i32), arith.IndexCast(gpu.LaneId(), type=i32)
    first = gpu.Shuffle(lane, zero, arith.Constant(wave_size, i32), "idx").output
    with scf.when(arith.CmpI("eq", first, zero)):
        llvm.Fence("acquire")
