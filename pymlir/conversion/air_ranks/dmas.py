"""DMAs with a side on another rank. The runtime says where the kernel finds that memory."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.memory import viewed
from pymlir.analysis.sizes import byte_size
from pymlir.conversion.air_ranks.building import (
    Runtime,
    address_of,
    ahead_of,
    behind,
    in_bytes,
    moved_to,
)
from pymlir.dialects import air, arith
from pymlir.ir import MLIRError, Operation, Value, before, element_type, i64
from pymlir.transforms import indices as ix
from pymlir.transforms.air.windows import check_transfer, walk_of
from pymlir.transforms.indices import Index


def lower_dmas(kernel: Operation, dmas: Sequence[air.DmaMemcpyNd], runtime: Runtime) -> None:
    """`kernel` holds the `dmas`, or is the only one."""
    users: dict[tuple[Value, int], list[tuple[air.DmaMemcpyNd, str]]] = {}
    for dma in dmas:
        check_transfer(dma)
        for side in dma.sides:
            if (rank := getattr(dma, f"{side}_rank")) is not None:
                users.setdefault((_on_host(dma, side, kernel), rank), []).append((dma, side))
    for (buffer, rank), sides in users.items():
        first, side = sides[0]
        with ahead_of(kernel):
            window = first.window(side) if kernel is first and len(sides) == 1 else None
            start, end = _span(window or air.Window(buffer), first)
            written = byte_size(element_type(buffer.type)) * any(s == "dst" for _, s in sides)
            arguments = runtime.about(first), rank, start, end, written
            (found,) = runtime.call("pymlir_rank_open", arguments, i64)
            shift = arith.SubI(ix.as_index(found), start)
        with behind(kernel):
            runtime.call("pymlir_rank_close", [found])
        for dma, side in sides:
            own = getattr(dma, side)
            with before(dma):
                setattr(dma, side, moved_to(arith.AddI(address_of(own), shift), own, dma))
            setattr(dma, f"{side}_rank", None)


def _on_host(dma: air.DmaMemcpyNd, side: str, kernel: Operation) -> Value:
    buffer: Value | None = getattr(dma, side)
    while buffer is not None and kernel.contains(buffer):
        buffer = viewed(buffer)
    if buffer is None:
        raise dma.error(f"{side} is on another rank, so it must be in a symmetric buffer")
    return buffer


def _span(window: air.Window, dma: Operation) -> tuple[Value, Value]:
    """The addresses of the lowest element, and of the end of the highest."""
    try:
        walk = walk_of(window)
    except MLIRError as error:
        raise error.at(dma.site) from None
    low: Index = walk.base
    high = ix.add(low, 1)
    for size, stride in walk.dims:
        reach = ix.multiply(ix.subtract(size, 1), stride)
        low, high = ix.add(low, ix.minimum(reach, 0)), ix.add(high, ix.maximum(reach, 0))
    is_empty = ix.compare("eq", ix.product(walk.sizes), 0)
    origin = address_of(window.memref)
    start, end = [ix.value(ix.add(origin, in_bytes(n, window.memref))) for n in (low, high)]
    return start, arith.Select(is_empty, start, end)
