"""Loads, stores and prefetches of whole tiles, as the blocks that the hardware moves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import gcd
from typing import NamedTuple

from pymlir.analysis.forms import Form
from pymlir.dialects import vector, xegpu
from pymlir.dialects.xegpu.access import shape_of
from pymlir.dialects.xegpu.blocks import descriptor_of
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE, block_layout
from pymlir.ir import Value, VectorType, bit_width
from pymlir.layouts import Bases, Layout, images, power_of_two_above
from pymlir.transforms.tiles import WorkItem
from pymlir.transforms.tiles.fragments import Fragment, joined, padded_shape
from pymlir.transforms.xegpu.levels import stated_layout
from pymlir.transforms.xegpu.normalization import described_as, hints_of
from pymlir.transforms.xegpu.sharing import Subgroups, load_if, moved_offsets, placed, store_if

_MOST_LOADED_ROWS, _MOST_STORED_ROWS, _MOST_WORDS = 32, 8, 8
_ROW_BITS, _TRANSPOSED_ROW_BITS = 512, 256


class _Block(NamedTuple):
    """One instruction: several tiles of a shape, side by side."""

    shape: tuple[int, ...]
    tiles: int = 1
    is_transposed: bool = False
    is_packed: bool = False

    @property
    def layout(self) -> Layout:
        if len(self.shape) == 1:
            return Layout.of(self.shape, ("lane", 0, SUBGROUP_SIZE))
        if self.is_transposed:
            return block_layout(self.shape[1], self.shape[0]).transposed()
        return block_layout(self.shape[0], self.shape[1], self.tiles)


def _run(layout: Layout, dim: int, most: int) -> int:
    """How many adjacent elements along `dim`, up to `most`, one subgroup has."""
    taken = [bit for bit in layout.bits_of(dim) if bit in layout.waves]
    return min(taken[0] // layout.stride(dim) if taken else layout.shape[dim], most)


def _is_right_factor(tile: Value) -> bool:
    return any(
        (isinstance(user, xegpu.Dpas) and user.rhs is tile)
        or (isinstance(user, _SAME_ELEMENTS) and _is_right_factor(user))
        for user in tile.users
    )


_SAME_ELEMENTS = vector.Extract, vector.ExtractStridedSlice, vector.ShapeCast, vector.Transpose


def _row_block(tile: Value, wanted: Layout) -> _Block:
    most = gcd(shape_of(tile)[0], SUBGROUP_SIZE * _MOST_WORDS)
    return _Block((max(_run(wanted, 0, most), SUBGROUP_SIZE),))


def _width(wanted: Layout, bits: int) -> int:
    """Bytes come two to a lane, if the layout wants them so."""
    is_paired = bits == 8 and wanted.lanes == wanted.bits_of(1)[1:5]
    return min(wanted.shape[1], SUBGROUP_SIZE << is_paired)


def _load_block(op: xegpu.LoadNd, wanted: Layout, bits: int) -> _Block:
    """The largest whose lanes lie as those of `wanted` do, or else plainly."""
    if len(wanted.shape) == 1:
        return _row_block(op, wanted)
    if wanted.lanes == wanted.bits_of(0)[:4] and wanted.shape[1] * bits >= 32:
        columns = max(_run(wanted, 1, _TRANSPOSED_ROW_BITS // bits), 32 // bits)
        return _Block((SUBGROUP_SIZE, columns), is_transposed=True)
    width = _width(wanted, bits)
    height = max(_run(wanted, 0, _MOST_LOADED_ROWS), SUBGROUP_SIZE // width)
    count = max(_run(wanted, 1, min(_ROW_BITS // bits, 2 * width)) // width, 1)
    is_packed = bits < 32 and width == SUBGROUP_SIZE and height * bits >= 256
    return _Block((height, width), count, is_packed=is_packed and _is_right_factor(op))


def _starts(item: WorkItem, layout: Layout, block: _Block) -> Iterator[list[Form]]:
    """Where each of a subgroup's blocks starts, in the order of the registers."""
    origin = item.team.origin(layout._replace(lanes=(0,) * len(layout.lanes)))
    for element in images(layout.registers[len(block.layout.registers) :]):
        yield [at + step for at, step in zip(origin, layout.coordinates(element), strict=True)]


def _bits(op: xegpu.LoadNd | xegpu.StoreNd | xegpu.PrefetchNd) -> int:
    element = descriptor_of(op.tensor_desc).element
    if bit_width(element) < 8:
        raise op.error(f"can move '{element}' only at lane level")
    return bit_width(element)


def load(op: xegpu.LoadNd, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    wanted = subgroups.for_access(op, item.layout_of(op))
    block = _load_block(op, wanted, _bits(op))
    layout = placed(block.layout, wanted.shape, wanted.waves)
    descriptor = described_as(op.tensor_desc, block.shape, block.tiles)
    type = VectorType([block.layout.register_count], descriptor_of(descriptor).element)
    pieces = []
    for start in _starts(item, layout, block):
        one = partial(
            xegpu.LoadNd, descriptor, **moved_offsets(op, item, start), packed=block.is_packed,
            transpose=[1, 0] if block.is_transposed else None, type=type, **hints_of(op),
        )  # fmt: skip
        # A surface has bounds of its own, so only a row must not be read past its end.
        inside = subgroups.condition(item, start, shape_of(op)) if len(start) == 1 else None
        pieces.append(load_if(inside, type, one))
    return [Fragment.of(layout, pieces)]


def store(op: xegpu.StoreNd, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    shape, held = shape_of(op.value), subgroups.for_access(op, item.layout_of(op.value))
    if len(shape) == 1:
        block = _row_block(op.value, held)
    else:
        height = _run(held, 0, gcd(shape[0], _MOST_STORED_ROWS))
        block = _Block((height, gcd(shape[1], _width(held, _bits(op)))))
    layout = placed(block.layout, padded_shape(op.value), held.waves)
    registers, count = item.fetch(op.value, layout).registers, block.layout.register_count
    descriptor = described_as(op.tensor_desc, block.shape)
    for number, start in enumerate(_starts(item, layout, block)):
        part, offsets = joined(registers[number * count :][:count]), moved_offsets(op, item, start)
        one = partial(xegpu.StoreNd, part, descriptor, **offsets, **hints_of(op))
        store_if(subgroups.condition(item, start, shape, layout.threads), one)
    return []


def prefetch(op: xegpu.PrefetchNd, subgroups: Subgroups, item: WorkItem) -> Sequence[Fragment]:
    type, stated, bits = descriptor_of(op.tensor_desc), stated_layout(op), _bits(op)
    *rows, columns = map(power_of_two_above, type.shape)
    shape = (*rows, columns * power_of_two_above(type.array_length))
    shared = subgroups.linear(stated, shape) if stated else subgroups.team.blocked(shape)
    line = _ROW_BITS // bits
    if rows:
        width = SUBGROUP_SIZE << (bits == 8)
        count = max(_run(shared, 1, line) // width, 1)
        block = _Block((_run(shared, 0, _MOST_LOADED_ROWS), width), count)
    else:
        block = _Block((max(line, SUBGROUP_SIZE),))
    covered = block.layout.shape
    whole = Layout(tuple(map(max, shape, covered)))
    waves: Bases = tuple([whole.element(shared.coordinates(basis)) for basis in shared.waves])
    descriptor = described_as(op.tensor_desc, block.shape, block.tiles)
    for start in _starts(item, placed(block.layout, whole.shape, waves), block):
        xegpu.PrefetchNd(descriptor, **moved_offsets(op, item, start), **hints_of(op))
    return []
