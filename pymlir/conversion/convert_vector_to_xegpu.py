"""Turns a kernel's vector accesses and matmuls into XeGPU for a whole subgroup."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects import arith, gpu, memref, vector, warp, xegpu
from pymlir.dialects.xegpu.access import is_shared, shape_of
from pymlir.dialects.xegpu.attributes import BlockEncoding
from pymlir.dialects.xegpu.types import Values
from pymlir.ir import DYNAMIC, MemRefType, Operation, Value, bit_width, element_type, f32, i8, i32
from pymlir.rewrite import Pass, Rewritten, convert, pattern
from pymlir.transforms import indices as ix
from pymlir.transforms.vector.building import spread
from pymlir.transforms.xegpu.elements import Surface

__all__ = ["ConvertVectorToXeGPU"]

Contiguous = vector.TransferRead | vector.TransferWrite | vector.Load | vector.Store


def _tile(op: Any) -> Value | None:
    """What an access moves, if XeGPU can."""
    tile, memory = op.results[0] if op.results else op.value, op.base.type
    is_plain = isinstance(memory, MemRefType) and memory.strided is not None
    if not is_plain or isinstance(op.parent_op, vector.Mask) or not Values.accepts(tile.type):
        return None
    return (
        tile
        if memory.element is element_type(tile.type) and bit_width(memory.element) >= 8
        else None
    )


def _moved(
    op: Any, surface: Surface, offsets: Value, mask: Value, padding: Value | None
) -> Rewritten:
    if not op.results:
        return xegpu.Store(op.value, surface.flat(), offsets, mask)
    loaded = xegpu.Load(surface.flat(), offsets, mask, type=op.type)
    return loaded if padding is None else arith.Select(mask, loaded, spread(padding, op.type))


def _is_block(op: Any, axes: Sequence[int | None], padding: Value | None) -> bool:
    type = op.base.type
    last_two = [type.rank - 2, type.rank - 1]
    is_ordered = list(axes) == last_two or (bool(op.results) and list(axes) == last_two[::-1])
    pads_with_zeros = padding is None or warp.is_zero(padding)
    return is_ordered and pads_with_zeros and type.strided.strides[-1] == 1 and not is_shared(type)


def _block(op: Any, tile: Value, is_transposed: bool, overhangs: bool) -> Rewritten:
    plane, (*outer, row, column) = op.base, op.indices
    if outer:
        sizes = Surface.of(plane).sizes[-2:]
        starts = [*outer, 0, 0]
        plane = memref.subview(plane, starts, [*[1] * len(outer), *sizes], drop=range(len(outer)))
    shape, encoding = (
        shape_of(tile)[:: -1 if is_transposed else 1],
        BlockEncoding(boundary_check=overhangs),
    )
    type = xegpu.TensorDesc(shape, element_type(tile.type), encoding)
    place = xegpu.CreateNdDesc(plane, type=type), [row, column]
    if not op.results:
        return xegpu.StoreNd(tile, *place, const_offsets=[DYNAMIC] * 2)
    order = [1, 0] if is_transposed else None
    return xegpu.LoadNd(*place, transpose=order, const_offsets=[DYNAMIC] * 2, type=tile.type)


@pattern
def lower_access(op: Contiguous) -> Rewritten:
    if (tile := _tile(op)) is None or getattr(op, "mask", None):
        return None
    shape, rank = shape_of(tile), len(op.indices)
    is_transfer = isinstance(op, vector.TransferRead | vector.TransferWrite)
    axes = getattr(op, "axes", range(rank - len(shape), rank))
    promised = op.in_bounds if is_transfer else [len(shape) != 2] * len(shape)  # type: ignore[union-attr]
    bounded = [dim for dim, is_inside in enumerate(promised) if not is_inside]
    padding = getattr(op, "padding", None) if bounded else None
    if _is_block(op, axes, padding):
        return _block(op, tile, axes[0] == rank - 1, bool(bounded))
    surface = Surface.of(op.base)
    return _moved(op, surface, *surface.elements(op.indices, shape, axes, bounded), padding)


@pattern
def lower_scattered(op: vector.Gather | vector.Scatter) -> Rewritten:
    if _tile(op) is None:
        return None
    surface, steps = Surface.of(op.base), op.indices
    start, _ = surface.elements(op.offsets, shape_of(steps), [])
    steps = steps if steps.type is start.type else arith.IndexCast(steps, type=start.type)
    offsets = arith.AddI(
        start, arith.MulI(steps, spread(ix.value(surface.strides[-1]), start.type))
    )
    return _moved(op, surface, offsets, op.mask, getattr(op, "pass_thru", None))


@pattern
def lower_matmul(op: vector.Contract) -> Rewritten:
    """A factor that lies the other way round is transposed, which its load then absorbs."""
    if op.kind != "add" or [len(each) for each in op.axes] != [2, 2, 2]:
        return None
    (lhs, rhs, (m, n)), factor, total = op.axes, element_type(op.lhs.type), element_type(op.type)
    sums = (i32,) if factor is i8 else (f32, factor) if str(factor) in ("f16", "bf16") else ()
    if m not in lhs or n not in rhs or n in lhs or m in rhs or total not in sums:
        return None
    if isinstance(op.parent_op, vector.Mask) or element_type(op.rhs.type) is not factor:
        return None
    a = op.lhs if lhs[0] == m else vector.Transpose(op.lhs, [1, 0])
    b = op.rhs if rhs[1] == n else vector.Transpose(op.rhs, [1, 0])
    return xegpu.Dpas(a, b, op.acc, type=op.type)


class ConvertVectorToXeGPU(Pass, name="convert-vector-to-xegpu"):
    """Make the vectors of each `gpu.module` tiles that a subgroup loads, multiplies and stores."""

    def run(self, root: Operation) -> None:
        around = root.enclosing(gpu.Module)
        for scope in [root] if around else list(root.walk(gpu.Module)):
            convert(scope, [lower_access, lower_scattered, lower_matmul])
