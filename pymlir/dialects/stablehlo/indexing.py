"""Gather and scatter."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._views import Shape
from pymlir.dialects.stablehlo.attributes import GatherDimensions, ScatterDimensions
from pymlir.dialects.stablehlo.base import (
    HloOp,
    Integers,
    Sizes,
    Tensor,
    UnaryOp,
    element_of,
    shape_of,
)
from pymlir.dialects.stablehlo.reductions import verify_reducer
from pymlir.ir import TensorType, Value
from pymlir.ods import (
    BoolAttr,
    DenseI64ArrayAttr,
    I64Attr,
    RecursiveEffects,
    attr,
    operand,
    region,
    variadic,
    variadic_result,
)


def window_dims(numbers: GatherDimensions, rank: int) -> list[int]:
    """The dimensions of the indexed tensor that its slices keep."""
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    return [dim for dim in range(rank) if dim not in dropped]


def batch_dims(numbers: GatherDimensions, rank: int) -> list[int]:
    """The dimensions of the indices along which there are several index vectors."""
    return [dim for dim in range(rank) if dim != numbers.index_vector_dim]


def _slices_shape(
    op: HloOp, numbers: GatherDimensions, whole: Shape, indices: Shape, sizes: Shape
) -> list[int | None]:
    """Check the dimension numbers, and give the shape of the slices together."""
    vector, batching = numbers.index_vector_dim, numbers.operand_batching_dims
    op.require(0 <= vector <= len(indices), "index_vector_dim to be within the indices' rank")
    op.require_dims([*numbers.collapsed_slice_dims, *batching], len(whole), "dropped dimensions")
    op.require_dims([*numbers.start_index_map, *batching], len(whole), "indexed dimensions")
    length = indices[vector] if vector < len(indices) else 1
    op.require(length in (None, len(numbers.start_index_map)), f"{length} indexed dimensions")
    partners = numbers.start_indices_batching_dims
    op.require_dims(partners, len(indices), "the indices' batching dimensions")
    op.require(vector not in partners, "index_vector_dim to be no batching dimension")
    op.common_shape([whole[dim] for dim in batching], [indices[dim] for dim in partners])
    shape = [indices[dim] for dim in batch_dims(numbers, len(indices))]
    kept, places = window_dims(numbers, len(whole)), numbers.offset_dims
    op.require_count(len(kept), window_dimensions=places)
    op.require_dims(places, len(shape) + len(kept), "window dimensions")
    op.require(list(places) == sorted(places), "window dimensions in increasing order")
    for place, dim in zip(places, kept, strict=True):
        shape.insert(place, sizes[dim])
    return shape


def _verify_fit(op: HloOp, sizes: Shape, whole: Shape) -> None:
    for size, limit in zip(sizes, whole, strict=True):
        fits = size is None or (size >= 0 and (limit is None or size <= limit))
        op.require(fits, f"a slice of size {size} to fit in {limit}")


class Gather(UnaryOp, name="stablehlo.gather"):
    """The slices that start at each index vector, which is clamped so that its slice fits."""

    start_indices: Value = operand(Integers)
    dimension_numbers: GatherDimensions = attr(GatherDimensions)
    slice_sizes: Sequence[int] = attr(DenseI64ArrayAttr)
    indices_are_sorted: bool = attr(BoolAttr, default=False, implied=True)

    def verify_types(self) -> None:
        whole, sizes, numbers = shape_of(self.input), self.slice_sizes, self.dimension_numbers
        self.require_count(len(whole), slice_sizes=sizes)
        shape = _slices_shape(self, numbers, whole, shape_of(self.start_indices), sizes)
        _verify_fit(self, sizes, whole)
        kept = window_dims(numbers, len(whole))
        is_flat = all(size <= 1 for dim, size in enumerate(sizes) if dim not in kept)
        self.require(is_flat, "slices of size 1 in the dropped dimensions")
        self.require_result(shape)


class DynamicGather(UnaryOp, name="stablehlo.dynamic_gather"):
    """A `gather` whose slice sizes are an operand."""

    start_indices: Value = operand(Integers)
    slice_sizes: Value = operand(Sizes)
    dimension_numbers: GatherDimensions = attr(GatherDimensions)
    indices_are_sorted: bool = attr(BoolAttr, default=False, implied=True)

    def verify_types(self) -> None:
        whole, indices = shape_of(self.input), shape_of(self.start_indices)
        self.require(shape_of(self.slice_sizes) == [len(whole)], f"{len(whole)} slice sizes")
        sizes = [None] * len(whole)
        self.require_result(_slices_shape(self, self.dimension_numbers, whole, indices, sizes))


class TorchIndexSelect(UnaryOp, name="stablehlo.torch_index_select"):
    """The entries at `index` along `dim`. The first `batch_dims` dimensions of both go together."""

    index: Value = operand(Integers)
    dim: int = attr(I64Attr)
    batch_dims: int = attr(I64Attr)

    def verify_types(self) -> None:
        whole, indices, batch = shape_of(self.input), shape_of(self.index), self.batch_dims
        self.require(0 <= batch <= self.dim < len(whole), "0 <= batch_dims <= dim < rank")
        self.common_shape(whole[:batch], indices[:batch])
        self.require_result(whole[: self.dim] + indices[batch:] + whole[self.dim + 1 :])


class Scatter(HloOp, name="stablehlo.scatter"):
    """Combines each update into the element that its index names; drops it if there is none.

    The operands are some inputs, the indices, and an update for each input.
    """

    traits = [RecursiveEffects]

    tensors: Sequence[Value] = variadic(Tensor)
    scatter_dimension_numbers: ScatterDimensions = attr(ScatterDimensions)
    indices_are_sorted: bool = attr(BoolAttr, default=False, implied=True)
    unique_indices: bool = attr(BoolAttr, default=False, implied=True)
    outputs = variadic_result(Tensor)
    body = region(blocks=1)

    @property
    def inputs(self) -> Sequence[Value]:
        return self.tensors[: len(self.results)]

    @property
    def indices(self) -> Value:
        return self.tensors[len(self.results)]

    @property
    def updates(self) -> Sequence[Value]:
        return self.tensors[len(self.results) + 1 :]

    @property
    def dimension_numbers(self) -> GatherDimensions:
        """Those of the gather that reads the places which this op updates."""
        return GatherDimensions(*self.scatter_dimension_numbers.arguments)

    def verify(self) -> None:
        count, numbers = len(self.results), self.dimension_numbers
        is_paired = count and len(self.tensors) == 2 * count + 1
        self.require(is_paired, "an input and an update for each result, and indices between")
        self.require(Integers.accepts(self.indices.type), "integer indices")
        whole = self.common_shape(*map(shape_of, self.inputs))
        wanted = _slices_shape(self, numbers, whole, shape_of(self.indices), [None] * len(whole))
        shape = self.common_shape(wanted, *map(shape_of, self.updates))
        limits = [whole[dim] for dim in window_dims(numbers, len(whole))]
        _verify_fit(self, [shape[dim] for dim in numbers.offset_dims], limits)
        elements = list(map(element_of, self.inputs))
        self.require(
            elements == list(map(element_of, self.updates)), "updates of the inputs' types"
        )
        types = [
            TensorType(tuple(whole), each) for each in verify_reducer(self, self.body, elements)
        ]
        self.require_types(self.result_types, types, "the result types")
