"""Short vectors, such as `float4`, as scalars, so that SIMD can go across the gang."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.codegen.cpu.addresses import is_lane_addressable
from pymlir.codegen.cpu.group import Group
from pymlir.dialects import arith, memref, vector
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.ir import (
    DenseElementsAttr,
    IntegerAttr,
    Operation,
    Type,
    Value,
    VectorType,
    before,
    bit_width,
    i32,
    insert,
)
from pymlir.rewrite import Converted, TypeConverter, convert, lowering
from pymlir.transforms import indices as ix
from pymlir.transforms.scf import type_conversion

_MOST_ELEMENTS, _MOST_BITS = 4, 128
_PART, _PARTS = "cpu.part", "cpu.parts"
_Scalars = list[Sequence[Value]] | None


def part_of(access: Operation) -> tuple[int, int]:
    """For one of the neighbouring accesses that were a vector's: its position, and their count."""
    part, parts = (access.attributes.get(each) for each in (_PART, _PARTS))
    if isinstance(part, IntegerAttr) and isinstance(parts, IntegerAttr):
        return part.value, parts.value
    return 0, 1


def _is_short(type: VectorType) -> bool:
    count = type.num_elements
    is_small = count <= _MOST_ELEMENTS or count * bit_width(type.element) <= _MOST_BITS
    return type.rank == 1 and not type.is_scalable and is_small


def split_short_vectors(group: Group) -> None:
    """A kernel with longer vectors has its own SIMD code, and stays as it is."""
    ops = list(group.ops())
    vectors = {type for op in ops for type in op.result_types if isinstance(type, VectorType)}
    accesses = [op for op in ops if isinstance(op, vector.Load | vector.Store)]
    if not vectors or not all(map(_is_short, vectors)):
        return
    if not all(is_lane_addressable(op.base) for op in accesses):
        return
    types, written = TypeConverter(), set(group.function.walk(UnrealizedConversionCast))
    types.rule(_elements)
    patterns = [_load, _store, _constant, _moved, _extract, _insert, _elementwise]
    convert(group.item, [*patterns, *type_conversion.patterns()], types=types)
    for cast in [op for op in group.function.walk(UnrealizedConversionCast) if op not in written]:
        with before(cast):  # Where an op kept its vectors.
            if isinstance(type := cast.result_types[0], VectorType):
                cast.replace_with(vector.FromElements(cast.operands, type=type))
            else:
                cast.replace_with(
                    [vector.Extract.at(cast.operands[0], at) for at in range(len(cast.results))]
                )


def _elements(type: VectorType) -> list[Type]:
    return [type.element] * type.num_elements


def _places(op: vector.Load | vector.Store, count: int) -> list[tuple[list[Value], Any]]:
    """The subscript and the attributes of each part."""
    return [
        (
            [ix.value(ix.add(op.indices[0], at))],
            {_PART: IntegerAttr(at, i32), _PARTS: IntegerAttr(count, i32)},
        )
        for at in range(count)
    ]


@lowering
def _load(op: vector.Load, new: Converted) -> _Scalars:
    places = _places(op, len(new.types.expand(op.type)))
    return [[memref.Load(op.base, place, attributes=marks) for place, marks in places]]


@lowering
def _store(op: vector.Store, new: Converted) -> _Scalars:
    parts = new.expand(op.value)
    for part, (place, marks) in zip(parts, _places(op, len(parts)), strict=True):
        memref.Store(part, op.base, place, attributes=marks)
    return []


@lowering
def _constant(op: arith.Constant, new: Converted) -> _Scalars:
    if not isinstance(op.value, DenseElementsAttr) or not isinstance(op.type, VectorType):
        return None
    return [[arith.Constant(op.value.element(at)) for at in range(op.type.num_elements)]]


@lowering
def _moved(op: vector.Broadcast | vector.FromElements | vector.Shuffle, new: Converted) -> _Scalars:
    given, count = new(op.operands), len(new.types.expand(op.type))
    if isinstance(op, vector.Shuffle):
        return [[given[at] for at in op.mask]]
    return [given * (count // len(given))]


def _is_at(op: vector.Extract | vector.Insert, position: int) -> Value:
    return arith.CmpI("eq", op.operands[-1], ix.value(position))


@lowering
def _extract(op: vector.Extract, new: Converted) -> _Scalars:
    if isinstance(op.type, VectorType):
        return None
    parts = new.expand(op.source)
    if len(op.operands) == 1:
        return [[parts[op.static_position[0]]]]
    found = parts[0]
    for position, part in enumerate(parts[1:], 1):
        found = arith.Select(_is_at(op, position), part, found)
    return [[found]]


@lowering
def _insert(op: vector.Insert, new: Converted) -> _Scalars:
    if isinstance(op.value.type, VectorType):
        return None
    parts = enumerate(new.expand(op.dest))
    if len(op.operands) == 2:
        return [[op.value if at == op.static_position[0] else part for at, part in parts]]
    return [[arith.Select(_is_at(op, at), op.value, part) for at, part in parts]]


@lowering
def _elementwise(op: Operation, new: Converted) -> _Scalars:
    is_wide = op.operands and op.results and isinstance(op.result_types[0], VectorType)
    if op.dialect_name not in ("arith", "math") or not is_wide:
        return None
    count, types = (
        len(new.types.expand(op.result_types[0])),
        [new.types.expand(t)[0] for t in op.result_types],
    )
    columns = [list(each) * (count // len(each)) for each in map(new.expand, op.operands)]
    rows = [
        insert(op.create(row, types, op.attributes, site=op.site))
        for row in zip(*columns, strict=True)
    ]
    return list(zip(*[row.results for row in rows], strict=True))
