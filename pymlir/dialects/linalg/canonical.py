"""Canonical forms of linalg's ops."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import tensor
from pymlir.dialects._views import Mixed, as_value, known_int, sizes_agree, slice_fields
from pymlir.dialects.linalg.base import StructuredOp, element_of, is_buffer, is_tensor, shape_of
from pymlir.dialects.linalg.composite import Softmax
from pymlir.dialects.linalg.generic import Broadcast, Generic, Transpose
from pymlir.dialects.linalg.named import Copy, Fill, NamedOp
from pymlir.dialects.linalg.relayout import Pack, RelayoutOp
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.canonical_casts import (
    absorb_casts_into_destinations,
    rebuilt,
    with_shape,
)
from pymlir.dialects.tensor.canonical_padding import sum_of
from pymlir.dialects.tensor.casts import before_cast, cast_to, knows_all_of
from pymlir.dialects.tensor.slices import slice_type
from pymlir.ir import AffineDim, MLIRError, Operation, Region, Value, before, insert
from pymlir.ods import Op, split_mixed
from pymlir.rewrite.patterns import canonical


@canonical
def erase_loop_over_nothing(op: StructuredOp) -> list[Value] | None:
    return [] if any(is_buffer(v) and 0 in shape_of(v) for v in op.operands) else None


def _agree(op: StructuredOp, shapes: Sequence[Sequence[int | None]]) -> dict[int, int] | None:
    """The size of each loop that these shapes of the operands fix; None if they disagree."""
    sizes: dict[int, int] = {}
    for shape, map in zip(shapes, op.maps, strict=True):
        for size, expr in zip(shape, map.results, strict=True):
            if isinstance(expr, AffineDim) and size is not None:
                if sizes.setdefault(expr.position, size) != size:
                    return None
    return sizes


def _is_valid_with(op: Op, operands: Sequence[Value]) -> bool:
    """Whether the op's types would still fit together; sharper ones can show a mismatch."""
    twin = op.create(operands, (), op.attributes, [Region() for _ in op.regions])
    try:
        twin.verify_types()
    except MLIRError:
        return False
    finally:
        twin.erase()
    return True


@canonical(benefit=0)
def take_in_casts(op: StructuredOp) -> list[Value] | None:
    operands = list(map(before_cast, op.operands))
    if operands == list(op.operands) or not _is_valid_with(op, operands):
        return None
    return absorb_casts_into_destinations(op, op.outs)


@canonical
def infer_static_shapes(op: StructuredOp) -> list[Value] | None:
    if not op.is_on_tensors or not all(map.is_projected_permutation() for map in op.maps):
        return None
    known = [
        v.source if isinstance(v, tensor.Cast) and getattr(v.source.type, "is_static", False) else v
        for v in op.operands
    ]
    sizes = _agree(op, list(map(shape_of, known)))
    if sizes is None:
        return None
    shapes = [tuple([sizes.get(loop) for loop in map.positions or ()]) for map in op.maps]
    if shapes == list(map(shape_of, op.operands)):
        return None
    pairs = zip(op.operands, shapes, strict=True)
    operands = [
        cast_to(value, with_shape(value, shape)) if shape else value for value, shape in pairs
    ]
    return rebuilt(op, operands, [value.type for value in operands[len(op.ins) :]])


@canonical
def move_cast_to_output(op: tensor.Cast) -> bool | None:
    """A cast that adds sizes to a result can be made of the output instead."""
    result, producer = op.source, op.source.op
    if not isinstance(producer, Generic | NamedOp) or producer.block is not op.block:
        return None
    if op.type is result.type or not knows_all_of(op.type, result.type):
        return None
    operands, number = list(producer.operands), len(producer.ins) + result.number
    operands[number] = cast = tensor.Cast.create([operands[number]], [op.type], site=op.site)
    if not _is_valid_with(producer, operands):
        cast.erase()
        return None
    with before(producer):
        insert(cast)
        results = rebuilt(producer, operands, [v.type for v in operands[len(producer.ins) :]])
    sharper = results[result.number]
    assert isinstance(sharper, tensor.Cast)
    op.replace_with(sharper.source)
    producer.replace_with(results)
    return True


@canonical
def size_of_output(op: tensor.Dim) -> Value | None:
    producer = op.source.op
    if isinstance(producer, StructuredOp):
        return tensor.Dim(producer.outs[op.source.number], op.index)
    return (
        tensor.Dim(producer.operands[1], op.index)
        if isinstance(producer, RelayoutOp | Softmax)
        else None
    )


@canonical
def erase_identity(op: Generic | Broadcast | Copy) -> Sequence[Value] | None:
    last = op.payload.terminator
    if (
        len(set(op.maps)) > 1
        or last.previous_op
        or any(v.op or v.block is not op.payload for v in last.operands)
    ):
        return None
    sources = [op.operands[value.number] for value in last.operands]
    if not op.is_on_tensors:
        return [] if op.ins == op.outs and sources == list(op.outs) else None
    if isinstance(op, Copy):
        return sources if op.ins == op.outs else None
    pairs = list(zip(sources, op.results, strict=True))
    if not all(is_tensor(old) and sizes_agree(shape_of(old), shape_of(new)) for old, new in pairs):
        return None
    return [cast_to(old, new.type) for old, new in pairs]


