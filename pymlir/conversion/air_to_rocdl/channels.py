"""Channels on a GPU: a put copies into a ring buffer, and gets copy out of it.

Nothing waits, so each get must come after its puts in the order in which the kernel runs. That is
proved, and the rings are sized, by following the transfers at compile time.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque

from pymlir.conversion.air_to_rocdl.rings import Demand, Rings
from pymlir.dialects import air, gpu, scf
from pymlir.ir import Operation, at_start, before
from pymlir.ir.builder import insert
from pymlir.transforms import indices as ix
from pymlir.transforms.air.traffic import Point, Queue, Scope, Traffic, Unknown, queue_text
from pymlir.transforms.gpu.guards import guard

_IN_STEP, _ASCENDING, _DESCENDING = range(3)
"""How the PEs of a herd run: together, or one at a time."""


class _OutOfOrder(Unknown):
    """Another order of the herd's PEs may help."""


class _Schedule(Traffic):
    def __init__(self, kernel: gpu.Launch, orders: dict[air.Herd, int]) -> None:
        super().__init__(kernel)
        self.orders = orders
        self.held: dict[Queue, deque[int | None]] = defaultdict(deque)
        """The size of each unread put, or of what is left of it."""
        self.demands: dict[str, Demand] = defaultdict(Demand)
        self._elements: Counter[Queue] = Counter()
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
        held, demand, count = self.held[queue], self.demands[queue[0]], self.count(end, scope)
        if isinstance(end, air.ChannelGet):
            self._take(end, queue, count)
        elif count != 0:
            held.append(count)
            self._elements[queue] += count or 0
            demand.puts = max(demand.puts, len(held))
            demand.elements = max(demand.elements, self._elements[queue])
        demand.counts.add(count)
        if demand.is_cut and None in demand.counts:
            raise Unknown(end, "puts and gets differ in size, and some sizes are not constant")

    def _take(self, get: air.ChannelGet, queue: Queue, wanted: int | None) -> None:
        held = self.held[queue]
        while wanted != 0:
            if not held:
                raise _OutOfOrder(get, f"it would have to wait for a put on {queue_text(queue)}")
            given = held.popleft()
            if given is None or wanted is None:
                return
            self.demands[queue[0]].is_cut |= given != wanted
            if given > wanted:
                held.appendleft(given - wanted)
            self._elements[queue] -= min(given, wanted)
            wanted -= min(given, wanted)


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
                raise (first if herd else obstacle).as_unpairable() from None
            orders[herd] = orders.get(herd, _IN_STEP) + 1
        else:
            return schedule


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
        is_awake = ix.compare("eq", ix.dot(herd.ids, ix.row_major(sizes)), awake)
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
            rings = Rings(channel, ends, schedule.demands[channel.sym_name])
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
