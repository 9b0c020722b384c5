"""Gather and scatter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from pymlir.conversion.stablehlo_to_linalg.common import (
    apply_region,
    checked_size,
    indices_in,
    lowers,
    numbers,
    to_index,
)
from pymlir.conversion.stablehlo_to_linalg.moving import clamp_start
from pymlir.conversion.stablehlo_to_linalg.reductions import converted
from pymlir.dialects import scf, stablehlo, tensor
from pymlir.dialects._views import slice_fields
from pymlir.dialects.stablehlo.indexing import batch_dims, window_dims
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineConstant, AffineExpr, Type, Value, at_end, index
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes

_THREADS = 65536
"""About how many threads a scatter is spread over."""


class _Layout:
    """How the dimensions of the slices (a gather's result, or a scatter's updates) are used."""

    def __init__(self, dims: stablehlo.GatherDimensions, whole: Value, indices: Value) -> None:
        self.dims, self.index_rank = dims, type_of(indices).rank
        self.window = dict(
            zip(window_dims(dims, type_of(whole).rank), dims.offset_dims, strict=True)
        )
        """For each dimension of the whole that slices keep, theirs."""
        outer = batch_dims(dims, self.index_rank)
        self.rank = len(outer) + len(self.window)
        places = [dim for dim in range(self.rank) if dim not in dims.offset_dims]
        self.batch = dict(zip(outer, places, strict=True))
        """For each dimension of the indices but that of their vectors, the slices'."""
        pairs = zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True)
        self.walked = self.window | {dim: self.batch[partner] for dim, partner in pairs}
        """For each dimension of the whole that one of the slices' steps through, that one."""
        sizes, index_sizes = shapes.sizes_of(whole), shapes.sizes_of(indices)
        for dim, partner in zip(
            dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True
        ):
            shapes.same_size(sizes[dim], index_sizes[partner])
        for length in index_sizes[dims.index_vector_dim :][:1]:
            shapes.same_size(length, len(dims.start_index_map))

    def component(self, number: int) -> list[int | AffineExpr]:
        """The subscripts of one entry of the index vector, over the slices' dimensions."""
        return [self.batch.get(dim, AffineConstant(number)) for dim in range(self.index_rank)]


def _gather(
    op: stablehlo.Gather | stablehlo.DynamicGather | stablehlo.TorchIndexSelect,
    dims: stablehlo.GatherDimensions,
    sizes: Sequence[Index],
    new: Converted,
) -> Value:
    source, indices = new(op.operands[:2])
    layout, limits = _Layout(dims, source, indices), shapes.sizes_of(source)
    shape = {place: sizes[dim] for dim, place in layout.window.items()}
    shape |= {place: shapes.size_of(indices, dim) for dim, place in layout.batch.items()}
    spans = [size if dim in layout.window else 1 for dim, size in enumerate(sizes)]
    for dim, (span, limit) in enumerate(zip(spans, limits, strict=True)):
        if dim not in dims.operand_batching_dims:
            shapes.require_at_most(span, limit, "a slice is larger than its tensor")

    def element(*vector: Value) -> list[Value]:
        at = builders.point(layout.rank)
        place: list[Index] = [
            at[layout.walked[d]] if d in layout.walked else 0 for d in range(len(limits))
        ]
        for dim, entry in zip(dims.start_index_map, vector, strict=True):
            start = to_index(Number(entry, op.operands[1].type))
            place[dim] = ix.add(clamp_start(start, spans[dim], limits[dim]), place[dim])
        return [tensor.Extract(source, list(map(ix.value, place)))]

    inputs = [(indices, layout.component(n)) for n in range(len(dims.start_index_map))]
    return builders.parallel([shape[dim] for dim in range(layout.rank)], inputs, element)[0]


@lowers
def lower_gather(op: stablehlo.Gather, new: Converted) -> Value:
    return _gather(op, op.dimension_numbers, op.slice_sizes, new)


@lowers
def lower_dynamic_gather(op: stablehlo.DynamicGather, new: Converted) -> Value:
    sizes = list(map(checked_size, indices_in(op.slice_sizes, new)))
    return _gather(op, op.dimension_numbers, sizes, new)


@lowers
def lower_torch_index_select(op: stablehlo.TorchIndexSelect, new: Converted) -> Value:
    batch, rank = tuple(range(op.batch_dims)), type_of(op.index).rank
    after = range(op.dim + rank - op.batch_dims, type_of(op).rank)
    offsets = (*range(op.batch_dims, op.dim), *after)
    dims = stablehlo.GatherDimensions(offsets, (op.dim,), batch, batch, (op.dim,), rank)
    return _gather(op, dims, shapes.sizes_of(new(op.input)), new)


