"""Canonical forms of the ops that move elements and make masks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

from pymlir.dialects import arith
from pymlir.dialects.arith.constant import uniform
from pymlir.dialects.vector.base import POISON_INDEX, Dim, dims_of, linearize, shape_of, type_of
from pymlir.dialects.vector.elements import (
    MAX_COPIED_CONSTANT,
    Broadcast,
    Extract,
    FromElements,
    Insert,
    Step,
    ToElements,
    VScale,
    is_broadcastable,
    splat_source,
)
from pymlir.dialects.vector.extract_folds import is_broadcast_like
from pymlir.dialects.vector.masks import ConstantMask, CreateMask, mask_state
from pymlir.dialects.vector.shapes import Interleave, ShapeCast, Shuffle, Transpose
from pymlir.dialects.vector.slices import ExtractStridedSlice, InsertStridedSlice
from pymlir.ir import Type, Value, VectorType, constant_int, constant_of, index
from pymlir.rewrite.patterns import canonical


@canonical
def merge_broadcasts(op: Broadcast) -> Value | None:
    return Broadcast(op.source.source, type=op.type) if isinstance(op.source, Broadcast) else None


@canonical(benefit=2)
def rearrange_splat(
    op: Insert
    | Shuffle
    | Transpose
    | ExtractStridedSlice
    | InsertStridedSlice
    | ShapeCast
    | FromElements,
) -> Value | None:
    scalars = {
        splat_source(value) if isinstance(value.type, VectorType) else value
        for value in (op.operands[:2] if isinstance(op, Insert) else op.operands)
    }
    scalar = scalars.pop()
    if scalars or scalar is None:
        return None
    if isinstance(op, Insert) and not isinstance(op.value.type, VectorType):
        return None
    return op.dest if isinstance(op, InsertStridedSlice) else Broadcast(scalar, type=op.type)


@canonical
def insert_everything(op: Insert) -> Value | None:
    part, whole = op.value.type, type_of(op)
    fills = isinstance(part, VectorType) and part.num_elements == whole.num_elements
    return Broadcast(op.value, type=whole) if fills and is_broadcastable(part, whole) else None


@canonical
def gather_insertions(op: Insert) -> Value | None:
    """A chain that sets every element, and that nothing looks into, is a `from_elements`."""
    type = type_of(op)
    if type.is_scalable or any(isinstance(user, Insert) and user.dest is op for user in op.users):
        return None
    elements: dict[int, Value] = {}
    link: Value = op
    while len(elements) < type.num_elements:
        if (
            not isinstance(link, Insert)
            or link.dynamic_position
            or POISON_INDEX in link.static_position
        ):
            return None
        if isinstance(link.value.type, VectorType) or not (link is op or link.has_one_use):
            return None
        elements.setdefault(linearize(link.static_position, type.shape), link.value)
        link = link.dest
    return FromElements([value for _, value in sorted(elements.items())], type=type)


def _is_set(position: int | Value, bound: Value, dim: Dim) -> bool | None:
    """Whether a position lies below a mask's bound, if that is known."""
    if (known := constant_int(bound)) is None:
        return None
    if isinstance(position, int):
        return position < known
    return True if known >= dim[0] and not dim[1] else None


@canonical
def extract_from_producer(op: Extract) -> Value | None:
    source, type = op.source, op.type
    if not isinstance(type, VectorType) or source.op is None:
        return None
    if is_broadcast_like(source) and is_broadcastable(source.op.operands[0].type, type):
        return Broadcast(source.op.operands[0], type=type)
    if isinstance(source, ShapeCast) and type_of(source).num_elements == type.num_elements:
        is_whole = sum(type.scalable) == sum(type_of(source).scalable)
        return ShapeCast(source.source, type=type) if is_whole else None
    if POISON_INDEX in op.static_position:
        return None
    if isinstance(source, FromElements) and not op.dynamic_position:
        first = linearize(op.static_position, shape_of(source.type))
        return FromElements(source.elements[first : first + type.num_elements], type=type)
    if isinstance(source, CreateMask) and 0 < len(op.static_position) < type_of(source).rank:
        inside = list(map(_is_set, op.position, source.bounds, dims_of(source.type)))
        if False in inside or mask_state(source) == "none":
            return arith.Constant(0, type)
        return None if None in inside else CreateMask(source.bounds[len(inside) :], type=type)
    return None


