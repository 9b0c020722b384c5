"""A scalar update in a kernel of whole tiles takes effect once, and not in each lane."""

from __future__ import annotations

from collections.abc import Mapping

from pymlir.analysis.uniformity import Uniformity, Varies
from pymlir.dialects import gpu, memref, scf, xegpu
from pymlir.ir import MemRefType, Value, after, before
from pymlir.transforms import indices as ix
from pymlir.transforms.gpu.guards import guard
from pymlir.transforms.xegpu.irregular import is_private
from pymlir.transforms.xegpu.levels import Level

_UPDATES = memref.Store, memref.AtomicRMW, memref.GenericAtomicRMW


def update_once(
    kernel: gpu.Func, level: Level, given: Mapping[Value, Varies], fences: bool
) -> None:
    """The first of those who agree on an update makes it, and tells them what it found.

    `fences` keep the other lanes' loads on their side of it, where lanes do not run as one.
    """
    varies = Uniformity(kernel, given)
    for op in [op for op in kernel.walk() if isinstance(op, _UPDATES)]:
        if is_private(op.memref) or varies.of(op) > Varies.BY_WAVE:
            continue
        by_group = level == "workgroup" and varies.of(op) is Varies.NEVER
        with before(op):
            number = ix.add(gpu.LaneId(), gpu.SubgroupId() if by_group else 0)
            is_first = ix.compare("eq", number, 0)
        branch = guard([op], is_first)
        for side in (before, after) if fences else ():
            with side(branch):
                xegpu.Fence("global", "workgroup")
        for found in branch.results:
            users = set(found.users)
            with after(branch):
                told = _tell_group(kernel, found, is_first) if by_group else _tell_lanes(found)
            found.replace_all_uses_with(told, where=users.__contains__)
            varies = Uniformity(kernel, given)


def _tell_lanes(found: Value) -> Value:
    return gpu.SubgroupBroadcast(found, None, "first_active_lane")


def _tell_group(kernel: gpu.Func, found: Value, is_first: Value) -> Value:
    space = gpu.AddressSpace.attribute("workgroup")
    cell, place = (
        kernel.add_workgroup_buffer(MemRefType([1], found.type, None, space)),
        [ix.value(0)],
    )
    with scf.when(is_first):
        memref.Store(found, cell, place)
    gpu.Barrier()
    told = memref.Load(cell, place)
    gpu.Barrier()
    return told
