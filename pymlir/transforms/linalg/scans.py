"""Running totals along one dimension of some tensors, as parallel ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from pymlir.dialects import arith, linalg, math, scf, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import AffineDim, AffineExpr, Value
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import boxes, builders, shapes

_BLOCK, _BLOCK_IN_GROUP = 16, 8


def step_count(size: Index) -> Index:
    """How often a run of one element must double to reach `size`."""
    if isinstance(size, int):
        return max(size - 1, 0).bit_length()
    return arith.SubI(ix.value(64), math.CtLz(ix.value(shapes.at_least(ix.subtract(size, 1), 0))))


def map_all(values: Sequence[Value], compute: builders.Compute) -> Sequence[Value]:
    shape = shapes.same_shape(values)
    return builders.parallel(shape, [(each, range(len(shape))) for each in values], compute)


def running_totals(
    inputs: Sequence[Value],
    combine: builders.Compute,
    dim: int,
    is_reversed: bool = False,
    for_gpu: bool = False,
) -> Sequence[Value]:
    """`combine` takes the earlier elements, then the later, and must be associative."""
    shape = shapes.same_shape(inputs)
    length = boxes.run_length(inputs, dim) if for_gpu else None
    if length is not None and length > _BLOCK:
        return _in_work_groups(inputs, combine, dim, is_reversed, length)
    is_static = all(type_of(each).is_static for each in inputs) and 0 not in shape
    return (_by_blocks if is_static else _by_doubling)(inputs, combine, dim, is_reversed)


def _in_work_groups(
    inputs: Sequence[Value], combine: builders.Compute, dim: int, is_reversed: bool, length: int
) -> Sequence[Value]:
    """One kernel scans runs of `length` by blocks. Then each takes in the total of those before."""
    shape, count = shapes.same_shape(inputs), len(inputs)
    if is_reversed and length != shape[dim]:  # The short run must come last.
        turned = [builders.reverse(each, [dim]) for each in inputs]
        turned[:] = _in_work_groups(
            turned, lambda *both: combine(*both[count:], *both[:count]), dim, False, length
        )
        return [builders.reverse(each, [dim]) for each in turned]
    own = boxes.in_runs(
        inputs,
        dim,
        length,
        lambda run, _: _by_blocks(run, combine, dim, is_reversed, _BLOCK_IN_GROUP),
    )
    if length == shape[dim]:
        return own
    rank, runs = len(shape), ix.divide_up(shape[dim], length)

    def along(subscript: AffineExpr) -> list[int | AffineExpr]:
        return [*range(dim), subscript, *range(dim + 1, rank)]

    def element(*both: Value) -> list[Value]:
        is_first = ix.compare("ult", linalg.Index(dim), length)
        return list(map(partial(arith.Select, is_first), both[count:], combine(*both)))

    last = along(AffineDim(dim) * length + (length - 1))
    ends = [
        builders.parallel([*shape[:dim], runs, *shape[dim + 1 :]], [(each, last)], lambda e: [e])[0]
        for each in own
    ]
    assert isinstance(runs, int)
    previous = along((AffineDim(dim) // length + (runs - 1)) % runs)
    accesses = [(each, previous) for each in running_totals(ends, combine, dim, for_gpu=True)]
    accesses += [
        (shapes.extract_slice(each, [0] * rank, shape), along(AffineDim(dim))) for each in own
    ]
    return builders.parallel(shape, accesses, element)


def _by_blocks(
    inputs: Sequence[Value],
    combine: builders.Compute,
    dim: int,
    is_reversed: bool,
    most: int = _BLOCK,
) -> Sequence[Value]:
    """Each element combines the running total of the blocks before its own with part of that."""
    shape, count = list(type_of(inputs[0]).static_shape), len(inputs)
    size, rank = shape[dim], len(shape)
    width = next((n for n in range(most, most // 4, -1) if size % n == 0), min(size, most))
    blocks, order = -(-size // width), range(width)[:: -1 if is_reversed else 1]
    spare, back = blocks * width - size, range(dim + 2, rank + 1)
    cut = [*shape[:dim], blocks, width, *shape[dim + 1 :]]

    def terms(rest: range) -> list[builders.Access]:
        places = [AffineDim(dim) * width + n for n in order]
        if spare:  # Any elements will do for the end of the last block, which no total takes in.
            places = [(each + (size - spare) * is_reversed) % size for each in places]
        return [(each, [*range(dim), place, *rest]) for place in places for each in inputs]

    def join(total: Sequence[Value], more: Sequence[Value]) -> Sequence[Value]:
        return combine(*more, *total) if is_reversed else combine(*total, *more)

    def totals_of(elements: Sequence[Value]) -> list[Sequence[Value]]:
        starts = range(0, len(elements), count)
        return list(accumulate([elements[n : n + count] for n in starts], join))

    def choose(test: Value, yes: Sequence[Value], no: Sequence[Value]) -> list[Value]:
        return [arith.Select(test, a, b) for a, b in zip(yes, no, strict=True)]

    def element(*elements: Value) -> Sequence[Value]:
        found, *others = totals_of(elements[: count * width])
        for n, total in zip(order[1:], others, strict=True):
            found = choose(ix.compare("eq", linalg.Index(dim + 1), n), total, found)
        if before := elements[count * width :]:
            is_first = ix.compare("eq", linalg.Index(dim), (blocks - 1) * is_reversed)
            found = choose(is_first, found, join(before, found))
        return found

    accesses = terms(back)
    if blocks > 1:
        outer = [*shape[:dim], blocks, *shape[dim + 1 :]]
        sums = builders.parallel(outer, terms(range(dim + 1, rank)), lambda *e: totals_of(e)[-1])
        last = (AffineDim(dim) + (1 if is_reversed else blocks - 1)) % blocks
        sums = _by_blocks(sums, combine, dim, is_reversed, most)
        accesses += [(each, [*range(dim), last, *back]) for each in sums]
    whole = [*shape[:dim], blocks * width, *shape[dim + 1 :]]
    offsets = [spare * (is_reversed and n == dim) for n in range(rank)]
    found = [shapes.reshape(each, whole) for each in builders.parallel(cut, accesses, element)]
    return [shapes.extract_slice(each, offsets, shape) for each in found] if spare else found


def _by_doubling(
    inputs: Sequence[Value], combine: builders.Compute, dim: int, is_reversed: bool
) -> Sequence[Value]:
    """In log n parallel steps, each of which doubles the reach (Hillis-Steele)."""
    shape, count = shapes.same_shape(inputs), len(inputs)

    def double(step: Value, *totals: Value) -> Sequence[Value]:
        reach, last = arith.ShLI(ix.value(1), step), ix.value(ix.subtract(shape[dim], 1))

        def element(*own: Value) -> list[Value]:
            at = builders.point(len(shape))
            other = (arith.AddI if is_reversed else arith.SubI)(at[dim], reach)
            is_inside = ix.compare("ule", other, last)
            at[dim] = arith.Select(is_inside, other, at[dim])
            far = [tensor.Extract(each, at) for each in totals]
            found = combine(*own, *far) if is_reversed else combine(*far, *own)
            return [arith.Select(is_inside, found[n], own[n]) for n in range(count)]

        return list(map(cast_to, map_all(totals, element), [each.type for each in totals]))

    return scf.for_(0, step_count(shape[dim]), 1, inputs, double)
