"""AIR's channels between tasks: streams of bytes, whose ends take turns in program order."""

from __future__ import annotations

import ctypes
from bisect import insort
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from pymlir.ir import MLIRError, Site
from pymlir.runtime.scheduler import Order, Patience, Scheduler, Task, Wait, Waitable
from pymlir.transforms.air.descriptions import read_description

ANY_QUEUE = -1
_SLACK_BYTES = 2**20
"""How far puts run ahead of gets before they give way, so that threads seldom have to switch."""


class End(NamedTuple):
    """One put or get, as the compiled code describes it."""

    channel: int
    queue: int
    description: int

    def describe(self) -> tuple[str, Site | None]:
        found = read_description(ctypes.string_at(self.description))
        return found.name_of_end(self.queue), found.site


class _Queue(Waitable):
    def __init__(self) -> None:
        super().__init__()
        self.unread: deque[tuple[memoryview, End]] = deque()
        self.size, self.room = 0, _SLACK_BYTES


class _Side(Waitable):
    """The puts of a channel, or its gets: for each queue, the tasks that may yet do one."""

    def __init__(self) -> None:
        super().__init__()
        self.claims: dict[int, list[Order]] = defaultdict(list)

    def is_turn_of(self, task: Task, queue: int) -> bool:
        for claims in self.claims[queue], self.claims[ANY_QUEUE]:
            others = (order for order in claims if task.order[: len(order)] != order)
            if next(others, task.position) < task.position:
                return False
        return True


class Channels:
    """Call its methods with the scheduler's lock held."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._queues: dict[tuple[int, int], _Queue] = defaultdict(_Queue)
        self._sides: dict[tuple[int, bool], _Side] = defaultdict(_Side)

    def claim(self, task: Task, channel: int, queue: int, is_put: bool) -> None:
        """Until `task` ends, keep later ones from this end of the queue."""
        side = self._sides[channel, is_put]
        insort(side.claims[queue], task.order)
        task.at_exit += [
            partial(side.claims[queue].remove, task.order),
            partial(self._scheduler.wake, side),
        ]

    def _take_turn(
        self, task: Task, end: End, is_put: bool, would_help: Callable[[], bool]
    ) -> None:
        side = self._sides[end.channel, is_put]
        is_turn = partial(side.is_turn_of, task, end.queue)
        self._scheduler.wait(task, side, Wait(is_turn, Patience.TURN, end.describe, would_help))

    def put(self, task: Task, end: End, data: bytes, depth: int) -> None:
        queue = self._queues[end.channel, end.queue]
        self._take_turn(task, end, True, lambda: True)
        room = Wait(lambda: queue.size < queue.room or len(queue.unread) < depth, Patience.ROOM)
        if not self._scheduler.wait(task, queue, room):
            queue.room = 2 * queue.size
        if data:
            queue.unread.append((memoryview(data), end))
            queue.size += len(data)
            self._scheduler.wake(queue)

    def get(self, task: Task, end: End, into: memoryview) -> None:
        queue = self._queues[end.channel, end.queue]
        # It must not line up beside an earlier get, or the two would race for the next put.
        self._take_turn(task, end, False, lambda: queue.size >= len(into) and not queue.waiters)
        self._scheduler.wait(
            task, queue, Wait(lambda: queue.size >= len(into), describe=end.describe)
        )
        queue.size -= len(into)
        filled = 0
        while filled < len(into):
            data, put = queue.unread.popleft()
            count = min(len(data), len(into) - filled)
            into[filled : filled + count] = data[:count]
            filled += count
            if count < len(data):
                queue.unread.appendleft((data[count:], put))
        self._scheduler.wake(queue)

    def check_empty(self) -> None:
        for queue in self._queues.values():
            if queue.unread:
                what, site = queue.unread[0][1].describe()
                cause = f"the {what} is never received in full: the channel is unbalanced"
                raise MLIRError(cause, site)
