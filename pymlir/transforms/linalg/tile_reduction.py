"""Tiles a reduction into partial results, which a last op combines. Floats are reassociated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.dialects import arith, linalg, scf
from pymlir.dialects._views import Mixed
from pymlir.dialects.affine.builders import apply, s0, s1
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.dialects.linalg.generic import fill_body
from pymlir.dialects.vector.combining import neutral
from pymlir.ir import AffineMap, Operation, Value, before, clone_region, insert
from pymlir.transforms.linalg import builders
from pymlir.transforms.linalg.combiners import Combiner, combiners
from pymlir.transforms.linalg.shapes import empty, expand
from pymlir.transforms.linalg.tileable import (
    Box,
    StructuredTiling,
    dimensions,
    offset_indices,
    part_of,
    with_operands,
)
from pymlir.transforms.linalg.tiling import for_tiles, forall_tiles, require_tiling, tiled_loops

__all__ = ["TiledReduction", "split_reduction", "tile_reduction", "tile_reduction_with_forall"]


class TiledReduction(NamedTuple):
    """The ops that start, compute and combine the partial results, and the outermost loop."""

    fills: Sequence[Operation]
    partial: Operation
    merges: Sequence[Operation]
    loop: scf.For | scf.Forall


class _Partials:
    """Each result with a further dimension for each of the reduction loops in `split`."""

    def __init__(self, op: Operation, sizes: Sequence[Mixed], split: Sequence[int]) -> None:
        require_tiling(op, sizes, ("parallel", "reduction"))
        if not isinstance(op, linalg.StructuredOp) or not op.results:
            raise op.error("must be a structured op on tensors")
        self.op, self.tiling = op, StructuredTiling(op)
        reductions = [n for n in tiled_loops(sizes) if op.iterators[n] == "reduction"]
        self.split = list(split or reductions)
        self.combiners = list(filter(None, combiners(op)))
        written = op.maps[len(op.ins) :]
        if len(self.combiners) < len(written) or not all(
            m.is_projected_permutation() for m in written
        ):
            raise op.error("must reduce each output with one op of a known kind")
        if not self.split or not set(self.split) <= set(reductions):
            raise op.error(
                "must be given a size for each reduction loop to split, and at least one"
            )
        self.loops = [[*(map.positions or ()), *self.split] for map in written]

    def start(self, sizes: Sequence[Mixed]) -> list[Value]:
        shapes = [[sizes[loop] for loop in loops] for loops in self.loops]
        return list(map(_neutral_tensor, shapes, self.combiners, self.op.outs))

    def inputs(self, box: Box) -> list[Value]:
        return self.tiling.parts(box, self.op.ins, self.op.maps[: len(self.op.ins)])

    def places(self, box: Box) -> list[Box]:
        return [Box(*[[each[loop] for loop in loops] for each in box]) for loops in self.loops]

    def finish(self, partials: Sequence[Value]) -> list[Operation]:
        merges: list[Operation] = []
        for partial, out, loops, combiner in zip(
            partials, self.op.outs, self.loops, self.combiners, strict=True
        ):
            merge = linalg.Reduce([partial], [out], range(len(loops) - len(self.split), len(loops)))
            fill_body(merge, lambda *pair, op=combiner.op: _combining(op, pair))
            merges.append(merge)
        self.op.replace_with([each.results[0] for each in merges])
        return merges


def _neutral_tensor(shape: Sequence[Mixed], combiner: Combiner, out: Value) -> Value:
    whole = empty(shape, element := element_of(out))
    scalar = arith.Constant(neutral(combiner.kind, element) + 0, element)
    return linalg.Fill([scalar], [whole]).results[0]


def _combining(combiner: Operation, pair: Sequence[Value]) -> Sequence[Value]:
    copy = insert(combiner.clone())
    copy.operands = pair
    return copy.results


def tile_reduction(
    op: Operation, sizes: Sequence[Mixed], split: Sequence[int] = ()
) -> TiledReduction:
    """Accumulate a tile of partial results along the loops `split`: by default, all reductions."""
    partials, built = _Partials(op, sizes, split), list[Operation]()
    source, rank = partials.op, len(partials.op.iterators)

    def body(box: Box, _: Sequence[Value], carried: Sequence[Value]) -> list[tuple[Value, Box]]:
        inputs, own = partials.inputs(box), box
        for loop in partials.split:
            own = own.with_(loop, 0, box.sizes[loop])
        places = partials.places(own)
        maps = [
            *source.maps[: len(inputs)],
            *[AffineMap.projection(rank, n) for n in partials.loops],
        ]
        kinds = ["parallel" if n in partials.split else k for n, k in enumerate(source.iterators)]
        outs, region = list(map(part_of, carried, places)), clone_region(source.regions[0])
        built.append(partial := linalg.Generic(inputs, outs, maps, kinds, regions=(region,)))
        offset_indices(partial, box.offsets)
        return list(zip(partial.results, places, strict=True))

    with before(op):
        domain = partials.tiling.domain()
        inits = partials.start(
            [sizes[n] if n in partials.split else domain[n] for n in range(rank)]
        )
        loops, results = for_tiles(domain, {n: sizes[n] for n in tiled_loops(sizes)}, inits, body)
        merges = partials.finish(results)
    return TiledReduction([each.op for each in inits if each.op], built[0], merges, loops[0])


def tile_reduction_with_forall(
    op: Operation, sizes: Sequence[Mixed] = (), threads: Sequence[Mixed] = ()
) -> TiledReduction:
    """Give each tile of these `sizes`, or each of so many `threads`, partial results of its own."""
    partials, built = _Partials(op, threads or sizes, ()), list[Operation]()
    loops = tiled_loops(threads or sizes)

    def places(box: Box, ids: Sequence[Value]) -> list[Box]:
        for loop in partials.split:
            at = ids[loops.index(loop)]
            box = box.with_(loop, at if threads else apply(s0 // s1, (), [at, sizes[loop]]), 1)
        return partials.places(box)

    def body(box: Box, ids: Sequence[Value], shared: Sequence[Value]) -> list[tuple[Value, Box]]:
        own, inputs = places(box, ids), partials.inputs(box)
        outs = [
            part_of(whole, place, range(len(place.sizes) - len(partials.split), len(place.sizes)))
            for whole, place in zip(shared, own, strict=True)
        ]
        built.append(partial := with_operands(op, [*inputs, *outs], outs))
        offset_indices(partial, box.offsets)
        return list(zip(partial.results, places(box, ids), strict=True))

    with before(op):
        domain = partials.tiling.domain()
        given = {n: (threads or sizes)[n] for n in loops}
        derived = {n: apply(s0.ceildiv(s1), (), [domain[n], given[n]]) for n in loops}
        counts, steps = (given, derived) if threads else (derived, given)
        inits = partials.start(
            [counts[n] if n in partials.split else k for n, k in enumerate(domain)]
        )
        loop = forall_tiles(domain, steps, counts if threads else None, inits, body)
        merges = partials.finish(loop.results)
    return TiledReduction([each.op for each in inits if each.op], built[0], merges, loop)


def split_reduction(
    op: linalg.StructuredOp, factor: int, position: int = 0, inner_parallel: bool = False
) -> list[Operation | None]:
    """Compute `factor` partial results in one op, along a new dimension at `position`.

    Each takes a run of the reduction, or with `inner_parallel` every `factor`th term. Gives the
    empty tensor, its fill, that op and the one that combines the results.
    """
    loops = [loop for loop, kind in enumerate(op.iterators) if kind == "reduction"]
    size, rank = op.loop_sizes[loops[0]] if len(loops) == 1 else None, len(op.iterators)
    if not size or factor < 2 or size % factor or len(op.outs) != 1 or any(op.walk(linalg.Index)):
        raise op.error(f"must have one output, and one reduction whose size {factor} divides")
    (loop,), (out,), partials = loops, op.outs, _Partials(op, [*[0] * loops[0], 1], loops)
    if not all(each.is_projected_permutation() for each in op.maps):
        raise op.error("must have one loop for each subscript")
    if not 0 <= position <= len(shape_of(out)):
        raise op.error(f"has no place {position} for the partial results")
    new = loop + 1 if inner_parallel else position
    moved = [n + (n >= new) for n in range(rank)]
    pair = {new: factor, moved[loop]: size // factor}
    pair = dict(reversed(pair.items())) if inner_parallel else pair
    inputs, maps = [], []
    with before(op):
        for value, map in zip(op.ins, op.maps, strict=False):
            sizes = zip(map.positions or (), dimensions(value), strict=True)
            runs = [pair if n == loop else {moved[n]: size} for n, size in sizes]
            order = [n for run in runs for n in run]
            groups = [[order.index(n) for n in run] for run in runs]
            shape = [size for run in runs for size in run.values()]
            inputs.append(expand(value, groups, shape) if loop in (map.positions or ()) else value)
            maps.append(AffineMap.projection(rank + 1, order))
        kept, shape = [moved[n] for n in op.maps[-1].positions or ()], dimensions(out)
        kept.insert(position, new)
        shape.insert(position, factor)
        start = _neutral_tensor(shape, partials.combiners[0], out)
        kinds = ["reduction" if n == moved[loop] else "parallel" for n in range(rank + 1)]
        maps.append(AffineMap.projection(rank + 1, kept))
        partial = linalg.Generic(inputs, [start], maps, kinds, regions=op.regions)
        every, combiner = range(len(shape)), partials.combiners[0].op
        (total,) = builders.reduction(
            len(shape), [(partial.results[0], every)], [out],
            lambda *terms: _combining(combiner, terms), [n for n in every if n != position],
        )  # fmt: skip
    op.replace_with(total)
    return [start.op and start.op.operands[-1].op, start.op, partial, total.op]
