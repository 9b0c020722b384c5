"""Checking a call's arguments against the kernel's parameters, and putting them in its form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from pymlir.frontend.opencl.c_types import Array, CType, Numeric, PointerTo, Record, round_up
from pymlir.ir import FloatType, MemRefType, MLIRError, bit_width

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

_LOCAL_ALIGNMENT = 128
_LOCAL_BYTES = {"cuda": 48 << 10, "hip": 64 << 10}
_HOST_LOCAL_BYTES = 2 << 20


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a `__local` pointer: so many bytes for each work-group."""

    size: int


def dtype_of(type: Numeric) -> np.dtype[Any]:
    """That of a scalar, or of a vector's lanes."""
    return np.dtype({"s": "i"}.get(type.kind, type.kind) + str(type.bits // 8))


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return (
        f"a {value.dtype} scalar" if isinstance(value, np.generic) else f"'{type(value).__name__}'"
    )


def _check_dtype(dtype: np.dtype[Any], type: CType) -> None:
    while isinstance(type, Array):
        type = type.element
    if dtype.hasobject:
        raise MLIRError("cannot take Python objects")
    if isinstance(type, Record):
        offsets = [field[1] for field in (dtype.fields or {}).values()]
        wanted = [member.offset for member in type.members]
        if (
            dtype.itemsize != type.size
            or type.keyword == "struct"
            and not set(wanted) <= set(offsets)
        ):
            layout = f"{type.size} bytes with fields at {wanted}"
            raise MLIRError(f"needs a structured dtype of {layout}, not {dtype}")
    elif isinstance(type, Numeric):
        lanes = {field[0] for field in (dtype.fields or {}).values()}
        is_whole_vector = lanes == {dtype_of(type)} and dtype.itemsize == type.size
        if dtype != dtype_of(type) and not is_whole_vector:
            raise MLIRError(f"needs {dtype_of(type)}, not {dtype}")


def _scalar(value: Any, type: Numeric) -> Any:
    if isinstance(value, np.generic):
        _check_dtype(value.dtype, type)
    elif not isinstance(value, Real if type.is_float else Integral):
        raise MLIRError(
            f"needs {'a number' if type.is_float else 'an integer'}, not {_describe(value)}"
        )
    if type.is_float:
        return float(value)
    low, high = type.limits
    if not low <= int(value) <= high:
        raise MLIRError(f"cannot hold {value}")
    return int(value) - (int(value) >> type.bits - 1 == 1) * (1 << type.bits)


def _by_value(value: Any, type: CType) -> Any:
    """A vector or struct, as an array of just that."""
    if isinstance(type, Numeric) and isinstance(value, tuple | list):
        lanes = [_scalar(each, type.scalar) for each in value]
        value = np.array(lanes, dtype_of(type if type.is_float else type.with_kind("s")))
        value = value.view(dtype_of(type))
    if not isinstance(value, np.ndarray | np.generic):
        raise MLIRError(f"needs a NumPy value, not {_describe(value)}")
    _check_dtype(value.dtype, type)
    used = type.scalar.size * type.lanes if isinstance(type, Numeric) else type.size
    if value.nbytes not in (used, type.size):
        raise MLIRError(f"needs {used} bytes, not {value.nbytes}")
    return np.frombuffer(value.tobytes().ljust(type.size, b"\0"), np.uint8)


def _buffer(value: Any, target: CType, is_written: bool) -> Any:
    if not isinstance(value, np.ndarray):
        raise MLIRError(f"needs a NumPy array, not {_describe(value)}")
    _check_dtype(value.dtype, target)
    flags = value.flags
    if not flags.c_contiguous or not flags.aligned:
        raise MLIRError("needs an array that is C-contiguous and aligned")
    if is_written and not flags.writeable:
        raise MLIRError("is written, but the array is read-only")
    return np.asarray(value).reshape(-1)


class Marshaller:
    def __init__(self, signature: Signature, target: str) -> None:
        self._signature = signature
        self._local_limit = _LOCAL_BYTES.get(target, _HOST_LOCAL_BYTES)
        # What each buffer is accessed as, which a cast in the kernel can change.
        self._stored = {
            position: np.dtype(
                f"{'f' if isinstance(type.element, FloatType) else 'i'}{bit_width(type.element) // 8}"
            )
            for position, type in enumerate(signature.inputs)
            if isinstance(type, MemRefType)
        }

    def marshal(self, arguments: Sequence[Any]) -> tuple[list[Any], int, bool]:
        """The values to pass, the bytes of `LocalMemory`, and whether a written array overlaps."""
        parameters, written = self._signature.parameters, self._signature.written
        if len(arguments) != len(parameters):
            raise MLIRError(f"takes {len(parameters)} arguments, not {len(arguments)}")
        values, local_bytes = [], 0
        for position, (parameter, value) in enumerate(zip(parameters, arguments, strict=True)):
            type = parameter.declared.type
            try:
                if position in self._stored:
                    value = self._flat(position, value, type)
                elif isinstance(type, Numeric):
                    value = _scalar(value, type)
                elif (
                    isinstance(value, LocalMemory)
                    and isinstance(value.size, Integral)
                    and value.size > 0
                ):
                    value, local_bytes = (
                        local_bytes,
                        round_up(local_bytes + int(value.size), _LOCAL_ALIGNMENT),
                    )
                else:
                    raise MLIRError(f"needs a LocalMemory of a positive size, not {value!r:.40}")
            except MLIRError as error:
                which = f"argument {position + 1} ({type} {parameter.name})".replace("* ", "*")
                raise MLIRError(f"{which} {error.diagnostic.message}") from None
            values.append(value)
        if (needed := local_bytes + self._signature.local_bytes) > self._local_limit:
            raise MLIRError(
                f"needs {needed} bytes of local memory, and {self._local_limit} are there"
            )
        overlap = any(
            one != other and np.may_share_memory(values[one], values[other])
            for one in self._stored
            if written[one]
            for other in self._stored
        )
        return values, local_bytes, overlap

    def _flat(self, position: int, value: Any, type: CType) -> Any:
        if isinstance(type, PointerTo):
            array = _buffer(value, type.target.type, self._signature.written[position])
        else:
            array = _by_value(value, type)
        if array.dtype == (stored := self._stored[position]):
            return array
        return array.view(np.uint8)[: array.nbytes - array.nbytes % stored.itemsize].view(stored)
