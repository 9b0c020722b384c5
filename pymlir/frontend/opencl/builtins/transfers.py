"""Moving data: `vload` and `vstore` in all their forms, and the work-group's copies."""

from __future__ import annotations

import re
from functools import partial

from pymlir.dialects import gpu, scf
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.builtins.conversions import rounded_to_float
from pymlir.frontend.opencl.builtins.work_items import group_items, local_linear_id
from pymlir.frontend.opencl.c_types import BOOL, FLOAT, HALF, ULONG, Numeric
from pymlir.frontend.opencl.flow import NOTHING
from pymlir.frontend.opencl.numbers import convert, from_index, known
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.pointers import Operand, Pointer

_TRANSFER = re.compile(r"v(load|store)(a?_half)?(2|3|4|8|16)?(?:_(rt[ezpn]))?")


def _place(call: Call, form: str | None, lanes: int, writes: bool) -> tuple[Pointer, Numeric]:
    """Where the last two arguments, an offset and a pointer, lead."""
    call.expect(2 + writes)
    pointer, element = call.pointer(-1, writes=writes)
    if element.is_vector or element == BOOL or form and element != HALF:
        raise call.mismatch()
    stride = 4 if lanes == 3 and form == "a_half" else lanes
    count = binary("*", call.number(-2, ULONG), known(stride, ULONG))
    return pointer.moved(count), element.with_lanes(lanes)


def _load(form: str | None, lanes: int, call: Call) -> Operand:
    number = call.memory.load_number(*_place(call, form, lanes, writes=False))
    return convert(number, FLOAT.with_lanes(lanes)) if form else number


def _store(form: str | None, lanes: int, mode: str | None, call: Call) -> Operand:
    pointer, type = _place(call, form, lanes, writes=True)
    if form:
        number = call.number(0, call.shared_type([0], "f"))
        if number.type.lanes != lanes:
            raise call.mismatch()
        call.memory.store(pointer, rounded_to_float(number, type, mode))
    else:
        call.memory.store(pointer, call.number(0, type))
    return NOTHING


def find(name: str) -> Builtin | None:
    if not (match := _TRANSFER.fullmatch(name)):
        return None
    direction, form, lanes, mode = match.groups()
    if not (form or lanes) or mode and not (form and direction == "store"):
        return None
    if direction == "load":
        return partial(_load, form, int(lanes or 1))
    return partial(_store, form, int(lanes or 1), mode)


def _copy(call: Call) -> Operand:
    """The work-items share the copy out among them, and waiting for it is a barrier."""
    is_strided = "strided" in call.name
    call.expect(4 + is_strided)
    (destination, type), (source, other) = (
        call.pointer(0, writes=True),
        call.pointer(1, writes=False),
    )
    if type != other or {destination.target.space, source.target.space} != {"global", "local"}:
        raise call.mismatch()
    stride = call.number(3, ULONG) if is_strided else known(1, ULONG)
    item, items = local_linear_id(call.launch), group_items(call.launch)
    with scf.loop(item, call.number(2, ULONG).as_index(), items) as counter:
        position = from_index(counter, ULONG)
        steps = {"local": position, "global": binary("*", position, stride)}
        read, written = (each.moved(steps[each.target.space]) for each in (source, destination))
        call.memory.store(written, call.memory.load(read))
    return call.number(-1, ULONG)


def _wait(call: Call) -> Operand:
    call.expect(2)
    call.launch.sees_groups = True
    gpu.Barrier()
    return NOTHING


def _prefetch(call: Call) -> Operand:
    call.expect(2)
    call.pointer(0, writes=False)
    return NOTHING


BUILTINS: dict[str, Builtin] = {
    "async_work_group_copy": _copy,
    "async_work_group_strided_copy": _copy,
    "wait_group_events": _wait,
    "prefetch": _prefetch,
}
