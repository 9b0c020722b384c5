"""Recursion over deeply nested IR, without touching the interpreter's recursion limit."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")

MAX_DEPTH = 4096
"""How deep regions, types and attributes may nest in text."""

LEVELS_PER_STACK = 32


def descend(depth: int, function: Callable[..., T], *args: Any) -> T:
    """Call `function(*args)` as level `depth` (from 1) of a recursion.

    The recursion limit is per thread, so every few levels the call moves to a new thread while
    this one waits.
    """
    if depth % LEVELS_PER_STACK:
        return function(*args)
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, function, *args).result()
