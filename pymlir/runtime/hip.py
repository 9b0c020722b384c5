"""AMD's GPUs, through hip-python."""

from __future__ import annotations

import weakref
from typing import Any

from pymlir.codegen.toolchain import require
from pymlir.ir import MLIRError
from pymlir.runtime.device import Device, Size3


class _Event:
    def __init__(self, hip: Any, handle: Any) -> None:
        self.handle = handle
        weakref.finalize(self, hip.hipEventDestroy, handle).atexit = False


def _text(name: str | bytes) -> str:
    return (name.decode() if isinstance(name, bytes) else name).partition("\0")[0]


class HipDevice(Device):
    """The first GPU. All work goes to the null stream."""

    def __init__(self, hip: Any) -> None:
        self._hip = hip
        self._call("hipInit", 0)
        properties = self._call("hipGetDeviceProperties", 0)
        self.name = _text(properties.name)
        self.chip = _text(properties.gcnArchName).partition(":")[0]

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._hip, name)(*arguments)
        if status != self._hip.hipError_t.hipSuccess:
            raise MLIRError(f"{name} failed with {status.name}")
        return results[0] if results else None

    def allocate(self, size: int, host_shared: bool = False) -> int:
        if host_shared:
            return int(self._call("hipMallocManaged", max(size, 1), self._hip.hipMemAttachGlobal))
        return int(self._call("hipMalloc", max(size, 1)))

    def free(self, address: int) -> None:
        self._call("hipFree", address)

    def copy(self, destination: int, source: int, size: int) -> None:
        self._call("hipMemcpy", destination, source, size, self._hip.hipMemcpyKind.hipMemcpyDefault)

    def register(self, address: int, size: int) -> None:
        self._call("hipHostRegister", address, size, 0)

    def unregister(self, address: int) -> None:
        self._call("hipHostUnregister", address)

    def load(self, binary: Any) -> Any:
        # HIP may read the code object again later, so the bytes live as long as the module.
        return self._call("hipModuleLoadData", binary), binary

    def unload(self, module: Any) -> None:
        self._hip.hipModuleUnload(module[0])

    def kernel(self, module: Any, name: str) -> Any:
        return self._call("hipModuleGetFunction", module[0], name.encode())

    def launch(
        self, kernel: Any, grid: Size3, block: Size3, shared_bytes: int, parameters: int
    ) -> None:
        arguments = kernel, *grid, *block, shared_bytes, None, parameters, None
        self._call("hipModuleLaunchKernel", *arguments)

    def synchronize(self) -> None:
        self._call("hipDeviceSynchronize")

    def record(self) -> Any:
        event = _Event(self._hip, self._call("hipEventCreate"))
        self._call("hipEventRecord", event.handle, None)
        return event

    def elapsed(self, start: Any, end: Any) -> float:
        self._call("hipEventSynchronize", end.handle)
        return float(self._call("hipEventElapsedTime", start.handle, end.handle))


def connect() -> Device:
    hip = require("rocm.bindings.hip", "hip")
    try:
        return HipDevice(hip)
    except RuntimeError as error:
        raise MLIRError(f"no AMD GPU: ROCm's libamdhip64 cannot be loaded ({error})") from None
    except MLIRError as error:
        raise MLIRError(f"no AMD GPU: {error.diagnostic.message}") from None
