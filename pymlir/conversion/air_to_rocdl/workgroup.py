"""The work-items of a work-group, and which PE of a herd each one is."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import zip_longest
from math import prod

from pymlir.analysis.memory import own_accesses, root_of
from pymlir.chips import PORTABLE
from pymlir.conversion.air_to_rocdl.lane_stores import ONE_THREAD_ADVICE
from pymlir.conversion.air_to_rocdl.lanes import asks_for_lane
from pymlir.dialects import air, gpu, scf
from pymlir.ir import IntegerAttr, Operation, at_start, before, i32
from pymlir.transforms import indices as ix
from pymlir.transforms.air.windows import element_count
from pymlir.transforms.core.inlining import move_here
from pymlir.transforms.indices import Index

MAX_ITEMS = PORTABLE.max_items
USUAL_ITEMS = 256
"""How many work-items a launch gets where no herd says."""
_ELEMENTS_PER_COPIER = 4


class WorkGroup:
    """Sizes a kernel's work-group: `waves` of `lanes` work-items each, along x."""

    def __init__(self, kernel: gpu.Launch, wave_size: int, lanes: int = 0) -> None:
        """With `lanes`, a PE has that many, though the kernel does not ask for them."""
        self.kernel = kernel
        self.herds = list(kernel.walk(air.Herd))
        self.lanes = lanes or (wave_size if any(map(asks_for_lane, kernel.walk())) else 1)
        self.box = self._bounding_box()
        """Where a PE must be the same wave in every herd: the shape that the waves form."""
        self.waves = prod(self.box) if self.box else self._count_waves()
        self.size = self.waves * self.lanes
        kernel.set_attribute(gpu.WAVE_SIZE, IntegerAttr(wave_size, i32))
        with before(kernel):
            kernel.block_x = ix.value(self.size)
        with at_start(kernel.body.entry, kernel.site):
            self.thread: Index = kernel.thread_ids[0] if self.size > 1 else 0
            self.lane, self.wave = ix.digits(self.thread, [self.lanes, self.waves])

    def _bounding_box(self) -> list[int]:
        asks: list[Operation] = [op for op in self.kernel.walk() if isinstance(op, _AXIS_QUERIES)]
        keepers = asks or [herd for herd in self.herds if _keeps_private_data(herd)]
        if not keepers or not self.herds:
            return []
        shapes = [ix.integers(herd.sizes) for herd in self.herds]
        box = [max(1, *sizes) for sizes in zip_longest(*filter(None, shapes), fillvalue=1)]
        reason = "needs each PE to be a wave of its own, as it "
        reason += "asks for a thread id or size" if asks else "writes an outer private buffer"
        if None in shapes:
            raise keepers[0].error(f"{reason}, so herds must have constant sizes")
        if (items := prod(box) * self.lanes) > MAX_ITEMS:
            limit = f"that takes {items} work-items, and a work-group has at most {MAX_ITEMS}"
            error = keepers[0].error(f"{reason}; {limit}")
            raise error.note(ONE_THREAD_ADVICE) if prod(box) <= MAX_ITEMS else error
        return box

    def _count_waves(self) -> int:
        usual = max(1, USUAL_ITEMS // self.lanes)
        if self.herds:
            shapes = [ix.integers(herd.sizes) for herd in self.herds]
            most = max(usual if shape is None else prod(shape) for shape in shapes)
            return max(1, min(most, MAX_ITEMS // self.lanes))
        counts = [element_count(dma, "dst") for dma in self.kernel.walk(air.DmaMemcpyNd)]
        wanted = [usual if count is None else count // _ELEMENTS_PER_COPIER for count in counts]
        return 1 if self.lanes > 1 else min(usual, 1 << max([1, *wanted]).bit_length() - 1)

    def team(self, op: Operation) -> tuple[Index, int]:
        """This work-item's number among those that run `op` together, and how many they are."""
        return (self.lane, self.lanes) if op.enclosing(air.Herd) else (self.thread, self.size)

    def lower_queries(self) -> None:
        """Answer as if the work-group were (PEs along x * lanes, PEs along y, PEs along z)."""
        box = [*(self.box or [self.waves]), 1, 1]
        shape = [box[0] * self.lanes, box[1], prod(box[2:])]
        answers: dict[type, Index] = {gpu.LaneId: self.lane, gpu.SubgroupId: self.wave}
        answers |= {gpu.NumSubgroups: self.waves, gpu.SubgroupSize: self.lanes}
        for op in self.kernel.walk():
            with before(op):
                if isinstance(op, _AXIS_QUERIES):
                    answer: Index = shape[op.axis]
                    if not isinstance(op, gpu.BlockDim):
                        start = ix.multiply(self.kernel.block_ids[op.axis], answer)
                        answer = ix.digits(self.thread, shape)[op.axis]
                        answer = ix.add(start, answer) if isinstance(op, gpu.GlobalId) else answer
                    op.replace_with(ix.value(answer))
                elif type(op) in answers:
                    op.replace_with(ix.value(answers[type(op)]))

    def lower_herd(self, herd: air.Herd) -> bool:
        """Replace `herd` by its body, on its waves. Gives whether some waves stay out of it."""
        with before(herd), ExitStack() as nest:
            sizes = [ix.trip_count(0, size, 1) for size in herd.sizes]
            if self.box:
                point = ix.digits(self.wave, self.box)
                limits = zip(point, [*sizes, *[1] * len(self.box)], self.box, strict=False)
                inside = [ix.compare("slt", at, size) for at, size, most in limits if size != most]
            elif isinstance(count := ix.product(sizes), int) and count <= self.waves:
                point = ix.digits(self.wave, [size or 1 for size in sizes])
                inside = [ix.compare("slt", self.wave, count)] if count < self.waves else []
            else:
                pe = nest.enter_context(scf.loop(self.wave, count, self.waves))
                point, inside = ix.digits(pe, sizes), []
            if inside:
                nest.enter_context(scf.when(ix.all_of(inside)))
            move_here(herd.body.entry, point)
        herd.erase()
        return bool(inside)

    def takes_turns(self, herd: air.Herd) -> bool:
        """Whether a wave may have to run several of the herd's PEs, one after another."""
        shape = ix.integers(herd.sizes)
        return shape is None or prod(shape) > self.waves


_AXIS_QUERIES = gpu.ThreadId, gpu.BlockDim, gpu.GlobalId


def _keeps_private_data(herd: air.Herd) -> bool:
    written = [buffer for op in herd.walk() for buffer, writes in own_accesses(op) if writes]
    return any(
        air.memory_space(buffer.type) == air.PRIVATE and not herd.contains(root_of(buffer))
        for buffer in written
        if buffer is not None
    )
