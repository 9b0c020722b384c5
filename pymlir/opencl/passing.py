"""Checked arguments in the form that a launch takes."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from ctypes import addressof, c_int64
from struct import Struct
from typing import Any

import numpy as np

from pymlir.ir import FloatType, MemRefType, Type, bit_width
from pymlir.opencl.arguments import Spans

_WORD = 8
_FLOAT_SLOTS = {16: "e6x", 32: "f4x", 64: "d"}
_DESCRIPTOR = "qqqqq"
"""Two pointers, the offset, the length and the stride."""


def as_memrefs(inputs: Sequence[Type], values: Sequence[Any]) -> list[Any]:
    """Each array as a flat one of the type that the kernel accesses, which a cast can change."""
    passed = list(values)
    for at, type in enumerate(inputs):
        if isinstance(type, MemRefType):
            size, raw = bit_width(type.element) // 8, values[at].reshape(-1).view(np.uint8)
            kind = "f" if isinstance(type.element, FloatType) else "i"
            passed[at] = raw[: raw.size - raw.size % size].view(f"{kind}{size}")
    return passed


def _slot(type: Type) -> str:
    if isinstance(type, FloatType):
        return _FLOAT_SLOTS[type.width]
    return _DESCRIPTOR if isinstance(type, MemRefType) else "q"


class Packet(threading.local):
    """The arguments of a kernel that uses the host's memory: a word each, and pointers to them."""

    def __init__(self, inputs: Sequence[Type]) -> None:
        self.element_sizes = [
            bit_width(type.element) // 8 if isinstance(type, MemRefType) else 0 for type in inputs
        ]
        self.layout = Struct("<" + "".join(map(_slot, inputs)))
        self.words = (c_int64 * (self.layout.size // _WORD))()
        places = range(addressof(self.words), addressof(self.words) + self.layout.size, _WORD)
        self._pointers = (c_int64 * len(places))(*places)
        self.address = addressof(self._pointers)

    def pack(self, values: Sequence[Any], spans: Spans, trailing: Sequence[int]) -> int:
        """The address of the pointers, valid until this thread packs again."""
        fields: list[Any] = []
        sizes = self.element_sizes
        for at, value in enumerate(values):
            if sizes[at]:
                start, end = spans[at]
                fields += start, start, 0, (end - start) // sizes[at], 1
            else:
                fields.append(value)
        self.layout.pack_into(self.words, 0, *fields, *trailing)
        return self.address
