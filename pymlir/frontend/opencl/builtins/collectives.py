"""Sub-groups and work-group collectives, on the gpu dialect's subgroup ops."""

from __future__ import annotations

import math
from functools import partial

from pymlir.chips import PORTABLE
from pymlir.dialects import arith, gpu, scf
from pymlir.frontend.opencl.builtins import elementwise
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.builtins.work_items import group_items, local_linear_id
from pymlir.frontend.opencl.c_types import BOOL, INT, UINT, ULONG, Array, Numeric, Qualified
from pymlir.frontend.opencl.flow import NOTHING
from pymlir.frontend.opencl.memory import fence
from pymlir.frontend.opencl.numbers import (
    Number,
    assemble,
    choose,
    convert,
    from_index,
    known,
    lane,
    lanewise,
    reinterpret,
    truth,
)
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.pointers import Operand
from pymlir.ir import Value

_SHUFFLES = {"": "idx", "_xor": "xor", "_up": "up", "_down": "down"}
_UINT4 = UINT.with_lanes(4)


def _size(call: Call) -> Number:
    call.launch.sees_groups = call.launch.sees_sub_groups = True
    return known(call.launch.sub_group_size, UINT)


def _lane(call: Call) -> Number:
    _size(call)
    return from_index(gpu.LaneId(), UINT)


def _number(call: Call) -> Number:
    _size(call)
    return from_index(gpu.SubgroupId(), UINT)


def _lanes_present(call: Call) -> Number:
    items = from_index(group_items(call.launch), UINT)
    left = binary("-", items, binary("*", _number(call), _size(call)))
    return elementwise.apply(call, "min", left, _size(call))


def _count(call: Call) -> Number:
    items = from_index(group_items(call.launch, "enqueued" in call.name), UINT)
    return binary("/", binary("+", items, known(_size(call).data - 1, UINT)), _size(call))


def _value(call: Call, count: int = 1) -> Number:
    call.expect(count)
    return call.number(0, call.shared_type([0], "suf"))


def _scalar(call: Call) -> Number:
    if (number := _value(call)).type.is_vector:
        raise call.mismatch()
    return number


# Moving values.


def _shuffled(call: Call, number: Number, mode: str, offset: Number) -> tuple[Number, Number]:
    """Another lane's value, and whether there is such a lane."""
    moved, valid = gpu.Shuffle(number.emit(), offset.emit(), _size(call).emit(), mode).results
    return Number(number.type, moved), Number(BOOL, valid)


def _shuffle(mode: str, call: Call) -> Number:
    number, offset = _value(call, 2), call.number(1, UINT)
    return lanewise(lambda each: _shuffled(call, each, mode, offset)[0], number)


def _broadcast(call: Call) -> Number:
    _size(call)
    is_first = call.name.endswith("first")
    number = _value(call, 1 if is_first else 2)
    source = None if is_first else call.number(1, UINT).emit()
    kind = "first_active_lane" if is_first else "specific_lane"
    return lanewise(lambda e: Number(e.type, gpu.SubgroupBroadcast(e.emit(), source, kind)), number)


def _group_broadcast(call: Call) -> Number:
    number = _value(call, min(max(len(call.arguments), 2), 4))
    given = [call.number(at, ULONG) for at in range(1, len(call.arguments))]
    ids = [each.as_index() for each in (*given, known(0, ULONG), known(0, ULONG))][:3]
    is_source = arith.CmpI("eq", local_linear_id(call.launch), local_linear_id(call.launch, ids))
    bits = reinterpret(number, number.type.with_kind("u"))
    offered = choose(Number(BOOL, is_source), bits, known(0, bits.type))
    return reinterpret(lanewise(partial(_reduced, call, "or"), offered), number.type)


def _barrier(call: Call) -> Operand:
    """The gpu dialect has none. A reduction makes the lanes meet, and fences order memory."""
    call.expect(2 if len(call.arguments) > 1 else 1)
    fence("release")
    _reduced(call, "or", known(0, UINT))
    fence("acquire")
    return NOTHING


# Reductions and scans.


def _reduced(call: Call, operation: str, number: Number) -> Number:
    """Over the group that the called function is named for."""
    kinds = {"s": "si", "u": "ui", "f": "numf"}
    kind = operation + kinds[number.type.kind] * (operation in ("min", "max"))
    call.launch.sees_groups = True
    if call.name.startswith("work_group"):
        return Number(number.type, gpu.AllReduce(number.emit(), kind=kind))
    _size(call)
    return Number(number.type, gpu.SubgroupReduce(number.emit(), kind))


def _reduce(operation: str, call: Call) -> Number:
    return _reduced(call, operation, _scalar(call))


def _vote(operation: str, call: Call) -> Number:
    call.expect(1)
    return _reduced(call, operation, convert(truth(call.number(0, INT)), INT))


def _identity(operation: str, type: Numeric) -> Number:
    low, high = (-math.inf, math.inf) if type.is_float else type.limits
    return known({"add": 0, "min": high, "max": low}[operation], type)


def _combined(call: Call, operation: str, first: Number, second: Number) -> Number:
    if operation != "add":
        return elementwise.apply(call, operation, first, second)
    add = arith.AddF if first.type.is_float else arith.AddI
    return Number(first.type, add(first.emit(), second.emit()))


def _scan(operation: str, call: Call) -> Number:
    """Hillis and Steele's, by shuffles."""
    total = _scalar(call)
    for step in range(_size(call).data.bit_length() - 1):
        earlier, exists = _shuffled(call, total, "up", known(1 << step, UINT))
        total = choose(exists, _combined(call, operation, earlier, total), total)
    result = total
    if "exclusive" in call.name:
        earlier, exists = _shuffled(call, total, "up", known(1, UINT))
        result = choose(exists, earlier, _identity(operation, total.type))
    if call.name.startswith("work_group"):
        return _combined(call, operation, _of_earlier_sub_groups(call, operation, total), result)
    return result


