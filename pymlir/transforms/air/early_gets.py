"""MLIR-AIR's programs write a get before the level that feeds it, and count on `air-dependency`."""

from __future__ import annotations

from collections import defaultdict

from pymlir.dialects import air
from pymlir.ir import Operation
from pymlir.transforms.air.tokens import token_of


def early_gets(root: Operation) -> dict[air.ChannelGet, Operation]:
    """Those that are sure to deadlock, each with the synchronous op that holds up its puts."""
    puts: dict[str, list[Operation]] = defaultdict(list)
    for put in root.walk(air.ChannelPut):
        puts[put.chan_name].append(put)
    found = {}
    for get in root.walk(air.ChannelGet):
        for waiter in (get, *get.ancestors()):
            if token_of(waiter) is not None:
                break
            if _holds_up(waiter, puts[get.chan_name]):
                found[get] = waiter
    return found


def _holds_up(waiter: Operation, puts: list[Operation]) -> bool:
    """Within one level's own code, a get before its put is the program's mistake."""
    feeders = []
    for put in puts:
        feeder = next((op for op in (put, *put.ancestors()) if op.block is waiter.block), None)
        if feeder is None or feeder is waiter or feeder.is_before(waiter):
            return False
        feeders.append(feeder)
    return bool(puts) and any(any(op.walk(air.Hierarchy)) for op in (waiter, *feeders))


def is_needed_by(op: Operation, channel: str, root: Operation) -> bool:
    """Whether nothing can be put to `channel` until `op` has started."""
    wanted = [channel]
    for name in wanted:
        puts = [put for put in root.walk(air.ChannelPut) if put.chan_name == name]
        if puts and all(put is op or op.contains(put) for put in puts):
            return True
        level = puts[0].enclosing(air.Hierarchy) if puts else None
        if level is not None and all(map(level.contains, puts)):
            ends = list(level.walk(air.ChannelEnd))
            first = ends[: ends.index(puts[0])]
            got = [end.chan_name for end in first if isinstance(end, air.ChannelGet)]
            wanted += [each for each in dict.fromkeys(got) if each not in wanted]
    return False
