"""NVIDIA's GPUs, through the driver's API in cuda-bindings."""

from __future__ import annotations

import weakref
from typing import Any

from pymlir.chips import all_chips
from pymlir.codegen.targets import Resources
from pymlir.codegen.toolchain import require
from pymlir.ir import MLIRError
from pymlir.runtime.device import Device, Size3

_LOG_BYTES = 4096


class _Event:
    def __init__(self, driver: Any, handle: Any) -> None:
        self.handle = handle
        weakref.finalize(self, driver.cuEventDestroy, handle).atexit = False


class CudaDevice(Device):
    """The first GPU, in its primary context, which other libraries in the process share."""

    def __init__(self, driver: Any) -> None:
        self._driver, self._context = driver, None
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", 0)
        self._context = self._call("cuDevicePrimaryCtxRetain", device)
        self.name = self._call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        major, minor = [
            self._call("cuDeviceGetAttribute", getattr(driver.CUdevice_attribute, name), device)
            for name in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{p}" for p in ("MAJOR", "MINOR"))
        ]
        # The driver compiles PTX for any later chip.
        known = [chip.version for chip in all_chips("nvptx")]
        own = 10 * major + minor
        self.chip = f"sm_{max([each for each in known if each <= own], default=own)}"

    def _call(self, name: str, *arguments: Any) -> Any:
        driver = self._driver
        if self._context is not None:
            driver.cuCtxSetCurrent(self._context)  # It is per thread.
        status, *results = getattr(driver, name)(*arguments)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise MLIRError(f"{name} failed with {status.name}")
        return results[0] if results else None

    def allocate(self, size: int, host_shared: bool = False) -> int:
        if host_shared:
            everywhere = self._driver.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL
            return int(self._call("cuMemAllocManaged", max(size, 1), everywhere))
        return int(self._call("cuMemAlloc", max(size, 1)))

    def free(self, address: int) -> None:
        self._call("cuMemFree", address)

    def copy(self, destination: int, source: int, size: int) -> None:
        if size:
            self._call("cuMemcpy", destination, source, size)
            self.synchronize()

    def register(self, address: int, size: int) -> None:
        self._call("cuMemHostRegister", address, size, 0)

    def unregister(self, address: int) -> None:
        self._call("cuMemHostUnregister", address)

    def load(self, binary: Any) -> Any:
        kinds, log = self._driver.CUjit_option, bytearray(_LOG_BYTES)
        options = [kinds.CU_JIT_ERROR_LOG_BUFFER, kinds.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            return self._call("cuModuleLoadDataEx", binary + b"\0", 2, options, [log, len(log)])
        except MLIRError as error:
            said = log.partition(b"\0")[0].decode(errors="replace").strip()
            raise (error.note(said) if said else error) from None

    def unload(self, module: Any) -> None:
        self._driver.cuModuleUnload(module)

    def kernel(self, module: Any, name: str) -> Any:
        return self._call("cuModuleGetFunction", module, name.encode())

    def launch(
        self, kernel: Any, grid: Size3, block: Size3, shared_bytes: int, parameters: int
    ) -> None:
        if shared_bytes:  # Beyond 48 KiB in all, a kernel has to ask.
            kinds = self._driver.CUfunction_attribute
            limit = kinds.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", kernel, limit, shared_bytes)
        self._call("cuLaunchKernel", kernel, *grid, *block, shared_bytes, 0, parameters, 0)

    def measure(self, binary: bytes, known: Resources, threads: int) -> Resources:
        """What the driver's compilation of a kernel takes, in work-groups of this size."""
        module, kinds = self.load(binary), self._driver.CUfunction_attribute
        kernel = self.kernel(module, known.kernel)
        registers = self._call("cuFuncGetAttribute", kinds.CU_FUNC_ATTRIBUTE_NUM_REGS, kernel)
        scratch = self._call("cuFuncGetAttribute", kinds.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel)
        groups = self._call("cuOccupancyMaxActiveBlocksPerMultiprocessor", kernel, threads, 0)
        self.unload(module)
        occupancy = f"{groups * -(-threads // 32)} warps per multiprocessor"
        return known._replace(registers=str(registers), scratch_bytes=scratch, occupancy=occupancy)

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")

    def record(self) -> Any:
        event = _Event(self._driver, self._call("cuEventCreate", 0))
        self._call("cuEventRecord", event.handle, 0)
        return event

    def elapsed(self, start: Any, end: Any) -> float:
        self._call("cuEventSynchronize", end.handle)
        return float(self._call("cuEventElapsedTime", start.handle, end.handle))


def connect() -> CudaDevice:
    driver = require("cuda.bindings.driver", "cuda")
    try:
        return CudaDevice(driver)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise MLIRError(f"no NVIDIA GPU: its driver cannot be loaded ({cause})") from None
    except MLIRError as error:
        raise MLIRError(f"no NVIDIA GPU: {error.diagnostic.message}") from None
