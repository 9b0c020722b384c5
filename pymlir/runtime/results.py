"""The results of a call, as Python's values. A buffer that the call owns is handed on as it is."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from pymlir.analysis.sizes import byte_size, round_up
from pymlir.driver.artifact import Signature
from pymlir.ir import MemRefType, VectorType
from pymlir.runtime import cpu
from pymlir.runtime.arrays import Array, Memory, download, upload
from pymlir.runtime.queues import Queue, Temporaries
from pymlir.runtime.values import (
    WORD,
    AnyMemRef,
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


class _Allocation:
    """Memory from `malloc`."""

    def __init__(self, address: int) -> None:
        self._address = address

    def __del__(self, free: Any = cpu.free) -> None:
        free(self._address)


class Results:
    """Of one function. Compiled code takes `packet.address`, and fills in the packet."""

    def __init__(self, signature: Signature) -> None:
        self._types, self._borrowed = signature.outputs, signature.borrowed
        self.packet = Packet([round_up(byte_size(each), WORD) for each in self._types])

    def take(self, queue: Queue, left: Temporaries, given: Container[int], on_device: bool) -> Any:
        """None, the result, or a tuple. `left` loses what is kept; `given` has the arguments."""
        results, owners = [], dict[int, object]()
        for at, (type, place) in enumerate(zip(self._types, self.packet.places, strict=True)):
            if not isinstance(type, AnyMemRef):
                results.append(decode(place, type))
                continue
            base, address, shape, strides, dtype = _read(type, place)
            is_new = not (
                at in self._borrowed or base == _GLOBAL or base in given or base in owners
            )
            if is_new and base not in left:
                owners[base] = _Allocation(base)
                if not on_device:
                    results.append(strided_at(address, shape, strides, dtype, owners[base]))
                    continue
            elif is_new and on_device and not left[base]:
                del left[base]
                owners[base] = kept = Memory(queue, base)
                results.append(Array(kept, address, shape, dtype, strides))
                continue
            results.append(
                (upload if on_device else download)(queue, address, shape, strides, dtype)
            )
            if on_device and not (
                base in left or base in given or isinstance(owners.get(base), Memory)
            ):
                queue.wait()  # The source may be the host's.
        return tuple(results) if len(results) > 1 else results[0] if results else None


def _read(type: AnyMemRef, place: int) -> tuple[Any, ...]:
    """A memref's allocated pointer; then its address, shape, strides in bytes and dtype."""
    if isinstance(type, MemRefType):
        fields = words_at(place, 3 + 2 * (rank := type.rank))
    else:
        rank, descriptor = words_at(place, 2)
        fields = words_at(descriptor, 3 + 2 * rank)
        cpu.free(descriptor)
    element, size, inner = type.element, byte_size(type.element), tuple[int, ...]()
    if isinstance(element, VectorType):
        inner, element = tuple(element.shape), element.element
    dtype, (base, aligned, offset) = dtypes_for(element)[0], fields[:3]
    strides = [size * each for each in fields[3 + rank :]]
    if inner and isinstance(type.element, VectorType):
        strides += row_major(padded_shape(type.element), dtype.itemsize)
    return base, aligned + offset * size, (*fields[3 : 3 + rank], *inner), strides, dtype
