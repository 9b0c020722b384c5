"""The kinds of parameter: what each takes from Python, and the bytes that it becomes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pymlir.analysis.arguments import Access
from pymlir.analysis.sizes import byte_size, round_up
from pymlir.ir import (
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    MLIRError,
    Type,
    VectorType,
    f16,
    f32,
    f64,
)
from pymlir.runtime.frameworks import HOST
from pymlir.runtime.queues import Queue
from pymlir.runtime.values import (
    WORD,
    AnyMemRef,
    check_elements,
    dtypes_for,
    encode,
    padded_shape,
    row_major,
)
from pymlir.runtime.views import View, contiguous_copy, view_of

_FLOAT_FORMATS: dict[Type, str] = {f16: "e6x", f32: "f4x", f64: "d"}
Gather = Callable[[View, Queue], View]
"""Makes a contiguous copy of an array on a device."""


class Shortcut(NamedTuple):
    """Python source for the usual argument, which is called `{0}` in it. See fast_calls.py."""

    format: str
    """Of its fields, for `struct`."""
    fields: Sequence[str]
    tests: Sequence[str] = ()
    set_up: Sequence[str] = ()


class Parameter:
    """A number, or a vector."""

    def __init__(self, type: Type) -> None:
        self.type = type
        self.slots = [round_up(byte_size(type), WORD)]
        """The bytes of each value that compiled code takes for it."""

    def check(self, value: Any, queue: Queue) -> bytes | View:
        return encode(value, self.type)

    def shortcut(self, example: Any) -> Shortcut | None:
        """For values of the example's type, which has passed `check`."""
        type = self.type
        if isinstance(type, FloatType) and isinstance(example, float | int | np.floating):
            return Shortcut(_FLOAT_FORMATS[type], ["{0}"]) if type in _FLOAT_FORMATS else None
        if isinstance(type, IntegerType | IndexType) and isinstance(example, int | np.integer):
            low, high = self.limits()
            return (
                Shortcut("q", ["{0}"], [f"{low} <= {{0}} <= {high}"]) if type.width <= 64 else None
            )
        return None

    def limits(self) -> tuple[int, int]:
        """Some integers that are accepted, and whose low bytes are their encoding."""
        assert isinstance(self.type, IntegerType | IndexType)
        width, sign = self.type.width, self.type.sign
        low = 0 if sign == "u" or width % 8 else -(1 << width - 1)
        return low, (1 << width >> (sign == "s")) - 1


