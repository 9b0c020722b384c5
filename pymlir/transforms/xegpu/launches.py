"""The subgroups that run a kernel: how many it needs, and how many its launches give it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import prod

from pymlir.chips import find_chip
from pymlir.dialects import arith, cf, gpu
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.ir import MemRefType, Operation, Symbols, Type, Value, after, at_start, before
from pymlir.transforms import indices as ix
from pymlir.transforms.tiles import Team
from pymlir.transforms.xegpu.levels import layouts_on, own_ops, subgroup_range, subgroups_of
from pymlir.transforms.xegpu.sharing import Subgroups

VECTOR_COMPUTE = "VectorComputeFunctionINTEL"
"""Marks a kernel in which each "thread" is a whole subgroup."""


def _launches(kernel: gpu.Func) -> list[gpu.LaunchFunc]:
    top: Operation = kernel
    while top.parent_op is not None:
        top = top.parent_op
    symbols = Symbols()
    return [op for op in top.walk(gpu.LaunchFunc) if symbols.lookup(op, op.kernel) is kernel]


def give_lanes(kernel: gpu.Func) -> None:
    """Launch 16 work-items for each thread of a vector-compute kernel."""
    if VECTOR_COMPUTE not in kernel.attributes:
        return
    for name in (VECTOR_COMPUTE, "known_block_size", "gpu.known_block_size"):
        kernel.set_attribute(name, None)
    for launch in _launches(kernel):
        with before(launch):
            width = launch.threads[0]
            launch.block_x = ix.value(ix.multiply(ix.as_index(width), SUBGROUP_SIZE))
    for op in list(kernel.walk()):
        if isinstance(op, gpu.ThreadId | gpu.BlockDim | gpu.GlobalId) and op.axis == 0:
            with after(op):
                thread = arith.DivUI(op, ix.value(SUBGROUP_SIZE))
            op.upper_bound = None
            op.replace_all_uses_with(thread, where=lambda user: user is not thread)  # noqa: B023


def _sizes(kernel: gpu.Func) -> list[tuple[Operation, int | None]]:
    """The work-items of a work-group, wherever that is said. None where it is not known."""
    if kernel.known_block_size:
        return [(kernel, prod(kernel.known_block_size))]
    found = [(op, ix.integers(op.threads)) for op in _launches(kernel)]
    return [(op, sizes and prod(sizes)) for op, sizes in found] or [(kernel, None)]  # type: ignore[misc]


def _require_items(kernel: gpu.Func, subgroups: int) -> None:
    """Now where a work-group's size is known, and else by an assertion."""
    least, sizes = subgroups * SUBGROUP_SIZE, _sizes(kernel)
    rule = f"the kernel's tiles need a multiple of {SUBGROUP_SIZE}, from {least}"
    for op, size in sizes:
        if size is not None and (size % SUBGROUP_SIZE or size < least):
            raise op.error(f"has {size} work-items in a work-group, but {rule}")
    if any(size is None for _, size in sizes):
        items = ix.product([gpu.BlockDim(axis) for axis in "xyz"])
        is_whole = ix.compare("eq", ix.remainder(items, SUBGROUP_SIZE), 0)
        is_right = arith.AndI(is_whole, ix.compare("uge", items, least))
        cf.Assert(is_right, f"a work-group has the wrong number of work-items: {rule}")


def subgroups_for(kernel: gpu.Func, scope: Operation) -> Subgroups:
    """The team of the kernel, or of an `scf.if` for a range of its subgroups."""
    stated = [layout for op in own_ops(scope) for layout in layouts_on(op)]
    needed, ids = max(map(subgroups_of, stated), default=1), subgroup_range(scope)
    first = ids.start.value if ids else 0
    if ids and needed > ids.end.value - first:
        raise scope.error(f"is for the subgroups {ids}, but its layouts need {needed}")
    unit = [each.linear([1] * len(each.kept_dims), 1) for each in stated]
    waves = max([1 << len(each.waves) for each in unit], default=1)

    @cache
    def scratch(shape: Sequence[int], element: Type) -> Value:
        space = gpu.AddressSpace.attribute("workgroup")
        return kernel.add_workgroup_buffer(MemRefType(shape, element, None, space))

    with at_start(kernel.body.entry, kernel.site):
        _require_items(kernel, first + needed)
        team = Team(gpu.LaneId(), SUBGROUP_SIZE, chip=find_chip("pvc"))
        if not any(each.base.sg_layout for each in stated):
            return Subgroups(team)
        number = ix.subtract(gpu.SubgroupId(), first)
        team = team._replace(wave=number, waves=waves)
        if ids is None:  # An exchange takes a barrier, which all of the work-group must reach.
            team = team._replace(scratch=lambda shape, element: scratch(tuple(shape), element))
            if all(size == waves * SUBGROUP_SIZE for _, size in _sizes(kernel)):
                return Subgroups(team)
        team = team._replace(wave=ix.remainder(number, waves))
        return Subgroups(team, ix.compare("ult", number, waves))
