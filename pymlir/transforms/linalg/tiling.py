"""Tiles any op that has a `Tiling`: with `scf.for`, with `scf.forall`, or into two parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pymlir.dialects import scf, tensor
from pymlir.dialects._views import Mixed, as_value, known_int
from pymlir.dialects.affine.builders import apply, d0, d1, greatest, least, s0, s1, s2
from pymlir.dialects.linalg.base import is_tensor
from pymlir.dialects.scf.canonical.parallel import set_bounds
from pymlir.ir import AffineConstant, Attribute, Operation, Value, at_end, at_start, before, index
from pymlir.transforms.linalg import tileable_models  # noqa: F401  (it registers them)
from pymlir.transforms.linalg.tileable import Box, Tiling, tiling_of
from pymlir.transforms.scf.forall import loop_nest

__all__ = ["Tiled", "split", "tile", "tile_with_forall"]

Body = Callable[[Box, Sequence[Value], Sequence[Value]], Sequence[tuple[Value, Box]]]
"""Of a box, the loops' variables and the tensors so far: each tensor's new part, and its place."""


class Tiled(NamedTuple):
    """The op that computes one tile, and the loops around it, outermost first."""

    op: Operation
    loops: Sequence[scf.For | scf.Forall]


def require_tiling(op: Operation, sizes: Sequence[Mixed], kinds: Sequence[str]) -> Tiling:
    """Refuse sizes other than 0 for the loops that are not of these kinds."""
    if (tiling := tiling_of(op)) is None:
        raise op.error("cannot be tiled")
    if len(sizes) > len(iterators := tiling.iterators):
        raise op.error(f"has {len(iterators)} loops, but {len(sizes)} sizes are given")
    for loop, size in enumerate(sizes):
        if (known_int(size) or 0) < 0:
            raise op.error(f"cannot be tiled by a negative size, {known_int(size)}")
        if known_int(size) != 0 and iterators[loop] not in kinds:
            raise op.error(f"cannot be tiled so along loop {loop}, which is '{iterators[loop]}'")
    return tiling


def tiled_loops(sizes: Sequence[Mixed], order: Sequence[int] = ()) -> list[int]:
    """The loops whose size is not 0: those in `order` first."""
    every = dict.fromkeys([*order, *range(len(sizes))])
    return [loop for loop in every if loop in range(len(sizes)) and known_int(sizes[loop]) != 0]


def _box_at(domain: Sequence[Mixed], steps: dict[int, Mixed], starts: Sequence[Value]) -> Box:
    box = Box.whole(domain)
    for (loop, step), start in zip(steps.items(), starts, strict=True):
        size, whole, known = step, known_int(domain[loop]), known_int(step)
        if known != 1 and not (known and whole is not None and whole % known == 0):
            size = least([s0 - d0, s1], [start], [as_value(domain[loop]), step])
        box = box.with_(loop, start, size)
    return box


def _share_of(
    domain: Sequence[Mixed], shares: dict[int, tuple[Mixed, Mixed]], ids: Sequence[Value]
) -> Box:
    """The box of one thread, given each loop's number of threads and tile size."""
    box = Box.whole(domain)
    for (loop, (count, size)), thread in zip(shares.items(), ids, strict=True):
        whole, start = domain[loop], apply(d0 * s0, [thread], [size])
        numbers = [known_int(each) for each in (count, size, whole)]
        if apply(s0 - s1 * d0, [count], [whole, size]) != 0:
            size = least([d0, d1], [apply(s0 - d0, [start], [whole]), size])
        if None in numbers or (numbers[0] - 1) * numbers[1] >= numbers[2]:  # type: ignore[operator]
            size = greatest([AffineConstant(0), d0], [size])
        box = box.with_(loop, start, size)
    return box


def for_tiles(
    domain: Sequence[Mixed], steps: dict[int, Mixed], inits: Sequence[Value], body: Body
) -> tuple[list[scf.For], Sequence[Value]]:
    """Build a nest over the tiles. Gives its loops and results."""

    def iteration(starts: list[Value], carried: Sequence[Value]) -> list[Value]:
        parts = body(_box_at(domain, steps, starts), starts, carried)
        pairs = zip(parts, carried, strict=True)
        return [tensor.InsertSlice(part, whole, *box.fields) for (part, box), whole in pairs]

    columns = [0] * len(steps), [domain[loop] for loop in steps], steps.values()
    bounds = [list(map(as_value, column)) for column in columns]
    return loop_nest(list(zip(*bounds, strict=True)), inits, iteration)


