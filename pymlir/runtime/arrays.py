"""Arrays in a device's memory."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NoReturn

import numpy as np

from pymlir.ir import MLIRError
from pymlir.runtime import dlpack
from pymlir.runtime.queues import Queue
from pymlir.runtime.values import row_major, span_of

_NO_ORDER = -1
"""The stream by which a DLPack consumer asks for no ordering."""


class Memory:
    """An allocation, which is freed after the work of the queues that have used it."""

    __slots__ = "address", "queue", "users"

    def __init__(self, queue: Queue, address: int) -> None:
        self.queue, self.address = queue, address
        self.users: tuple[Queue, ...] = ()
        """The other queues on which a framework may use it at any time."""

    def share_with(self, queue: Queue) -> None:
        for each in (self.queue, *self.users):
            queue.follow(each)
        if queue is not self.queue and queue not in self.users:
            self.users += (queue,)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            with suppress(MLIRError):  # A device that has failed has said so.
                self.queue.discard(self.address, self.users)


class Array:
    """Memory on a device, from `to_device`, `empty` or a call. Frameworks take it by DLPack."""

    __slots__ = "__weakref__", "_address", "_is_contiguous", "_memory", "dtype", "shape", "strides"

    def __init__(
        self,
        memory: Memory,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: Sequence[int] | None = None,
    ) -> None:
        self._memory, self._address, self.shape, self.dtype = memory, address, shape, dtype
        dense = row_major(shape, dtype.itemsize)
        self.strides = dense if strides is None else tuple(strides)
        """In bytes, as NumPy's."""
        self._is_contiguous = self.strides == dense

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        device = self._memory.queue.device
        return f"<pymlir.Array of {self.dtype}, shape {self.shape}, on {device.name}>"

    def _copy(self, transfer: Callable[..., Any]) -> Any:
        queue = self._memory.queue
        for each in self._memory.users:
            queue.follow(each)
        return transfer(queue, self._address, self.shape, self.strides, self.dtype)

    def numpy(self) -> Any:
        """A copy on the host, once the work queued on the array is done."""
        return self._copy(download)

    def view(self, dtype: Any) -> Array:
        """The memory of a contiguous array, as one row of another dtype."""
        count, rest = divmod(self.nbytes, (dtype := np.dtype(dtype)).itemsize)
        if rest or not self._is_contiguous or self._address % dtype.alignment or dtype.hasobject:
            raise MLIRError(f"{self!r} is not a contiguous and aligned row of {dtype}")
        return Array(self._memory, self._address, (count,), dtype)

    def __deepcopy__(self, memo: object = None) -> Any:
        return self._copy(upload)

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        raise TypeError("a pymlir.Array cannot be pickled; its `numpy()` can")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a pymlir.Array reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._memory.queue.device.dlpack_device

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self._memory.queue.device
        if copy or (dl_device is not None and tuple(dl_device) != device.dlpack_device):
            raise BufferError("a pymlir.Array is exported only in place; `numpy` makes a copy")
        if stream != _NO_ORDER:
            self._memory.share_with(device.queue(stream or 0))
        tensor = dlpack.Tensor(self._address, self.shape, self.strides, self.dtype, True)
        return dlpack.write(tensor, device.dlpack_device, self._memory, max_version)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.__dlpack_device__()[0] != dlpack.CUDA:
            raise AttributeError("only an array on an NVIDIA GPU has __cuda_array_interface__")
        self._memory.share_with(queue := self._memory.queue.device.queue())
        return {
            "version": 3,
            "data": (self._address if self.size else 0, False),
            "shape": self.shape,
            "strides": None if self._is_contiguous else self.strides,
            "typestr": self.dtype.str,
            "stream": queue.handle or 1,
        }


def download(
    queue: Queue, address: int, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]
) -> Any:
    """A NumPy copy of memory on either side."""
    span = span_of(address, shape, strides, dtype.itemsize)
    memory = np.empty(len(span), np.uint8)
    queue.copy(memory.ctypes.data, span.start, len(span))
    queue.wait()
    found = np.ndarray(shape, dtype, memory, address - span.start, strides if span else None)
    return found if found.flags.c_contiguous else found.copy()


def upload(
    queue: Queue, address: int, shape: tuple[int, ...], strides: Sequence[int], dtype: np.dtype[Any]
) -> Array:
    """A copy of memory on either side. Memory of the host must stay until `queue.wait`."""
    span = span_of(address, shape, strides, dtype.itemsize)
    memory = Memory(queue, queue.allocate(len(span)))
    queue.copy(memory.address, span.start, len(span))
    return Array(memory, memory.address + address - span.start, shape, dtype, strides)
