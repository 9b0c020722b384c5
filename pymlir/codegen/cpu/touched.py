"""The elements that each kind of op touches, as the bounds that they must keep."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod

from pymlir.analysis.memory import is_memref
from pymlir.dialects import arith, func, memref, vector
from pymlir.dialects.memref.base import ranked
from pymlir.ir import DenseElementsAttr, MemRefType, Operation, Value, VectorType, index
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.accesses import Bound, bounds_of_element, bounds_of_view, sizes_of

_PLAIN = (
    memref.Load, memref.Store, memref.AtomicRMW, memref.GenericAtomicRMW, vector.Load, vector.Store,
)  # fmt: skip
_Contiguous = vector.MaskedLoad | vector.MaskedStore | vector.ExpandLoad | vector.CompressStore
Scattered = vector.Gather | vector.Scatter
Transfer = vector.TransferRead | vector.TransferWrite
_HasMask = _Contiguous | Scattered | Transfer | vector.Mask


def bounds_of(op: Operation, is_strict: bool) -> Iterator[Bound]:
    """Build the bounds of an op. One with a mask counts as if all its lanes were on."""
    if isinstance(op, _PLAIN):
        at = max(n for n, each in enumerate(op.operands) if is_memref(each))
        buffer, *indices = op.operands[at:]
        moved = op.operands[0].type if at else op.results[0].type
        shape = moved.static_shape if isinstance(moved, VectorType) else ()
        yield from _of_block(
            buffer, indices, () if moved is ranked(buffer).element else shape, is_strict
        )
    elif isinstance(op, _Contiguous):
        yield from _of_block(op.base, op.indices, _lanes(op.mask).static_shape, is_strict)
    elif isinstance(op, Transfer):
        lengths = dict(zip(op.axes, op.vector_type.shape, strict=False))
        lasts = [ix.add(first, lengths.get(dim, 1) - 1) for dim, first in enumerate(op.indices)]
        yield from _of_transfer(op, op.indices, lasts)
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


def _of_transfer(
    op: Transfer, firsts: Sequence[Index], lasts: Sequence[Index], counts: Sequence[Index] = ()
) -> Iterator[Bound]:
    """It keeps itself below the end along the dimensions that it does not promise to be inside."""
    free = [axis for axis, promised in zip(op.axes, op.in_bounds, strict=True) if not promised]
    if set(free) <= {None}:
        for corner in (firsts, lasts):
            yield from [each._replace(counts=counts) for each in bounds_of_element(op.base, corner)]
        return
    sizes = sizes_of(op.base)
    room = [ix.subtract(sizes[axis], firsts[axis]) for axis in free if axis is not None]
    for dim, (first, last, size) in enumerate(zip(firsts, lasts, sizes, strict=True)):
        for position in [first] if dim in free else [first, last]:
            yield Bound(f"index {dim}", position, size, [*room, *counts])


def masks_of(op: Operation) -> list[Value]:
    """Its own, and that of a `vector.mask` around it."""
    holders = [each for each in (op, op.parent_op) if isinstance(each, _HasMask)]
    return [each.mask for each in holders if each.mask is not None]


def all_lanes_inside(op: Scattered) -> Value | None:
    """Build a quick test that ignores the mask, for a row of lanes in a flat buffer."""
    type = _lanes(op.indices).with_(element=index)
    if not isinstance(op.base.type, MemRefType) or (op.base.type.rank, type.rank) != (1, 1):
        return None
    offsets = op.indices if op.indices.type is type else arith.IndexCast(op.indices, type=type)
    first, size = [
        vector.Broadcast(ix.value(n), type=type) for n in (*op.offsets, *sizes_of(op.base))
    ]
    return vector.Reduction("and", arith.CmpI("ult", arith.AddI(first, offsets), size))


def bounds_of_lanes(op: Operation, is_strict: bool) -> Iterator[Bound]:
    """Build the bounds of the lowest and the highest element among the lanes that are on."""
    given = reduce(arith.AndI, masks_of(op))
    shape = _lanes(given).static_shape
    type = VectorType([prod(shape)], index)

    def flat(lanes: Value) -> Value:
        wanted = type.with_(element=_lanes(lanes).element)
        return lanes if lanes.type is wanted else vector.ShapeCast(lanes, type=wanted)

    def ends(offsets: Value) -> list[Index]:
        return [
            vector.Reduction(kind, arith.Select(mask, offsets, arith.Constant(far, type)))
            for kind, far in (("minsi", 2**62), ("maxsi", -(2**62)))
        ]

    def along(dim: int) -> list[Index]:
        places = [n // prod(shape[dim + 1 :]) % shape[dim] for n in range(prod(shape))]
        return ends(arith.Constant(DenseElementsAttr.of(type, places), type))

    mask = flat(given)
    count = vector.Reduction("add", arith.IndexCastUI(mask, type=type))
    if isinstance(op, Transfer):
        axes = sorted([axis for axis in op.axes if axis is not None])
        reaches = dict(zip(axes, map(along, range(len(shape))), strict=False))
        firsts, lasts = [
            [ix.add(at, reaches.get(dim, (0, 0))[end]) for dim, at in enumerate(op.indices)]
            for end in (0, 1)
        ]
        yield from _of_transfer(op, firsts, lasts, [count])
        return
    assert isinstance(op, _Contiguous | Scattered)
    if isinstance(op, Scattered):
        offsets = flat(op.indices)
        distances = ends(offsets if offsets.type is type else arith.IndexCast(offsets, type=type))
    elif isinstance(op, vector.ExpandLoad | vector.CompressStore):
        distances = [0, ix.add(count, -1)]
    else:
        distances = along(len(shape) - 1)
    indices = op.offsets if isinstance(op, Scattered) else op.indices
    for distance in distances if isinstance(op.base.type, MemRefType) else ():
        for bound in _further_on(op.base, indices, distance, is_strict):
            yield bound._replace(counts=[count])
