"""Completing the hierarchy around herds."""

from __future__ import annotations

from pymlir.dialects import air
from pymlir.ir import Operation, before
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.air.levels import Level, name_levels

__all__ = ["AirInsertLaunchAroundHerd"]


def _surround(inner: air.Hierarchy, kind: type[Level], rank: int) -> Level:
    """Put `inner` in a new level of one instance, which takes over its tokens."""
    with before(inner):
        shell = kind.with_body([ix.value(1)] * rank)
        outer = kind(
            shell.sizes,
            dependencies=inner.dependencies,
            result_types=inner.result_types,
            regions=shell.regions,
        )
    shell.erase()
    inner.dependencies = ()
    for old, new in zip(inner.results, outer.results, strict=True):
        old.replace_all_uses_with(new)
    outer.body.entry.insert(inner, outer.body.entry.last_op)
    outer.isolate()
    return outer


class AirInsertLaunchAroundHerd(Pass, name="air-insert-launch-around-herd"):
    """Put each herd that lacks them in a segment and a launch, of one instance."""

    insert_segment: bool = option(default=True, help="Add the segment too.")

    def run(self, root: Operation) -> None:
        for herd in root.walk(air.Herd):
            levels = [herd, *[op for op in herd.ancestors() if isinstance(op, air.Hierarchy)]]
            if self.insert_segment and not any(
                isinstance(op, air.Segment | air.Herd) for op in levels[1:]
            ):
                levels.insert(1, _surround(herd, air.Segment, 0))
            if herd.enclosing(air.Launch) is None:
                _surround([op for op in levels if not isinstance(op, air.Rank)][-1], air.Launch, 2)
        name_levels(root)