class Buffer(Parameter):
    """A memref. The array that stands for it is used in place."""

    type: AnyMemRef

    def __init__(self, type: AnyMemRef, access: Access) -> None:
        super().__init__(type)
        self.access, self.slots = access, [WORD] * (byte_size(type) // WORD)
        self._is_freed = Access.FREE in access
        """The array stays the caller's, so such code gets a null pointer to free."""

    def check(self, value: Any, queue: Queue) -> View:
        if (view := view_of(value, queue)) is None:
            kinds = "a NumPy array, or one with DLPack or the buffer protocol,"
            raise MLIRError(f"expected {kinds} for '{self.type}', not {type(value).__name__}")
        self._check_shape(view)
        self._check_strides(view)
        if Access.WRITE in self.access:
            if not view.is_writable:
                raise MLIRError("the array is read-only, and may be written")
            if view.may_repeat_elements() and not _fixes_strides(self.type):
                raise MLIRError("the array's elements share memory, and may be written")
        return view

    def _check_shape(self, view: View) -> None:
        type, element, inner = self.type, self.type.element, self._vector_shape()
        if isinstance(element, VectorType):
            if padded_shape(element) != inner:
                raise MLIRError(f"'{type}' has padding, which an array has not")
            element = element.element
        check_elements(
            view, type, element, [*type.shape, *inner] if isinstance(type, MemRefType) else None
        )

    def _vector_shape(self) -> tuple[int, ...]:
        return tuple(self.type.element.shape) if isinstance(self.type.element, VectorType) else ()

    def _check_strides(self, view: View) -> None:
        type, inner, size = self.type, self._vector_shape(), byte_size(self.type.element)
        rank = len(view.shape) - len(inner)
        if inner and view.nbytes:
            is_dense = view.shape[rank:] == inner and view.is_contiguous(rank)
            if not is_dense or view.address % (inner[-1] * view.dtype.itemsize):
                raise MLIRError(
                    f"the vectors of '{type}' must be contiguous and aligned to their size"
                )
        if 0 in view.shape:
            return
        steps = list(zip(view.shape[:rank], view.strides, strict=False))
        if view.address % view.dtype.alignment or any(step % size for n, step in steps if n > 1):
            raise MLIRError(f"the array for '{type}' is not aligned to its elements")
        if not isinstance(type, MemRefType) or (type.layout is None and view.is_contiguous()):
            return
        if type.strided is None:
            raise MLIRError(f"'{type}' has no strides, so an array cannot stand for it")
        wanted = zip(type.strided.strides, steps, strict=True)
        if type.layout is None or any(
            fixed not in (None, step // size) and n > 1 for fixed, (n, step) in wanted
        ):
            strides = [step // size for _, step in steps]
            advice = "; a contiguous copy does" if type.layout is None else ""
            raise MLIRError(f"an array with strides {strides} does not fit '{type}'{advice}")

    def descriptor(self, view: View, address: int) -> list[int]:
        """Its fields, for an array whose first element is now at `address`."""
        type, size = self.type, byte_size(self.type.element)
        sizes = view.shape[: len(view.shape) - len(self._vector_shape())]
        offset, strides = 0, row_major(sizes)
        if not isinstance(type, MemRefType) or type.layout is not None:
            offset = isinstance(type, MemRefType) and type.strided and type.strided.offset or 0
            strides = tuple([step // size for step in view.strides[: len(sizes)]])
        base = address - offset * size
        return [0 if self._is_freed else base, base, offset, *sizes, *strides]

    def shortcut(self, example: Any) -> Shortcut | None:
        """For contiguous arrays of the example's dtype, at the address `{0}_at`, of `{0}_bytes`."""
        type = self.type
        if not isinstance(type, MemRefType) or self._vector_shape():
            return None
        sizes = [f"{{0}}_{dim}" if n is None else str(n) for dim, n in enumerate(type.shape)]
        strides = [" * ".join(sizes[dim + 1 :]) or "1" for dim in range(type.rank)]
        tests, set_up = [f"{{0}}.shape == ({''.join(f'{n}, ' for n in sizes)})"], []
        if not type.is_static:
            names = [each if n is None else "_" for each, n in zip(sizes, type.shape, strict=True)]
            set_up = [f"{', '.join(names)}, = {{0}}.shape"]
        if type.layout is not None:
            if type.strided is None or type.strided.offset:
                return None
            fixed = zip(type.strided.strides, strides, strict=True)
            tests += [f"{found} == {stride}" for stride, found in fixed if stride is not None]
        fields = ["0" if self._is_freed else "{0}_at", "{0}_at", "0", *sizes, *strides]
        return Shortcut("q" * len(self.slots), fields, tests, set_up)


class Tensor(Buffer):
    """A memref that stands for a value, so that a copy of the array does as well."""

    def __init__(self, type: AnyMemRef, access: Access, gather: Gather) -> None:
        super().__init__(type, access)
        self._gather = gather

    def check(self, value: Any, queue: Queue) -> View:
        if isinstance(value, np.generic):
            value = np.asarray(value)
        elif isinstance(value, int | float | complex):
            data = encode(value, self.type.element)
            value = np.frombuffer(data, dtypes_for(self.type.element)[0]).reshape(())
        view = view_of(value, queue)
        if view is not None and (view.address % view.dtype.alignment or not view.is_contiguous()):
            self._check_shape(view)
            if view.device == HOST:
                view = contiguous_copy(view)
            elif view.device == queue.device.dlpack_device:
                view = self._gather(view, queue)
        return super().check(value if view is None else view, queue)


def _fixes_strides(type: AnyMemRef) -> bool:
    return isinstance(type, MemRefType) and bool(type.strided and None not in type.strided.strides)


def parameter_for(type: Type, access: Access) -> Parameter:
    return Buffer(type, access) if isinstance(type, AnyMemRef) else Parameter(type)


def pack_words(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)
