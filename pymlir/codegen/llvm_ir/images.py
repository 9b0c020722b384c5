"""The initial values of large globals, as the bytes that memory holds."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.analysis.sizes import byte_alignment, byte_size
from pymlir.dialects import llvm
from pymlir.ir import (
    Attribute,
    DenseElementsAttr,
    DenseResourceAttr,
    FloatType,
    IntegerType,
    MLIRError,
    Type,
    VectorType,
    bit_width,
)
from pymlir.ir.elements import scalar_of, storage_bytes

_LEAST_BYTES = 4096
"""Smaller tables stay typed, so that LLVM can fold loads from them."""
_LEAST_ALIGNMENT = 16
"""What LLVM gives a large array by itself."""


class Image(NamedTuple):
    """A global of `size` bytes. `data` is repeated to fill it."""

    data: bytes | memoryview
    size: int
    alignment: int
    is_constant: bool

    @property
    def is_zero(self) -> bool:
        return len(self.data) < self.size and not any(self.data)

    def literal(self) -> str:
        """As an array of i8 in LLVM IR."""
        if self.is_zero:
            return "zeroinitializer"
        escaped = "\\" + self.data.hex("\\")
        return f'c"{escaped * (self.size // len(self.data))}"'


def image_of(op: llvm.Global) -> Image | None:
    """None for a small global, and for one that is not a plain array of numbers."""
    value, scalar = op.value, _scalar_in(op.global_type)
    if scalar is None or not isinstance(value, DenseElementsAttr | DenseResourceAttr):
        return None
    size, step = byte_size(op.global_type), byte_size(scalar)
    given = scalar_of(value.type.element)
    if size < _LEAST_BYTES or bit_width(given) < bit_width(scalar):
        return None
    data = _restrided(stored_bytes(value), storage_bytes(given), step)
    is_splat = isinstance(value, DenseElementsAttr) and value.is_splat
    if len(data) != size and (not is_splat or size % len(data)):
        return None
    alignment = max(op.alignment or 0, byte_alignment(op.global_type), _LEAST_ALIGNMENT)
    return Image(data, size, alignment, op.constant)


def stored_bytes(value: DenseElementsAttr | DenseResourceAttr) -> bytes | memoryview:
    if isinstance(value, DenseElementsAttr):
        return value.data
    if (data := value.resource.data) is None:
        raise MLIRError(f"the file has no data for the resource '{value.resource.name}'")
    if len(data) != value.type.num_elements * storage_bytes(value.type.element):
        raise MLIRError(f"{len(data)} bytes of elements do not fit '{value.type}'")
    return data


def _scalar_in(type: Attribute) -> Type | None:
    """The one type of number that an aggregate holds, if each has bytes of its own."""
    match type:
        case IntegerType() | FloatType():
            return type
        case llvm.ArrayType(_, element):
            return _scalar_in(element)
        case llvm.StructType() if len(set(type.body)) == 1 and not type.is_packed:
            return _scalar_in(type.body[0])
        case VectorType([count], IntegerType() | FloatType() as element):
            is_dense = count * bit_width(element) == 8 * byte_size(type)
            return element if is_dense and bit_width(element) >= 8 else None
    return None


def _restrided(data: bytes | memoryview, old: int, new: int) -> bytes | memoryview:
    """Little-endian numbers of `old` bytes each, padded or cut to `new`."""
    if old == new:
        return data
    result = bytearray(len(data) // old * new)
    for byte in range(min(old, new)):
        result[byte::new] = bytes(data)[byte::old]
    return memoryview(result)
