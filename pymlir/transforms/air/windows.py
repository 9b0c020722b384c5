"""The addresses that one side of a transfer walks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from pymlir.analysis.integers import upper_bound
from pymlir.dialects import air, memref
from pymlir.ir import MemRefType, MLIRError, StridedLayout, Value, element_type
from pymlir.ods import split_mixed
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.metadata import strided_metadata

_LARGEST_BOUND = 2**24
"""Above it, a size's bound comes from its type and is of no use."""


def reinterpret(
    source: Value, type: MemRefType, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
) -> Value:
    dynamic, static = zip(*map(split_mixed, ([offset], sizes, strides)), strict=True)
    parts: list[Any] = [*dynamic, *static]
    return memref.ReinterpretCast(source, *parts, type=type)


class Dim(NamedTuple):
    size: Index
    stride: Index


class Walk(NamedTuple):
    """Elements `base + sum(coordinate * stride)` of a one-dimensional `buffer`."""

    buffer: Value
    base: Index
    dims: Sequence[Dim]

    @property
    def sizes(self) -> list[Index]:
        return [dim.size for dim in self.dims]

    def address(self, point: Sequence[Index]) -> Index:
        return ix.dot(point, [dim.stride for dim in self.dims], self.base)


def _layout(type: MemRefType) -> StridedLayout:
    if type.strided is None:
        raise MLIRError(f"a transfer needs a strided memref, not '{type}'")
    return type.strided


def offset_strides(window: air.Window, own: Sequence[Any] | None) -> Sequence[Any]:
    """What each offset counts in, given the memref's `own` strides."""
    count = len(window.offsets)
    strides = own if own is not None and (count == len(own) or not window.sizes) else window.strides
    if any(ix.literal(each) != 0 for each in window.offsets[: max(0, count - len(strides))]):
        raise MLIRError(f"{count} offsets fit neither the memref's rank nor the strides")
    return [*[0] * count, *strides][len(strides) :]


def walk_of(window: air.Window) -> Walk:
    """Build the flat view of a window's memref, and the address of its first element."""
    window = window.with_literals()
    source, type = window.memref, window.memref.type
    dims = list(map(Dim, window.sizes, window.strides))
    if isinstance(type, MemRefType):
        _layout(type)
        offset, shape, strides = strided_metadata(source)
        base = ix.dot(window.offsets, offset_strides(window, strides), offset)
        if not dims:
            is_dense = type.layout is None and not type.is_static
            dims = [Dim(ix.product(shape), 1)] if is_dense else list(map(Dim, shape, strides))
        if type.rank == 1 and type.layout is None:
            return Walk(source, base, dims)
        upward = [ix.maximum(stride, 0) for stride in strides]
        extent = ix.dot([ix.subtract(size, 1) for size in shape], upward, ix.add(offset, 1))
    elif dims:
        base = ix.dot(window.offsets, offset_strides(window, None))
        extent = ix.dot([ix.subtract(d.size, 1) for d in dims], window.strides, ix.add(base, 1))
    else:
        raise MLIRError("a transfer of an unranked memref needs sizes and strides")
    size = max(extent, 0) if isinstance(extent, int) else None
    flat = MemRefType([size], element_type(type), None, getattr(type, "memory_space", None))
    return Walk(reinterpret(source, flat, 0, [extent if size is None else size], [1]), base, dims)


def padding(op: air.Transfer) -> list[tuple[int, int]]:
    """The zeros before and after each dimension of the source; empty if there are none."""
    pads = list(zip(op.pad_before or (), op.pad_after or (), strict=True))
    return pads if any(map(any, pads)) else []


def _sizes(window: air.Window) -> Sequence[Index | None]:
    return window.sizes or getattr(window.memref.type, "shape", [None])


def largest(size: Index) -> int | None:
    """A constant that a size is sure not to exceed."""
    return upper_bound(size, _LARGEST_BOUND)


def element_count(
    op: air.Transfer, side: str, measure: Callable[[Index], Index | None] = ix.literal
) -> int | None:
    """How many elements a side moves, with its padding, if each size has a known `measure`."""
    given = [None if size is None else measure(size) for size in _sizes(op.window(side))]
    sizes, pads = ix.integers(given), padding(op) if side == "src" else []
    if sizes is None:
        return None
    return prod([size + sum(pad) for size, pad in zip(sizes, pads, strict=False)] or sizes)


def moved_count(end: air.Transfer, side: str = "") -> Index:
    """Build the number of elements that a put, a get or a DMA's `side` moves, with its padding."""
    window = end.window(side or end.sides[0]).with_literals()
    sizes = [
        memref.Dim(window.memref, ix.value(axis)) if size is None else size
        for axis, size in enumerate(_sizes(window))
    ]
    pads = zip(sizes, padding(end), strict=False)
    return ix.product([ix.add(size, sum(pad)) for size, pad in pads] or sizes)


def check_transfer(op: air.Transfer) -> None:
    """Refuse a transfer that is sure to be wrong."""
    for side in op.sides:
        try:
            _check_bounds(op.window(side).with_literals())
        except MLIRError as error:
            name = "source" if side == "src" else "destination"
            raise op.error(f"{name}: {error.diagnostic.message}") from None
    if pads := padding(op):
        if "src" not in op.sides:
            raise op.error("cannot pad: pad the put instead")
        if len(pads) != len(op.window("src").sizes):
            raise op.error("needs one pad_before and one pad_after for each size of the source")
    if isinstance(op, air.DmaMemcpyNd):
        wanted, given = (element_type(each.type) for each in (op.dst, op.src))
        if wanted is not given:
            raise op.error(f"copies elements of '{given}' to elements of '{wanted}'")
        room, count = element_count(op, "dst"), element_count(op, "src")
        if room is not None and count is not None and room != count:
            raise op.error(f"source has {count} elements, but destination has {room}")


def _check_bounds(window: air.Window) -> None:
    type = window.memref.type
    if any(isinstance(size, int) and size < 0 for size in window.sizes):
        raise MLIRError("a size is negative")
    if not isinstance(type, MemRefType):
        return
    own = _layout(type).strides
    units = ix.integers(offset_strides(window, own))
    sizes, strides = ix.integers(_sizes(window)), ix.integers(window.strides or own)
    shape, steps = ix.integers(type.shape), ix.integers(own)
    if units is None or sizes is None or strides is None or shape is None or steps is None:
        return
    if 0 in sizes or min(steps, default=0) < 0:
        return
    reach = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    low, high = sum(min(each, 0) for each in reach), sum(max(each, 0) for each in reach)
    last = sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    offsets = ix.integers(window.offsets)
    # Where the start is not known, the window must fit from the best one.
    base = -low if offsets is None else sum(a * b for a, b in zip(offsets, units, strict=True))
    if base + low < 0 or base + high > last:
        span = f"elements {base + low} to {base + high}"
        raise MLIRError(f"{span} are out of bounds of '{type}', whose last is {last}")
