"""Any other op: a PE of one lane makes each result, in the op's own order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects import affine, air, linalg, memref, scf
from pymlir.dialects.linalg.base import is_buffer
from pymlir.ir import AffineDim, AffineMap, Value, insert
from pymlir.transforms import indices as ix
from pymlir.transforms.air.structure import loop_nest
from pymlir.transforms.air.tile_linalg.kernel import coordinates, inside, work_group
from pymlir.transforms.indices import Index

_MOST_PES = 128


def _sizes(op: linalg.StructuredOp) -> list[Index]:
    extents = op.loop_extents
    return [
        memref.Dim(*extents[n]) if size is None else size for n, size in enumerate(op.loop_sizes)
    ]


def _subscripts(map: AffineMap, point: Sequence[Value]) -> list[Value]:
    return [
        point[expr.position]
        if isinstance(expr, AffineDim)
        else affine.Apply(AffineMap(map.num_dims, 0, (expr,)), point)
        for expr in map.results
    ]


def _iteration(
    op: linalg.StructuredOp, point: Sequence[Value], totals: Sequence[Value]
) -> list[Value]:
    """Run the body. The last operands' elements are `totals`, and the others are loaded."""
    body = op.payload
    values: dict[Any, Any] = dict(zip(reversed(body.arguments), reversed(totals), strict=False))
    for value, map, argument in zip(op.operands, op.maps, body.arguments, strict=True):
        if argument not in values and argument.has_uses:
            values[argument] = (
                memref.Load(value, _subscripts(map, point)) if is_buffer(value) else value
            )
    for inner in body.ops[:-1]:
        if isinstance(inner, linalg.Index):
            values[inner] = point[inner.dim]
            continue
        for index in insert(inner.clone(values)).walk(linalg.Index):
            index.replace_with(point[index.dim])
    return [values.get(each, each) for each in body.terminator.operands]


def build(op: linalg.StructuredOp) -> None:
    written = op.maps[len(op.ins) :]
    # Two PEs must not write one element, so theirs are the loops that every output has by itself.
    own = [
        expr.position
        for expr in dict.fromkeys(written[-1].results)
        if isinstance(expr, AffineDim) and all(expr in map.results for map in written)
    ]
    others = [loop for loop in range(len(op.iterators)) if loop not in own]
    stays = bool(others) and all(
        map.positions and set(map.positions) == set(own) or not map.results for map in written
    )
    results = ix.product([_sizes(op)[loop] for loop in own])
    pes = min(results, _MOST_PES) if isinstance(results, int) else _MOST_PES
    with work_group(ix.divide_up(results, pes)) as group:
        with inside(air.Herd.with_body([ix.value(pes), ix.value(1)])) as (pe, _):
            sizes, number = _sizes(op), ix.dot([group], [pes], pe)
            extents = [sizes[loop] for loop in own]
            with scf.when(ix.compare("slt", number, ix.product(extents))):
                known = dict(zip(own, map(ix.value, coordinates(number, extents)), strict=True))

                def at(inner: Sequence[Value]) -> list[Value]:
                    return [
                        each
                        for _, each in sorted(
                            (known | dict(zip(others, inner, strict=True))).items()
                        )
                    ]

                def store(values: Sequence[Value], point: Sequence[Value]) -> None:
                    for value, output, map in zip(values, op.outs, written, strict=True):
                        memref.Store(value, output, _subscripts(map, point))

                def step(inner: list[Value], totals: Sequence[Value]) -> Sequence[Value]:
                    values = _iteration(op, at(inner), totals)
                    if not stays:
                        store(values, at(inner))
                    return values if stays else ()

                origin = at([ix.value(0)] * len(others))
                pairs = zip(op.outs, written, strict=True)
                starts = [memref.Load(out, _subscripts(map, origin)) for out, map in pairs if stays]
                totals = loop_nest([(0, sizes[loop], 1) for loop in others], starts, step)
                if stays:
                    store(totals, origin)
