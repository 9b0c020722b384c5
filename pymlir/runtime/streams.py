"""A GPU's streams, and the memory and objects that wait for their work."""

from __future__ import annotations

import ctypes
import os
import threading
import time
import weakref
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from ctypes import c_int64
from typing import TYPE_CHECKING, Any

from pymlir.codegen.gpu_runtime import RELAXED_CAPTURE, SHARED
from pymlir.ir import MLIRError
from pymlir.runtime import native
from pymlir.runtime.frameworks import HOST
from pymlir.runtime.gpu_driver import (
    FAILURE,
    IS_CAPTURED,
    LIVE,
    OBSERVER,
    CallRecord,
    take_temporaries,
)
from pymlir.runtime.queues import Queue, Temporaries

if TYPE_CHECKING:
    from pymlir.runtime.gpu import Gpu

_NO_TIMING, _NOT_READY = 2, 600
_MOST_HELD_CALLS = 64
"""The host may run so far ahead of the device with arrays that it has dropped."""
_POLL_SECONDS = 0.002
_Observer = ctypes.CFUNCTYPE(c_int64, c_int64, c_int64)


class Event:
    """One that can be timed."""

    def __init__(self, stream: Stream) -> None:
        self.handle = stream.perform("mgpuEventCreate")
        weakref.finalize(self, stream.ask, "EventDestroy_v2", self.handle).atexit = False


class Stream(Queue):
    """`owner` is the framework's object for the stream, which would destroy it if it went."""

    device: Gpu
    _observer: Any = None

    def __init__(self, device: Gpu, handle: int, owner: object = None) -> None:
        super().__init__(device)
        self.handle, self.owner = handle, owner
        self._driver, self._record = device.driver, ctypes.addressof(device.record_words)
        self._run = self._driver.symbols["pymlir_gpu_run"]

    def perform(self, name: str, *arguments: object) -> int:
        return self._driver.perform(self._record, self.handle, name, *arguments)

    def do(self, function: str, *arguments: object) -> None:
        """Call the driver, and raise its failure."""
        self.perform("pymlir_gpu_do", self._driver.function(function), *arguments)

    def make(self, function: str, *arguments: object) -> int:
        """The same, for a function whose first argument is the place of its result."""
        return self.perform("pymlir_gpu_make", self._driver.function(function), *arguments)

    def ask(self, function: str, *arguments: object) -> int:
        """Call the driver, and give its status."""
        return self.perform("pymlir_gpu_ask", self._driver.function(function), *arguments)

    def observed(self, observer: Callable[[int, int], int]) -> Stream:
        twin = Stream(self.device, self.handle, self.owner)
        twin._observer = _Observer(observer)
        return twin

    def new_event(self) -> Event:
        return Event(self)

    def run(self, entry: int, arguments: int, results: int) -> Temporaries | None:
        call = CallRecord(self._record, self.handle, entry, arguments, results)
        if self._observer:
            call[OBSERVER] = ctypes.cast(self._observer, ctypes.c_void_p).value or 0
        try:
            native.call(self._run, call, None, entry)
        except BaseException as error:
            self._driver.leave(call)
            with suppress(MLIRError):
                self.free_all(take_temporaries(call))
            if call[FAILURE] and isinstance(error, MLIRError):
                raise MLIRError(self._driver.failure_of(call), error.diagnostic.site) from None
            raise
        if call[FAILURE]:
            raise MLIRError(self._driver.failure_of(call))
        if not call[LIVE]:
            return None
        left = take_temporaries(call)
        if call[IS_CAPTURED]:
            self.device.graph_memory |= dict.fromkeys(left, True)
        return left

    def allocate(self, size: int, host_shared: bool = False) -> int:
        if not 0 <= size < 2**63:
            raise MLIRError(f"cannot allocate {size} bytes")
        return self.perform("pymlir_gpu_allocate", size, SHARED * host_shared)

    def free(self, address: int, host_shared: bool = False) -> None:
        self.device.graph_memory.pop(address, None)
        self.perform("pymlir_gpu_release", address, not host_shared and self.device.pool)

    def discard(self, address: int, users: Collection[Queue]) -> None:
        # A graph can free only what it has allocated.
        is_graphs = self.device.graph_memory.pop(address, False)
        if is_graphs and self.is_capturing():
            self.free(address)
            return
        others = [each for each in (self.device.queue(), *users) if each is not self]
        is_due = not any(each.is_capturing() for each in others)
        for each in users if is_due else ():
            self.follow(each)
        if not (is_due and self.perform("pymlir_gpu_discard", address, self.device.pool)):
            self.device.keeper.postponed.append((self, address, users))
        elif self.device.keeper.postponed:
            self.device.keeper.free_postponed()

    def copy(self, destination: int, source: int, size: int) -> None:
        self.perform("mgpuMemcpy", destination, source, size)

    def wait(self) -> None:
        self.perform("pymlir_gpu_wait")

    def is_devices(self, address: int) -> bool:
        return self.device.locate(address) != HOST

    def is_capturing(self) -> bool:
        return bool(self.perform("pymlir_gpu_is_capturing", self.handle))

    def _mark(self) -> int | None:
        """An event after the work given so far, to go back to `spare_events`. None in a capture."""
        try:
            event = self.device.spare_events.pop()
        except IndexError:
            event = self.make("EventCreate", _NO_TIMING)
        if self.perform("pymlir_gpu_mark", event):
            return event
        self.device.spare_events.append(event)
        return None

    def follow(self, other: Queue) -> None:
        # A capture starts after earlier work is done, and cannot name it.
        if isinstance(other, Stream) and other is not self and not self.is_capturing():
            if event := other._mark():
                self.do("StreamWaitEvent", self.handle, event, 0)
                self.device.spare_events.append(event)

    def hold(self, owners: Sequence[object]) -> None:
        if event := self._mark():  # A graph's arrays are its maker's to keep.
            self.device.keeper.keep(self.handle, event, owners)


