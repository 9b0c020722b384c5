"""Lowers the ops that only move elements about."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from operator import add
from typing import Any

from pymlir.conversion.convert_vector_to_llvm.rows import (
    convertible,
    from_rows,
    lane,
    part_at,
    row_type,
    splat,
    with_part,
)
from pymlir.conversion.to_llvm import unrolled
from pymlir.dialects import llvm, vector
from pymlir.dialects.vector.base import (
    POISON_INDEX,
    delinearize,
    dims_of,
    linearize,
    shape_of,
    type_of,
)
from pymlir.ir import MLIRError, Value, VectorType
from pymlir.rewrite import Converted
from pymlir.transforms.vector.building import Position, positions

Origin = tuple[Value, Sequence[int]] | None
"""A vector and a position in it; None for poison."""


def _pick(picks: list[tuple[Value, int] | None], type: VectorType) -> Value:
    """The row whose lanes are these lanes of other rows."""
    rows = list(dict.fromkeys([pick[0] for pick in picks if pick]))
    if not rows:
        return llvm.Poison(type=type)
    if rows[0].type is type and picks == [(rows[0], n) for n in range(len(picks))]:
        return rows[0]
    if type.is_scalable or any(type_of(row).is_scalable for row in rows):
        if len(set(picks)) > 1 or picks[0] is None or type_of(rows[0]).is_scalable:
            raise MLIRError("cannot move the elements within a scalable dimension")
        return splat(llvm.ExtractElement(rows[0], lane(picks[0][1])), type)

    def mask(starts: dict[Value, int]) -> list[int]:
        return [starts[p[0]] + p[1] if p and p[0] in starts else POISON_INDEX for p in picks]

    pair = rows[:2] if rows[1:] and rows[0].type is rows[1].type else rows[:1]
    starts = {row: number * type_of(row).shape[0] for number, row in enumerate(pair)}
    result: Value = llvm.ShuffleVector(pair[0], pair[-1], mask(starts))
    for row in rows[len(pair) :]:
        taken = {number: pick[1] for number, pick in enumerate(picks) if pick and pick[0] is row}
        if len(taken) == 1:
            target, source = taken.popitem()
            result = llvm.InsertElement(
                result, llvm.ExtractElement(row, lane(source)), lane(target)
            )
        else:
            blend = [number + len(picks) * (number in taken) for number in range(len(picks))]
            result = llvm.ShuffleVector(result, llvm.ShuffleVector(row, row, mask({row: 0})), blend)
    return result


def _rearranged(output: Value, new: Converted, origin: Callable[[Position], Origin]) -> Value:
    """The lowered `output`, each element of which comes from `origin(position)`."""
    type, shape = row_type(new(output.type)), shape_of(output.type)

    @cache
    def source_row(source: Value, position: Position) -> Value:
        return part_at(new(source), position)

    def pick(position: Position) -> tuple[Value, int] | None:
        found = origin(position)
        return found and (source_row(found[0], tuple(found[1][:-1])), sum(found[1][-1:]))

    def row(outer: Position) -> Value:
        return _pick([pick((*outer, n)[: len(shape)]) for n in range(type.shape[0])], type)

    return from_rows(output.type, new, row)


@convertible
def lower_broadcast(op: vector.Broadcast, new: Converted) -> Value:
    if not isinstance(op.source.type, VectorType):
        row = splat(new(op.source), row_type(new(op.type)))
        return from_rows(op.type, new, lambda _: row)
    shape = op.source.type.shape

    def origin(position: Position) -> Origin:
        trailing = position[len(position) - len(shape) :]
        return op.source, [entry % size for entry, size in zip(trailing, shape, strict=True)]

    return _rearranged(op, new, origin)


@convertible
def lower_shape_cast(op: vector.ShapeCast, new: Converted) -> Value:
    old, shape = shape_of(op.source.type), shape_of(op.type)
    return _rearranged(op, new, lambda at: (op.source, delinearize(linearize(at, shape), old)))


@convertible
def lower_transpose(op: vector.Transpose, new: Converted) -> Value:
    inverse = [op.permutation.index(axis) for axis in range(len(op.permutation))]
    return _rearranged(op, new, lambda at: (op.source, [at[axis] for axis in inverse]))


@convertible
def lower_shuffle(op: vector.Shuffle, new: Converted) -> Value:
    size, mask = (shape_of(op.first.type) or (1,))[0], op.mask

    def origin(position: Position) -> Origin:
        if (entry := mask[position[0]]) == POISON_INDEX:
            return None
        source, entry = (op.first, entry) if entry < size else (op.second, entry - size)
        return source, [entry, *position[1:]]

    return _rearranged(op, new, origin)


@convertible
def lower_interleave(op: vector.Interleave, new: Converted) -> Value:
    if type_of(op).is_scalable:
        intrinsic = llvm.intrinsic("vector.interleave2")
        return unrolled(
            lambda type, *rows: intrinsic(*rows, type=type), new(op.operands), new(op.type)
        )
    return _rearranged(op, new, lambda at: (op.operands[at[-1] % 2], [*at[:-1], at[-1] // 2]))


@convertible
def lower_deinterleave(op: vector.Deinterleave, new: Converted) -> list[Value]:
    def half(parity: int) -> Value:
        if not type_of(op.source).is_scalable:
            return _rearranged(
                op.even, new, lambda at: (op.source, [*at[:-1], at[-1] * 2 + parity])
            )
        intrinsic = llvm.intrinsic("vector.deinterleave2")
        return unrolled(
            lambda type, row: part_at(intrinsic(row, type=llvm.StructType([type] * 2)), [parity]),
            [new(op.source)],
            new(op.even.type),
        )

    return [half(0), half(1)]


@convertible
def lower_extract_strided_slice(op: vector.ExtractStridedSlice, new: Converted) -> Value:
    offsets = [*op.offsets, *[0] * type_of(op).rank]
    return _rearranged(op, new, lambda at: (op.source, list(map(add, at, offsets))))


@convertible
def lower_insert_strided_slice(op: vector.InsertStridedSlice, new: Converted) -> Value:
    whole, part, (*outer, start) = new(op.dest), new(op.value), op.offsets
    type, width = row_type(whole.type), shape_of(op.value.type)[-1]
    for position in positions(op.value.type, -1):
        target = list(map(add, outer, [*[0] * (len(outer) - len(position)), *position]))
        old, row = part_at(whole, target), part_at(part, position)
        lanes = range(type.shape[0])
        merged = _pick(
            [(row, n - start) if 0 <= n - start < width else (old, n) for n in lanes], type
        )
        whole = with_part(whole, merged, target)
    return whole


def _split_position(
    op: vector.Extract | vector.Insert, whole: Value, new: Converted
) -> tuple[list[int], Value | None]:
    """The position of the row or rows, and the lane if it goes that far."""
    position, rank = op.position, type_of(whole).rank
    outer = list(op.static_position[: max(rank - 1, 0)])
    if len(position) < rank:
        return outer, None
    last = position[-1] if position else 0
    return outer, new(last) if isinstance(last, Value) else lane(last)


@convertible
def lower_extract(op: vector.Extract, new: Converted) -> Value:
    if POISON_INDEX in op.static_position:
        return llvm.Poison(type=new(op.type))
    outer, number = _split_position(op, op.source, new)
    part = part_at(new(op.source), outer)
    if number is None and isinstance(op.type, VectorType):
        return part
    scalar = llvm.ExtractElement(part, number or lane(0))
    return splat(scalar, row_type(new(op.type))) if isinstance(op.type, VectorType) else scalar


@convertible
def lower_insert(op: vector.Insert, new: Converted) -> Value:
    if POISON_INDEX in op.static_position:
        return llvm.Poison(type=new(op.type))
    if dims_of(op.value.type) != dims_of(op.type)[len(op.static_position) :]:
        raise op.error(f"cannot put a '{op.value.type}' at this position of a '{op.type}'")
    (outer, number), whole, part = _split_position(op, op, new), new(op.dest), new(op.value)
    if number is not None:
        part = llvm.InsertElement(part_at(whole, outer), part, number)
    return with_part(whole, part, outer)


@convertible
def lower_from_elements(op: vector.FromElements, new: Converted) -> Value:
    type, elements = row_type(new(op.type)), iter(new(op.elements))

    def row(_: Position) -> Value:
        made: Value = llvm.Poison(type=type)
        for number in range(type.shape[0]):
            made = llvm.InsertElement(made, next(elements), lane(number))
        return made

    return from_rows(op.type, new, row)


@convertible
def lower_to_elements(op: vector.ToElements, new: Converted) -> list[Value]:
    rows = [part_at(new(op.source), position) for position in positions(op.source.type, -1)]
    lanes = [lane(number) for number in range(type_of(rows[0]).shape[0])]
    return [llvm.ExtractElement(row, number) for row in rows for number in lanes]


@convertible
def lower_bitcast(op: vector.BitCast, new: Converted) -> Value:
    return unrolled(lambda type, row: llvm.Bitcast(row, type=type), [new(op.source)], new(op.type))


@convertible
def lower_scalable_extract(op: vector.ScalableExtract, new: Converted) -> Any:
    return llvm.intrinsic("vector.extract")(new(op.source), op.pos, type=new(op.type))


@convertible
def lower_scalable_insert(op: vector.ScalableInsert, new: Converted) -> Any:
    return llvm.intrinsic("vector.insert")(dstvec=new(op.dest), srcvec=new(op.value), pos=op.pos)
