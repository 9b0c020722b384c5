"""Makes affine loops count from 0 by 1."""

from __future__ import annotations

from pymlir.dialects import affine
from pymlir.dialects.affine.builders import d0
from pymlir.dialects.affine.composition import Applied, compose, tidy
from pymlir.ir import AffineDim, AffineMap, Operation, Value, at_start
from pymlir.rewrite import Pass, option
from pymlir.transforms.affine.loops import (
    combine,
    promote_single_iteration,
    set_bounds,
    trip_counts,
)

__all__ = ["AffineLoopNormalize", "normalize"]


def _rescale(variable: Value, original: Applied) -> None:
    rebuilt = affine.Apply(*original)
    variable.replace_all_uses_with(rebuilt, but=[rebuilt])


def normalize(loop: affine.For) -> bool:
    """Gives whether the loop now counts from 0 by 1. One with several lower bounds cannot."""
    lower, step, variable = loop.lower_bound, loop.step, loop.induction_variable
    if lower.map.constants == (0,) and step == 1:
        return True
    if (counts := trip_counts(loop)) is None:
        return False
    set_bounds(loop, Applied(AffineMap.constant(0), ()), tidy(counts))
    loop.step = 1
    with at_start(loop.body.entry, loop.site):
        counter = Applied.of([d0], [variable], ())
        _rescale(variable, combine(lower, counter, lambda start, trip: start + trip * step))
    return True


def _normalize_parallel(loop: affine.Parallel) -> None:
    (lower, upper), rank = loop.map_inputs(), len(loop.steps)
    is_normal = lower.map.constants == (0,) * rank and set(loop.steps) <= {1}
    if is_normal or len(lower.map.results) > rank or len(upper.map.results) > rank:
        return
    dims: list[Value] = []
    symbols: list[Value] = []
    ends = zip(upper.results_after(dims, symbols), lower.results_after(dims, symbols), strict=True)
    spans = compose(Applied.of([end - start for end, start in ends], dims, symbols))
    counts = spans.with_results(
        [span.ceildiv(step) for span, step in zip(spans.map.results, loop.steps, strict=True)]
    )
    with at_start(loop.body.entry, loop.site):
        for variable, start, step in zip(
            loop.body.arguments, lower.map.results, loop.steps, strict=True
        ):
            expr = start + AffineDim(len(lower.dims)) * step
            _rescale(variable, Applied.of([expr], [*lower.dims, variable], lower.symbols))
    loop.lower_map, loop.steps = AffineMap.constant(*[0] * rank), [1] * rank
    loop.upper_map, loop.inputs = counts


class AffineLoopNormalize(Pass, name="affine-loop-normalize"):
    """Make affine.for and affine.parallel count from 0 by 1."""

    anchor = "func.func"
    promote_single_iter: bool = option(default=False, help="inline the loops that run once")

    def run(self, root: Operation) -> None:
        for loop in root.walk(post_order=True):
            if isinstance(loop, affine.Parallel):
                _normalize_parallel(loop)
            elif isinstance(loop, affine.For):
                if not (self.promote_single_iter and promote_single_iteration(loop)):
                    normalize(loop)
