"""Peels the first iteration, or the last and partial one, off an `scf.for`."""

from __future__ import annotations

from pymlir.analysis.forms import Form
from pymlir.analysis.iterations import Iteration, is_at_least
from pymlir.dialects import affine, arith, scf
from pymlir.dialects._views import as_value
from pymlir.dialects.affine.builders import apply, composed, greatest, least, s0, s1, s2
from pymlir.dialects.affine.composition import compose
from pymlir.ir import AffineMap, Operation, Value, before, constant_int, index, insert
from pymlir.rewrite import Pass, option, pattern, rewrite
from pymlir.transforms.indices import integers
from pymlir.transforms.loops import continuation
from pymlir.transforms.simplify import simplify

__all__ = ["ForLoopCanonicalization", "ForLoopPeeling", "peel", "peel_front"]


def resolve_extremum(op: affine.Min | affine.Max, run: Iteration, *naturals: Form) -> None:
    """Replace the op by one of its results, if the constraints show that this always wins."""
    forms, sign = run.results(op.applied), 1 if isinstance(op, affine.Max) else -1
    for expr, form in zip(op.map.results, forms, strict=True):
        if not any(run.system.is_feasible((each - form) * sign - 1, *naturals) for each in forms):
            with before(op):
                op.replace_with(affine.Apply(*compose(op.applied.with_results([expr]))))
            return


@pattern
def resolve_bounded_extremum(op: affine.Min | affine.Max) -> bool:
    """By the bounds and steps of the loops around it."""
    resolve_extremum(op, Iteration())
    return op.is_erased


def _resolve_extrema(loop: scf.For, upper: Value, is_partial: bool) -> None:
    for op in loop.walk():
        if isinstance(op, affine.Min | affine.Max) and upper.type is index:
            run = Iteration()
            spare = run[upper] - run[loop.induction_variable] - run[loop.step]
            resolve_extremum(op, run, spare * -1 - 1 if is_partial else spare)


def _end_of_whole_steps(loop: scf.For) -> Value | None:
    """None if that is the upper bound, or cannot be built."""
    lower, upper, step = bounds = loop.lower_bound, loop.upper_bound, loop.step
    if known := integers(bounds):
        spare = max(known[1] - known[0], 0) % known[2]
        return arith.Constant(known[1] - spare, step.type) if spare else None
    if step.type is not index or composed([(s1 - s0) % s2], (), bounds).map.constants == (0,):
        return None
    end = s1 - (s1 - s0) % s2
    if is_at_least(upper, lower):
        return affine.Apply(AffineMap(0, 3, (end,)), bounds)
    # With the upper bound below the lower, `end` is too, and the rest would run.
    return as_value(greatest([end, s0], (), bounds))


def peel(loop: scf.For) -> scf.For | None:
    """End the loop after its last whole step. Gives the loop for the rest, if there may be one."""
    upper, step = loop.upper_bound, constant_int(loop.step)
    if loop.unsigned or (step is not None and step <= 1):
        return None
    with before(loop):
        if (middle := _end_of_whole_steps(loop)) is None:
            return None
    rest = continuation(loop)
    loop.upper_bound = rest.lower_bound = middle
    _resolve_extrema(loop, upper, is_partial=False)
    _resolve_extrema(rest, upper, is_partial=True)
    return rest


def peel_front(loop: scf.For) -> scf.For | None:
    """Start the loop one step later. Gives the loop for the first iteration, if there are more."""
    bounds = loop.lower_bound, loop.upper_bound, loop.step
    if loop.step.type is not index or loop.unsigned or loop.trip_count in (0, 1):
        return None
    with before(loop):
        second = as_value(apply(s0 + s2, (), bounds))
        first = loop.clone()
        first.upper_bound = (
            second if loop.trip_count else as_value(least([s0 + s2, s1], (), bounds))
        )
        insert(first)
    loop.lower_bound, loop.inits = second, first.results
    return first


class ForLoopPeeling(Pass, name="scf-for-loop-peeling"):
    """Split each scf.for into its whole steps and the partial one that may be left."""

    peel_front: bool = option(default=False, help="peel the first iteration instead")
    skip_partial: bool = option(default=True, help="leave the loops inside a partial iteration")

    def run(self, root: Operation) -> None:
        simplify(root)
        for loop in list(root.walk(scf.For, post_order=not self.skip_partial)):
            (peel_front if self.peel_front else peel)(loop)
        simplify(root)


class ForLoopCanonicalization(Pass, name="scf-for-loop-canonicalization"):
    """Resolve each affine.min and affine.max that the loops around it decide."""

    def run(self, root: Operation) -> None:
        rewrite(root, [resolve_bounded_extremum])
