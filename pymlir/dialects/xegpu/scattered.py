"""Accesses in which each lane has its own address."""

from __future__ import annotations

from math import prod

from pymlir.dialects.arith import AtomicRMWKind
from pymlir.dialects.xegpu.access import (
    WRITE_HINTS,
    Hinted,
    LayoutAttr,
    shape_of,
    verify_memory_space,
)
from pymlir.dialects.xegpu.attributes import Distribution
from pymlir.dialects.xegpu.blocks import descriptor_of
from pymlir.dialects.xegpu.types import (
    Address,
    Descriptor,
    Masks,
    Offsets,
    Scalar,
    TensorDesc,
    Values,
)
from pymlir.ir import IntegerType, MemRefType, Value, VectorType, element_type, i1, index
from pymlir.ods import (
    AllElementTypesMatch,
    AllShapesMatch,
    AllTypesMatch,
    I64Attr,
    Op,
    OpValue,
    Pure,
    Reads,
    Writes,
    attr,
    memref_of,
    operand,
    optional,
    result,
)

_Base = memref_of(Scalar, ranks=[1]) | Address
_Source = Descriptor | _Base
_LaneOffsets = Offsets | index


def _verify_offsets(op: Op, offsets: Value, descriptor: TensorDesc) -> None:
    if not descriptor.is_scattered:
        raise op.error("expects a scattered TensorDesc")
    chunk = [descriptor.chunk_size] * (descriptor.chunk_size > 1)
    if shape_of(offsets) + chunk != list(descriptor.shape):
        raise op.error(f"expects an offset for each chunk of '{descriptor}'")


class CreateDesc(OpValue, name="xegpu.create_tdesc"):
    """Describes an address for each lane, as offsets in elements from one base."""

    traits = [Pure]
    format = """
        $source `,` $offsets attr-dict `:` type($source) `,` type($offsets) `->` type($tensor_desc)
    """

    source: Value = operand(_Base)
    offsets: Value = operand(Offsets)
    tensor_desc = result(Descriptor)

    def verify_types(self) -> None:
        _verify_offsets(self, self.offsets, descriptor_of(self))
        verify_memory_space(self, self.source.type, descriptor_of(self))


class UpdateOffset(OpValue, name="xegpu.update_offset"):
    """Moves each lane's address by some elements."""

    traits = [AllTypesMatch("tensor_desc", "moved")]
    format = "$tensor_desc `,` $offsets attr-dict `:` type($tensor_desc) `,` type($offsets)"

    tensor_desc: Value = operand(Descriptor)
    offsets: Value = operand(Offsets)
    moved = result(Descriptor)

    def verify_types(self) -> None:
        _verify_offsets(self, self.offsets, descriptor_of(self))


def _verify_source(op: Prefetch | Load | Store, source: Value) -> None:
    Hinted.verify_types(op)
    if isinstance(source.type, TensorDesc) == (op.offsets is not None):
        raise op.error("expects either a descriptor, or offsets")
    if isinstance(source.type, TensorDesc) and not source.type.is_scattered:
        raise op.error("expects a scattered TensorDesc")


def _verify_transfer(op: Load | Store, memory: Value) -> None:
    _verify_source(op, memory)
    type = memory.type
    if isinstance(type, TensorDesc | MemRefType):
        if type.element is not element_type(op.value.type):
            raise op.error("value should have the same element type as the memory")
    if isinstance(type, TensorDesc):
        _verify_with_descriptor(op, type)
    else:
        _verify_with_offsets(op)


def _is_vector(value: Value | None) -> bool:
    return value is not None and isinstance(value.type, VectorType)


def _verify_with_descriptor(op: Load | Store, type: TensorDesc) -> None:
    if not _is_vector(op.value):
        if type.chunk_size > 1 or _is_vector(op.mask):
            raise op.error("expecting chunk size 1 and a scalar mask for a scalar value")
        return
    if shape_of(op.mask) != list(type.shape[: -1 if type.chunk_size > 1 else None]):
        raise op.error("mask should match TensorDesc except the chunk size dim")
    shape = shape_of(op.value)
    is_lane = shape == [type.chunk_size]
    if (type.layout is not None) if is_lane else (shape != list(type.shape)):
        raise op.error(f"value shape {shape} is not consistent with '{type}'")


