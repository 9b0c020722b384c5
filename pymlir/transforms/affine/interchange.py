"""Reorders the loops of a perfect nest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from pymlir.analysis.dependences import Dependences
from pymlir.dialects import affine
from pymlir.transforms.loops import perfect_nest


def _renest(old: Sequence[affine.For], new: Sequence[affine.For]) -> None:
    body = old[-1].body.entry.ops[:-1]
    for loop in old[1:]:
        loop.move_before(old[0])
    for outer, inner in pairwise(new):
        inner.move_before(outer.body.entry.terminator)
    for op in body:
        op.move_before(new[-1].body.entry.terminator)


def sink_sequential_loops(root: affine.For, dependences: Dependences) -> affine.For:
    """Move outwards the loops that no dependence crosses. Gives the new root.

    Every distance in those loops is 0, so no dependence changes its direction.
    """
    nest = perfect_nest(root)
    if len(nest) < 2 or any(
        loop.results or any(map(root.contains, loop.operands)) for loop in nest
    ):
        return root
    conflicts = list(dependences.within(root))

    def is_sequential(loop: affine.For) -> bool:
        return any(c.may_differ(c.distances([loop.induction_variable])) for c in conflicts)

    ordered = sorted(nest, key=is_sequential)
    if ordered != nest:
        _renest(nest, ordered)
    return ordered[0]
