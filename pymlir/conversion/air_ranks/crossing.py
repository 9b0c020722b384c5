"""Which channels cross ranks, and which each rank has to itself."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from pymlir.analysis.integers import Integers
from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.dialects import air, func
from pymlir.ir import Operation, Symbols, Value, constant_int
from pymlir.ods import LoopOp
from pymlir.transforms.air.structure import outermost_level
from pymlir.transforms.air.traffic import channel_of


class _RankDependence(Uniformity):
    """Uniformity among ranks, in place of lanes."""

    def __init__(self, function: func.Func) -> None:
        ids = [id for rank in function.walk(air.Rank) for id in rank.ids]
        super().__init__(function, dict.fromkeys(ids, Varies.BY_LANE))

    def by_itself(self, op: Operation) -> Varies:
        is_query = isinstance(op, func.Call) and op.callee == "mgpuGetRank"
        return Varies.BY_LANE if is_query else Varies.NEVER

    def is_private(self, buffer: Value) -> bool:
        return False


def crossing_channels(function: func.Func, symbols: Symbols) -> set[str]:
    """The hierarchy must be open."""
    by_channel: dict[air.Channel, list[air.ChannelEnd]] = {}
    for end in function.walk(air.ChannelEnd):
        by_channel.setdefault(channel_of(end, symbols), []).append(end)
    dependence = _RankDependence(function)
    return {c.sym_name for c, own in by_channel.items() if _crosses(c, own, dependence)}


def _crosses(channel: air.Channel, ends: Sequence[air.ChannelEnd], ranks: Uniformity) -> bool:
    """It does not if each choice of ranks and queue that a put makes, a get makes too."""
    integers, is_declared = Integers(), channel.channel_type == "gpu_symmetric_heap"

    def differs(value: Value) -> bool:
        return not value.is_constant if is_declared else ranks[value] is not Varies.NEVER

    def branches(end: Operation) -> frozenset[Hashable]:
        return frozenset(
            (*outer.operands, outer.regions.index(inner.parent_region))
            for inner in (end, *end.ancestors())
            if (outer := inner.parent_op) and not isinstance(outer, LoopOp | air.AsyncOp)
            if any(map(differs, outer.operands))
        )

    def entry(end: air.ChannelEnd, axis: int) -> Hashable:
        column = [each.indices[axis] for each in ends if axis < len(each.indices)]
        own = end.indices[axis] if axis < len(end.indices) else None
        if own is not None and differs(own):
            return integers.exact(own)
        if channel.size[axis] > 1 and all(each.is_constant for each in column):
            return 0 if own is None else constant_int(own)
        return None

    if all(outermost_level(end) is end and any(map(differs, end.indices)) for end in ends):
        return True  # Which ranks meet is left to the run: the host can send to itself too.
    choices: dict[type, set[Hashable]] = {air.ChannelPut: set(), air.ChannelGet: set()}
    for end in ends:
        taken = branches(end)
        if isinstance(end, air.ChannelGet) and not taken and not any(map(differs, end.indices)):
            return False  # All ranks would read one queue.
        queue = [entry(end, axis) for axis in range(len(channel.size))]
        choices[type(end)].add((taken, *queue))
    return choices[air.ChannelPut] != choices[air.ChannelGet]
