"""The usual call, checked and packed by straight-line Python that is written for its types.

Some programs call a small function thousands of times. Whatever is unusual about a call, wrong or
not, sends it to the binder's general code. Only numbers and our own names go into the source.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from ctypes import c_size_t
from typing import Any, NamedTuple, Protocol

import numpy as np

from pymlir.analysis.alignment import ARGUMENT_ALIGNMENT
from pymlir.analysis.arguments import Access
from pymlir.runtime import frameworks
from pymlir.runtime.arrays import Array
from pymlir.runtime.parameters import Buffer, Parameter
from pymlir.runtime.queues import Queue
from pymlir.runtime.values import Packet
from pymlir.runtime.views import View, is_torch

_UNUSUAL = TypeError, ValueError, OverflowError, RuntimeError, struct.error


class Packer(Protocol):
    def __call__(self, values: Sequence[Any], queue: Queue, *extra: int) -> int | None: ...


class FastCall(NamedTuple):
    pack: Packer
    is_on_device: bool = False


NEVER = FastCall(lambda values, queue, *extra: None)


def _reading(example: Any, view: View, is_written: bool) -> tuple[str, str, list[str]] | None:
    """For arrays like this one: a test that `{0}` is contiguous here, its address, and duties."""
    if type(example) is np.ndarray:
        # NumPy's C interface fixes where the pointer is, and any other way takes twice as long.
        flag = "carray" if is_written else "c_contiguous"
        return f"{{0}}.flags.{flag}", f"word_at(id({{0}}) + {object.__basicsize__}).value", []
    if type(example) is Array:
        test = "{0}._memory.queue is queue and not {0}._memory.users and {0}._is_contiguous"
        return test, "{0}._address", []
    if not is_torch(type(example)) or view.dtype.kind == "c":
        return None
    test = "{0}.is_contiguous() and not {0}.is_neg()"
    if view.device == frameworks.HOST:
        return f"{{0}}.is_cpu and {test}", "{0}.data_ptr()", []
    on_device = f"stream is not None and {{0}}.get_device() == {view.device[1]}"
    return f"{on_device} and {test}", "{0}.data_ptr()", ["{0}.record_stream(stream)"]


def write(
    parameters: Sequence[Parameter],
    examples: Sequence[Any],
    views: Mapping[int, tuple[View, bool]],
    rivals: Sequence[tuple[int, int]],
    packet: Packet,
    extra: int,
) -> FastCall:
    """For calls like one that passed. Each view comes with whether kernels need it aligned."""
    names: dict[str, Any] = {
        "word_at": c_size_t.from_address,
        "packet": packet,
        "UNUSUAL": _UNUSUAL,
    }
    names["torch_stream"] = frameworks.torch_stream
    first, set_up, tests, duties, fields, format = ["True"], [], ["True"], [], [], "<"
    ordinals = set()
    for at, (parameter, example) in enumerate(zip(parameters, examples, strict=True)):
        if (shortcut := parameter.shortcut(example)) is None:
            return NEVER
        name, names[f"type{at}"] = f"a{at}", type(example)
        first.append(f"type({name}) is type{at}")
        if isinstance(parameter, Buffer):
            view, is_wide = views[at]
            reading = _reading(example, view, Access.WRITE in parameter.access)
            if reading is None or view.owner is not example:
                return NEVER
            test, address, more = reading
            names[f"dtype{at}"] = examples[at].dtype
            first.append(f"{name}.dtype is dtype{at} and {test.format(name)}")
            set_up.append(f"{name}_at = {address.format(name)}")
            tests.append(
                f"not {name}_at % {ARGUMENT_ALIGNMENT if is_wide else view.dtype.alignment}"
            )
            duties += [each.format(name) for each in more]
            ordinals |= {view.device[1]} if more else set()
        set_up += [each.format(name) for each in shortcut.set_up]
        tests += [each.format(name) for each in shortcut.tests]
        fields += [each.format(name) for each in shortcut.fields]
        format += shortcut.format
    sized = {at for pair in rivals for at in pair} | {
        at for at in views if f"a{at}_bytes" in f"{fields}"
    }
    set_up += [f"a{at}_bytes = a{at}.nbytes" for at in sized]
    tests += [f"not -a{a}_bytes < a{a}_at - a{b}_at < a{b}_bytes" for a, b in rivals]
    names["pack_into"] = struct.Struct(format + "q" * extra).pack_into
    extras = [f"extra{n}" for n in range(extra)]
    source = f"""
def pack({", ".join(["values", "queue", *extras])}):
    try:
        [{", ".join(f"a{at}" for at in range(len(parameters)))}] = values
        {"".join(f"stream = torch_stream({each}, queue.handle)" for each in ordinals)}
        if {" and ".join(first)}:
            {"; ".join(set_up)}
            if {" and ".join(tests)}:
                {"; ".join(duties)}
                pack_into({", ".join(["packet.words", "0", *fields, *extras])})
                return packet.address
    except UNUSUAL:
        pass
"""
    exec(source, names)
    is_on_device = any(
        view.device != frameworks.HOST or isinstance(view.owner, Array)
        for view, _ in views.values()
    )
    return FastCall(names["pack"], is_on_device)