@canonical
def reshape_subvector(op: FromElements) -> Value | None:
    """All the elements of a vector or subvector, in their order, are a shape cast of it."""
    first = op.elements[0]
    if not isinstance(first, Extract) or type_of(first.source).is_scalable:
        return None
    shape, count = shape_of(first.source.type), len(op.elements)
    start = linearize(first.static_position, shape)
    depths = [depth for depth in range(len(shape) + 1) if prod(shape[depth:]) == count]
    if not depths or start % count:
        return None
    for number, each in enumerate(op.elements, start):
        if (
            not isinstance(each, Extract)
            or each.source is not first.source
            or each.dynamic_position
        ):
            return None
        if POISON_INDEX in each.static_position or linearize(each.static_position, shape) != number:
            return None
    return ShapeCast(Extract.at(first.source, *first.static_position[: depths[-1]]), type=op.type)


@canonical
def elements_of_broadcast(op: ToElements) -> list[Value] | None:
    source = op.source
    if not isinstance(source, Broadcast) or not isinstance(source.source.type, VectorType):
        return None
    if type_of(source).is_scalable:
        return None
    inner, shape = shape_of(source.source.type), shape_of(source.type)
    elements, lead = ToElements(source.source).results, len(shape) - len(inner)
    return [
        elements[linearize([n % size for n, size in zip(at[lead:], inner, strict=True)], inner)]
        for at in product(*map(range, shape))
    ]


@canonical
def compare_step(op: arith.CmpI) -> Value | None:
    """No lane of a step reaches its length."""
    limit, predicate = uniform(constant_of(op.rhs)), op.predicate
    if not isinstance(op.lhs, Step) or type_of(op).is_scalable or predicate.startswith("s"):
        return None
    if limit is None or limit + (predicate in ("ule", "ugt")) < type_of(op).num_elements:
        return None
    return arith.Constant(int(predicate in ("ult", "ule", "ne")), op.type)


@canonical
def simplify_shuffle(op: Shuffle) -> Value | None:
    first, mask = type_of(op.first), list(op.mask)
    if not first.rank and mask in ([0], [1]):
        return Broadcast(op.operands[mask[0]], type=op.type)
    if first.rank > 1 or op.second.type is not first or len(mask) != 2 * first.num_elements:
        return None
    is_interleaving = mask[::2] + mask[1::2] == list(range(len(mask)))
    return Interleave(op.first, op.second) if is_interleaving else None


def _bounds_of(mask: Value) -> Sequence[Value] | Sequence[int] | None:
    if isinstance(mask, ConstantMask | CreateMask) and type_of(mask).rank:
        return mask.bounds if isinstance(mask, CreateMask) else mask.mask_dim_sizes
    return None


def _mask_with(bounds: Sequence[Any], type: Type) -> Value:
    if isinstance(bounds[0], Value):
        return CreateMask(bounds, type=type)
    return ConstantMask(bounds if all(bounds) else [0] * len(bounds), type=type)


@canonical
def transpose_producer(op: Transpose) -> Value | None:
    source, order = op.source, op.permutation
    if op.type is not op.infer_result_types()[0]:
        return None
    if bounds := _bounds_of(source):
        return _mask_with([bounds[axis] for axis in order], op.type)
    if isinstance(source, Transpose):
        return Transpose(source.source, [source.permutation[axis] for axis in order])
    if isinstance(source, ShapeCast) and op.keeps_order:
        return ShapeCast(source.source, type=op.type)
    if isinstance(source, FromElements):
        shape, inverse = shape_of(source.type), [order.index(axis) for axis in range(len(order))]
        positions = product(*map(range, shape_of(op.type)))
        numbers = [linearize([at[axis] for axis in inverse], shape) for at in positions]
        return FromElements([source.elements[number] for number in numbers], type=op.type)
    if isinstance(source, Broadcast) and is_broadcastable(source.source.type, type_of(op)):
        inner = dims_of(source.source.type)
        kept = [
            axis for axis, dim in enumerate(inner, len(order) - len(inner)) if dim != (1, False)
        ]
        if all(order[axis] == axis for axis in kept):
            return Broadcast(source.source, type=op.type)
    return None


