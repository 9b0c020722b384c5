"""Memory of one size on every rank, which all can reach. All ranks make and release it together."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pymlir.codegen.gpu_runtime import HIP
from pymlir.ir import MLIRError
from pymlir.runtime.device import Device
from pymlir.runtime.gpu import Gpu
from pymlir.runtime.ranks.world import World

ALIGNMENT = 256
_FINE_GRAINED = _LAZY_PEER_ACCESS = 1


class Segment(ABC):
    base: int
    """Of this rank's part."""
    bases: Sequence[int] = ()
    """Of each rank's part, where this process has them mapped."""

    def __init__(self, world: World, device: Device, size: int) -> None:
        self.world, self.device, self.size = world, device, size

    @abstractmethod
    def release(self) -> None:
        """No rank may still use it."""

    @abstractmethod
    def synchronize(self) -> None:
        """Order this rank's loads and stores with a barrier before or after."""


class _Handle(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint64 * 8)]


class DeviceSegment(Segment):
    """In the GPUs of one machine, through CUDA's or HIP's IPC."""

    device: Gpu

    def __init__(self, world: World, device: Gpu, size: int) -> None:
        super().__init__(world, device, size)
        queue, handle = device.queue(), _Handle()
        if device.driver.vendor is HIP:  # Other memory is coherent only between kernels.
            self.base = queue.make("ExtMallocWithFlags", size, _FINE_GRAINED)
        else:
            self.base = queue.make("MemAlloc_v2", size)
        self.bases = mapped = list[int]()
        own = None
        with suppress(MLIRError):
            queue.do("IpcGetMemHandle", ctypes.byref(handle), self.base)
            own = bytes(handle)
        handles = world.comm.allgather(own)
        with suppress(MLIRError):
            for rank, other in enumerate(handles if all(handles) else ()):
                mapped.append(self.base if rank == world.rank else self._map(other))
        self.is_mapped = all(world.comm.allgather(len(mapped) == world.size))
        """Not all GPUs of a machine can reach one another."""

    def _map(self, handle: bytes) -> int:
        given = _Handle.from_buffer_copy(handle)
        return self.device.driver.number("IpcOpenMemHandle_v2", given, _LAZY_PEER_ACCESS)

    def release(self) -> None:
        queue = self.device.queue()
        for base in set(self.bases) - {self.base}:
            queue.do("IpcCloseMemHandle", base)
        self.world.comm.Barrier()
        queue.do("MemFree_v2", self.base)

    def synchronize(self) -> None:
        """The end of a kernel has done so."""


class _Window(Segment):
    """In the host's memory, which a GPU reaches over its bus."""

    def _open(self, window: Any, start: int, size: int) -> None:
        self._window, self._registered = window, start
        window.Lock_all(self.world.mpi.MODE_NOCHECK)
        self.device.register(start, size)

    def release(self) -> None:
        self.device.unregister(self._registered)
        self._window.Unlock_all()
        self._window.Free()

    def synchronize(self) -> None:
        self._window.Sync()


class SharedSegment(_Window):
    """Among the ranks of one machine."""

    def __init__(self, world: World, device: Device, size: int) -> None:
        super().__init__(world, device, size)
        whole = world.size * size + ALIGNMENT
        window = world.mpi.Win.Allocate_shared(0 if world.rank else whole, comm=world.machine)
        start = window.Shared_query(0)[0].address
        start += -start % ALIGNMENT
        self.bases = [start + rank * size for rank in range(world.size)]
        self.base = self.bases[world.rank]
        self._open(window, start, world.size * size)


class RemoteSegment(_Window):
    """Among machines, through one-sided MPI."""

    def __init__(self, world: World, device: Device, size: int) -> None:
        super().__init__(world, device, size)
        self._memory = np.empty(size + ALIGNMENT, np.uint8)
        part = self._memory[-self._memory.ctypes.data % ALIGNMENT :][:size]
        self.base = part.ctypes.data
        self._open(world.mpi.Win.Create(part, comm=world.comm), self.base, size)

    def read(self, into: Any, rank: int, offset: int) -> None:
        self.world.wait(self._window.Rget(into, rank, offset).Test)

    def write(self, data: Any, rank: int, offset: int, starts: Any, lengths: Any) -> None:
        """Just these runs of its bytes."""
        runs = self.world.mpi.BYTE.Create_hindexed(lengths.tolist(), starts.tolist()).Commit()
        self._window.Put([data, 1, runs], rank, (offset, 1, runs))
        self._window.Flush(rank)
        runs.Free()
