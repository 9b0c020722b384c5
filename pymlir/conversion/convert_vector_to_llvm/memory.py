"""Lowers the loads and stores of one row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.conversion.convert_vector_to_llvm.rows import convertible, lane_numbers, row_type, splat
from pymlir.conversion.to_llvm import MemRefDescriptor, element_address, llvm_types
from pymlir.dialects import llvm, vector
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.dialects.vector.base import type_of
from pymlir.dialects.vector.shapes import stored_bits
from pymlir.ir import Value, element_type, i1
from pymlir.rewrite import Converted
from pymlir.transforms.vector.transfers import Transfer, has_scalar_elements


def _address(
    new: Converted, base: Value, indices: Sequence[Value], is_inside: bool = False
) -> Value:
    return element_address(llvm_types(new), base.type, new(base), new(indices), is_inside)


def _alignment(op: Any, new: Converted) -> int:
    """What the op promises, or else that of one scalar."""
    scalar = new(element_type(element_type(op.base.type)))
    natural = 1 << (max(stored_bits(scalar) // 8, 1) - 1).bit_length()
    return getattr(op, "alignment", None) or natural


def _scattered(new: Converted, base: Value, first: Value, steps: Value, axis: int) -> Value:
    """The addresses that lie `steps` elements along a dimension from `first`."""
    memref = MemRefDescriptor(llvm_types(new), base.type, new(base))
    if memref.layout.strides and memref.layout.strides[axis] != 1:
        stride = memref.stride(axis)
        wide = type_of(steps).with_element(stride.type)
        if stored_bits(type_of(steps).element) != stored_bits(stride.type):
            is_narrow = stored_bits(type_of(steps).element) < stored_bits(stride.type)
            steps = (llvm.SExt if is_narrow else llvm.Trunc)(steps, type=wide)
        steps = llvm.Mul(steps, splat(stride, wide))
    pointers = type_of(steps).with_element(first.type)
    return llvm.GetElementPtr(first, [steps], new(memref.type.element), type=pointers)


@convertible
def lower_load(op: vector.Load, new: Converted) -> Value:
    address, alignment = _address(new, op.base, op.indices), _alignment(op, new)
    return llvm.Load(address, type=new(op.type), alignment=alignment, nontemporal=op.nontemporal)


@convertible
def lower_store(op: vector.Store, new: Converted) -> Any:
    address, alignment = _address(new, op.base, op.indices), _alignment(op, new)
    return llvm.Store(new(op.value), address, alignment=alignment, nontemporal=op.nontemporal)


@convertible
def lower_masked_load(op: vector.MaskedLoad, new: Converted) -> Any:
    operands = _address(new, op.base, op.indices), new(op.mask), new(op.pass_thru)
    return llvm.intrinsic("masked.load")(*operands, _alignment(op, new), type=new(op.type))


@convertible
def lower_masked_store(op: vector.MaskedStore, new: Converted) -> Any:
    operands = new(op.value), _address(new, op.base, op.indices), new(op.mask)
    return llvm.intrinsic("masked.store")(*operands, _alignment(op, new))


@convertible
def lower_gather_or_scatter(op: vector.Gather | vector.Scatter, new: Converted) -> Any:
    addresses = _scattered(new, op.base, _address(new, op.base, op.offsets), new(op.indices), -1)
    mask, alignment = new(op.mask), _alignment(op, new)
    if isinstance(op, vector.Scatter):
        return llvm.intrinsic("masked.scatter")(new(op.value), addresses, mask, alignment)
    gather = llvm.intrinsic("masked.gather")
    return gather(addresses, mask, [new(op.pass_thru)], alignment, type=new(op.type))


@convertible
def lower_packed_access(op: vector.ExpandLoad | vector.CompressStore, new: Converted) -> Any:
    if type_of(op.mask).rank > 1:
        return None
    address, mask = _address(new, op.base, op.indices), new(op.mask)
    if isinstance(op, vector.CompressStore):
        return llvm.intrinsic("masked.compressstore")(new(op.value), address, mask)
    return llvm.intrinsic("masked.expandload")(address, mask, new(op.pass_thru), type=new(op.type))


@convertible
def lower_transfer(op: Transfer, new: Converted) -> Any:
    """Other patterns have made it one row that is in bounds, or one element that is a vector."""
    is_whole_element = element_type(op.base.type) is op.vector_type
    if not (is_whole_element or has_scalar_elements(op)):
        return None
    type, mask = new(op.vector_type), op.mask and new(op.mask)
    address, alignment = _address(new, op.base, op.indices), _alignment(op, new)
    load, store = "masked.load", "masked.store"
    axis, strides = op.axes[0] if op.axes else None, layout_of(ranked(op.base)).strides
    if axis is not None and strides[axis] != 1:
        steps = lane_numbers(row_type(type).with_element(llvm_types(new).index_type))
        address = _scattered(new, op.base, address, steps, axis)
        load, store = "masked.gather", "masked.scatter"
        mask = mask or llvm.Constant(1, row_type(type).with_element(i1))
    if isinstance(op, vector.TransferWrite):
        if mask is None:
            return llvm.Store(new(op.value), address, alignment=alignment)
        return llvm.intrinsic(store)(new(op.value), address, mask, alignment)
    if mask is None:
        return llvm.Load(address, type=type, alignment=alignment)
    padding = splat(new(op.padding), row_type(type))
    fill = [padding] if load == "masked.gather" else padding
    return llvm.intrinsic(load)(address, mask, fill, alignment, type=type)


@convertible
def lower_type_cast(op: vector.TypeCast, new: Converted) -> Value:
    old = MemRefDescriptor(llvm_types(new), op.memref.type, new(op.memref))
    return MemRefDescriptor.of_pointer(old.types, op.type, old.aligned(), old.allocated()).value
