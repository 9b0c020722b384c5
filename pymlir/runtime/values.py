"""Python's numbers and NumPy's arrays as the bytes that compiled code takes and gives."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate
from numbers import Integral, Real
from operator import mul
from typing import Any

import numpy as np

from pymlir.analysis.sizes import byte_size
from pymlir.codegen.toolchain import require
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


class HostMemory(ctypes.c_char * 2**62):  # type: ignore[misc]
    """At address 1, one buffer for all of memory. A subclass may own a part of it."""


_HOST_MEMORY = HostMemory.from_address(1)


def unpack_at(format: str, address: int) -> tuple[Any, ...]:
    return struct.unpack_from(format, _HOST_MEMORY, address - 1)


def words_at(address: int, count: int) -> tuple[int, ...]:
    return unpack_at(f"{count}q", address) if count else ()


class Packet(threading.local):
    """Slots of some sizes in `words`, and at `address` an array of pointers to them."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.words = (ctypes.c_int64 * (sum(sizes) // WORD))()
        self.places = list(accumulate(sizes, initial=ctypes.addressof(self.words)))[:-1]
        self._pointers = (ctypes.c_int64 * (len(sizes) + 1))(*self.places)
        self.address = ctypes.addressof(self._pointers)


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """NumPy's own, or one of ml_dtypes."""
    home = None if name in np.sctypeDict else require("ml_dtypes", "codegen")
    try:
        return np.dtype(getattr(home, name, name))
    except TypeError:
        raise MLIRError(f"NumPy has no dtype {name}") from None


@cache
def dtypes_for(element: Type) -> Sequence[np.dtype[Any]]:
    """The dtypes that may stand for a type; results get the first."""
    if element is i1:
        return [np.dtype(bool)]
    if isinstance(element, IntegerType | IndexType) and element.width in (8, 16, 32, 64):
        kinds = {"": "iu", "s": "i", "u": "u"}[element.sign]
        return [np.dtype(f"{kind}{element.width // 8}") for kind in kinds]
    if isinstance(element, IntegerType) and element.width in (2, 4):
        signs = {"": ("", "u"), "s": ("",), "u": ("u",)}[element.sign]
        return [dtype_named(f"{sign}int{element.width}") for sign in signs]
    if element in (f16, f32, f64, ComplexType(f32), ComplexType(f64)):
        return [
            np.dtype(f"{'c' if isinstance(element, ComplexType) else 'f'}{bit_width(element) // 8}")
        ]
    if isinstance(element, FloatType) and element.width in (4, 6, 8, 16):
        name = f"float{element.width}_{element.keyword[2:].lower()}"
        return [dtype_named("bfloat16" if element.width == 16 else name)]
    raise MLIRError(f"NumPy has no dtype for '{element}'")


def padded_shape(vector: VectorType) -> tuple[int, ...]:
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
        if not isinstance(value, np.ndarray):
            raise MLIRError(f"expected a NumPy array for '{type}', not {_kind(value)}")
        check_elements(value, type, type.element, type.shape)
        padded = np.zeros(padded_shape(type), value.dtype)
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
        padded = np.frombuffer(data, dtypes_for(type.element)[0]).reshape(padded_shape(type))
        return padded[..., : (type.shape or [1])[-1]].reshape(type.shape).copy()
    return bits


def _kind(value: Any) -> str:
    return type(value).__name__


def check_elements(
    array: Any, type: Type, element: Type, shape: Sequence[int | None] | None
) -> None:
    """Of anything with a `dtype` and a `shape`."""
    if array.dtype not in dtypes_for(element):
        raise MLIRError(f"expected dtype {dtypes_for(element)[0]} for '{type}', not {array.dtype}")
    if shape is not None and (
        len(shape) != len(array.shape)
        or any(size not in (None, found) for size, found in zip(shape, array.shape, strict=True))
    ):
        raise MLIRError(f"an array of shape {array.shape} does not fit '{type}'")


@lru_cache(1024)
def row_major(shape: tuple[int, ...], unit: int = 1) -> tuple[int, ...]:
    """The strides of a contiguous array."""
    return tuple(accumulate(shape[:0:-1], mul, initial=unit))[::-1][: len(shape)]


def span_of(address: int, shape: Sequence[int], strides: Sequence[int], size: int) -> range:
    """The addresses from an array's lowest byte to its highest."""
    if 0 in shape:
        return range(address, address)
    low, high = address, address + size
    for count, step in zip(shape, strides, strict=True):
        if step < 0:
            low += (count - 1) * step
        else:
            high += (count - 1) * step
    return range(low, high)


def strided_at(
    address: int,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    dtype: np.dtype[Any],
    memory: HostMemory = _HOST_MEMORY,
) -> Any:
    """The host's memory as an array, in place. Strides are in bytes."""
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, memory, address - 1, strides)


def array_at(descriptor: int, rank: int, dtype: np.dtype[Any]) -> Any:
    """The elements of the memref whose descriptor is at this address, in place."""
    _, aligned, offset, *rest = words_at(descriptor, 3 + 2 * rank)
    strides = [stride * dtype.itemsize for stride in rest[rank:]]
    return strided_at(aligned + offset * dtype.itemsize, rest[:rank], strides, dtype)
