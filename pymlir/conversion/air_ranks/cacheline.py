"""MLIR-AIR's cache-line message: a wave writes 128 bytes to a peer, the last word a flag."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.dialects import air, arith, gpu, memref, scf
from pymlir.ir import MemRefType, MLIRError, Operation, Value, before, constant_int, i32, index
from pymlir.ods import LoopOp
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix

_WORDS = 32
_LINE = MemRefType([_WORDS], i32, None, air.SymmetricHeap())


class _Message(NamedTuple):
    put: air.ChannelPut
    get: air.ChannelGet
    sender: int
    receiver: int
    bases: Value


class AirGpuChannelToCacheline(Pass, name="air-gpu-channel-to-cacheline"):
    """Turn a `gpu_symmetric_heap` channel between two herds into stores and a spin loop."""

    wave_size: int = option(default=64, help="the lanes of a PE")
    leave_others: bool = option(default=False, help="skip a channel that is no such message")

    def run(self, root: Operation) -> None:
        ends = list(root.walk(air.ChannelEnd))
        for channel in root.walk(air.Channel):
            if channel.channel_type != "gpu_symmetric_heap":
                continue
            try:
                message = _match(
                    channel, [each for each in ends if each.chan_name == channel.sym_name]
                )
            except MLIRError:
                if self.leave_others:
                    continue
                raise
            if self.wave_size < _WORDS:
                raise message.put.error(f"needs a wave of {_WORDS} lanes or more")
            with before(message.put):
                _send(message)
            with before(message.get):
                _await(message.get.dst, self.wave_size)
            for end in (message.put, message.get):
                with before(end):
                    joined = air.WaitAll(
                        dependencies=end.dependencies, result_types=end.result_types
                    )
                end.replace_with(joined.results)
            channel.erase()


def _match(channel: air.Channel, ends: list[air.ChannelEnd]) -> _Message:
    puts = [each for each in ends if isinstance(each, air.ChannelPut)]
    gets = [each for each in ends if isinstance(each, air.ChannelGet)]
    if len(puts) != 1 or len(gets) != 1:
        raise channel.error(f"needs one put and one get, not {len(puts)} and {len(gets)}")
    for end in ends:
        window = end.window(end.sides[0]).simplified()
        if end.enclosing(air.Herd) is None:
            raise end.error("must be inside an air.herd")
        if window.memref.type is not _LINE or window.sizes or end.pad_before is not None:
            raise end.error(f"must move the whole of a '{_LINE}'")
        if any(isinstance(each, LoopOp) for each in end.ancestors()):
            raise end.error("cannot be in a loop: nothing clears the flag")
    (put,), (get,) = puts, gets
    if _origin(put.src) is not _origin(get.dst):
        raise get.error("must receive into the symmetric buffer that the put sends")
    herd = put.enclosing(air.Herd)
    assert herd is not None
    tables = [each for each in herd.inner_arguments if _is_table(each)]
    if len(tables) != 1:
        raise herd.error("needs one argument with the heaps' bases, a symmetric memref of indices")
    return _Message(put, get, _rank_of(put), _rank_of(get), tables[0])


def _origin(value: Value) -> Value:
    """What the hierarchy's arguments stand for."""
    level = value.block.parent_op if value.op is None and value.block else None
    if isinstance(level, air.Hierarchy) and value in level.inner_arguments:
        return _origin(level.arguments[value.number - 2 * len(level.sizes)])
    return value


def _is_table(value: Value) -> bool:
    type = value.type
    is_symmetric = isinstance(type, MemRefType) and type.memory_space is _LINE.memory_space
    return is_symmetric and isinstance(type, MemRefType) and (type.rank, type.element) == (1, index)


def _rank_of(end: air.ChannelEnd) -> int:
    rank = end.enclosing(air.Rank)
    for inner in (end, *end.ancestors()) if rank is not None and len(rank.ids) == 1 else ():
        branch = inner.parent_op
        if (
            rank is not None
            and isinstance(branch, scf.If)
            and inner.parent_region is branch.then_region
        ):
            test = _origin(branch.condition)
            if isinstance(test, arith.CmpI) and test.predicate == "eq":
                for id, other in (test.operands, test.operands[::-1]):
                    number = constant_int(_origin(other))
                    if _origin(id) is rank.ids[0] and number is not None:
                        return number
    raise end.error("must be under an scf.if that compares the rank's id with a constant")


def _send(message: _Message) -> None:
    line = message.put.src
    peer = air.Translate(line, ix.value(message.sender), ix.value(message.receiver), message.bases)
    lane = gpu.LaneId()
    with scf.when(ix.compare("ult", lane, _WORDS)):
        payload = memref.Load(line, [lane])
        is_flag = ix.compare("eq", lane, _WORDS - 1)
        memref.Store(arith.Select(is_flag, arith.Constant(1, i32), payload), peer, [lane])


def _await(line: Value, wave_size: int) -> None:
    zero, one, last, width = [arith.Constant(n, i32) for n in (0, 1, _WORDS - 1, wave_size)]
    lane = gpu.LaneId()
    has_word = ix.compare("ult", lane, _WORDS)

    def is_pending() -> Value:
        (own,) = scf.if_(
            has_word, lambda: [memref.AtomicRMW("addi", zero, line, [lane])], lambda: [zero]
        )
        return arith.CmpI("ne", gpu.Shuffle(own, last, width, "idx").output, one)

    scf.while_((), is_pending, lambda: ())
