"""Channels on a GPU: a put copies into a ring of slots, and its get copies out of it.

Nothing waits, so each get must come after its put in the order in which the kernel runs. That is
proved, and the rings are sized, by following the transfers at compile time.
"""

from __future__ import annotations

from collections import defaultdict, deque
from math import prod

from pymlir.conversion.air_to_rocdl.buffers import STAGING
from pymlir.dialects import air, arith, gpu, memref, scf
from pymlir.ir import (
    UNIT,
    IntegerAttr,
    MemRefType,
    Operation,
    Type,
    Value,
    at_start,
    before,
    element_type,
    index,
)
from pymlir.ir.builder import insert
from pymlir.transforms import indices as ix
from pymlir.transforms.air.traffic import (
    Point,
    Queue,
    Scope,
    Traffic,
    Unknown,
    broadcast_axes,
    queue_text,
)
from pymlir.transforms.air.windows import element_count, moved_count, padding
from pymlir.transforms.gpu.guards import guard

_IN_STEP, _ASCENDING, _DESCENDING = range(3)
"""How the PEs of a herd run: together, or one at a time."""
_SLOT_MULTIPLE = 8


class _OutOfOrder(Unknown):
    """Another order of the herd's PEs may help."""


class _Schedule(Traffic):
    def __init__(self, kernel: gpu.Launch, orders: dict[air.Herd, int]) -> None:
        super().__init__(kernel)
        self.orders = orders
        self.held: dict[Queue, deque[air.ChannelEnd]] = defaultdict(deque)
        self.capacity: dict[str, int] = defaultdict(lambda: 1)
        self.sizes = {end: element_count(end, end.sides[0]) for end in self.channels}
        self._users: dict[tuple[Queue, type], Point] = {}

    def state(self) -> object:
        return {queue: list(puts) for queue, puts in self.held.items() if puts}

    def herd(self, op: air.Herd, pes: list[Scope]) -> None:
        order = self.orders.get(op, _IN_STEP)
        turns = [[pe] for pe in pes[:: -1 if order == _DESCENDING else 1]] if order else [pes]
        for turn in turns:
            self._users = {}
            self.block(op.body.entry, turn)
        self._users = {}

    def transfer(self, end: air.ChannelEnd, queue: Queue, scope: Scope) -> None:
        if self._users.setdefault((queue, type(end)), scope.pe) != scope.pe and scope.pe:
            if self._users[queue, type(end)]:
                raise _OutOfOrder(end, f"several PEs use {queue_text(queue)}")
        held = self.held[queue]
        if isinstance(end, air.ChannelPut):
            held.append(end)
            self.capacity[queue[0]] = max(self.capacity[queue[0]], len(held))
        elif not held:
            raise _OutOfOrder(end, f"it would have to wait for a put on {queue_text(queue)}")
        else:
            given, taken = self.sizes[held.popleft()], self.sizes[end]
            if None not in (given, taken) and given != taken:
                cause = f"has {taken} elements, but the put gives {given}"
                raise end.error(f"on {queue_text(queue)} {cause}")


def _find_schedule(kernel: gpu.Launch) -> _Schedule:
    orders: dict[air.Herd, int] = {}
    first: Unknown | None = None
    while True:
        schedule = _Schedule(kernel, orders)
        try:
            schedule.follow(kernel)
        except Unknown as obstacle:
            first = first or obstacle
            herd = obstacle.op.enclosing(air.Herd) if isinstance(obstacle, _OutOfOrder) else None
            if herd is None or orders.get(herd) == _DESCENDING:
                raise _unpairable(first if herd else obstacle, list(schedule.channels)) from None
            orders[herd] = orders.get(herd, _IN_STEP) + 1
        else:
            return schedule


def _unpairable(obstacle: Unknown, ends: list[air.ChannelEnd]) -> Exception:
    end = next(each for each in ends if obstacle.op is each or obstacle.op.contains(each))
    return end.error(f"cannot be paired at compile time, as a GPU needs: {obstacle.cause}")


def _shared_buffer(size: int, element: Type) -> memref.Alloc:
    return memref.Alloc(type=MemRefType([size], element, None, IntegerAttr(air.SHARED)))


