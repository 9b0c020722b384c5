"""Checks a module against a chip before LLVM sees it, so that errors have a place."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pymlir.analysis.sizes import byte_size, round_up
from pymlir.chips import Chip
from pymlir.dialects import gpu, llvm
from pymlir.ir import MLIRError, Operation, Symbols, constant_int
from pymlir.ir.diagnostics import emit

_LIBRARY_SCRATCH = 28
"""The bytes that the vendors' `sin` and `cos` may take."""


def kernels_of(module: gpu.Module) -> list[llvm.Func]:
    return [op for op in module.body.entry if isinstance(op, llvm.Func) and gpu.is_kernel(op)]


def _reached(kernel: llvm.Func) -> Iterator[Operation]:
    """The ops of a kernel, and the globals and the ops of the functions that it uses."""
    symbols, seen = Symbols(), {kernel.sym_name}
    pending: list[Operation] = [kernel]
    for definition in pending:
        for op in definition.walk():
            yield op
            name = op.callee if isinstance(op, llvm.Call) else None
            name = op.global_name if isinstance(op, llvm.AddressOf) else name
            if name is not None and name not in seen and (found := symbols.lookup(kernel, name)):
                seen.add(name)
                pending.append(found)


def workgroup_bytes(kernel: llvm.Func) -> int:
    """Without what the launch adds."""
    used = [op for op in _reached(kernel) if isinstance(op, llvm.Global) and op.addr_space == 3]
    return sum([round_up(byte_size(each.global_type), 4) for each in used])


def _private_buffers(kernel: llvm.Func) -> dict[llvm.Alloca, int]:
    slots = [op for op in _reached(kernel) if isinstance(op, llvm.Alloca)]
    return {slot: (constant_int(slot.size) or 0) * byte_size(slot.elem_type) for slot in slots}


def warn_of_scratch(kernel: llvm.Func, scratch_bytes: int, spilled: int = 0) -> None:
    """Given what LLVM reports. It does not say which buffer; the largest that fits is blamed."""
    slow = f"kernel '{kernel.sym_name}' has {scratch_bytes} bytes of scratch memory, which is slow"
    sizes = {
        slot: size
        for slot, size in (_private_buffers(kernel) if scratch_bytes else {}).items()
        if _LIBRARY_SCRATCH < size <= scratch_bytes - 4 * spilled
        and not isinstance(slot.elem_type, llvm.StructType)
    }
    if sizes:
        slot = max(sizes, key=sizes.__getitem__)
        cause = "it is too large, or has subscripts that are not constant"
        message = f"this buffer of {sizes[slot]} bytes is not in registers, as {cause}"
        emit("warning", f"{slow}: {message}", slot.site)
    elif spilled and scratch_bytes:
        emit("warning", f"{slow}: {spilled} registers are spilled", kernel.site)


def check_launches(module: Operation, chip: Chip) -> None:
    """Refuse constant sizes with which the chip would refuse a launch."""
    for launch in module.walk(gpu.LaunchFunc):
        memory = launch.dynamic_shared_memory_size
        asked = (
            (memory, "bytes of dynamic work-group memory", chip.total_workgroup_bytes),
            (launch.threads[2], "work-items along z", chip.max_block[2]),
            (launch.grid[1], "work-groups along y", chip.max_grid[1]),
            (launch.grid[2], "work-groups along z", chip.max_grid[2]),
        )
        items = (constant_int(launch.grid[0]) or 0) * (constant_int(launch.threads[0]) or 0)
        if items > chip.max_grid_items:
            message = f"has {items} work-items along x, but {chip} allows {chip.max_grid_items}"
            raise MLIRError(f"the launch {message}", launch.site)
        for size, what, limit in asked:
            if (known := size and constant_int(size) or 0) > limit:
                message = f"the launch has {known} {what}, but {chip} allows {limit}"
                raise MLIRError(message, launch.site)


def check_memory(module: gpu.Module, chip: Chip) -> None:
    for kernel in kernels_of(module):
        private = sum(_private_buffers(kernel).values())
        needs = (
            ("work-group memory", workgroup_bytes(kernel), chip.workgroup_bytes),
            ("private memory for each work-item", private, chip.private_bytes),
        )
        for what, needed, limit in needs:
            if needed > limit:
                message = f"needs {needed} bytes of {what}, but {chip} allows {limit}"
                raise MLIRError(f"kernel '{kernel.sym_name}' {message}", kernel.site)


def external_calls(module: gpu.Module, is_provided: Callable[[str], bool]) -> list[llvm.Call]:
    """The calls of functions that the module does not define. The target must provide them."""
    external = {op.sym_name for op in module.walk(llvm.Func) if op.is_external}
    calls = [op for op in module.walk(llvm.Call) if op.callee in external] if external else []
    for call in calls:
        if not (call.callee or "").startswith("llvm.") and not is_provided(call.callee or ""):
            raise MLIRError(f"'{call.callee}' is not defined on the device", call.site)
    return calls
