"""The interface that every device implements, and how one is found."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pymlir.chips import CPU, Chip, find_chip
from pymlir.chips import Size3 as Size3
from pymlir.ir import MLIRError
from pymlir.ir.diagnostics import did_you_mean
from pymlir.ir.registry import load_entry_point

if TYPE_CHECKING:
    from pymlir.codegen.targets import Resources
    from pymlir.dialects import gpu
    from pymlir.driver.options import Options
    from pymlir.runtime.queues import Queue


GPU_TARGETS = ("hip", "cuda")
TARGETS = ("cpu", *GPU_TARGETS)


class Device(ABC):
    """Memory and kernels on one processor. A failure is an `MLIRError`.

    All work runs in the order in which it is given, so one queue stands for every stream.
    Addresses are integers.
    """

    name: str
    """What to tell the user, such as "NVIDIA H100"."""
    chip: str
    """What to compile for, such as "gfx942" or "sm_90"."""

    has_host_memory = False
    """Whether kernels can use any of the host's memory, so that nothing has to be copied."""

    symbols: Mapping[str, int] = {}
    """The addresses of codegen/gpu_runtime's functions, if host code is to call those."""

    @property
    def dlpack_device(self) -> tuple[int, int]:
        """Its kind and number, as DLPack has them."""
        return (1 if self.has_host_memory else 12), 0

    def queue(self, stream: object = None) -> Queue:
        """Where a call's work goes: this stream, or the caller's current one."""
        if stream:
            raise MLIRError("this target has no streams")
        return self._queue

    @cached_property
    def _queue(self) -> Queue:
        from pymlir.runtime.queues import Queue, TrackingQueue

        return (Queue if self.has_host_memory else TrackingQueue)(self)

    def locate(self, address: int) -> tuple[int, int]:
        """The device of a pointer from `__cuda_array_interface__`."""
        return 2, 0

    def resources(self, kernel: Any, name: str) -> Resources | None:
        """What a loaded kernel takes of the chip, if the device tells."""
        return None

    def compile(self, kernels: gpu.Module, options: Options, check: bool) -> Any:
        """What `load` takes. A kernel's memref arguments are their descriptors' fields."""
        if check:
            raise MLIRError("checking runs on the cpu target only")
        from pymlir.driver.flow import compile_kernels

        return compile_kernels(kernels, options._replace(chip=find_chip(self.chip)))

    def record_of_chip(self) -> Chip:
        """What to compile for. Only `compile`, which a target may override, needs a known chip."""
        try:
            return find_chip(self.chip)
        except MLIRError:
            return CPU._replace(name=self.chip, has_host_memory=self.has_host_memory)

    @abstractmethod
    def allocate(self, size: int, host_shared: bool = False) -> int:
        """The address of `size` new bytes; the host can use them too if `host_shared`."""

    @abstractmethod
    def free(self, address: int) -> None:
        """Release what `allocate` gave, once the work given so far is done."""

    @abstractmethod
    def copy(self, destination: int, source: int, size: int) -> None:
        """Copy bytes. Either side may be on the host, and is then ready for use on return."""

    @abstractmethod
    def register(self, address: int, size: int) -> None:
        """Let kernels use this host memory, at the same address."""

    @abstractmethod
    def unregister(self, address: int) -> None:
        """Undo `register`."""

    @abstractmethod
    def load(self, binary: Any) -> Any:
        """Load what `compile` gave: on a GPU, the bytes of a code object."""

    @abstractmethod
    def unload(self, module: Any) -> None:
        """Release what `load` gave."""

    @abstractmethod
    def kernel(self, module: Any, name: str) -> Any:
        """A kernel of a loaded module."""

    @abstractmethod
    def launch(
        self, kernel: Any, grid: Size3, block: Size3, shared_bytes: int, parameters: int
    ) -> None:
        """Start a kernel. `parameters` is the address of an array of pointers to its arguments."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work given so far."""

    @abstractmethod
    def record(self) -> Any:
        """An event that happens when the work given so far is done."""

    @abstractmethod
    def elapsed(self, start: Any, end: Any) -> float:
        """The milliseconds between two events, after waiting for them."""


_registered: dict[str, Callable[[], Device]] = {}


def register_target(name: str, connect: Callable[[], Device]) -> None:
    """Add a target. `connect` is called on its first use."""
    _registered[name] = connect


@cache
def _bundled(target: str, *number: int) -> Device:
    device: Device = import_module(f"pymlir.runtime.{target}").connect(*number)
    return device


@cache
def open_device(target: str) -> Device:
    """The device of a target: a bundled one such as "cuda:1", a registered one, or a plug-in's."""
    target = str(target)  # PyTorch's devices are spelt alike.
    kind, colon, number = target.partition(":")
    if kind in GPU_TARGETS and colon:
        if not number.isdecimal():
            raise MLIRError(f"expected a device's number after '{kind}:', not '{number}'")
        return _bundled(kind, int(number)) if int(number) else open_device(kind)
    if target in TARGETS:
        return _bundled(target)
    if target not in _registered:
        load_entry_point("pymlir.targets", target)
    if target not in _registered:
        known = [*TARGETS, *_registered]
        hint = did_you_mean(target, known) or f"; the targets are {', '.join(known)}"
        raise MLIRError(f"unknown target '{target}'{hint}")
    return _registered[target]()


@cache
def default_target() -> str:
    """The first kind of GPU that answers and is a known chip, else "cpu"."""
    for target in GPU_TARGETS:
        try:
            find_chip(open_device(target).chip)
        except MLIRError:
            continue
        return target
    return "cpu"
