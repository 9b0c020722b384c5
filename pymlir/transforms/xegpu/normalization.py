"""Rewrites XeGPU's ops on whole tiles as their plainest forms, with vector ops for the rest.

Transposes and shape casts only rename a layout, so none of this costs an instruction.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from pymlir.dialects import arith, vector, xegpu
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.dialects.xegpu.access import shape_of
from pymlir.dialects.xegpu.attributes import BlockEncoding, ScatterEncoding
from pymlir.dialects.xegpu.blocks import descriptor_of, mixed_offsets
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.ir import (
    IntegerAttr,
    Operation,
    Value,
    VectorType,
    before,
    bit_width,
    insert,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.xegpu.elements import Surface, reshaped
from pymlir.transforms.xegpu.irregular import slice_by_blocks
from pymlir.transforms.xegpu.levels import stated_layout


def hints_of(op: Any) -> dict[str, Any]:
    return {name: getattr(op, name) for name in ("l1_hint", "l2_hint", "l3_hint")}


def described_as(descriptor: Value, shape: Sequence[int], count: int = 1) -> Value:
    """The same place, for `count` tiles of another shape and with no layout."""
    old = descriptor_of(descriptor)
    assert isinstance(old.encoding, BlockEncoding)
    encoding = old.encoding.with_(array_length=IntegerAttr(count))
    type = xegpu.TensorDesc(shape, old.element, encoding)
    if type is old:
        return descriptor
    if isinstance(made := descriptor, xegpu.CreateNdDesc):
        return insert(made.create(made.operands, [type], made.attributes, site=made.site))
    if isinstance(descriptor.op, UnrealizedConversionCast):
        descriptor = descriptor.op.operands[0]
    return UnrealizedConversionCast([descriptor], result_types=[type]).results[0]


def _plain_load(op: xegpu.LoadNd) -> Value:
    """Several tiles side by side are one wide tile; packing and transposing come afterwards."""
    type, count = descriptor_of(op.tensor_desc), descriptor_of(op.tensor_desc).array_length
    *rows, columns = type.shape
    wide = (*rows, count * columns)
    tile: Value = xegpu.LoadNd(
        described_as(op.tensor_desc, wide), op.offsets, const_offsets=op.const_offsets,
        layout=stated_layout(op) if count == 1 and not op.transpose else None,
        type=VectorType(wide, type.element), **hints_of(op),
    )  # fmt: skip
    if rows:
        order = [1, 2, 0] if op.transpose and op.transpose[0] == 1 else [1, 0, 2]
        tile = vector.Transpose(reshaped(tile, *rows, count, columns), order)
    if rows and op.packed:
        (_, height, width), word = shape_of(tile), shape_of(op)[-1]
        tile = vector.Transpose(reshaped(tile, count, height // word, word, width), [0, 1, 3, 2])
    return reshaped(tile, *shape_of(op))


def _fits_blocks(op: xegpu.LoadNd | xegpu.StoreNd) -> bool:
    """Whether the hardware's block accesses can move the tile."""
    type = descriptor_of(op.tensor_desc)
    width, bits = type.shape[-1], bit_width(type.element)
    if type.rank == 1:
        return width % SUBGROUP_SIZE == 0
    if bits not in (8, 16, 32):
        return bits < 8
    if not op.results:
        return width % SUBGROUP_SIZE == 0
    # A load may cover more than the tile, since the surface bounds it.
    return width > 8 or (width > 4 and bits > 8 and type.shape[0] > 1)


def _origin(op: Operation, descriptor: Value) -> tuple[Operation, list[Operation]]:
    """The op that made a descriptor, and those that moved it since."""
    moves: list[Operation] = []
    while isinstance(
        descriptor.op, xegpu.UpdateNdOffset | xegpu.UpdateOffset | UnrealizedConversionCast
    ):
        moves += [descriptor.op] * (descriptor.op.dialect_name == "xegpu")
        descriptor = descriptor.op.operands[0]
    if not isinstance(descriptor, xegpu.CreateNdDesc | xegpu.CreateDesc):
        raise op.error(
            "moves its tile element by element, and so cannot take a descriptor that a loop or a "
            "branch carries; give the offsets at the access"
        )
    return descriptor, moves