@canonical
def reshape_producer(op: ShapeCast) -> Value | None:
    source, type = op.source, type_of(op)
    if isinstance(source, FromElements):
        return FromElements(source.elements, type=type)
    if isinstance(source, Broadcast) and is_broadcastable(source.source.type, type):
        inner, old, new = [dims_of(each.type)[::-1] for each in (source.source, source, op)]
        count = max([n for n, dim in enumerate(inner, 1) if dim != (1, False)], default=0)
        return Broadcast(source.source, type=type) if old[:count] == new[:count] else None
    bounds, dims = _bounds_of(source), dims_of(source.type)
    if bounds and type.rank and dims[: type.rank] == dims_of(type):
        dropped = [
            each if isinstance(each, int) else constant_int(each) for each in bounds[type.rank :]
        ]
        return _mask_with(bounds[: type.rank], type) if set(dropped) == {1} else None
    return None


@canonical
def slice_producer(op: ExtractStridedSlice) -> Value | None:
    source, shape = op.source, shape_of(op.type)
    offsets = [*op.offsets, *[0] * (len(shape) - len(op.offsets))]
    if isinstance(source, ConstantMask):
        axes = zip(source.mask_dim_sizes, offsets, shape, strict=True)
        return _mask_with(
            [max(0, min(size, bound - start)) for bound, start, size in axes], op.type
        )
    if isinstance(source, CreateMask):
        shifted = [
            arith.SubI(b, arith.Constant(n, index))
            for b, n in zip(source.bounds, op.offsets, strict=False)
        ]
        return CreateMask([*shifted, *source.bounds[len(shifted) :]], type=op.type)
    if isinstance(source, Broadcast):
        part, inner = source.source, shape_of(source.source.type)
        lead = len(shape) - len(inner)
        sizes = list(map(min, inner, shape[lead:]))
        if sizes != list(inner):
            starts = [start * (size > 1) for start, size in zip(offsets[lead:], inner, strict=True)]
            part = ExtractStridedSlice(part, starts, sizes, [1] * len(inner))
        return Broadcast(part, type=op.type)
    return _as_extract(op, offsets)


def _as_extract(op: ExtractStridedSlice, offsets: list[int]) -> Value | None:
    """A slice that is one whole subvector."""
    whole, shape = type_of(op.source), shape_of(op.type)
    count = max(
        [n for n, (a, b) in enumerate(zip(shape, whole.shape, strict=True), 1) if a != b], default=0
    )
    if whole.is_scalable or not count or set(shape[:count]) != {1} or count == whole.rank:
        return None
    while count < len(op.sizes) - 1 and shape[count] == 1:
        count += 1
    return ShapeCast(Extract.at(op.source, *offsets[:count]), type=op.type)


@canonical
def simplify_inserted_slice(op: InsertStridedSlice) -> Value | None:
    part = op.value
    if isinstance(part, ExtractStridedSlice) and (part.source, part.offsets) == (
        op.dest,
        op.offsets,
    ):
        return op.dest
    if type_of(op).num_elements > MAX_COPIED_CONSTANT and not op.dest.has_one_use:
        return None
    constant = op.constant()
    return None if constant is None else arith.Constant(constant)


def _multiple_of_vscale(value: Value) -> int | None:
    if isinstance(value, arith.MulI) and isinstance(value.lhs, VScale):
        return constant_int(value.rhs)
    return 1 if isinstance(value, VScale) else None


@canonical
def make_mask_constant(op: CreateMask) -> Value | None:
    sizes = []
    for bound, (size, scalable) in zip(op.bounds, dims_of(op.type) or [(1, False)], strict=True):
        known = constant_int(bound)
        if known is None and scalable and (_multiple_of_vscale(bound) or 0) >= size:
            known = size
        elif known is None or (scalable and known > 0):
            return None
        sizes.append(max(0, min(known, size)))
    return _mask_with(sizes, op.type)
