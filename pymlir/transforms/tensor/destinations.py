"""Gives the ops that make a tensor a destination: an empty tensor, or a new buffer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from pymlir.dialects import bufferization, linalg, memref, scf, tensor, vector
from pymlir.dialects._views import Mixed, as_value, known_int, static_or_none
from pymlir.dialects.linalg.base import element_of, is_tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Attribute, MemRefType, Operation, StridedLayout, TensorType, Value, before
from pymlir.transforms.linalg.shapes import empty
from pymlir.transforms.linalg.tileable import Box, dimensions, part_of
from pymlir.transforms.linalg.tileable_models import padded_sizes
from pymlir.transforms.tensor import decomposition

__all__ = ["allocate_destination", "pass_destination"]


def _from_elements(op: tensor.FromElements) -> Value:
    shape = type_of(op).static_shape
    found = empty(shape, element_of(op))
    numbers = [as_value(n) for n in range(max(shape, default=0))]
    for point, element in zip(product(*map(range, shape)), op.elements, strict=True):
        found = tensor.Insert(element, found, [numbers[n] for n in point])
    return found


def _interior(op: tensor.Pad) -> Box:
    return Box(op.mixed_low, dimensions(op.source))


def _pad(op: tensor.Pad) -> Value:
    sizes = padded_sizes(op)
    if op.nofold and all(known_int(each) == 0 for each in (*op.mixed_low, *op.mixed_high)):
        dynamic = [size for size in sizes if isinstance(size, Value)]
        fresh = bufferization.AllocTensor(dynamic, type=op.type)
        return linalg.Copy([op.source], [fresh]).results[0]
    padding = decomposition.padding_of(op, sizes)
    return tensor.InsertSlice(op.source, padding, *_interior(op).fields)


def pass_destination(op: tensor.FromElements | tensor.Generate | tensor.Pad) -> Value:
    """Replace the op by some that write into an empty tensor."""
    with before(op):
        if isinstance(op, tensor.Generate):
            found = decomposition.generated(op)
        else:
            found = _pad(op) if isinstance(op, tensor.Pad) else _from_elements(op)
        op.replace_with(found := tensor.casts.cast_to(found, op.type))
    return found


def _destination(op: Operation) -> tuple[Operation, int]:
    """The op that has the one tensor which `op` updates as an operand, and its position there."""
    holder = op.masked if isinstance(op, vector.Mask) and op.masked else op
    updated: Sequence[Value] = ()
    if isinstance(holder, linalg.StructuredOp):
        updated = holder.outs
    elif isinstance(holder, scf.For | scf.Forall):
        updated = holder.operands[len(holder.operands) - len(holder.results) :]
    elif isinstance(holder, tensor.Insert | tensor.InsertSlice | vector.TransferWrite):
        return holder, 1
    if len(updated) != 1 or not is_tensor(updated[0]):
        raise op.error("must be a tensor.pad, or update just one tensor")
    return holder, len(holder.operands) - 1


def _materialize(source: Value, target: Value) -> None:
    bufferization.MaterializeInDestination(source, target, writable=True)


def _buffer_of(source: Value) -> Value:
    type = type_of(source)
    layout = StridedLayout((None,) * type.rank, None)
    return bufferization.ToBuffer(source, True, type=MemRefType(type.shape, type.element, layout))


COPIES: dict[str, Callable[[Value, Value], object]] = {
    "bufferization.materialize_in_destination": _materialize,
    "memref.copy": lambda source, target: memref.Copy(_buffer_of(source), target),
    "linalg.copy": lambda source, target: linalg.Copy([_buffer_of(source)], [target]),
}
"""The ways to put a tensor into a buffer, by the op that does it."""


def allocate_destination(
    op: Operation,
    memory_space: Attribute | None = None,
    *,
    on_stack: bool = False,
    frees: bool = False,
    copy: Callable[[Value, Value], object] = _materialize,
) -> Value:
    """Make the op compute its tensor in a new buffer, which with `frees` dies with the block."""

    def allocate(sizes: Sequence[Mixed], like: Value) -> Value:
        type = MemRefType(tuple(map(static_or_none, sizes)), element_of(like), None, memory_space)
        kind: Any = memref.Alloca if on_stack else memref.Alloc
        buffer: Value = kind([size for size in sizes if isinstance(size, Value)], type=type)
        if frees and not on_stack and op.block is not None:
            with before(op.block.terminator):
                memref.Dealloc(buffer)
        return buffer

    with before(op):
        if isinstance(op, tensor.Pad):
            if op.padding_value is None:
                raise op.error("must pad with one value")
            buffer = allocate(padded_sizes(op), op)
            linalg.Fill([decomposition.outer_padding_value(op)], [buffer])
            copy(op.source, part_of(buffer, _interior(op)))
            op.replace_with(bufferization.ToTensor(buffer, True, True, type=op.type))
            return buffer
        holder, position = _destination(op)
        old = holder.operands[position]
        if not isinstance(old.type, TensorType):
            raise op.error("must update a tensor of known rank")
        buffer = allocate(dimensions(old), old)
        if not isinstance(old, tensor.Empty):
            copy(old, buffer)
        holder.set_operand(position, bufferization.ToTensor(buffer, True, True, type=old.type))
    return buffer
