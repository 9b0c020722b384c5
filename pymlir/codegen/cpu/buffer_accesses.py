"""AMD's accesses through buffer descriptors, as guarded loads and stores of single elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from pymlir.analysis.sizes import byte_size
from pymlir.dialects import amdgpu, arith, gpu, memref, scf, vector
from pymlir.dialects.amdgpu.base import length
from pymlir.ir import (
    IntegerType,
    MemRefType,
    Operation,
    Type,
    Value,
    VectorType,
    at_end,
    before,
    bit_width,
    i1,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.metadata import strided_metadata


class _Place(NamedTuple):
    """A position in a memref's elements, counted from its first."""

    flat: Value
    position: Index
    limit: Index | None
    unchecked: Index = 0
    """Added after the check."""

    def elements(self, type: Type) -> Iterator[tuple[Value, list[Value]]]:
        """For each element of a value: whether it is inside, and its index."""
        for number in range(length(type)):
            at = ix.add(self.position, number)
            inside = ix.value(1, i1) if self.limit is None else ix.compare("ult", at, self.limit)
            yield inside, [ix.value(ix.add(at, self.unchecked))]

    def load(self, type: Type) -> Value:
        assert isinstance(self.flat.type, MemRefType)
        zero = arith.Constant(0, self.flat.type.element)
        parts = [
            scf.if_(inside, partial(_loaded, self.flat, at), lambda: [zero])[0]
            for inside, at in self.elements(type)
        ]
        return vector.FromElements(parts, type=type) if isinstance(type, VectorType) else parts[0]

    def store(self, value: Value, kind: str | None = None) -> None:
        parts = vector.ToElements(value).results if isinstance(value.type, VectorType) else [value]
        for part, (inside, at) in zip(parts, self.elements(value.type), strict=True):
            with scf.when(inside):
                if kind:
                    memref.AtomicRMW(kind, part, self.flat, at)
                else:
                    memref.Store(part, self.flat, at)


def _loaded(flat: Value, at: list[Value]) -> list[Value]:
    return [memref.Load(flat, at)]


def _place(op: Operation, buffer: Value, indices: Sequence[Value], is_checked: bool) -> _Place:
    type = buffer.type
    assert isinstance(type, MemRefType)
    if type.strided is None or isinstance(type.element, VectorType):
        raise op.error("needs a strided memref of numbers to run on the CPU")
    offset, sizes, strides = strided_metadata(buffer)
    reaches = [ix.value(ix.multiply(*pair)) for pair in zip(sizes, strides, strict=True)]
    count = reduce(arith.MaxUI, reaches or [ix.value(1)])
    flat = memref.reinterpret(buffer, offset, [count], [1])
    return _Place(flat, ix.dot(map(ix.as_index, indices), strides), count if is_checked else None)


def _compare_swap(op: amdgpu.BufferCompareSwap, place: _Place) -> Value:
    if isinstance(op.type, VectorType):
        raise op.error("cannot run on the CPU with vectors")
    ((inside, at),) = place.elements(op.type)

    def swap() -> list[Value]:
        update = memref.GenericAtomicRMW(place.flat, at, type=op.type)
        with at_end(body := update.regions[0].add_block([op.type])):
            word = IntegerType(bit_width(op.type))
            old, wanted = [arith.Bitcast(v, type=word) for v in (body.arguments[0], op.expected)]
            is_same = arith.CmpI("eq", old, wanted)
            memref.AtomicYield(arith.Select(is_same, op.value, body.arguments[0]))
        return [update]

    return scf.if_(inside, swap, lambda: [arith.Constant(0, op.type)])[0]


def access(op: amdgpu.BufferAccess) -> list[Value]:
    place = _place(op, op.memref, op.indices, op.bounds_check)
    place = place._replace(
        position=ix.add(place.position, op.index_offset or 0),
        unchecked=0 if op.sgpr_offset is None else ix.as_index(op.sgpr_offset),
    )
    if isinstance(op, amdgpu.BufferLoad):
        return [place.load(op.type)]
    if isinstance(op, amdgpu.BufferCompareSwap):
        return [_compare_swap(op, place)]
    place.store(op.operands[0], op.kind if isinstance(op, amdgpu.BufferAtomic) else None)
    return []


def _fat_place(op: Operation, cast: amdgpu.FatRawBufferCast, indices: Sequence[Value]) -> _Place:
    assert isinstance(cast.type, MemRefType)
    place = _place(op, cast.source, indices, cast.bounds_check)
    if cast.valid_bytes is None or not cast.bounds_check:
        return place
    limit = ix.divide(ix.as_index(cast.valid_bytes), byte_size(cast.type.element))
    ahead = 0 if cast.reset_offset else strided_metadata(cast.source)[0]
    return place._replace(limit=arith.MaxSI(ix.value(ix.subtract(limit, ahead)), ix.value(0)))


def guard_users(cast: amdgpu.FatRawBufferCast) -> list[Value]:
    """Make each access through the view a guarded one of its source."""
    for op in list(cast.users):
        with before(op):
            if isinstance(op, memref.Dim):
                op.operands = [cast.source, *op.operands[1:]]
            elif isinstance(op, amdgpu.GatherToLds):
                op.replace_with(gather(op, _fat_place(op, cast, op.source_indices)))
            elif isinstance(op, memref.Load | memref.Store | vector.Load | vector.Store):
                place = _fat_place(op, cast, op.indices)
                if not op.results:
                    place.store(op.operands[0])
                op.replace_with([place.load(each) for each in op.result_types])
            else:
                raise op.error("cannot use a fat raw buffer on the CPU; loads and stores can")
    return [cast.source]


def gather(op: amdgpu.GatherToLds, source: _Place | None = None) -> list[Value]:
    assert isinstance(op.source.type, MemRefType)
    if op.bits not in (32, 128):
        raise op.error("runs on the CPU for 32 or 128 bits")
    element = op.source.type.element
    type = VectorType((op.bits // bit_width(element),), element)
    source = source or _place(op, op.source, op.source_indices, False)
    target = _place(op, op.target, op.target_indices, False)
    own = ix.dot([gpu.LaneId()], [type.num_elements], target.position)
    target._replace(position=own).store(source.load(type))
    return []
