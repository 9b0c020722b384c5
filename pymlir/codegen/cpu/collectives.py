"""Shuffles and reductions, as exchanges through memory between two barriers."""

from __future__ import annotations

from collections.abc import Callable

from pymlir.codegen.cpu.barriers import wave_barrier
from pymlir.codegen.cpu.group import Group
from pymlir.dialects import arith, gpu, memref, scf
from pymlir.dialects.vector.combining import Combine, combiner, neutral
from pymlir.ir import (
    Operation,
    Value,
    before,
    clone_region,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import splice
from pymlir.transforms.indices import Index

Collective = gpu.Shuffle | gpu.Rotate | gpu.SubgroupBroadcast | gpu.SubgroupReduce | gpu.AllReduce


def lower_collectives(group: Group) -> None:
    for op in group.ops():
        if isinstance(op, Collective):
            with before(op):
                op.replace_with(_Exchange(group, op).results())


class _Exchange:
    """One op's traffic. Each work-item has a slot, and whole waves have room."""

    def __init__(self, group: Group, op: Collective) -> None:
        self.group, self.op, self.value = group, op, op.operands[0]
        with group.prologue():
            self.size = ix.multiply(ix.divide_up(group.items, group.wave_size), group.wave_size)
        self.item = group.linear_id()
        self.lane = arith.RemUI(self.item, ix.value(group.wave_size))
        wave = arith.DivUI(self.item, ix.value(group.wave_size))
        self.first = ix.value(ix.multiply(wave, group.wave_size))
        self.barrier: Callable[[], object] = (
            gpu.Barrier if isinstance(op, gpu.AllReduce) else wave_barrier
        )

    def results(self) -> list[Value]:
        op = self.op
        if isinstance(op, gpu.Shuffle):
            offset, width = map(ix.as_index, op.operands[1:])
            move: dict[str, Combine] = {"xor": arith.XOrI, "down": arith.AddI, "up": arith.SubI}
            return self._from_lane(
                move[op.mode](self.lane, offset) if op.mode in move else offset, width
            )
        if isinstance(op, gpu.Rotate):
            width = ix.value(op.width)
            source: Value = arith.RemUI(arith.AddI(self.lane, ix.value(op.offset)), width)
            return [self._from_lane(source, width)[0], arith.CmpI("ult", self.lane, width)]
        if isinstance(op, gpu.SubgroupBroadcast):
            if len(op.operands) > 1:
                source = ix.as_index(op.operands[1])
            else:
                source = self._reduce(self.lane, "minui", self.first, self.group.wave_size)
            return self._from_lane(source, ix.value(self.group.wave_size))[:1]
        if isinstance(op, gpu.AllReduce):
            if op.kind is None:
                return [self._reduce_by_region(op)]
            return [self._reduce(self.value, op.kind, 0, self.group.items)]
        size, stride = op.cluster_size or self.group.wave_size, op.cluster_stride
        if size * stride > self.group.wave_size:
            raise op.error(f"has clusters that exceed the wave size, {self.group.wave_size}")
        start = self.first
        if op.cluster_size is not None:
            start = arith.AddI(start, arith.AndI(self.lane, ix.value(~((size - 1) * stride))))
        return [self._reduce(self.value, op.kind, start, size, stride)]

    def _publish(self, value: Value) -> Value:
        slots = self.group.array(self.size, value.type)
        memref.Store(value, slots, [self.item])
        self.barrier()
        return slots

    def _from_lane(self, source: Value, width: Value) -> list[Value]:
        valid = arith.CmpI("ult", source, arith.MinUI(width, ix.value(self.group.wave_size)))
        slot = arith.AddI(self.first, arith.Select(valid, source, self.lane))
        received = memref.Load(self._publish(self.value), [slot])
        self.barrier()
        return [received, valid]

    def _reduce(
        self, value: Value, kind: str, start: Index, count: Index, stride: int = 1
    ) -> Value:
        combine = combiner(kind)
        slots = self._publish(value)
        # The slots of work-items that take no part hold the neutral value.
        with self.group.prologue():
            nothing = arith.Constant(neutral(kind, value.type), value.type)
            with scf.loop(0, self.size) as slot:
                memref.Store(nothing, slots, [slot])

        def step(member: Value, total: Value) -> list[Value]:
            return [
                combine(total, memref.Load(slots, [ix.value(ix.dot([member], [stride], start))]))
            ]

        (total,) = scf.for_(0, count, 1, [nothing], step)
        self.barrier()
        memref.Store(nothing, slots, [self.item])
        return total

    def _reduce_by_region(self, op: Operation) -> Value:
        slots = self._publish(self.value)

        def step(member: Value, total: Value) -> list[Value]:
            operands = total, memref.Load(slots, [member])
            return list(splice(clone_region(op.regions[0]), operands, [total.type]))

        (total,) = scf.for_(1, self.group.items, 1, [memref.Load(slots, [ix.value(0)])], step)
        self.barrier()
        return total
