"""Makes one loop of a perfect nest of `scf.for`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.iterations import is_at_least
from pymlir.dialects import affine, scf
from pymlir.dialects._structured import inline_body
from pymlir.dialects._views import Mixed, as_value
from pymlir.dialects.affine.builders import apply, d0, greatest, s0, s1, s2
from pymlir.ir import AffineConstant, at_start, before, index
from pymlir.ods import split_mixed
from pymlir.transforms.loops import perfect_nest

__all__ = ["coalesce"]


def _is_linked(outer: scf.For, inner: scf.For) -> bool:
    """Whether the inner loop carries just what the outer does, which nothing else sees."""
    return (
        list(inner.inits) == list(outer.carried)
        and list(inner.results) == list(outer.yielded)
        and all(each.has_one_use for each in outer.carried)
    )


def _band(root: scf.For) -> Sequence[scf.For]:
    band: list[scf.For] = []
    for loop in perfect_nest(root):
        is_plain = loop.step.type is index and not loop.unsigned
        if not is_plain or any(map(root.contains, loop.operands[:3])):
            break
        if band and not _is_linked(band[-1], loop):
            break
        band.append(loop)
    return band


def _trips(loop: scf.For) -> Mixed:
    bounds, count = loop.operands[:3], (s1 - s0).ceildiv(s2)
    if is_at_least(loop.upper_bound, loop.lower_bound):
        return apply(count, (), bounds)
    return greatest(
        [count, AffineConstant(0)], (), bounds
    )  # Two negatives would multiply to trips.


def coalesce(root: scf.For) -> bool:
    """Make `root` run all of the rectangular nest that it heads. Gives whether there is one."""
    if len(band := _band(root)) < 2:
        return False
    with before(root):
        counts = list(map(_trips, band))
        total: Mixed = 1
        for count in counts:
            total = apply(s0 * s1, (), [total, count])
        bounds = [as_value(each) for each in (0, total, 1)]
    variables = [(loop.induction_variable, loop.induction_variable.users) for loop in band]
    counts = [count or 1 for count in counts]  # A basis cannot be 0, though the loop is then empty.
    with at_start(root.body.entry, root.site):
        types = [index] * len(band)
        digits = affine.DelinearizeIndex(
            root.induction_variable, *split_mixed(counts), result_types=types
        )
        for loop, (variable, users), digit in zip(band, variables, digits.results, strict=True):
            original = apply(d0 * s1 + s0, [digit], [loop.lower_bound, loop.step])
            variable.replace_all_uses_with(as_value(original), where=users.__contains__)
    for loop in band[1:]:
        loop.replace_with(inline_body(loop.body, loop, [loop.lower_bound, *loop.inits]))
    root.lower_bound, root.upper_bound, root.step = bounds
    return True
