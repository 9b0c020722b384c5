"""The host's ops on device memory."""

from __future__ import annotations

from contextlib import ExitStack

from pymlir.codegen.cpu.building import is_scalar, value_of
from pymlir.codegen.cpu.group import CACHE_LINE
from pymlir.codegen.cpu.launches import replace_async_op
from pymlir.dialects import arith, gpu, memref, scf
from pymlir.ir import MemRefType, Operation, Value, before, element_type
from pymlir.rewrite import run_passes

_NEEDLESS = (gpu.Wait, gpu.HostRegister, gpu.HostUnregister, gpu.SetDefaultDevice)


def lower_memory_ops(module: Operation, is_host_memory: bool) -> None:
    """To memref ops if the device's memory is the host's, and else to mgpu* calls."""
    ops = [op for op in module.walk() if op.dialect_name == "gpu"]
    if ops and not is_host_memory:
        return run_passes(
            module, "convert-scf-to-cf,func.func(gpu-async-region),gpu-to-llvm", verify_each=False
        )
    for op in ops:
        results = []
        with before(op):
            if isinstance(op, gpu.Alloc):
                type = op.results[0].type
                results.append(memref.Alloc(op.dynamic_sizes, op.symbols, CACHE_LINE, type=type))
                # Programs written for GPUs count on new device memory being clear.
                if is_scalar(element := element_type(type)) and not getattr(element, "sign", ""):
                    _fill(results[0], arith.Constant(0, element))
            elif isinstance(op, gpu.Dealloc):
                memref.Dealloc(op.memref)
            elif isinstance(op, gpu.Memcpy):
                memref.Copy(op.source, op.destination)
            elif isinstance(op, gpu.Memset):
                _fill(op.destination, op.value)
            elif not isinstance(op, _NEEDLESS):
                continue
        replace_async_op(op, *results)


def _fill(buffer: Value, value: Value) -> None:
    assert isinstance(buffer.type, MemRefType)
    with ExitStack() as loops:
        sizes = [memref.Dim(buffer, value_of(dim)) for dim in range(buffer.type.rank)]
        memref.Store(value, buffer, [loops.enter_context(scf.loop(0, size)) for size in sizes])
