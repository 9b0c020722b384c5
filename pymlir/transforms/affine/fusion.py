"""Fuses affine loop nests: producers into their consumers, and siblings that read one buffer."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import inf, prod

from pymlir.analysis.dependences import Dependences, accesses_in, is_local
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import affine, memref
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Block, IntegerAttr, MemRefType, MLIRError, Operation, Value, at_start, before
from pymlir.rewrite import option
from pymlir.transforms.affine.interchange import sink_sequential_loops
from pymlir.transforms.affine.loops import constant_trips, promote_single_iteration
from pymlir.transforms.affine.private_buffers import Box, private_box, redirect
from pymlir.transforms.affine.slices import Element, Slice, loops_around
from pymlir.transforms.loops import Reordering
from pymlir.transforms.memref.dead_buffers import erase_if_unread

__all__ = ["AffineLoopFusion", "fuse"]

_MODES = "greedy", "producer", "sibling"


def _pairs(
    source: affine.For, target: affine.For, kind: type[Element]
) -> list[tuple[Element, Element]]:
    """Each access of this kind in the source, with each load of its buffer in the target."""
    loads = list(target.walk(affine.Load))
    return [(op, load) for op in source.walk(kind) for load in loads if op.memref is load.memref]


def _are_siblings(source: affine.For, target: affine.For) -> bool:
    """Whether both only read a buffer of their block, or of the function whose body that is."""
    shared = _pairs(source, target, affine.Load)
    is_near = any(load.memref.block is target.block for _, load in shared)
    return is_near and not _pairs(source, target, affine.Store)


def _cost(loop: affine.For, singles: Collection[affine.For] = ()) -> float:
    """How many ops the nest runs; infinite if that is not known."""
    trips = 1 if loop in singles else constant_trips(loop)
    body = [_cost(op, singles) if isinstance(op, affine.For) else 1 for op in loop.body.entry]
    return inf if trips is None else trips * max(sum(body) - 1, 1) if trips else 0


def _is_cheap(slice: Slice, tolerance: float) -> bool:
    source, target = _cost(slice.source), _cost(slice.hosts[0])
    sliced = _cost(slice.source, slice.points) * prod([constant_trips(h) or 0 for h in slice.hosts])
    return tolerance == inf or target + sliced <= (source + target) * (1 + tolerance) < inf


def _between(first: Operation, last: Operation) -> list[Operation]:
    found: list[Operation] = []
    while (op := (found[-1] if found else first).next_op) is not last:
        assert op is not None
        found.append(op)
    return found


def _meeting_point(
    source: affine.For, target: affine.For, dependences: Dependences
) -> Operation | None:
    """The op before which both nests can stand: `target`, or one that it can move above."""
    ops, ours, theirs = _between(source, target), accesses_in(source), accesses_in(target)
    blockers = [n for n, op in enumerate(ops) if dependences.may_clash(ours, accesses_in(op))]
    if not blockers:
        return target
    passed = ops[blockers[0] :]
    needed = {each.op for op in target.walk() for each in op.operands}
    is_free = needed.isdisjoint(passed) and not dependences.may_clash(theirs, accesses_in(*passed))
    return passed[0] if is_free else None


def _is_scratch(buffer: Value, slice: Slice) -> bool:
    """Whether the buffer starts undefined, and no op but the two nests' sees what it holds."""
    if not isinstance(buffer, memref.Alloc | memref.Alloca):
        return False
    if buffer.block is not slice.source.block:
        # In a loop, or after a branch, the nests may find what they left on an earlier visit.
        return False
    return all(
        isinstance(user, memref.Dealloc)
        or slice.source.contains(user)
        or slice.hosts[0].contains(user)
        for user in buffer.users
    )


def _plan(slice: Slice, may_copy: bool) -> tuple[dict[Value, Box], bool] | None:
    """The buffers to make private and whether the source must stay; None if it is illegal."""
    source, target, dependences = slice.source, slice.hosts[0], slice.dependences
    if not slice.is_within_source():
        return None
    ours = [each for each in accesses_in(source) if not is_local(each.buffer, source)]
    written = dict.fromkeys([each.buffer for each in ours if each.is_write])
    boxes = {
        buffer: box
        for buffer in written
        if buffer and any(map(target.contains, buffer.users))
        if ranked(buffer).layout is None and (box := private_box(buffer, slice))
    }
    scratch = {buffer: box for buffer, box in boxes.items() if _is_scratch(buffer, slice)}
    if slice.is_partition() and slice.keeps_order():
        return scratch, False
    # Otherwise each slice computes anew, into buffers of its own, all that the target reads.
    inputs, theirs = [each for each in ours if each.buffer not in written], accesses_in(target)
    if not may_copy or len(boxes) < len(written) or dependences.may_clash(inputs, ours + theirs):
        return None
    for buffer in boxes.keys() - scratch.keys():
        touching = [each for each in ours + theirs if dependences.may_alias(each.buffer, buffer)]
        if not boxes[buffer].is_filled or not all(
            each.buffer is buffer and each.is_write == source.contains(each.op) for each in touching
        ):
            return None
    return boxes, len(scratch) < len(boxes)


