"""A DMA within one buffer reads all of its source before it writes, as `memmove` does."""

from __future__ import annotations

from pymlir.dialects import air, memref
from pymlir.ir import IntegerAttr, MemRefType, Operation, before, element_type
from pymlir.transforms import indices as ix
from pymlir.transforms.air.hazards import Hazards
from pymlir.transforms.air.windows import moved_count, padding


def overlapping_dmas(root: Operation) -> list[air.DmaMemcpyNd]:
    """Those that may overwrite elements of their source which they have yet to read."""
    hazards, found = Hazards(root), []
    for op in root.walk(air.DmaMemcpyNd):
        dst, src = [op.window(side).with_literals() for side in ("dst", "src")]
        written, read = hazards.access(op, dst, True), hazards.access(op, src, False)
        is_one_buffer = (written.origins & read.origins) - {None}
        if is_one_buffer and (dst != src or padding(op)) and hazards.conflict(read, written):
            found.append(op)
    return found


def stage(op: air.DmaMemcpyNd, space: int = 0) -> tuple[memref.Alloc, list[air.DmaMemcpyNd]]:
    """Replace a synchronous DMA by two, through a new buffer."""
    with before(op):
        count = moved_count(op, "src")
        size, element = count if isinstance(count, int) else None, element_type(op.src.type)
        type = MemRefType([size], element, None, IntegerAttr(space) if space else None)
        buffer = memref.Alloc([ix.value(count)] if size is None else [], type=type)
        pads = {"pad_before": op.pad_before, "pad_after": op.pad_after} if padding(op) else {}
        first = air.DmaMemcpyNd.between(air.Window(buffer), op.window("src"), **pads)
        second = air.DmaMemcpyNd.between(op.window("dst"), air.Window(buffer))
        memref.Dealloc(buffer)
    op.erase()
    return buffer, [first, second]
