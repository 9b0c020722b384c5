"""Ops that reduce. One work-item makes each result, in the op's own order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod

from pymlir.dialects import scf
from pymlir.ir import Value
from pymlir.transforms import indices as ix
from pymlir.transforms.air.copies import WIDE_BYTES
from pymlir.transforms.air.tile_linalg.kernel import Kernel, divides, when_all
from pymlir.transforms.air.tile_linalg.maps import ITEMS, STAGING_BYTES, each_point
from pymlir.transforms.air.tile_linalg.nest import Nest, Operand, Point, load, split, store
from pymlir.transforms.air.tile_linalg.staging import stage, tiled
from pymlir.transforms.indices import Index

_MANY_RESULTS = 2**17
_LEAST_COLUMNS = 32
_TILE_BYTES = STAGING_BYTES // 2


def _step(
    nest: Nest, point: Point, totals: Sequence[Value], given: Mapping[Operand, Value]
) -> list[Value]:
    elements = [given.get(each) or each.piece(point) if each.is_read else None for each in nest.ins]
    return nest.apply([*elements, *totals], point)


def _reduce(
    nest: Nest, point: Point, loops: Sequence[int], totals: Sequence[Value], start: Index = 0
) -> Sequence[Value]:
    """Go on from `totals` through the reduction `loops`, reading the inputs where they lie."""
    if not loops:
        return _step(nest, point, totals, {})

    def body(at: Value, *carried: Value) -> Sequence[Value]:
        return _reduce(nest, {**point, loops[0]: at}, loops[1:], carried)

    return scf.for_(start, nest.sizes[loops[0]], 1, totals, body)


def _write(nest: Nest, point: Point, totals: Sequence[Value]) -> None:
    for output, total in zip(nest.outs, totals, strict=True):
        output.write([total], point, -1)


def tile(nest: Nest, kernel: Kernel, rows: int, depth: int) -> None:
    """Where the results are too few to keep memory busy, whole work-groups fetch their inputs."""
    along, across = nest.reduced[-1], nest.parallel[-1] if nest.parallel else -1
    results = ix.integers(nest.sizes[loop] for loop in nest.parallel)
    directions = [along] if results and prod(results) >= _MANY_RESULTS else [along, across]
    staged = [
        e for e in nest.ins if e.is_read and e.fastest in directions and {along, across} <= e.loops
    ]
    if any(each.fastest == across for each in staged):
        rows = max(rows, _LEAST_COLUMNS)
    size = nest.sizes[along]

    def fits(depth: int) -> bool:
        is_short = isinstance(size, int) and size < depth
        return not is_short and sum(e.element_bytes for e in staged) * rows * depth <= _TILE_BYTES

    while depth > 16 and not fits(depth):
        depth //= 2
    if staged and len(nest.reduced) == 1 and fits(depth):
        _by_tiles(nest, kernel, staged, rows, depth)
        return
    with each_point(nest, kernel) as point:
        totals = [output.piece(point) for output in nest.outs]
        _write(nest, point, _reduce(nest, point, nest.reduced, totals))


def _by_tiles(nest: Nest, kernel: Kernel, staged: list[Operand], rows: int, depth: int) -> None:
    along, across = nest.reduced[0], nest.parallel[-1]
    run = WIDE_BYTES // max(each.element_bytes for each in staged)
    with tiled(nest, kernel, {across: rows}, ITEMS) as origin:
        whole = ix.multiply(ix.divide(nest.sizes[along], depth), depth)
        tiles = {each: {along: depth, across: rows} for each in staged}
        buffers = {}
        for each in staged:
            shape = [depth, rows]
            if each.fastest == along:
                tiles[each] = {across: rows, along: depth}
                shape = [rows, depth + WIDE_BYTES // each.element_bytes]
            buffers[each] = kernel.shared(shape, each.element)
        cells = [kernel.private([1], output.element) for output in nest.outs]

        def staged_run(each: Operand, item: Value, at: Value) -> list[Value]:
            if each.fastest == along:
                return split(load(buffers[each], [item, at], run), run)
            return [load(buffers[each], [ix.add(at, n), item]) for n in range(run)]

        def own_point(item: Value) -> dict[int, Index]:
            return origin | {across: nest.clamped(across, ix.add(origin[across], item), rows)}

        def keep(totals: Sequence[Value]) -> None:
            for cell, total in zip(cells, totals, strict=True):
                store(total, cell, [0])

        with kernel.herd() as item, scf.when(ix.compare("ult", item, rows)):
            keep([output.piece(own_point(item)) for output in nest.outs])
        with scf.loop(0, whole, depth) as start:
            with kernel.herd() as item:
                for each, buffer in buffers.items():
                    first = origin | {along: start}
                    stage(nest, kernel, item, each, first, tiles[each], buffer, whole=along)
            with kernel.herd() as item, scf.when(ix.compare("ult", item, rows)):
                point = own_point(item)

                def add_run(at: Value, *carried: Value) -> Sequence[Value]:
                    parts = {each: staged_run(each, item, at) for each in staged}
                    totals: Sequence[Value] = carried
                    for n in range(run):
                        here = point | {along: ix.add(ix.add(start, at), n)}
                        totals = _step(nest, here, totals, {e: parts[e][n] for e in staged})
                    return totals

                keep(scf.for_(0, depth, run, [load(cell, [0]) for cell in cells], add_run))
        with kernel.herd() as item:
            inside = nest.within(across, ix.add(origin[across], item), rows)
            with when_all([ix.compare("ult", item, rows), *inside]):
                totals: Sequence[Value] = [load(cell, [0]) for cell in cells]
                if not divides(depth, nest.sizes[along]):
                    totals = _reduce(nest, own_point(item), [along], totals, whole)
                _write(nest, own_point(item), totals)
