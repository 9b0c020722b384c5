"""Working on several ops at once, where Python has no GIL."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Lock, Thread

from pymlir._cores import core_count
from pymlir.ir import Diagnostic, Operation, handle_diagnostics
from pymlir.ir.diagnostics import report

_is_allowed = ContextVar("threads", default=True)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Within the block, one thing is compiled at a time, on the calling thread."""
    token = _is_allowed.set(False)
    try:
        yield
    finally:
        _is_allowed.reset(token)


def allows_threads() -> bool:
    return _is_allowed.get()


def python_threads() -> int:
    """How many threads may run Python code at once."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return core_count() if allows_threads() and not has_gil else 1


def for_each(
    ops: Sequence[Operation], worker: Callable[[], Callable[[Operation], None]], threads: int
) -> None:
    """Each thread calls `worker` once, and what that gives on some of the ops.

    The diagnostics and the error are those that one thread would give.
    """
    if threads == 1:
        work = worker()
        for op in ops:
            work(op)
        return
    reported: list[list[Diagnostic]] = [[] for _ in ops]
    errors: dict[int, BaseException] = {}
    positions, lock = iter(range(len(ops))), Lock()

    def take() -> int | None:
        """Ops are taken in order, so all those before one that fails are finished."""
        with lock:
            return None if errors else next(positions, None)

    def serve() -> None:
        work = worker()
        with single_threaded():
            while (position := take()) is not None:
                try:
                    with handle_diagnostics(reported[position].append):
                        work(ops[position])
                except BaseException as error:
                    errors[position] = error

    helpers = [Thread(target=copy_context().run, args=[serve]) for _ in range(threads - 1)]
    try:
        for helper in helpers:
            helper.start()
        serve()
    finally:
        with lock:
            positions = iter(())
        for helper in filter(Thread.is_alive, helpers):
            helper.join()
    for error in errors.values():
        if not isinstance(error, Exception):
            raise error
    for position, diagnostics in enumerate(reported):
        for diagnostic in diagnostics:
            report(diagnostic)
        if position in errors:
            raise errors[position]
