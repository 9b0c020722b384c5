"""The elements that each kind of op touches, as the bounds that they must keep."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pymlir.analysis.memory import is_memref
from pymlir.dialects import arith, func, memref, vector
from pymlir.dialects.memref.base import ranked
from pymlir.ir import MemRefType, Operation, Value, VectorType, index
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.accesses import Bound, bounds_of_element, bounds_of_view, sizes_of

_PLAIN = (
    memref.Load, memref.Store, memref.AtomicRMW, memref.GenericAtomicRMW, vector.Load, vector.Store,
)  # fmt: skip
Masked = vector.MaskedLoad | vector.MaskedStore | vector.ExpandLoad | vector.CompressStore
Scattered = vector.Gather | vector.Scatter


def bounds_of(op: Operation, is_strict: bool) -> Iterator[Bound]:
    """Build the bounds of an op. One with a mask counts as if all its lanes were on."""
    if isinstance(op, _PLAIN):
        at = max(n for n, each in enumerate(op.operands) if is_memref(each))
        buffer, *indices = op.operands[at:]
        moved = op.operands[0].type if at else op.results[0].type
        is_wide = isinstance(moved, VectorType) and moved is not ranked(buffer).element
        yield from _of_block(buffer, indices, moved.shape if is_wide else (), is_strict)  # type: ignore[attr-defined]
    elif isinstance(op, Masked):
        yield from _of_block(op.base, op.indices, _lanes(op.mask).shape, is_strict)
    elif isinstance(op, vector.TransferRead | vector.TransferWrite):
        yield from _of_transfer(op)
    elif isinstance(op, memref.Copy | func.Call | func.Return):
        for view in filter(is_memref, op.operands):
            yield from bounds_of_view(view)


def _lanes(mask: Value) -> VectorType:
    assert isinstance(mask.type, VectorType)
    return mask.type


def _of_block(
    buffer: Value, indices: Sequence[Index], shape: Sequence[int], is_strict: bool
) -> Iterator[Bound]:
    yield from bounds_of_element(buffer, indices)
    if len(shape) == 1:
        yield from _further_on(buffer, indices, shape[0] - 1, is_strict)
    elif shape:
        reach = [0] * (len(indices) - len(shape)) + [size - 1 for size in shape]
        yield from bounds_of_element(buffer, [*map(ix.add, indices, reach[-len(indices) :])])


def _further_on(
    buffer: Value, indices: Sequence[Index], distance: Index, is_strict: bool
) -> Iterator[Bound]:
    """A vector may run on into the next row of a contiguous array, as it may upstream."""
    if len(indices) > 1 and ranked(buffer).layout is None and not is_strict:
        sizes = sizes_of(buffer)
        position = ix.dot(indices, ix.row_major(sizes), distance)
        yield Bound("the position in the whole buffer", position, ix.product(sizes))
    elif indices:
        yield from bounds_of_element(buffer, [*indices[:-1], ix.add(indices[-1], distance)])


def _of_transfer(op: vector.TransferRead | vector.TransferWrite) -> Iterator[Bound]:
    """It keeps itself inside along the dimensions that it does not promise to be in bounds."""
    type = op.base.type
    if op.mask is not None or not isinstance(type, MemRefType):
        return
    if isinstance(op.parent_op, vector.Mask) or isinstance(type.element, VectorType):
        return
    lengths = dict(zip(op.axes, op.vector_type.shape, strict=True))
    free = [axis for axis, promised in zip(op.axes, op.in_bounds, strict=True) if not promised]
    lasts = [ix.add(first, lengths.get(dim, 1) - 1) for dim, first in enumerate(op.indices)]
    if set(free) <= {None}:
        yield from bounds_of_element(op.base, op.indices)
        yield from bounds_of_element(op.base, lasts)
        return
    sizes = sizes_of(op.base)
    room = [ix.subtract(sizes[axis], op.indices[axis]) for axis in free if axis is not None]
    for dim, (first, last, size) in enumerate(zip(op.indices, lasts, sizes, strict=True)):
        for position in [first] if dim in free else [first, last]:
            yield Bound(f"index {dim}", position, size, room)


def bounds_of_lanes(op: Masked | Scattered, is_strict: bool) -> Iterator[Bound]:
    """Build the bounds of the lowest and the highest element among the lanes that are on."""
    type = _lanes(op.mask).with_(element=index)
    indices = op.offsets if isinstance(op, Scattered) else op.indices
    if not isinstance(op.base.type, MemRefType) or type.is_scalable:
        return

    def flat(lanes: Value) -> Value:
        wanted = VectorType([type.num_elements], _lanes(lanes).element)
        return lanes if lanes.type is wanted else vector.ShapeCast(lanes, type=wanted)

    if isinstance(op, Scattered):
        given = op.indices
        offsets = flat(given if given.type is type else arith.IndexCast(given, type=type))
    elif type.rank == 1:
        offsets = vector.Step(type=type)
    else:
        return
    mask = flat(op.mask)
    count = vector.Reduction("add", arith.IndexCastUI(mask, type=offsets.type))
    ends: list[Index] = [0, ix.add(count, -1)]
    if not isinstance(op, vector.ExpandLoad | vector.CompressStore):
        ends = [
            vector.Reduction(kind, arith.Select(mask, offsets, arith.Constant(far, offsets.type)))
            for kind, far in (("minsi", 2**62), ("maxsi", -(2**62)))
        ]
    for end in ends:
        for bound in _further_on(op.base, indices, end, is_strict):
            yield bound._replace(counts=[count])