def _verify_with_offsets(op: Load | Store) -> None:
    shape, mask = shape_of(op.value), shape_of(op.mask)
    chunk = 1 if op.chunk_size is None else op.chunk_size
    has_one_address = not _is_vector(op.mask) and not _is_vector(op.offsets)
    if not _is_vector(op.value):
        if chunk > 1 or not has_one_address:
            raise op.error("expecting chunk size 1, a scalar mask and offset for a scalar value")
        return
    if _is_vector(op.offsets) and not _is_vector(op.mask):
        raise op.error("expects a vector mask with a vector of offsets")
    if has_one_address or chunk > 1:
        fits = prod(shape) == chunk or (len(shape) > 1 and not has_one_address)
    else:
        fits = prod(shape) == prod(mask)
    if not fits:
        raise op.error(f"expects {chunk} elements for each element of the mask")
    if prod(mask) > 1 and mask != shape[: -1 if chunk > 1 else None]:
        raise op.error("mask should match value except the chunk size dim")


class Prefetch(Hinted, name="xegpu.prefetch"):
    """Brings each lane's address into the caches."""

    format = "$source (`[` $offsets^ `]`)? prop-dict attr-dict `:` type(operands)"

    source: Value = operand(_Source)
    offsets: Value | None = optional(_LaneOffsets, default=None)
    offset_align_byte: int | None = attr(I64Attr, default=None)

    def verify_types(self) -> None:
        _verify_source(self, self.source)
        if isinstance(self.source.type, IntegerType) != (self.offset_align_byte is not None):
            raise self.error("needs offset_align_byte with an integer source, and only then")


class Load(Hinted, OpValue, name="xegpu.load"):
    """Each lane whose mask is set loads `chunk_size` elements; the others get 0."""

    traits = [Reads()]
    format = """
        $source (`[` $offsets^ `]`)? `,` $mask prop-dict attr-dict
        `:` type(operands) `->` type($value)
    """

    source: Value = operand(_Source)
    offsets: Value | None = optional(_LaneOffsets)
    mask: Value = operand(Masks | i1)
    chunk_size: int | None = attr(I64Attr, default=None)
    value = result(Values | Scalar)

    def verify_types(self) -> None:
        _verify_transfer(self, self.source)


class Store(Hinted, name="xegpu.store"):
    """Each lane whose mask is set stores `chunk_size` elements."""

    traits = [Writes()]
    format = """
        $value `,` $dest (`[` $offsets^ `]`)? `,` $mask prop-dict attr-dict `:` type(operands)
    """
    allowed_hints = WRITE_HINTS

    value: Value = operand(Values | Scalar)
    dest: Value = operand(_Source)
    offsets: Value | None = optional(_LaneOffsets)
    mask: Value = operand(Masks | i1)
    chunk_size: int | None = attr(I64Attr, default=None)

    def verify_types(self) -> None:
        _verify_transfer(self, self.dest)


class AtomicRMW(OpValue, name="xegpu.atomic_rmw"):
    """Combines each element with memory, atomically, and gives what was there."""

    traits = [
        Reads(),
        Writes(),
        AllElementTypesMatch("tensor_desc", "value", "old"),
        AllShapesMatch("tensor_desc", "value", "old"),
    ]
    format = """
        $kind $tensor_desc `,` $mask `,` $value attr-dict
        `:` type($tensor_desc) `,` type($mask) `,` type($value) `->` type($old)
    """

    kind: str = attr(AtomicRMWKind)
    tensor_desc: Value = operand(Descriptor)
    mask: Value = operand(Masks)
    value: Value = operand(Values)
    layout: Distribution | None = attr(LayoutAttr, default=None)
    old = result(Values)
