"""The threads that run work-groups. They wait in compiled code, so a launch needs no GIL."""

from __future__ import annotations

import ctypes
import os
import struct
import threading
from functools import cache

from pymlir.runtime import native
from pymlir.runtime.device import Size3

_CHUNKS_PER_THREAD = 16
# %Launch and %Pool in support.ll.
_Launch = ctypes.c_uint64 * 12
_LAUNCH = struct.Struct("12Q")
_POOL = struct.Struct("4q2i")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """It serves one launch at a time; any other runs on its caller's thread alone."""

    def __init__(self) -> None:
        self._support, self._threads = native.support(), core_count()
        self._state = ctypes.create_string_buffer(_POOL.pack(0, 0, 0, 0, *os.pipe()))
        self._in_use = threading.Lock()
        self._failures: list[BaseException] = []
        for _ in range(self._threads - 1):
            threading.Thread(target=self._serve, name="pymlir", daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                native.call(self._support["pymlir.serve"], self._state)
            except BaseException as failure:
                self._failures.append(failure)
                native.call(self._support["pymlir.leave"], self._state)

    def run(
        self, entry: int, grid: Size3, block: Size3, shared_bytes: int, parameters: int
    ) -> None:
        groups = grid[0] * grid[1] * grid[2]
        chunk = groups // (self._threads * _CHUNKS_PER_THREAD) or 1
        launch = _Launch()
        _LAUNCH.pack_into(
            launch, 0, 0, groups, chunk, entry, *grid, *block, shared_bytes, parameters
        )
        if groups == 1 or not self._in_use.acquire(blocking=False):
            return native.call(self._support["pymlir.run_groups"], launch)
        try:
            native.call(self._support["pymlir.launch"], self._state, launch)
            if self._failures:
                raise self._failures[0]
        except BaseException:
            launch[0] = groups
            native.call(self._support["pymlir.close"], self._state)
            self._failures.clear()
            raise
        finally:
            self._in_use.release()


pool = cache(Pool)
os.register_at_fork(after_in_child=pool.cache_clear)