def _addresses(op: Operation, descriptor: Value) -> tuple[Value, Value, Value | None]:
    """A base, an offset for each element or chunk, and which of a block's are on its surface."""
    made, moves = _origin(op, descriptor)
    if not isinstance(made, xegpu.CreateNdDesc):
        offsets = reduce(arith.AddI, [each.operands[1] for each in (made, *moves)])
        return made.operands[0], offsets, None
    shape, surface = shape_of(descriptor), Surface(made.source, *made.surface())
    starts: list[Index] = [0] * (rank := len(surface.sizes))
    for each in (made, *moves, *[op] * (not isinstance(op, xegpu.AtomicRMW))):
        for dim, offset in enumerate(reversed(mixed_offsets(each)), 1):
            starts[-dim] = ix.add(starts[-dim], offset)
    bounded = range(2) if len(shape) == 2 else ()  # A 1-D block has no bounds.
    offsets, mask = surface.elements(starts, shape, range(rank - len(shape), rank), bounded)
    return surface.flat(), offsets, mask


def _by_elements(op: xegpu.LoadNd | xegpu.StoreNd) -> Sequence[Value]:
    source, offsets, mask = _addresses(op, op.tensor_desc)
    assert mask is not None
    settings: dict[str, Any] = hints_of(op) | {"layout": stated_layout(op)}
    if op.results:
        return [xegpu.Load(source, offsets, mask, type=op.value.type, **settings)]
    return xegpu.Store(op.value, source, offsets, mask, **settings).results


def _with_offsets(op: xegpu.Load | xegpu.Store | xegpu.Prefetch) -> None:
    """In place of a scattered descriptor."""
    number = int(isinstance(op, xegpu.Store))
    source, offsets, _ = _addresses(op, descriptor := op.operands[number])
    if not isinstance(op, xegpu.Prefetch):
        op.layout, op.chunk_size = stated_layout(op), descriptor_of(descriptor).chunk_size
    op.operands = [*op.operands[:number], source, offsets, *op.operands[number + 1 :]]


def scattered_type(descriptor: Value, shape: Sequence[int]) -> xegpu.TensorDesc:
    old = descriptor_of(descriptor)
    return xegpu.TensorDesc(shape, old.element, ScatterEncoding(old.encoding.memory_space))


def _scattered(op: xegpu.AtomicRMW) -> Value:
    """A descriptor made on the spot, with an offset for each element."""
    source, offsets, inside = _addresses(op, op.tensor_desc)
    if not shape_of(offsets) == shape_of(op.mask) == shape_of(op):
        raise op.error("needs an address and a mask for each element")
    op.layout, op.mask = stated_layout(op), arith.AndI(op.mask, inside) if inside else op.mask
    return xegpu.CreateDesc(source, offsets, type=scattered_type(op.tensor_desc, shape_of(op)))


def normalize(function: Operation) -> None:
    for load in list(function.walk(xegpu.LoadNd)):
        if load.packed or load.transpose or descriptor_of(load.tensor_desc).array_length > 1:
            with before(load):
                load.replace_with(_plain_load(load))
    for op in list(function.walk()):
        with before(op):
            match op:
                case xegpu.LoadNd() | xegpu.StoreNd() if not _fits_blocks(op):
                    op.replace_with(_by_elements(op))
                case xegpu.Load() | xegpu.Store() | xegpu.Prefetch() if op.offsets is None:
                    _with_offsets(op)
                case xegpu.Dpas() if len(shape := shape_of(op.rhs)) == 3:
                    unpacked = vector.Transpose(op.rhs, [0, 2, 1])
                    op.rhs = reshaped(unpacked, shape[0] * shape[2], shape[1])
                case xegpu.AtomicRMW():
                    op.tensor_desc = _scattered(op)
                case vector.ExtractStridedSlice() | vector.InsertStridedSlice():
                    if (blocks := slice_by_blocks(op)) is not None:
                        op.replace_with(blocks)
                case xegpu.ConvertLayout():
                    op.replace_with(op.source)
    remove_unused_descriptors(function)


def remove_unused_descriptors(function: Operation) -> None:
    for op in reversed(list(function.walk())):
        if op.is_unused and not op.regions and op.results:
            if isinstance(op.results[0].type, xegpu.TensorDesc):
                op.erase()
