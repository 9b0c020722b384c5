"""The functions that the output of `convert-async-to-runtime-calls` and `air-to-async` calls."""

from __future__ import annotations

import ctypes
import threading
from functools import partial

from pymlir._cores import core_count
from pymlir.ir import MLIRError
from pymlir.runtime.channels import Channels, End
from pymlir.runtime.scheduler import Future, Scheduler, Task, Wait


class _Run:
    """What the tasks of one call from outside share."""

    def __init__(self, cores: int) -> None:
        self.futures: list[Future] = []
        self.scheduler = Scheduler(cores)
        self.channels = [Channels(self.scheduler)]
        """The program's queues, then those that tasks have to themselves."""
        self.cores = cores
        self.lock = self.scheduler.lock

    def enter(self, channels: Channels, task: Task) -> None:
        _current.run, _current.task, _current.channels = self, task, channels


class _Current(threading.local):
    run: _Run
    channels: Channels
    task: Task | None = None

    def __init__(self) -> None:
        self.claims: list[tuple[int, int, bool]] = []


_current = _Current()


def _task() -> Task:
    assert _current.task is not None
    return _current.task


def pymlir_async_begin(is_parallel: int) -> None:
    _current.run = _Run(core_count() if is_parallel else 1)
    _current.channels = _current.run.channels[0]


def pymlir_async_cores() -> int:
    return _current.run.cores


def pymlir_async_own_queues() -> None:
    """Give this task, and those that it spawns, a set of queues of their own."""
    _current.channels = Channels(_current.run.scheduler)
    _current.run.channels.append(_current.channels)


def pymlir_async_finish() -> None:
    """Run every task to its end. What they gave stays readable until the next `begin`."""
    _current.run.scheduler.finish()
    for channels in _current.run.channels:
        channels.check_empty()


def pymlir_async_create(size: int, is_set: int) -> int:
    run = _current.run
    with run.lock:
        run.futures.append(Future(size, bool(is_set)))
        return len(run.futures) - 1


def pymlir_async_storage(handle: int) -> int:
    return ctypes.addressof(_current.run.futures[handle].storage)


def pymlir_async_add(member: int, owner: int) -> int:
    """Add a member to a group, or a dependency to a task that is yet to be spawned."""
    run = _current.run
    with run.lock:
        run.futures[owner].members.append(run.futures[member])
        return len(run.futures[owner].members) - 1


def pymlir_async_claim(channel: int, queue: int, is_put: int) -> None:
    """Say that the task to be spawned next may put to a queue, or get from it."""
    _current.claims.append((channel, queue, bool(is_put)))


def pymlir_async_spawn(token: int, entry: int) -> None:
    run, parent = _current.run, _current.task
    with run.lock:
        order, enter = parent.position if parent else (), partial(run.enter, _current.channels)
        task = Task(order, run.futures[token], entry, enter)
        if parent:
            parent.spawned += 1
        while _current.claims:
            _current.channels.claim(task, *_current.claims.pop())
        run.scheduler.spawn(task)


def pymlir_async_settle(handle: int, is_error: int) -> None:
    run = _current.run
    with run.lock:
        run.futures[handle].is_error = bool(is_error)
        run.scheduler.settle(run.futures[handle])


def pymlir_async_is_error(handle: int) -> int:
    future = _current.run.futures[handle]
    return any(each.is_error for each in (future, *future.members))


def pymlir_async_await(handle: int, must_succeed: int) -> None:
    run = _current.run
    with run.lock:
        for each in (run.futures[handle], *run.futures[handle].members):
            if not each.is_set:
                run.scheduler.wait(_task(), each, Wait(each.has_settled))
    if must_succeed and pymlir_async_is_error(handle):
        raise MLIRError("the awaited operand is in the error state")


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def pymlir_async_put(
    channel: int, queue: int, data: int, size: int, description: int, depth: int
) -> None:
    run, payload = _current.run, bytes(_memory(data, size))
    with run.lock:
        _current.channels.put(_task(), End(channel, queue, description), payload, depth)


def pymlir_async_get(channel: int, queue: int, data: int, size: int, description: int) -> None:
    with _current.run.lock:
        _current.channels.get(_task(), End(channel, queue, description), _memory(data, size))
