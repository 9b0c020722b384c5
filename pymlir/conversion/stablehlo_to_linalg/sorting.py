"""Sorting, as passes that are each one parallel op."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.stablehlo_to_linalg.common import (
    apply_region,
    lowers_by_target,
    numbers,
)
from pymlir.dialects import arith, scf, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Region, Value, i32, index
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import boxes, builders, shapes
from pymlir.transforms.linalg.scans import step_count

Precedes = Callable[[Sequence[Value], Sequence[Value]], Number]


def _merged(
    runs: Sequence[Value],
    shape: Sequence[Index],
    dim: int,
    count: Index,
    step: Index,
    precedes: Precedes,
) -> Sequence[Value]:
    """Merges runs of 2**step among the first `count`. An element's source is a binary search."""
    length = shape[dim]
    type = i32 if isinstance(length, int) and length < 2**29 else index
    width, size = (
        Number(arith.ShLI(ix.value(1), ix.value(step))).to(type),
        Number(ix.value(count)).to(type),
    )

    def element() -> list[Value]:
        at = builders.point(len(shape))

        def read(position: Number) -> list[Value]:
            place = [*at[:dim], position.bits().to(index).value, *at[dim + 1 :]]
            return [tensor.Extract(each, place) for each in runs]

        here = Number(at[dim]).to(type)
        first = here & -(width + width)
        second = (first + width).min(size)
        end = (second + width).min(size)

        # If the elements before this one use the first run up to `a`, they use the second up to
        # `total - a`.
        total = second + here

        def halve(low: Value, high: Value) -> list[Value]:
            middle = (Number(low) + Number(high)) >> 1
            is_past = precedes(read(total - middle - 1), read(middle))
            bounds = where(is_past, Number(low), middle + 1), where(is_past, middle, Number(high))
            return [each.value for each in bounds]

        bounds = [first.max(total - end).value, here.min(second).value]
        a = Number(scf.while_(bounds, lambda low, high: ix.compare("slt", low, high), halve)[0])
        b = total - a
        left, right = read(a.min(end - 1)), read(b.min(end - 1))
        takes_right = (a >= second) | ((b < end) & precedes(right, left))
        return [arith.Select(takes_right.value, *pair) for pair in zip(right, left, strict=True)]

    return builders.parallel(shape, [], element)


def sort(
    inputs: Sequence[Value], dim: int, precedes: Precedes, for_gpu: bool = False
) -> Sequence[Value]:
    """A stable merge sort. On a GPU, one kernel sorts the runs that fit in shared memory."""
    shape = shapes.same_shape(inputs)
    found: Sequence[Value] = [shapes.with_sizes(each, shape) for each in inputs]

    def in_passes(start: Sequence[Value], count: Index) -> Sequence[Value]:
        sizes = shapes.sizes_of(start[0])
        steps = step_count(sizes[dim])
        return scf.for_(
            0, steps, 1, start, lambda step, *runs: _merged(runs, sizes, dim, count, step, precedes)
        )

    length = boxes.run_length(found, dim) if for_gpu else None
    if length is None or not isinstance(size := shape[dim], int):
        return in_passes(found, shape[dim])
    found = boxes.in_runs(found, dim, length, in_passes)
    for step in range((length - 1).bit_length(), (size - 1).bit_length()):
        found = _merged(found, shape, dim, size, step, precedes)
    return found


def comparison(body: Region, like: Sequence[Value], new: Converted) -> Precedes:
    """The order of a region that takes both elements of each tensor in turn."""

    def precedes(first: Sequence[Value], second: Sequence[Value]) -> Number:
        pairs = zip(numbers(first, like), numbers(second, like), strict=True)
        return apply_region(body, [each for pair in pairs for each in pair], new)[0]

    return precedes


def leading(values: Sequence[Value], dim: int, count: Index) -> list[Value]:
    sizes = shapes.sizes_of(values[0])
    shapes.require_at_most(count, sizes[dim], "there are fewer than k elements")
    sizes[dim] = count
    return [shapes.extract_slice(each, [0] * len(sizes), sizes) for each in values]


@lowers_by_target
def lower_sort(op: stablehlo.Sort, new: Converted, for_gpu: bool) -> Sequence[Value]:
    dim = op.dimension % type_of(op.inputs[0]).rank
    return sort(new(op.inputs), dim, comparison(op.comparator, op.inputs, new), for_gpu)
