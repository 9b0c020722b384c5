"""Running tasks on a few cores.

Each task has a thread, and the earliest in program order that can run get the cores. So a deadlock
is simply the state in which none can.
"""

from __future__ import annotations

import ctypes
import heapq
import threading
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from pymlir.ir import MLIRError, Site
from pymlir.runtime import native

_MOST_NAMED = 8

Order = tuple[int, ...]
"""A place in the program: the number of each spawn on the way to it."""


class _Stopped(Exception):
    """Unwinds a task that will never be resumed."""


class Patience(IntEnum):
    """When no task can run, the wait with the least is given up."""

    ROOM = 0
    TURN = 1
    ENDLESS = 2


class Wait(NamedTuple):
    is_over: Callable[[], bool]
    patience: Patience = Patience.ENDLESS
    describe: Callable[[], tuple[str, Site | None]] | None = None
    would_help: Callable[[], bool] = lambda: True
    """Whether the task could go on, were the wait given up."""


class Waitable:
    def __init__(self) -> None:
        self.waiters: dict[Task, None] = {}


class Future(Waitable):
    """A token, a value or a group. It is available once it is set and all its `members` are."""

    def __init__(self, size: int, is_set: bool) -> None:
        super().__init__()
        self.storage = ctypes.create_string_buffer(size)
        self.members: list[Future] = []
        self.is_set, self.is_error = is_set, False

    def has_settled(self) -> bool:
        return self.is_set


class Task:
    def __init__(
        self, order: Order, done: Future, entry: int, enter: Callable[[Task], None]
    ) -> None:
        """Its thread calls `enter`, and then the compiled code at `entry`."""
        self.order, self.done, self.entry, self.enter = order, done, entry, enter
        self.spawned = 0
        self.resumed = threading.Semaphore(0)
        self.is_started = False
        self.at_exit: list[Callable[[], None]] = []

    @property
    def position(self) -> Order:
        """Where it is now: after the tasks that it has spawned."""
        return *self.order, self.spawned


class Scheduler:
    """The tasks of one call from outside. But for `finish`, call its methods with `lock` held."""

    def __init__(self, cores: int) -> None:
        self.lock = threading.Lock()
        self._cores = cores
        self._busy = 0
        self._ready: list[tuple[Order, Task]] = []
        self._blocked: dict[Task, tuple[Waitable, Wait]] = {}
        self._idle = threading.Condition(self.lock)
        self._failure: BaseException | None = None

    def spawn(self, task: Task) -> None:
        self._make_ready(task)
        self._dispatch()

    def settle(self, future: Future) -> None:
        future.is_set = True
        self.wake(future)

    def wake(self, source: Waitable) -> None:
        for task in [each for each in source.waiters if self._blocked[each][1].is_over()]:
            self._unblock(task)
        self._dispatch()

    def wait(self, task: Task, source: Waitable, wait: Wait) -> bool:
        """Gives whether the wait came to its end, and was not given up."""
        while self._failure is None and not wait.is_over():
            self._block(task, source, wait)
            self._leave_core()
            self.lock.release()
            task.resumed.acquire()
            self.lock.acquire()
            if wait.patience is not Patience.ENDLESS:
                break
        if self._failure is not None:
            raise _Stopped
        return wait.is_over()

    def finish(self) -> None:
        """Return when every task is complete; raise if one fails, or some never can be."""
        with self._idle:
            try:
                self._idle.wait_for(lambda: not self._busy)
            except BaseException as interrupt:
                self._failure = self._failure or interrupt
        if self._failure is not None:
            raise self._failure

    def _block(self, task: Task, source: Waitable, wait: Wait) -> None:
        source.waiters[task] = None
        self._blocked[task] = source, wait

    def _unblock(self, task: Task) -> None:
        del self._blocked.pop(task)[0].waiters[task]
        self._make_ready(task)

    def _make_ready(self, task: Task) -> None:
        members = () if task.is_started or self._failure else task.done.members
        if awaited := next((each for each in members if not each.is_set), None):
            self._block(task, awaited, Wait(awaited.has_settled))
        else:
            heapq.heappush(self._ready, (task.order, task))

    def _leave_core(self) -> None:
        self._busy -= 1
        self._dispatch()
        while not self._busy and self._blocked:
            self._end_standstill()
            self._dispatch()
        if not self._busy:
            self._idle.notify()

    def _dispatch(self) -> None:
        while self._ready and self._busy < self._cores:
            task = heapq.heappop(self._ready)[1]
            if task.is_started:
                task.resumed.release()
            elif self._failure is None:
                self._start(task)
            self._busy += task.is_started

    def _start(self, task: Task) -> None:
        try:
            threading.Thread(target=self._run, args=[task], daemon=True).start()
            task.is_started = True
        except RuntimeError:
            self._failure = MLIRError("too many tasks wait at once: no more threads can be started")

    def _end_standstill(self) -> None:
        impatient = {
            task: (wait.patience, task.position)
            for task, (_, wait) in self._blocked.items()
            if wait.patience is not Patience.ENDLESS and wait.would_help()
        }
        if not impatient:
            self._failure = self._failure or self._deadlock()
        for task in (
            [*self._blocked] if self._failure else [min(impatient, key=impatient.__getitem__)]
        ):
            self._unblock(task)

    def _run(self, task: Task) -> None:
        failure = None
        try:
            task.enter(task)
            native.call(task.entry, ctypes.addressof(task.done.storage))
        except BaseException as error:
            failure = error
        with self.lock:
            self._failure = self._failure or failure
            for callback in task.at_exit:
                callback()
            self.settle(task.done)
            self._leave_core()

    def _deadlock(self) -> MLIRError:
        waits = [self._blocked[task][1] for task in sorted(self._blocked, key=lambda t: t.order)]
        ends = [wait.describe() for wait in waits if wait.describe]
        if not ends:
            return MLIRError("deadlock: every task awaits something that none will give")
        names = [what for what, _ in ends[:_MOST_NAMED]]
        more = f" and {len(ends) - len(names)} more" if len(ends) > len(names) else ""
        error = MLIRError(f"deadlock: nothing can unblock {', '.join(names)}{more}", ends[0][1])
        for what, site in ends[1:_MOST_NAMED]:
            error.note(f"the {what} is blocked here", site)
        return error
