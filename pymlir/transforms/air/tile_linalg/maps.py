"""Ops whose loops are all parallel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import gcd

from pymlir.ir import Value
from pymlir.transforms import indices as ix
from pymlir.transforms.air.tile_linalg.kernel import (
    Kernel,
    ceil_divide,
    coordinates,
    divides,
    when_all,
)
from pymlir.transforms.air.tile_linalg.nest import Nest, Operand, Point, load
from pymlir.transforms.air.tile_linalg.staging import stage, tiled

ITEMS = 256
STAGING_BYTES = 40 * 1024
_MAX_RUN = 8


@contextmanager
def each_point(nest: Nest, kernel: Kernel, run: int = 1) -> Iterator[Point]:
    """Launch a work-item for each `run` of points along the last parallel loop."""
    sizes = [nest.sizes[loop] for loop in nest.parallel]
    sizes[-1:] = [ix.divide(size, run) for size in sizes[-1:]]
    total = ix.product(sizes)
    with kernel.launch([ceil_divide(total, ITEMS)], ITEMS) as (group,), kernel.herd() as item:
        number = ix.dot([group], [ITEMS], item)
        with when_all([] if divides(ITEMS, total) else [ix.compare("slt", number, total)]):
            position = coordinates(number, sizes)
            position[-1:] = [ix.multiply(each, run) for each in position[-1:]]
            yield dict(zip(nest.parallel, position, strict=True))


def _compute(
    nest: Nest, point: Point, run: int, given: Mapping[Operand, Callable[[int], Value]]
) -> None:
    """`run` points along the last parallel loop. Some operands' elements may be `given`."""
    loop = nest.parallel[-1] if nest.parallel else -1
    columns: list[list[Value] | list[None]] = [
        [None] * run
        if not each.is_read
        else [given[each](n) for n in range(run)]
        if each in given
        else each.read(point, loop, run)
        for each in nest.operands
    ]
    results = [
        nest.apply(elements, {**point, loop: ix.add(point[loop], n)} if n else point)
        for n, elements in enumerate(zip(*columns, strict=True))
    ]
    for output, parts in zip(nest.outs, zip(*results, strict=True), strict=True):
        output.write(parts, point, loop)


def tile(nest: Nest, kernel: Kernel, side: int) -> None:
    """Inputs that run across the output go through square tiles, so that both sides coalesce."""
    last = nest.parallel[-1] if nest.parallel else -1
    run = gcd(_MAX_RUN, nest.outs[-1].width_along(last))
    crossing = [
        e for e in nest.ins if e.is_read and e.fastest not in (None, last) and last in e.loops
    ]
    crossing = [each for each in crossing if each.fastest == crossing[0].fastest]
    if not crossing or sum(e.element_bytes for e in crossing) * side * (side + 1) > STAGING_BYTES:
        with each_point(nest, kernel, run) as point:
            _compute(nest, point, run, {})
        return
    across = crossing[0].fastest
    assert across is not None
    with tiled(nest, kernel, {across: side, last: side}, ITEMS) as origin:
        # The odd pitch spreads a column over the banks.
        buffers = {each: kernel.shared([side, side + 1], each.element) for each in crossing}
        with kernel.herd() as item:
            for each, buffer in buffers.items():
                stage(nest, kernel, item, each, origin, {across: side, last: side}, buffer)
        with kernel.herd() as item, ix.shared_out([side, side // run], item, ITEMS) as (row, at):
            column = ix.multiply(at, run)
            point = origin | {
                across: ix.add(origin[across], row),
                last: ix.add(origin[last], column),
            }

            def reader(buffer: Value) -> Callable[[int], Value]:
                return lambda n: load(buffer, [row, ix.add(column, n)])

            with when_all(
                [c for loop in (across, last) for c in nest.within(loop, point[loop], side)]
            ):
                _compute(nest, point, run, {each: reader(buffers[each]) for each in crossing})
