"""What `--check` holds each access of a memref to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pymlir.analysis.memory import base_of
from pymlir.analysis.sizes import byte_size
from pymlir.codegen.cpu.addresses import source_indices, strides_and_offset
from pymlir.dialects import arith, memref, vector
from pymlir.ir import MemRefType, Operation, Value, VectorType, i1, index
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index

_ACCESSES = (
    memref.Load,
    memref.Store,
    memref.AtomicRMW,
    memref.GenericAtomicRMW,
    vector.Load,
    vector.Store,
)


def _sizes(buffer: Value) -> list[Index]:
    assert isinstance(buffer.type, MemRefType)
    shape = enumerate(buffer.type.shape)
    return [memref.Dim(buffer, ix.value(dim)) if size is None else size for dim, size in shape]


Bound = tuple[str, Index, Index, Value | None]
"""What is checked, its value, its limit, and the condition under which that matters."""


def bounds_of(op: Operation) -> Iterator[Bound]:
    """Build the positions that an op accesses; nothing if it accesses no memref."""
    if isinstance(op, _ACCESSES):
        at = max(n for n, each in enumerate(op.operands) if isinstance(each.type, MemRefType))
        buffer, *indices = op.operands[at:]
        moved = op.operands[0].type if at else op.results[0].type
        assert isinstance(buffer.type, MemRefType)
        yield from _within(buffer, indices)
        if isinstance(moved, VectorType) and moved is not buffer.type.element:
            reach = [0] * (len(indices) - moved.rank) + [size - 1 for size in moved.shape]
            yield from _within(buffer, [*map(ix.add, indices, reach)])
    elif isinstance(op, vector.TransferRead | vector.TransferWrite):
        yield from _of_transfer(op)
    elif isinstance(op, vector.MaskedLoad | vector.MaskedStore):
        yield from _of_lanes(op.base, op.indices, None, op.mask)
    elif isinstance(op, vector.Gather | vector.Scatter):
        yield from _of_lanes(op.base, op.offsets, op.indices, op.mask)
    elif (
        isinstance(op, memref.Copy)
        and isinstance(op.source.type, MemRefType)
        and isinstance(op.target.type, MemRefType)
    ):
        sizes = _sizes(op.source)
        has_elements: Value = ix.value(1, i1)
        for size in sizes:
            has_elements = arith.AndI(has_elements, arith.CmpI("ne", ix.value(size), ix.value(0)))
        for buffer in op.operands:
            for corner in ([0] * len(sizes), [ix.add(size, -1) for size in sizes]):
                yield from [(*bound[:3], has_elements) for bound in _within(buffer, corner)]


def _of_transfer(op: vector.TransferRead | vector.TransferWrite) -> Iterator[Bound]:
    """It keeps itself inside along the dimensions that it does not promise to be in bounds."""
    if op.mask is None and isinstance(op.base.type, MemRefType):
        lengths = dict(zip(op.axes, op.vector_type.shape, strict=True))
        free = [axis for axis, promised in zip(op.axes, op.in_bounds, strict=True) if not promised]
        for dim, (first, size) in enumerate(zip(op.indices, _sizes(op.base), strict=True)):
            if dim not in free:
                yield f"index {dim}", first, size, None
                yield f"index {dim}", ix.add(first, lengths.get(dim, 1) - 1), size, None


def _of_lanes(
    buffer: Value, indices: Sequence[Value], offsets: Value | None, mask: Value
) -> Iterator[Bound]:
    """The lowest and the highest element among the lanes that are on."""
    assert isinstance(mask.type, VectorType)
    is_flat = offsets is None or len(indices) == 1
    if not (isinstance(buffer.type, MemRefType) and indices and is_flat and mask.type.rank == 1):
        return
    type = VectorType(mask.type.shape, index)
    offsets = vector.Step(type=type) if offsets is None else offsets
    offsets = offsets if offsets.type is type else arith.IndexCast(offsets, type=type)
    any_on = vector.Reduction("or", mask)
    for kind, neutral in (("minsi", 2**62), ("maxsi", -(2**62))):
        end = vector.Reduction(kind, arith.Select(mask, offsets, arith.Constant(neutral, type)))
        for bound in _within(buffer, [*indices[:-1], ix.add(indices[-1], end)]):
            yield *bound[:3], any_on


def _within(buffer: Value, indices: Sequence[Index]) -> Iterator[Bound]:
    """An element lies in its memref, and in each memref that that is a view of."""
    while True:
        for dim, (position, size) in enumerate(zip(indices, _sizes(buffer), strict=True)):
            yield f"index {dim}", position, size, None
        if not isinstance(buffer.op, memref.SubView):
            break
        indices, buffer = source_indices(buffer.op, indices), buffer.op.source
    base = base_of(buffer)
    if not isinstance(base.type, MemRefType) or (layout := strides_and_offset(buffer)) is None:
        return
    position = ix.dot(indices, *layout)
    if base is not buffer and (whole := strides_and_offset(base)) is not None:
        last = ix.dot([ix.add(size, -1) for size in _sizes(base)], *whole)
        yield "the position in the whole buffer", position, ix.add(last, 1), None
    if isinstance(base.op, memref.View):
        last_byte = ix.add(ix.multiply(ix.add(position, 1), byte_size(base.type.element)), -1)
        yield (
            "the last byte",
            ix.add(base.op.byte_shift, last_byte),
            _sizes(base.op.source)[0],
            None,
        )
