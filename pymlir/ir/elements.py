"""Attributes that hold the elements of a vector or tensor."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.attributes import FloatAttr, IntegerAttr, integer_text, number_attr, wrap_integer
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.shaped import ShapedType
from pymlir.ir.strings import keyword_or_string, quote
from pymlir.ir.types import ComplexType, FloatType, IntegerType, bit_width, i1

if TYPE_CHECKING:
    from pymlir.syntax.attribute_printer import AttributePrinter

MAX_DECIMAL_ELEMENTS = 100
_PACKING = {1: "B", 2: "H", 4: "I", 8: "Q"}


def storage_bytes(element: Type) -> int:
    """The bytes that one element takes in a `DenseElementsAttr`."""
    if isinstance(element, ComplexType):
        return 2 * storage_bytes(element.element)
    return max((bit_width(element) + 7) // 8, 1)


def scalar_of(element: Type) -> Type:
    """The type of a complex number's parts; any other type itself."""
    return element.element if isinstance(element, ComplexType) else element


def is_bit(type: Type) -> bool:
    """Whether elements of this type are written as booleans, and in hex as eight to a byte."""
    return isinstance(type, IntegerType) and type.width == 1


def pack(raw: Sequence[int], scalar: Type) -> bytes:
    """Integers, or the bits of floats, as little-endian storage."""
    size, mask = storage_bytes(scalar), (1 << bit_width(scalar)) - 1
    if size in _PACKING:
        return struct.pack(f"<{len(raw)}{_PACKING[size]}", *[value & mask for value in raw])
    return b"".join([(value & mask).to_bytes(size, "little") for value in raw])


def unpack(data: bytes, scalar: Type) -> list[int]:
    """The inverse of `pack`."""
    size = storage_bytes(scalar)
    if size in _PACKING:
        stored = list(struct.unpack(f"<{len(data) // size}{_PACKING[size]}", data))
    else:
        stored = [int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size)]
    if isinstance(scalar, FloatType):
        return stored
    return [wrap_integer(value, scalar) for value in stored]


def _nested(texts: list[str], shape: Sequence[int]) -> str:
    if not texts:
        return ""
    for size in reversed(shape):
        texts = [f"[{', '.join(texts[i : i + size])}]" for i in range(0, len(texts), size)]
    return texts[0]


class ElementsAttr(Attribute):
    """The base of the dense, sparse and resource attributes."""

    type: ShapedType

    def body(self, printer: AttributePrinter) -> str:
        """The text without the trailing type."""
        raise NotImplementedError

    def text(self, printer: AttributePrinter) -> str:
        return f"{printer.untyped(self)} : {printer.type(self.type)}"

    def is_larger_than(self, count: int) -> bool:
        """Whether its text spells out more than so many elements."""
        return False


