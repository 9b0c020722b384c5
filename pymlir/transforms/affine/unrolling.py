"""Unrolling of affine loops, alone or with their inner loops jammed together."""

from __future__ import annotations

from pymlir.analysis.dependences import Dependences
from pymlir.dialects import affine
from pymlir.dialects.affine.builders import d0
from pymlir.ir import AffineMap, MLIRError, Operation
from pymlir.rewrite import Pass, option
from pymlir.transforms.affine.loops import (
    combine,
    constant_trips,
    has_trips,
    joined,
    promote_single_iteration,
    set_bounds,
    trip_counts,
    trips_divisor,
)
from pymlir.transforms.loops import (
    Reordering,
    Shift,
    can_jam,
    continuation,
    inner_loops,
    jam_body,
    repeat_body,
)

__all__ = ["AffineLoopUnroll", "AffineLoopUnrollJam", "unroll", "unroll_and_jam"]


def _split_remainder(loop: affine.For, factor: int, unroll_it: bool = False) -> bool:
    """Leave `loop` a multiple of `factor` trips, and the rest to a copy. Gives whether it could."""
    if trips_divisor(loop) % factor == 0:
        return True
    counts = trip_counts(loop)
    if counts is None or len(counts.map.results) > 1:
        return False
    step, lower, is_ordered = loop.step, loop.lower_bound, has_trips(loop, 0)
    middle = combine(lower, counts, lambda start, count: start + (count - count % factor) * step)
    rest = continuation(loop)
    # A negative count rounds to a point before the lower bound, from which the rest would run.
    set_bounds(rest, middle if is_ordered else joined(middle, lower), None)
    if not promote_single_iteration(rest) and unroll_it:
        unroll(rest)
    set_bounds(loop, None, middle)
    return True


def _widen_step(loop: affine.For, factor: int) -> Shift:
    step, loop.step = loop.step, loop.step * factor
    return lambda n: affine.Apply(AffineMap(1, 0, (d0 + n * step,)), [loop.induction_variable])


def unroll(loop: affine.For, factor: int | None = None, unroll_remainder: bool = False) -> bool:
    """Unroll by `factor`, or fully. Gives False, with nothing changed, if it cannot."""
    trips = constant_trips(loop)
    if factor is None or (unroll_remainder and trips is not None and trips < factor):
        return trips == 0 or (trips is not None and unroll(loop, trips))
    if factor < 1:
        raise MLIRError(f"the unroll factor must be positive, not {factor}", loop.site)
    if factor > 1:
        if loop.body.entry.first_op is loop.body.entry.last_op:
            return True
        if trips is not None and trips < factor:
            return False
        if not _split_remainder(loop, factor, unroll_remainder):
            return False
        repeat_body(loop, factor, _widen_step(loop, factor))
    promote_single_iteration(loop)
    return True


def unroll_and_jam(loop: affine.For, factor: int, dependences: Dependences | None = None) -> bool:
    """Unroll by `factor`, and fuse the copies of each inner loop. Gives whether that is legal."""
    if factor <= 1 or not inner_loops(loop):
        return unroll(loop, factor)
    trips = constant_trips(loop)
    if (trips is not None and trips < factor) or not can_jam(loop, dependences or Dependences()):
        return False
    if not _split_remainder(loop, factor):
        return False
    jam_body(loop, factor, _widen_step(loop, factor))
    promote_single_iteration(loop)
    return True


class AffineLoopUnroll(Pass, name="affine-loop-unroll"):
    """Unroll the innermost affine loops."""

    unroll_factor: int = option(default=4, help="copies of the body; -1 unrolls fully")
    unroll_up_to_factor: bool = option(default=False, help="unroll shorter loops fully")
    unroll_num_reps: int = option(default=1, help="do it all so many times")
    unroll_full_threshold: int = option(
        default=-1, help="with a factor of -1: unroll every loop that has at most so many trips"
    )
    cleanup_unroll: bool = option(default=False, help="unroll the loop for the remainder fully")

    def run(self, root: Operation) -> None:
        if self.unroll_factor == -1 and self.unroll_full_threshold >= 0:
            for loop in root.walk(affine.For, post_order=True):
                if (constant_trips(loop) or 0) <= self.unroll_full_threshold:
                    unroll(loop)
            return
        for _ in range(self.unroll_num_reps):
            loops = [loop for loop in root.walk(affine.For) if len([*loop.walk(affine.For)]) == 1]
            if not sum(map(self._unroll, loops)):
                break

    def _unroll(self, loop: affine.For) -> bool:
        factor = self.unroll_factor
        if self.unroll_up_to_factor:
            factor = min(factor, constant_trips(loop) or factor)
        return unroll(loop, None if factor == -1 else factor, self.cleanup_unroll)


class AffineLoopUnrollJam(Reordering, name="affine-loop-unroll-jam"):
    """Unroll and jam the loop that a function starts with."""

    anchor = "func.func"
    unroll_jam_factor: int = option(default=4, help="copies of the body")

    def run(self, root: Operation) -> None:
        first = next(root.regions[0].walk(), None)
        if isinstance(first, affine.For):
            unroll_and_jam(first, self.unroll_jam_factor, self.dependences())
