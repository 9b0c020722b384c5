"""Gives the subviews that a structured op works on dense buffers of their own."""

from __future__ import annotations

from collections.abc import Collection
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
) -> None:
    """Copy these operands, or all that are subviews, in before `op`; and its outputs back after.

    A buffer has the static bounds of its subview's sizes, where there are such. With `full_tiles`,
    if every operand is promoted, the op works on all of each buffer, whose rest is 0.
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
    with after(op):
        for number, view in views.items():
            with before(op):
                sizes, element = _sizes(view), element_of(view)
                bounds = [size if (n := static_bound(size)) is None else n for size in sizes]
                type = MemRefType(tuple(map(static_or_none, bounds)), element, None, memory_space)
                dynamic = [each for each in bounds if isinstance(each, Value)]
                buffer = allocate(dynamic, alignment=alignment, type=type)
                used = buffer if bounds == sizes else part_of(buffer, Box.whole(sizes))
                if full_tiles and used is not buffer:
                    linalg.Fill([arith.Constant(0, element)], [buffer])
                linalg.Copy([view], [used])
            op.set_operand(number, buffer if full_tiles else used)
            if number >= len(op.ins):
                linalg.Copy([used], [view])
            if not on_stack:
                memref.Dealloc(buffer)
