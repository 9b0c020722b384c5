"""A `dpas` of whole tiles, as one for each of the instruction's blocks that a subgroup has."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from pymlir.dialects import xegpu
from pymlir.dialects.xegpu.access import shape_of
from pymlir.ir import Value, VectorType, element_type
from pymlir.layouts import Bases, Layout, images
from pymlir.matrix_instructions import dpas
from pymlir.transforms.tiles import Foreign, WorkItem
from pymlir.transforms.tiles.fragments import Fragment, joined, padded_shape
from pymlir.transforms.xegpu.levels import stated_layout
from pymlir.transforms.xegpu.sharing import Subgroups, placed


def _waves(op: xegpu.Dpas, subgroups: Subgroups) -> Bases:
    """Of the result: as stated for it, or as its rows and columns are for the factors."""
    whole = Layout(padded_shape(op))
    if stated := stated_layout(op):
        return subgroups.linear(stated, whole.shape).waves
    found = [0] * len(subgroups.team.blocked(()).waves)
    for dim, (factor, stated) in enumerate(((op.lhs, op.layout_a), (op.rhs, op.layout_b))):
        if stated:
            own = subgroups.linear(stated, padded_shape(factor))
            found = [
                b or at * whole.stride(dim)
                for b, at in zip(found, own.along(dim, own.waves), strict=True)
            ]
    if any(found):
        return tuple(found)
    # With nothing stated, a subgroup takes whole rows while they last.
    spare = [*whole.bits_of(1)[4:], *whole.bits_of(0)[3:]]
    return tuple([spare.pop() if spare else 0 for _ in found][::-1])


def rule(op: xegpu.Dpas, subgroups: Subgroups) -> Foreign:
    row, (depth, _) = dpas(element_type(op.lhs.type)), shape_of(op.rhs)
    whole, waves = Layout(padded_shape(op)), _waves(op, subgroups)
    if depth % row.k or shape_of(op)[1] % row.n:
        raise op.error(f"needs a K that is a multiple of {row.k}, and an N that is one of {row.n}")
    own_rows = [bit // whole.stride(0) for bit in whole.bits_of(0) if bit in waves]
    row = row._replace(m=min(row.m, whole.shape[0], *own_rows))
    c = placed(row.c, whole.shape, waves)
    a_shape, b_shape = padded_shape(op.lhs), padded_shape(op.rhs)
    a = placed(row.a, a_shape, tuple([at * a_shape[1] for at in c.along(0, c.waves)]))
    b = placed(row.b, b_shape, c.along(1, c.waves))

    def build(item: WorkItem) -> Sequence[Fragment]:
        @cache
        def part(number: int, *point: int) -> Value:
            layout, local = (a, b, c)[number], (row.a, row.b, row.c)[number]
            bases = layout.registers[: len(local.registers)]
            return joined(
                item.fetch(op.operands[number], layout).picked(bases, layout.element(point))
            )

        starts = list(map(c.coordinates, images(c.registers[len(row.c.registers) :])))
        type = VectorType([row.c.register_count], element_type(op.type))
        sums = [None if op.acc is None else part(2, *start) for start in starts]
        for k in range(0, depth, row.k):
            sums = [
                xegpu.Dpas(part(0, i, k), part(1, k, j), total, type=type)
                for (i, j), total in zip(starts, sums, strict=True)
            ]
        return [Fragment.of(c, filter(None, sums))]

    return Foreign(dict(enumerate((a, b, c)[: len(op.operands)])), {0: c}, build)
