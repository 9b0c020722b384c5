"""Gathers and scatters. An index out of range raises."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from pymlir.conversion.stablehlo_to_linalg.scatter import Scatter
from pymlir.dialects import cf, tensor
from pymlir.dialects.stablehlo import GatherDimensions
from pymlir.ir import Value, i64, index
from pymlir.torch.aten.common import (
    Operand,
    Result,
    Tensor,
    aten,
    converted,
    lowers,
    mapped,
    replaced,
    scalar,
)
from pymlir.torch.aten.reductions import MAX, MIN, PRODUCT, SUM, Monoid
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes

_MONOIDS = {"sum": SUM, "prod": PRODUCT, "amax": MAX, "amin": MIN}


def _checked(indices: Tensor, size: Index, wraps: bool = False, is_safe: bool = False) -> Tensor:
    """With `wraps`, a negative index counts from the end."""

    def position(given: Number) -> Number:
        found, limit = given.to(i64), Number(ix.value(size)).to(i64)
        found = where(found < 0, found + limit, found) if wraps else found
        if not is_safe:
            cf.Assert((found.bits() < limit).value, "an index is out of range")
        return found

    return Tensor(mapped(indices.shape, [indices], position), indices.shape, i64)


class _Subscripts:
    """NumPy's advanced indexing: `x[:, a, b]`."""

    def __init__(self, x: Tensor, given: Sequence[Tensor | None], **checks: bool) -> None:
        found = {
            dim: _checked(each, x.shape[dim], **checks) for dim, each in enumerate(given) if each
        }
        self.indexed, self.sliced = list(found), [dim for dim in range(x.rank) if dim not in found]
        self.outer: list[Index] = [1] * max(each.rank for each in found.values())
        for each in found.values():
            for dim, size in enumerate(each.shape, -each.rank):
                self.outer[dim] = self.outer[dim] if size == 1 else size
        self.indices = [converted(each, i64, self.outer).value for each in found.values()]

        are_adjacent = self.indexed[-1] - self.indexed[0] < len(found)
        first, sizes = self.indexed[0] if are_adjacent else 0, [x.shape[d] for d in self.sliced]
        self.shape = [*sizes[:first], *self.outer, *sizes[first:]]
        self.loops = range(first, first + len(self.outer))
        """The dimensions of the selection that the indices span."""
        self.windows = [dim for dim in range(len(self.shape)) if dim not in self.loops]

    def gather(self, x: Tensor) -> Value:
        def element(*chosen: Value) -> list[Value]:
            at = builders.point(len(self.shape))
            place = dict(zip(self.sliced, [at[dim] for dim in self.windows], strict=True))
            place |= zip(self.indexed, [Number(n).to(index).value for n in chosen], strict=True)
            return [tensor.Extract(x.value, [place[dim] for dim in range(x.rank)])]

        return builders.parallel(self.shape, [(n, self.loops) for n in self.indices], element)[0]


def _are_numbers(x: Any, indices: Sequence[Any], *_: Any) -> bool:
    """A mask selects a number of elements that tracing cannot know."""
    dtypes = {each.dtype for each in indices if each is not None}
    return bool(dtypes) and dtypes <= {torch.int32, torch.int64} and 0 not in x.shape


def _index(is_safe: bool, out: Result, x: Tensor, indices: Sequence[Tensor | None]) -> Value:
    return _Subscripts(x, indices, wraps=True, is_safe=is_safe).gather(x)


lowers(aten.index.Tensor, when=_are_numbers)(partial(_index, False))
lowers(aten._unsafe_index.Tensor, when=_are_numbers)(partial(_index, True))


@lowers(aten.index_select.default, when=lambda x, *_: bool(x.ndim))
def lower_index_select(out: Result, x: Tensor, dim: int, indices: Tensor) -> Value:
    return shapes.reshape(_Subscripts(x, [*[None] * (dim % x.rank), indices]).gather(x), out.shape)


