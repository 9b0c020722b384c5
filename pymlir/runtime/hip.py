"""AMD's GPUs, through the HIP runtime of ROCm 6 or later."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from glob import escape, glob

from pymlir.codegen.gpu_runtime import HIP
from pymlir.codegen.toolchain import rocm_prefixes
from pymlir.ir import MLIRError
from pymlir.runtime.gpu import Gpu, no_gpu
from pymlir.runtime.gpu_driver import Driver, open_library

_PROPERTIES_BYTES, _ARCH_NAME_OFFSET = 4096, 1160
"""Room for a hipDeviceProp_tR0600, which starts with the name; and where its gcnArchName is."""


@cache
def _driver() -> Driver:
    patterns = [
        os.path.join(escape(prefix), "lib", "libamdhip64.so*") for prefix in rocm_prefixes()
    ]
    paths = [path for pattern in patterns for path in sorted(glob(pattern))[:1]]
    return Driver(HIP, open_library(HIP.libraries, paths))


def connect(ordinal: int = 0) -> Gpu:
    try:
        (driver := _driver()).start(ordinal)
        properties = ctypes.create_string_buffer(_PROPERTIES_BYTES)
        driver.directly("GetDevicePropertiesR0600", properties, ordinal)
        chip = ctypes.string_at(ctypes.addressof(properties) + _ARCH_NAME_OFFSET).decode()
        return Gpu(driver, ordinal, ordinal, properties.value.decode(), chip.partition(":")[0])
    except MLIRError as error:
        raise no_gpu(HIP.company, error) from None
