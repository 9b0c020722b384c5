"""Subgroup ops at the program's wave size, from one primitive: reading a word of another lane."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, Protocol

from pymlir.chips import PORTABLE
from pymlir.dialects import arith, cf, gpu, llvm, math, scf, vector
from pymlir.dialects.vector.combining import Combine, combiner, neutral
from pymlir.ir import (
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Type,
    Value,
    VectorType,
    at_end,
    before,
    constant_int,
    element_type,
    i1,
    i32,
    i64,
    index,
)
from pymlir.ir.cloning import clone_region
from pymlir.transforms.gpu.reconverge_subgroups import PARTIAL

MAX_THREADS = PORTABLE.max_items


class Hardware(Protocol):
    """What a target offers. Lanes are counted within the program's wave."""

    native_wave: int

    def read_lane(self, wave: Wave, word: Value, source: Value, width: Value) -> Value:
        """The 32-bit `word` of lane `source`. The first `width` lanes all take part."""

    def read_opposite(self, word: Value, mask: int) -> Value | None:
        """The `word` of lane `lane ^ mask`, if that is cheaper than `read_lane`. All take part."""

    def active_lanes(self, wave: Wave) -> Value | None:
        """An `i64` with a bit for each lane that runs this op; None if the target cannot tell."""

    def workgroup_slot(self, type: Type, count: int, position: Value) -> Value:
        """A pointer into `count` values of work-group memory that are kept for exchanges."""


def word(number: int) -> Value:
    return arith.Constant(number, i32)


