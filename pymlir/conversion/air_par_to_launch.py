"""Parallel loops as launches."""

from __future__ import annotations

from pymlir.conversion.loops_to_air import (
    EVERY,
    AnyLoop,
    ParallelToAir,
    add_segment,
    as_scf,
    depth_of,
    to_level,
)
from pymlir.dialects import air
from pymlir.rewrite import option

__all__ = ["AirParToLaunch"]


class AirParToLaunch(ParallelToAir, name="air-par-to-launch"):
    """Turn parallel loops into launches. Launches do not nest, so by default the outermost."""

    has_air_segment: bool = option(default=False, help="Put each launch's body in a segment.")

    def convert(self, loop: AnyLoop) -> None:
        if loop.enclosing(air.Hierarchy) or (self.depth <= EVERY and depth_of(loop)):
            return
        launch = to_level(as_scf(loop), air.Launch)
        if self.has_air_segment:
            add_segment(launch)
