"""Puts and gets that cross ranks. The host sends and receives, on either side of a kernel.

Each end gets a buffer with a slot for every time that it runs. The end becomes a DMA to or from its
slot, and a copy of the loops and branches around it makes the runtime's calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from pymlir.conversion.air_ranks.building import Runtime, address_of, ahead_of, behind, in_bytes
from pymlir.conversion.air_to_async.transfers import receivers
from pymlir.dialects import air, gpu, scf
from pymlir.ir import MemRefType, Operation, Region, Value, before, element_type, insert
from pymlir.ods import is_effect_free
from pymlir.ods.interfaces import CountedLoop, Counter
from pymlir.transforms import indices as ix
from pymlir.transforms.air.descriptions import describe_end
from pymlir.transforms.air.structure import loop_nest
from pymlir.transforms.air.traffic import channel_of
from pymlir.transforms.air.windows import (
    check_transfer,
    element_count,
    largest,
    moved_count,
    padding,
)
from pymlir.transforms.indices import Index

WITHIN_RANK = "air.within_rank"
"""Marks an end that goes through the runtime although its channel is the rank's own."""


class _Slots(NamedTuple):
    buffer: Value
    start: Value
    """Of the present slot, as the end sees it."""
    length: Value


def can_stage(kernel: Operation, ends: Sequence[air.ChannelEnd]) -> bool:
    """Whether the host can tell what the ends will move, and no get may wait for their puts."""
    is_put = [isinstance(each, air.ChannelPut) for each in ends]
    if is_put != sorted(is_put):
        return False
    for end in ends:
        around, window = _around(end, kernel), end.window(end.sides[0])
        if not all(isinstance(op, CountedLoop | scf.If | air.Execute) for op in around):
            return False
        counters = _counters(end, kernel)
        sizes = window.sizes or [window.memref] * (element_count(end, end.sides[0]) is None)
        fixed = [bound for each in counters for bound in (each.lower, each.upper, each.step)]
        fixed += sizes if element_count(end, end.sides[0], largest) is None else []
        varying = [
            *sizes,
            *_choices(end),
            *[op.condition for op in around if isinstance(op, scf.If)],
        ]
        variables = [each.variable for each in counters]
        if not (_are_known(fixed, kernel, ()) and _are_known(varying, kernel, variables)):
            return False
    return True


def _around(end: Operation, kernel: Operation) -> list[Operation]:
    return [op for op in end.ancestors() if op is kernel or kernel.contains(op)][::-1]


def _counters(end: Operation, kernel: Operation) -> list[Counter]:
    return [c for op in _around(end, kernel) if isinstance(op, CountedLoop) for c in op.counters()]


def _choices(end: air.ChannelEnd) -> list[Value]:
    """What picks its queues."""
    return [*end.indices, *filter(None, [getattr(end, "dest", None)])]


def _are_known(entries: Sequence[Index | None], kernel: Operation, given: Sequence[Value]) -> bool:
    """Whether they follow from the host's values and those `given`, not from memory or a lane."""
    pending = list(entries)
    for entry in pending:
        if entry is None:
            return False
        if isinstance(entry, int) or entry in given or not kernel.contains(entry):
            continue
        if (
            (op := entry.op) is None
            or op.regions
            or op.dialect_name == "gpu"
            or not is_effect_free(op)
        ):
            return False
        pending += [each for each in op.operands if each not in pending]
    return True


def lower_ends(kernel: Operation, ends: Sequence[air.ChannelEnd], runtime: Runtime) -> None:
    """`kernel` holds the `ends`, and `can_stage` them; or it is the only one."""
    puts = [each for each in ends if isinstance(each, air.ChannelPut)]
    gets = [each for each in ends if isinstance(each, air.ChannelGet)]
    with ahead_of(kernel):
        slots = {end: _make_slots(end, kernel) for end in ends}
        _Replay(kernel, {end: slots[end] for end in gets}, runtime).op(kernel, {})
    with behind(kernel):
        _Replay(kernel, {end: slots[end] for end in puts}, runtime).op(kernel, {})
        for each in slots.values():
            gpu.Dealloc(each.buffer, result_types=[])
    for end, (buffer, start, count) in slots.items():
        slot, own = air.Window(buffer, [start], [count], [1]), end.window(end.sides[0])
        pads: dict[str, Any] = (
            {"pad_before": end.pad_before, "pad_after": end.pad_after} if padding(end) else {}
        )
        with before(end):
            dma = air.DmaMemcpyNd.between(
                *((slot, own) if end in puts else (own, slot)),
                dependencies=end.dependencies,
                result_types=end.result_types,
                **pads,
            )
        end.replace_with(dma.results)


