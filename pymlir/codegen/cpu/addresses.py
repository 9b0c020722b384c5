"""Scalar loads and stores as one linear subscript each, which the lane analysis can follow."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.memory import base_of
from pymlir.codegen.cpu.building import is_scalar, remove_dead_ops
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.serial_runs import NotVectorizable
from pymlir.dialects import arith, memref
from pymlir.ir import MemRefType, Operation, Value, at_start, before, bit_width
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.memref.accesses import source_indices, strides_and_offset

_UNBOUNDED = 2**48


def _linear_subscript(view: Value, indices: Sequence[Index]) -> Index | None:
    while isinstance(op := view.op, memref.SubView | memref.Cast):
        if not isinstance(op.operands[0].type, MemRefType):
            break
        if isinstance(op, memref.SubView):
            indices = source_indices(op, indices)
        view = op.operands[0]
    layout = strides_and_offset(view)
    return None if layout is None else ix.dot(indices, *layout)


def _flat(buffer: Value) -> Value:
    assert isinstance(buffer.type, MemRefType)
    if buffer.type.rank == 1 and buffer.type.layout is None:
        return buffer
    type = MemRefType([_UNBOUNDED], buffer.type.element)
    return memref.ReinterpretCast(buffer, (), (), (), [0], [_UNBOUNDED], [1], type=type)


def is_lane_addressable(buffer: Value) -> bool:
    """Vectors pack odd widths, such as i1, more tightly than memrefs do."""
    type = buffer.type
    if not isinstance(type, MemRefType) or type.rank != 1 or type.layout is not None:
        return False
    return is_scalar(type.element) and bit_width(type.element) in (8, 16, 32, 64)


def linearize(group: Group, private: Sequence[Operation]) -> list[Operation]:
    """Rewrite the accesses, and give each private buffer a copy per lane, element by element."""
    with at_start(group.body.entry):
        lane = arith.RemUI(group.thread_id[0], ix.value(group.lanes))
    interleaved: dict[Value, memref.Alloca] = {}
    for buffer in private:
        own = buffer.results[0].type
        if not isinstance(own, MemRefType) or own.layout is not None:
            raise NotVectorizable
        with group.prologue():
            type = MemRefType([own.num_elements * group.lanes], own.element)
            interleaved[buffer.results[0]] = memref.Alloca(type=type)
    for op in group.ops():
        if not isinstance(op, memref.Load | memref.Store):
            continue
        at = int(isinstance(op, memref.Store))
        view, *indices = op.operands[at:]
        base = base_of(view)
        if not isinstance(base.type, MemRefType) or not is_scalar(base.type.element):
            continue
        with before(op):
            subscript = _linear_subscript(view, indices)
            if subscript is None:
                continue
            if base in interleaved:
                base, subscript = interleaved[base], ix.dot([subscript], [group.lanes], lane)
            op.operands = [*op.operands[:at], _flat(base), ix.value(subscript)]
    remove_dead_ops(group.item)
    if not all(buffer.is_erased for buffer in private):
        raise NotVectorizable
    return list(interleaved.values())
