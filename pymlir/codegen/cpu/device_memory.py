"""The host's ops on device memory."""

from __future__ import annotations

from contextlib import ExitStack

from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.sizes import byte_size
from pymlir.codegen.cpu.group import CACHE_LINE
from pymlir.codegen.cpu.launches import replace_async_op
from pymlir.dialects import arith, gpu, llvm, memref, scf
from pymlir.ir import MemRefType, Operation, Value, before, i8, i64
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.reach_buffers import CLEARED

_NEEDLESS = (gpu.Wait, gpu.HostRegister, gpu.HostUnregister, gpu.SetDefaultDevice)


class CpuLowerDeviceMemory(Pass, name="cpu-lower-device-memory"):
    """Turn the gpu dialect's ops on device memory into memref ops."""

    def run(self, root: Operation) -> None:
        _lower([op for op in root.walk() if op.dialect_name == "gpu"])


def _lower(ops: list[Operation]) -> None:
    for op in ops:
        results = []
        with before(op):
            if isinstance(op, gpu.Alloc):
                type = op.results[0].type
                results.append(
                    made := memref.Alloc(op.dynamic_sizes, op.symbols, CACHE_LINE, type=type)
                )
                made.set_attribute(TENSOR, op.attributes.get(TENSOR))
                if CLEARED in op.attributes:
                    _clear(results[0])
            elif isinstance(op, gpu.Dealloc):
                memref.Dealloc(op.memref)
            elif isinstance(op, gpu.Memcpy):
                memref.Copy(op.source, op.destination)
            elif isinstance(op, gpu.Memset):
                _fill(op.destination, op.value)
            elif not isinstance(op, _NEEDLESS):
                continue
        replace_async_op(op, *results)


def _clear(buffer: Value) -> None:
    assert isinstance(buffer.type, MemRefType)
    size: ix.Index = byte_size(buffer.type.element)
    for dim in range(buffer.type.rank):
        size = ix.multiply(size, memref.Dim(buffer, ix.value(dim)))
    address = arith.IndexCast(memref.ExtractAlignedPointerAsIndex(buffer), type=i64)
    start, count = llvm.IntToPtr(address, type=llvm.ptr), arith.IndexCast(ix.value(size), type=i64)
    llvm.intrinsic("memset")(start, arith.Constant(0, i8), count, False)


def _fill(buffer: Value, value: Value) -> None:
    assert isinstance(buffer.type, MemRefType)
    with ExitStack() as loops:
        sizes = [memref.Dim(buffer, ix.value(dim)) for dim in range(buffer.type.rank)]
        memref.Store(value, buffer, [loops.enter_context(scf.loop(0, size)) for size in sizes])