@lowers(aten.embedding.default)
def lower_embedding(out: Result, table: Tensor, indices: Tensor, *_: Any) -> Value:
    return _Subscripts(table, [indices]).gather(table)


def _are_alike(x: Any, dim: int, indices: Any, *_: Any) -> bool:
    return bool(x.ndim == indices.ndim > 0)


@lowers(aten.gather.default, when=_are_alike)
def lower_gather(out: Result, x: Tensor, dim: int, indices: Tensor, _: bool) -> Value:
    def element(chosen: Number) -> Number:
        place = replaced(builders.point(x.rank), dim, chosen.to(index).value)
        return Number(tensor.Extract(x.value, list(map(ix.value, place))))

    return mapped(out.shape, [_checked(indices, x.shape[dim])], element)


def _scattered(
    out: Result, whole: Value, indices: Value, updates: Value, dims: Any, monoid: Monoid | None
) -> Value:
    combine = monoid.on(out.element) if monoid else lambda old, new: [new]
    in_order = torch.are_deterministic_algorithms_enabled()
    scatter = Scatter([whole], indices, [updates], dims, combine, in_order=in_order)
    return scatter.build(out.for_gpu)[0]


@lowers(aten.index_put.default, aten._unsafe_index_put.default, when=_are_numbers)
def lower_index_put(
    out: Result, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, adds: bool
) -> Value:
    at = _Subscripts(x, indices, wraps=True)
    if (surplus := values.rank - len(at.shape)) > 0:
        shape = values.shape[surplus:]
        values = Tensor(shapes.reshape(values.value, shape), shape, values.element)
    columns, rank = [shapes.reshape(each, [*at.outer, 1]) for each in at.indices], len(at.outer)
    dims = GatherDimensions(tuple(at.windows), tuple(at.indexed), (), (), tuple(at.indexed), rank)
    updates = converted(values, x.element, at.shape).value
    vectors = shapes.concatenate(columns, rank) if len(columns) > 1 else columns[0]
    return _scattered(out, x.value, vectors, updates, dims, SUM if adds else None)


@lowers(aten.scatter.src, aten.scatter.value, when=_are_alike)
def lower_scatter(
    out: Result, x: Tensor, dim: int, indices: Tensor, source: Operand, monoid: Monoid | None = None
) -> Value:
    origin, dim = [0] * x.rank, dim % x.rank
    if isinstance(source, Tensor):
        updates = shapes.extract_slice(source.value, origin, indices.shape)
    else:
        updates = shapes.filled(indices.shape, scalar(source, x.element).value)
    others = tuple([each for each in range(x.rank) if each != dim])
    dims = GatherDimensions((), (dim,), others, others, (dim,), x.rank)
    reached, positions = replaced(indices.shape, dim, x.shape[dim]), _checked(indices, x.shape[dim])
    if reached == x.shape:
        return _scattered(out, x.value, positions.value, updates, dims, monoid)
    part = shapes.extract_slice(x.value, origin, reached)
    found = _scattered(out, part, positions.value, updates, dims, monoid)
    return shapes.insert_slice(found, x.value, origin)


@lowers(aten.scatter_add.default, when=_are_alike)
def lower_scatter_add(out: Result, x: Tensor, dim: int, indices: Tensor, source: Tensor) -> Value:
    return lower_scatter(out, x, dim, indices, source, SUM)


@lowers(aten.scatter_reduce.two, when=lambda *given: _are_alike(*given) and given[4] in _MONOIDS)
def lower_scatter_reduce(
    out: Result, x: Tensor, dim: int, indices: Tensor, source: Tensor, name: str, keeps_old: bool
) -> Value:
    monoid = _MONOIDS[name]
    if not keeps_old:
        x = Tensor(
            lower_scatter(out, x, dim, indices, monoid.neutral(x.element)), x.shape, x.element
        )
    return lower_scatter(out, x, dim, indices, source, monoid)
