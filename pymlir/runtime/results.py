"""The results of a call, as Python's values. A buffer that the call owns is handed on as it is."""

from __future__ import annotations

import struct
from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np

from pymlir.analysis.sizes import byte_size, round_up
from pymlir.driver.artifact import Signature
from pymlir.ir import MemRefType, VectorType
from pymlir.runtime import cpu
from pymlir.runtime.arrays import Array, Memory, download, upload
from pymlir.runtime.queues import Queue, Temporaries
from pymlir.runtime.values import (
    WORD,
    AnyMemRef,
    HostMemory,
    Packet,
    decode,
    dtypes_for,
    padded_shape,
    row_major,
    strided_at,
    words_at,
)

_GLOBAL = 0xDEADBEEF
"""What a `memref.global` has in place of a pointer to free."""
_Layout = tuple[int, int, tuple[int, ...], list[int] | None]
"""The allocated pointer, the first element's address, the shape, and any strides, in bytes."""


class _Allocation(HostMemory):
    """From `malloc`."""

    __slots__ = ("base",)
    base: int

    def __del__(self, free: Any = cpu.free) -> None:
        free(self.base)


class _Buffer:
    """A result that is a memref."""

    def __init__(self, type: AnyMemRef, offset: int, is_borrowed: bool) -> None:
        self._type, self._offset, self.is_borrowed = type, offset, is_borrowed
        self._vector = type.element if isinstance(type.element, VectorType) else None
        self._unpack = struct.Struct(f"{byte_size(type) // WORD}q").unpack_from
        self._dense_shape: slice | None = None
        if isinstance(type, MemRefType) and not type.layout and not self._vector:
            self._dense_shape = slice(3, 3 + type.rank)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return dtypes_for((self._vector or self._type).element)[0]

    def read(self, words: Any) -> _Layout:
        fields = self._unpack(words, self._offset)
        if self._dense_shape:
            return fields[0], fields[1], fields[self._dense_shape], None
        if not isinstance(self._type, MemRefType):
            rank, descriptor = fields
            fields = words_at(descriptor, 3 + 2 * rank)
            cpu.free(descriptor)
        middle, size = (len(fields) + 3) // 2, byte_size(self._type.element)
        shape, strides = fields[3:middle], [size * each for each in fields[middle:]]
        if self._vector:
            shape += tuple(self._vector.shape)
            strides += row_major(padded_shape(self._vector), self.dtype.itemsize)
        return fields[0], fields[1] + fields[2] * size, shape, strides


class Results:
    """Of one function. Compiled code takes `packet.address`, and fills in the packet."""

    def __init__(self, signature: Signature) -> None:
        sizes = [round_up(byte_size(each), WORD) for each in signature.outputs]
        self.packet = Packet(sizes)
        self._kinds = [
            _Buffer(type, sum(sizes[:at]), at in signature.borrowed)
            if isinstance(type, AnyMemRef)
            else type
            for at, type in enumerate(signature.outputs)
        ]

    def take(self, queue: Queue, left: Temporaries, given: Container[int], on_device: bool) -> Any:
        """The result, or a tuple. `left` loses what is kept; `given` has the arguments' bases."""
        results: list[Any] = []
        owners: dict[int, Memory | _Allocation] = {}
        for kind in self._kinds:
            if not isinstance(kind, _Buffer):
                results.append(decode(self.packet.places[len(results)], kind))
                continue
            base, address, shape, strides = kind.read(self.packet.words)
            is_new = not (kind.is_borrowed or base == _GLOBAL or base in owners or base in given)
            if is_new and base not in left and not queue.is_devices(base):
                owners[base] = memory = _Allocation.from_address(1)
                memory.base = base
                if not on_device:
                    results.append(strided_at(address, shape, strides, kind.dtype, memory))
                    continue
            elif is_new and on_device and left.get(base) is False:
                del left[base]
                owners[base] = kept = Memory(queue, base)
                results.append(Array(kept, address, shape, kind.dtype, strides))
                continue
            steps = strides or row_major(shape, kind.dtype.itemsize)
            results.append(
                (upload if on_device else download)(queue, address, shape, steps, kind.dtype)
            )
            if on_device and not (
                base in left or base in given or isinstance(owners.get(base), Memory)
            ):
                queue.wait()  # The source may be the host's.
        return tuple(results) if len(results) > 1 else results[0]