def _allocate(target: affine.For, buffer: Value, box: Box, replaces: bool) -> Value:
    """At the top of the block, as upstream. It is freed, unless it replaces what never was."""
    type, block = ranked(buffer).with_(shape=tuple(box.shape)), target.block
    assert block is not None
    with at_start(block, target.site):
        if isinstance(buffer, memref.Alloca):
            return memref.Alloca(type=type)
        private = memref.Alloc(type=type)
    if not replaces or any(isinstance(user, memref.Dealloc) for user in buffer.users):
        with before(block.terminator, target.site):
            memref.Dealloc(private)
    return private


def fuse(
    source: affine.For,
    target: affine.For,
    *,
    tolerance: float = inf,
    dependences: Dependences | None = None,
) -> list[Value] | None:
    """Move or copy `source` into the later nest `target`, as deep as is legal.

    `target` must load from a buffer that `source` stores to or, failing that, loads from.
    `tolerance` is the share by which the work may grow. Gives the smaller buffers that now stand
    for those between the two; None if nothing was fused.
    """
    dependences = dependences or Dependences()
    produced = _pairs(source, target, affine.Store)
    pairs = produced or _pairs(source, target, affine.Load)[:1]
    if not pairs or source.results or target.results or source.block is not target.block:
        return None
    if not source.is_before(target) or not (place := _meeting_point(source, target, dependences)):
        return None
    hosts = loops_around([load for _, load in pairs], target)
    for depth in range(len(hosts), 0, -1):
        slice = Slice.between(source, hosts[:depth], pairs, dependences)
        if _is_cheap(slice, tolerance) and (plan := _plan(slice, may_copy=bool(produced))):
            break
    else:
        return None
    boxes, source_stays = plan
    target.move_before(place)
    singles = slice.build()
    privates: list[Value] = []
    for loop in singles:
        promote_single_iteration(loop)
    for buffer, box in boxes.items():
        privates.append(_allocate(target, buffer, box, replaces=not source_stays))
        redirect(list(filter(target.contains, buffer.users)), privates[-1], box)
    if not source_stays:
        source.erase()
    for buffer in boxes:
        erase_if_unread(buffer)
    return privates


class AffineLoopFusion(Reordering, name="affine-loop-fusion"):
    """Fuse affine loop nests for locality, and shrink the buffers between them."""

    mode: str = option(default="greedy", help="producer, sibling, or greedy for both")
    maximal: bool = option(default=False, help="fuse as deep as is legal, whatever it costs")
    compute_tolerance: float = option(default=0.3, help="the share by which the work may grow")
    fast_mem_space: int = option(default=-1, help="the memory space for small private buffers")
    local_buf_threshold: int = option(default=0, help="the KiB up to which a buffer is small")

    def run(self, root: Operation) -> None:
        if self.mode not in _MODES:
            raise MLIRError(f"mode is one of {', '.join(_MODES)}, not '{self.mode}'")
        rounds = ("producer", "sibling", "producer") if self.mode == "greedy" else (self.mode,)
        for op in root.walk(post_order=True):
            for block in [block for region in op.regions for block in region.blocks]:
                if sum(isinstance(each, affine.For) for each in block) > 1:
                    for mode in rounds:
                        self._fuse_in(block, mode)

    def _fuse_in(self, block: Block, mode: str) -> None:
        for target in [op for op in reversed(block.ops) if isinstance(op, affine.For)]:
            if target.is_erased:
                continue
            if mode == "producer":
                target = sink_sequential_loops(target, self.dependences())
            while self._fuse_into(target, mode):
                pass

    def _fuse_into(self, target: affine.For, mode: str) -> bool:
        dependences, source = self.dependences(), target.previous_op
        tolerance = inf if self.maximal else self.compute_tolerance
        while source is not None:
            if isinstance(source, affine.For):
                is_producer = bool(_pairs(source, target, affine.Store))
                if is_producer if mode == "producer" else _are_siblings(source, target):
                    privates = fuse(source, target, tolerance=tolerance, dependences=dependences)
                    if privates is not None:
                        self._place(privates)
                        return True
            source = source.previous_op
        return False

    def _place(self, privates: Sequence[Value]) -> None:
        for buffer in privates if self.fast_mem_space >= 0 else ():
            type = ranked(buffer)
            if type.num_elements * byte_size(type.element) <= self.local_buf_threshold * 1024:
                space = IntegerAttr(self.fast_mem_space)
                assert isinstance(buffer, memref.Alloc | memref.Alloca)
                with before(buffer):
                    placed = MemRefType(type.shape, type.element, None, space)
                    buffer.replace_with(buffer.__class__(type=placed))
