"""Canonical forms of the ops that touch memory, reduce, or stand under a mask."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith
from pymlir.dialects._views import same_entry, slice_fields
from pymlir.dialects.arith.constant import uniform
from pymlir.dialects.vector.arithmetic import Contract, MultiReduction, Reduction
from pymlir.dialects.vector.base import dense_of, dims_of, suits, type_of, vector_with
from pymlir.dialects.vector.combining import combine
from pymlir.dialects.vector.elements import Broadcast, Extract, Step
from pymlir.dialects.vector.masks import Mask, mask_state
from pymlir.dialects.vector.memory import (
    CompressStore,
    ExpandLoad,
    Gather,
    Load,
    MaskedLoad,
    MaskedStore,
    Scatter,
    Store,
    is_contiguous,
    shaped,
)
from pymlir.dialects.vector.shapes import ShapeCast, Transpose
from pymlir.dialects.vector.transfers import TransferRead, TransferWrite
from pymlir.ir import Operation, Value, VectorType, before, constant_of
from pymlir.rewrite.patterns import canonical


@canonical
def apply_known_mask(
    op: MaskedLoad | ExpandLoad | MaskedStore | CompressStore | Gather | Scatter,
) -> Operation | list[Value] | None:
    state, is_load = mask_state(op.mask), isinstance(op, MaskedLoad | ExpandLoad | Gather)
    data = op.operands[-1]
    if isinstance(op, Gather) and op.enclosing_mask:
        return None
    if state == "none":
        return [data] if is_load else [op.base] * len(op.results)
    if not is_contiguous(op.base.type, type_of(data)):
        return None
    if isinstance(op, Gather | Scatter):
        if not _counts_up(op.indices):
            return None
        return (MaskedLoad if is_load else MaskedStore)(op.base, op.offsets, op.mask, data)
    if state == "mixed":
        return None
    return (
        Load(op.base, op.indices, type=data.type) if is_load else Store(data, op.base, op.indices)
    )


def _counts_up(indices: Value) -> bool:
    type, dense = type_of(indices), dense_of(indices)
    if type.rank != 1 or type.is_scalable:
        return False
    return isinstance(indices, Step) or bool(
        dense and list(dense.raw) == list(range(type.shape[0]))
    )


@canonical
def remove_idle_mask(op: Mask) -> Sequence[Value] | None:
    values = op.body.entry.terminator.operands
    if op.masked is None and op.passthru and mask_state(op.mask) != "all":
        fits = dims_of(op.mask.type) == dims_of(op.passthru.type)
        return [arith.Select(op.mask, values[0], op.passthru)] if fits else None
    if op.masked is not None:
        if mask_state(op.mask) != "all":
            return None
        op.masked.move_before(op)
    return values


@canonical
def overwrite_dead_write(op: TransferWrite) -> bool:
    """An earlier write to a tensor is dead if this one covers it."""
    later, earlier = op, op.base.op
    while isinstance(earlier, TransferWrite):
        if op.touches_same(earlier) and op.mask is earlier.mask and not op.enclosing_mask:
            later.base = earlier.base
            return True
        if not op.is_disjoint(earlier) or not earlier.results[0].has_one_use:
            break
        later, earlier = earlier, earlier.base.op
    return False


@canonical
def write_before_cast(op: TransferWrite) -> list[Value] | None:
    if op.base.op is None or op.base.op.name != "tensor.cast" or op.enclosing_mask:
        return None
    from pymlir.dialects.tensor.canonical_casts import absorb_casts_into_destinations

    return absorb_casts_into_destinations(op, [op.base])


@canonical
def write_into_slice(op: TransferWrite) -> bool:
    """A vector that only passes through a tensor on its way to a slice is written to the slice."""
    if not op.results or op.is_masked or not op.fills_base or not op.results[0].has_one_use:
        return False
    from pymlir.dialects.tensor import ExtractSlice, InsertSlice

    (part,) = op.results[0].users
    if not isinstance(part, ExtractSlice) or not part.has_one_use:
        return False
    (put,) = part.users
    if not isinstance(put, InsertSlice) or put.source is not part:
        return False
    sizes, rank = put.mixed_sizes, len(op.indices)
    if not len(sizes) == len(shaped(part).shape) == rank:
        return False
    wanted = [*sizes, *[0] * rank, *[1] * 2 * rank]
    found = [*part.mixed_sizes, *part.mixed_offsets, *part.mixed_strides, *put.mixed_strides]
    if not all(map(same_entry, wanted, found)):
        return False
    with before(put):
        fields = slice_fields(put.mixed_offsets, sizes, put.mixed_strides)
        target = ExtractSlice(put.dest, *fields, type=part.type)
        write = TransferWrite(
            op.value, target, op.indices, op.permutation_map, None, [False] * rank
        )
    put.source = write.results[0]
    part.erase()
    op.erase()
    return True


@canonical
def rearrange_written_vector(op: TransferRead) -> Value | None:
    """A read of just what was written is that vector, broadcast and transposed."""
    write = op.base.op
    if not isinstance(write, TransferWrite) or not write.is_plain or not op.is_plain:
        return None
    dims, element = dims_of(op.type), type_of(op).element
    written = dict(zip(write.axes, dims_of(write.value.type), strict=False))
    if len(op.axes) != len(dims) or len(written) != type_of(write.value).rank:
        return None
    read = {axis: dim for axis, dim in zip(op.axes, dims, strict=True) if axis is not None}
    if read != written or element is not type_of(write.value).element:
        return None
    if not all(map(same_entry, op.indices, write.indices)):
        return None
    added = [dim for axis, dim in zip(op.axes, dims, strict=True) if axis is None]
    fresh = iter(range(len(added)))
    order = [next(fresh) if a is None else len(added) + write.axes.index(a) for a in op.axes]
    widened = Broadcast(write.value, type=vector_with([*added, *written.values()], element))
    return Transpose(widened, order)


def _without_unit_dims(vector: Value, like: Value) -> Value:
    """The one element of `vector` for each of `like`."""
    if isinstance(like.type, VectorType):
        return ShapeCast(vector, type=like.type.with_(element=type_of(vector).element))
    return Extract.at(vector, *[0] * type_of(vector).rank)


@canonical
def reduce_one_element(op: Reduction | MultiReduction | Mask) -> Value | None:
    mask, inner = (op.mask, op.masked) if isinstance(op, Mask) else (None, op)
    if not isinstance(inner, Reduction | MultiReduction) or inner.enclosing_mask is not mask:
        return None
    dims, acc = dims_of(inner.source.type), inner.acc
    reduced = inner.reduction_dims if isinstance(inner, MultiReduction) else range(len(dims))
    if any(dims[axis] != (1, False) for axis in reduced) or (mask and not acc):
        return None
    if not suits(inner.kind, type_of(inner.source).element):
        return None
    is_set = mask and _without_unit_dims(mask, inner)
    only = _without_unit_dims(inner.source, inner)
    if acc is None:
        return only
    if isinstance(inner, MultiReduction):
        combined = combine(inner.kind, acc, only)
    else:
        combined = combine(inner.kind, only, acc, inner.fastmath)
    return arith.Select(is_set, combined, acc) if is_set else combined


@canonical
def accumulate_in_contraction(op: arith.AddI | arith.AddF) -> Value | None:
    for product, other in (op.operands, op.operands[::-1]):
        if isinstance(product, Contract) and product.kind == "add" and _is_zero(product.acc):
            fields = product.indexing_maps, product.iterator_types
            return Contract(product.lhs, product.rhs, other, *fields)
    return None


def _is_zero(value: Value) -> bool:
    return uniform(constant_of(value)) == 0
