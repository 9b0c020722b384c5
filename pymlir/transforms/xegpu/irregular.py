"""Ops on tiles that no layout follows: slices off the grid, and whatever has no rule of its own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import gcd, prod

from pymlir.analysis.memory import is_memref, root_of
from pymlir.dialects import arith, gpu, memref, vector
from pymlir.dialects.xegpu.access import is_shared
from pymlir.ir import MemRefType, Operation, Value, VectorType, element_type, insert
from pymlir.layouts import Layout, power_of_two_above
from pymlir.transforms.tiles import Foreign, Team, WorkItem, obstacle
from pymlir.transforms.tiles.accesses import WRITES
from pymlir.transforms.tiles.fragments import Fragment, joined, padded_shape, registers_of, shape_of
from pymlir.transforms.tiles.rules import Box
from pymlir.transforms.xegpu.elements import reshaped

_MOST_BLOCKS, _MOST_COPIED = 256, 4096


def slice_by_blocks(op: vector.ExtractStridedSlice | vector.InsertStridedSlice) -> Value | None:
    """As slices of the largest blocks that divide its place and its size, if those are few."""
    is_extract = isinstance(op, vector.ExtractStridedSlice)
    whole, part = (op.operands[0], op) if is_extract else op.operands[::-1]
    rank, extents = len(shape_of(whole)), shape_of(whole)
    starts, sizes = [*op.offsets, *[0] * rank][:rank], [*[1] * rank, *shape_of(part)][-rank:]
    block = [
        size if size == extent else gcd(start, size, power_of_two_above(size))
        for start, size, extent in zip(starts, sizes, extents, strict=True)
    ]
    if Box.of(op) is not None or prod(sizes) > _MOST_BLOCKS * prod(block):
        return None
    source = whole if is_extract else reshaped(part, *sizes)
    total = arith.Constant(0, op.type) if is_extract else whole
    for inner in product(*map(range, [0] * rank, sizes, block)):
        outer = [start + at for start, at in zip(starts, inner, strict=True)]
        taken, put = (outer, inner) if is_extract else (inner, outer)
        type = VectorType(block, element_type(op.type))
        piece = vector.ExtractStridedSlice(source, taken, block, [1] * rank, type=type)
        total = vector.InsertStridedSlice(piece, total, put, [1] * rank)
    return total


def _everywhere(tile: Value, team: Team) -> Layout:
    return Layout.of(padded_shape(tile), ("lane", None, team.lanes), ("wave", None, team.waves))


def _elements(tile: Value) -> list[int]:
    """Those of the padded tile that are no padding."""
    return list(map(Layout(padded_shape(tile)).element, product(*map(range, shape_of(tile)))))


def _on_copies(op: Operation, item: WorkItem) -> Sequence[Fragment | Value]:
    def whole(tile: Value) -> Value:
        registers = item.fetch(tile, _everywhere(tile, item.team)).registers
        return reshaped(joined([registers[n] for n in _elements(tile)]), *shape_of(tile))

    def held(tile: Value) -> Fragment:
        layout, flat = _everywhere(tile, item.team), reshaped(tile, prod(shape_of(tile)))
        found = dict(zip(_elements(tile), registers_of(flat), strict=True))
        registers = [found.get(n, found[0]) for n in range(layout.register_count)]
        return Fragment(layout, element_type(tile.type), registers)

    operands = {each: whole(each) for each in op.operands if isinstance(each.type, VectorType)}
    results = insert(op.clone(operands)).results
    return [held(each) if isinstance(each.type, VectorType) else each for each in results]


def is_private(buffer: Value) -> bool:
    """Whether each lane has its own, and so needs all of a tile that is stored there."""
    root = root_of(buffer)
    is_local = isinstance(root.op, memref.Alloca | memref.Alloc) and not is_shared(root.type)
    return is_local or (isinstance(root.type, MemRefType) and gpu.space_of(root.type) == "private")


def rule(op: Operation) -> Foreign | None:
    """Each lane does such an op on whole copies of its tiles, if they are small."""
    sizes = [prod(shape_of(each)) for each in (*op.operands, *op.results) if shape_of(each)]
    if op.dialect_name != "vector" or op.regions or op.is_terminator or not sizes:
        return None
    is_own = isinstance(op, WRITES) and any(is_private(e) for e in op.operands if is_memref(e))
    cause = "each lane has its own copy of the buffer" if is_own else obstacle(op)
    if cause and max(sizes) > _MOST_COPIED:
        raise op.error(f"cannot take a tile of over {_MOST_COPIED} elements: {cause}")
    return Foreign({}, {}, partial(_on_copies, op)) if cause else None
