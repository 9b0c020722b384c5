"""NVIDIA's GPUs, through the driver's API."""

from __future__ import annotations

import ctypes
from ctypes import c_int, c_void_p
from functools import cache
from typing import Any

from pymlir.chips import all_chips
from pymlir.codegen.gpu_runtime import CUDA
from pymlir.codegen.targets import Resources
from pymlir.ir import MLIRError
from pymlir.runtime.gpu import Gpu, no_gpu
from pymlir.runtime.gpu_driver import Driver, open_library

_LOG_BYTES = 4096
_CAPABILITY = 75, 76
_ERROR_LOG = 5, 6
"""The options for the buffer, and for its size."""
_LARGE_STATIC_MEMORY = 13_000
"""The first driver that takes more than 48 KiB of static shared memory, as sm_90a's kernels do."""


def chip_for(capability: int, driver_version: int) -> str:
    """The driver compiles PTX for any later chip."""
    known = [chip.version for chip in all_chips("nvptx")]
    plain = f"sm_{max([each for each in known if each <= capability], default=capability)}"
    if driver_version < _LARGE_STATIC_MEMORY:
        return plain
    # A chip with instructions that later ones lack has a record of its own, after the plain.
    return [plain, *[chip.name for chip in all_chips("nvptx") if chip.version == capability]][-1]


class CudaDevice(Gpu):
    """A GPU in its primary context, which other libraries in the process share."""

    def __init__(self, driver: Driver, ordinal: int) -> None:
        driver.start(ordinal)
        device, name = driver.number("DeviceGet", ordinal), ctypes.create_string_buffer(256)
        driver.directly("DeviceGetName", name, len(name), device)
        major, minor = [driver.number("DeviceGetAttribute", each, device) for each in _CAPABILITY]
        chip = chip_for(10 * major + minor, driver.number("DriverGetVersion"))
        context = driver.number("DevicePrimaryCtxRetain", device)
        super().__init__(driver, ordinal, context, name.value.decode(), chip)

    def load(self, binary: Any) -> Any:
        log = ctypes.create_string_buffer(_LOG_BYTES)
        options, values = (c_int * 2)(*_ERROR_LOG), (c_void_p * 2)(ctypes.addressof(log), len(log))
        try:
            return self.queue().make("ModuleLoadDataEx", binary, 2, options, values), None
        except MLIRError as error:
            said = log.value.decode(errors="replace").strip()
            raise (error.note(said) if said else error) from None

    def measure(self, binary: bytes, known: Resources, threads: int) -> Resources:
        """What the driver's compilation of a kernel takes, in work-groups of this size."""
        kernel = self.kernel(module := self.load(binary), known.kernel)
        found = self.resources(kernel, known.kernel)
        groups = self.queue().make("OccupancyMaxActiveBlocksPerMultiprocessor", kernel[0], threads)
        self.unload(module)
        return found._replace(occupancy=f"{groups * -(-threads // 32)} warps per multiprocessor")


@cache
def _driver() -> Driver:
    return Driver(CUDA, open_library(CUDA.libraries))


def connect(ordinal: int = 0) -> CudaDevice:
    try:
        return CudaDevice(_driver(), ordinal)
    except MLIRError as error:
        raise no_gpu(CUDA.company, error) from None
