"""Where the work of a call goes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from pymlir.runtime import native

if TYPE_CHECKING:
    from pymlir.runtime.device import Device

Temporaries = dict[int, bool]
"""The device memory that a call left allocated: whether the host shares it, by address."""


class Queue:
    """Work on a device, which runs in order. This is the only queue of a device with no streams."""

    handle = 0
    """The driver's stream."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def run(self, entry: int, arguments: int, results: int) -> Temporaries | None:
        """Call host code. The caller is to free what this gives."""
        native.call(entry, arguments, results)
        return None

    def allocate(self, size: int, host_shared: bool = False) -> int:
        return self.device.allocate(max(size, 1), host_shared)

    def free(self, address: int, host_shared: bool = False) -> None:
        self.device.free(address)

    def free_all(self, temporaries: Temporaries) -> None:
        for address, host_shared in temporaries.items():
            self.free(address, host_shared)

    def discard(self, address: int, users: Collection[Queue]) -> None:
        """As `free`, at any moment and after the work of other queues too."""
        self.free(address)

    def copy(self, destination: int, source: int, size: int) -> None:
        """The host's side is ready for use after `wait`."""
        if size:
            self.device.copy(destination, source, size)

    def wait(self) -> None:
        self.device.synchronize()

    def is_devices(self, address: int) -> bool:
        """Whether host code got this memory from the device, and not from `malloc`."""
        return False

    def is_capturing(self) -> bool:
        """Whether work is being recorded in a graph, and not run."""
        return False

    def observed(self, observer: Callable[[int, int], int]) -> Queue:
        """The same queue, for host code that is to tell of each launch that it makes itself."""
        return self

    def new_event(self) -> Any:
        """For such an observer."""
        raise NotImplementedError

    def follow(self, other: Queue) -> None:
        """Let later work wait for what another queue has been given so far."""

    def hold(self, owners: Sequence[object]) -> None:
        """Keep some objects until the work given so far is done."""
        self.wait()


class _Live(threading.local):
    def __init__(self) -> None:
        self.temporaries: Temporaries = {}


class TrackingQueue(Queue):
    """Of a device with memory of its own, whose host code allocates through mgpu.py."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.live = _Live()
        self.lasting: set[int] = set()
        """What host code has allocated beyond the end of its call."""

    def is_devices(self, address: int) -> bool:
        return address in self.lasting

    def run(self, entry: int, arguments: int, results: int) -> Temporaries:
        self.live.temporaries = left = Temporaries()
        try:
            native.call(entry, arguments, results)
        except BaseException:
            self.free_all(left)
            raise
        return left
