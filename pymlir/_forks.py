"""Letting the caller fork while another of its threads compiles.

A child has only the thread that forked. Locks that others held, those of imports and of LLVM
among them, would stay shut in it. So a fork waits until no other thread is compiling.
"""

from __future__ import annotations

# Lark needs logging's lock, so logging must take it for a fork after our wait: it registers first.
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

held_at_fork: list[Any] = []
"""Locks that threads also take outside `delaying_forks`."""

_entrance = threading.Lock()
_inside = threading.Condition()
_threads: set[int] = set()
_is_inside = ContextVar("is_inside", default=False)


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Any number of threads may be inside at once."""
    if _is_inside.get():
        yield
        return
    token = _is_inside.set(True)
    try:
        with _entrance, _inside:
            _threads.add(threading.get_ident())
        yield
    finally:
        _is_inside.reset(token)
        with _inside:
            _threads.discard(threading.get_ident())
            _inside.notify_all()


def _shut() -> None:
    _entrance.acquire()
    _inside.acquire()
    _inside.wait_for(lambda: _is_inside.get() or not _threads)
    for lock in held_at_fork:
        lock.acquire()


def _open() -> None:
    for lock in (*held_at_fork, _inside, _entrance):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_shut, after_in_parent=_open, after_in_child=_open)
