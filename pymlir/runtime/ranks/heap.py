"""The symmetric heap: every rank has each buffer, at the same offset."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pymlir.ir import MLIRError
from pymlir.ir.diagnostics import emit
from pymlir.runtime.device import Device
from pymlir.runtime.gpu import Gpu
from pymlir.runtime.ranks.segments import (
    ALIGNMENT,
    DeviceSegment,
    RemoteSegment,
    Segment,
    SharedSegment,
)
from pymlir.runtime.ranks.world import Place, World, WrongWorld

_GRANULE = 2**21


class _Copy(NamedTuple):
    """What stands for memory on another machine, while a DMA or a kernel uses it."""

    segment: RemoteSegment
    rank: int
    offset: int
    data: Any
    original: Any
    """If it may be written: its elements as they came, a row for each."""


class Heap:
    """It grows by segments, unless the program has asked for its bases. They outlast a call."""

    def __init__(self, world: World, device: Device, size: int, on_host: bool) -> None:
        self._world, self._device, self.settings = world, device, (device, size, on_host)
        self._least = size
        self._kind: Any = RemoteSegment
        if world.shares_memory:
            self._kind = DeviceSegment if isinstance(device, Gpu) and not on_host else SharedSegment
        self._buffers: dict[Segment, dict[int, int]] = {}
        """The size of each, by its offset."""
        self._used: set[Segment] = set()
        self._copies: dict[int, _Copy] = {}
        self._is_fixed = False
        world.pollers.append(self._is_served)

    def _is_served(self) -> bool:
        """Other machines reach this one's memory only while it calls MPI."""
        return self._kind is RemoteSegment and bool(self._used)

    def _grow(self, size: int) -> Segment:
        size = max(size, self._least, 1)
        try:
            segment: Segment = self._kind(self._world, self._device, size + -size % _GRANULE)
        except (self._world.mpi.Exception, MemoryError, OverflowError):
            raise MLIRError(f"cannot allocate a symmetric heap of {size} bytes") from None
        if isinstance(segment, DeviceSegment) and not segment.is_mapped:
            segment.release()
            emit("warning", "the GPUs cannot map one another's memory: the heap is in the host's")
            self._kind = SharedSegment
            return self._grow(size)
        self._buffers[segment] = {}
        return segment

    def allocate(self, size: int) -> int:
        sizes = self._world.meet(Place("a symmetric allocation"), size)[:, 0]
        if (sizes != size).any() or size < 0:
            raise MLIRError(f"a symmetric buffer needs one size on all ranks, not {sizes.tolist()}")
        size = max(size + -size % ALIGNMENT, ALIGNMENT)
        places = [(each, self._room_in(each, size)) for each in self._buffers]
        places = places[:1] if self._is_fixed else places
        segment, offset = next(((s, at) for s, at in places if at is not None), (None, 0))
        if segment is None:
            if self._is_fixed:
                raise self._full()
            segment = self._grow(size)
        self._buffers[segment][offset] = size
        self._used.add(segment)
        if self._is_served():
            self._world.keep_polling()
        return segment.base + offset

    def _room_in(self, segment: Segment, size: int) -> int | None:
        start = 0
        for offset, taken in [*sorted(self._buffers[segment].items()), (segment.size, 0)]:
            if offset - start >= size:
                return start
            start = offset + taken
        return None

    def _full(self) -> MLIRError:
        error = MLIRError(f"the symmetric heap, of {self._least} bytes, is full")
        return error.note("--air-rank-to-mgpu=heap-size=BYTES, or mgpuSymmetricHeapInit, sets it")

    def free(self, address: int) -> None:
        self.barrier(Place("the freeing of a symmetric buffer"))
        segment = self._segment_of(address, address)
        if segment is None or not self._buffers[segment].pop(address - segment.base, 0):
            raise MLIRError("this is no symmetric buffer, or is freed already")

    def _segment_of(self, start: int, end: int) -> Segment | None:
        return next((s for s in self._buffers if s.base <= start <= end <= s.base + s.size), None)

    def barrier(self, place: Place) -> None:
        self._device.synchronize()
        for segment in self._used:
            segment.synchronize()
        self._world.meet(place)
        for segment in self._used:
            segment.synchronize()

    def bases(self) -> Sequence[int]:
        if not self._world.shares_memory:
            error = WrongWorld("air.translate needs shared memory, which these ranks do not have")
            raise error.note("between machines, use a channel, or a DMA with src_rank or dst_rank")
        if not self._buffers:
            self._world.meet(Place("the query of the heaps' bases"))
            self._grow(0)
        first, *others = self._buffers
        if any(self._buffers[each] for each in others):
            raise self._full()
        self._is_fixed = True
        self._used.add(first)
        return first.bases

    def open(self, rank: int, start: int, end: int, written_bytes: int) -> int:
        """Where to find `rank`'s twin of this memory. With the size of an element, to write it."""
        if rank >= self._world.size:
            raise MLIRError(f"there is no rank {rank} among {self._world.size}")
        if start == end:
            return start
        segment = self._segment_of(start, end)
        offset = start - segment.base if segment else 0
        buffers = self._buffers[segment].items() if segment else ()
        if segment is None or not any(at <= offset <= at + n - (end - start) for at, n in buffers):
            raise MLIRError("what a DMA uses on another rank must lie within a symmetric buffer")
        if rank == self._world.rank:
            return start
        if not isinstance(segment, RemoteSegment):
            return segment.bases[rank] + offset
        address = self._device.allocate(end - start + ALIGNMENT, True) + start % ALIGNMENT
        segment.read(fetched := np.empty(end - start, np.uint8), rank, offset)
        data = np.ctypeslib.as_array((ctypes.c_uint8 * len(fetched)).from_address(address))
        data[:] = fetched
        original = fetched.reshape(-1, written_bytes) if written_bytes else None
        self._copies[address] = _Copy(segment, rank, offset, data, original)
        return address

    def close(self, address: int) -> None:
        """Send back only the elements that changed: others may be written there meanwhile."""
        if address not in self._copies:
            return
        segment, rank, offset, data, original = self._copies.pop(address)
        self._device.synchronize()
        if original is not None:
            changed = (data.reshape(original.shape) != original).any(axis=1)
            edges = np.flatnonzero(np.diff(changed, prepend=False, append=False))
            starts, ends = edges.reshape(-1, 2).T * original.shape[1]
            if len(starts):
                segment.write(data.copy(), rank, offset, starts, ends - starts)
        self._device.free(address - offset % ALIGNMENT)

    def clear(self) -> None:
        """Free every buffer. The segments that have been used stay, for the next call."""
        for segment in [each for each in self._buffers if each not in self._used]:
            del self._buffers[segment]
            segment.release()
        self.forget_buffers()

    def forget_buffers(self) -> None:
        for buffers in self._buffers.values():
            buffers.clear()
        self._used, self._is_fixed = set(), False

    def release(self) -> None:
        self._used = set()
        self.clear()
        with self._world.lock:
            self._world.pollers.remove(self._is_served)
