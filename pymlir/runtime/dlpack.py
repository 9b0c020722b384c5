"""DLPack's capsules, read and written."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pymlir.ir import MLIRError
from pymlir.runtime.values import dtype_named, row_major, unpack_at, words_at

CUDA, ROCM, FOREIGN = 2, 10, 12
_SAME_AS = {3: (1, 0), 11: (1, 0)}
"""Pinned memory is the host's."""
_MANAGED = 13
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMES = {
    (code, bits): f"{kind}{bits}" for code, kind in _KINDS.items() for bits in (8, 16, 32, 64, 128)
} | {(6, 8): "bool"}
_NAMES |= {
    (code, 8): f"float8_{name}"
    for code, name in enumerate(
        "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split(), 7
    )
}
_CODES = {name: key for key, name in _NAMES.items()}

# A DLTensor: data, device, rank, dtype (code, bits, lanes), shape, strides, and offset in bytes.
_TENSOR = struct.Struct("QiiiBBHQQQ")
_VERSIONED, _HEADER_BYTES, _FLAGS_AT = b"dltensor_versioned", 32, 24
_READ_ONLY, _COPIED = 1, 2
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: Sequence[int]
    """In bytes."""
    dtype: np.dtype[Any]
    is_writable: bool


@cache
def normal(device: tuple[int, int]) -> tuple[int, int]:
    """Where memory is, whatever way it was allocated."""
    kind, number = map(int, device)
    return _SAME_AS.get(kind) or (CUDA if kind == _MANAGED else kind, number if kind != 1 else 0)


def describe(device: tuple[int, int]) -> str:
    kind, number = device
    names = {1: "the host", CUDA: f"cuda:{number}", ROCM: f"hip:{number}"}
    return names.get(kind, "another device")


@cache
def _dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if lanes != 1 or (code, bits) not in _NAMES:
        raise MLIRError(f"the array's DLPack type {code, bits, lanes} has no dtype")
    return dtype_named(_NAMES[code, bits])


def _contents(capsule: object) -> tuple[int, int]:
    """The address of its DLTensor, and its flags."""
    start = _pointer_of(capsule, name := _name_of(capsule))
    if name == _VERSIONED:
        return start + _HEADER_BYTES, words_at(start + _FLAGS_AT, 1)[0]
    return start, 0


def read(capsule: object) -> Tensor:
    """The capsule stays the owner of the memory."""
    start, flags = _contents(capsule)
    fields = unpack_at(_TENSOR.format, start)
    data, _, _, rank, code, bits, lanes, sizes, steps, offset = fields
    dtype, shape = _dtype(code, bits, lanes), words_at(sizes, rank)
    size = dtype.itemsize
    is_dense = not steps or (given := words_at(steps, rank)) == row_major(shape)
    strides = row_major(shape, size) if is_dense else tuple([size * each for each in given])
    return Tensor(data + offset, shape, strides, dtype, not flags & (_READ_ONLY | _COPIED))


@cache
def _type_fields(dtype: np.dtype[Any]) -> tuple[str, int, int]:
    """A type of NumPy's own of the same size, and DLPack's code and bits."""
    if dtype.name not in _CODES:
        raise BufferError(f"DLPack has no type for {dtype}")
    return dtype.str if dtype.kind == "c" else f"u{dtype.itemsize}", *_CODES[dtype.name]


def write(tensor: Tensor, device: tuple[int, int], owner: object, version: Any) -> object:
    """NumPy makes the capsule, since its deleter can run on any thread; it never reads the data."""
    stand_in, code, bits = _type_fields(tensor.dtype)
    interface = {
        "version": 3,
        "data": (tensor.address, False),
        "shape": tensor.shape,
        "strides": tuple(tensor.strides),
        "typestr": stand_in,
    }
    proxy: Any = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    is_versioned = version is not None and _NUMPY_HAS_VERSIONS
    capsule = proxy.__dlpack__(max_version=version) if is_versioned else proxy.__dlpack__()
    memory = (ctypes.c_char * _TENSOR.size).from_address(_contents(capsule)[0])
    data, _, _, rank, _, _, *rest = _TENSOR.unpack(memory)
    _TENSOR.pack_into(memory, 0, data, *device, rank, code, bits, *rest)
    return capsule
