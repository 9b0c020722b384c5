"""This process among the ranks: waiting for the others, and ending with them."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from pymlir._cores import own_cores, share_cores
from pymlir.codegen.toolchain import require
from pymlir.ir import MLIRError, Site
from pymlir.ir.diagnostics import show

_SPIN_SECONDS = 0.002
"""A wait only yields its core for so long. Then it sleeps, for a part of the time waited."""
_SLEEP_PART, _LONGEST_SLEEP = 1 / 32, 0.005
_PROGRESS_SECONDS = 0.001
_STALL_SECONDS = 0.25
_GRACE_SECONDS = 2
"""For a script to handle its rank's failure, before all ranks are ended."""
_ENDED = "the end of its process"


class WrongWorld(MLIRError):
    """These ranks cannot run the program. Each of them fails so, and leaves none waiting."""


class Place(NamedTuple):
    """Where a rank waits."""

    what: str
    site: Site | None = None


class World:
    """MPI's world, through communicators of our own."""

    def __init__(self) -> None:
        try:
            self.mpi: Any = require("mpi4py.MPI", "mpi")
        except RuntimeError as error:
            raise MLIRError(f"{error}: install pymlir with its 'mpi' extra") from None
        everyone = self.mpi.COMM_WORLD
        self.rank: int = everyone.rank
        self.size: int = everyone.size
        self.comm, self._watch = everyone.Dup(), everyone.Dup()
        self.machine = self.comm.Split_type(self.mpi.COMM_TYPE_SHARED)
        self._share_cores()
        self.lock = threading.RLock()
        self.pollers: list[Callable[[], bool]] = []
        """Each moves some transfers on, under the lock, and tells whether any are left."""
        self.closers: list[Callable[[], None]] = []
        """What all ranks run together, before MPI ends."""
        self.sent = self.received = self._meetings = self._waits = self._waves = 0
        self._wave: tuple[Any, Any, Any] | None = None
        self._last_wave: Any = None
        self._failure: BaseException | None = None
        self._has_left = False
        self._has_transfers = threading.Event()
        atexit.register(self.leave)
        if self.size > 1 and self.mpi.Query_thread() == self.mpi.THREAD_MULTIPLE:
            threading.Thread(target=self._make_progress, name="pymlir", daemon=True).start()

    @property
    def shares_memory(self) -> bool:
        return bool(self.machine.size == self.size)

    def _share_cores(self) -> None:
        own = own_cores()
        share_cores(sum(bool(own & other) for other in self.machine.allgather(own)))

    def poll(self) -> bool:
        with self.lock:
            return not self._has_left and sum(each() for each in self.pollers) > 0

    def keep_polling(self) -> None:
        """MPI moves data only when it is called, so a thread calls it while this rank computes."""
        self._has_transfers.set()

    def _make_progress(self) -> None:
        while self._has_transfers.wait():
            time.sleep(_PROGRESS_SECONDS)
            self._has_transfers.clear()
            try:
                if self.poll():
                    self._has_transfers.set()
            except MLIRError as error:
                self._failure = error
                self._abort()

    def wait(
        self, is_done: Callable[[], object], place: Place | None = None, meeting: int = 0
    ) -> None:
        """With a `place`, this may be part of a deadlock."""
        start = time.monotonic()
        self._waits += 1
        while True:
            with self.lock:
                self.poll()
                if is_done():
                    return
                waited = time.monotonic() - start
                if place is not None and waited > _STALL_SECONDS:
                    self._look_for_deadlock(place, meeting)
            if waited < _SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(min(waited * _SLEEP_PART, _LONGEST_SLEEP))

    def _look_for_deadlock(self, place: Place, meeting: int) -> None:
        """Mattern's four counters: two waves find all in the same waits, and no message out."""
        if self._wave is None:
            self._start_wave([self._waits, self.sent, self.received, self._meetings, meeting])
        assert self._wave is not None
        request, _, counts = self._wave
        if not request.Test():
            return
        is_still = np.array_equal(counts, self._last_wave)
        self._wave, self._last_wave = None, counts
        _, sent, received, entered, awaited = counts.T
        can_meet = any(0 < each <= entered.min() for each in awaited)
        if is_still and sent.sum() == received.sum() and not can_meet:
            raise _stuck("deadlock: every rank waits for another", self._watch.allgather(place))

    def _start_wave(self, own: Sequence[int]) -> None:
        given, counts = np.array(own, np.int64), np.empty((self.size, len(own)), np.int64)
        self._wave = self._watch.Iallgather(given, counts), given, counts
        self._waves += 1

    def meet(self, place: Place, *numbers: int) -> Any:
        """A barrier, which all must enter for one purpose. Gives each rank's two `numbers`."""
        own = np.array([crc32(place.what.encode()), *numbers, 0, 0][:3], np.int64)
        found = np.empty((self.size, len(own)), np.int64)
        with self.lock:
            self._meetings += 1
            request = self.comm.Iallgather(own, found)
        self.wait(request.Test, place, self._meetings)
        if (found[:, 0] != own[0]).any():
            raise _stuck("the ranks are out of step", self.comm.allgather(place))
        return found[:, 1:]

    def fail(self, error: BaseException) -> None:
        """A call has failed here. Others may spin in a kernel, which only their end can stop."""
        if self.size > 1 and self._failure is None:
            self._failure = error
            timer = threading.Timer(_GRACE_SECONDS, self._abort)
            timer.daemon = True
            timer.start()

    def _abort(self) -> None:
        if self._failure not in (None, getattr(sys, "last_value", None)):
            error = self._failure
            error = error if isinstance(error, MLIRError) else MLIRError(repr(error))
            show(error.diagnostic)
        sys.stdout.flush()
        os._exit(1)  # mpiexec ends the others. After MPI_Abort it may drop what was just written.

    def leave(self) -> None:
        """Wait for the others to end too; or end them, after a failure or an uncaught exception."""
        if self._has_left or self.mpi.Is_finalized():
            return
        if self.size > 1 and (self._failure or hasattr(sys, "last_value")):
            self._abort()
        try:
            self.meet(Place(_ENDED))
        except MLIRError as error:
            self._failure = error
            self._abort()
        with self.lock:
            self._has_left = True
            for close in self.closers:
                close()
            waves = max(self.comm.allgather(self._waves))
            while self._wave or self._waves < waves:
                if self._wave is None:
                    self._start_wave([0] * 5)
                assert self._wave is not None
                self._wave[0].Wait()
                self._wave = None


def _stuck(cause: str, places: Sequence[Place]) -> MLIRError:
    error = MLIRError(cause, next((each.site for each in places if each.site), None))
    for rank, (what, site) in enumerate(places):
        error.note(f"rank {rank} is at {what}", site)
    return error


world = cache(World)


def finalize() -> None:
    if world.cache_info().currsize:
        world().leave()
        world().mpi.Finalize()
