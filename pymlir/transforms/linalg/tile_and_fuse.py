"""Computes within a tiled loop just those tiles of its producers that the loop needs."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import chain

from pymlir.analysis.iterations import Iteration
from pymlir.dialects import affine, linalg, scf, tensor
from pymlir.dialects._views import Mixed, dropped_dims, known_int, static_or_none
from pymlir.dialects.affine.builders import apply, s0, s1
from pymlir.dialects.linalg.base import shape_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Operation, Value, before, insert
from pymlir.ods import is_effect_free, split_mixed
from pymlir.transforms.linalg.tileable import Box, Tiling, part_of, tiling_of
from pymlir.transforms.linalg.tiling import Tiled, tile, tile_with_forall, tiled_loops

__all__ = ["fuse_into", "tile_and_fuse"]


def _box_of(slice: tensor.ExtractSlice | tensor.ParallelInsertSlice) -> Box | None:
    is_dense = all(known_int(each) == 1 for each in slice.mixed_strides)
    return Box(slice.mixed_offsets, slice.mixed_sizes) if is_dense else None


def _fuse_slice(
    slice: tensor.ExtractSlice, produced: Value, destination: Value | None = None
) -> Operation | None:
    """Compute the slice of `produced` in place, and give its uses to that. Gives the tile's op."""
    tiling = tiling_of(produced.op) if produced.op and is_effect_free(produced.op) else None
    if tiling is None or (box := _box_of(slice)) is None:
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


def _merge_slices(slice: tensor.ExtractSlice) -> None:
    """Take a slice of a slice, or of a cast, from their source."""
    while True:
        source = slice.source
        if isinstance(source, tensor.Cast) and shape_of(source.source):
            slice.source = source.source
            continue
        if not isinstance(source, tensor.ExtractSlice) or not (outer := _box_of(source)):
            return
        if len(outer.offsets) != len(slice.static_offsets):
            return
        with before(slice):
            pairs = zip(outer.offsets, slice.mixed_offsets, strict=True)
            offsets = [apply(s0 + s1, (), pair) for pair in pairs]
        slice.source, (slice.offsets, slice.static_offsets) = source.source, split_mixed(offsets)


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
            _merge_slices(slice)
        if slice.source.block is not body:
            fused = _fuse_slice(slice, slice.source)
        elif writes_once and slice.source in body.arguments:
            init = outer.operands[slice.source.number - len(body.arguments)]
            is_alone = outer.operands.count(init) == 1
            fused = _fuse_through_init(slice, outer, init) if is_alone else None
            if fused and init.op and init.op.is_unused:
                init.op.erase()
        else:
            fused = None
        pending += fused.operands if fused else ()
    return tiled


def _covers(loop: scf.Forall, slice: tensor.ExtractSlice) -> bool:
    """Whether the slices that the threads take, and put back, make up the whole tensor."""
    inserts = [op for op in slice.source.users if isinstance(op, tensor.ParallelInsertSlice)]
    if len(inserts) != 1 or len(slice.source.users) != 2 or slice.parent_op is not loop:
        return False
    run, taken, put = Iteration(), _box_of(slice), _box_of(inserts[0])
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
