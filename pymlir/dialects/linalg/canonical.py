"""Canonical forms of linalg's ops."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import tensor
from pymlir.dialects._views import as_value, sizes_agree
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
from pymlir.dialects.tensor.casts import before_cast, cast_to, knows_all_of
from pymlir.ir import AffineDim, MLIRError, Operation, Region, Value, before, insert
from pymlir.ods import Op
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


@canonical
def transpose_before_broadcast(op: Transpose) -> Operation | None:
    inner = op.input.op
    if not isinstance(inner, Broadcast) or not op.input.has_one_use:
        return None
    kept = [dim for dim in range(len(op.permutation)) if dim not in inner.dimensions]
    order = [kept.index(dim) for dim in op.permutation if dim in kept]
    shape = [shape_of(inner.input)[dim] for dim in order]
    sizes = [
        tensor.Dim(inner.input, as_value(dim))
        for dim in order
        if shape_of(inner.input)[dim] is None
    ]
    small = Transpose(inner.input, tensor.Empty(sizes, type=with_shape(inner.input, shape)), order)
    return Broadcast(small.results[0], op.init, list(map(op.permutation.index, inner.dimensions)))


@canonical
def padding_of_fill(op: tensor.Pad) -> Operation | None:
    scalar = _filler(op.source)
    if scalar is None or scalar is not op.padding_value or not type_of(op).is_static:
        return None
    return Fill([scalar], [tensor.Empty(type=op.type)])