def _nest(
    sizes: dict[int, Index],
    at: dict[int, Index],
    carried: Sequence[Value],
    body: Callable[[dict[int, Index], Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """A loop for each of `sizes`, whose variable joins `at`."""
    if not sizes:
        return body(at, carried)
    (dim, size), *others = sizes.items()
    if size == 1:
        return _nest(dict(others), {**at, dim: 0}, carried, body)
    return scf.for_(
        0, size, 1, carried, lambda n, *inner: _nest(dict(others), {**at, dim: n}, inner, body)
    )


class Scatter:
    """Applies the updates in order, so that the result is the same from run to run.

    For a GPU, each thread owns a box of the result, and applies the updates that fall into it.
    """

    def __init__(
        self,
        inputs: Sequence[Value],
        indices: Value,
        updates: Sequence[Value],
        dims: stablehlo.GatherDimensions,
        combine: builders.Compute,
        index_type: Type | None = None,
    ) -> None:
        """`combine` takes the old elements, then the updates. `index_type` may give a sign."""
        self.inputs, self.indices, self.updates, self.combine = inputs, indices, updates, combine
        self.index_type = index_type or indices.type
        self.limits, self.sizes = shapes.same_shape(self.inputs), shapes.same_shape(self.updates)
        self.layout = layout = _Layout(dims, self.inputs[0], self.indices)
        self.indexed = layout.dims.start_index_map
        for dim, place in layout.batch.items():
            shapes.same_size(self.sizes[place], shapes.size_of(self.indices, dim))
        for dim, place in layout.window.items():
            shapes.require_at_most(self.sizes[place], self.limits[dim], "an update is too large")

    def in_one_thread(self) -> Sequence[Value]:
        return self._update(self.inputs, [0] * len(self.limits), self.limits, {})

    def in_threads(self) -> Sequence[Value]:
        if 0 in self.sizes:
            return self.inputs
        own = {
            dim: place
            for dim, place in sorted(self.layout.walked.items())
            if dim not in self.indexed
        }
        counts = [self.sizes[place] for place in own.values()]
        # Without a size to go by, take a dimension to be of a middling one.
        guesses = [each if isinstance(each, int) else 256 for each in (*counts, *self.limits)]
        shared = max(self.indexed, key=lambda dim: guesses[len(own) + dim], default=None)
        owners = _THREADS // max(prod(guesses[: len(own)]), 1)
        owners = 1 if shared is None else max(min(owners, guesses[len(own) + shared]), 1)
        rank = len(own) + 1
        loop = scf.Forall.of([0] * rank, [owners, *counts], [1] * rank, self.inputs)
        block = loop.body.add_block([*[index] * rank, *loop.result_types])
        with at_end(block):
            owner, *threads = loop.induction_variables
            offsets: list[Index] = [0] * len(self.limits)
            sizes = shapes.sizes_in_type(self.inputs[0])
            for dim, thread in zip(own, threads, strict=True):
                offsets[dim], sizes[dim] = thread, 1
            if shared is not None and owners > 1:
                limit, share = self.limits[shared], ix.divide_up(self.limits[shared], owners)
                offsets[shared] = ix.minimum(ix.multiply(owner, share), limit)
                sizes[shared] = ix.minimum(share, ix.subtract(limit, offsets[shared]))
            boxes = [shapes.extract_slice(each, offsets, sizes) for each in loop.shared_arguments]
            boxes = list(
                self._update(boxes, offsets, sizes, dict(zip(own.values(), threads, strict=True)))
            )
            with at_end(scf.InParallel().regions[0].add_block()):
                for box, whole in zip(boxes, loop.shared_arguments, strict=True):
                    tensor.ParallelInsertSlice(
                        box, whole, *slice_fields(offsets, sizes, [1] * len(sizes))
                    )
        return loop.results

    def _update(
        self,
        boxes: Sequence[Value],
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        fixed: dict[int, Index],
    ) -> Sequence[Value]:
        """Apply to a box of each input the updates whose coordinates include those `fixed`."""
        layout = self.layout
        outer, inner = [
            {place: self.sizes[place] for place in places.values() if place not in fixed}
            for places in (layout.batch, layout.window)
        ]

        def apply_window(at: dict[int, Index], carried: Sequence[Value]) -> Sequence[Value]:
            starts: list[Index] = [0] * len(sizes)
            for number, dim in enumerate(self.indexed):
                subscripts = [
                    at[s] if isinstance(s, int) else number for s in layout.component(number)
                ]
                entry = tensor.Extract(self.indices, list(map(ix.value, subscripts)))
                starts[dim] = to_index(Number(entry, self.index_type))

            def apply(at: dict[int, Index], carried: Sequence[Value]) -> Sequence[Value]:
                steps = [
                    at[layout.walked[d]] if d in layout.walked else 0 for d in range(len(sizes))
                ]
                place = list(map(ix.subtract, map(ix.add, starts, steps), offsets))
                inside = [ix.compare("ult", place[dim], sizes[dim]) for dim in self.indexed]
                source = [at[dim] for dim in range(layout.rank)]
                if not inside:
                    return self._combine(carried, place, source)
                return scf.if_(
                    ix.all_of(inside),
                    lambda: self._combine(carried, place, source),
                    lambda: carried,
                )

            return _nest(inner, at, carried, apply)

        return _nest(outer, fixed, boxes, apply_window)

    def _combine(
        self, boxes: Sequence[Value], place: Sequence[Index], source: Sequence[Index]
    ) -> list[Value]:
        here, there = list(map(ix.value, place)), list(map(ix.value, source))
        old = [tensor.Extract(each, here) for each in boxes]
        found = self.combine(*old, *[tensor.Extract(each, there) for each in self.updates])
        return [tensor.Insert(each, box, here) for each, box in zip(found, boxes, strict=True)]


def _scatter(op: stablehlo.Scatter, new: Converted) -> Scatter:
    def combine(*elements: Value) -> list[Value]:
        given = numbers(elements, [*op.results, *op.updates])
        widened = map(Number.to, given, [each.type for each in given[: len(op.results)]] * 2)
        return [each.value for each in apply_region(op.body, list(widened), new)]

    inputs = list(map(converted, new(op.inputs), op.inputs, op.results))
    indices, updates = new(op.indices), new(op.updates)
    return Scatter(inputs, indices, updates, op.dimension_numbers, combine, op.indices.type)


@lowers
def lower_scatter(op: stablehlo.Scatter, new: Converted) -> Sequence[Value]:
    return _scatter(op, new).in_one_thread()


def scatter_in_threads(op: stablehlo.Scatter, new: Converted) -> Sequence[Value]:
    return _scatter(op, new).in_threads()
