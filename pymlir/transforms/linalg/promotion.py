"""Gives the subviews that a structured op works on dense buffers of their own."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from pymlir.dialects import arith, linalg, memref
from pymlir.dialects._views import Mixed, static_or_none
from pymlir.dialects.linalg.base import element_of, is_buffer
from pymlir.ir import Attribute, MemRefType, Value, after, before
from pymlir.transforms.linalg.padding import static_bound
from pymlir.transforms.linalg.tileable import Box, part_of

__all__ = ["promote"]


def _sizes(view: memref.SubView) -> list[Mixed]:
    dropped = view.dropped_dims
    return [size for dim, size in enumerate(view.mixed_sizes) if dim not in dropped]


def promote(
    op: linalg.StructuredOp,
    operands: Collection[int] = (),
    *,
    full_tiles: bool = False,
    on_stack: bool = False,
    memory_space: Attribute | None = None,
    alignment: int | None = None,
    copy: Callable[[Value, Value], object] = lambda source, target: linalg.Copy([source], [target]),
    skips_unread: bool = False,
) -> None:
    """Copy these operands, or all that are subviews, in before `op`; and its outputs back after.

    A buffer has the static bounds of its subview's sizes, where there are such. With `full_tiles`,
    if every operand is promoted, the op works on all of each buffer, whose rest is 0. With
    `skips_unread`, an output that the op overwrites without reading it is not copied in.
    """
    views = {
        number: value
        for number, value in enumerate(op.operands)
        if isinstance(value, memref.SubView) and (not operands or number in operands)
    }
    if op.is_on_tensors or not views:
        raise op.error("has no subview to promote")
    full_tiles = full_tiles and len(views) == sum(map(is_buffer, op.operands))
    allocate: Any = memref.Alloca if on_stack else memref.Alloc
    buffers: dict[int, tuple[Value, Value]] = {}
    with before(op):
        for number, view in views.items():
            sizes = _sizes(view)
            bounds = [size if (n := static_bound(size)) is None else n for size in sizes]
            shape = tuple(map(static_or_none, bounds))
            type = MemRefType(shape, element_of(view), None, memory_space)
            dynamic = [each for each in bounds if isinstance(each, Value)]
            buffer = allocate(dynamic, alignment=alignment, type=type)
            buffers[number] = (
                buffer,
                buffer if bounds == sizes else part_of(buffer, Box.whole(sizes)),
            )
        for number, (buffer, used) in buffers.items():
            if full_tiles and used is not buffer:
                linalg.Fill([arith.Constant(0, element_of(buffer))], [buffer])
            if not (skips_unread and _is_overwritten(op, number)):
                copy(views[number], used)
            op.set_operand(number, buffer if full_tiles else used)
    with after(op):
        for number in [number for number in views if number >= len(op.ins)]:
            copy(buffers[number][1], views[number])
        for buffer, _ in () if on_stack else buffers.values():
            memref.Dealloc(buffer)


def _is_overwritten(op: linalg.StructuredOp, number: int) -> bool:
    is_unread = number >= len(op.ins) and not op.payload.arguments[number].has_uses
    return is_unread and op.maps[number].is_permutation
