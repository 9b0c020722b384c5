"""Checking a call's arguments against the kernel's parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from pymlir.chips import Chip
from pymlir.frontend.opencl.c_types import Array, CType, Numeric, PointerTo, Record, round_up
from pymlir.ir import MemRefType, MLIRError

if TYPE_CHECKING:
    from pymlir.frontend.opencl.kernels import Signature

_LOCAL_ALIGNMENT = 128
_Check = Callable[[Any], Any]
Spans = dict[int, tuple[int, int]]
"""Where each array starts and ends, by its position among the arguments."""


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
    is_scalar = isinstance(value, np.generic)
    return f"a NumPy {type(value).__name__}" if is_scalar else f"'{type(value).__name__}'"


def _check_dtype(dtype: np.dtype[Any], type: CType) -> None:
    while isinstance(type, Array):
        type = type.element
    fields = (dtype.fields or {}).values()
    if dtype.hasobject:
        raise MLIRError("cannot take Python objects")
    if isinstance(type, Record):
        wanted = [member.offset for member in type.members]
        lacks_field = type.keyword == "struct" and not {field[1] for field in fields} >= set(wanted)
        if dtype.itemsize != type.size or lacks_field:
            layout = f"{type.size} bytes with fields at {wanted}"
            raise MLIRError(f"needs a structured dtype of {layout}, not {dtype}")
    elif isinstance(type, Numeric) and dtype != (lane := dtype_of(type)):
        if {field[0] for field in fields} != {lane} or dtype.itemsize != type.size:
            raise MLIRError(f"needs {lane}, not {dtype}")


def _scalar(c_type: Numeric) -> _Check:
    """Gives a Python number; an integer as the signed one with its bits."""
    own, is_float, (low, high) = dtype_of(c_type).type, c_type.is_float, c_type.limits
    usual, sign_bit = (own, float if is_float else int), 1 << c_type.bits - 1

    def check(value: Any) -> float:
        if type(value) not in usual:
            if isinstance(value, np.generic):
                _check_dtype(value.dtype, c_type)
            elif not isinstance(value, Real if is_float else Integral):
                wanted = "a number" if is_float else "an integer"
                raise MLIRError(f"needs {wanted}, not {_describe(value)}")
        if is_float:
            return float(own(value))
        if not low <= (number := int(value)) <= high:
            raise MLIRError(f"cannot hold {value}")
        return number - 2 * sign_bit if number >= sign_bit else number

    return check


def _by_value(type: CType, value: Any) -> Any:
    """A vector or struct, as an array of its bytes."""
    if isinstance(type, Numeric) and isinstance(value, tuple | list):
        passed = type if type.is_float else type.with_kind("s")
        value = np.array(list(map(_scalar(type.scalar), value)), dtype_of(passed))
        value = value.view(dtype_of(type))
    if not isinstance(value, np.ndarray | np.generic):
        raise MLIRError(f"needs a NumPy value, not {_describe(value)}")
    _check_dtype(value.dtype, type)
    used = type.scalar.size * type.lanes if isinstance(type, Numeric) else type.size
    if value.nbytes not in (used, type.size):
        raise MLIRError(f"needs {used} bytes, not {value.nbytes}")
    return np.frombuffer(value.tobytes().ljust(type.size, b"\0"), np.uint8).copy()


def _buffer(target: CType, is_written: bool) -> _Check:
    def check(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            raise MLIRError(f"needs a NumPy array, not {_describe(value)}")
        _check_dtype(value.dtype, target)
        if not value.flags.c_contiguous or not value.flags.aligned:
            raise MLIRError("needs an array that is C-contiguous and aligned")
        if is_written and not value.flags.writeable:
            raise MLIRError("is written, but the array is read-only")
        return np.asarray(value)

    return check


def _local(value: Any) -> int:
    if not isinstance(value, LocalMemory):
        raise MLIRError(f"needs a LocalMemory, not {_describe(value)}")
    if not isinstance(value.size, Integral) or value.size <= 0:
        raise MLIRError(f"needs a positive count of bytes, not {value.size!r}")
    return round_up(int(value.size), _LOCAL_ALIGNMENT)


class Checker:
    def __init__(self, signature: Signature, chip: Chip) -> None:
        self._signature = signature
        self._local_limit = chip.total_workgroup_bytes
        self._checks: list[_Check] = []
        for parameter, is_written in zip(signature.parameters, signature.written, strict=True):
            type = parameter.declared.type
            if isinstance(type, PointerTo):
                is_local = type.target.space == "local"
                self._checks.append(_local if is_local else _buffer(type.target.type, is_written))
            elif isinstance(type, Numeric) and not type.is_vector:
                self._checks.append(_scalar(type))
            else:
                self._checks.append(partial(_by_value, type))
        self._locals = [at for at, check in enumerate(self._checks) if check is _local]
        self._arrays = [at for at, t in enumerate(signature.inputs) if isinstance(t, MemRefType)]

    def check(self, arguments: Sequence[Any]) -> tuple[list[Any], Spans, int, bool]:
        """Gives the arrays and numbers, in which a `LocalMemory` has become its offset; the spans;
        the bytes of all `LocalMemory`; and whether a written array shares memory with another.
        """
        if len(arguments) != len(self._checks):
            count = len(self._checks)
            raise MLIRError(f"takes {count} argument{'s' * (count != 1)}, not {len(arguments)}")
        values: list[Any] = []
        try:
            for check, value in zip(self._checks, arguments, strict=True):
                values.append(check(value))
        except (MLIRError, OverflowError) as error:
            parameter = self._signature.parameters[len(values)]
            spelt = f"{parameter.declared.type} {parameter.name}".replace("* ", "*")
            cause = error.diagnostic.message if isinstance(error, MLIRError) else "is too large"
            raise MLIRError(f"argument {len(values) + 1} ({spelt}) {cause}") from None
        local_bytes = 0
        for at in self._locals:
            values[at], local_bytes = local_bytes, local_bytes + values[at]
        if (needed := local_bytes + self._signature.local_bytes) > self._local_limit:
            raise MLIRError(f"needs {needed} bytes of local memory, of {self._local_limit}")
        starts = {at: values[at].ctypes.data for at in self._arrays}
        spans = {at: (start, start + values[at].nbytes) for at, start in starts.items()}
        overlap = any(
            spans[one][0] < spans[other][1] and spans[other][0] < spans[one][1]
            for one, other in self._signature.rivals
        )
        return values, spans, local_bytes, overlap
