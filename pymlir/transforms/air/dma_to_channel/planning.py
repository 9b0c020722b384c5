"""Deciding how far the outer half of a DMA can be hoisted, and what keeps it in order there."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product
from operator import mul
from typing import NamedTuple

from pymlir.analysis.forms import Form
from pymlir.analysis.integers import counter_of
from pymlir.dialects import affine, air, scf
from pymlir.ir import AffineMap, IntegerSet, Operation, Value
from pymlir.ir.diagnostics import emit
from pymlir.ods import is_effect_free
from pymlir.transforms import indices as ix
from pymlir.transforms.air.hazards import Hazards, passed
from pymlir.transforms.air.promises import Promises
from pymlir.transforms.air.tokens import token_of
from pymlir.transforms.air.windows import element_count, padding

_BRANCHES = scf.If, scf.IndexSwitch, affine.If
_GRIDS = air.Herd, air.Segment, scf.Parallel, scf.Forall


class Plan(NamedTuple):
    dma: air.DmaMemcpyNd
    outer: str
    """The side whose half is hoisted: "src" or "dst"."""
    path: Sequence[Operation]
    """The ops that it is hoisted out of, outermost first."""
    inputs: set[Operation]
    """The ops inside those that compute where it is, and when."""
    shape: Sequence[int]
    indices: Sequence[Value]
    first_receiver: Sequence[int] | None
    """For a broadcast, which reaches `shape` PEs from this one on."""
    has_handshake: bool
    """Whether the outer half must run just when the DMA would have."""


def control_of(op: Operation) -> Sequence[Value]:
    """The operands that decide which of an op's regions run, and how often."""
    if isinstance(op, air.Hierarchy):
        return op.sizes
    if isinstance(op, scf.For | scf.Parallel | affine.For):
        return op.operands[: len(op.operands) - len(op.inits)]
    return () if isinstance(op, air.Execute) else op.operands


def _inputs(values: Sequence[Value], path: Sequence[Operation]) -> set[Operation] | None:
    """The ops within `path` that compute these values; None unless they can run outside it."""
    kinds = (*_BRANCHES, *_GRIDS, scf.For, affine.For, air.Execute)
    if not all(isinstance(op, kinds) for op in path):
        return None
    pending, found = [*values, *[each for op in path for each in control_of(op)]], set[Operation]()
    while pending:
        value = pending.pop()
        op = value.op
        if not path[0].contains(value) or op in found or counter_of(value) is not None:
            continue
        if op is None and (source := passed(value)) is not None:
            pending.append(source)
            continue
        if op is None or not is_effect_free(op):
            return None
        found.add(op)
        pending += [*control_of(op)] if isinstance(op, air.Execute) else op.operands
        pending += [each for region in op.regions for each in region.captured_values()]
    return found