class Wave:
    """Builds, at the insertion point, what a work-item knows of its wave. Numbers are `i32`."""

    def __init__(self, op: Operation, size: int, hardware: Hardware) -> None:
        self.op, self.size, self.hardware = op, size, hardware
        kernel = op.enclosing(gpu.Func)
        self.block_size = kernel.known_block_size if kernel else None

    @property
    def most_threads(self) -> int:
        return prod(self.block_size) if self.block_size else MAX_THREADS

    def thread(self) -> Value:
        """The work-item's number in its work-group."""
        number: Value = gpu.ThreadId("x")
        if not self.block_size or self.most_threads != self.block_size[0]:
            row = arith.AddI(gpu.ThreadId("y"), arith.MulI(gpu.ThreadId("z"), gpu.BlockDim("y")))
            number = arith.AddI(number, arith.MulI(row, gpu.BlockDim("x")))
        return arith.IndexCastUI(number, type=i32)

    def threads(self) -> Value:
        if self.block_size:
            return word(self.most_threads)
        x, y, z = [gpu.BlockDim(axis) for axis in "xyz"]
        return arith.IndexCastUI(arith.MulI(arith.MulI(x, y), z), type=i32)

    def lane(self) -> Value:
        return arith.RemUI(self.thread(), word(self.size))

    def number(self) -> Value:
        return arith.DivUI(self.thread(), word(self.size))

    def count(self) -> Value:
        return arith.DivUI(arith.AddI(self.threads(), word(self.size - 1)), word(self.size))

    @property
    def is_full(self) -> bool:
        """Whether every wave is known to have all its lanes."""
        return self.block_size is not None and self.most_threads % self.size == 0

    def lanes_present(self) -> Value:
        if self.is_full:
            return word(self.size)
        left = arith.SubI(self.threads(), arith.MulI(self.number(), word(self.size)))
        return arith.MinUI(left, word(self.size))

    def read(self, value: Value, source: Value, width: Value) -> Value:
        """A number or vector, as the lane `source` has it."""
        return self.move(value, lambda part: self.hardware.read_lane(self, part, source, width))

    def read_opposite(self, value: Value, mask: int) -> Value:
        """As the lane `lane ^ mask` has it, in a full wave."""

        def read(part: Value) -> Value:
            return self.hardware.read_opposite(part, mask) or self.hardware.read_lane(
                self, part, arith.XOrI(self.lane(), word(mask)), word(self.size)
            )

        return self.move(value, read)

    def move(self, value: Value, move_word: Callable[[Value], Value]) -> Value:
        if self.size == 1:
            return value
        if self.size > 64 or self.size & (self.size - 1):
            raise self.op.error(
                f"needs a wave size that is a power of two up to 64, not {self.size}"
            )
        type, element = value.type, element_type(value.type)
        if isinstance(type, IndexType):
            wide = self.move(arith.IndexCast(value, type=i64), move_word)
            return arith.IndexCast(wide, type=index)
        is_flat = not isinstance(type, VectorType) or type.rank == 1
        if not is_flat or not isinstance(element, IntegerType | FloatType):
            raise self.op.error(f"cannot move a '{type}' between lanes")
        bits = IntegerType(element.width * (type.shape[0] if isinstance(type, VectorType) else 1))
        count = -(-bits.width // 32)
        padded, words = IntegerType(32 * count), VectorType([count], i32)
        packed = _cast(
            llvm.Bitcast, _cast(llvm.ZExt, _cast(llvm.Bitcast, value, bits), padded), words
        )
        parts = [vector.Extract.at(packed, number) for number in range(count)]
        moved = [move_word(part) for part in parts]
        whole = llvm.Bitcast(vector.FromElements(moved, type=words), type=padded)
        return _cast(llvm.Bitcast, _cast(llvm.Trunc, whole, bits), type)

    def reduce(self, value: Value, combine: Combine, size: int, stride: int = 1) -> Value:
        """Combine over clusters of `size` lanes that lie `stride` apart."""
        distances = [stride << step for step in range(size.bit_length() - 1)]
        if self.is_full:
            for distance in distances:
                # The lanes of each half agree already, so a mirror serves, and is one DPP move.
                mask = 7 if (distance, stride) == (4, 1) else distance
                value = combine(value, self.read_opposite(value, mask))
            return value
        lane, present = self.lane(), self.lanes_present()
        for distance in distances:
            partner = arith.XOrI(lane, word(distance))
            exists = arith.CmpI("ult", partner, present)
            other = self.read(value, arith.Select(exists, partner, lane), present)
            value = arith.Select(exists, combine(value, other), value)
        # With lanes missing, only a cluster's first lane has seen all the others.
        return self.read(value, arith.AndI(lane, word(~((size - 1) * stride))), present)


def _cast(kind: Any, value: Value, type: Type) -> Value:
    cast: Value = value if value.type is type else kind(value, type=type)
    return cast


def _query(op: gpu.SubgroupQuery, wave: Wave) -> list[Value]:
    if isinstance(op, gpu.SubgroupSize):
        return [arith.Constant(wave.size, index)]
    build = {gpu.LaneId: wave.lane, gpu.SubgroupId: wave.number, gpu.NumSubgroups: wave.count}
    return [arith.IndexCastUI(build[type(op)](), type=index)]


def _read_within(wave: Wave, value: Value, source: Value, width: Value) -> list[Value]:
    """The value of lane `source`, and whether it and this lane are within `width`."""
    lane, known = wave.lane(), constant_int(width)
    if known is not None and wave.is_full:
        width = word(min(known % 2**32, wave.size))
    else:
        width = arith.MinUI(width, wave.lanes_present())
    valid = arith.CmpI("ult", arith.MaxUI(source, lane), width)
    moved = wave.read(value, arith.Select(valid, source, lane), width)
    return [arith.Select(valid, moved, value), valid]


def _shuffle(op: gpu.Shuffle, wave: Wave) -> list[Value]:
    mask, width = constant_int(op.offset), constant_int(op.width)
    is_whole = wave.is_full and PARTIAL not in op.attributes and (width or 0) >= wave.size
    if op.mode == "xor" and is_whole and mask is not None and 0 < mask < wave.size:
        return [wave.read_opposite(op.value, mask), arith.Constant(1, i1)]
    move = {"xor": arith.XOrI, "down": arith.AddI, "up": arith.SubI}.get(op.mode)
    return _read_within(
        wave, op.value, move(wave.lane(), op.offset) if move else op.offset, op.width
    )


def _rotate(op: gpu.Rotate, wave: Wave) -> list[Value]:
    source = arith.RemUI(arith.AddI(wave.lane(), word(op.offset)), word(op.width))
    return _read_within(wave, op.value, source, word(op.width))


def _broadcast(op: gpu.SubgroupBroadcast, wave: Wave) -> list[Value]:
    lane = op.lane
    if lane is None:  # Among branches, since gpu-reconverge-subgroups names the lane elsewhere.
        lane = arith.TruncI(math.CtTz(_active_lanes(wave)), type=i32)
    return [wave.read(op.source, lane, wave.lanes_present())]


def _active_lanes(wave: Wave) -> Value:
    if (active := wave.hardware.active_lanes(wave)) is None:
        raise wave.op.error("may be reached by only some lanes, which this target allows in scf")
    return active


def _reduce_active(op: gpu.SubgroupReduce, wave: Wave, size: int) -> Value:
    """One lane at a time, among those that are here."""
    combine, active = combiner(op.kind), _active_lanes(wave)
    lane = wave.lane()
    first = arith.AndI(lane, word(~((size - 1) * op.cluster_stride)))

    def step(member: Value, total: Value) -> list[Value]:
        source = arith.AddI(first, arith.MulI(member, word(op.cluster_stride)))
        is_here = arith.TruncI(arith.ShRUI(active, arith.ExtUI(source, type=i64)), type=i1)
        other = wave.read(op.value, arith.Select(is_here, source, lane), wave.lanes_present())
        return [arith.Select(is_here, combine(total, other), total)]

    start = arith.Constant(neutral(op.kind, op.type), op.type)
    return scf.for_(word(0), word(size), word(1), [start], step)[0]


def _subgroup_reduce(op: gpu.SubgroupReduce, wave: Wave) -> list[Value]:
    size = op.cluster_size or wave.size
    if size * op.cluster_stride > wave.size:
        raise op.error(f"has clusters that do not fit a wave of {wave.size} lanes")
    if PARTIAL in op.attributes:
        return [_reduce_active(op, wave, size)]
    return [wave.reduce(op.value, combiner(op.kind), size, op.cluster_stride)]


def _run_body(op: gpu.AllReduce, first: Value, second: Value) -> Value:
    body = clone_region(op.body)
    for end in [block.terminator for block in body.blocks]:
        if isinstance(end, gpu.Yield):
            with before(end):
                end.replace_with(scf.Yield(end.values).results)
    scope = scf.ExecuteRegion(result_types=[op.type])
    with at_end(scope.regions[0].add_block()):
        cf.Br(body.entry, [first, second])
    scope.regions[0].take_blocks(body)
    return scope.results[0]


def _all_reduce(op: gpu.AllReduce, program_wave: Wave) -> list[Value]:
    """Each of the hardware's waves reduces, and then every work-item combines what they found."""
    hardware = program_wave.hardware
    wave = Wave(op, hardware.native_wave, hardware)
    combine = combiner(op.kind) if op.kind else partial(_run_body, op)
    slot = partial(hardware.workgroup_slot, op.type, MAX_THREADS // wave.size)
    share = wave.reduce(op.value, combine, wave.size)
    with scf.when(arith.CmpI("eq", wave.lane(), word(0))):
        llvm.Store(share, slot(wave.number()))
    gpu.Barrier()

    def add(number: Value, total: Value) -> list[Value]:
        return [combine(total, llvm.Load(slot(number), type=op.type))]

    total = scf.for_(1, wave.count(), 1, [llvm.Load(slot(word(0)), type=op.type)], add)
    gpu.Barrier()
    return list(total)


EXPANSIONS: dict[type[Operation], Callable[[Any, Wave], list[Value]]] = {
    gpu.SubgroupQuery: _query,
    gpu.Shuffle: _shuffle,
    gpu.Rotate: _rotate,
    gpu.SubgroupBroadcast: _broadcast,
    gpu.SubgroupReduce: _subgroup_reduce,
    gpu.AllReduce: _all_reduce,
}
EXCHANGES = (gpu.Shuffle, gpu.Rotate, gpu.SubgroupBroadcast, gpu.SubgroupReduce)
"""The ops that move values between the lanes of the program's wave."""
