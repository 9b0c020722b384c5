"""Making arrays on a device."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import index
from typing import Any

import numpy as np

from pymlir.ir import MLIRError
from pymlir.runtime import dlpack
from pymlir.runtime.arrays import Array, Memory, upload
from pymlir.runtime.device import default_target, open_device
from pymlir.runtime.frameworks import HOST
from pymlir.runtime.values import dtype_named
from pymlir.runtime.views import contiguous_copy, torch_dtype, view_of


def _element(dtype: Any) -> np.dtype[Any]:
    dtype = torch_dtype(dtype) if type(dtype).__module__ == "torch" else dtype
    found = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
    if found.hasobject or found.kind in "SU":
        raise MLIRError(f"a device cannot hold an array of {found}")
    return found


def empty(
    shape: int | Sequence[int],
    dtype: Any = "float32",
    target: str | None = None,
    *,
    stream: object = None,
) -> Array:
    """An array with undefined elements, on a target's device: by default, a GPU if there is one."""
    sizes = tuple(map(index, shape)) if isinstance(shape, Sequence) else (index(shape),)
    if min(sizes, default=0) < 0:
        raise MLIRError(f"the shape {sizes} has a negative size")
    queue, dtype = open_device(target or default_target()).queue(stream), _element(dtype)
    memory = Memory(queue, queue.allocate(prod(sizes) * dtype.itemsize))
    return Array(memory, memory.address, sizes, dtype)


def to_device(array: Any, target: str | None = None, *, stream: object = None) -> Array:
    """A copy of an array, on a target's device: by default, a GPU if there is one."""
    queue = open_device(target or default_target()).queue(stream)
    if isinstance(array, Array) and array._memory.queue.device is not queue.device:
        array = array.numpy()
    view = view_of(array, queue) or view_of(np.asarray(array), queue)
    assert view is not None
    if view.device not in (HOST, queue.device.dlpack_device):
        raise MLIRError(
            f"the array is on {dlpack.describe(view.device)}; bring it to the host first"
        )
    if view.device == HOST and not view.is_contiguous():
        view = contiguous_copy(view)
    for each in view.streams:
        queue.follow(queue.device.queue(each))
    made = upload(queue, view.address, view.shape, view.strides, _element(view.dtype))
    queue.wait()
    return made
