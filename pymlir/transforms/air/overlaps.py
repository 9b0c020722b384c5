"""A DMA reads all of its source before it writes, as `memmove` does."""

from __future__ import annotations

from itertools import chain

from pymlir.dialects import air, memref
from pymlir.ir import UNIT, IntegerAttr, MemRefType, Operation, Value, before, element_type
from pymlir.transforms import indices as ix
from pymlir.transforms.air.hazards import Hazards
from pymlir.transforms.air.windows import Walk, element_count, moved_count, padding, walk_of
from pymlir.transforms.memref.metadata import AddressRange, footprint

RARE = "air.rare"
"""Marks a DMA for which short code matters more than wide accesses."""


def overlapping_dmas(root: Operation) -> dict[air.DmaMemcpyNd, bool]:
    """Those that may overwrite elements of their source which they have yet to read.

    Each has whether its sides are known to come from one buffer.
    """
    hazards, found = Hazards(root), {}
    for op in root.walk(air.DmaMemcpyNd):
        dst, src = [op.window(side).with_literals() for side in ("dst", "src")]
        if air.memory_space(op.dst.type) == air.memory_space(op.src.type):
            written, read = hazards.access(op, dst, True), hazards.access(op, src, False)
            if (dst != src or padding(op)) and hazards.conflict(read, written):
                found[op] = bool((written.origins & read.origins) - {None})
    return found


def addresses_of(walk: Walk) -> AddressRange:
    back, length = footprint(walk.dims)
    return AddressRange.of(walk.buffer, ix.subtract(walk.base, back), length)


def may_overwrite_source(op: air.DmaMemcpyNd) -> Value:
    """Build a test of the addresses, which fails for a copy of each element onto itself."""
    dst, src = walk_of(op.window("dst")), walk_of(op.window("src"))
    written, read = addresses_of(dst), addresses_of(src)
    meet = written.meets(read)
    if padding(op) or len(dst.dims) != len(src.dims):
        return meet
    pairs = zip(chain([written.start], *dst.dims), chain([read.start], *src.dims), strict=True)
    same = ix.all_of([ix.compare("eq", *pair) for pair in pairs])
    return meet & ~same


def _copy_through(op: air.DmaMemcpyNd, window: air.Window) -> list[air.DmaMemcpyNd]:
    pads = {"pad_before": op.pad_before, "pad_after": op.pad_after} if padding(op) else {}
    first = air.DmaMemcpyNd.between(window, op.window("src"), **pads)
    return [first, air.DmaMemcpyNd.between(op.window("dst"), window)]


def copy_through_shadow(op: air.DmaMemcpyNd, shadow: Value) -> None:
    """Build the DMA by way of a buffer with an element for each of the destination's memory.

    Instances that do not race in the destination do not race there, so one serves them all.
    """
    _, base, dims = walk_of(op.window("dst"))
    window = air.Window(
        shadow, [base], [d.size for d in dims] or [1], [d.stride for d in dims] or [1]
    )
    sizes, room = [op.window(side).with_literals().sizes for side in ("src", "dst")]
    counts = element_count(op, "dst"), element_count(op, "src")
    if None in counts and not (sizes and sizes == room):  # The source may be shorter.
        air.DmaMemcpyNd.between(window, op.window("dst")).set_attribute(RARE, UNIT)
    for half in _copy_through(op, window):
        half.set_attribute(RARE, UNIT)


def stage(
    op: air.DmaMemcpyNd, space: int = 0, most: int | None = None
) -> tuple[memref.Alloc, list[air.DmaMemcpyNd]]:
    """Replace a synchronous DMA by two, through a new buffer of at `most` so many elements."""
    with before(op):
        count = moved_count(op, "src")
        count = count if most is None else ix.minimum(count, most)
        size, element = count if isinstance(count, int) else None, element_type(op.src.type)
        type = MemRefType([size], element, None, IntegerAttr(space) if space else None)
        buffer = memref.Alloc([ix.value(count)] if size is None else [], type=type)
        halves = _copy_through(op, air.Window(buffer))
        memref.Dealloc(buffer)
    op.erase()
    return buffer, halves