class _Rings:
    """One channel's slots: a ring for each index of a put or, if puts choose a dest, of a get."""

    def __init__(self, channel: air.Channel, ends: list[air.ChannelEnd], capacity: int) -> None:
        self.channel, self.capacity = channel, capacity
        puts = [end for end in ends if isinstance(end, air.ChannelPut)]
        self.is_routed = any(put.dest for put in puts)
        if unrouted := [put for put in puts if self.is_routed and not put.dest]:
            raise _unpairable(Unknown(unrouted[0], "other puts have a dest"), ends)
        self.shape = channel.receivers if self.is_routed else channel.size
        self.slot = -(-max(map(_largest_count, ends)) // _SLOT_MULTIPLE) * _SLOT_MULTIPLE
        element = element_type(ends[0].window(ends[0].sides[0]).memref.type)
        self.slots = _shared_buffer(prod(self.shape) * capacity * self.slot, element)
        self.slots.set_attribute(STAGING, UNIT)
        if capacity > 1:
            count = prod(self.shape) + prod(channel.receivers)
            self.cursors = _shared_buffer(count, index)
            with scf.loop(0, count) as number:
                memref.Store(ix.value(0), self.cursors, [number])

    def lower(self, end: air.ChannelEnd) -> Operation:
        rank, axes = len(self.shape), broadcast_axes(self.channel)
        point: list[ix.Index] = [*end.indices, *[0] * rank]
        del point[rank:]
        if isinstance(end, air.ChannelPut) and end.dest is not None:
            point[axes[0]] = end.dest
        sender = [0 if size == 1 else at for at, size in zip(point, self.shape, strict=True)]
        ring = ix.dot(sender, ix.row_major(self.shape))
        is_put = isinstance(end, air.ChannelPut)
        slot = ix.multiply(ring, self.capacity)
        if self.capacity > 1:
            reader = prod(self.shape), ix.row_major(self.channel.receivers)
            slot = ix.add(
                slot, self._advance(ring if is_put else ix.dot(point, reader[1], reader[0]))
            )
        window = end.window(end.sides[0])
        staged = air.Window(self.slots, [ix.multiply(slot, self.slot)], [moved_count(end)], [1])
        if not is_put:
            return air.DmaMemcpyNd.between(window, staged)
        pads = {"pad_before": end.pad_before, "pad_after": end.pad_after} if padding(end) else {}
        return air.DmaMemcpyNd.between(staged, window, **pads)

    def _advance(self, cursor: ix.Index) -> Value:
        place = [ix.value(cursor)]
        current = memref.Load(self.cursors, place)
        following = arith.AddI(current, ix.value(1))
        wraps = ix.compare("eq", following, self.capacity)
        memref.Store(arith.Select(wraps, ix.value(0), following), self.cursors, place)
        return current


def _largest_count(end: air.ChannelEnd) -> int:
    side = end.sides[0]
    count, type = element_count(end, side, at_most=True), end.window(side).memref.type
    if count is None and isinstance(type, MemRefType) and type.is_static and not padding(end):
        return type.num_elements
    if count is None:
        raise _unpairable(Unknown(end, "its size has no constant maximum"), [end])
    return count


def _take_turns(herd: air.Herd, order: int) -> None:
    """Run the herd once for each PE, with only that one awake."""
    with before(herd):
        sizes = [ix.literal(size) for size in herd.sizes]
        count = ix.product(sizes)
        with scf.loop(0, count) as turn:
            awake = turn if order == _ASCENDING else ix.subtract(ix.subtract(count, 1), turn)
            insert(herd)
    ops = herd.body.entry.ops[:-1]
    with at_start(herd.body.entry, herd.site):
        is_awake = ix.compare("eq", ix.dot(herd.ids[::-1], ix.row_major(sizes[::-1])), awake)
    guard(ops, is_awake)


def pair_channels(kernel: gpu.Launch) -> list[Operation]:
    """Turn puts and gets into DMAs. Gives the barriers that order those within one herd."""
    if not any(kernel.walk(air.ChannelEnd)):
        return []
    schedule = _find_schedule(kernel)
    by_channel: dict[air.Channel, list[air.ChannelEnd]] = defaultdict(list)
    for end, channel in schedule.channels.items():
        by_channel[channel].append(end)
    barriers: list[Operation] = []
    for channel, ends in by_channel.items():
        with at_start(kernel.body.entry, channel.site):
            rings = _Rings(channel, ends, schedule.capacity[channel.sym_name])
        sides = {(end.enclosing(air.Herd), type(end)) for end in ends}
        for end in ends:
            herd = end.enclosing(air.Herd)
            with before(end):
                is_exchange = {(herd, air.ChannelPut), (herd, air.ChannelGet)} <= sides
                if herd is not None and is_exchange and herd not in schedule.orders:
                    barriers.append(gpu.Barrier())
                rings.lower(end)
            end.erase()
    for herd, order in schedule.orders.items():
        _take_turns(herd, order)
    return barriers