def forall_tiles(
    domain: Sequence[Mixed],
    steps: dict[int, Mixed],
    counts: dict[int, Mixed] | None,
    inits: Sequence[Value],
    body: Body,
) -> scf.Forall:
    """Build one loop over the tiles; with `counts`, over so many threads."""
    zeros = [0] * len(steps)
    if counts:
        loop = scf.Forall.of(zeros, [*counts.values()], [1] * len(steps), inits)
    else:
        loop = scf.Forall.of(zeros, [domain[each] for each in steps], [*steps.values()], inits)
    with at_end(loop.body.add_block([*[index] * len(steps), *loop.result_types])):
        ids, shares = (
            loop.induction_variables,
            {n: (k, steps[n]) for n, k in (counts or {}).items()},
        )
        box = _share_of(domain, shares, ids) if counts else _box_at(domain, steps, ids)
        parts = body(box, ids, loop.shared_arguments)
        with at_end(scf.InParallel().body.add_block()):
            for (part, place), whole in zip(parts, loop.shared_arguments, strict=True):
                tensor.ParallelInsertSlice(part, whole, *place.fields)
    return loop


def _computing(tiling: Tiling, outs: Sequence[Value], built: list[Operation]) -> Body:
    def body(box: Box, _: Sequence[Value], carried: Sequence[Value]) -> list[tuple[Value, Box]]:
        op, values = tiling.tile(box, carried or outs)
        built.append(op)
        return [(value, tiling.result_box(n, box)) for n, value in enumerate(values)]

    return body


def tile(op: Operation, sizes: Sequence[Mixed], interchange: Sequence[int] = ()) -> Tiled:
    """Replace `op` by a nest of `scf.for` over tiles of these sizes; 0 leaves a loop whole."""
    tiling, built = require_tiling(op, sizes, ("parallel", "reduction")), list[Operation]()
    steps = {loop: sizes[loop] for loop in tiled_loops(sizes, interchange)}
    with before(op):
        outs, domain = tiling.destinations(), tiling.domain()
        if not steps:
            return Tiled(op, [])
        inits = list(filter(is_tensor, outs))
        loops, results = for_tiles(domain, steps, inits, _computing(tiling, outs, built))
    op.replace_with(results)
    return Tiled(built[0], loops)


def tile_with_forall(
    op: Operation,
    sizes: Sequence[Mixed] = (),
    threads: Sequence[Mixed] = (),
    mapping: Sequence[Attribute] | None = None,
) -> Tiled:
    """Replace `op` by an `scf.forall`, over tiles of these `sizes` or over so many `threads`."""
    tiling, built = require_tiling(op, threads or sizes, ("parallel",)), list[Operation]()
    if not (loops := tiled_loops(threads or sizes)):
        return Tiled(op, [])
    with before(op):
        outs, domain = tiling.destinations(), tiling.domain()
        counts = {loop: threads[loop] for loop in loops} if threads else None
        steps = {
            n: apply(s0.ceildiv(s1), (), [domain[n], threads[n]]) if threads else sizes[n]
            for n in loops
        }
        inits = list(filter(is_tensor, outs))
        loop = forall_tiles(domain, steps, counts, inits, _computing(tiling, outs, built))
    loop.mapping = mapping
    op.replace_with(loop.results)
    return Tiled(built[0], [loop])


def normalize_forall(loop: scf.Forall) -> None:
    """Make the loop count from 0 by 1."""
    if loop.is_normalized:
        return
    bounds = list(zip(loop.lower_bounds, loop.upper_bounds, loop.steps, strict=True))
    with before(loop):
        counts = [apply((s1 - s0).ceildiv(s2), (), each) for each in bounds]
    with at_start(loop.body.entry, loop.site):
        for variable, (lower, _, step) in zip(loop.induction_variables, bounds, strict=True):
            users, scaled = variable.users, apply(d0 * s1 + s0, [variable], [lower, step])
            variable.replace_all_uses_with(as_value(scaled), where=users.__contains__)
    set_bounds(loop, [0] * len(counts), counts, [1] * len(counts))


def split(op: Operation, loop: int, point: Mixed) -> tuple[Operation, Operation | None]:
    """Replace `op` by one for the iterations of `loop` before `point`, and one for any others."""
    tiling = require_tiling(op, [*[0] * loop, 1], ("parallel", "reduction"))
    with before(op):
        whole, outs, parts = Box.whole(tiling.domain()), tiling.destinations(), []
        first = least([d0, d1], [point, whole.sizes[loop]])
        if (rest := apply(d0 - d1, [whole.sizes[loop], first])) == 0:
            return op, None
        for box in (whole.with_(loop, 0, first), whole.with_(loop, first, rest)):
            part, values = tiling.tile(box, outs)
            parts.append(part)
            outs = [
                tensor.InsertSlice(value, outs[n], *tiling.result_box(n, box).fields)
                for n, value in enumerate(values)
            ] or outs
    op.replace_with(outs if op.results else [])
    return parts[0], parts[1]
