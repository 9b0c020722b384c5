"""Parallel loops as segments."""

from __future__ import annotations

from pymlir.conversion.loops_to_air import AnyLoop, ParallelToAir, as_scf, to_level
from pymlir.dialects import air

__all__ = ["AirParToSegment"]


class AirParToSegment(ParallelToAir, name="air-par-to-segment"):
    """Turn parallel loops into segments with iteration spaces."""

    def convert(self, loop: AnyLoop) -> None:
        to_level(as_scf(loop), air.Segment)
