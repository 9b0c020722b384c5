"""Any framework's array, seen in place."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pymlir.ir import MLIRError
from pymlir.runtime import dlpack, frameworks
from pymlir.runtime.arrays import Array
from pymlir.runtime.frameworks import HOST
from pymlir.runtime.queues import Queue
from pymlir.runtime.values import dtype_named, row_major, span_of, strided_at

_JAX = "jax", "jaxlib"
_IMMUTABLE = *_JAX, "tensorflow"
"""Their capsules do not say so."""
_seen: dict[int, tuple[dlpack.Tensor, tuple[int, int], object]] = {}
"""What the capsules of their living arrays say, by id. A model's weights come again and again."""
_loans: dict[int, weakref.ref[Loan]] = {}
"""Those of JAX's arrays that a queue still holds, and so has waited for. Asking JAX again takes
longer than a small kernel; holding on for longer would keep it from reusing the memory."""


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: Sequence[int]
    """In bytes."""
    dtype: np.dtype[Any]
    is_writable: bool
    device: tuple[int, int]
    owner: object
    """Keeps the memory."""
    streams: Sequence[object] = ()
    """Those on which the owner has work queued on it, and goes on to queue more."""
    must_hold: bool = False
    """Whether the owner would reuse the memory while our work on it is pending."""

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def span(self) -> range:
        return span_of(self.address, self.shape, self.strides, self.dtype.itemsize)

    def is_contiguous(self, first: int = 0) -> bool:
        """In C order, from a dimension on."""
        shape, strides = self.shape[first:], tuple(self.strides[first:])
        dense = row_major(shape, self.dtype.itemsize)
        return (
            strides == dense
            or 0 in shape
            or all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True))
        )

    def may_repeat_elements(self) -> bool:
        """As a broadcast or a sliding window does, and no slice or transpose."""
        extent = self.dtype.itemsize
        for step, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and step < extent and self.nbytes:
                return True
            extent += step * (size - 1)
        return False


def view_of(value: Any, queue: Queue) -> View | None:
    """For use on a queue, which a DLPack producer orders after its own work. None for no array."""
    if isinstance(value, np.ndarray):
        flags, address = value.flags, value.ctypes.data
        return View(address, value.shape, value.strides, value.dtype, flags.writeable, HOST, value)
    if isinstance(value, View):
        return value
    if isinstance(value, Array):
        return _of_array(value, queue)
    try:
        if is_torch(type(value)):
            return _of_torch(value)
        if hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__"):
            loan = borrow(value, queue)
            return loan.view._replace(owner=loan)
        if interface := getattr(value, "__cuda_array_interface__", None):
            return _of_cuda_interface(value, interface, queue)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise MLIRError(f"the {type(value).__name__} cannot be shared: {cause}") from None
    try:
        return (
            None if isinstance(value, np.generic) else view_of(np.asarray(memoryview(value)), queue)
        )
    except (TypeError, ValueError, BufferError):
        return None


def is_torch(kind: type) -> bool:
    return "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor)


def _of_array(array: Array, queue: Queue) -> View:
    memory, device = array._memory, array.__dlpack_device__()
    if memory.queue is not queue and memory.queue.device is queue.device:
        queue.follow(memory.queue)
        memory.queue = queue
    elif memory.queue is not queue and device == queue.device.dlpack_device != HOST:
        device = dlpack.FOREIGN, -1
    streams = [each.handle for each in memory.users]
    return View(
        array._address, array.shape, array.strides, array.dtype, True, device, array, streams
    )


@cache
def torch_dtype(dtype: object) -> np.dtype[Any]:
    return dtype_named(str(dtype).removeprefix("torch."))


def _of_torch(tensor: Any) -> View:
    """Its `__dlpack__` takes longer than a whole call, and refuses a model's parameters."""
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("it is a lazy conjugate or negation; resolve that first")
    device, streams = HOST if tensor.is_cpu else (dlpack.FOREIGN, -1), []
    if tensor.is_cuda:
        ordinal = tensor.get_device()
        device = dlpack.ROCM if sys.modules["torch"].version.hip else dlpack.CUDA, ordinal
        streams = [frameworks.torch_handle(ordinal)]
        tensor.record_stream(frameworks.torch_stream(ordinal, streams[0]))
    if device[0] != dlpack.FOREIGN and tensor.numel() and not tensor.untyped_storage().data_ptr():
        raise ValueError("it has no memory")
    dtype = torch_dtype(tensor.dtype)
    strides = [dtype.itemsize * each for each in tensor.stride()]
    return View(
        tensor.data_ptr(), tuple(tensor.shape), strides, dtype, True, device, tensor, streams
    )


class Loan:
    """Keeps a DLPack producer's memory, which its `view` does not."""

    def __init__(self, capsule: object, value: object, view: View, queue: Queue) -> None:
        self.capsule, self.value, self.view, self.queue = capsule, value, view, queue
        self.is_usual = not view.streams and view.is_contiguous()


def borrow(value: Any, queue: Queue) -> Loan:
    if (last := _loans.get(id(value))) and (loan := last()):
        if loan.queue is queue and not value.is_deleted():
            return loan
    seen = _seen.get(id(value))
    package = type(value).__module__.partition(".")[0]
    device = seen[1] if seen else dlpack.normal(tuple(value.__dlpack_device__()))
    ordering, streams = {}, []
    if device == queue.device.dlpack_device != HOST:
        ordering = {"stream": queue.handle or int(device[0] == dlpack.CUDA)}  # 1 is its default.
        if package == "cupy" and (own := frameworks.cupy_stream(device[1])).ptr != queue.handle:
            streams = [own]
    try:
        capsule = value.__dlpack__(max_version=(1, 1), **ordering)
    except TypeError:  # The protocol's own way to find an older producer.
        capsule = value.__dlpack__(**ordering)
    tensor = seen[0] if seen else dlpack.read(capsule)
    if not seen and package in _IMMUTABLE:
        tensor = tensor._replace(is_writable=False)
        _seen[id(value)] = tensor, device, weakref.ref(value, partial(_seen.pop, id(value)))
    loan = Loan(capsule, value, View(*tensor, device, None, streams, True), queue)
    if package in _JAX:
        _loans[id(value)] = weakref.ref(loan, partial(_loans.pop, id(value)))
    return loan


def _of_cuda_interface(value: object, interface: dict[str, Any], queue: Queue) -> View:
    if interface.get("mask") is not None:
        raise ValueError("it has a mask")
    (address, is_read_only), shape = interface["data"], tuple(interface["shape"])
    is_record = interface["typestr"][1] == "V" and "descr" in interface
    dtype = np.dtype(interface["descr" if is_record else "typestr"])
    strides = interface.get("strides") or row_major(shape, dtype.itemsize)
    device = queue.device.locate(address) if address else queue.device.dlpack_device
    streams = [interface["stream"]] if interface.get("stream") else []
    return View(address, shape, strides, dtype, not is_read_only, device, value, streams, True)


def contiguous_copy(view: View) -> View:
    """Of an array on the host."""
    copy = strided_at(view.address, view.shape, view.strides, view.dtype).copy()
    return View(copy.ctypes.data, copy.shape, copy.strides, copy.dtype, True, HOST, copy)
