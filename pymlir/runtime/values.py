"""Python's numbers and NumPy's arrays as the bytes that compiled code takes and gives."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from numbers import Integral, Real
from typing import Any

import numpy as np

from pymlir.analysis.sizes import byte_size
from pymlir.dialects import llvm
from pymlir.ir import (
    ComplexType,
    FloatAttr,
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    MLIRError,
    Type,
    UnrankedMemRefType,
    VectorType,
    bit_width,
    f16,
    f32,
    f64,
    i1,
)
from pymlir.ir.integers import signed

WORD = 8
AnyMemRef = MemRefType | UnrankedMemRefType
word = struct.Struct("q").pack


def words_at(address: int, count: int) -> Sequence[int]:
    return struct.unpack(f"{count}q", ctypes.string_at(address, count * WORD))


class Pointers:
    """Some byte strings, and at `address` an array of pointers to them."""

    def __init__(self, pieces: Sequence[bytes]) -> None:
        table = WORD * len(pieces)
        data = b"".join(pieces)
        self._memory = bytearray(table + 1 + len(data))
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self.places = list(accumulate(map(len, pieces), initial=self.address + table))[:-1]
        struct.pack_into(f"{len(pieces)}q{len(data)}s", self._memory, 0, *self.places, data)


@cache
def dtypes_for(element: Type) -> Sequence[np.dtype[Any]]:
    """The dtypes that may stand for a type; results get the first."""
    if element is i1:
        return [np.dtype(bool)]
    if isinstance(element, IntegerType | IndexType) and element.width in (8, 16, 32, 64):
        kinds = {"": "iu", "s": "i", "u": "u"}[element.sign]
        return [np.dtype(f"{kind}{element.width // 8}") for kind in kinds]
    if element in (f16, f32, f64, ComplexType(f32), ComplexType(f64)):
        return [
            np.dtype(f"{'c' if isinstance(element, ComplexType) else 'f'}{bit_width(element) // 8}")
        ]
    if isinstance(element, FloatType) and element.width in (8, 16):
        name = "bfloat16" if element.width == 16 else f"float8_{element.keyword[2:].lower()}"
        try:
            import ml_dtypes
        except ImportError:
            raise MLIRError(f"arrays of {element} need the package ml_dtypes") from None
        return [np.dtype(getattr(ml_dtypes, name))]
    raise MLIRError(f"NumPy has no dtype for '{element}'")


def _padded(vector: VectorType) -> tuple[int, ...]:
    """Its shape in memory, where each row takes a power of two."""
    if vector.element is i1 or vector.is_scalable:
        raise MLIRError(f"'{vector}' cannot be passed to or from Python")
    *rows, columns = vector.shape or [1]
    return *rows, 1 << (columns - 1).bit_length()


def encode(value: Any, type: Type) -> bytes:
    """A number, or the elements of a vector."""
    if isinstance(type, IntegerType | IndexType | llvm.PointerType):
        if not isinstance(value, int | Integral | np.bool_):
            raise MLIRError(f"expected an integer for '{type}', not {_kind(value)}")
        width, sign = (64, "") if isinstance(type, llvm.PointerType) else (type.width, type.sign)
        number = int(value)
        if not (0 if sign == "u" else -(1 << width >> 1)) <= number < 1 << width >> (sign == "s"):
            raise MLIRError(f"{number} does not fit '{type}'")
        return (number % (1 << width)).to_bytes((width + 7) // 8, "little")
    if isinstance(type, FloatType):
        if not isinstance(value, float | Real) and not (
            isinstance(value, np.generic) and value.dtype.kind == "V"
        ):
            raise MLIRError(f"expected a number for '{type}', not {_kind(value)}")
        return FloatAttr.of(float(value), type).bits.to_bytes(byte_size(type), "little")
    if isinstance(type, ComplexType):
        if not isinstance(value, complex | Real | np.complexfloating):
            raise MLIRError(f"expected a number for '{type}', not {_kind(value)}")
        return encode(value.real, type.element) + encode(value.imag, type.element)
    if isinstance(type, VectorType):
        _check_array(value, type, type.element, type.shape)
        padded = np.zeros(_padded(type), value.dtype)
        padded[..., : np.atleast_1d(value).shape[-1]] = value
        return padded.tobytes()
    raise MLIRError(f"'{type}' cannot be passed from Python")


def decode(address: int, type: Type) -> Any:
    """The inverse of `encode`. A signless integer is read as signed, and an i1 as a bool."""
    data = ctypes.string_at(address, byte_size(type))
    bits = int.from_bytes(data, "little")
    if isinstance(type, IntegerType | IndexType):
        bits %= 1 << type.width
        return bool(bits) if type is i1 else bits if type.sign == "u" else signed(bits, type.width)
    if isinstance(type, FloatType):
        return type.format.decode(bits % (1 << type.width))
    if isinstance(type, ComplexType):
        return complex(
            decode(address, type.element), decode(address + len(data) // 2, type.element)
        )
    if isinstance(type, VectorType):
        padded = np.frombuffer(data, dtypes_for(type.element)[0]).reshape(_padded(type))
        return padded[..., : (type.shape or [1])[-1]].reshape(type.shape).copy()
    return bits


def _kind(value: Any) -> str:
    return type(value).__name__


def _check_array(array: Any, type: Type, element: Type, shape: Sequence[int | None] | None) -> None:
    if not isinstance(array, np.ndarray):
        raise MLIRError(f"expected a NumPy array for '{type}', not {_kind(array)}")
    if array.dtype not in dtypes_for(element):
        raise MLIRError(f"expected dtype {dtypes_for(element)[0]} for '{type}', not {array.dtype}")
    if shape is not None and (
        len(shape) != array.ndim
        or any(size not in (None, found) for size, found in zip(shape, array.shape, strict=True))
    ):
        raise MLIRError(f"an array of shape {array.shape} does not fit '{type}'")


def layout_of(array: Any, type: AnyMemRef) -> tuple[int, Sequence[int], Sequence[int]]:
    """Check an array against a type, and give its offset, sizes and strides, in elements."""
    element, inner = type.element, tuple[int, ...]()
    if isinstance(element, VectorType):
        if _padded(element) != (inner := tuple(element.shape)):
            raise MLIRError(f"'{type}' has padding, which an array has not")
        element = element.element
    shape = [*type.shape, *inner] if isinstance(type, MemRefType) else None
    _check_array(array, type, element, shape)
    rank, size = array.ndim - len(inner), byte_size(type.element)
    if inner and array.size:
        first = array[(0,) * rank]
        if (
            first.shape != inner
            or not first.flags.c_contiguous
            or first.ctypes.data % first[(0,) * (len(inner) - 1)].nbytes
        ):
            raise MLIRError(f"the vectors of '{type}' must be contiguous and aligned to their size")
    sizes, steps = array.shape[:rank], array.strides[:rank]
    if not array.flags.aligned or any(step % size for step in steps):
        raise MLIRError(f"the array for '{type}' is not aligned to its elements")
    strides = [step // size for step in steps]
    if not isinstance(type, MemRefType):
        return 0, sizes, strides
    if type.strided is None:
        raise MLIRError(f"'{type}' has no strides, so an array cannot stand for it")
    if type.layout is None and array.flags.c_contiguous:
        return 0, sizes, [*accumulate(sizes[:0:-1], int.__mul__, initial=1)][::-1][:rank]
    wanted = zip(type.strided.strides, strides, sizes, strict=True)
    if type.layout is None or any(
        fixed not in (None, found) and count > 1 and array.size for fixed, found, count in wanted
    ):
        advice = "; numpy.ascontiguousarray makes a copy that does" if type.layout is None else ""
        raise MLIRError(f"an array with strides {strides} does not fit '{type}'{advice}")
    return type.strided.offset or 0, sizes, strides


def array_at(descriptor: int, rank: int, dtype: np.dtype[Any]) -> Any:
    """The elements of the memref whose descriptor is at this address, in place."""
    _, aligned, offset, *rest = words_at(descriptor, 3 + 2 * rank)
    sizes, strides = rest[:rank], [stride * dtype.itemsize for stride in rest[rank:]]
    if 0 in sizes:
        return np.empty(sizes, dtype)
    reaches = [stride * (size - 1) for size, stride in zip(sizes, strides, strict=True)]
    back = -sum(reach for reach in reaches if reach < 0)
    length = sum(map(abs, reaches)) + dtype.itemsize
    memory = (ctypes.c_char * length).from_address(aligned + offset * dtype.itemsize - back)
    return np.ndarray(sizes, dtype, memoryview(memory), back, strides)
