"""Transposes, broadcasts and casts of n-D vectors, as extractions and insertions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from pymlir.dialects import arith, ub, vector
from pymlir.dialects.vector.base import dims_of, type_of, vector_with
from pymlir.ir import Value, VectorType, element_type, insert
from pymlir.rewrite import pattern
from pymlir.transforms.vector.building import assemble, part_of, positions, spread


def _moved_axes(op: vector.Transpose) -> list[int]:
    """The axes of the source that are longer than 1, in their new order."""
    return [axis for axis in op.permutation if dims_of(op.operands[0].type)[axis] != (1, False)]


@pattern
def unroll_transpose(op: vector.Transpose) -> Value | None:
    source, order = op.operands[0], list(op.permutation)
    if len(order) == 2 and len(_moved_axes(op)) < 2:
        return vector.ShapeCast(source, type=op.type)
    if type_of(source).is_scalable:
        return None
    while order and order[-1] == len(order) - 1:
        order.pop()
    whole: Value = ub.Poison(type=op.type)
    for at in positions(source.type, len(order)):
        whole = vector.Insert.at(part_of(source, at), whole, *[at[axis] for axis in order])
    return whole


@pattern(benefit=2)
def transpose_by_shuffle(op: vector.Transpose) -> Value | None:
    type, axes = type_of(op.operands[0]), _moved_axes(op)
    if type.is_scalable or len(axes) != 2 or axes[0] < axes[1]:
        return None
    columns, rows = [type.static_shape[axis] for axis in axes]
    flat = vector.ShapeCast(op.operands[0], type=VectorType([rows * columns], type.element))
    mask = [row * columns + column for column in range(columns) for row in range(rows)]
    return vector.ShapeCast(vector.Shuffle(flat, flat, mask), type=op.type)


@pattern
def unroll_broadcast(op: vector.Broadcast) -> Value | None:
    """One dimension at a time, until only scalars are broadcast."""
    source, old, new = op.source, dims_of(op.source.type), dims_of(op.type)
    if not isinstance(source.type, VectorType):
        return None
    if len(new) <= 1 and len(old) <= 1:
        return spread(part_of(source, [0] * len(old)), op.type) if old != new else None
    if new[0][1]:
        return None
    inner = vector_with(new[1:], source.type.element)
    if len(old) == len(new) and old[0] == new[0]:
        return assemble(op.type, 1, lambda at: spread(part_of(source, at), inner))
    row = spread(part_of(source, [0] * (len(old) == len(new))), inner)
    return assemble(op.type, 1, lambda _: row)


@pattern
def unroll_rows(
    op: vector.BitCast | vector.Interleave | vector.Deinterleave,
) -> Sequence[Value] | None:
    """These work along the last axis alone."""
    type = op.results[0].type
    count = len(list(takewhile(lambda dim: not dim[1], dims_of(type)[:-1])))
    if not count:
        return None
    start = ub.Poison(type=type) if isinstance(op, vector.BitCast) else arith.Constant(0, type)
    wholes: list[Value] = [start] * len(op.results)
    types = [vector_with(dims_of(type)[count:], element_type(type))] * len(wholes)
    for at in positions(type, count):
        row = insert(op.create([part_of(each, at) for each in op.operands], types, site=op.site))
        wholes = [vector.Insert.at(*pair, *at) for pair in zip(row.results, wholes, strict=True)]
    return wholes
