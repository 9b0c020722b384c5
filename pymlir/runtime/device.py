"""The interface that every device implements, and how one is found."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

from pymlir.ir import MLIRError

Size3: TypeAlias = tuple[int, int, int]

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
        """Load the bytes of a code object. The CPU takes the `gpu.module` itself."""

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


@cache
def open_device(target: str) -> Device:
    """The device of a target: what `connect()` gives in the module of that name beside this one."""
    if target not in TARGETS:
        raise MLIRError(f"unknown target '{target}'; the targets are {', '.join(TARGETS)}")
    device: Device = import_module(f"pymlir.runtime.{target}").connect()
    return device


def default_target() -> str:
    """The first kind of GPU that answers, else "cpu"."""
    for target in GPU_TARGETS:
        try:
            open_device(target)
        except MLIRError:
            continue
        return target
    return "cpu"
