"""A temporary for each DMA of a kernel that may overwrite its own source."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce

from pymlir.analysis.memory import ASSUMES_APART, ProgramAliases, base_of, root_of
from pymlir.analysis.sizes import byte_size
from pymlir.chips import PORTABLE
from pymlir.conversion.air_to_rocdl.buffers import STAGING
from pymlir.dialects import air, arith, cf, gpu, memref, scf
from pymlir.ir import (
    UNIT,
    MemRefType,
    Operation,
    Value,
    after,
    at_end,
    before,
    element_type,
    insert,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.air import overlaps
from pymlir.transforms.air.structure import is_local
from pymlir.transforms.air.windows import Walk, element_count, largest, walk_of


def stage_overlapping_dmas(launch: air.Launch, root: Operation, arguments: str) -> list[air.Launch]:
    """`arguments` is the option of `air-to-rocdl`. Gives the launch, and any second version."""
    aliases, doubtful = cache(lambda: ProgramAliases(root)), []
    for op, is_one_buffer in overlaps.overlapping_dmas(launch).items():
        if is_one_buffer or is_local(op.dst):
            _stage(op, launch, has_host=arguments != "bare")
        elif arguments != "any" and not aliases().may_meet(op.dst, op.src, True):
            root.set_attribute(ASSUMES_APART, UNIT)
        elif arguments != "bare" and all(_is_on_host(each, launch) for each in _wholes(op)):
            doubtful.append(op)
        else:
            _assert_apart(op)
    return [launch, _version_for_overlaps(launch, doubtful)] if doubtful else [launch]


def _version_for_overlaps(launch: air.Launch, dmas: Sequence[air.DmaMemcpyNd]) -> air.Launch:
    """The host chooses it by the buffers' addresses, so that the usual kernel pays nothing."""
    with before(launch):
        pairs = dict.fromkeys(map(_wholes, dmas))
        ranges = [[overlaps.addresses_of(_walk_on_host(each)) for each in pair] for pair in pairs]
        meetings = [first.meets(second) for first, second in ranges]
        branch = scf.If(~reduce(arith.OrI, meetings))
    with at_end(branch.then_region.add_block(), launch.site):
        insert(launch)
        scf.Yield()
    with at_end(branch.else_region.add_block(), launch.site):
        general = insert(launch.clone())
        scf.Yield()
    for op, copy in list(
        zip(launch.walk(air.DmaMemcpyNd), general.walk(air.DmaMemcpyNd), strict=True)
    ):
        if op in dmas:
            _through_shadow(copy, general)
    return general


def _stage(op: air.DmaMemcpyNd, launch: air.Launch, has_host: bool) -> None:
    most = _most_elements(op)
    is_shared = not op.enclosing(air.Herd) and air.memory_space(op.src.type) != air.PRIVATE
    size = (most or 0) * byte_size(element_type(op.src.type))
    if most is not None and (is_shared or is_local(op.dst) or size <= PORTABLE.workgroup_bytes):
        buffer, _ = overlaps.stage(op, air.SHARED if is_shared else air.PRIVATE, most)
        buffer.set_attribute(STAGING, UNIT if is_shared else None)
    elif has_host and not is_local(op.dst) and _is_on_host(base_of(op.dst), launch):
        _through_shadow(op, launch)
    else:
        _assert_apart(op)


def _most_elements(op: air.DmaMemcpyNd) -> int | None:
    whole = base_of(op.dst).type
    most = element_count(op, "src", largest)
    if most is None and is_local(op.dst) and isinstance(whole, MemRefType) and whole.is_static:
        return whole.num_elements
    return most


def _wholes(op: air.DmaMemcpyNd) -> tuple[Value, Value]:
    return base_of(op.dst), root_of(op.src)


def _is_on_host(buffer: Value, launch: air.Launch) -> bool:
    is_outside = isinstance(buffer, memref.GetGlobal) or not launch.contains(buffer)
    return is_outside and isinstance(buffer.type, MemRefType)


def _walk_on_host(buffer: Value) -> Walk:
    own = insert(buffer.clone()) if isinstance(buffer, memref.GetGlobal) else buffer
    return walk_of(air.Window(own))


def _through_shadow(op: air.DmaMemcpyNd, launch: air.Launch) -> None:
    with before(launch):
        size = memref.Dim(_walk_on_host(base_of(op.dst)).buffer, ix.value(0))
        type = MemRefType([None], element_type(op.dst.type))
        shadow = gpu.Alloc([size], result_types=[type]).results[0]
    with after(launch):
        gpu.Dealloc(shadow, result_types=[])
    with before(op):
        overlaps.copy_through_shadow(op, shadow)
    op.erase()


def _assert_apart(op: air.DmaMemcpyNd) -> None:
    with before(op):
        is_safe = ~overlaps.may_overwrite_source(op)
        cf.Assert(is_safe, "this DMA's sides overlap: copy through a temporary buffer")