def _make_slots(end: air.ChannelEnd, kernel: Operation) -> _Slots:
    check_transfer(end)
    with before(end):
        count = ix.value(moved_count(end))
    room = element_count(end, end.sides[0], largest)
    counters = _counters(end, kernel)
    sizes = [ix.trip_count(*_bounds(each, kernel, {})) for each in counters]
    sizes.append(_on_host(count, kernel, {}) if _are_known([count], kernel, ()) else room or 0)
    type = MemRefType([None], element_type(end.window(end.sides[0]).memref.type))
    buffer = gpu.Alloc([ix.value(ix.product(sizes))], result_types=[type]).memref
    strides = ix.row_major(sizes)
    with before(end):
        return _Slots(buffer, ix.value(ix.dot(map(ix.iteration_number, counters), strides)), count)


def _on_host(entry: Index, kernel: Operation, copies: dict[Value, Value]) -> Index:
    """Build the host's copy of what `_are_known`."""
    if isinstance(entry, int) or not kernel.contains(entry):
        return entry
    if entry not in copies:
        assert entry.op is not None
        for each in entry.op.operands:
            _on_host(each, kernel, copies)
        copies.update(
            zip(entry.op.results, insert(entry.op.clone(dict(copies))).results, strict=True)
        )
    return copies[entry]


def _bounds(
    counter: Counter, kernel: Operation, copies: dict[Value, Value]
) -> tuple[Index, Index, Index]:
    assert counter.lower is not None and counter.upper is not None
    lower, upper, step = [
        _on_host(each, kernel, copies) for each in (counter.lower, counter.upper, counter.step)
    ]
    return lower, upper, step


class _Replay:
    """Builds a kernel's control flow on the host, with nothing in it but some ends."""

    def __init__(
        self, kernel: Operation, slots: dict[air.ChannelEnd, _Slots], runtime: Runtime
    ) -> None:
        self._kernel, self._slots, self._runtime = kernel, slots, runtime
        self._holders = {op for end in slots for op in (end, *end.ancestors())}

    def _region(self, region: Region, copies: dict[Value, Value]) -> list[Value]:
        for op in region.entry.ops if region.blocks else ():
            self.op(op, copies)
        return []

    def op(self, op: Operation, copies: dict[Value, Value]) -> None:
        if op not in self._holders:
            return
        if isinstance(op, air.ChannelEnd):
            self._call(op, copies)
        elif isinstance(op, CountedLoop):
            variables = [each.variable for each in op.counters()]
            loop_nest(
                [_bounds(each, self._kernel, copies) for each in op.counters()],
                (),
                lambda at, _: self._region(
                    op.regions[0], copies | dict(zip(variables, at, strict=True))
                ),
            )
        elif isinstance(op, scf.If):
            condition = ix.value(_on_host(op.condition, self._kernel, copies))
            scf.if_(condition, *[partial(self._region, each, dict(copies)) for each in op.regions])
        else:
            self._region(op.regions[0], copies)

    def _call(self, end: air.ChannelEnd, copies: dict[Value, Value]) -> None:
        runtime, (buffer, start, count) = self._runtime, self._slots[end]
        channel, kind = channel_of(end, runtime.symbols), end.name.rpartition(".")[2]
        offset, size = [in_bytes(_on_host(n, self._kernel, copies), buffer) for n in (start, count)]
        address = ix.add(address_of(buffer), offset)
        assert channel.block is not None
        number = [op for op in channel.block if isinstance(op, air.Channel)].index(channel)
        about = runtime.text(describe_end(end, channel, number, WITHIN_RANK in end.attributes))
        for each in _choices(end):
            _on_host(each, self._kernel, copies)
        twin = end.clone(dict(copies))

        def transfer(point: list[Value], _: Sequence[Value]) -> list[Value]:
            queue = ix.dot(point, ix.row_major(channel.receivers))
            runtime.call(f"pymlir_rank_{kind}", [about, queue, address, size])
            return []

        loop_nest(receivers(twin, channel), (), transfer)
        twin.erase()