def _of_earlier_sub_groups(call: Call, operation: str, total: Number) -> Number:
    """The last lane of each sub-group has its total, which goes through local memory."""
    type, call.launch.most_items = total.type, PORTABLE.max_items
    room = Array(type, PORTABLE.max_items // _size(call).data)
    totals = call.slot(room, "totals", Qualified(room, "local")).retyped(type)
    is_last = binary("==", binary("+", _lane(call), known(1, UINT)), _lanes_present(call))
    with scf.when(truth(is_last).emit()):
        call.memory.store(totals.moved(_number(call)), total)
    gpu.Barrier()

    def add(position: Value, so_far: Value) -> list[Value]:
        other = call.memory.load_number(totals.moved(Number(UINT, position)), type)
        return [_combined(call, operation, Number(type, so_far), other).emit()]

    bounds = [each.emit() for each in (known(0, UINT), _number(call), known(1, UINT))]
    (found,) = scf.for_(bounds[0], bounds[1], bounds[2], [_identity(operation, type).emit()], add)
    gpu.Barrier()
    return Number(type, found)


# Ballots. A sub-group has at most 64 lanes, so a mask is a ulong.


def _as_ballot(mask: Number) -> Number:
    halves = [convert(each, UINT) for each in (mask, binary(">>", mask, known(32, UINT)))]
    return assemble([*halves, known(0, UINT), known(0, UINT)])


def _below(count: Number) -> Number:
    """The mask of the first lanes, up to all 64."""
    few = binary("-", binary("<<", known(1, ULONG), count), known(1, ULONG))
    return choose(truth(binary("<", count, known(64, UINT))), few, known(-1, ULONG))


def _through_own(call: Call) -> Number:
    return _below(binary("+", _lane(call), known(1, UINT)))


def _ballot(call: Call) -> Number:
    call.expect(1)
    type = ULONG if _size(call).data > 32 else UINT
    bit = binary("<<", convert(truth(call.number(0, INT)), type), _lane(call))
    mask = gpu.SubgroupReduce(bit.emit(), "or")
    return _as_ballot(convert(Number(type, mask), ULONG))


def _lane_mask(call: Call) -> Number:
    call.expect(0)
    relation = call.name.split("_")[3]
    less, through, present = _below(_lane(call)), _through_own(call), _below(_lanes_present(call))
    first, second = {
        "eq": (less, through), "ge": (less, present), "gt": (through, present),
        "le": (known(0, ULONG), through), "lt": (known(0, ULONG), less),
    }[relation]  # fmt: skip
    return _as_ballot(binary("^", first, second))


def _read_ballot(call: Call) -> Number:
    name = call.name.removeprefix("sub_group_").removeprefix("ballot_")
    call.expect(1 + (name == "bit_extract"))
    low, high = (convert(lane(call.number(0, _UINT4), at), ULONG) for at in (0, 1))
    mask = binary("|", low, binary("<<", high, known(32, UINT)))
    if name in ("inverse_ballot", "bit_extract"):
        position = call.number(1, UINT) if name == "bit_extract" else _lane(call)
        return convert(binary("&", binary(">>", mask, position), known(1, ULONG)), INT)
    if name == "inclusive_scan":
        counted = _through_own(call)
    else:
        counted = _below(_lane(call) if name == "exclusive_scan" else _lanes_present(call))
    function = {"find_lsb": "ctz", "find_msb": "clz"}.get(name, "popcount")
    found = convert(elementwise.apply(call, function, binary("&", mask, counted)), UINT)
    return binary("-", known(63, UINT), found) if name == "find_msb" else found


def _query(answer: Builtin, call: Call) -> Operand:
    call.expect(0)
    return answer(call)


_QUERIES = {
    "max_sub_group_size": _size, "sub_group_size": _lanes_present, "sub_group_id": _number,
    "sub_group_local_id": _lane, "num_sub_groups": _count, "enqueued_num_sub_groups": _count,
}  # fmt: skip
_OF_BOTH: dict[str, Builtin] = {
    "all": partial(_vote, "and"),
    "any": partial(_vote, "or"),
    **{
        f"{name}_{operation}": partial(function, operation)
        for name, function in (
            ("reduce", _reduce),
            ("scan_inclusive", _scan),
            ("scan_exclusive", _scan),
        )
        for operation in ("add", "min", "max")
    },
}
_BALLOT_READERS = "bit_extract bit_count inclusive_scan exclusive_scan find_lsb find_msb".split()
BUILTINS: dict[str, Builtin] = {
    **{f"get_{name}": partial(_query, answer) for name, answer in _QUERIES.items()},
    **{
        f"{group}_group_{name}": each
        for group in ("sub", "work")
        for name, each in _OF_BOTH.items()
    },
    **{f"sub_group_shuffle{name}": partial(_shuffle, mode) for name, mode in _SHUFFLES.items()},
    **{f"get_sub_group_{name}_mask": _lane_mask for name in ("eq", "ge", "gt", "le", "lt")},
    **{f"sub_group_ballot_{name}": _read_ballot for name in _BALLOT_READERS},
    "sub_group_inverse_ballot": _read_ballot,
    "sub_group_ballot": _ballot,
    "sub_group_barrier": _barrier,
    "sub_group_broadcast": _broadcast,
    "sub_group_broadcast_first": _broadcast,
    "sub_group_non_uniform_broadcast": _broadcast,
    "work_group_broadcast": _group_broadcast,
}
