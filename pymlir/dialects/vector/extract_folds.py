"""Folds that move a `vector.extract` up to an operand of the op that made its source."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.vector.base import POISON_INDEX, delinearize, linearize, shape_of, type_of
from pymlir.dialects.vector.elements import Broadcast, Extract, FromElements, Insert
from pymlir.dialects.vector.shapes import ShapeCast, Shuffle, Transpose
from pymlir.dialects.vector.slices import ExtractStridedSlice, InsertStridedSlice
from pymlir.ir import Value, VectorType

Place = tuple[Value, Sequence[int | Value]]


def fold_through_producer(op: Extract) -> Value | bool:
    place = _of_broadcast(op)
    if place is None and not op.dynamic_position:
        place = _of_insert(op) or _static_place(op)
    if place is None:
        return False
    source, position = place
    if source.type is op.type:
        return source
    if shape_of(source.type)[len(position) :] != shape_of(op.type):
        return False
    op.source, op.position = source, position
    return True


def is_broadcast_like(value: Value) -> bool:
    """Whether `value` is a broadcast, or a shape cast that only prepends dimensions of size 1."""
    if isinstance(value, ShapeCast):
        old, new = shape_of(value.source.type), shape_of(value.type)
        return len(old) <= len(new) and new[len(new) - len(old) :] == old
    return isinstance(value, Broadcast)


def _of_broadcast(op: Extract) -> Place | None:
    if op.source.op is None or not is_broadcast_like(op.source):
        return None
    source = op.source.op.operands[0]
    if source.type is op.type:
        return source, []
    shape, part = shape_of(source.type), shape_of(op.type)
    count = len(shape) - len(part)
    if count < 0 or shape[count:] != part or not isinstance(source.type, VectorType):
        return None
    skipped = type_of(op.source).rank - len(shape)
    outer = shape_of(op.source.type)[skipped:]
    position = op.position[skipped:]
    return source, [position[axis] if shape[axis] == outer[axis] else 0 for axis in range(count)]


def _of_insert(op: Extract) -> Place | None:
    source, position = op.source, tuple(op.static_position)
    while isinstance(source, Insert) and not source.dynamic_position:
        inserted = tuple(source.static_position)
        if POISON_INDEX in inserted:
            break
        if position[: len(inserted)] == inserted:
            return source.value, position[len(inserted) :]
        if inserted[: len(position)] == position:
            break
        source = source.dest
    return None if source is op.source else (source, position)


def _static_place(op: Extract) -> Place | None:
    source, position, part = op.source, list(op.static_position), shape_of(op.type)
    count = len(position)
    match source:
        case Extract(inner, [], outer) if source.type is source.infer_result_types()[0]:
            return inner, [*outer, *position]
        case Transpose(inner, permutation) if sorted(permutation[:count]) == list(range(count)):
            if list(permutation[count:]) == sorted(permutation[count:]):
                return inner, [position[permutation.index(axis)] for axis in range(count)]
        case Shuffle(first, second, mask) if type_of(first).rank == 1 and count == 1:
            picked, size = mask[position[0]], type_of(first).shape[0]
            return (first, [picked]) if picked < size else (second, [picked - size])
        case ShapeCast(inner) if not type_of(inner).is_scalable:
            shape = shape_of(inner.type)
            lead = len(shape) - len(part)
            if lead >= 0 and shape[lead:] == part:
                number = linearize(position, shape_of(source.type)[:count])
                return inner, delinearize(number, shape[:lead])
        case ExtractStridedSlice(inner, offsets) if shape_of(inner.type)[count:] == part:
            shifts = [*offsets, *[0] * count]
            return inner, [entry + shift for entry, shift in zip(position, shifts, strict=False)]
        case InsertStridedSlice():
            return _of_inserted_slice(source, position, part)
        case FromElements(elements) if not part:
            return elements[linearize(position, shape_of(source.type))], []
    return None


def _of_inserted_slice(source: Value, position: list[int], part: tuple[int, ...]) -> Place | None:
    while isinstance(source, InsertStridedSlice):
        shape = shape_of(source.value.type)
        lead = type_of(source).rank - len(shape)
        if len(part) > len(shape):
            return None
        inner = [entry - start for entry, start in zip(position, source.offsets, strict=False)]
        if all(0 <= at < size for at, size in zip(inner, (1,) * lead + shape, strict=False)):
            return source.value, inner[lead:]
        source = source.dest
    return None


Extract.fold_through_producer = fold_through_producer
