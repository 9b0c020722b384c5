"""The mgpu* calls of upstream's gpu-to-llvm and of MLIR-AIR's programs, on any `Device`.

On CUDA and HIP, those that codegen/gpu_runtime defines do not come here.
"""

from __future__ import annotations

import ctypes
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from pymlir.codegen.gpu_runtime import CLEARED, SHARED, TEMPORARY
from pymlir.ir import MLIRError
from pymlir.runtime.device import Device
from pymlir.runtime.queues import TrackingQueue
from pymlir.runtime.runner_utils import write
from pymlir.runtime.values import array_at, words_at


def _matrix(address: int, rows: int, columns: int) -> Any:
    memory = (ctypes.c_float * (rows * columns)).from_address(address)
    return np.ctypeslib.as_array(memory).reshape(rows, columns)


class Calls:
    """Each method is the helper of its name. A device has one queue, so streams are only names."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._numbers = count(1)
        self._handles: dict[int, Any] = {}
        queue = device.queue()
        self._queue = queue if isinstance(queue, TrackingQueue) else TrackingQueue(device)

    def _handle(self, value: Any) -> int:
        self._handles[number := next(self._numbers)] = value
        return number

    def _named(self, handle: int) -> Any:
        if handle not in self._handles:
            raise MLIRError("this event, module or kernel does not exist")
        return self._handles[handle]

    def mgpuSetDefaultDevice(self, number: int) -> None:
        if number != 0:
            raise MLIRError("only device 0 is supported")

    def mgpuModuleLoad(self, data: int, size: int) -> int:
        return self._handle(self._device.load(ctypes.string_at(data, size)))

    def mgpuModuleLoadJIT(self, text: int, level: int, size: int = 0) -> int:
        return self._handle(self._device.load(ctypes.string_at(text)))

    def mgpuModuleUnload(self, module: int) -> None:
        self._device.unload(self._named(module))
        del self._handles[module]

    def mgpuModuleGetFunction(self, module: int, name: int) -> int:
        return self._handle(
            self._device.kernel(self._named(module), ctypes.string_at(name).decode())
        )

    def mgpuLaunchKernel(self, kernel: int, *rest: int) -> None:
        x, y, z, width, height, depth, shared_bytes, _, parameters, *_ = rest
        self._device.launch(
            self._named(kernel), (x, y, z), (width, height, depth), shared_bytes, parameters
        )

    def mgpuStreamCreate(self) -> int:
        return next(self._numbers)

    def mgpuStreamDestroy(self, stream: int) -> None:
        """A stream holds nothing."""

    def mgpuStreamSynchronize(self, stream: int) -> None:
        self._device.synchronize()

    def mgpuStreamWaitEvent(self, stream: int, event: int) -> None:
        """Whatever is given later runs later anyway."""

    def mgpuEventCreate(self) -> int:
        return self._handle(None)

    def mgpuEventDestroy(self, event: int) -> None:
        self._handles.pop(event, None)

    def mgpuEventRecord(self, event: int, stream: int) -> None:
        self._handles[event] = self._device.record()

    def mgpuEventSynchronize(self, event: int) -> None:
        self._device.synchronize()

    def mgpuEventElapsedTime(self, result: int, start: int, end: int) -> None:
        events = self._named(start), self._named(end)
        if None in events:
            raise MLIRError("an event was never recorded")
        ctypes.c_float.from_address(result).value = milliseconds = self._device.elapsed(*events)
        write(f"Elapsed time: {milliseconds:.3f} ms\n")

    def mgpuMemAlloc(self, size: int, stream: int = 0, host_shared: int = 0) -> int:
        return self.pymlir_gpu_allocate(size, CLEARED | SHARED * bool(host_shared))

    def pymlir_gpu_allocate(self, size: int, flags: int) -> int:
        address = self._device.allocate(max(size, 1), bool(flags & SHARED))
        if flags & CLEARED:
            self.mgpuMemset8(address, 0, size)
        if flags & TEMPORARY:
            self._queue.live.temporaries[address] = bool(flags & SHARED)
        else:
            self._queue.lasting.add(address)
        return address

    def pymlir_gpu_wait(self) -> None:
        self._device.synchronize()

    def mgpuMemFree(self, address: int, stream: int = 0) -> None:
        if not address:
            return
        if self._queue.live.temporaries.pop(address, None) is None:
            if address not in self._queue.lasting:
                raise MLIRError("this is not memory of the device, or is freed already")
            self._queue.lasting.remove(address)
        self._device.free(address)

    def mgpuMemcpy(self, destination: int, source: int, size: int, stream: int = 0) -> None:
        if size:
            self._device.copy(destination, source, size)

    def _fill(self, destination: int, pattern: Any) -> None:
        self.mgpuMemcpy(destination, pattern.ctypes.data, pattern.nbytes)

    def mgpuMemset32(self, destination: int, value: int, length: int, stream: int = 0) -> None:
        self._fill(destination, np.full(length, value, np.int32))

    def mgpuMemset16(self, destination: int, value: int, length: int, stream: int = 0) -> None:
        self._fill(destination, np.full(length, value, np.int16))

    def mgpuMemset64(self, destination: int, value: int, length: int, stream: int = 0) -> None:
        self._fill(destination, np.full(length, value, np.int64))

    def mgpuMemset8(self, destination: int, value: int, length: int, stream: int = 0) -> None:
        self._fill(destination, np.full(length, value, np.int8))

    def mgpuMemHostRegister(self, address: int, size: int) -> None:
        self._device.register(address, size)

    def mgpuMemHostUnregister(self, address: int) -> None:
        self._device.unregister(address)

    def mgpuMemHostRegisterMemRef(self, rank: int, descriptor: int, element_size: int) -> None:
        array = array_at(descriptor, rank, np.dtype(f"V{element_size}"))
        self._device.register(array.ctypes.data, array.nbytes)

    def mgpuMemHostUnregisterMemRef(self, rank: int, descriptor: int, element_size: int) -> None:
        _, aligned, offset = words_at(descriptor, 3)
        self._device.unregister(aligned + offset * element_size)

    def mgpuInit(self, first: int, second: int, rows: int, columns: int) -> None:
        """Fill one f32 matrix with 1, 2, 3... and make the other the identity."""
        _matrix(first, rows, columns).reshape(-1)[:] = np.arange(1, rows * columns + 1)
        _matrix(second, rows, columns)[:] = np.eye(rows, columns, dtype=np.float32)

    def mgpuCheckOutput(
        self, product: int, first: int, second: int, rows: int, columns: int
    ) -> None:
        """After `mgpuInit`, the product is the first matrix."""
        found, wanted = _matrix(product, rows, columns), _matrix(first, rows, columns)
        if len(wrong := np.argwhere(found != wanted)):
            at = tuple(wrong[0].tolist())
            raise MLIRError(
                f"the output differs in {len(wrong)} places: "
                f"at {at} it is {found[at]}, not {wanted[at]}"
            )
        write("Output Matched!\n")


calls_for = cache(Calls)
