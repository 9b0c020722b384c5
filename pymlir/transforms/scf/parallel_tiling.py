"""Tiles `scf.parallel`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from pymlir.dialects import affine, arith, scf
from pymlir.dialects._structured import trip_count
from pymlir.dialects.affine.builders import d0, d1, d2
from pymlir.ir import AffineMap, MLIRError, Operation, Value, at_end, before, index, insert
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix

__all__ = ["ParallelLoopTiling", "tile"]


def _enter(nest: ExitStack, loop: scf.Parallel) -> Sequence[Value]:
    with at_end(loop.body.add_block([index] * len(loop.steps))):
        end = scf.Reduce()
    nest.enter_context(before(end))
    return loop.induction_variables


def tile(
    loop: scf.Parallel, sizes: Sequence[int], guard: bool = False
) -> tuple[scf.Parallel, scf.Parallel]:
    """Replace the loop by one over tiles around one within a tile, and give both.

    A partial tile has shorter bounds or, with `guard`, skips the points that lie outside.
    """
    if loop.results or min(sizes, default=1) < 1:
        raise MLIRError("tiling needs positive sizes, and a loop with no reduction", loop.site)
    lowers, uppers, steps, rank = loop.lower_bounds, loop.upper_bounds, loop.steps, len(loop.steps)
    sizes = [*sizes, *[1] * rank][:rank]
    trips = map(trip_count, lowers, uppers, steps)
    partial = [n for n, count in enumerate(trips) if count is None or count % sizes[n]]
    with before(loop), ExitStack() as nest:
        zero, counts = ix.value(0), list(map(ix.value, sizes))
        spans: list[Value] = list(map(arith.MulI, steps, counts))
        outer = scf.Parallel(lowers, uppers, spans)
        starts = _enter(nest, outer)
        for n in () if guard else partial:
            spans[n] = affine.Min(AffineMap(3, 0, (d0, d1 - d2)), [spans[n], uppers[n], starts[n]])
        inner = scf.Parallel([zero] * rank, spans, steps)
        point = list(map(arith.AddI, _enter(nest, inner), starts))
        if guard and partial:
            inside = ix.all_of([ix.compare("slt", point[n], uppers[n]) for n in partial])
            nest.enter_context(scf.when(inside))
        for old, new in zip(loop.induction_variables, point, strict=True):
            old.replace_all_uses_with(new)
        for op in loop.body.entry.ops[:-1]:
            insert(op)
    loop.erase()
    return outer, inner


class ParallelLoopTiling(Pass, name="scf-parallel-loop-tiling", thread_safe=True):
    """Tile the innermost scf.parallel loops that have no reduction."""

    parallel_loop_tile_sizes: tuple[int, ...] = option(default=(), help="1 where left out")
    no_min_max_bounds: bool = option(default=False, help="give every tile the full size, and guard")

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.Parallel):
            if not loop.results and len(list(loop.walk(scf.Parallel))) == 1:
                tile(loop, self.parallel_loop_tile_sizes, self.no_min_max_bounds)
