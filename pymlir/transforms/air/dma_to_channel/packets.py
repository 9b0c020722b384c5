"""The `channel_type` that MLIR-AIR's NPU back end expects. It changes no result here."""

from __future__ import annotations

from collections import Counter

from pymlir.dialects import air, func
from pymlir.ir import Symbols

_PACKETS = "npu_dma_packet"


def choose_packet_channels(function: func.Func, symbols: Symbols, per_column: int) -> None:
    """Mark a segment's channels to or from global memory, if a column would have too many."""
    outer = {
        (end.chan_name, isinstance(end, air.ChannelPut))
        for end in function.walk(air.ChannelEnd)
        if air.memory_space(end.window(end.sides[0]).memref.type) == air.GLOBAL
        and not (end.enclosing(air.Herd) or end.enclosing(air.Segment))
    }
    for segment in function.walk(air.Segment):
        for kind in air.ChannelGet, air.ChannelPut:
            names = {end.chan_name for end in segment.walk(kind) if end.enclosing(air.Herd)}
            found = [
                symbols.lookup(segment, n) for n in names if (n, kind is air.ChannelGet) in outer
            ]
            channels = [
                c for c in found if isinstance(c, air.Channel) and c.channel_type != "npu_mmio"
            ]
            # Broadcasts can spread over the columns that they reach; the others all want one.
            spans = Counter([_columns(each) for each in channels])
            if sum(-(-number // span) for span, number in spans.items()) > per_column:
                for channel in channels:
                    channel.channel_type = _PACKETS


def _columns(channel: air.Channel) -> int:
    is_spread = "broadcast_shape" in channel.attributes and channel.channel_type != _PACKETS
    return channel.receivers[0] if is_spread and channel.receivers else 1
