"""Computes within a tiled loop just those tiles of its producers that the loop needs."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any

from pymlir.analysis.iterations import Iteration
from pymlir.dialects import affine, linalg, scf, tensor
from pymlir.dialects._views import Mixed, dropped_dims, static_or_none
from pymlir.dialects.linalg.base import shape_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Operation, Value, before, insert
from pymlir.ods import is_effect_free
from pymlir.transforms.linalg import slicing
from pymlir.transforms.linalg.tileable import Box, Tiling, box_of, part_of, tiling_of
from pymlir.transforms.linalg.tiling import Tiled, tile, tile_with_forall, tiled_loops

__all__ = ["fuse_into", "tile_and_fuse"]


def _fuse_slice(
    slice: tensor.ExtractSlice, produced: Value, destination: Value | None = None
) -> Operation | None:
    """Compute the slice of `produced` in place, and give its uses to that. Gives the tile's op."""
    tiling = tiling_of(produced.op) if produced.op and is_effect_free(produced.op) else None
    if tiling is None or (box := box_of(slice)) is None:
        return None
    with before(slice):
        outs = [] if isinstance(produced, tensor.Pad) else list(tiling.destinations())
        if destination is not None:
            outs = [destination]
            tiling = type(tiling)(_with_destination(tiling, destination))
        iterations = tiling.iterations_for(produced.number, box)
        found = iterations and tiling.tile(iterations, outs)
        if destination is not None:
            tiling.op.erase()
        if not found:
            return None
        value = found.values[produced.number]
        if drop := dropped_dims(list(map(static_or_none, box.sizes)), shape_of(slice)):
            value = part_of(value, Box.whole(box.sizes), drop)
        slice.replace_all_uses_with(cast_to(value, slice.type))
    return found.op


def _with_destination(tiling: Tiling, destination: Value) -> Operation:
    """A copy of the op, in no block, that writes this tensor."""
    copy: Operation = tiling.op.clone()
    copy.set_operand(len(copy.operands) - 1, destination)
    return copy


def _fuse_through_init(
    slice: tensor.ExtractSlice, loop: Operation, init: Value
) -> Operation | None:
    """For a slice of what `loop` carries, where its tiles cover that just once."""
    producer = init.op
    if not isinstance(producer, linalg.StructuredOp) or len(producer.results) != 1:
        return None
    if (fused := _fuse_slice(slice, init, slice.source)) is not None:
        loop.set_operand(loop.operands.index(init), producer.outs[0])
    return fused


def _move_up(slice: tensor.ExtractSlice) -> tensor.ExtractSlice:
    """Take the slice from what its source is a slice, cast or reshape of. Gives what is left."""
    while True:
        with before(slice):
            if slicing.merge_slices.function(slice):
                continue
            reshaped: Any = slicing.slice_before_reshape.function(slice)
        if reshaped is None:
            return slice
        slice.replace_with(reshaped)
        while not isinstance(reshaped, tensor.ExtractSlice):
            reshaped = reshaped.source
        slice = reshaped


def tile_and_fuse(
    op: Operation,
    sizes: Sequence[Mixed],
    interchange: Sequence[int] = (),
    *,
    use_forall: bool = False,
    through_slices: bool = False,
) -> Tiled:
    """Tile `op`, and fuse its producers, theirs, and so on. The originals stay, for other users."""
    tiling, loops = tiling_of(op), tiled_loops(sizes)
    # A tiled reduction comes back to its part of the result, which must start only once.
    writes_once = tiling and all(tiling.iterators[n : n + 1] == ["parallel"] for n in loops)
    if isinstance(op, linalg.StructuredOp):
        written = op.maps[len(op.ins) :]
        writes_once = all(set(loops) <= set(each.positions or ()) for each in written)
    tiled = tile_with_forall(op, sizes) if use_forall else tile(op, sizes, interchange)
    if not tiled.loops:
        return tiled
    outer, body = tiled.loops[0], tiled.loops[-1].body.entry
    pending = deque(tiled.op.operands)
    while pending:
        slice = pending.popleft()
        if not isinstance(slice, tensor.ExtractSlice) or slice.block is not body:
            continue
        if through_slices:
            slice = _move_up(slice)
        produced, fused = slice.source, None
        if produced.block is not body:
            fused = _fuse_slice(slice, produced)
        elif writes_once and produced in body.arguments:
            produced = outer.operands[produced.number - len(body.arguments)]
            if outer.operands.count(produced) == 1:
                fused = _fuse_through_init(slice, outer, produced)
            if fused and produced.op and produced.op.is_unused:
                produced.op.erase()
        if fused is None and produced.op and is_effect_free(produced.op):
            # Upstream leaves these unused copies, and CHECK lines that count ops expect them.
            with before(slice):
                copy = insert(produced.op.clone()).results[produced.number]
                insert(slice.clone({slice.source: copy}))
        pending += fused.operands if fused else ()
    return tiled


def _covers(loop: scf.Forall, slice: tensor.ExtractSlice) -> bool:
    """Whether the slices that the threads take, and put back, make up the whole tensor."""
    inserts = [op for op in slice.source.users if isinstance(op, tensor.ParallelInsertSlice)]
    if len(inserts) != 1 or len(slice.source.users) != 2 or slice.parent_op is not loop:
        return False
    run, taken, put = Iteration(), box_of(slice), box_of(inserts[0])
    if not (taken and put) or [run[n] for n in chain(*taken)] != [run[n] for n in chain(*put)]:
        return False
    counters = {run[each.variable]: each for each in loop.counters() if each.step == 1}
    for whole, offset, size in zip(shape_of(slice.source), *taken, strict=True):
        start = run[offset]
        if whole is None:
            return False
        if (start, run[size]) == (run[0], run[whole]):
            continue
        stride = start.divisor
        counter = next((counters.pop(id) for id in [*counters] if id * stride == start), None)
        if counter is None or counter.lower != 0 or not isinstance(counter.upper, int):
            return False
        least = run.results(size.applied) if isinstance(size, affine.Min) else [run[size]]
        if counter.upper * stride < whole or not {*least} <= {run[stride], run[whole] - start}:
            return False
    return True


def fuse_into(producer: Operation, container: Operation) -> list[Operation]:
    """Compute within `container` what it uses of `producer`: tiles where it takes slices.

    Gives the new ops. The producer stays, for any other users.
    """
    if not is_effect_free(producer) or producer.contains(container):
        raise producer.error("cannot be computed anew, so it cannot be fused")
    fused: list[Operation] = []
    for result in producer.results:
        for user in [each for each in result.users if container.contains(each)]:
            if isinstance(user, tensor.ExtractSlice) and (tiled := _fuse_slice(user, result)):
                fused.append(tiled)
                user.erase()
                continue
            anchor = user.parent_op if isinstance(user.parent_op, scf.InParallel) else user
            with before(anchor):
                fused.append(insert(producer.clone()))
            result.replace_all_uses_with(
                fused[-1].results[result.number], where={user}.__contains__
            )
        if isinstance(container, scf.Forall) and container.shared.count(result) == 1:
            shared = container.shared_arguments[container.shared.index(result)]
            for user in shared.users:
                if isinstance(user, tensor.ExtractSlice) and _covers(container, user):
                    if tiled := _fuse_through_init(user, container, result):
                        fused.append(tiled)
                        user.erase()
    return fused
