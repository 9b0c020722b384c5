"""Spells `linalg.pack` and `linalg.unpack` as pads, reshapes and transposes."""

from __future__ import annotations

from pymlir.dialects import arith, linalg
from pymlir.dialects._views import Mixed
from pymlir.dialects.affine.builders import apply, s0, s1
from pymlir.dialects.linalg.base import element_of
from pymlir.dialects.linalg.relayout import RelayoutOp
from pymlir.ir import Operation, before
from pymlir.transforms.linalg import shapes
from pymlir.transforms.linalg.padding import pad_to
from pymlir.transforms.linalg.tileable import Box, dimensions, part_of

__all__ = ["lower_pack", "lower_unpack"]


def split_dims(op: RelayoutOp) -> tuple[list[list[int]], list[int]]:
    """With each tiled dimension split in two where it stands: the groups that were one, and the
    place of each dimension in the packed tensor."""
    rank, groups, places = len(op.outer_order), [], list[int]()
    for dim in range(rank):
        inner = [rank + op.inner_dims_pos.index(dim)] if dim in op.inner_dims_pos else []
        groups.append(list(range(len(places), len(places) + 1 + len(inner))))
        places += [op.outer_order.index(dim), *inner]
    return groups, places


def _require_tiles(op: RelayoutOp) -> None:
    if not op.results or not op.tiles:
        raise op.error("must be on tensors, and have inner tiles")


def lower_pack(op: linalg.Pack) -> list[Operation | None]:
    """Replace the op. Gives the pad, the expansion and the transpose."""
    _require_tiles(op)
    groups, places = split_dims(op)
    with before(op):
        packed = dimensions(op.dest)
        split = [packed[place] for place in places]
        whole: list[Mixed | None] = [
            apply(s0 * s1, (), [split[dim] for dim in group]) if group[1:] else None
            for group in groups
        ]
        scalar = op.padding_value or arith.Constant(0, element_of(op.source))
        padded = pad_to(op.source, whole, scalar)
        expanded = shapes.expand(padded, groups, split)
        order = list(map(places.index, range(len(places))))
        op.replace_with((moved := linalg.Transpose(expanded, op.dest, order)).results)
    return [padded, expanded.op, moved]


def lower_unpack(op: linalg.Unpack) -> list[Operation | None]:
    """Replace the op. Gives the empty tensor, the transpose, the collapse and the slice."""
    _require_tiles(op)
    groups, places = split_dims(op)
    with before(op):
        packed = dimensions(op.source)
        empty = shapes.empty([packed[place] for place in places], element_of(op.source))
        moved = linalg.Transpose(op.source, empty, places)
        collapsed = shapes.collapse(moved.results[0], groups)
        part = part_of(collapsed, Box.whole(dimensions(op.dest)))
        op.replace_with(linalg.Copy([part], [op.dest]).results)
    return [empty.op, moved, collapsed.op, part.op]
