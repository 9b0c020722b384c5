"""The greatest elements of each row, found by keys that hold an element and its position."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isqrt, prod

from pymlir.conversion.stablehlo_to_linalg.common import lowers_by_target, width_of
from pymlir.conversion.stablehlo_to_linalg.scalars import in_total_order
from pymlir.conversion.stablehlo_to_linalg.sorting import leading, sort
from pymlir.dialects import arith, chlo, linalg, scf, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value, i32, i64, index
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.boxes import element_at
from pymlir.transforms.linalg.builders import Window

_MOST_SELECTED, _MOST_UNROLLED = 128, 4
"""For more of the top elements than this, sorting is the quicker way: on a CPU, and on a GPU."""
_LONG_ROW, _MANY_KEYS = 2048, 2**20
"""Above either, it pays to find the best chunks first."""
_LEAST, _LAST = -(2**63), 2**31 - 1


def _position(key: Value) -> Value:
    return (_LAST - (Number(key) & _LAST)).to(index).value


def _greatest_below(keys: Value, bounds: Value | None) -> Value:
    *rows, _ = shapes.sizes_of(keys)

    def step(*elements: Value) -> list[Value]:
        key, *bound, best = map(Number, elements)
        return [best.max(where(key < bound[0], key, _LEAST) if bound else key).value]

    inputs = [(keys, range(len(rows) + 1)), *[(bounds, range(len(rows)))] * (bounds is not None)]
    start = shapes.filled(rows, ix.value(_LEAST, i64))
    return builders.reduction(len(rows) + 1, inputs, [start], step)[0]  # type: ignore[arg-type]


def _selected(keys: Value, count: int) -> Value:
    """A loop with one reduction for each place."""
    *rows, _ = shapes.sizes_of(keys)

    def step(place: Value, bounds: Value, found: Value) -> list[Value]:
        column = shapes.reshape(best := _greatest_below(keys, bounds), [*rows, 1])
        return [best, shapes.insert_slice(column, found, [*[0] * len(rows), place])]

    start = [shapes.filled(rows, ix.value(2**63 - 1, i64)), shapes.empty([*rows, count], i64)]
    return scf.for_(0, count, 1, start, step)[1]


def _unrolled(keys: Value, count: int) -> Value:
    """As `_selected`, with no loop, so that the reductions can share a kernel."""
    *rows, _ = shapes.sizes_of(keys)
    columns = [_greatest_below(keys, None)]
    while len(columns) < count:
        columns.append(_greatest_below(keys, columns[-1]))

    def choose(found: Value, *others: Value) -> list[Value]:
        for place, each in enumerate(others, 1):
            found = arith.Select(ix.compare("eq", linalg.Index(len(rows)), place), each, found)
        return [found]

    inputs = [(each, range(len(rows))) for each in columns]
    return builders.parallel([*rows, count], inputs, choose)[0]


def _candidates(keys: Value, length: int, count: int, span: int, for_gpu: bool) -> Value:
    """The keys of the `count` chunks whose maxima are greatest, and those after the last chunk."""
    *rows, _ = shapes.sizes_of(keys)
    width = max(min(isqrt(2 * length // count), _LONG_ROW // count, 64), 4)
    width = 1 << width.bit_length() - 1
    (maxima,) = builders.pool(
        [keys],
        [ix.value(_LEAST, i64)],
        [*[Window(1)] * len(rows), Window(width, width)],
        lambda a, b: [arith.MaxSI(a, b)],
    )
    best = _greatest(maxima, count, span * width, for_gpu)

    def candidate(at: list[Value]) -> Value:
        *row, column = at
        place = ix.divide(column, width)
        key = element_at(best, [*row, ix.minimum(place, count - 1)])
        chunk = ix.if_less(place, count, ix.divide(_position(key), span * width), length // width)
        return element_at(keys, [*row, ix.dot([chunk], [width], ix.remainder(column, width))])

    return builders.generate([*rows, count * width + length % width], candidate)


def _greatest(keys: Value, count: int, span: int, for_gpu: bool) -> Value:
    """Rows that start with their `count` greatest keys. Each key is the best of `span` places."""
    *rows, length = type_of(keys).shape
    if length is not None and count > 2 and length >= 16 * count:
        if length > _LONG_ROW or length * prod([each or 1 for each in rows]) > _MANY_KEYS:
            keys = _candidates(keys, length, count, span, for_gpu)
    if for_gpu and count <= _MOST_UNROLLED:
        return _unrolled(keys, count)
    if count <= _MOST_SELECTED and not (for_gpu and length):
        return _selected(keys, count)
    return sort([keys], len(rows), lambda a, b: Number(a[0]) > Number(b[0]), for_gpu)[0]


def top_k(
    source: Value, count: Index, order: Callable[[Value], Number], for_gpu: bool
) -> Sequence[Value]:
    """The elements for which `order` gives the greatest integers, and their positions as i32."""
    *rows, length = shape = shapes.sizes_of(source)
    rank = len(rows)
    if not isinstance(count, int) or not count or width_of(source) > 32:
        places = builders.generate(shape, lambda at: arith.IndexCast(at[rank], type=i32))
        ordered = sort([source, places], rank, lambda a, b: order(a[0]) > order(b[0]), for_gpu)
        return leading(ordered, rank, count)
    shapes.require_at_most(count, length, "there are fewer than k elements")

    def key(element: Value) -> list[Value]:
        number = order(element)
        number = number.to(i64) - (2**31 if number.is_unsigned else 0)
        return [((number << 32) | (_LAST - Number(linalg.Index(rank)).to(i64))).value]

    def entry(key: Value) -> list[Value]:
        at = [*builders.point(rank), _position(key)]
        return [tensor.Extract(source, at), Number(at[-1]).to(i32).value]

    (keys,) = builders.parallel(shape, [(source, range(rank + 1))], key)
    (best,) = leading([_greatest(keys, count, 1, for_gpu)], rank, count)
    return builders.parallel([*rows, count], [(best, range(rank + 1))], entry)


def in_order_of(given: Value) -> Callable[[Value], Number]:
    return lambda element: in_total_order(Number(element, given.type))


@lowers_by_target
def lower_top_k(op: chlo.TopK, new: Converted, for_gpu: bool) -> Sequence[Value]:
    return top_k(new(op.input), op.k, in_order_of(op.input), for_gpu)
