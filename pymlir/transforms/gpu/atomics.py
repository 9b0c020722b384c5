"""Gives atomics and fences the scope and the order that they need, and no more."""

from __future__ import annotations

from pymlir.dialects import gpu, llvm, memref
from pymlir.dialects.memref.access import ORDERING, SYNCSCOPE, UNORDERED, WITHIN_DEVICE
from pymlir.ir import IntegerAttr, Operation, StringAttr, after, before
from pymlir.rewrite import Pass, option

_WORKGROUP = gpu.AddressSpace.attribute("workgroup")


class GpuScopeAtomics(Pass, name="gpu-scope-atomics"):
    """A memref's atomics are seen by one device, and order memory only if one's result is used."""

    anchor = "gpu.module"
    device: str = option(default="agent", help="LLVM's name for the scope of a device")
    workgroup: str = option(default="workgroup", help="and for that of a work-group")

    def run(self, root: Operation) -> None:
        ops = list(root.walk())
        atomics = [op for op in ops if isinstance(op, memref.AtomicRMW | memref.GenericAtomicRMW)]
        # Where nothing reads a flag, nothing can tell in what order it was set.
        is_read = any(op.has_uses for op in atomics) or any(map(_reads_atomically, ops))
        for op in atomics:
            space = getattr(op.memref.type, "memory_space", None)
            is_local = space is _WORKGROUP or (isinstance(space, IntegerAttr) and space.value == 3)
            op.set_attribute(SYNCSCOPE, StringAttr(self.workgroup if is_local else self.device))
            if UNORDERED in op.attributes or not is_read:
                op.set_attribute(ORDERING, StringAttr("monotonic"))
        for each in ops:
            if isinstance(each, llvm.Fence) and WITHIN_DEVICE in each.attributes:
                each.syncscope = self.device


def _reads_atomically(op: Operation) -> bool:
    is_ordered = isinstance(op, llvm.Load) and op.ordering != "not_atomic"
    return is_ordered or isinstance(op, llvm.AtomicRMW | llvm.AtomicCmpXchg)


class GpuFenceAtomics(Pass, name="gpu-fence-atomics"):
    """Turn the order of each `llvm.atomicrmw` into fences. LLVM's NVPTX target would drop it.

    A load that follows an acquire may poll, so it becomes volatile: only for such a load does a
    loop give way to the lanes of its warp that have left it.
    """

    anchor = "gpu.module"

    def run(self, root: Operation) -> None:
        for fence in root.walk(llvm.Fence):
            following = fence.next_op if fence.ordering != "release" else None
            while following is not None and not isinstance(following, llvm.Load | llvm.Fence):
                following = following.next_op
            if isinstance(following, llvm.Load):
                following.volatile = True
        for op in root.walk(llvm.AtomicRMW):
            if op.ordering not in ("monotonic", "acquire"):
                with before(op):
                    llvm.Fence("seq_cst" if op.ordering == "seq_cst" else "release", op.syncscope)
            if op.ordering not in ("monotonic", "release"):
                with after(op):
                    llvm.Fence("acquire", op.syncscope)
            op.ordering = "monotonic"
