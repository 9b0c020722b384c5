"""What NVIDIA's and AMD's GPUs share."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import c_int64
from typing import Any

from pymlir.codegen.cpu.launches import SIZES
from pymlir.codegen.gpu_runtime import CUDA, DEVICE, KERNEL, limits_of
from pymlir.codegen.targets import Resources
from pymlir.ir import MLIRError
from pymlir.runtime import frameworks
from pymlir.runtime.device import Device, Size3
from pymlir.runtime.gpu_driver import Driver
from pymlir.runtime.streams import Event, Keeper, Stream

_STATIC_BYTES, _SCRATCH_BYTES, _REGISTERS = 1, 3, 4
_ORDINAL_OF_POINTER = 9
_LEGACY_STREAM = 1


class Gpu(Device):
    """Its work goes to the caller's current stream. The caller's current device stays as it is."""

    def __init__(self, driver: Driver, ordinal: int, context: int, name: str, chip: str) -> None:
        self.driver, self.ordinal, self.name, self.chip = driver, ordinal, name, chip
        self.symbols = driver.symbols
        self.record_words = (c_int64 * len(DEVICE))(
            context, ordinal, 0, *limits_of(self.record_of_chip())
        )
        self.spare_events: list[int] = []
        self.graph_memory: dict[int, bool] = {}
        """The results of captured calls."""
        self._default = self._last = Stream(self, 0)
        self._streams = weakref.WeakValueDictionary({0: self._default})
        self.pool = self.record_words[DEVICE.index("pool")] = self._default.perform(
            "pymlir_gpu_make_pool"
        )
        self.keeper = Keeper(self._default)

    @property
    def dlpack_device(self) -> tuple[int, int]:
        return self.driver.vendor.dlpack_type, self.ordinal

    def queue(self, stream: object = None) -> Stream:
        handle = (
            frameworks.current_handle(self.ordinal)
            if stream is None
            else frameworks.handle_of(stream)
        )
        if (found := self._last).handle != handle:
            handle = 0 if handle == _LEGACY_STREAM and self.driver.vendor is CUDA else handle
            if (known := self._streams.get(handle)) is None:
                known = self._streams.setdefault(handle, Stream(self, handle))
            found = self._last = known
        if handle and found.owner is None:
            found.owner = frameworks.owner_of(stream, handle, self.ordinal)
        return found

    def locate(self, address: int) -> tuple[int, int]:
        ordinal = c_int64()
        if self._default.ask(
            "PointerGetAttribute", ctypes.byref(ordinal), _ORDINAL_OF_POINTER, address
        ):
            return frameworks.HOST
        return self.driver.vendor.dlpack_type, ordinal.value

    def allocate(self, size: int, host_shared: bool = False) -> int:
        address = (queue := self.queue()).allocate(size, host_shared)
        queue.wait()
        return address

    def free(self, address: int) -> None:
        self.queue().perform("mgpuMemFree", address)

    def copy(self, destination: int, source: int, size: int) -> None:
        (queue := self.queue()).copy(destination, source, size)
        queue.wait()

    def register(self, address: int, size: int) -> None:
        self.queue().perform("mgpuMemHostRegister", address, size)

    def unregister(self, address: int) -> None:
        self.queue().perform("mgpuMemHostUnregister", address)

    def load(self, binary: Any) -> Any:
        # HIP may read the code object again later, so the bytes live as long as the module.
        return self._default.make("ModuleLoadData", binary), binary

    def unload(self, module: Any) -> None:
        if not self.queue().is_capturing():  # Waiting would spoil the capture.
            self._default.perform("pymlir_gpu_unload", module[0])

    def kernel(self, module: Any, name: str) -> Any:
        """A KERNEL record."""
        function = self._default.make("ModuleGetFunction", module[0], name.encode())
        return (c_int64 * len(KERNEL))(function)

    def launch(
        self, kernel: Any, grid: Size3, block: Size3, shared_bytes: int, parameters: int
    ) -> None:
        sizes = (c_int64 * SIZES)(*grid, *block, shared_bytes)
        self.queue().perform("pymlir_gpu_launch", kernel, sizes, parameters)

    def resources(self, kernel: Any, name: str) -> Resources:
        shared, scratch, registers = [
            self._default.make("FuncGetAttribute", each, kernel[0])
            for each in (_STATIC_BYTES, _SCRATCH_BYTES, _REGISTERS)
        ]
        return Resources(name, shared, scratch, str(registers))

    def synchronize(self) -> None:
        self._default.do("CtxSynchronize")

    def record(self) -> Event:
        event = (queue := self.queue()).new_event()
        queue.perform("mgpuEventRecord", event.handle)
        return event

    def elapsed(self, start: Any, end: Any) -> float:
        self._default.do("EventSynchronize", end.handle)
        time = ctypes.c_float()
        self._default.do("EventElapsedTime", ctypes.byref(time), start.handle, end.handle)
        return time.value


def no_gpu(company: str, error: MLIRError) -> MLIRError:
    return MLIRError(f"no {company} GPU: {error.diagnostic.message}")
