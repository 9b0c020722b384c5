"""The CPU as a device: work-groups are spread over one thread for each core."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from pymlir import chips
from pymlir._cores import core_count
from pymlir.codegen.cpu.group import ANY_BLOCK, MAX_LANES
from pymlir.codegen.cpu.machine import host_chip, host_machine
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.driver.artifact import HostCode
from pymlir.driver.options import Options
from pymlir.ir import MLIRError
from pymlir.runtime import native, threads
from pymlir.runtime.device import Device, Size3
from pymlir.runtime.loading import Loaded, runtime_of

_allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("aligned_alloc", native.libc)
)
free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("free", native.libc))


class Source:
    """What the CPU loads in place of a code object. A kernel is compiled for each block size."""

    def __init__(self, module: gpu.Module, device: Device, options: Options) -> None:
        self._module = module
        any_block = {each.sym_name for each in module.kernels if ANY_BLOCK in each.attributes}
        self.__setstate__((device, options, any_block, {}))

    def __getstate__(self) -> tuple[Any, ...]:
        """A stored copy has only the kernels and block sizes that were compiled so far."""
        return self._device, self._options, self._any_block, self._lowered

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._lowered: dict[tuple[str, Size3 | None], HostCode]
        self._device, self._options, self._any_block, self._lowered = state
        self._compiled: dict[tuple[str, Size3 | None], Loaded] = {}
        self._variables: dict[str, int] = {}
        self._compiling = threading.Lock()

    def compiled(self, name: str, block: Size3) -> Loaded:
        if prod(block) > (most := chips.CPU.max_items):
            raise MLIRError(f"a work-group may have {most} items, not {prod(block)}")
        key = name, None if name in self._any_block and block[0] % MAX_LANES == 0 else block
        with self._compiling:
            if key not in self._compiled:
                self._compiled[key] = self._compile(*key)
            return self._compiled[key]

    def _compile(self, name: str, block: Size3 | None) -> Loaded:
        runtime, variables = runtime_of(self._device, self._options.libraries), self._variables
        if (code := self._lowered.get((name, block))) is None:
            code = self._lowered[name, block] = flow.compile_work_group(
                self._module, name, block, self._options, runtime, variables
            )
        return Loaded(code, self._device, variables=variables, libraries=self._options.libraries)


class Kernel(NamedTuple):
    source: Source
    name: str

    def bind(self, grid: Size3, block: Size3, shared_bytes: int) -> Callable[[int], None]:
        """A function that launches this kernel, valid for as long as the kernel is kept."""
        if shared_bytes > (most := chips.CPU.total_workgroup_bytes):
            raise MLIRError(f"dynamic work-group memory is limited to {most} bytes")
        if prod(grid) >= 2**63:
            raise MLIRError(f"a grid of {grid} has too many work-groups")
        code = self.source.compiled(self.name, block)
        return threads.bind(code.addresses[self.name], grid, block, shared_bytes)


class CPU(Device):
    """All its work is done by the time that a method returns."""

    chip = "cpu"
    has_host_memory = True

    def __init__(self) -> None:
        self.name = f"the CPU ({host_machine().chip}, {core_count()} threads)"

    def record_of_chip(self) -> chips.Chip:
        return host_chip()

    def compile(self, kernels: gpu.Module, options: Options, check: bool) -> Source:
        return Source(kernels, self, options)

    def allocate(self, size: int, host_shared: bool = False) -> int:
        address: int | None = _allocate(64, (size // 64 + 1) * 64) if 0 <= size < 2**63 else None
        if address is None:
            raise MLIRError(f"cannot allocate {size} bytes")
        return address

    def free(self, address: int) -> None:
        free(address)

    def copy(self, destination: int, source: int, size: int) -> None:
        ctypes.memmove(destination, source, size)

    def register(self, address: int, size: int) -> None:
        """Kernels can use all host memory."""

    def unregister(self, address: int) -> None:
        """See `register`."""

    def load(self, binary: Any) -> Any:
        if not isinstance(binary, Source):
            raise MLIRError("the CPU cannot run a GPU's code object: give it the source program")
        return binary

    def unload(self, module: Any) -> None:
        """The code goes with its `Source`."""

    def kernel(self, module: Any, name: str) -> Kernel:
        return Kernel(module, name)

    def launch(
        self, kernel: Any, grid: Size3, block: Size3, shared_bytes: int, parameters: int
    ) -> None:
        kernel.bind(grid, block, shared_bytes)(parameters)

    def synchronize(self) -> None:
        """Nothing is ever pending."""

    def record(self) -> float:
        return time.perf_counter()

    def elapsed(self, start: Any, end: Any) -> float:
        return float(end - start) * 1000


def launches_itself(device: Device) -> bool:
    """False for a subclass that has to see each launch."""
    return type(device).launch is CPU.launch


def connect() -> Device:
    return CPU()
