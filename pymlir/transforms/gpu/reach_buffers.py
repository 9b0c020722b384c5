"""Puts each buffer that a kernel uses where the device can reach it."""

from __future__ import annotations

from collections.abc import Hashable

from pymlir.analysis.arguments import Access, BufferAccesses
from pymlir.analysis.memory import function_of, is_memref
from pymlir.dialects import gpu, llvm, memref
from pymlir.dialects.memref.base import ranked
from pymlir.ir import UNIT, MemRefType, Operation, Symbols, Value, at_end, before
from pymlir.rewrite import Pass, option
from pymlir.transforms.gpu import device_globals

CLEARED = "pymlir.cleared"
"""On a `gpu.alloc` whose memory must start as zeros."""
TEMPORARY = "pymlir.temporary"
"""On a `gpu.alloc` whose memory nothing but a result can name once the call has ended."""
QUEUED = "pymlir.queued"
"""On an op whose memory the host never touches, and that the host need so not wait for."""
REACHABLE = "pymlir.reachable"
"""On a launch whose buffers are all known to be in the device's reach."""


class GpuClearAllocations(Pass, name="gpu-clear-allocations"):
    """Mark the program's own `gpu.alloc`s to start as zeros, unlike the compiler's temporaries."""

    def run(self, root: Operation) -> None:
        for op in root.walk(gpu.Alloc):
            op.set_attribute(CLEARED, UNIT)


class GpuReachBuffers(Pass, name="gpu-reach-buffers"):
    """Move the host's buffers that kernels use to the device; share those that both sides use."""

    for_upstream: bool = option(default=False, help="leave what gpu.host_register names")
    apart: bool = option(default=False, help="no written argument overlaps another")

    def run(self, root: Operation) -> None:
        self._accesses = found = BufferAccesses(root)
        tops = [op for op in root.regions[0].entry if not isinstance(op, gpu.Module)]
        ops = [op for top in tops for op in top.walk()]
        used = {each for each, access in found.of_origin.items() if Access.DEVICE in access}
        for op in ops:
            if isinstance(op, gpu.HostRegister | gpu.HostUnregister):
                if self.for_upstream or None in found.origins[op.value]:
                    used -= found.origins[op.value] - {None}
                else:
                    op.erase()
            elif isinstance(op, memref.Realloc) and Access.DEVICE in found[op] | found[op.source]:
                raise op.error("cannot resize a buffer that a kernel uses")
        self._shared: dict[Hashable, bool] = {}
        """For each buffer that is to be the device's, whether the host uses it too."""
        self._choose_allocations(ops, used)
        moved_globals = self._choose_globals(root, ops, used)
        for op in ops:
            if isinstance(op, gpu.LaunchFunc | gpu.Memcpy | gpu.Memset):
                self._mark(op)
        for op in [op for op in ops if not op.is_erased]:
            self._move(op)
        with at_end(root.regions[0].entry, root.site):
            if moved_globals and not self.for_upstream:
                device_globals.define_upload_and_release(moved_globals)

    def _choose_allocations(self, ops: list[Operation], used: set[Hashable]) -> None:
        found = self._accesses
        moved = {each for each in used if isinstance(each, memref.Alloc | memref.Alloca)}
        frees = {op: found.origins[op.memref] for op in ops if isinstance(op, memref.Dealloc)}
        frees = {op: each | found.lost if None in each else each for op, each in frees.items()}
        while due := [op for op, origins in frees.items() if origins & moved]:
            for free in due:  # The buffers that one op may free all move, or none.
                moved |= {each for each in frees.pop(free) if isinstance(each, memref.Alloc)}
                with before(free):
                    gpu.Dealloc(free.memref)
                free.erase()
        self._shared |= {each: found.of_origin[each].reaches_host for each in moved}
        for op in ops:
            if isinstance(op, gpu.Alloc):
                self._shared[op.memref] = op.host_shared or Access.HOST in found[op.memref]

    def _choose_globals(
        self, root: Operation, ops: list[Operation], used: set[Hashable]
    ) -> dict[str, MemRefType]:
        found, table = self._accesses, Symbols().table(root)
        uses: dict[str, list[memref.GetGlobal]] = {}
        for op in ops:
            if isinstance(op, memref.GetGlobal) and not isinstance(ranked(op).element, MemRefType):
                uses.setdefault(op.symbol, []).append(op)
        moved = {}
        for name, users in uses.items():
            definition, chosen = table[name], [op for op in users if op in used]
            assert isinstance(definition, memref.Global)
            is_variable = not definition.constant and any(Access.WRITE in found[op] for op in users)
            # All compilations of a program share a variable, whichever ops are kernels in each.
            if is_variable and (chosen or not self.for_upstream):
                chosen = users
            is_shared = any(found[op].reaches_host for op in chosen)
            self._shared |= dict.fromkeys(chosen, is_shared)
            if chosen:
                moved[name] = type = definition.memref_type
                with at_end(root.regions[0].entry, chosen[0].site):
                    device_globals.define_device_copy(name, type, is_shared or is_variable)
        return moved

    def _mark(self, op: Operation) -> None:
        found = self._accesses
        origins = {
            each for value in filter(is_memref, op.operands) for each in found.origins[value]
        }
        if isinstance(op, gpu.LaunchFunc):
            if any(map(_has_pointer, op.operand_types)):
                return
            origins = {each for each in origins if Access.DEVICE in found.of_origin[each]}
        is_shared = list(map(self._is_shared, origins))
        if None not in is_shared:
            op.set_attribute(REACHABLE, UNIT if isinstance(op, gpu.LaunchFunc) else None)
            op.set_attribute(QUEUED, None if any(is_shared) else UNIT)

    def _is_shared(self, origin: Hashable) -> bool | None:
        """None if it may not be the device's at all."""
        function = function_of(origin) if isinstance(origin, Value) else None
        if function is None:
            return self._shared.get(origin)
        own = [self._accesses.of_origin[origin]]
        return any(
            each.reaches_host
            for each in (own if self.apart else self._accesses.of_parameters(function))
        )

    def _move(self, op: Operation) -> None:
        origin = op.results[0] if op.results else None
        if origin is None or origin not in self._shared:
            return
        is_temporary = Access.ESCAPES not in self._accesses.of_origin[origin]
        with before(op):
            if isinstance(op, memref.GetGlobal):
                op.replace_with(device_globals.device_copy(op.symbol, op.type).results)
                return
            made = op
            if isinstance(op, memref.Alloc | memref.Alloca):
                made = gpu.Alloc(op.dynamic_sizes, op.symbols, result_types=[op.type])
                made.attributes = {**made.attributes, **op.discardable_attributes}
        assert isinstance(made, gpu.Alloc) and op.block is not None
        made.host_shared = self._shared[origin]
        made.set_attribute(
            TEMPORARY, UNIT if is_temporary or isinstance(op, memref.Alloca) else None
        )
        if isinstance(op, memref.Alloca):
            # One that leaves its block lives until the call ends.
            end = op.block.terminator
            passed = [self._accesses.origins[each] for each in filter(is_memref, end.operands)]
            if is_temporary and not end.successors and not any(op in each for each in passed):
                with before(end):
                    gpu.Dealloc(made.memref)
        if made is not op:
            op.replace_with(made.results)


def _has_pointer(type: object) -> bool:
    return isinstance(type, llvm.PointerType | llvm.StructType | llvm.ArrayType)
