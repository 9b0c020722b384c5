"""The ring buffers that hold a channel's unread elements in a kernel."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import lcm, prod

from pymlir.analysis.sizes import round_up
from pymlir.conversion.air_to_rocdl.buffers import STAGING
from pymlir.dialects import air, arith, cf, memref, scf
from pymlir.ir import UNIT, IntegerAttr, MemRefType, Type, Value, element_type, index
from pymlir.transforms import indices as ix
from pymlir.transforms.air.traffic import Unknown, broadcast_axes
from pymlir.transforms.air.windows import element_count, largest, moved_count, padding

UNPROVEN = "air.unproven"
"""Marks the test that a get takes just what its put gave, where only the run can tell."""

_SLOT_MULTIPLE = 8


@dataclass
class Demand:
    """What a channel's queues must hold at the most, and how it is put and got."""

    puts: int = 1
    elements: int = 0
    counts: set[int | None] = field(default_factory=set)
    """The sizes of the transfers. None is one that is known only at run time."""
    is_cut: bool = False
    """Whether some get takes other than one whole put."""


def _shared_buffer(size: int, element: Type) -> memref.Alloc:
    return memref.Alloc(type=MemRefType([size], element, None, IntegerAttr(air.SHARED)))


class Rings:
    """A channel's rings: one for each index of a put or, if puts choose a dest, of a get.

    Where each get takes one put, a ring is made of slots. Otherwise it is made of elements, and a
    transfer that passes its end goes on into a margin, which mirrors its start.
    """

    def __init__(self, channel: air.Channel, ends: list[air.ChannelEnd], demand: Demand) -> None:
        self.channel = channel
        puts = [end for end in ends if isinstance(end, air.ChannelPut)]
        is_routed = any(put.dest for put in puts)
        if unrouted := [put for put in puts if is_routed and not put.dest]:
            raise Unknown(unrouted[0], "other puts have a dest").as_unpairable()
        self.shape = channel.receivers if is_routed else channel.size
        counts = [count for count in demand.counts if count]
        longest = max(map(_largest_count, ends) if None in demand.counts else counts, default=0)
        self.slot = 0 if demand.is_cut else round_up(longest or 1, _SLOT_MULTIPLE)
        self.length, self.margin = demand.puts * self.slot, 0
        if demand.is_cut:
            put_sizes, get_sizes = (
                {element_count(end, side) for end in ends if side in end.sides}
                for side in ("src", "dst")
            )
            is_regular = len(put_sizes) == len(get_sizes) == 1 and None not in put_sizes | get_sizes
            is_regular &= lcm(*counts) <= 2 * demand.elements
            self.length = round_up(demand.elements, lcm(*counts) if is_regular else _SLOT_MULTIPLE)
            self.margin = 0 if is_regular else round_up(longest, _SLOT_MULTIPLE)
        rings = prod(self.shape)
        element = element_type(ends[0].window(ends[0].sides[0]).memref.type)
        self.buffer = _shared_buffer(rings * (self.length + self.margin), element)
        self.buffer.set_attribute(STAGING, UNIT)
        self.counts = _shared_buffer(rings * demand.puts, index) if None in demand.counts else None
        if self.length != self.slot:
            self.cursors = _shared_buffer(rings + prod(channel.receivers), index)
            with scf.loop(0, rings + prod(channel.receivers)) as number:
                memref.Store(ix.value(0), self.cursors, [number])

    def lower(self, end: air.ChannelEnd) -> None:
        """Build the copies that stand for `end`."""
        if (count := moved_count(end)) == 0:
            return
        if isinstance(count, int):
            self._transfer(end, count)
        else:
            with scf.when(ix.compare("sgt", count, 0)):
                self._transfer(end, count)

    def _transfer(self, end: air.ChannelEnd, count: ix.Index) -> None:
        rank, is_put = len(self.shape), isinstance(end, air.ChannelPut)
        point: list[ix.Index] = [*end.indices, *[0] * rank]
        del point[rank:]
        if isinstance(end, air.ChannelPut) and end.dest is not None:
            point[broadcast_axes(self.channel)[0]] = end.dest
        sender = [0 if size == 1 else at for at, size in zip(point, self.shape, strict=True)]
        ring = ix.dot(sender, ix.row_major(self.shape))
        start = ix.multiply(ring, self.length + self.margin)
        at: ix.Index = 0
        if self.length != self.slot:
            reader = prod(self.shape), ix.row_major(self.channel.receivers)
            cursor = ring if is_put else ix.dot(point, reader[1], reader[0])
            at = self._advance(cursor, self.slot or count)
        place = ix.add(start, at)
        self._compare_counts(end, place, count)
        window, staged = end.window(end.sides[0]), air.Window(self.buffer, [place], [count], [1])
        if is_put:
            pads = {"pad_before": end.pad_before, "pad_after": end.pad_after}
            air.DmaMemcpyNd.between(staged, window, **pads if padding(end) else {})
        if self.margin:
            self._mirror(start, ix.subtract(ix.add(at, count), self.length), is_put)
        if not is_put:
            air.DmaMemcpyNd.between(window, staged)

    def _advance(self, cursor: ix.Index, step: ix.Index) -> Value:
        place = [ix.value(cursor)]
        current = memref.Load(self.cursors, place)
        following = arith.AddI(current, ix.value(step))
        wrapped = arith.SubI(following, ix.value(self.length))
        wraps = ix.compare("uge", following, self.length)
        memref.Store(arith.Select(wraps, wrapped, following), self.cursors, place)
        return current

    def _mirror(self, start: ix.Index, count: ix.Index, from_margin: bool) -> None:
        with scf.when(ix.compare("sgt", count, 0)):
            head = air.Window(self.buffer, [start], [count], [1])
            margin = head._replace(offsets=[ix.add(start, self.length)])
            air.DmaMemcpyNd.between(*(head, margin) if from_margin else (margin, head))

    def _compare_counts(self, end: air.ChannelEnd, place: ix.Index, count: ix.Index) -> None:
        if self.counts is None:
            return
        slot = [ix.value(ix.divide(place, self.slot))]
        if isinstance(end, air.ChannelPut):
            memref.Store(ix.value(count), self.counts, slot)
        else:
            cause = f"in a kernel, a get on @{end.chan_name} must take just one put's elements"
            is_whole = ix.compare("eq", memref.Load(self.counts, slot), count)
            cf.Assert(
                is_whole, f"{cause}, unless all sizes are constant", attributes={UNPROVEN: UNIT}
            )


def _largest_count(end: air.ChannelEnd) -> int:
    side = end.sides[0]
    count, type = element_count(end, side, largest), end.window(side).memref.type
    if count is None and isinstance(type, MemRefType) and type.is_static and not padding(end):
        return type.num_elements
    if count is None:
        raise Unknown(end, "its size has no constant maximum").as_unpairable()
    return count
