"""gpu-place-ops: work follows its data to the GPU.

Linalg ops are left for `air-tile-linalg`, and buffers for `gpu-reach-buffers`, which makes any
choice here correct. This pass moves what else would make the host touch the kernels' memory.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import groupby
from math import prod

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import ProgramAliases, function_of, is_memref, own_accesses, root_of
from pymlir.dialects import func, gpu, linalg, memref, scf
from pymlir.ir import Block, Operation, Value, before, insert
from pymlir.ir.diagnostics import emit
from pymlir.ods import LoopOp
from pymlir.rewrite import Pass, option
from pymlir.transforms.linalg.overlaps import SERIAL
from pymlir.transforms.offload import launches, work_groups
from pymlir.transforms.offload.eligibility import (
    SMALL,
    UNKNOWN_SIZE,
    bulk_ops,
    is_on_host,
    obstacle_to_device,
    obstacle_to_tiling,
    trip_counts,
    work_of,
)

__all__ = ["GpuPlaceOps"]

_HEAVY = 2**20


def _holds_tensor(origin: Hashable) -> bool:
    if not isinstance(origin, Value):
        return False
    function = function_of(origin)
    marks = (
        function.argument_attributes[origin.number]
        if function
        else getattr(origin.op, "attributes", ())
    )
    return TENSOR in marks


class GpuPlaceOps(Pass, name="gpu-place-ops"):
    """Make kernels of the copies, loops and stores that work on tensors or on kernels' buffers.

    Heavy work that stays on the host, or runs in one thread, gets a warning.
    """

    report: bool = option(default=False, help="remark on all such work, and say why")

    def run(self, root: Operation) -> None:
        self._aliases = ProgramAliases(root)
        self._resident: set[Hashable] = set()
        for op in filter(is_on_host, bulk_ops(root)):
            if isinstance(op, linalg.StructuredOp) and not obstacle_to_tiling(op):
                self._resident |= self._origins(op)
        self._resident |= {each.memref for each in root.walk(gpu.Alloc) if not each.host_shared}
        for function in root.walk(func.Func):
            if not function.enclosing(gpu.Module):
                self._elements: list[memref.Load | memref.Store] = []
                self._shared: set[Hashable] = set()
                for block in function.body.blocks:
                    self._place_block(block)
                self._place_elements()

    def _origins(self, root: Operation) -> set[Hashable]:
        """Of the memory that the op, or any inside it, reads or writes."""
        touched = [each for op in root.walk() for each, _ in own_accesses(op) if each is not None]
        return {origin for each in filter(is_memref, touched) for origin in self._aliases[each]}

    def _is_resident(self, origins: set[Hashable]) -> bool:
        return any(each in self._resident or _holds_tensor(each) for each in origins)

    def _tell(self, op: Operation, what: str, why: str, work: int) -> None:
        if work >= _HEAVY or self.report:
            emit("warning" if work >= _HEAVY else "remark", f"'{op.name}' {what}: {why}", op.site)

    def _place_block(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, linalg.StructuredOp):
                self._place_structured(op)
            elif isinstance(op, memref.Copy):
                self._place_copy(op)
            elif isinstance(op, memref.Load | memref.Store):
                self._elements.append(op)
            elif isinstance(op, LoopOp) and self._place_loop(op):
                pass
            elif op.regions:
                for inner in [each for region in op.regions for each in region.blocks]:
                    if inner.first_op is not None and is_on_host(inner.first_op):
                        self._place_block(inner)
            elif op.dialect_name not in ("gpu", "air") and not isinstance(op, func.Call):
                self._shared |= self._origins(op)

    def _place_structured(self, op: linalg.StructuredOp) -> None:
        if (why := obstacle_to_tiling(op)) is None:
            return
        if SERIAL in op.attributes and not obstacle_to_device(op):
            launches.in_one_thread([op])  # Only calls with such arrays come here.
        elif not obstacle_to_device(op) and any(map(_holds_tensor, self._origins(op))):
            self._tell(op, "runs in one GPU thread", why, work_of(op))
            launches.in_one_thread([op])
        else:
            self._tell(op, "stays on the host", why, work_of(op))
            self._shared |= self._origins(op)

    def _place_copy(self, op: memref.Copy) -> None:
        if not self._is_resident(self._origins(op)):
            self._tell(op, "stays on the host", "no kernel uses its buffers", 0)
        elif why := obstacle_to_device(op):
            self._tell(op, "stays on the host", why, work_of(op))
            self._shared |= self._origins(op)
        else:
            launches.as_linalg_copy(op)

    def _place_loop(self, loop: Operation) -> bool:
        """Whether it is dealt with. If not, the host runs it, and its body is placed op by op."""
        origins, bulk = self._origins(loop), list(map(work_of, bulk_ops(loop)))
        if not self._is_resident(origins):
            return False
        if isinstance(loop, scf.Forall) and work_groups.fits_work_groups(loop):
            work_groups.group_for_each_point(loop)
            return True
        why, on_tensors = obstacle_to_device(loop), any(map(_holds_tensor, origins))
        if not why and isinstance(loop, scf.Forall | scf.Parallel) and not loop.results:
            points = prod([UNKNOWN_SIZE if each is None else each for each in trip_counts(loop)])
            if max(bulk, default=0) <= max(points, SMALL):
                launches.thread_for_each_point(loop)
                return True
        work = work_of(loop, unknown=1)
        if on_tensors and work_groups.fits_one_group(loop):
            self._tell(loop, "runs in one work-group", "its steps are small", 0)
            work_groups.in_one_group(loop)
            return True
        is_small = max(bulk, default=0) <= SMALL
        if not why and on_tensors and is_small and not any(map(is_memref, loop.results)):
            self._tell(loop, "runs in one GPU thread", "its iterations are sequential", work)
            launches.in_one_thread([loop])
            return True
        if bulk or any(op.dialect_name in ("gpu", "air") for op in loop.walk()):
            return False
        self._tell(loop, "stays on the host", why or "its iterations are sequential", work)
        self._shared |= origins
        return True

    def _place_elements(self) -> None:
        """Single loads and stores go to the device's memory, unless the host shares it anyway."""
        stores = set()
        for op in self._elements:
            origins, root = set(self._aliases[op.memref]), root_of(op.memref)
            if not self._is_resident(origins) or origins & self._shared or obstacle_to_device(op):
                continue
            if isinstance(op, memref.Store):
                stores.add(op)
            elif isinstance(root, memref.GetGlobal):
                if root is op.memref:  # Each use of a global is placed by itself.
                    with before(op):
                        op.memref = insert(root.clone())
            else:
                self._tell(op, "waits for the GPU", "the host needs its value", 0)
                launches.fetch(op)
        for block in dict.fromkeys([each.block for each in self._elements if each in stores]):
            for is_store, run in groupby(block.ops if block else (), stores.__contains__):
                if is_store:
                    launches.in_one_thread(list(run))
