"""The threads that run work-groups. They wait in compiled code, so a launch needs no GIL."""

from __future__ import annotations

import ctypes
import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int32, c_int64, c_void_p
from functools import cache, partial

from pymlir._cores import core_count
from pymlir._forks import held_at_fork
from pymlir.runtime import native
from pymlir.runtime.device import Size3

_POOL = struct.Struct("4q2i96x")
"""A %Pool, as in codegen/cpu/pool.ll."""
_Launch = ctypes.CFUNCTYPE(ctypes.c_int, *[c_void_p] * 4)
_changing = threading.Lock()
held_at_fork.append(_changing)
_pools: list[object] = []


class _Shared(ctypes.Structure):
    """As in launching.ll."""

    _fields_ = (
        ("pool", c_void_p),
        ("threads", c_int64),
        ("is_taken", c_int32),
        ("failure", c_int32),
        ("profiles", c_int64),
    )


@cache
def _shared() -> _Shared:
    found = _Shared.from_address(native.support()["pymlir.shared"])
    # A forked child has none of the threads, and maybe the traces of one at work.
    clear = partial(ctypes.memset, ctypes.addressof(found), 0, ctypes.sizeof(found))
    os.register_at_fork(after_in_child=clear)
    return found


@contextmanager
def launches_through_python() -> Iterator[None]:
    """Meanwhile, host code takes no shortcut."""
    with _changing:
        _shared().profiles += 1
    try:
        yield
    finally:
        with _changing:
            _shared().profiles -= 1


def _start_pool() -> None:
    """It runs one launch at a time. Meanwhile, other callers do their work themselves."""
    with _changing:
        if not (shared := _shared()).pool:
            _pools.append(pool := ctypes.create_string_buffer(_POOL.pack(0, 0, 0, 0, *os.pipe())))
            shared.threads, shared.pool = core_count(), ctypes.addressof(pool)
            for _ in range(shared.threads - 1):
                threading.Thread(target=_serve, args=[pool], name="pymlir", daemon=True).start()


def _serve(pool: object) -> None:
    support, shared = native.support(), _shared()
    while True:
        try:
            native.call(support["pymlir.serve"], pool)
        except BaseException as failure:
            shared.failure = shared.failure or native.status_of(failure)
            native.call(support["pymlir.leave"], pool)


def bind(entry: int, grid: Size3, block: Size3, shared_bytes: int) -> Callable[[int], None]:
    """A function that runs the grid, given the address of the arguments."""
    launch, shared = _Launch(native.support()["pymlir.launch"]), _shared()
    sizes = (c_int64 * 7)(*grid, *block, shared_bytes)

    def run(parameters: int) -> None:
        if not shared.pool:
            _start_pool()
        if status := launch(entry, sizes, parameters, native.interruptible(entry)):
            raise native.failure_of(status)

    return run
