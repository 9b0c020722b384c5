"""Canonical forms of the ops that touch memory, reduce, or stand under a mask."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith
from pymlir.dialects.arith.constant import uniform
from pymlir.dialects.vector.arithmetic import Contract, MultiReduction, Reduction
from pymlir.dialects.vector.base import dense_of, dims_of, suits, type_of
from pymlir.dialects.vector.combining import combine
from pymlir.dialects.vector.elements import Extract, Step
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
)
from pymlir.dialects.vector.shapes import ShapeCast
from pymlir.dialects.vector.transfers import TransferWrite
from pymlir.ir import Operation, Value, VectorType, constant_of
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
def reduce_one_element(op: Reduction | MultiReduction) -> Value | None:
    dims = dims_of(op.source.type)
    reduced = op.reduction_dims if isinstance(op, MultiReduction) else range(len(dims))
    if op.enclosing_mask or any(d != (1, False) for axis, d in enumerate(dims) if axis in reduced):
        return None
    if not suits(op.kind, type_of(op.source).element):
        return None
    only: Value
    if isinstance(op.type, VectorType):
        only = ShapeCast(op.source, type=op.type)
    else:
        only = Extract.at(op.source, *[0] * len(dims))
    if isinstance(op, MultiReduction):
        return combine(op.kind, op.acc, only)
    return combine(op.kind, only, op.acc, op.fastmath) if op.acc else only


@canonical
def accumulate_in_contraction(op: arith.AddI | arith.AddF) -> Value | None:
    for product, other in (op.operands, op.operands[::-1]):
        if isinstance(product, Contract) and product.kind == "add" and _is_zero(product.acc):
            fields = product.indexing_maps, product.iterator_types
            return Contract(product.lhs, product.rhs, other, *fields)
    return None


def _is_zero(value: Value) -> bool:
    return uniform(constant_of(value)) == 0
