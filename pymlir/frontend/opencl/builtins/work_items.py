"""Where a work-item is, and how it waits for the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pymlir.dialects import arith, gpu
from pymlir.frontend.opencl.builtins.call import Builtin, Call, Launch
from pymlir.frontend.opencl.c_types import LONG, UINT, ULONG, PointerTo
from pymlir.frontend.opencl.flow import NOTHING
from pymlir.frontend.opencl.memory import fence
from pymlir.frontend.opencl.numbers import Number, choose, from_index, known, truth
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.pointers import SPACES, Operand, Pointer, at_address, null
from pymlir.ir import Value


class _Axis:
    """Builds what a work-item knows of one dimension of its range."""

    def __init__(self, launch: Launch, position: int) -> None:
        self._axis, self._offset = "xyz"[position], launch.offsets[position]
        self._whole = launch.whole[position] if launch.whole else ()

    def global_id(self) -> Value:
        return arith.AddI(gpu.GlobalId(self._axis), self._offset)

    def global_offset(self) -> Value:
        if not self._whole:
            return self._offset
        return arith.SubI(self._offset, arith.MulI(self._whole[0], self._whole[2]))

    def global_size(self) -> Value:
        return self._whole[1] if self._whole else arith.MulI(self.num_groups(), self.local_size())

    def group_id(self) -> Value:
        own = gpu.BlockId(self._axis)
        return arith.AddI(own, self._whole[0]) if self._whole else own

    def num_groups(self) -> Value:
        return arith.CeilDivUI(*self._whole[1:]) if self._whole else gpu.GridDim(self._axis)

    def local_id(self) -> Value:
        return gpu.ThreadId(self._axis)

    def local_size(self) -> Value:
        return gpu.BlockDim(self._axis)

    def enqueued_local_size(self) -> Value:
        return self._whole[2] if self._whole else self.local_size()


QUERIES: dict[str, Callable[[_Axis], Value]] = {
    f"get_{name}": method for name, method in vars(_Axis).items() if not name.startswith("_")
}


def _axes(launch: Launch) -> list[_Axis]:
    launch.sees_groups = True
    return [_Axis(launch, position) for position in range(3)]


def _linear(positions: list[Value], sizes: list[Value]) -> Value:
    """With x fastest."""
    row = arith.AddI(arith.MulI(positions[2], sizes[1]), positions[1])
    return arith.AddI(arith.MulI(row, sizes[0]), positions[0])


def local_linear_id(launch: Launch, ids: list[Value] | None = None) -> Value:
    """This work-item's, or that of the one with some local ids."""
    axes = _axes(launch)
    return _linear(ids or [each.local_id() for each in axes], [each.local_size() for each in axes])


def group_items(launch: Launch, as_enqueued: bool = False) -> Value:
    x, y, z = [e.enqueued_local_size() if as_enqueued else e.local_size() for e in _axes(launch)]
    return arith.MulI(arith.MulI(x, y), z)


def _linear_id(call: Call) -> Number:
    call.expect(0)
    if "local" in call.name:
        return from_index(local_linear_id(call.launch), ULONG)
    axes = _axes(call.launch)
    ids: list[Value] = [arith.SubI(each.global_id(), each.global_offset()) for each in axes]
    return from_index(_linear(ids, [each.global_size() for each in axes]), ULONG)


def _query(call: Call) -> Number:
    call.expect(1)
    call.launch.sees_groups |= call.name != "get_global_id"
    dimension = call.number(0, UINT)
    answer = known(call.name.endswith(("_size", "_groups")), ULONG)
    for position in range(3):
        if not dimension.is_known or dimension.data == position:
            found = from_index(QUERIES[call.name](_Axis(call.launch, position)), ULONG)
            answer = choose(truth(binary("==", dimension, known(position, UINT))), found, answer)
    return answer


def _work_dim(call: Call) -> Number:
    call.expect(0)
    return from_index(call.launch.dimensions, UINT)


def _synchronize(call: Call) -> Operand:
    """Whatever the flags, both global and local memory are ordered."""
    call.expect(2 if call.name == "work_group_barrier" and len(call.arguments) > 1 else 1)
    call.number(0, UINT)
    if call.name.endswith("barrier"):
        call.launch.sees_groups = True
        gpu.Barrier()
    else:
        fence()
    return NOTHING


def _pointer(call: Call) -> Pointer:
    call.expect(1)
    if not isinstance(pointer := call.arguments[0], Pointer) or pointer.target.space == "constant":
        raise call.mismatch()
    return pointer


def _lies_in(pointer: Pointer, space: str) -> Number:
    position = binary("&", pointer.buffer_number(), known(len(SPACES) - 1, LONG))
    return truth(binary("==", position, known(SPACES.index(space), LONG)))


def _to_space(call: Call) -> Pointer:
    """The pointer if it leads to that address space, and else null."""
    pointer, space = _pointer(call), call.name.removeprefix("to_")
    type, fits = PointerTo(pointer.target._replace(space=space)), _lies_in(pointer, space)
    if fits.is_known:
        return replace(pointer, type=type) if fits.data else null(type)
    return at_address(choose(fits, pointer.address(), known(0, ULONG)), type)


def _fence_for(call: Call) -> Number:
    return choose(_lies_in(_pointer(call), "local"), known(1, UINT), known(2, UINT))


_SYNCHRONIZING = "barrier", "work_group_barrier", "mem_fence", "read_mem_fence", "write_mem_fence"
BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys(QUERIES, _query),
    **dict.fromkeys(_SYNCHRONIZING, _synchronize),
    **dict.fromkeys(("get_local_linear_id", "get_global_linear_id"), _linear_id),
    **dict.fromkeys(("to_global", "to_local", "to_private"), _to_space),
    "get_fence": _fence_for,
    "get_work_dim": _work_dim,
}
