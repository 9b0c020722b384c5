"""The functions that compiled code calls for ranks, and what the ranks share between them."""

from __future__ import annotations

import ctypes
import os
import shlex
import sys
from functools import cache

from pymlir.ir import MLIRError
from pymlir.runtime.device import Device
from pymlir.runtime.ranks import has_launcher
from pymlir.runtime.ranks.channels import Channels, End
from pymlir.runtime.ranks.heap import Heap
from pymlir.runtime.ranks.world import Place, WrongWorld, world
from pymlir.transforms.air.descriptions import Description, read_description


class Session:
    """From the outermost `mgpuSymmetricHeapInit` to its `mgpuSymmetricHeapDestroy`."""

    def __init__(self) -> None:
        self.channels, self.depth, self.on_host = Channels(world()), 0, False
        self._heap: Heap | None = None
        world().closers.append(self._release)

    @property
    def heap(self) -> Heap:
        if self._heap is None or not self.depth:
            raise MLIRError(
                "this needs an air.rank in its function, or mgpuSymmetricHeapInit first"
            )
        return self._heap

    def begin(self, device: Device, size: int) -> None:
        if not self.depth:
            world().meet(Place("the start of a function with ranks"))
            if self._heap is None or self._heap.settings != (device, size, self.on_host):
                self._release()
                self._heap = Heap(world(), device, size, self.on_host)
        self.depth, self.on_host = self.depth + 1, False

    def end(self) -> None:
        if self.depth == 1:
            place = Place("the end of a function with ranks")
            self.heap.barrier(place)
            self.channels.finish(place)
            self.heap.clear()
        self.depth = max(self.depth - 1, 0)

    def abandon(self) -> None:
        """A call has stopped half way."""
        with world().lock:
            self.channels.clear()
        if self.depth and self._heap is not None:
            self._heap.forget_buffers()
        self.depth = 0

    def _release(self) -> None:
        if self._heap is not None:
            self._heap.release()
            self._heap = None


session = cache(Session)


def _read(about: int) -> Description:
    return read_description(ctypes.string_at(about))


def _end(about: int, queue: int) -> End:
    found = _read(about)
    *_, channel, is_own = found.facts
    return End((channel, queue), Place(f"the {found.name_of_end(queue)}", found.site), is_own)


def _wrong_world(cause: str, ranks: int, about: int) -> WrongWorld:
    words = sys.orig_argv
    if os.path.basename(sys.argv[0]) == "pymlir-run":
        words = ["pymlir-run", *sys.argv[1:]]
    error = WrongWorld(f"{cause}: run mpiexec -n {ranks} {shlex.join(words)}", _read(about).site)
    if has_launcher() and world().size == 1:
        vendor = world().mpi.get_vendor()[0]
        error.note(f"if you did, that mpiexec is not from the {vendor} that mpi4py has loaded")
    return error


class Calls:
    """Each method is the helper of its name."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._bases = (ctypes.c_uint64 * world().size)()

    def mgpuGetRank(self) -> int:
        return world().rank

    def mgpuGetWorldSize(self) -> int:
        return world().size

    def mgpuSymmetricHeapInit(self, size: int) -> None:
        session().begin(self._device, size)

    def mgpuSymmetricHeapDestroy(self) -> None:
        session().end()

    def mgpuSymmetricAlloc(self, size: int, stream: int = 0) -> int:
        return session().heap.allocate(size)

    def mgpuSymmetricFree(self, address: int, stream: int = 0) -> None:
        if address:
            session().heap.free(address)

    def mgpuGetHeapBases(self) -> int:
        self._bases[:] = list(session().heap.bases())
        return ctypes.addressof(self._bases)

    def mgpuGetHeapBase(self, rank: int) -> int:
        return session().heap.bases()[rank] if 0 <= rank < world().size else 0

    def mgpuBarrier(self) -> None:
        self._barrier(Place("a barrier"))

    def _barrier(self, place: Place) -> None:
        if session().depth:
            session().heap.barrier(place)
        else:
            self._device.synchronize()
            world().meet(place)

    def pymlir_rank_barrier(self, about: int) -> None:
        site, (what,) = _read(about)
        self._barrier(Place(what, site))

    def pymlir_rank_use_host_memory(self) -> None:
        session().on_host = True

    def pymlir_rank_require_launcher(self, about: int) -> None:
        if world().size == 1 and not has_launcher():
            raise _wrong_world("a symmetric heap needs ranks, but this is one process", 2, about)

    def pymlir_rank_begin(self, about: int, wanted: int) -> None:
        self._device.synchronize()
        site, size = _read(about).site, world().size
        asked = world().meet(Place("the start of air.rank", site), wanted)[:, 0].tolist()
        if len(set(asked)) > 1 or wanted < 1:
            raise WrongWorld(f"air.rank needs one positive size on all ranks, not {asked}", site)
        if wanted != size:
            have = "there is 1" if size == 1 else f"there are {size}"
            raise _wrong_world(f"air.rank asks for {wanted} ranks, but {have}", wanted, about)

    def pymlir_rank_put(self, about: int, queue: int, address: int, size: int) -> None:
        session().channels.put(_end(about, queue), self._device, address, size)

    def pymlir_rank_get(self, about: int, queue: int, address: int, size: int) -> None:
        session().channels.get(_end(about, queue), self._device, address, size)

    def pymlir_rank_open(self, about: int, rank: int, start: int, end: int, written: int) -> int:
        try:
            return session().heap.open(rank, start, end, written)
        except MLIRError as error:
            raise MLIRError(error.diagnostic.message, _read(about).site) from None

    def pymlir_rank_close(self, address: int) -> None:
        session().heap.close(address)


calls_for = cache(Calls)
