"""Ops that reduce. One work-item makes each result, in the op's own order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pymlir.conversion.air_common import indices as ix
from pymlir.conversion.air_common.copies import WIDE_BYTES
from pymlir.conversion.air_common.indices import Index
from pymlir.conversion.air_tile_linalg.kernel import Kernel, divides, when_all
from pymlir.conversion.air_tile_linalg.maps import ITEMS, STAGING_BYTES, each_point
from pymlir.conversion.air_tile_linalg.nest import Nest, Operand, Point, load, split, store
from pymlir.conversion.air_tile_linalg.staging import stage, tiled
from pymlir.dialects import scf
from pymlir.ir import Value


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
    """Inputs that are reduced along their rows are fetched by the whole work-group, in tiles."""
    along, across = nest.reduced[-1], nest.parallel[-1] if nest.parallel else -1
    staged = [e for e in nest.ins if e.is_read and e.fastest == along and across in e.loops]
    size = nest.sizes[along]
    while depth > 16 and (
        sum(each.element_bytes for each in staged) * rows * depth > STAGING_BYTES // 2
        or (isinstance(size, int) and size < depth)
    ):
        depth //= 2
    fits = sum(each.element_bytes for each in staged) * rows * depth <= STAGING_BYTES // 2
    if staged and fits and len(nest.reduced) == 1 and not (isinstance(size, int) and size < depth):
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
        buffers = {
            each: kernel.shared([rows, depth + WIDE_BYTES // each.element_bytes], each.element)
            for each in staged
        }
        cells = [kernel.private([1], output.element) for output in nest.outs]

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
                    first, shape = origin | {along: start}, {across: rows, along: depth}
                    stage(nest, kernel, item, each, first, shape, buffer, whole=along)
            with kernel.herd() as item, scf.when(ix.compare("ult", item, rows)):
                point = own_point(item)

                def add_run(at: Value, *carried: Value) -> Sequence[Value]:
                    parts = {e: split(load(b, [item, at], run), run) for e, b in buffers.items()}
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