def _filler(value: Value) -> Value | None:
    """The scalar that a tensor was filled with."""
    return value.op.inputs[0] if isinstance(value.op, Fill) else None


@canonical
def element_of_fill(op: tensor.Extract) -> Value | None:
    return _filler(op.source)


@canonical
def move_of_fill(op: Copy | Transpose | Pack) -> Operation | None:
    source, dest = op.operands[:2]
    scalar = _filler(source)
    if scalar and scalar.type is element_of(dest):
        padding = op.padding_value if isinstance(op, Pack) else None
        return Fill([scalar], [dest]) if padding in (None, scalar) else None
    if isinstance(op, Copy) and isinstance(dest.op, Fill):
        return Copy(op.inputs, dest.op.outputs, op.cast)
    return None


@canonical
def reshape_of_fill(op: tensor.CollapseShape | tensor.ExpandShape) -> Operation | None:
    fill = op.source.op
    if not isinstance(fill, Fill):
        return None
    return Fill(fill.inputs, [insert(op.clone({op.source: fill.outputs[0]}))])


@canonical
def concatenation_of_fills(op: tensor.Concat) -> Operation | None:
    fills = [value.op for value in op.inputs if isinstance(value.op, Fill)]
    if len(fills) != len(op.inputs) or len({fill.inputs for fill in fills}) > 1:
        return None
    joined = tensor.Concat(op.dim, [fill.outputs[0] for fill in fills], type=op.type)
    return Fill(fills[0].inputs, [joined])


@canonical
def merge_transposes(op: Transpose) -> Operation | None:
    inner = op.input.op
    if not isinstance(inner, Transpose):
        return None
    return Transpose(inner.input, op.init, [inner.permutation[dim] for dim in op.permutation])


@canonical
def merge_broadcasts(op: Broadcast) -> Operation | None:
    inner = op.input.op
    if not isinstance(inner, Broadcast):
        return None
    kept = [dim for dim in range(len(shape_of(op.init))) if dim not in op.dimensions]
    added = sorted([*op.dimensions, *[kept[dim] for dim in inner.dimensions]])
    return Broadcast(inner.input, op.init, added)


def _sizes(value: Value) -> list[Mixed]:
    shape = enumerate(shape_of(value))
    return [tensor.Dim(value, as_value(dim)) if size is None else size for dim, size in shape]


def _empty(sizes: Sequence[Mixed], like: Value) -> Value:
    return tensor.Empty(split_mixed(sizes)[0], type=slice_type(like, sizes))


@canonical
def transpose_before_broadcast(op: Transpose) -> Operation | None:
    inner = op.input.op
    if not isinstance(inner, Broadcast) or not op.input.has_one_use:
        return None
    kept = [dim for dim in range(len(op.permutation)) if dim not in inner.dimensions]
    order = [kept.index(dim) for dim in op.permutation if dim in kept]
    sizes = _sizes(inner.input)
    small = Transpose(inner.input, _empty([sizes[dim] for dim in order], inner.input), order)
    return Broadcast(small.results[0], op.init, list(map(op.permutation.index, inner.dimensions)))


@canonical
def padding_of_fill(op: tensor.Pad) -> Operation | None:
    scalar = _filler(op.source)
    if scalar is None or scalar is not op.padding_value:
        return None
    sizes: list[Mixed] = []
    for dim, (old, new) in enumerate(zip(shape_of(op.source), shape_of(op), strict=True)):
        if new is None:
            size = tensor.Dim(op.source, as_value(dim)) if old is None else old
            sizes.append(as_value(sum_of(size, op.mixed_low[dim], op.mixed_high[dim])))
        else:
            sizes.append(new)
    return Fill([scalar], [_empty(sizes, op)])


def _are_apart(first: tensor.InsertSlice, second: tensor.InsertSlice) -> bool:
    """Whether static offsets and sizes show that two slices share no element."""
    lists = [(op.mixed_offsets, op.mixed_sizes, op.mixed_strides) for op in (first, second)]
    for entries in zip(*lists[0], *lists[1], strict=True):
        if len(known := [each for each in entries if isinstance(each, int)]) == 6:
            (a, size_a, step_a), (b, size_b, step_b) = known[:3], known[3:]
            is_rising = step_a > 0 and step_b > 0
            if is_rising and (a + (size_a - 1) * step_a < b or b + (size_b - 1) * step_b < a):
                return True
    return False


@canonical
def insert_without_padding(op: tensor.InsertSlice) -> Value | None:
    """The padding need not be written where the destination is filled with it already."""
    pad, below = op.source, op.dest
    if not isinstance(pad, tensor.Pad) or type_of(pad).rank != type_of(op).rank:
        return None
    while isinstance(below, tensor.InsertSlice) and _are_apart(op, below):
        below = below.dest
    if pad.padding_value is None or pad.padding_value is not _filler(below):
        return None
    if any(known_int(each) != 1 for each in op.mixed_strides):
        return None
    offsets = list(map(sum_of, pad.mixed_low, op.mixed_offsets))
    fields = slice_fields(offsets, _sizes(pad.source), op.mixed_strides)
    return tensor.InsertSlice(pad.source, op.dest, *fields)
