"""Gather, and the use of dimensions that it shares with scatter."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.stablehlo_to_linalg.common import (
    checked_size,
    indices_in,
    lowers,
    to_index,
)
from pymlir.conversion.stablehlo_to_linalg.moving import clamp_start
from pymlir.dialects import stablehlo, tensor
from pymlir.dialects.stablehlo.indexing import batch_dims, window_dims
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineConstant, AffineExpr, Value
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes


class Layout:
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
    layout, limits = Layout(dims, source, indices), shapes.sizes_of(source)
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
