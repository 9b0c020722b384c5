"""The canonical forms of the dialect's ops."""

from __future__ import annotations

from pymlir.dialects import arith
from pymlir.dialects.amdgpu.memory import BufferAccess, GatherToLds
from pymlir.dialects.amdgpu.waves import LdsBarrier, MemoryCounterWait
from pymlir.dialects.memref.base import look_through_casts
from pymlir.ir import MemRefType, constant_int
from pymlir.rewrite.patterns import Rewritten, canonical


@canonical
def drop_access_outside(op: BufferAccess) -> Rewritten:
    type = op.memref.type
    assert isinstance(type, MemRefType)
    if not (op.bounds_check and type.is_static and type.strided):
        return None
    position = op.index_offset or 0
    strides = type.strided.strides
    offsets = [*op.indices, *filter(None, [op.sgpr_offset])]
    for value, stride in zip(offsets, (*strides, 1), strict=False):
        if (known := constant_int(value)) is None or stride is None:
            return None
        position += known % 2**32 * stride
    reach = [size * (stride or 0) for size, stride in zip(type.static_shape, strides, strict=True)]
    if not max(reach, default=1) <= position < 2**32:
        return None
    return [arith.Constant(0, each) for each in op.result_types]


@canonical
def drop_second_barrier(op: LdsBarrier) -> Rewritten:
    return [] if isinstance(op.next_op, LdsBarrier) else None


@canonical
def merge_waits(op: MemoryCounterWait) -> Rewritten:
    if not isinstance(following := op.next_op, MemoryCounterWait):
        return None
    for counter in op.inherent_names:
        counts = [getattr(each, counter) for each in (op, following)]
        setattr(op, counter, min([each for each in counts if each is not None], default=None))
    following.erase()
    return True


@canonical
def gather_without_casts(op: GatherToLds) -> Rewritten:
    return look_through_casts(op) or None
