"""Accesses of whole tiles in which each element, or each chunk, has an address of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod

from pymlir.analysis.forms import Form
from pymlir.dialects import arith, xegpu
from pymlir.dialects.xegpu.access import shape_of
from pymlir.ir import Value, VectorType, element_type
from pymlir.layouts import Layout, images
from pymlir.transforms.tiles import WorkItem
from pymlir.transforms.tiles.fragments import Fragment, joined, padded_shape, scalar
from pymlir.transforms.xegpu.normalization import hints_of, scattered_type
from pymlir.transforms.xegpu.sharing import Subgroups, load_if, moved_offsets, store_if


def _points(item: WorkItem, layout: Layout) -> Iterator[list[Form]]:
    origin = item.team.origin(layout)
    for element in images(layout.registers):
        yield [at + step for at, step in zip(origin, layout.coordinates(element), strict=True)]


def _by_chunks(op: xegpu.Load | xegpu.Store, wanted: Layout) -> tuple[Layout, Layout]:
    """The layouts of the offsets, and of the tile, in which a lane has whole chunks."""
    chunk = op.chunk_size or 1
    if chunk == 1:
        return wanted.reshaped(padded_shape(op.mask)), wanted
    if chunk.bit_count() != 1:
        raise op.error("needs a chunk size that is a power of two, or to be written for one lane")
    places = wanted.without([len(wanted.shape) - 1])
    return places, places.refined(chunk)


def _places(
    offsets: Value | None,
    masks: Value,
    subgroups: Subgroups,
    item: WorkItem,
    layout: Layout,
    is_store: bool = False,
) -> Iterator[tuple[Value, Value]]:
    """The offset and the mask of each of the lane's chunks."""
    assert offsets is not None
    held = [item.fetch(each, layout).registers for each in (offsets, masks)]
    for point, offset, mask in zip(_points(item, layout), *held, strict=True):
        takes_part = subgroups.condition(item, point, shape_of(masks), layout.threads * is_store)
        is_set = scalar(mask)
        yield scalar(offset), is_set if takes_part is None else arith.AndI(is_set, takes_part)


def gather(op: xegpu.Load, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    places, layout = _by_chunks(op, subgroups.for_access(op, item.layout_of(op)))
    chunk, element = op.chunk_size or 1, element_type(op.type)
    type = VectorType([chunk], element) if chunk > 1 else element
    pieces = [
        xegpu.Load(op.source, offset, mask, op.chunk_size, type=type, **hints_of(op))
        for offset, mask in _places(op.offsets, op.mask, subgroups, item, places)
    ]
    return [Fragment.of(layout, pieces)]


def scatter(op: xegpu.Store, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    places, layout = _by_chunks(op, subgroups.for_access(op, item.layout_of(op.value)))
    registers, chunk = item.fetch(op.value, layout).registers, op.chunk_size or 1
    found = _places(op.offsets, op.mask, subgroups, item, places, is_store=True)
    for number, (offset, mask) in enumerate(found):
        part = registers[number * chunk :][:chunk]
        value = joined(part) if chunk > 1 else scalar(part[0])
        xegpu.Store(value, op.dest, offset, mask, op.chunk_size, **hints_of(op))
    return []


def _of_first_copy(item: WorkItem, own: Fragment) -> Fragment:
    """Give all who should hold copies what the first of them holds."""
    layout, size = own.layout, prod(own.layout.shape)
    copies = tuple([size << n for n in range(layout.threads.count(0))])
    spare, shape = iter(copies), (1 << len(copies), *layout.shape)
    lanes, waves = [
        tuple([b or next(spare) for b in each]) for each in (layout.lanes, layout.waves)
    ]
    apart = own._replace(layout=Layout(shape, layout.registers, lanes, waves))
    gathered = layout._replace(shape=shape, registers=layout.registers + copies)
    return own._replace(registers=item.here.convert(apart, gathered).picked(layout.registers))


def update(op: xegpu.AtomicRMW, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    made, layout = op.tensor_desc, subgroups.for_access(op, item.layout_of(op.value))
    assert isinstance(made, xegpu.CreateDesc)
    values, olds = item.fetch(op.value, layout).registers, []
    places = _places(made.offsets, op.mask, subgroups, item, layout, is_store=True)
    for value, (offset, mask) in zip(values, places, strict=True):
        offsets, masks = joined([(offset, 0)]), joined([(mask, 0)])
        own = xegpu.CreateDesc(made.source, offsets, type=scattered_type(made, [1]))
        new = joined([value])
        olds.append(xegpu.AtomicRMW(op.kind, own, masks, new, type=new.type))
    found = Fragment.of(layout, olds)
    return [found if op.is_unused else _of_first_copy(item, found)]


def prefetch(op: xegpu.Prefetch, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    assert op.offsets is not None
    for offset in item.fetch(op.offsets, item.layout_of(op.offsets)).registers:
        xegpu.Prefetch(op.source, scalar(offset), op.offset_align_byte, **hints_of(op))
    return []


def load_matrix(op: xegpu.LoadMatrix, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    layout, element = subgroups.for_access(op, item.layout_of(op)), element_type(op.type)
    pieces = [
        load_if(
            subgroups.condition(item, point, shape_of(op)),
            element,
            partial(xegpu.LoadMatrix, op.mem_desc, **moved_offsets(op, item, point), type=element),
        )
        for point in _points(item, layout)
    ]
    return [Fragment.of(layout, pieces)]


def store_matrix(op: xegpu.StoreMatrix, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    layout = subgroups.for_access(op, item.layout_of(op.data))
    registers = item.fetch(op.data, layout).registers
    for point, register in zip(_points(item, layout), registers, strict=True):
        offsets = moved_offsets(op, item, point)
        store_if(
            subgroups.condition(item, point, shape_of(op.data), layout.threads),
            partial(xegpu.StoreMatrix, scalar(register), op.mem_desc, **offsets),
        )
    return []
