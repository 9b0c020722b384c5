"""The usual call, checked, packed and made by straight-line Python that is written for its types.

Some programs call a small function thousands of times. Whatever is unusual about a call, wrong or
not, sends it to the binder's general code. Only numbers and our own names go into the source.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from ctypes import c_size_t
from typing import Any, NamedTuple, Protocol

import numpy as np

from pymlir.analysis.alignment import ARGUMENT_ALIGNMENT
from pymlir.analysis.arguments import Access
from pymlir.ir import MLIRError
from pymlir.runtime import frameworks
from pymlir.runtime.arrays import Array
from pymlir.runtime.parameters import Buffer, Parameter
from pymlir.runtime.queues import Queue
from pymlir.runtime.values import Packet
from pymlir.runtime.views import View, borrow, is_torch

_UNUSUAL = TypeError, ValueError, OverflowError, RuntimeError, BufferError, MLIRError, struct.error
DECLINED = object()
_NAMES = {
    "word_at": c_size_t.from_address,
    "torch_stream": frameworks.torch_stream,
    "torch_will_write": frameworks.torch_will_write,
    "borrow": borrow,
    "UNUSUAL": _UNUSUAL,
    "DECLINED": DECLINED,
}


class FastCall(Protocol):
    """Gives the result of `run`, or else DECLINED.

    A kernel's `run` gets the address of the packed arguments. A function's gets the queue, its
    entry, that address, the arrays' base pointers, and whether the arrays are on a device.
    """

    def __call__(
        self, values: Sequence[Any], queue: Queue, run: Callable[..., Any], *extra: int
    ) -> Any: ...


def decline(values: Sequence[Any], queue: Queue, run: Callable[..., Any], *extra: int) -> Any:
    return DECLINED


class _Reading(NamedTuple):
    """Source for one kind of array, which is called `{0}` in it."""

    test: str
    """That it is contiguous, on the device, and writable if need be."""
    address: str
    dtype: object
    duty: str = ""
    """What to do after the call, so that a GPU is at work meanwhile."""


def _reading(example: Any, view: View, is_written: bool) -> _Reading | None:
    own_dtype = getattr(example, "dtype", None)
    if view.must_hold and hasattr(example, "__dlpack__"):
        test = f"{{0}}.device == {view.device} and {{0}}_loan.is_usual"
        return _Reading(test + " and {0}.is_writable" * is_written, "{0}.address", view.dtype)
    if example is not view.owner:
        return None
    if type(example) is np.ndarray:
        # NumPy's C interface fixes where the pointer is, and any other way takes twice as long.
        address = f"word_at(id({{0}}) + {object.__basicsize__}).value"
        return _Reading(
            "{0}.flags." + ("carray" if is_written else "c_contiguous"), address, view.dtype
        )
    if type(example) is Array:
        test = "{0}._memory.queue is queue and not {0}._memory.users and {0}._is_contiguous"
        return _Reading(test, "{0}._address", view.dtype)
    if not is_torch(type(example)) or view.dtype.kind == "c":
        return None
    test = "{0}.is_contiguous() and not {0}.is_neg()"
    if view.device == frameworks.HOST:
        return _Reading(f"{{0}}.is_cpu and {test}", "{0}.data_ptr()", own_dtype)
    test = f"stream is not None and {{0}}.get_device() == {view.device[1]} and {test}"
    return _Reading(test, "{0}.data_ptr()", own_dtype, "{0}.record_stream(stream)")


class Writer:
    """Takes the arguments of a call that has passed, in order, and writes code for its like."""

    def __init__(self, packet: Packet) -> None:
        self._names: dict[str, Any] = {**_NAMES, "packet": packet}
        self._count, self._format, self._stream = 0, "<", ""
        self._types, self._kinds, self._tests = ["True"], ["True"], ["True"]
        self._borrowed: list[str] = []
        self._set_up: list[str] = []
        self._duties: list[str] = []
        self._fields: list[str] = []
        self._bases: list[str] = []
        self._wide: list[str] = []

    def add(self, parameter: Parameter, example: Any, view: View | None, is_wide: bool) -> bool:
        """Gives whether it can. Kernels rely on the alignment of a buffer that `is_wide`."""
        name, self._count = f"a{self._count}", self._count + 1
        if (shortcut := parameter.shortcut(example)) is None:
            return False
        self._names[f"{name}_type"] = type(example)
        self._types.append(f"type({name}) is {name}_type")
        if view is not None and isinstance(parameter, Buffer):
            if (reading := _reading(example, view, Access.WRITE in parameter.access)) is None:
                return False
            self._names[f"{name}_dtype"] = reading.dtype
            self._borrowed += [name] * view.must_hold
            self._kinds.append(f"{name}.dtype is {name}_dtype and {reading.test.format(name)}")
            self._set_up.append(f"{name}_at = {reading.address.format(name)}")
            self._tests.append(f"{name}_at and not {name}_at % {view.dtype.alignment}")
            self._bases.append(shortcut.fields[0].format(name))
            self._wide += [f"{name}_at"] * is_wide
            if Access.WRITE in parameter.access and is_torch(type(example)):
                self._duties.append(f"torch_will_write({name})")
            if reading.duty:
                self._duties.append(reading.duty.format(name))
                self._stream = f"stream = torch_stream({view.device[1]}, queue.handle)"
        self._set_up += [each.format(name) for each in shortcut.set_up]
        self._tests += [each.format(name) for each in shortcut.tests]
        self._fields += [each.format(name) for each in shortcut.fields]
        self._format += shortcut.format
        return True

    def require_alignment(self, is_aligned: bool) -> None:
        """That all wide buffers have it, or that one has not."""
        if self._wide:
            negation = "not " * is_aligned
            self._tests.append(f"{negation}({' | '.join(self._wide)}) % {ARGUMENT_ALIGNMENT}")

    def finish(
        self, rivals: Sequence[tuple[int, int]], extra: int, entry: int, is_on_device: bool
    ) -> FastCall:
        """The `rivals` must not overlap. It takes `extra` integers too. A kernel has no `entry`."""
        arguments, extras = [f"a{n}" for n in range(self._count)], [f"b{n}" for n in range(extra)]
        tests = self._tests + [
            f"not -a{a}_bytes < a{a}_at - a{b}_at < a{b}_bytes" for a, b in rivals
        ]
        used = " ".join([*tests, *self._fields])
        sizes = [f"{each}_bytes = {each}.nbytes" for each in arguments if f"{each}_bytes" in used]
        if self._borrowed:
            self._duties.append(f"queue.hold([{'_loan, '.join(self._borrowed)}_loan])")
        borrowing = [f"{e} = ({e}_loan := borrow({e}, queue)).view" for e in self._borrowed]
        self._names["pack_into"] = struct.Struct(self._format + "q" * extra).pack_into
        given = "packet.address"
        if entry:
            given = f"queue, {entry}, {given}, [{', '.join(self._bases)}], {is_on_device}"
        source = f"""
def call({", ".join(["values", "queue", "run", *extras])}):
    try:
        [{", ".join(arguments)}] = values
        if not ({" and ".join(self._types)}):
            return DECLINED
        {self._stream}
        {"; ".join(borrowing)}
        if not ({" and ".join(self._kinds)}):
            return DECLINED
        {"; ".join(self._set_up + sizes)}
        if not ({" and ".join(tests)}):
            return DECLINED
        pack_into({", ".join(["packet.words", "0", *self._fields, *extras])})
    except UNUSUAL:
        return DECLINED
    try:
        return run({given})
    finally:
        {"; ".join(self._duties) or "pass"}
"""
        exec(source, self._names)
        made: FastCall = self._names["call"]
        return made
