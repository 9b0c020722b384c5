"""A small structured op as loops whose parallel points are dealt among some threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects import arith, linalg, memref, scf
from pymlir.dialects.affine.builders import apply
from pymlir.dialects.linalg import scalars
from pymlir.dialects.linalg.base import is_buffer
from pymlir.ir import AffineMap, Value
from pymlir.transforms import indices as ix
from pymlir.transforms.linalg import builders, generics
from pymlir.transforms.linalg.combiners import Combiner, combiners
from pymlir.transforms.memref.metadata import strided_metadata


def share_out(op: linalg.StructuredOp, thread: ix.Index, threads: int) -> None:
    """Build the loops of an op that `is_reorderable`. A reduction keeps its totals in registers."""
    extents = sorted(op.loop_extents.items())
    sizes = [strided_metadata(buffer)[1][dim] for _, (buffer, dim) in extents]
    parallel = [loop for loop, kind in enumerate(op.iterators) if kind == "parallel"]
    reduced = [loop for loop in range(len(sizes)) if loop not in parallel]
    ins, outs = generics.operands_of(op)
    sums = [each if reduced and _is_narrow_sum(each) else None for each in combiners(op)]

    def subscripts(map: AffineMap) -> list[Value]:
        return [ix.value(apply(each, point)) for each in map.results]

    def iterate(totals: Sequence[Value]) -> Sequence[Value]:
        values: dict[Any, Any] = {
            argument: memref.Load(value, subscripts(map)) if is_buffer(value) else value
            for value, map, argument in ins
            if argument.has_uses
        }
        for each, total in zip(outs, totals, strict=False):
            values[each.argument] = scalars.convert(total, each.argument.type)
        found = generics.clone_body(op, point, values)
        for number, narrow in enumerate(sums):
            if narrow:
                term = values.get(narrow.term, narrow.term)
                found[number] = arith.AddF(totals[number], _widened_term(term))
        return found

    def reduce(loops: Sequence[int], totals: Sequence[Value]) -> Sequence[Value]:
        def step(variable: Value, *totals: Value) -> Sequence[Value]:
            point[loops[0]] = variable
            return reduce(loops[1:], totals)

        return scf.for_(0, sizes[loops[0]], 1, totals, step) if loops else iterate(totals)

    with ix.shared_out([sizes[loop] for loop in parallel], thread, threads) as own:
        coordinates = dict(zip(parallel, own, strict=True))
        point = [ix.value(coordinates.get(loop, 0)) for loop in range(len(sizes))]
        places = [(each.value, subscripts(each.map)) for each in outs]
        olds: list[Value] = []
        if reduced or any(each.argument.has_uses for each in outs):
            olds = [memref.Load(*place) for place in places]
            olds = [_widened(old) if wide else old for old, wide in zip(olds, sums, strict=True)]
        for total, each, place in zip(reduce(reduced, olds), outs, places, strict=True):
            memref.Store(scalars.convert(total, each.argument.type), *place)


def _is_narrow_sum(combiner: Combiner | None) -> bool:
    if combiner is None or combiner.kind != "add":
        return False
    return builders.accumulator_type(combiner.term.type) is not combiner.term.type


def _widened(value: Value) -> Value:
    return scalars.convert(value, builders.accumulator_type(value.type))


def _widened_term(term: Value) -> Value:
    """A product is not rounded, as in the tiled kernels."""
    if isinstance(term, arith.MulF):
        return arith.MulF(_widened(term.lhs), _widened(term.rhs))
    return _widened(term)