class DenseElementsAttr(ElementsAttr):
    """`dense<[1, 2]> : tensor<2xi32>`. `data` is little-endian; a splat holds one element."""

    data: bytes

    @staticmethod
    def of(type: ShapedType, values: Sequence[Attribute | float]) -> DenseElementsAttr:
        """From numbers or scalar attributes in row-major order; from just one, a splat."""
        scalar = scalar_of(type.element)
        raw = []
        for value in values:
            given = value if isinstance(value, Attribute) else number_attr(value, scalar)
            if not isinstance(given, IntegerAttr | FloatAttr) or given.type is not scalar:
                raise MLIRError(f"'{given}' is not an element of '{type}'")
            raw.append(given.value if isinstance(given, IntegerAttr) else given.bits)
        return DenseElementsAttr(type, pack(raw, scalar))

    @staticmethod
    def from_packed(type: ShapedType, data: bytes) -> DenseElementsAttr:
        """The inverse of `packed`. It also takes a byte for each boolean, as LLVM 23 writes."""
        if is_bit(type.element):
            if data in (b"\0", b"\xff") or data == b"\1" and type.num_elements > 8:
                return DenseElementsAttr(type, bytes([data != b"\0"]))
            if len(data) == type.num_elements > 1:
                return DenseElementsAttr(type, bytes(data).translate(b"\0".ljust(256, b"\1")))
            if len(data) != (type.num_elements + 7) // 8:
                raise MLIRError(f"elements hex data size is invalid for type '{type}'")
            bits = f"{int.from_bytes(data, 'little'):0{8 * len(data)}b}"[::-1][: type.num_elements]
            data = bits.encode().translate(bytes.maketrans(b"01", b"\0\1"))
        return DenseElementsAttr(type, data)

    @staticmethod
    def from_numpy(array: Any, type: ShapedType | None = None) -> DenseElementsAttr:
        """The array's elements, as a tensor unless `type` says otherwise."""
        from pymlir.ir.numpy_elements import from_numpy

        return from_numpy(array, type)

    def to_numpy(self) -> Any:
        """A read-only array. Element types that NumPy lacks widen to 64 bits, or to objects."""
        from pymlir.ir.numpy_elements import to_numpy

        return to_numpy(self)

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        type, data = arguments
        size, count = storage_bytes(type.element), type.num_elements
        if len(data) not in (size, size * count):
            raise MLIRError(f"{len(data)} bytes of elements do not fit '{type}'")
        return type, data[:size] if data.startswith(memoryview(data)[size:]) else data

    @property
    def is_splat(self) -> bool:
        return len(self.data) == storage_bytes(self.type.element)

    def is_larger_than(self, count: int) -> bool:
        return not self.is_splat and self.type.num_elements > count

    @cached_property
    def raw(self) -> Sequence[int]:
        """The stored integers, or bits of floats: one for a splat, two for a complex number."""
        return unpack(self.data, scalar_of(self.type.element))

    @property
    def packed(self) -> bytes:
        """The data as files hold it, with eight booleans to a byte."""
        if not is_bit(self.type.element) or not self.data:
            return self.data
        if self.is_splat:
            return b"\xff" if self.data[0] else b"\0"
        bits = int(self.data[::-1].translate(bytes.maketrans(b"\0\1", b"01")), 2)
        return bits.to_bytes((len(self.data) + 7) // 8, "little")

    def element(self, position: int = 0) -> IntegerAttr | FloatAttr:
        """The element at a row-major position. Not for complex elements."""
        scalar, size = self.type.element, storage_bytes(self.type.element)
        start = 0 if self.is_splat else range(0, len(self.data), size)[position]
        raw = int.from_bytes(self.data[start : start + size], "little")
        if isinstance(scalar, FloatType):
            return FloatAttr(raw, scalar)
        return IntegerAttr(wrap_integer(raw, scalar), scalar)

    def elements(self) -> list[IntegerAttr | FloatAttr]:
        """Every element, with a splat spelt out."""
        return [self.element(position) for position in range(self.type.num_elements)]

    def literal(self, allow_hex: bool = True) -> str:
        """The text within `dense<...>`."""
        element, scalar = self.type.element, scalar_of(self.type.element)
        if allow_hex and not self.is_splat and self.type.num_elements > MAX_DECIMAL_ELEMENTS:
            return f'"0x{self.packed.hex().upper()}"'
        if isinstance(scalar, FloatType):
            texts = list(map(scalar.format.text, self.raw))
        else:
            shown = i1 if is_bit(scalar) else scalar
            texts = [integer_text(value, shown) for value in self.raw]
        if scalar is not element:
            texts = [f"({texts[i]},{texts[i + 1]})" for i in range(0, len(texts), 2)]
        return texts[0] if self.is_splat else _nested(texts, self.type.static_shape)

    def body(self, printer: AttributePrinter) -> str:
        return f"dense<{self.literal()}>"


class DenseStringsAttr(ElementsAttr):
    """`dense<["a", "b"]>`, for an element type that is not a number."""

    values: Sequence[str]

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        type, values = arguments
        return type, values[:1] if len(set(values)) == 1 else values

    def is_larger_than(self, count: int) -> bool:
        return len(self.values) > max(count, 1)

    def literal(self) -> str:
        texts = list(map(quote, self.values))
        return texts[0] if len(texts) == 1 else _nested(texts, self.type.static_shape)

    def body(self, printer: AttributePrinter) -> str:
        return f"dense<{self.literal()}>"


class SparseElementsAttr(ElementsAttr):
    """`sparse<indices, values>`: zero but at the given indices."""

    indices: DenseElementsAttr
    values: DenseElementsAttr | DenseStringsAttr

    def verify(self) -> None:
        shape, indices, values = self.type.static_shape, self.indices.type, self.values.type
        flat = indices.rank == 1 and len(shape) == 1
        if values.rank != 1:
            raise MLIRError("expected 1-d tensor for sparse element values")
        if not (flat or indices.shape[1:] == (len(shape),)) or indices.shape[0] != values.shape[0]:
            raise MLIRError(f"the sparse indices and values do not fit '{self.type}'")
        raw = self.indices.raw
        for position, value in enumerate([*raw] * len(shape) if self.indices.is_splat else raw):
            if not 0 <= value < shape[position % len(shape)]:
                raise MLIRError(f"a sparse index is not contained within '{self.type}'")

    def is_larger_than(self, count: int) -> bool:
        return self.indices.is_larger_than(count) or self.values.is_larger_than(count)

    def body(self, printer: AttributePrinter) -> str:
        if not self.indices.type.num_elements:
            return "sparse<>"
        return f"sparse<{self.indices.literal(allow_hex=False)}, {self.values.literal()}>"


class Resource:
    """A named blob that a file holds beside its ops. `data` is None if the file left it out."""

    def __init__(self, name: str, data: memoryview | None = None, alignment: int = 1) -> None:
        self.name = name
        self.data = data
        self.alignment = alignment

    def __getstate__(self) -> tuple[str, bytes | None, int]:
        return self.name, None if self.data is None else bytes(self.data), self.alignment

    def __setstate__(self, state: tuple[str, bytes | None, int]) -> None:
        self.name, data, self.alignment = state
        self.data = None if data is None else memoryview(data)


class DenseResourceAttr(ElementsAttr):
    """`dense_resource<name>`: elements kept in the metadata section."""

    resource: Resource

    def body(self, printer: AttributePrinter) -> str:
        return f"dense_resource<{keyword_or_string(printer._resource_name(self.resource))}>"
