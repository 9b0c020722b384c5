"""Which structured ops the tiler takes, and how wide their accesses may be."""

from __future__ import annotations

from pymlir.analysis import alignment
from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import base_of, root_of
from pymlir.dialects import func, linalg, memref
from pymlir.ir import UNIT, Operation, Value
from pymlir.transforms.air.copies import WIDE_BYTES
from pymlir.transforms.offload.eligibility import is_on_host, obstacle_to_tiling


def starts_aligned(buffer: Value) -> bool:
    """Whether the offset in the type counts from an address that suits the widest access."""
    root = root_of(buffer)
    # An argument with a layout may be any part of the caller's array.
    is_whole = root.op is not None or getattr(root.type, "layout", None) is None
    return is_whole and alignment.starts_aligned(buffer, WIDE_BYTES)


def _may_race(op: linalg.StructuredOp) -> bool:
    """Whether one point may use what another writes. Bufferization has ruled that out."""
    accesses = list(zip(op.operands, op.maps, strict=True))
    return TENSOR not in op.attributes and any(
        root_of(value) is root_of(output) and (value, map) != (output, written)
        for output, written in accesses[len(op.ins) :]
        for value, map in accesses
    )


def _can_be_tiled(op: linalg.StructuredOp) -> bool:
    return is_on_host(op) and not obstacle_to_tiling(op) and not _may_race(op)


def move_to_device(root: Operation) -> set[Operation]:
    """The ops to tile. `gpu-reach-buffers` later moves their buffers."""
    for call in root.walk(func.Call):
        views = [each for each in map(base_of, call.operands) if isinstance(each, memref.View)]
        if not all(alignment.starts_aligned(each, WIDE_BYTES) for each in views):
            root.set_attribute(alignment.UNALIGNED, UNIT)
    return set(filter(_can_be_tiled, root.walk(linalg.StructuredOp)))
