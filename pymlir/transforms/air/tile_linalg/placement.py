"""Which structured ops the tiler takes, and how wide their accesses may be."""

from __future__ import annotations

from math import gcd, prod
from typing import Any

from pymlir.analysis import alignment
from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.arguments import TENSOR
from pymlir.analysis.memory import base_of, root_of
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import func, linalg, memref
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import UNIT, Operation
from pymlir.transforms.air.tile_linalg.kernel import Job
from pymlir.transforms.offload.eligibility import is_on_host, obstacle_to_tiling
from pymlir.transforms.tiles.evaluation import Memory, Stride
from pymlir.transforms.tiles.expressions import Graph, Load


def _steps(graph: Graph, place: Load) -> list[Stride] | None:
    """The numbers of elements that a wide access must divide; None if there can be no such."""
    buffer, type, memory = place.buffer, ranked(place.buffer), Memory(graph)
    if layout_of(type).strides[-1:] != (1,) or not alignment.suits_wide_access(buffer):
        return None
    sizes = graph.size(buffer, type.rank - 1), memory.offset(buffer)
    return [Stride(1).times(each) for each in sizes] + memory.strides(buffer)[:-1] * bool(
        type.layout
    )


def access_bytes(graph: Graph, place: Load) -> int:
    """Of the widest aligned load along the buffer's rows."""
    size, steps = byte_size(place.type), _steps(graph, place) or [Stride(1)]
    known = [s.number * prod([graph.multiples.get(each, 1) for each, _ in s.sizes]) for s in steps]
    return size * gcd(WIDEST_ACCESS // size, *known)


def wanted_multiples(job: Job) -> dict[Any, int]:
    """What the run-time sizes and strides must be multiples of, for the widest accesses."""
    wanted: dict[Any, int] = {}
    for place in job.places():
        steps = _steps(job.graph, place) or []
        known = [step.number for step in steps if not step.sizes]
        width = gcd(WIDEST_ACCESS // byte_size(place.type), *known)
        for size, _ in [each for step in steps for each in step.sizes]:
            if width > wanted.get(size, 1):
                wanted[size] = width
    return wanted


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
        if not all(alignment.starts_aligned(each, WIDEST_ACCESS) for each in views):
            root.set_attribute(alignment.UNALIGNED, UNIT)
    return {op for op in root.walk(linalg.StructuredOp) if _can_be_tiled(op)}
