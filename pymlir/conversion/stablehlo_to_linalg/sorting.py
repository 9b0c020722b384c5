"""Sorting and top k, as passes that are each one parallel op."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.stablehlo_to_linalg.common import apply_region, lowers, numbers, width_of
from pymlir.conversion.stablehlo_to_linalg.scalars import in_total_order
from pymlir.dialects import arith, chlo, linalg, scf, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Region, Value, i32, i64, index
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.scans import step_count

_MOST_SELECTED = 128
"""For more of the top elements than this, sorting a row is the quicker way."""

Precedes = Callable[[Sequence[Value], Sequence[Value]], Number]


def sort(inputs: Sequence[Value], dim: int, precedes: Precedes) -> Sequence[Value]:
    """A stable merge sort. In each pass an element finds its source by a binary search."""
    shape = shapes.same_shape(inputs)

    def merge(step: Value, *runs: Value) -> Sequence[Value]:
        width, size = Number(arith.ShLI(ix.value(1), step)), Number(ix.value(shape[dim]))

        def element() -> list[Value]:
            at = builders.point(len(shape))

            def read(position: Number) -> list[Value]:
                place = [*at[:dim], position.value, *at[dim + 1 :]]
                return [tensor.Extract(each, place) for each in runs]

            here = Number(at[dim])
            first = here & -(width + width)
            second = (first + width).min(size)
            end = (second + width).min(size)

            # If the elements before this one use the first run up to `a`, they use the second up
            # to `total - a`.
            total = second + here

            def halve(low: Value, high: Value) -> list[Value]:
                middle = (Number(low) + Number(high)) >> 1
                is_past = precedes(read(total - middle - 1), read(middle))
                bounds = (
                    where(is_past, Number(low), middle + 1),
                    where(is_past, middle, Number(high)),
                )
                return [each.value for each in bounds]

            bounds = [first.max(total - end).value, here.min(second).value]
            a = Number(scf.while_(bounds, lambda low, high: ix.compare("slt", low, high), halve)[0])
            b = total - a
            left, right = read(a.min(end - 1)), read(b.min(end - 1))
            takes_right = (a >= second) | ((b < end) & precedes(right, left))
            return [
                arith.Select(takes_right.value, *pair) for pair in zip(right, left, strict=True)
            ]

        return builders.parallel(shape, [], element)

    start = [shapes.with_sizes(each, shape) for each in inputs]
    return scf.for_(0, step_count(shape[dim]), 1, start, merge)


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


def _selected(given: Value, count: int, new: Converted) -> list[Value]:
    """One reduction for each place, over keys that hold an element and its index together."""
    source = new(given)
    *rows, length = shape = shapes.sizes_of(source)
    rank, last = len(rows), 2**31 - 1
    shapes.require_at_most(count, length, "there are fewer than k elements")

    def key(element: Value) -> list[Value]:
        order = in_total_order(Number(element, given.type))
        order = order.to(i64) - (2**31 if order.is_unsigned else 0)
        return [((order << 32) | (last - Number(linalg.Index(rank)).to(i64))).value]

    def greatest_below(key: Value, bound: Value, best: Value) -> list[Value]:
        return [Number(best).max(where(Number(key) < Number(bound), Number(key), -(2**63))).value]

    def step(place: Value, bounds: Value, found: Value) -> list[Value]:
        inputs = [(keys, range(rank + 1)), (bounds, range(rank))]
        start = shapes.filled(rows, ix.value(-(2**63), i64))
        (best,) = builders.reduction(rank + 1, inputs, [start], greatest_below)
        column = shapes.reshape(best, [*rows, 1])
        return [best, shapes.insert_slice(column, found, [*[0] * rank, place])]

    def entry(key: Value) -> list[Value]:
        position = last - (Number(key) & last)
        at = [*builders.point(rank), position.to(index).value]
        return [tensor.Extract(source, at), position.to(i32).value]

    (keys,) = builders.parallel(shape, [(source, range(rank + 1))], key)
    start = [shapes.filled(rows, ix.value(2**63 - 1, i64)), shapes.empty([*rows, count], i64)]
    _, found = scf.for_(0, count, 1, start, step)
    return list(builders.parallel([*rows, count], [(found, range(rank + 1))], entry))


def top_k(given: Value, count: Index, new: Converted) -> list[Value]:
    def precedes(first: Sequence[Value], second: Sequence[Value]) -> Number:
        a, b = [in_total_order(Number(each[0], given.type)) for each in (first, second)]
        return a > b

    if isinstance(count, int) and count <= _MOST_SELECTED and width_of(given) <= 32:
        return _selected(given, count, new)
    source, dim = new(given), type_of(given).rank - 1
    places = builders.generate(
        shapes.sizes_of(source), lambda at: arith.IndexCast(at[dim], type=i32)
    )
    return leading(sort([source, places], dim, precedes), dim, count)


@lowers
def lower_sort(op: stablehlo.Sort, new: Converted) -> Sequence[Value]:
    dim = op.dimension % type_of(op.inputs[0]).rank
    return sort(new(op.inputs), dim, comparison(op.comparator, op.inputs, new))


@lowers
def lower_top_k(op: chlo.TopK, new: Converted) -> Sequence[Value]:
    return top_k(op.input, op.k, new)
