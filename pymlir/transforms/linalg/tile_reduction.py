"""Tiles a reduction into partial results, which a last op combines. Floats are reassociated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.dialects import arith, linalg, scf
from pymlir.dialects._views import Mixed
from pymlir.dialects.affine.builders import apply, s0, s1
from pymlir.dialects.linalg.base import element_of
from pymlir.dialects.linalg.generic import fill_body
from pymlir.dialects.vector.combining import neutral
from pymlir.ir import AffineMap, Operation, Value, before, clone_region, insert
from pymlir.transforms.linalg.combiners import Combiner, combiners
from pymlir.transforms.linalg.shapes import empty
from pymlir.transforms.linalg.tileable import (
    Box,
    StructuredTiling,
    offset_indices,
    part_of,
    with_operands,
)
from pymlir.transforms.linalg.tiling import for_tiles, forall_tiles, require_tiling, tiled_loops

__all__ = ["TiledReduction", "tile_reduction", "tile_reduction_with_forall"]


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
        def filled(loops: Sequence[int], combiner: Combiner, out: Value) -> Value:
            whole = empty([sizes[loop] for loop in loops], element := element_of(out))
            scalar = arith.Constant(neutral(combiner.kind, element) + 0, element)
            return linalg.Fill([scalar], [whole]).results[0]

        return list(map(filled, self.loops, self.combiners, self.op.outs))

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
