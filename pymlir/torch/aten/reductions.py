"""Reductions, running totals and sorting. A NaN sorts last, and wins any maximum or minimum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

from pymlir.conversion.stablehlo_to_linalg import sorting
from pymlir.conversion.stablehlo_to_linalg.scalars import in_total_order
from pymlir.conversion.stablehlo_to_linalg.top_k import top_k
from pymlir.dialects import arith
from pymlir.ir import FloatType, Type, Value, bit_width, i64
from pymlir.torch.aten.common import (
    Result,
    Tensor,
    aten,
    converted,
    has_dimensions,
    lowers,
    mapped,
    prims,
    rounded,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.scans import running_totals

Dims = int | Sequence[int] | None


def _limit(type: Type, sign: int) -> float:
    if isinstance(type, FloatType):
        return sign * inf
    low = 0 if constant(0, type).is_unsigned else -(1 << bit_width(type) - 1)
    return low if sign < 0 else low + (1 << bit_width(type)) - 1


class Monoid(NamedTuple):
    operation: Callable[[Number, Number], Number]
    neutral: Callable[[Type], float]

    def start(self, type: Type) -> Value:
        return constant(self.neutral(type), type).value

    def on(self, type: Type) -> builders.Compute:
        def combine(a: Value, b: Value) -> list[Value]:
            found = self.operation(Number(a, type), Number(b, type)).value
            if isinstance(found, arith.AddF | arith.MulF):
                found.fastmath = "reassoc"
            return [found]

        return combine


SUM, PRODUCT = Monoid(Number.__add__, lambda _: 0), Monoid(Number.__mul__, lambda _: 1)
MAX = Monoid(Number.max, lambda type: _limit(type, -1))
MIN = Monoid(Number.min, lambda type: _limit(type, 1))
ANY = Monoid(Number.__or__, lambda _: 0)


def _dims(x: Tensor, dims: Dims) -> list[int]:
    given = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted(dim % x.rank for dim in given if x.rank)


def total(monoid: Monoid, x: Tensor, dims: Dims, type: Type) -> Value:
    value = converted(x, type).value
    return builders.reduce([value], [monoid.start(type)], _dims(x, dims), monoid.on(type))[0]


def _reduce(monoid: Monoid, out: Result, x: Tensor, dims: Any = None, *_: Any) -> Value:
    found = total(monoid, converted(x, out.element), dims, out.wide)
    return rounded(shapes.reshape(found, out.shape), out)


def _reduce_all(monoid: Monoid, out: Result, x: Tensor, *_: Any) -> Value:
    return _reduce(monoid, out, x)


lowers(aten.sum.dim_IntList)(partial(_reduce, SUM))
lowers(prims.sum.default, when=lambda x, dims, *_: dims != [])(partial(_reduce, SUM))
lowers(aten.sum.default)(partial(_reduce_all, SUM))
lowers(aten.prod.dim_int)(partial(_reduce, PRODUCT))
lowers(aten.prod.default)(partial(_reduce_all, PRODUCT))
lowers(aten.amax.default, aten.max.default)(partial(_reduce, MAX))
lowers(aten.amin.default, aten.min.default)(partial(_reduce, MIN))
lowers(
    aten.any.default,
    aten.any.dim,
    aten.any.dims,
    when=lambda x, dims=None, *_: dims != [] and "uint8" not in str(x.dtype),
)(partial(_reduce, ANY))


@lowers(aten.mean.dim)
def lower_mean(out: Result, x: Tensor, dims: Dims, *_: Any) -> Value:
    sums = Tensor(shapes.reshape(total(SUM, x, dims, out.wide), out.shape), out.shape, out.wide)
    count = Number(ix.value(ix.product(x.shape[dim] for dim in _dims(x, dims)))).to(out.wide)
    return mapped(out.shape, [sums], lambda each: (each / count).to(out.element))


@lowers(aten.mean.default)
def lower_mean_of_all(out: Result, x: Tensor, *_: Any) -> Value:
    return lower_mean(out, x, None)


def _exceeds(a: Number, b: Number, relation: str) -> Number:
    found = a.compare(relation, b)
    return found | (a.ne(a) & b.eq(b)) if a.is_float else found


def first_extreme(monoid: Monoid, type: Type) -> builders.Compute:
    """Combines pairs of an element and its position."""
    relation = "gt" if monoid is MAX else "lt"

    def combine(best: Value, chosen: Value, element: Value, position: Value) -> list[Value]:
        a, b = Number(element, type), Number(best, type)
        is_earlier = Number(position) < Number(chosen)
        wins = _exceeds(a, b, relation) | (is_earlier & ~_exceeds(b, a, relation))
        return [where(wins, a, b).value, arith.Select(wins.value, position, chosen)]

    return combine


def positions(shape: Sequence[Index], dims: Sequence[int]) -> Value:
    """Each element's number among those that differ from it only in `dims`."""
    strides = ix.row_major([shape[dim] for dim in dims])

    def position(at: list[Value]) -> Value:
        return Number(ix.value(ix.dot([at[dim] for dim in dims], strides))).to(i64).value

    return builders.generate(shape, position)


