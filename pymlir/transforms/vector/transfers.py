"""Transfers in their plainest form: they walk the memory's dimensions in order, and repeat none."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, memref, tensor, vector
from pymlir.dialects._views import as_value
from pymlir.dialects.vector.base import dims_of, vector_with
from pymlir.ir import AffineMap, MemRefType, TensorType, Value, VectorType, element_type, i1
from pymlir.rewrite import pattern
from pymlir.transforms.vector.building import arranged, both, transposed

Transfer = vector.TransferRead | vector.TransferWrite


def has_scalar_elements(op: Transfer) -> bool:
    return element_type(op.base.type) is op.vector_type.element


def is_in_order(op: Transfer) -> bool:
    return op.axes == sorted([axis for axis in op.axes if axis is not None])


def memory_order(op: Transfer) -> list[int]:
    """The vector's dimensions that walk memory, in its order, which is also the mask's."""
    return [dim for _, dim in sorted([(a, dim) for dim, a in enumerate(op.axes) if a is not None])]


def reordered(op: Transfer) -> Sequence[Value]:
    """Build `op` as a transfer that is in order, with a transpose and a broadcast beside it."""
    dims = memory_order(op)
    map = AffineMap(len(op.indices), 0, tuple([op.permutation_map.results[dim] for dim in dims]))
    flags = [op.in_bounds[dim] for dim in dims]
    if isinstance(op, vector.TransferWrite):
        value = transposed(op.value, dims)
        return vector.TransferWrite(value, op.base, op.indices, map, op.mask, flags).results
    type = vector_with([dims_of(op.type)[dim] for dim in dims], op.padding.type)
    read = vector.TransferRead(op.base, op.indices, map, op.padding, op.mask, flags, type=type)
    return [arranged(read, dims, op.type)]


@pattern
def reorder_transfer(op: Transfer) -> Sequence[Value] | None:
    is_left = is_in_order(op) or not has_scalar_elements(op) or isinstance(op.base.type, TensorType)
    return None if is_left else reordered(op)


def extent(base: Value, axis: int) -> Value:
    assert isinstance(base.type, MemRefType | TensorType)
    if (size := base.type.shape[axis]) is not None:
        return as_value(size)
    is_memref = isinstance(base.type, MemRefType)
    return memref.Dim(base, axis) if is_memref else tensor.Dim(base, as_value(axis))


def stepped(op: Transfer, position: Sequence[int | Value]) -> tuple[list[Value], Value | None]:
    """The indices of a position in the vector's leading dimensions; and whether it is in bounds."""
    indices, inside = list(op.indices), None
    for step, axis, known in zip(position, op.axes, op.in_bounds, strict=False):
        assert axis is not None
        if step != 0:
            indices[axis] = arith.AddI(indices[axis], as_value(step))
        if not known:
            inside = both(inside, arith.CmpI("slt", indices[axis], extent(op.base, axis)))
    return indices, inside


def row_transfer(
    op: Transfer, base: Value, indices: Sequence[Value], mask: Value | None, row: Value | None
) -> Transfer:
    """The transfer of one innermost row of `op`; a write is of `row`."""
    map = AffineMap(len(indices), 0, op.permutation_map.results[-1:])
    if isinstance(op, vector.TransferRead):
        type = row_type(op)
        return vector.TransferRead(
            base, indices, map, op.padding, mask, op.in_bounds[-1:], type=type
        )
    assert row is not None
    return vector.TransferWrite(row, base, indices, map, mask, op.in_bounds[-1:])


def row_type(op: Transfer) -> VectorType:
    return vector_with(dims_of(op.vector_type)[-1:], op.vector_type.element)


def row_mask_type(op: Transfer) -> VectorType:
    return row_type(op).with_element(i1)
