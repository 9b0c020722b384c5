"""Channels between ranks, as MPI messages.

A put does not name its receiver. So a rank tells the others at its first get from a queue, and
until then they hold what they put there.
"""

from __future__ import annotations

import struct
from collections import defaultdict, deque
from typing import Any, NamedTuple

import numpy as np

from pymlir.ir import MLIRError
from pymlir.runtime.device import Device
from pymlir.runtime.ranks.world import Place, World

_DATA, _SUBSCRIPTION = 0, 1
_HEADER = struct.Struct("2q")
_Key = tuple[int, int]


class End(NamedTuple):
    """A put or a get, on one queue of its channel."""

    key: _Key
    """The numbers of the channel and of the queue."""
    place: Place
    is_own: bool
    """Whether each rank has this queue to itself."""


class _Queue:
    def __init__(self) -> None:
        self.reader: int | None = None
        self.held: list[Any] = []
        self.arrived: deque[Any] = deque()
        self.last_use: Place | None = None


class Channels:
    def __init__(self, world: World) -> None:
        self._world, self._comm = world, world.comm
        self._queues: dict[_Key, _Queue] = defaultdict(_Queue)
        self._sending: list[tuple[Any, Any]] = []
        self._receiving: deque[tuple[Any, Any, int, int]] = deque()
        self._holding: set[_Key] = set()
        world.pollers.append(self._poll)

    def put(self, end: End, device: Device, address: int, size: int) -> None:
        if not size:
            return
        message = _message(end.key, size)
        device.copy(message.ctypes.data + _HEADER.size, address, size)
        with self._world.lock:
            self._queue_of(end).held.append(message)
            self._holding.add(end.key)
            if self._poll():
                self._world.keep_polling()

    def get(self, end: End, device: Device, address: int, size: int) -> None:
        world = self._world
        with world.lock:
            queue = self._queue_of(end)
            if queue.reader != world.rank:
                self._set_reader(queue, world.rank)
                for other in set(range(world.size)) - {world.rank}:
                    self._send(_message(end.key, 0), other, _SUBSCRIPTION)
        while size:
            world.wait(lambda: queue.arrived, end.place)
            part = queue.arrived.popleft()
            if len(part) > size:
                queue.arrived.appendleft(part[size:])
            device.copy(address, part.ctypes.data, taken := min(size, len(part)))
            address, size = address + taken, size - taken

    def _queue_of(self, end: End) -> _Queue:
        queue = self._queues[end.key]
        queue.last_use = end.place
        if end.is_own:
            queue.reader = self._world.rank
        return queue

    def _set_reader(self, queue: _Queue, rank: int) -> None:
        if queue.reader is not None and queue.last_use is not None:
            ranks = " and ".join(map(str, sorted([queue.reader, rank])))
            error = MLIRError(f"ranks {ranks} both get from one queue", queue.last_use.site)
            raise error.note("give each its own index; broadcast_shape lets one put reach them all")
        queue.reader = rank

    def _send(self, message: Any, rank: int, tag: int) -> None:
        self._sending.append((self._comm.Isend(message, rank, tag), message))
        self._world.sent += 1

    def _poll(self) -> bool:
        status = self._world.mpi.Status()
        while found := self._comm.Improbe(status=status):
            message = np.empty(status.Get_count(), np.uint8)
            self._receiving.append((found.Irecv(message), message, status.source, status.tag))
        while self._receiving and self._receiving[0][0].Test():
            _, message, source, tag = self._receiving.popleft()
            self._world.received += 1
            queue = self._queues[_HEADER.unpack_from(message)]
            if tag == _DATA:
                queue.arrived.append(message[_HEADER.size :])
            else:
                self._set_reader(queue, source)
        for key in list(self._holding):
            if (queue := self._queues[key]).reader is not None:
                for message in queue.held:
                    self._send(message, queue.reader, _DATA)
                queue.held.clear()
                self._holding.remove(key)
        self._sending = [each for each in self._sending if not each[0].Test()]
        return bool(self._sending or self._receiving or self._holding)

    def finish(self, place: Place) -> None:
        """With all ranks: let every message arrive, and refuse those that no get has taken."""
        world, last = self._world, None
        while True:
            counts = world.meet(place, world.sent, world.received).sum(axis=0).tolist()
            if counts[0] == counts[1] and (counts == last or not counts[0]):
                break
            last = counts
        world.wait(lambda: not self._sending)
        with world.lock:
            left = [each.last_use for each in self._queues.values() if each.held or each.arrived]
            self.clear()
        for use in filter(None, left):
            raise MLIRError(
                f"the channel is unbalanced: elements are left after {use.what}", use.site
            )

    def clear(self) -> None:
        self._queues.clear()
        self._holding.clear()
        self._world.sent = self._world.received = 0


def _message(key: _Key, size: int) -> Any:
    message = np.empty(_HEADER.size + size, np.uint8)
    _HEADER.pack_into(message.data, 0, *key)
    return message
