"""From a tiled loop nest to a whole AIR program."""

from __future__ import annotations

from pymlir.analysis.memory import own_accesses, views_of
from pymlir.conversion import loops_to_air
from pymlir.conversion.air_copy_to_dma import AirCopyToDma
from pymlir.dialects import air, memref
from pymlir.ir import IntegerAttr, Operation
from pymlir.rewrite import Pass
from pymlir.transforms.air.insert_launch_around_herd import AirInsertLaunchAroundHerd

__all__ = ["ConvertToAir"]


class ConvertToAir(Pass, name="convert-to-air"):
    """Turn outermost parallel loops into launches, innermost into herds, and copies into DMAs.

    Those between become segments. A loop with a reduction can only be a herd.
    """

    def run(self, root: Operation) -> None:
        AirCopyToDma().run(root)
        loops = [loops_to_air.as_scf(loop) for loop in loops_to_air.parallel_loops(root)]
        reducing = {loop for loop in loops if set(loop.result_types) - {air.token}}
        loops = [loop for loop in loops if reducing.isdisjoint(loop.ancestors())]
        tops = {
            op for op in loops if not (loops_to_air.depth_of(op) or op.enclosing(air.Hierarchy))
        }
        herds = {op for op in loops if op not in tops and loops_to_air.is_innermost(op)} | reducing
        _share_what_outlives(root, [loop for loop in loops if loop in herds])
        for loop in loops:
            if loop in herds:
                loops_to_air.to_herd(loop)
            elif loop in tops:
                loops_to_air.add_segment(loops_to_air.to_level(loop, air.Launch))
            else:
                loops_to_air.to_level(loop, air.Segment)
        AirInsertLaunchAroundHerd().run(root)


def _share_what_outlives(root: Operation, herds: list[loops_to_air.Loop]) -> None:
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
