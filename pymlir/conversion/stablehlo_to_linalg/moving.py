"""Ops that only move elements: broadcasts, reshapes, slices and pads."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.stablehlo_to_linalg.common import (
    checked_size,
    indices_in,
    is_small,
    known_elements,
    lowers,
    lowers_by_target,
    scalar_of,
    shape_in,
)
from pymlir.dialects import arith, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value, i32
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.boxes import Boxes, in_boxes


@lowers
def lower_broadcast(op: stablehlo.Broadcast, new: Converted) -> Value:
    source, added = new(op.input), len(op.broadcast_sizes)
    shape = [*op.broadcast_sizes, *shapes.sizes_of(source)]
    return builders.broadcast(source, shape, range(added, len(shape)))


@lowers
def lower_broadcast_in_dim(op: stablehlo.BroadcastInDim, new: Converted) -> Value:
    source, dims, shape = new(op.input), op.broadcast_dimensions, []
    for dim, size in enumerate(type_of(op).shape):
        if size is None and dim not in dims:
            raise op.error(f"gives no size for dimension {dim}")
        shape.append(shapes.size_of(source, dims.index(dim)) if size is None else size)
    if type_of(op).is_static and (elements := known_elements(source)) is not None:
        if len(elements) == type_of(op).num_elements and list(dims) == sorted(dims):
            return tensor.FromElements(elements, type=new(op.type))
    return builders.broadcast(source, shape, dims)


@lowers
def lower_dynamic_broadcast(op: stablehlo.DynamicBroadcastInDim, new: Converted) -> Value:
    source, shape = new(op.input), shape_in(op.output_shape, op, new)
    # JAX repeats along a dimension only if its size is 1 at compile time.
    is_from_jax = any("jax.uses_shape_polymorphism" in each.attributes for each in op.ancestors())
    for n, (size, dim) in enumerate(
        zip(shapes.sizes_of(source), op.broadcast_dimensions, strict=True)
    ):
        if size != 1 and (is_from_jax or n in (op.known_nonexpanding_dimensions or ())):
            shapes.same_size(size, shape[dim])
            shape[dim] = size
    return builders.broadcast(source, shape, op.broadcast_dimensions)


@lowers
def lower_reshape(op: stablehlo.Reshape | stablehlo.DynamicReshape, new: Converted) -> Value:
    source, type = new(op.input), type_of(op)
    if isinstance(op, stablehlo.DynamicReshape):
        return shapes.reshape(source, shape_in(op.output_shape, op, new))
    if (elements := known_elements(source)) is not None:
        return tensor.FromElements(elements, type=new(type))
    return shapes.reshape(source, type.static_shape)


@lowers
def lower_transpose(op: stablehlo.Transpose, new: Converted) -> Value:
    return builders.transpose(new(op.input), op.permutation)


@lowers
def lower_reverse(op: stablehlo.Reverse, new: Converted) -> Value:
    return builders.reverse(new(op.input), op.dimensions)


def _slice(source: Value, *ranges: Sequence[Index]) -> Value:
    sizes = []
    for size, start, limit, stride in zip(shapes.sizes_of(source), *ranges, strict=True):
        for low, high in (0, start), (start, limit), (limit, size), (1, stride):
            shapes.require_at_most(low, high, "a slice is not within its tensor")
        sizes.append(ix.divide_up(ix.subtract(limit, start), stride))
    return shapes.extract_slice(source, ranges[0], sizes, ranges[2])


@lowers
def lower_slice(op: stablehlo.Slice, new: Converted) -> Value:
    source, ranges = new(op.input), (op.start_indices, op.limit_indices, op.strides)
    if type_of(op).rank == 1 and (elements := known_elements(source)) is not None:
        return tensor.FromElements(
            elements[slice(*[each[0] for each in ranges])], type=new(op.type)
        )
    return _slice(source, *ranges)


@lowers
def lower_real_dynamic_slice(op: stablehlo.RealDynamicSlice, new: Converted) -> Value:
    return _slice(new(op.input), *[indices_in(each, new) for each in op.operands[1:]])


def clamp_start(start: Index, size: Index, whole: Index) -> Index:
    """The nearest start at which `size` elements fit."""
    return 0 if size == whole else ix.minimum(shapes.at_least(start, 0), ix.subtract(whole, size))


def _box(
    whole: Value, starts: Sequence[Value], sizes: Sequence[Index], new: Converted
) -> list[Index]:
    offsets = []
    for start, size, limit in zip(starts, sizes, shapes.sizes_of(whole), strict=True):
        shapes.require_at_most(size, limit, "a slice is larger than its tensor")
        offsets.append(0 if size == limit else clamp_start(indices_in(start, new)[0], size, limit))
    return offsets


def _starts_on_host(starts: Sequence[Value], new: Converted) -> bool:
    return all(known_elements(each) is not None for each in new(starts))


@lowers_by_target
def lower_dynamic_slice(op: stablehlo.DynamicSlice, new: Converted, for_gpu: bool) -> Value:
    """A kernel reads the start where it lies. For a view, the host would have to wait for it."""
    source, sizes = new(op.input), op.slice_sizes
    if not for_gpu or _starts_on_host(op.start_indices, new) or not type_of(source).is_static:
        return shapes.extract_slice(source, _box(source, op.start_indices, sizes, new), sizes)

    def element(at: list[Value]) -> Value:
        offsets = _box(source, op.start_indices, sizes, new)
        return tensor.Extract(source, list(map(ix.value, map(ix.add, offsets, at))))

    return builders.generate(sizes, element)


@lowers_by_target
def lower_update(op: stablehlo.DynamicUpdateSlice, new: Converted, for_gpu: bool) -> Value:
    """As `lower_dynamic_slice`; the kernel has a thread for each element of the update."""
    whole, update = new(op.input), new(op.update)
    sizes = shapes.sizes_of(update)
    is_static = all(type_of(v).is_static and type_of(v).num_elements for v in (whole, update))
    if not for_gpu or _starts_on_host(op.start_indices, new) or not is_static:
        return shapes.insert_slice(update, whole, _box(whole, op.start_indices, sizes, new))

    def element(at: Sequence[Value], _: Sequence[Value]) -> Boxes:
        offsets, ones = _box(whole, op.start_indices, sizes, new), [1] * len(sizes)
        return [shapes.extract_slice(update, at, ones)], list(map(ix.add, offsets, at)), ones

    return in_boxes(sizes, [whole], element).results[0]


@lowers
def lower_concatenate(op: stablehlo.Concatenate, new: Converted) -> Value:
    inputs = new(op.inputs)
    if op.dimension == 0 and is_small(op):
        parts = [each for each in map(known_elements, inputs) if each is not None]
        if len(parts) == len(inputs):
            return tensor.FromElements([each for part in parts for each in part], type=new(op.type))
    return shapes.concatenate(inputs, op.dimension)


@lowers
def lower_pad(op: stablehlo.Pad | stablehlo.DynamicPad, new: Converted) -> Value:
    low, high, interior = [
        indices_in(each, new) if isinstance(each, Value) else list[Index](each)
        for each in (op.edge_padding_low, op.edge_padding_high, op.interior_padding)
    ]
    steps = [ix.add(checked_size(gap), 1) for gap in interior]
    return shapes.pad(new(op.input), scalar_of(new(op.padding_value)), low, high, steps)


@lowers
def lower_get_dimension_size(op: stablehlo.GetDimensionSize, new: Converted) -> Value:
    size = shapes.size_of(new(op.input), op.dimension)
    scalar = ix.value(size, i32) if isinstance(size, int) else arith.IndexCast(size, type=i32)
    return tensor.FromElements([scalar], type=op.type)


@lowers
def lower_set_dimension_size(op: stablehlo.SetDimensionSize, new: Converted) -> Value:
    source = new(op.input)
    limits = shapes.sizes_of(source)
    (limits[op.dimension],) = indices_in(op.size, new)
    return _slice(source, [0] * len(limits), limits, [1] * len(limits))
