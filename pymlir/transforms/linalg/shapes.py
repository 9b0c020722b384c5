"""Builders for the sizes of tensors, and for ops that only move elements. Sizes may be dynamic."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from pymlir.dialects import arith, cf, linalg, tensor
from pymlir.dialects._reshapes import Groups, collapsed_shape
from pymlir.dialects._views import slice_fields, static_or_none
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import (
    ComplexType,
    DenseElementsAttr,
    MLIRError,
    TensorType,
    Type,
    Value,
    after,
    at_end,
    at_start,
    constant_of,
    index,
    insert,
)
from pymlir.ods import merge_mixed, split_mixed
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index


def size_of(value: Value, dim: int) -> Index:
    """One size of a tensor: where possible, the value that it was made with."""
    while (size := type_of(value).shape[dim]) is None:
        if isinstance(value.op, linalg.StructuredOp):
            value = value.op.outs[value.number]
        elif isinstance(value, tensor.Cast) and isinstance(value.source.type, TensorType):
            value = value.source
        elif isinstance(value, tensor.Empty):
            return value.dynamic_sizes[type_of(value).shape[:dim].count(None)]
        elif isinstance(value, tensor.ExpandShape):
            return merge_mixed(value.output_shape, value.static_output_shape)[dim]
        else:
            return _dim(value, dim)
    return size


def _dim(value: Value, dim: int) -> Value:
    """One `tensor.dim` for all who ask, so that equal sizes are the same value."""
    assert value.block is not None
    with after(value.op) if value.op else at_start(value.block):
        number = ix.value(dim)
        for user in value.users:
            if isinstance(user, tensor.Dim) and user.dimension == dim:
                user.index = number
                return insert(user)
        return tensor.Dim(value, number)


def sizes_of(value: Value) -> list[Index]:
    return [size_of(value, dim) for dim in range(type_of(value).rank)]


def given_sizes(op: tensor.Empty | tensor.Generate | tensor.Splat) -> list[Index]:
    given = iter(op.dynamic_sizes)
    return [next(given) if size is None else size for size in type_of(op).shape]


def same_size(*sizes: Index) -> Index:
    """The size that all of these must be. Dynamic ones are compared at run time."""
    first, *others = sorted(dict.fromkeys(sizes), key=lambda size: isinstance(size, Value))
    for other in others:
        if isinstance(other, int):
            raise MLIRError(f"sizes {first} and {other} disagree")
        cf.Assert(ix.compare("eq", first, other), "the shapes of the operands disagree")
    return first


def require_at_most(size: Index, limit: Index, message: str) -> None:
    """Compare at run time if need be."""
    if isinstance(size, int) and isinstance(limit, int):
        if size > limit:
            raise MLIRError(message)
    elif size is not limit:
        cf.Assert(ix.compare("sle", size, limit), message)


def same_shape(values: Sequence[Value]) -> list[Index]:
    return [same_size(*sizes) for sizes in zip(*map(sizes_of, values), strict=True)]


def tensor_type(shape: Sequence[Index], element: Type) -> TensorType:
    return TensorType(tuple(map(static_or_none, shape)), element)


def with_sizes(value: Value, shape: Sequence[Index]) -> Value:
    """A tensor that must have this shape, with the type that says so."""
    for own, wanted in zip(sizes_of(value), shape, strict=True):
        same_size(own, wanted)
    return tensor.casts.cast_to(value, tensor_type(shape, type_of(value).element))


def sizes_in_type(value: Value) -> list[Index]:
    """As `sizes_of`, but with a value wherever the type has a dynamic size."""
    pairs = zip(sizes_of(value), type_of(value).shape, strict=True)
    return [ix.value(size) if known is None else known for size, known in pairs]


def empty(shape: Sequence[Index], element: Type) -> Value:
    dynamic = [size for size in shape if isinstance(size, Value)]
    return tensor.Empty(dynamic, type=tensor_type(shape, element))


def filled(shape: Sequence[Index], scalar: Value) -> Value:
    return linalg.Fill([scalar], [empty(shape, scalar.type)]).results[0]


def uniform_element(value: Value) -> Value | None:
    """The scalar that each element of a tensor is known to be. It may build a constant."""
    if isinstance(value, tensor.FromElements) and len(set(value.elements)) == 1:
        return value.elements[0]
    if isinstance(value.op, linalg.Fill) and value.op.inputs[0].type is type_of(value).element:
        return value.op.inputs[0]
    dense = constant_of(value)
    if isinstance(dense, DenseElementsAttr) and dense.is_splat:
        if not isinstance(dense.type.element, ComplexType):
            return arith.materialize(dense.element(), dense.type.element)
    return None


def collapse(value: Value, groups: Groups) -> Value:
    type = type_of(value)
    if len(groups) == type.rank:
        return value
    shape = tuple(collapsed_shape(type.shape, groups))
    return tensor.CollapseShape(value, groups, type=type.with_(shape=shape))


def expand(value: Value, groups: Groups, shape: Sequence[Index]) -> Value:
    wanted = tensor_type(shape, type_of(value).element)
    flat = wanted.with_(shape=tuple(collapsed_shape(wanted.shape, groups)))
    value = tensor.casts.cast_to(value, flat)
    if len(groups) == len(shape):
        return value
    return tensor.ExpandShape(value, groups, *split_mixed(shape), type=wanted)


def _matching_groups(old: Sequence[Index], new: Sequence[Index]) -> tuple[list[range], list[range]]:
    """Cut two shapes into runs of dimensions whose products are known to be equal."""

    def product(sizes: Sequence[Index]) -> tuple[int, frozenset[Value], int]:
        dynamic = [size for size in sizes if isinstance(size, Value)]
        return (
            prod(size for size in sizes if isinstance(size, int)),
            frozenset(dynamic),
            len(dynamic),
        )

    cuts = [(0, 0)]
    for end in range(1, len(old)):
        ends = range(cuts[-1][1] + 1, len(new))
        cuts += [(end, other) for other in ends if product(old[:end]) == product(new[:other])][:1]
    cuts.append((len(old), len(new)))
    runs = list(zip(cuts, cuts[1:], strict=False))
    return [range(a[0], b[0]) for a, b in runs], [range(a[1], b[1]) for a, b in runs]


def reshape(value: Value, shape: Sequence[Index]) -> Value:
    """The same elements in row-major order."""
    old = sizes_of(value)
    if old == list(shape):
        return value
    same_size(ix.product(old), ix.product(shape))
    if not old or not shape:
        ones = type_of(value).with_(shape=(1,) * len(old))
        return expand(collapse(tensor.casts.cast_to(value, ones), []), [], [1] * len(shape))
    merged, split = _matching_groups(old, shape)
    return expand(collapse(value, merged), split, shape)


def extract_slice(
    value: Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] | None = None,
) -> Value:
    type = tensor_type(sizes, type_of(value).element)
    if 0 in type.shape:
        return empty(sizes, type.element)
    fields = slice_fields(offsets, sizes, strides or [1] * len(sizes))
    return tensor.ExtractSlice(value, *fields, type=type)


def insert_slice(
    part: Value, whole: Value, offsets: Sequence[Index], strides: Sequence[Index] | None = None
) -> Value:
    sizes = sizes_in_type(part)
    if 0 in sizes:
        return whole
    return tensor.InsertSlice(
        part, whole, *slice_fields(offsets, sizes, strides or [1] * len(sizes))
    )


def concatenate(values: Sequence[Value], dim: int) -> Value:
    columns = list(zip(*map(sizes_of, values), strict=True))
    total = ix.dot(columns[dim], [1] * len(values))
    shape = [total if n == dim else same_size(*sizes) for n, sizes in enumerate(columns)]
    joined = empty(shape, type_of(values[0]).element)
    offsets: list[Index] = [0] * len(shape)
    for value, size in zip(values, columns[dim], strict=True):
        joined = insert_slice(value, joined, offsets)
        offsets[dim] = ix.add(offsets[dim], size)
    return joined


def at_least(size: Index, bound: int) -> Index:
    return max(size, bound) if isinstance(size, int) else arith.MaxSI(size, ix.value(bound))


def dilated(size: Index, step: Index) -> Index:
    """The extent of `size` elements that are `step` apart."""
    return size if step == 1 else at_least(ix.add(ix.multiply(ix.subtract(size, 1), step), 1), 0)


def pad(
    value: Value,
    scalar: Value,
    low: Sequence[Index],
    high: Sequence[Index],
    dilations: Sequence[Index] | None = None,
) -> Value:
    """Spread the elements `dilations` apart, and then pad the edges. Negative padding crops."""
    steps = dilations or [1] * len(low)
    grown = [[at_least(each, 0) for each in side] for side in (low, high)]
    inner = list(map(dilated, sizes_of(value), steps))
    shape = [ix.add(ix.add(a, size), b) for size, a, b in zip(inner, *grown, strict=True)]
    if any(step != 1 for step in steps) or 0 in type_of(value).shape:
        value = insert_slice(value, filled(shape, scalar), grown[0], steps)
    elif any(each != 0 for each in (*grown[0], *grown[1])):
        (lows, static_low), (highs, static_high) = map(split_mixed, grown)
        sizes = tensor.slices.padded_shape(value, *grown)
        type = type_of(value).with_(shape=tuple(sizes))
        value = padded = tensor.Pad(value, lows, highs, static_low, static_high, type=type)
        with at_end(padded.body.add_block([index] * len(shape))):
            tensor.Yield(scalar)
    if grown == [list(low), list(high)]:
        return value
    kept = [ix.add(ix.add(a, size), b) for size, a, b in zip(inner, low, high, strict=True)]
    return extract_slice(value, list(map(ix.subtract, grown[0], low)), kept)
