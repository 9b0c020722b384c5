"""A kernel's C parameters, as the binder takes them."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from pymlir.analysis.arguments import Access
from pymlir.analysis.sizes import byte_size, round_up
from pymlir.frontend.opencl.c_types import VOID, CType, ImageType, Numeric, PointerTo
from pymlir.ir import MemRefType, MLIRError, Type
from pymlir.opencl.dtypes import check_dtype, dtype_of
from pymlir.opencl.images import Image, Sampler, describe
from pymlir.runtime.parameters import Buffer, Parameter, Shortcut
from pymlir.runtime.queues import Queue
from pymlir.runtime.views import View, view_of

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

_LOCAL_ALIGNMENT = 128


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a `__local` pointer: so many bytes for each work-group."""

    size: int


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    is_scalar = isinstance(value, np.generic)
    return f"a NumPy {type(value).__name__}" if is_scalar else f"'{type(value).__name__}'"


def _number(value: Any, type: Numeric) -> np.generic:
    """A Python number is converted, but a NumPy one must have the type already."""
    low, high = type.limits
    if isinstance(value, np.generic):
        check_dtype(value.dtype, type)
    elif not isinstance(value, Real if type.is_float else Integral):
        wanted = "a number" if type.is_float else "an integer"
        raise MLIRError(f"needs {wanted}, not {_describe(value)}")
    elif not type.is_float and not low <= int(value) <= high:  # type: ignore[call-overload]
        raise MLIRError(f"cannot hold {value}")
    try:
        return dtype_of(type).type(value)  # type: ignore[no-any-return]
    except OverflowError:
        raise MLIRError("is too large") from None


class _Scalar(Parameter):
    def __init__(self, type: Type, c_type: Numeric) -> None:
        super().__init__(type)
        self._c_type = c_type

    def check(self, value: Any, queue: Queue) -> bytes:
        return _number(value, self._c_type).tobytes()

    def limits(self) -> tuple[int, int]:
        return self._c_type.limits


class _Pointer(Buffer):
    """A contiguous array is one row of the elements that the kernel accesses, after any cast."""

    def __init__(self, type: MemRefType, target: CType, is_written: bool) -> None:
        super().__init__(type, Access.DEVICE | (Access.WRITE if is_written else Access.NONE))
        self._target, self._size = target, byte_size(type.element)

    def check(self, value: Any, queue: Queue) -> View:
        if (view := view_of(value, queue)) is None:
            raise MLIRError(f"needs a NumPy array or a framework's, not {_describe(value)}")
        check_dtype(view.dtype, self._target)
        if not view.is_contiguous() or (view.address % view.dtype.alignment and view.nbytes):
            raise MLIRError("needs an array that is C-contiguous and aligned")
        if Access.WRITE in self.access and not view.is_writable:
            raise MLIRError("is written, but the array is read-only")
        return view

    def descriptor(self, view: View, address: int) -> list[int]:
        return [address, address, 0, view.nbytes // self._size, 1]

    def shortcut(self, example: Any) -> Shortcut | None:
        return Shortcut("5q", ["{0}_at", "{0}_at", "0", f"{{0}}_bytes // {self._size}", "1"])


class _ByValue(_Pointer):
    """A vector or a struct, which goes in a buffer of its own."""

    def check(self, value: Any, queue: Queue) -> View:
        type = self._target
        if isinstance(type, Numeric) and isinstance(value, tuple | list):
            value = np.array([_number(each, type.scalar) for each in value], dtype_of(type))
        if not isinstance(value, np.ndarray | np.generic):
            raise MLIRError(f"needs a NumPy value, not {_describe(value)}")
        check_dtype(value.dtype, type)
        used = type.scalar.size * type.lanes if isinstance(type, Numeric) else type.size
        if value.nbytes not in (used, type.size):
            raise MLIRError(f"needs {used} bytes, not {value.nbytes}")
        data = np.frombuffer(value.tobytes().ljust(type.size, b"\0"), np.uint8).copy()
        view = view_of(data, queue)
        assert view is not None
        return view


class Texels(_Pointer):
    """An image's array."""

    def __init__(
        self, type: MemRefType, image: ImageType, is_written: bool, uses: set[str]
    ) -> None:
        super().__init__(type, VOID, is_written)
        self._image, self._uses = image, uses

    def check(self, value: Any, queue: Queue) -> View:
        if not isinstance(value, Image):
            raise MLIRError(f"needs an Image, not {_describe(value)}")
        view = super().check(value.array, queue)
        self.describe(value, view)
        return view

    def describe(self, image: Image, view: View) -> list[int]:
        return describe(image, view.shape, view.dtype, self._image, self._uses)


class SamplerBits(Parameter):
    def check(self, value: Any, queue: Queue) -> bytes:
        if not isinstance(value, Sampler):
            raise MLIRError(f"needs a Sampler, not {_describe(value)}")
        return np.uint32(int(value)).tobytes()


class Local(Parameter):
    """Checking gives its bytes, which the kernel's call turns into its offset."""

    def check(self, value: Any, queue: Queue) -> bytes:
        if not isinstance(value, LocalMemory):
            raise MLIRError(f"needs a LocalMemory, not {_describe(value)}")
        if not isinstance(value.size, Integral) or not 0 < value.size < 2**62:
            raise MLIRError(f"needs a positive count of bytes, not {value.size!r}")
        return round_up(int(value.size), _LOCAL_ALIGNMENT).to_bytes(8, "little")


def parameters_of(kernel: Signature) -> list[Parameter]:
    found: list[Parameter] = []
    for each, type, is_written in zip(
        kernel.parameters, kernel.inputs, kernel.written, strict=False
    ):
        c_type = each.declared.type
        if "sampler" in each.declared.qualifiers:
            found.append(SamplerBits(type))
        elif not isinstance(type, MemRefType):
            found.append(_Scalar(type, c_type) if isinstance(c_type, Numeric) else Local(type))
        elif isinstance(c_type, ImageType):
            found.append(Texels(type, c_type, is_written, kernel.image_uses[len(found)]))
        elif isinstance(c_type, PointerTo):
            found.append(_Pointer(type, c_type.target.type, is_written))
        else:
            found.append(_ByValue(type, c_type, False))
    return found
