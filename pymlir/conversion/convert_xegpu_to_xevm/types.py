"""Descriptors as integers, vectors as flat ones, and the values that bridge the two sides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from pymlir.dialects import arith, llvm, memref, vector, xegpu
from pymlir.dialects import index as index_dialect
from pymlir.dialects.xegpu.access import is_shared
from pymlir.ir import (
    IndexType,
    IntegerType,
    MemRefType,
    MLIRError,
    Operation,
    Type,
    Value,
    VectorType,
    bit_width,
    element_type,
    i32,
    i64,
    index,
)
from pymlir.ods import Op
from pymlir.rewrite import Converted, TypeConverter

OpT = TypeVar("OpT", bound=Op)

PAYLOAD = VectorType((8,), i32)
GLOBAL, SHARED = llvm.PointerType(1), llvm.PointerType(3)


def _flat(type: VectorType) -> Type | None:
    if type.is_scalable:
        return None
    element = i64 if type.element is index else type.element
    return element if type.num_elements == 1 else VectorType((type.num_elements,), element)


def _address_of(buffer: Value, type: Type) -> Value:
    assert isinstance(source := buffer.type, MemRefType)
    if source.strided is None:
        raise MLIRError(f"XeGPU needs a memref with strides, not '{source}'", buffer.site)
    if source.strided.offset is None:
        buffer, offset, *_ = memref.ExtractStridedMetadata(buffer).results
    start: Value = memref.ExtractAlignedPointerAsIndex(buffer)
    if source.strided.offset is not None:
        offset = arith.Constant(source.strided.offset, index)
    start, offset = [arith.IndexCastUI(each, type=type) for each in (start, offset)]
    return advanced(start, offset, source.element)


def _bridge(values: Sequence[Value], type: Type) -> Value | None:
    if len(values) != 1:
        return None
    (value,), source = values, values[0].type
    if isinstance(source, MemRefType):
        return _address_of(value, type)
    if isinstance(source, IntegerType) and source.sign == "u" and isinstance(type, IntegerType):
        return arith.IndexCastUI(index_dialect.CastU(value, type=index), type=type)
    if not isinstance(source, VectorType) and not isinstance(type, VectorType):
        return None
    if isinstance(source, xegpu.TensorDesc) or isinstance(type, xegpu.TensorDesc):
        return None
    if not isinstance(source, VectorType):
        return vector.Broadcast(_as_element(value, element_type(type)), type=type)
    if not isinstance(type, VectorType):
        return _as_element(vector.Extract.at(value, *[0] * source.rank), type)
    value = _as_element(value, source.with_element(type.element))
    return value if value.type is type else vector.ShapeCast(value, type=type)


def _as_element(value: Value, type: Type) -> Value:
    return value if value.type is type else arith.IndexCastUI(value, type=type)


class XeTypeConverter(TypeConverter):
    """A 2-D descriptor becomes its payload, any other an address, and a vector flat or scalar.

    Intel's addresses in shared local memory have 32 bits. `portable` ones have 64.
    """

    def __init__(self, portable: bool = False) -> None:
        super().__init__()
        self.is_portable = portable
        self.shared_address = i64 if portable else i32
        self.alignment = 1 if portable else None
        self.rule(self._descriptor)
        self.rule(_flat)
        self.materializer(_bridge)
        if portable:
            self.materializer(_index_bridge)
        else:
            self.rule(_index)

    def _descriptor(self, type: xegpu.TensorDesc | xegpu.MemDesc) -> Type:
        if isinstance(type, xegpu.MemDesc):
            return self.shared_address
        return i64 if type.is_scattered or type.rank == 1 else PAYLOAD


def _index(type: IndexType) -> Type:
    return i64


def _index_bridge(values: Sequence[Value], type: Type) -> Value | None:
    is_index = [each.type for each in values] == [index] and type is i64
    return arith.IndexCast(values[0], type=i64) if is_index else None


def xe_types(new: Converted) -> XeTypeConverter:
    assert isinstance(new.types, XeTypeConverter)
    return new.types


def lowered(new: Converted, value: Value) -> Value:
    """An operand of an XeGPU op. There, unlike elsewhere, a memref is its address."""
    match value.type:
        case MemRefType() if is_shared(value.type):
            return new.as_types(value, (xe_types(new).shared_address,))[0]
        case MemRefType() | IndexType():
            return new.as_types(value, (i64,))[0]
        case IntegerType(width):
            return new.as_types(value, (IntegerType(width),))[0]
    return new(value)


def advanced(address: Value, count: Value, element: Type | int) -> Value:
    """`address` plus `count` elements of a type, or of a size in bytes."""
    size = element if isinstance(element, int) else bit_width(element) // 8
    return arith.AddI(address, arith.MulI(count, arith.Constant(size, address.type)))


def widened(address: Value) -> Value:
    return address if address.type is i64 else arith.ExtUI(address, type=i64)


def pointer_type(memory: Type) -> Type:
    """For the memory behind a descriptor, a memref or an address."""
    if isinstance(memory, xegpu.TensorDesc):
        return SHARED if memory.encoding.memory_space == "slm" else GLOBAL
    return SHARED if is_shared(memory) else GLOBAL


def reinterpreted(value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    cast = vector.BitCast if isinstance(type, VectorType) else arith.Bitcast
    return cast(value, type=type)


def as_words(type: Type, bits: int) -> Type:
    """The same bits, as integers of a width."""
    if not isinstance(type, VectorType):
        return IntegerType(bits)
    count = max(type.num_elements * bit_width(type.element) // bits, 1)
    return VectorType((count,), IntegerType(bits))


def checked(op: OpT) -> OpT:
    """A new op, whose verifier knows which shapes the hardware has."""
    op.verify_declaration()
    return op


def require_whole_bytes(op: Operation, element: Type) -> None:
    if bit_width(element) not in (8, 16, 32, 64):
        raise op.error(f"needs elements of 8, 16, 32 or 64 bits, not '{element}'")


def not_distributed(op: Operation, symptom: str) -> MLIRError:
    return op.error(
        f"{symptom}, so it is for a whole subgroup or work-group; only XeGPU that has been "
        "distributed to lanes can be lowered, as by xegpu-subgroup-distribute"
    )
