"""Where a work-item is, and how it waits for the others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pymlir.dialects import arith, gpu
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.c_types import UINT, ULONG
from pymlir.frontend.opencl.flow import NOTHING
from pymlir.frontend.opencl.memory import fence
from pymlir.frontend.opencl.numbers import Number, choose, from_index, known, truth
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.pointers import Operand
from pymlir.ir import Value

# Each takes an axis and the global offset along it.
QUERIES: dict[str, Callable[[Any, Value], Value]] = {
    "get_global_id": lambda axis, offset: arith.AddI(gpu.GlobalId(axis), offset),
    "get_global_offset": lambda axis, offset: offset,
    "get_global_size": lambda axis, offset: arith.MulI(gpu.GridDim(axis), gpu.BlockDim(axis)),
    "get_group_id": lambda axis, offset: gpu.BlockId(axis),
    "get_local_id": lambda axis, offset: gpu.ThreadId(axis),
    "get_local_size": lambda axis, offset: gpu.BlockDim(axis),
    "get_num_groups": lambda axis, offset: gpu.GridDim(axis),
}


def _query(call: Call) -> Number:
    call.expect(1)
    call.launch.sees_groups |= call.name != "get_global_id"
    dimension = call.number(0, UINT)
    answer = known(call.name.endswith(("_size", "_groups")), ULONG)
    for position, axis in enumerate("xyz"):
        if not dimension.is_known or dimension.data == position:
            found = from_index(QUERIES[call.name](axis, call.launch.offsets[position]), ULONG)
            answer = choose(truth(binary("==", dimension, known(position, UINT))), found, answer)
    return answer


def _work_dim(call: Call) -> Number:
    call.expect(0)
    return from_index(call.launch.dimensions, UINT)


def _synchronize(call: Call) -> Operand:
    """Whatever the flags, both global and local memory are ordered."""
    call.expect(1)
    call.number(0, UINT)
    if call.name.endswith("barrier"):
        call.launch.sees_groups = True
        gpu.Barrier()
    else:
        fence()
    return NOTHING


_SYNCHRONIZING = "barrier", "work_group_barrier", "mem_fence", "read_mem_fence", "write_mem_fence"
BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys(QUERIES, _query),
    **dict.fromkeys(_SYNCHRONIZING, _synchronize),
    "get_work_dim": _work_dim,
}
