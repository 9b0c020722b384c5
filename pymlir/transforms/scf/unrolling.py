"""Unrolling of `scf.for`, alone or with its inner loops jammed together."""

from __future__ import annotations

from pymlir.analysis.dependences import Dependences
from pymlir.dialects import arith, scf
from pymlir.dialects.scf.canonical.loops import resolve_trivial_loop
from pymlir.ir import MLIRError, Value, before, constant_int
from pymlir.transforms.loops import Shift, can_jam, continuation, inner_loops, jam_body, repeat_body

__all__ = ["promote_single_iteration", "unroll", "unroll_and_jam"]


def promote_single_iteration(loop: scf.For) -> bool:
    """Replace a loop that runs once by its body. Gives whether it did."""
    if is_single := loop.trip_count == 1:
        loop.replace_with(resolve_trivial_loop(loop))  # type: ignore[arg-type]
    return is_single


def _widen_step(loop: scf.For, factor: int) -> Shift:
    """Make the loop take `factor` steps at once, and leave those that remain to a copy."""
    lower, upper, step = loop.lower_bound, loop.upper_bound, loop.step
    trips, start, stride = loop.trip_count, constant_int(lower), constant_int(step)

    def number(value: int) -> Value:
        return arith.Constant(value, step.type)

    with before(loop):
        if trips is not None and start is not None and stride is not None:
            end = number(start + (trips - trips % factor) * stride) if trips % factor else upper
            wide = number(stride * factor)
        else:
            span = arith.SubI((arith.MaxUI if loop.unsigned else arith.MaxSI)(upper, lower), lower)
            wide = arith.MulI(step, number(factor))
            end = arith.AddI(lower, arith.SubI(span, arith.RemUI(span, wide)))
    if end is not upper:
        rest = continuation(loop)
        rest.lower_bound = end
        promote_single_iteration(rest)
    loop.upper_bound, loop.step = end, wide
    return lambda n: arith.AddI(loop.induction_variable, arith.MulI(step, number(n)))


def unroll(loop: scf.For, factor: int | None = None) -> bool:
    """Unroll by `factor`, or fully. Gives False, with nothing changed, if it cannot."""
    if factor is None:
        return loop.trip_count is not None and unroll(loop, max(loop.trip_count, 1))
    if factor < 1:
        raise MLIRError(f"the unroll factor must be positive, not {factor}", loop.site)
    if factor > 1 and loop.body.entry.first_op is not loop.body.entry.last_op:
        repeat_body(loop, factor, _widen_step(loop, factor))
    promote_single_iteration(loop)
    return True


def unroll_and_jam(loop: scf.For, factor: int, dependences: Dependences | None = None) -> bool:
    """Unroll by `factor`, and fuse the copies of each inner loop. Gives whether that is legal."""
    factor = min(factor, loop.trip_count or factor)
    if factor <= 1 or not inner_loops(loop):
        return unroll(loop, factor)
    if not can_jam(loop, dependences or Dependences()):
        return False
    jam_body(loop, factor, _widen_step(loop, factor))
    promote_single_iteration(loop)
    return True
