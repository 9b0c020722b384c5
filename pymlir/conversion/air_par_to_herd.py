"""Parallel loops as herds."""

from __future__ import annotations

from pymlir.conversion.loops_to_air import AnyLoop, ParallelToAir, as_scf, refuse, to_herd
from pymlir.dialects import affine
from pymlir.rewrite import option
from pymlir.transforms.air.structure import loop_bounds

__all__ = ["AirParToHerd"]


class AirParToHerd(ParallelToAir, name="air-par-to-herd"):
    """Turn parallel loops with constant bounds into herds. Outer dimensions stay a loop."""

    first_dim: int = option(default=0, help="The herd's dimension, 0 or 1, for the loop's first.")

    def convert(self, loop: AnyLoop) -> None:
        if isinstance(loop, affine.Parallel) and len(loop.steps) > 2:
            raise refuse(loop, "failed conversion to 'air.herd': only 2d loops are supported")
        loop = as_scf(loop)
        for lower, upper, step in loop_bounds(loop):
            if not (isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int)):
                named = ("lower bound", lower), ("upper bound", upper), ("step", step)
                what = next(name for name, each in named if not isinstance(each, int))
                raise refuse(loop, f"failed to normalize: {what} is not a constant")
            if (upper - lower) % step:
                cause = f"step '{step}' does not evenly divide range '{upper - lower}'"
                raise refuse(loop, f"failed to normalize: {cause}")
        to_herd(loop, self.first_dim)
