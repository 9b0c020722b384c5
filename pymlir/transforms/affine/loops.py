"""The bounds and trip counts of `affine.for`, as maps."""

from __future__ import annotations

from collections.abc import Callable
from math import gcd

from pymlir.analysis.iterations import Iteration
from pymlir.dialects import affine
from pymlir.dialects._structured import inline_body
from pymlir.dialects._views import as_value
from pymlir.dialects.affine.composition import Applied, compose
from pymlir.ir import AffineExpr, Value, at_start, before
from pymlir.ods import FunctionOp, IsolatedFromAbove


def combine(
    first: Applied, second: Applied, function: Callable[[AffineExpr, AffineExpr], AffineExpr]
) -> Applied:
    """`function` of each result of `first` and the one result of `second`."""
    dims: list[Value] = []
    symbols: list[Value] = []
    results, (other,) = first.results_after(dims, symbols), second.results_after(dims, symbols)
    return compose(Applied.of([function(each, other) for each in results], dims, symbols))


def joined(first: Applied, second: Applied) -> Applied:
    """One map with the results of both."""
    dims: list[Value] = []
    symbols: list[Value] = []
    results = first.results_after(dims, symbols) + second.results_after(dims, symbols)
    return compose(Applied.of(results, dims, symbols))


def trip_counts(loop: affine.For) -> Applied | None:
    """A map whose least result, if it is not negative, is how often the loop runs."""
    if len(loop.lower_map.results) > 1 or loop.step < 1:
        return None
    spans = combine(loop.upper_bound, loop.lower_bound, lambda upper, lower: upper - lower)
    return spans.with_results([each.ceildiv(loop.step) for each in spans.map.results])


def constant_trips(loop: affine.For) -> int | None:
    """As `loop.trip_count`, and also for bounds that move together."""
    counts = trip_counts(loop)
    return max(min(counts.map.constants), 0) if counts and counts.map.constants else None


def trips_divisor(loop: affine.For) -> int:
    """A number that divides the trip count; 0 if that is 0."""
    counts = trip_counts(loop)
    if (known := constant_trips(loop)) is not None or counts is None:
        return 1 if known is None else known
    return gcd(*[each.divisor for each in counts.map.results])


def has_trips(loop: affine.For, count: int) -> bool:
    """Whether `trip_counts` is sure to be at least `count`, wherever the loop is reached."""
    run = Iteration()
    run.reach(loop)
    lowers, uppers = run.results(loop.lower_bound), run.results(loop.upper_bound)
    least = (count - 1) * loop.step + 1
    return all(run.system.implies(a - b - least) for a in uppers for b in lowers)


def set_bounds(loop: affine.For, lower: Applied | None, upper: Applied | None) -> None:
    loop.lower_map, loop.lower_inputs = lower or loop.lower_bound
    loop.upper_map, loop.upper_inputs = upper or loop.upper_bound


def promote_single_iteration(loop: affine.For) -> bool:
    """Replace a loop that runs once by its body. Gives whether it did."""
    if constant_trips(loop) != 1:
        return False
    lower, first = loop.lower_bound, loop.induction_variable
    if first.has_uses and lower.map.constants:
        scope = next((op for op in loop.ancestors() if op.has(IsolatedFromAbove)), None)
        with (
            at_start(scope.regions[0].entry, loop.site)
            if isinstance(scope, FunctionOp)
            else before(loop)
        ):
            first = as_value(lower.map.constants[0])
    elif first.has_uses:
        with before(loop):
            first = lower.inputs[0] if lower.map.is_identity else affine.Apply(*lower)
    loop.replace_with(inline_body(loop.body, loop, [first, *loop.inits]))
    return True
