"""Tasks and channels, for what `convert-async-to-runtime-calls` and `air-to-async` give.

Each task has a thread, but one runs at a time: always the earliest in program order that can.
So a run is repeatable, and a deadlock is simply the state in which none can.
"""

from __future__ import annotations

import ctypes
import heapq
import json
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import count

from pymlir.ir import FileLoc, MLIRError
from pymlir.runtime import native

_MOST_NAMED = 8


class _Stopped(Exception):
    """Unwinds a task that will never be resumed."""


class _Waitable:
    def __init__(self) -> None:
        self.waiters: list[_Task] = []


class _Future(_Waitable):
    """A token, a value or a group. It is available once it is set and all its `members` are."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.storage = ctypes.create_string_buffer(size)
        self.members: list[_Future] = []
        self.is_set = self.is_error = False

    def has_settled(self) -> bool:
        return self.is_set


class _End:
    """One put or get, as the compiled code describes it."""

    def __init__(self, description: int, index: int) -> None:
        self._description, self._index = description, index

    def describe(self) -> tuple[str, FileLoc | None]:
        kind, name, shape, position = json.loads(ctypes.string_at(self._description))
        index, coordinates = self._index, []
        for size in reversed(shape):
            index, coordinate = divmod(index, size)
            coordinates.append(coordinate)
        return f"{kind} on @{name}{coordinates[::-1]}", position and FileLoc(*position)

    def error(self, cause: str) -> MLIRError:
        what, site = self.describe()
        return MLIRError(f"the {what} {cause}", site)


class _Queue(_Waitable):
    def __init__(self) -> None:
        super().__init__()
        self.transfers: deque[tuple[bytes, _End]] = deque()


class _Task:
    def __init__(self, run: _Run, order: tuple[int, ...], done: _Future, entry: int) -> None:
        self.run, self.order, self.done, self.entry = run, order, done, entry
        self.children = count()
        self.turn = threading.Semaphore(0)
        self.thread: threading.Thread | None = None
        self.blocked_at: _End | None = None

    def main(self) -> None:
        _current.run, _current.task = self.run, self
        try:
            native.call(self.entry, ctypes.addressof(self.done.storage))
            self.run.settle(self.done)
        except BaseException as failure:
            self.run.failure = self.run.failure or failure
        del self.run.unfinished[self]
        self.run.turn.release()

    def wait(self, source: _Waitable, is_ready: Callable[[], bool], at: _End | None = None) -> None:
        while not is_ready():
            self.blocked_at = at
            source.waiters.append(self)
            self.run.turn.release()
            self.turn.acquire()
            if self.run.failure is not None:
                raise _Stopped
        self.blocked_at = None


class _Run:
    """All the tasks of one call from outside."""

    def __init__(self) -> None:
        self.futures: list[_Future] = []
        self.queues: dict[tuple[int, int], _Queue] = defaultdict(_Queue)
        self.ready: list[tuple[tuple[int, ...], _Task]] = []
        self.unfinished: dict[_Task, None] = {}
        self.turn = threading.Semaphore(0)
        self.failure: BaseException | None = None

    def wake(self, source: _Waitable) -> None:
        while source.waiters:
            task = source.waiters.pop()
            heapq.heappush(self.ready, (task.order, task))

    def settle(self, future: _Future) -> None:
        future.is_set = True
        self.wake(future)

    def resume(self, task: _Task) -> None:
        if task.thread is not None:
            task.turn.release()
        elif awaited := next((each for each in task.done.members if not each.is_set), None):
            awaited.waiters.append(task)
            return
        else:
            task.thread = threading.Thread(target=task.main, daemon=True)
            task.thread.start()
        self.turn.acquire()

    def finish(self) -> None:
        while self.ready and self.failure is None:
            self.resume(heapq.heappop(self.ready)[1])
        if self.unfinished:
            self.failure = self.failure or self.deadlock()
            for task in [each for each in self.unfinished if each.thread is not None]:
                self.resume(task)
        if self.failure is not None:
            raise self.failure
        for queue in self.queues.values():
            if queue.transfers:
                raise queue.transfers[0][1].error("is never received: the channel is unbalanced")

    def deadlock(self) -> MLIRError:
        ends = [task.blocked_at.describe() for task in self.unfinished if task.blocked_at]
        if not ends:
            return MLIRError("deadlock: every task awaits something that none will give")
        names = [what for what, _ in ends[:_MOST_NAMED]]
        more = f" and {len(ends) - len(names)} more" if len(ends) > len(names) else ""
        error = MLIRError(f"deadlock: nothing can unblock {', '.join(names)}{more}", ends[0][1])
        for what, site in ends[1:_MOST_NAMED]:
            error.note(f"the {what} is blocked here", site)
        return error


class _Current(threading.local):
    run: _Run
    task: _Task | None = None


_current = _Current()


def _task() -> _Task:
    assert _current.task is not None
    return _current.task


def pymlir_async_begin() -> None:
    _current.run = _Run()


def pymlir_async_finish() -> None:
    """Run every task to its end. What they gave stays readable until the next `begin`."""
    _current.run.finish()


def pymlir_async_create(size: int, is_set: int) -> int:
    futures = _current.run.futures
    futures.append(_Future(size))
    futures[-1].is_set = bool(is_set)
    return len(futures) - 1


def pymlir_async_storage(handle: int) -> int:
    return ctypes.addressof(_current.run.futures[handle].storage)


def pymlir_async_add(member: int, owner: int) -> int:
    """Add a member to a group, or a dependency to a task that is yet to be spawned."""
    futures = _current.run.futures
    futures[owner].members.append(futures[member])
    return len(futures[owner].members) - 1


def pymlir_async_spawn(token: int, entry: int) -> None:
    run, parent = _current.run, _current.task
    order = (*parent.order, next(parent.children)) if parent else ()
    task = _Task(run, order, run.futures[token], entry)
    run.unfinished[task] = None
    heapq.heappush(run.ready, (order, task))


def pymlir_async_settle(handle: int, is_error: int) -> None:
    future = _current.run.futures[handle]
    future.is_error = bool(is_error)
    _current.run.settle(future)


def pymlir_async_is_error(handle: int) -> int:
    future = _current.run.futures[handle]
    return any(each.is_error for each in (future, *future.members))


def pymlir_async_await(handle: int, must_succeed: int) -> None:
    future = _current.run.futures[handle]
    for each in (future, *future.members):
        if not each.is_set:
            _task().wait(each, each.has_settled)
    if must_succeed and pymlir_async_is_error(handle):
        raise MLIRError("the awaited operand is in the error state")


def pymlir_async_put(
    channel: int, index: int, data: int, size: int, description: int, depth: int
) -> None:
    queue, end = _current.run.queues[channel, index], _End(description, index)
    _task().wait(queue, lambda: len(queue.transfers) < depth, end)
    queue.transfers.append((ctypes.string_at(data, size), end))
    _current.run.wake(queue)


def pymlir_async_get(channel: int, index: int, data: int, size: int, description: int) -> None:
    queue, end = _current.run.queues[channel, index], _End(description, index)
    _task().wait(queue, lambda: bool(queue.transfers), end)
    payload, put = queue.transfers.popleft()
    if len(payload) != size:
        error = end.error(f"takes {size} bytes, but the put gave {len(payload)}")
        raise error.note("the put is here", put.describe()[1])
    ctypes.memmove(data, payload, size)
    _current.run.wake(queue)
