"""From a tiled loop nest to a whole AIR program."""

from __future__ import annotations

from pymlir.conversion.air_common import from_loops
from pymlir.conversion.air_common.structure import own_accesses
from pymlir.conversion.air_common.windows import views_of
from pymlir.conversion.air_copy_to_dma import AirCopyToDma
from pymlir.conversion.air_insert_launch_around_herd import AirInsertLaunchAroundHerd
from pymlir.dialects import air, memref
from pymlir.ir import IntegerAttr, Operation
from pymlir.rewrite import Pass

__all__ = ["ConvertToAir"]


class ConvertToAir(Pass, name="convert-to-air"):
    """Turn outermost parallel loops into launches, innermost into herds, and copies into DMAs.

    Those between become segments. A loop with a reduction can only be a herd.
    """

    def run(self, root: Operation) -> None:
        AirCopyToDma().run(root)
        loops = [from_loops.as_scf(loop) for loop in from_loops.parallel_loops(root)]
        reducing = {loop for loop in loops if set(loop.result_types) - {air.token}}
        loops = [loop for loop in loops if reducing.isdisjoint(loop.ancestors())]
        tops = {op for op in loops if not (from_loops.depth_of(op) or op.enclosing(air.Hierarchy))}
        herds = {op for op in loops if op not in tops and from_loops.is_innermost(op)} | reducing
        _share_what_outlives(root, [loop for loop in loops if loop in herds])
        for loop in loops:
            if loop in herds:
                from_loops.to_herd(loop)
            elif loop in tops:
                from_loops.add_segment(from_loops.to_level(loop, air.Launch))
            else:
                from_loops.to_level(loop, air.Segment)
        AirInsertLaunchAroundHerd().run(root)


def _share_what_outlives(root: Operation, herds: list[from_loops.Loop]) -> None:
    """A loop's iterations all write to one buffer, whereas in space 2 each PE has its own."""
    inside = {op: loop for loop in herds for op in loop.walk()}
    for alloc in root.walk(memref.Alloc):
        if air.memory_space(alloc.type) != air.PRIVATE or alloc in inside:
            continue
        views = views_of(alloc)
        uses = [(user, view) for view in views for user in view.users]
        if any(user in inside and (view, True) in own_accesses(user) for user, view in uses):
            for view in views:
                view.type = view.type.with_(memory_space=IntegerAttr(air.SHARED))
