"""Scatters with no loop: each place has at most one update, and can tell which."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pymlir.conversion.stablehlo_to_linalg.indexing import Layout
from pymlir.conversion.stablehlo_to_linalg.progressions import Progression
from pymlir.dialects import arith, stablehlo, tensor
from pymlir.ir import AffineConstant, AffineExpr, Value
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes


class Side(NamedTuple):
    """Where the updates lie along one dimension of the result."""

    start: int | None
    """None if only the indices tell."""
    size: Index
    step: int
    place: int | None
    """The dimension of the updates that runs along it."""
    limit: Index

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.step == 1 and self.size == self.limit

    @property
    def is_inside(self) -> bool:
        """Whether that is known now."""
        if self.start is None or not isinstance(self.size, int) or not isinstance(self.limit, int):
            return self.is_whole
        return 0 <= self.start < self.limit - (self.size - 1) * self.step


def sides_of(
    layout: Layout,
    sizes: Sequence[Index],
    limits: Sequence[Index],
    known: Mapping[int, Progression],
) -> list[Side] | None:
    """`known` has the indices for some dimensions. None if updates might meet."""
    sides, free = [], {place for place in layout.batch.values() if sizes[place] != 1}
    free -= set(layout.walked.values())
    for dim, limit in enumerate(limits):
        place = layout.walked.get(dim)
        size = 1 if place is None else sizes[place]
        found = known.get(dim) if dim in layout.dims.start_index_map else Progression(0)
        if found and found.dim is None:
            sides.append(Side(found.start, size, 1, place, limit))
        elif found and found.step > 0 and size == 1 and layout.batch[found.dim or 0] in free:
            free.remove(place := layout.batch[found.dim or 0])
            sides.append(Side(found.start, sizes[place], found.step, place, limit))
        else:
            sides.append(Side(None, size, 1, place, limit))
    return None if free else sides


def by_slices(
    inputs: Sequence[Value],
    updates: Sequence[Value],
    sides: Sequence[Side],
    combine: builders.Compute,
) -> Sequence[Value]:
    """For sides that are all inside."""
    starts, steps = [each.start or 0 for each in sides], [each.step for each in sides]
    sizes, rank, count = [each.size for each in sides], len(sides), len(inputs)
    loops: dict[int | None, int | AffineExpr] = {each.place: n for n, each in enumerate(sides)}
    at = [loops.get(n, AffineConstant(0)) for n in range(len(shapes.sizes_of(updates[0])))]
    new: list[builders.Access] = [(each, at) for each in updates]
    # If the updates may be made from the input, they need a temporary, as a stencil's do.
    is_read = any(not isinstance(user, stablehlo.Scatter) for each in inputs for user in each.users)
    old = [shapes.extract_slice(each, starts, sizes, steps) for each in inputs]
    if is_read:
        found = builders.parallel(sizes, [*[(each, range(rank)) for each in old], *new], combine)
    else:
        found = builders.reduction(rank, new, old, lambda *e: combine(*e[count:], *e[:count]))
    return [shapes.insert_slice(*both, starts, steps) for both in zip(found, inputs, strict=True)]


def by_selects(
    inputs: Sequence[Value],
    updates: Sequence[Value],
    indices: Value,
    layout: Layout,
    sides: Sequence[Side],
    combine: builders.Compute,
    to_index: Callable[[Value], Index],
) -> Sequence[Value]:
    """One elementwise op on the whole, in which each element looks for its update."""
    rank, count = len(sides), len(inputs)
    read = [dim for dim, side in enumerate(sides) if side.start is None]
    wanted: list[builders.Access] = [
        *[(indices, layout.component(layout.dims.start_index_map.index(dim))) for dim in read],
        *[(each, range(layout.rank)) for each in updates],
    ]
    # What is read along whole sides alone is an operand, so that its producer can fuse.
    loops = {side.place: dim for dim, side in enumerate(sides) if side.is_whole}
    partial = {side.place for side in sides if not side.is_whole and side.size != 1}
    direct = {
        number: (value, [loops.get(s, AffineConstant(0)) if isinstance(s, int) else s for s in at])
        for number, (value, at) in enumerate(wanted)
        if not partial & set(at)
    }

    def element(*elements: Value) -> Sequence[Value]:
        old, given = elements[:count], dict(zip(direct, elements[count:], strict=True))
        point, tests = builders.point(rank), []
        at: dict[int | None, Index] = {}

        def fetch(number: int) -> Value:
            value, subscripts = wanted[number]
            own = [s.value if isinstance(s, AffineConstant) else at.get(s, 0) for s in subscripts]  # type: ignore[arg-type]
            return given.get(number) or tensor.Extract(value, list(map(ix.value, own)))

        for dim in sorted(range(rank), key=read.__contains__):
            side = sides[dim]
            if side.is_whole:
                at[side.place] = point[dim]
                continue
            start = to_index(fetch(read.index(dim))) if side.start is None else side.start
            offset = ix.subtract(point[dim], start)
            tests.append(is_inside := ix.compare("ult", offset, ix.multiply(side.size, side.step)))
            offset = arith.Select(is_inside, ix.value(offset), ix.value(0))
            if side.step > 1:
                tests.append(ix.compare("eq", ix.remainder(offset, side.step), 0))
            at[side.place] = ix.divide(offset, side.step)
        new = combine(*old, *map(fetch, range(len(read), len(wanted))))
        is_hit = ix.all_of(tests)
        return [arith.Select(is_hit, *pair) for pair in zip(new, old, strict=True)]

    accesses = [*[(each, range(rank)) for each in inputs], *direct.values()]
    return builders.parallel([side.limit for side in sides], accesses, element)
