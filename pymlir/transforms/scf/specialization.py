"""Gives a loop whose bound is a minimum with a constant a copy for just that constant."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import affine, scf
from pymlir.ir import AffineConstant, Operation, Value, before, insert
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix

__all__ = ["ForLoopSpecialization", "ParallelLoopSpecialization"]


def _usual(bound: Value) -> int | None:
    results = bound.map.results if isinstance(bound, affine.Min) else ()
    return min([each.value for each in results if isinstance(each, AffineConstant)], default=None)


def _specialize(loop: Operation, bounds: Sequence[Value]) -> None:
    if (numbers := ix.integers(map(_usual, bounds))) is None:
        return
    with before(loop):
        constants = dict(zip(bounds, map(ix.value, numbers), strict=True))
        is_usual = ix.all_of([ix.compare("eq", *pair) for pair in constants.items()])
        results = scf.if_(
            is_usual,
            lambda: insert(loop.clone(constants)).results,
            lambda: insert(loop.clone()).results,
        )
    loop.replace_with(results)


class ForLoopSpecialization(Pass, name="scf-for-loop-specialization"):
    """Branch to a copy of each scf.for for whole tiles, whose upper bound is a constant."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.For, post_order=True):
            _specialize(loop, [loop.upper_bound])


class ParallelLoopSpecialization(Pass, name="scf-parallel-loop-specialization"):
    """Branch to a copy of each scf.parallel for whole tiles, whose upper bounds are constants."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.Parallel, post_order=True):
            _specialize(loop, loop.upper_bounds)
