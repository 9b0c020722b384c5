"""The threads that run work-groups. They wait in compiled code, so a launch needs no GIL."""

from __future__ import annotations

import ctypes
import os
import struct
import threading
from collections.abc import Callable
from functools import cache, partial

from pymlir._cores import core_count
from pymlir.runtime import native
from pymlir.runtime.device import Size3

_CHUNKS_PER_THREAD = 16
# A plan and a %Pool, as in codegen/cpu/pool.ll.
_Plan = ctypes.c_uint64 * 13
_POOL = struct.Struct("4q2i96x")
_Launch = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)


class Pool:
    """It runs one launch at a time."""

    def __init__(self) -> None:
        self._support, self._threads = native.support(), core_count()
        self._state = ctypes.create_string_buffer(_POOL.size)
        self._launch = _Launch(self._support["pymlir.launch"])
        self._pipe = os.pipe()
        self._reset()
        # A forked child has none of the threads, and maybe the traces of one at work.
        os.register_at_fork(after_in_child=self._reset)
        for _ in range(self._threads - 1):
            threading.Thread(target=self._serve, name="pymlir", daemon=True).start()

    def _reset(self) -> None:
        _POOL.pack_into(self._state, 0, 0, 0, 0, 0, *self._pipe)
        self._launching = threading.Lock()
        self._failures: list[BaseException] = []

    def _serve(self) -> None:
        while True:
            try:
                native.call(self._support["pymlir.serve"], self._state)
            except BaseException as failure:
                self._failures.append(failure)
                native.call(self._support["pymlir.leave"], self._state)

    def bind(
        self, entry: int, grid: Size3, block: Size3, shared_bytes: int
    ) -> Callable[[int], None]:
        """A function that runs the grid, given the address of the arguments."""
        groups = grid[0] * grid[1] * grid[2]
        chunk = groups // (self._threads * _CHUNKS_PER_THREAD) or 1
        plan = _Plan(
            ctypes.addressof(self._state), 0, groups, chunk, entry, *grid, *block, shared_bytes
        )
        return partial(self._run, entry, plan)

    def _run(self, entry: int, plan: object, parameters: int) -> None:
        with self._launching:
            self._failures.clear()
            if status := self._launch(plan, parameters, native.interruptible(entry)):
                raise native.failure_of(status)
            if self._failures:
                raise self._failures[0]


pool = cache(Pool)
os.register_at_fork(after_in_child=pool.cache_clear)
