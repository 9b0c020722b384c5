"""The helper processes that run LLVM, which ends its process on a fatal error.

They are spawned, never forked, and each ends when its socket closes.
"""

from __future__ import annotations

import atexit
import marshal
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar
from weakref import WeakSet

from pymlir._cores import core_count
from pymlir.codegen import llvm_worker
from pymlir.ir import MLIRError
from pymlir.rewrite.threads import allows_threads

T = TypeVar("T")
R = TypeVar("R")

_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)
_on_wait: ContextVar[Callable[[], None]] = ContextVar("on_wait", default=lambda: None)


class _Worker:
    def __init__(self, import_path: str) -> None:
        self.options: tuple[str, ...] = ()
        """LLVM's flags, which cannot be taken back."""
        self.socket, theirs = socket.socketpair()
        _alive.add(self)
        command = [sys.executable, "-P", "-S", llvm_worker.__file__, import_path]
        streams = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), number) for number in range(3)]
        with theirs:
            # In a group of its own, so that Ctrl-C reaches only the caller.
            self._pid = os.posix_spawn(
                sys.executable, command, os.environ, file_actions=streams, setpgroup=0
            )

    def has_ended(self) -> bool:
        try:
            return not self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def run(self, options: tuple[str, ...], job: tuple[Any, ...]) -> bytes:
        request = marshal.dumps((() if options == self.options else options, job))
        self.options, printed = options, []
        self.socket.settimeout(None)
        with suppress(ConnectionError):
            for piece in (len(request).to_bytes(8, "little"), request):
                self.socket.sendall(piece, _NO_SIGPIPE)
        with suppress(ConnectionError, EOFError), self.socket.makefile("rb") as replies:
            for line in replies:
                if line == llvm_worker.REPLY:
                    if isinstance(reply := marshal.load(replies), str):
                        raise MLIRError(f"LLVM failed: {reply}")
                    return bytes(reply)
                printed += line.decode(errors="replace").strip().splitlines()
        errors = [line for line in printed if "error" in line.lower()]
        cause = (errors or printed or ["its process ended"])[0]
        raise MLIRError(f"LLVM failed: {cause.removeprefix('LLVM ERROR: ')}")

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
        with suppress(ChildProcessError):  # The caller may reap children, or ignore SIGCHLD.
            os.waitpid(self._pid, 0)


_alive: WeakSet[_Worker] = WeakSet()
_idle: list[_Worker] = []
_lock = threading.Lock()


def _forget() -> None:
    """At exit, and in a forked child, where the workers are the parent's."""
    global _lock
    for worker in list(_alive):
        worker.socket.close()
    _idle.clear()
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_forget)
atexit.register(_forget)


def _take(options: tuple[str, ...], import_path: str) -> _Worker:
    with _lock:
        for worker in sorted(_idle, key=lambda each: each.options != options):
            if worker.options in ((), options):
                _idle.remove(worker)
                if not worker.has_ended():
                    return worker
                worker.close()
    return _Worker(import_path)


def start(import_path: str) -> None:
    """Have a worker load LLVM while the caller does other things."""
    with _lock:
        if not _idle:
            _idle.append(_Worker(import_path))


def run(
    options: tuple[str, ...], job: tuple[Any, ...], import_path: str, is_last: bool = False
) -> bytes:
    """Give a job to a worker that has these LLVM flags, and finds llvmlite on that path."""
    worker = _take(options, import_path)
    try:
        _on_wait.get()()
        output = worker.run(options, job)
    except BaseException:
        worker.close()
        raise
    if is_last:
        worker.close()
    else:
        with _lock:
            _idle.append(worker)
    return output


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """As `map`, but each call starts once the one before has ended or is waiting for LLVM."""
    items = list(items)
    if len(items) < 2 or not allows_threads():
        return list(map(work, items))
    results: dict[int, R] = {}
    failures: dict[int, BaseException] = {}
    slots, threads = threading.Semaphore(core_count() + 1), []

    def attempt(number: int, waits: threading.Event) -> None:
        _on_wait.set(waits.set)
        try:
            results[number] = work(items[number])
        except BaseException as failure:
            failures[number] = failure
        waits.set()
        slots.release()

    for number in range(len(items)):
        slots.acquire()
        if failures:
            break
        arguments = attempt, number, (waits := threading.Event())
        threads.append(threading.Thread(target=copy_context().run, args=arguments, daemon=True))
        threads[-1].start()
        waits.wait()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[min(failures)]
    return [results[number] for number in range(len(items))]