class Keeper:
    """Keeps other frameworks' arrays until an event, and drops them on a thread of its own."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._held = defaultdict[int, deque[tuple[int, Sequence[object]]]](deque)
        """For each stream, in the order of its events."""
        self._has_work, self._process = threading.Event(), 0
        self.postponed: deque[tuple[Stream, int, Collection[Queue]]] = deque()
        """What was discarded during a capture."""

    def keep(self, stream: int, event: int, owners: Sequence[object]) -> None:
        (held := self._held[stream]).append((event, owners))
        if not self._has_work.is_set():
            self._has_work.set()
            if self._process != os.getpid():
                self._process = os.getpid()
                threading.Thread(target=self._serve, name="pymlir", daemon=True).start()
        if len(held) > _MOST_HELD_CALLS:
            with suppress(IndexError):
                self._stream.ask("EventSynchronize", held[-_MOST_HELD_CALLS][0])

    def free_postponed(self) -> None:
        due = []
        with suppress(IndexError):
            while self.postponed:
                due.append(self.postponed.pop())
        for stream, address, users in due:
            stream.discard(address, users)

    def _serve(self) -> None:
        # Or a query from here would spoil a capture on another thread.
        self._stream.ask("ThreadExchangeStreamCaptureMode", ctypes.byref(c_int64(RELAXED_CAPTURE)))
        while self._has_work.wait():
            # What comes during the pause stays, so that a loop of calls borrows its weights once.
            due = [(held, len(held)) for held in list(self._held.values())]
            time.sleep(_POLL_SECONDS)
            self._has_work.clear()
            for held, count in due:
                self._drop_finished(held, count)
            if any(list(self._held.values())):
                self._has_work.set()

    def _drop_finished(self, held: deque[tuple[int, Sequence[object]]], count: int) -> None:
        """By halving, since each query takes the GIL from the thread that makes the calls."""

        def is_pending(number: int) -> bool:
            return self._stream.ask("EventQuery", held[number][0]) == _NOT_READY

        for _ in range(bisect_left(range(count), True, key=is_pending)):
            self._stream.device.spare_events.append(held.popleft()[0])
