"""Telling the runtime which queues each task may use, so that it can keep them in program order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.dialects import air, async_, func, memref
from pymlir.ir import MemRefType, Operation, Symbols, Value, before, i64
from pymlir.ir.builder import insert
from pymlir.ods import Op, is_effect_free
from pymlir.transforms import indices as ix
from pymlir.transforms.air.structure import call_runtime
from pymlir.transforms.air.traffic import broadcast_axes

_ANY_QUEUE = -1


class EndCall(NamedTuple):
    """The call that a put or a get became."""

    call: func.Call
    channel: air.Channel
    is_put: bool
    indices: slice
    """Where they are among the call's operands."""


def handle_type(channel: air.Channel) -> MemRefType:
    return MemRefType([*channel.size, 1, 1][: max(2, len(channel.size))], i64)


def claim_queues(module: Operation, symbols: Symbols, ends: Sequence[EndCall]) -> None:
    claimed: set[tuple[object, ...]] = set()
    for call, channel, is_put, where in ends:
        indices = call.operands[where]
        for task in [op for op in call.ancestors() if isinstance(op, async_.Execute)]:
            is_known = all(_is_known_before(each, task) for each in indices)
            is_known &= not (is_put and broadcast_axes(channel))
            if (key := (task, channel, is_put, is_known and tuple(indices))) in claimed:
                continue
            claimed.add(key)
            with before(task):
                queue: ix.Index = _ANY_QUEUE
                if is_known:
                    point = [_computed_before(each, task) for each in indices]
                    queue = ix.dot(point, ix.row_major(channel.receivers))
                handle = memref.GetGlobal(channel.sym_name, type=handle_type(channel))
                address = memref.ExtractAlignedPointerAsIndex(handle)
                call_runtime(module, symbols, "claim", [address, queue, int(is_put)])


def _is_known_before(value: Value, task: Operation) -> bool:
    op = value.op
    if not task.contains(value):
        return True
    if not isinstance(op, Op) or op.regions or not (is_effect_free(op) and op.is_speculatable()):
        return False
    return all(_is_known_before(each, task) for each in op.operands)


def _computed_before(value: Value, task: Operation) -> Value:
    if value.op is None or not task.contains(value):
        return value
    inputs = {each: _computed_before(each, task) for each in value.op.operands}
    return insert(value.op.clone(inputs)).results[value.number]
