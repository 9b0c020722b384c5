"""C's types as NumPy's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pymlir.frontend.opencl.c_types import BOOL, ULONG, Array, CType, Numeric, PointerTo, Record
from pymlir.ir import MLIRError

_Leaves = Iterator[tuple[int, np.dtype[Any]]]
"""Each number in a type, after its offset."""


def dtype_of(type: CType) -> np.dtype[Any]:
    """That of an array of the type; for a vector or an array, that of its lanes or elements."""
    if isinstance(type, Array):
        return dtype_of(type.element)
    if isinstance(type, PointerTo):
        return dtype_of(ULONG)
    if isinstance(type, Numeric):
        return np.dtype({"s": "i"}.get(type.kind, type.kind) + str(type.bits // 8))
    if not isinstance(type, Record):
        return np.dtype(np.uint8)
    names, formats = [], []
    for at, (name, declared, _) in enumerate(type.members):
        element = dtype_of(declared.type)
        count = declared.type.size // max(element.itemsize, 1)
        names.append(name or f"unnamed {at}")
        formats.append(element if count == 1 else np.dtype((element, count)))
    offsets = [member.offset for member in type.members]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": type.size})


def _leaves(dtype: np.dtype[Any], start: int = 0) -> _Leaves:
    if dtype.subdtype:
        for offset in range(0, dtype.itemsize, dtype.base.itemsize or 1):
            yield from _leaves(dtype.base, start + offset)
    elif dtype.fields:
        for field in dtype.fields.values():
            yield from _leaves(field[0], start + field[1])
    else:
        yield start, dtype


def _has_members(leaves: set[tuple[int, np.dtype[Any]]], type: CType, start: int) -> bool:
    """Whether each number of a type is among the leaves. A union may be given as anything."""
    if isinstance(type, Record):
        return type.keyword == "union" or all(
            _has_members(leaves, each.declared.type, start + each.offset) for each in type.members
        )
    if isinstance(type, Array):
        offsets = range(start, start + type.size, type.element.size or 1)
        return all(_has_members(leaves, type.element, offset) for offset in offsets)
    if not isinstance(type, Numeric):  # A pointer, which the kernel does not use.
        return True
    lane, offsets = dtype_of(type), range(start, start + type.size, type.scalar.size)
    allowed = [lane, *map(np.dtype, ("i1", "u1"))] if type == BOOL else [lane]
    return all(any((at, each) in leaves for each in allowed) for at in offsets[: type.lanes])


def check_dtype(dtype: np.dtype[Any], type: CType) -> None:
    while isinstance(type, Array):
        type = type.element
    if dtype.hasobject:
        raise MLIRError("cannot take Python objects")
    if isinstance(type, Record) and dtype != (wanted := dtype_of(type)):
        if dtype.itemsize != type.size or not _has_members(set(_leaves(dtype)), type, 0):
            offsets = [member.offset for member in type.members]
            layout = f"{type.size} bytes with fields at {offsets}"
            raise MLIRError(f"needs a structured dtype of {layout}, such as {wanted}, not {dtype}")
    elif isinstance(type, Numeric) and dtype != (lane := dtype_of(type)):
        if {field[0] for field in (dtype.fields or {}).values()} != {
            lane
        } or dtype.itemsize != type.size:
            raise MLIRError(f"needs {lane}, not {dtype}")