def _position(monoid: Monoid, out: Result, x: Tensor, dim: int | None, *_: Any) -> Value:
    dims = _dims(x, dim)
    inputs, inits = [x.value, positions(x.shape, dims)], [monoid.start(x.element), MIN.start(i64)]
    found = builders.reduce(inputs, inits, dims, first_extreme(monoid, x.element))[1]
    return shapes.reshape(found, out.shape)


def _extreme(monoid: Monoid, out: Result, x: Tensor, dim: int, *_: Any) -> list[Value]:
    return [_reduce(monoid, out, x, dim), _position(monoid, out, x, dim)]


lowers(aten.argmax.default)(partial(_position, MAX))
lowers(aten.argmin.default)(partial(_position, MIN))
lowers(aten.max.dim)(partial(_extreme, MAX))
lowers(aten.min.dim)(partial(_extreme, MIN))


def _scan(monoid: Monoid, out: Result, x: Tensor, dim: int, *_: Any) -> Value:
    start = converted(converted(x, out.element), out.wide).value
    (totals,) = running_totals([start], monoid.on(out.wide), dim % x.rank, for_gpu=out.for_gpu)
    return rounded(totals, out)


lowers(aten.cumsum.default, when=has_dimensions)(partial(_scan, SUM))
lowers(aten.cumprod.default, when=has_dimensions)(partial(_scan, PRODUCT))


@lowers(aten.sort.default, when=has_dimensions)
def lower_sort(out: Result, x: Tensor, dim: int, is_descending: bool) -> Sequence[Value]:
    def precedes(*pair: Sequence[Value]) -> Number:
        a, b = [Number(each[0], x.element) for each in pair]
        return _exceeds(a, b, "gt") if is_descending else _exceeds(b, a, "gt")

    return sorting.sort([x.value, positions(x.shape, [dim])], dim % x.rank, precedes, out.for_gpu)


@lowers(aten.sort.stable, when=has_dimensions)
def lower_stable_sort(out: Result, x: Tensor, _: bool, *options: Any) -> Sequence[Value]:
    return lower_sort(out, x, *options)


@lowers(aten.topk.default, when=has_dimensions)
def lower_top_k(out: Result, x: Tensor, k: Index, dim: int, largest: bool, _: bool) -> list[Value]:
    def order(element: Value) -> Number:
        number = Number(element, x.element)
        if number.is_float:  # A NaN of either sign is the greatest.
            number = where(number.ne(number), 2 ** (number.width - 1) - 1, in_total_order(number))
        return number if largest else ~number

    if dim % x.rank != x.rank - 1:
        return sorting.leading(lower_sort(out, x, dim, largest), dim % x.rank, k)
    values, places = top_k(x.value, k, order, out.for_gpu)
    return [values, builders.convert(places, i64)]