class Planner:
    def __init__(self, module: Operation) -> None:
        self.hazards = Hazards(module)
        self._accesses = cache(self.hazards.accesses)
        self.promises = Promises(module, self.hazards)

    def plan(self, dma: air.DmaMemcpyNd) -> Plan | None:
        """None if it has to stay a DMA."""
        outer, inner = sorted(dma.sides, key=lambda side: _space(dma, side))
        levels = _levels_below_home(dma, _space(dma, outer), _space(dma, inner))
        is_remote = dma.src_rank is not None or dma.dst_rank is not None
        if not levels or is_remote or _uses_lanes(dma) or not self._counts_agree(dma):
            return None
        window, around = dma.window(outer), list(dma.ancestors())
        entries = [window.memref, *window.offsets, *window.sizes, *window.strides]
        for level in reversed(levels):
            path = around[around.index(level) :: -1]
            inputs = _inputs([each for each in entries if isinstance(each, Value)], path)
            if inputs is not None:
                receivers = self._receivers(dma, levels[0]) if outer == "src" else None
                shape, indices = self._queues(levels[0], path)
                return Plan(
                    dma,
                    outer,
                    path,
                    inputs,
                    [len(each) for each in receivers] if receivers else shape,
                    indices,
                    [each.start for each in receivers] if receivers else None,
                    self._has_hazard(dma, outer == "dst", level),
                )
        return None

    def _counts_agree(self, dma: air.DmaMemcpyNd) -> bool:
        """A DMA copies the smaller count, whereas a channel would keep the rest for later."""
        if None not in [element_count(dma, side) for side in dma.sides]:
            return True
        counts = []
        for side in dma.sides:
            window, pads = dma.window(side), padding(dma) * (side == "src")
            sizes = window.sizes or ix.integers(getattr(window.memref.type, "shape", [None]))
            if sizes is None:
                return False
            forms = [self.hazards.integers.exact(size) for size in sizes]
            padded = [size + sum(pad) for size, pad in zip(forms, pads, strict=False)] or forms
            counts.append(reduce(mul, padded, Form(1)))
        return bool(counts[0] == counts[1])

    def _sizes(self, grid: Operation) -> list[int] | None:
        """Those of a level or a parallel loop that counts from 0 by 1."""
        assert isinstance(grid, air.Hierarchy | scf.Parallel)
        counters = grid.counters()
        entries = [each for counter in counters for each in counter[1:4]]
        forms = [self.hazards.integers.exact(each) for each in entries if each is not None]
        known = ix.integers([None if form.terms else form.constant for form in forms])
        is_plain = known is not None and not any(known[0::3]) and set(known[2::3]) <= {1}
        return known[1::3] if known and is_plain and min(known[1::3]) > 0 else None

    def _queues(
        self, level: Operation, path: Sequence[Operation]
    ) -> tuple[Sequence[int], Sequence[Value]]:
        """A queue for each PE, or in a segment for each iteration of a parallel loop; else one."""
        loops = [op for op in path if isinstance(op, scf.Parallel)]
        grid = level if isinstance(level, air.Herd) else loops[-1] if loops else None
        sizes = None if grid is None else self._sizes(grid)
        return (sizes, grid.regions[0].arguments[: len(sizes)]) if grid and sizes else ((), ())

    def _receivers(self, dma: air.DmaMemcpyNd, herd: Operation) -> list[range] | None:
        """The block of PEs that `broadcast_set` says all want the same elements."""
        if "broadcast_pattern" in dma.attributes and "broadcast_set" not in dma.attributes:
            cause = "broadcast_pattern is ignored: only a broadcast_set under an affine.if counts"
            emit("warning", cause, dma.site)
        wanted, sizes = dma.attributes.get("broadcast_set"), self._sizes(herd)
        if not (isinstance(wanted, IntegerSet) and isinstance(herd, air.Herd) and sizes):
            return None
        if wanted.num_inputs != len(sizes):
            return None
        points = [point for point in product(*map(range, sizes)) if _holds(wanted, point)]
        box = [range(min(axis), max(axis) + 1) for axis in zip(*points, strict=True)]
        return box if points and points == list(product(*box)) else None

    def _has_hazard(self, dma: air.DmaMemcpyNd, is_write: bool, level: Operation) -> bool:
        """A hoisted read may happen early, and a hoisted write late. Whether that could be told."""
        accesses = self._accesses(level)
        own = next(each for each in accesses if each.op is dma and each.writes is is_write)
        is_synced = any(level.walk(air.ChannelEnd))
        pairs = [(own, other) if is_write else (other, own) for other in accesses]
        rivals = [pair for pair in pairs if self.hazards.may_follow(*pair, level, is_synced)]
        for op in level.block or () if is_synced else ():
            is_beside = token_of(op if op.is_before(level) else level) is not None
            if op is not level and is_beside and any(op.walk(air.ChannelEnd)):
                rivals += [(own, a) for a in self._accesses(op) if self.hazards.conflict(own, a)]
        return not self.promises.keep_apart(rivals)


def _space(dma: air.DmaMemcpyNd, side: str) -> int:
    return air.memory_space(getattr(dma, side).type)


def _levels_below_home(dma: Operation, outer: int, inner: int) -> list[Operation]:
    """Those around a DMA that do not own its outer memory, innermost first."""
    kinds = (air.Herd, air.Segment) if outer == air.GLOBAL else (air.Herd,)
    levels: list[Operation] = []
    for level in [op for op in dma.ancestors() if isinstance(op, air.Hierarchy)]:
        if not isinstance(level, kinds):
            break
        levels.append(level)
    # Outside herds a private buffer stands for every PE's copy, which one get cannot fill.
    is_one_buffer = inner != air.PRIVATE or (levels and isinstance(levels[0], air.Herd))
    return levels if outer != inner and is_one_buffer else []


def _uses_lanes(dma: Operation) -> bool:
    """Then only a kernel can run the program, and a kernel cannot run every channel."""
    levels = [op for op in dma.ancestors() if isinstance(op, air.Hierarchy)]
    return any(op.dialect_name == "gpu" for op in levels[-1].walk())


def _holds(condition: IntegerSet, point: Sequence[int]) -> bool:
    values = AffineMap(condition.num_dims, condition.num_symbols, condition.constraints).evaluate(
        point
    )
    pairs = zip(values or (), condition.is_equality, strict=False)
    return values is not None and all(n == 0 if is_equality else n >= 0 for n, is_equality in pairs)
