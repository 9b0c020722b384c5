"""Block descriptors and accesses."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from pymlir.conversion.convert_xegpu_to_xevm.hints import cache_control
from pymlir.conversion.convert_xegpu_to_xevm.types import (
    PAYLOAD,
    advanced,
    as_words,
    checked,
    lowered,
    not_distributed,
    pointer_type,
    reinterpreted,
    require_whole_bytes,
    widened,
)
from pymlir.dialects import arith, cf, llvm, vector, xegpu, xevm
from pymlir.dialects.xegpu.blocks import descriptor_of, mixed_offsets
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.dialects.xevm.hardware import check_tile, warn_of_surface
from pymlir.ir import (
    MemRefType,
    Operation,
    Type,
    Value,
    VectorType,
    bit_width,
    constant_int,
    i32,
    i64,
)
from pymlir.rewrite import Converted, Pattern, folded, lowering

# The payload's words. The first two are the address.
WIDTH, HEIGHT, PITCH, COLUMN, ROW = 2, 3, 4, 5, 6
_ADDRESSES = VectorType((4,), i64)

Access = xegpu.LoadNd | xegpu.StoreNd | xegpu.PrefetchNd
_SurfaceOperands = tuple[Value, Value, Value, Value, Value, Value]


def sets_offsets(op: Operation) -> bool:
    """Whether the op gives a descriptor offsets of its own."""
    return isinstance(op, xegpu.CreateNdDesc | xegpu.UpdateNdOffset) and bool(op.const_offsets)


def _number(entry: int | Value, type: Type = i32) -> Value:
    if isinstance(entry, Value):
        return arith.IndexCast(entry, type=type)
    wide = arith.Constant(entry, i64)
    return wide if type is i64 else arith.TruncI(wide, type=type)


def _moved(payload: Value, offsets: Sequence[int | Value]) -> Value:
    for word, offset in zip((ROW, COLUMN), offsets, strict=True):
        total = arith.AddI(vector.Extract.at(payload, word), _number(offset))
        payload = vector.Insert.at(total, payload, word)
    return payload


def _known(entry: int | Value | None) -> int | None:
    return constant_int(entry) if isinstance(entry, Value) else entry


def _known_bytes(entry: int | Value | None, element: Type) -> int | None:
    count = _known(entry)
    return None if count is None else count * bit_width(element) // 8


def _warn_of_descriptor(
    op: xegpu.CreateNdDesc, width: int | Value, height: int | Value, pitch: int | Value
) -> None:
    element = descriptor_of(op).element
    layout = op.source.type.strided if isinstance(op.source.type, MemRefType) else None
    warn_of_surface(
        op,
        start=_known_bytes(layout.offset if layout else None, element),
        width=_known_bytes(width, element),
        height=_known(height),
        pitch=_known_bytes(pitch, element),
    )
    _warn_of_column(op, element)


def _warn_of_column(op: Operation, element: Type) -> None:
    if offsets := mixed_offsets(op):
        warn_of_surface(op, column=_known_bytes(offsets[-1], element))


@lowering
def lower_descriptor(op: xegpu.CreateNdDesc, new: Converted) -> Value:
    type, offsets = descriptor_of(op), mixed_offsets(op)
    if type.rank > 2:
        raise op.error(f"describes a {type.rank}-D tile; the hardware has 1-D and 2-D blocks")
    address = lowered(new, op.source)
    payload: Value = arith.Constant(0, PAYLOAD)
    (sizes, strides), address = op.surface(), widened(address)
    if isinstance(strides[-1], int) and strides[-1] != 1:
        raise op.error(f"needs an innermost stride of 1, not {strides[-1]}")
    # The payload has room for a row and a column. Any other offset moves the address.
    in_address = offsets[:-2] if type.rank == 2 else offsets
    for offset, stride in zip(in_address, strides, strict=False):
        require_whole_bytes(op, type.element)
        distance = arith.MulI(_number(offset, i64), _number(stride, i64))
        address = advanced(address, distance, type.element)
    if type.rank == 1:
        return address
    extents = sizes[-1], sizes[-2], strides[-2]
    _warn_of_descriptor(op, *extents)
    words = list(map(_number, extents))
    payload = vector.Insert.at(address, vector.BitCast(payload, type=_ADDRESSES), 0)
    payload = vector.BitCast(payload, type=PAYLOAD)
    for word, value in zip((WIDTH, HEIGHT, PITCH), words, strict=True):
        payload = vector.Insert.at(value, payload, word)
    return _moved(payload, offsets[-2:]) if offsets else payload


@lowering
def lower_update(op: xegpu.UpdateNdOffset, new: Converted) -> Value:
    type, offsets = descriptor_of(op), mixed_offsets(op)
    if type.rank == 1:
        return advanced(new(op.tensor_desc), _number(offsets[0], i64), type.element)
    _warn_of_column(op, type.element)
    return _moved(new(op.tensor_desc), offsets[-2:])


def _check_share(op: Access, type: xegpu.TensorDesc) -> None:
    if type.layout is not None:
        raise not_distributed(op, "has a descriptor with a layout")
    if type.rank > 2 or len(op.const_offsets or type.shape) != type.rank:
        raise op.error("needs a 1-D or 2-D descriptor, and an offset for each of its dimensions")
    if isinstance(op, xegpu.PrefetchNd):
        return
    assert isinstance(share := op.value.type, VectorType)
    whole = type.num_elements * type.array_length
    if share.num_elements * SUBGROUP_SIZE != whole:
        raise not_distributed(
            op, f"moves {share.num_elements} of {whole} elements, not one lane's sixteenth"
        )


def _row_access(op: Access, new: Converted, type: xegpu.TensorDesc) -> list[Value]:
    require_whole_bytes(op, type.element)
    address = new(op.tensor_desc)
    for offset in mixed_offsets(op):
        count, size = _number(offset, i64), arith.Constant(bit_width(type.element) // 8, i64)
        address = folded(arith.AddI(address, folded(arith.MulI(count, size))))
    pointer = llvm.IntToPtr(address, type=pointer_type(type))
    if isinstance(op, xegpu.PrefetchNd):
        checked(xevm.Prefetch(pointer, cache_control(op)))
        return []
    return block_transfer(op, new, pointer, op.value, cache_control(op, not op.results))


def block_transfer(
    op: Operation, new: Converted, pointer: Value, value: Value, control: str | None
) -> list[Value]:
    """Load `value`, if it is the op's result, or else store it, as one 1-D block."""
    assert isinstance(value.type, VectorType)
    words = as_words(new(value.type), bit_width(value.type.element))
    if not op.results:
        checked(xevm.BlockStore(pointer, reinterpreted(new(value), words), control))
        return []
    load = checked(xevm.BlockLoad(pointer, control, type=words))
    return [reinterpreted(load, new(value.type))]


def _is_transposed(op: Access) -> bool:
    return isinstance(op, xegpu.LoadNd) and bool(op.transpose and op.transpose[0] == 1)


def _grouping(op: Access, type: xegpu.TensorDesc) -> int:
    """How many elements the hardware takes as one. It moves bytes, and transposes words."""
    if bit_width(type.element) >= 8:
        return max(32 // bit_width(type.element), 1) if _is_transposed(op) else 1
    if bit_width(type.element) == 4:
        is_packed = isinstance(op, xegpu.PrefetchNd) or getattr(op, "packed", False)
        if is_packed and tuple(type.shape) == (32, 32):
            return 2
        if type.shape[1] == 64:
            return 4
    raise op.error("can only move elements under a byte as i4, in rows of 64 or packed 32x32")


def _surface_operands(op: Access, new: Converted, group: int, stateful: bool) -> _SurfaceOperands:
    type, payload = descriptor_of(op.tensor_desc), new(op.tensor_desc)
    bits = bit_width(type.element) * group
    size = arith.Constant(bits // 8, i32)
    address = vector.Extract.at(vector.BitCast(payload, type=_ADDRESSES), 0)
    extents: list[Value] = [vector.Extract.at(payload, word) for word in (WIDTH, HEIGHT, PITCH)]
    width, height, pitch = extents
    place = list(map(_number, reversed(mixed_offsets(op) or [0, 0])))
    if stateful:
        held = [vector.Extract.at(payload, word) for word in (COLUMN, ROW)]
        place = list(map(arith.AddI, held, place))
    pointer, (x, y) = llvm.IntToPtr(address, type=pointer_type(type)), place
    if group > 1 and _is_transposed(op):
        # XeVM gets these in words, which would drop the odd part.
        odd = arith.AndI(reduce(arith.OrI, (width, pitch, x)), arith.Constant(group - 1, i32))
        message = "a transposed load needs a width, a pitch and a column of whole 32-bit words"
        cf.Assert(arith.CmpI("eq", odd, arith.Constant(0, i32)), message)
    width, pitch = arith.MulI(width, size), arith.MulI(pitch, size)
    if group > 1:
        shift = arith.Constant(group.bit_length() - 1, i32)
        width, pitch, x = [arith.ShRSI(each, shift) for each in (width, pitch, x)]
    return pointer, width, height, pitch, x, y


def _tile_access(op: Access, new: Converted, type: xegpu.TensorDesc, stateful: bool) -> list[Value]:
    group = _grouping(op, type)
    bits = bit_width(type.element) * group
    if bits not in (8, 16, 32):
        raise op.error(f"needs elements of 8, 16 or 32 bits in a 2-D block, not '{type.element}'")
    _warn_of_column(op, type.element)
    surface = _surface_operands(op, new, group, stateful)
    tile: dict[str, Any] = {
        "elem_size_in_bits": bits,
        "tile_width": type.shape[1] // group,
        "tile_height": type.shape[0],
        "cache_control": cache_control(op, isinstance(op, xegpu.StoreNd)),
    }
    if isinstance(op, xegpu.PrefetchNd):
        checked(xevm.BlockPrefetch2d(*surface, v_blocks=type.array_length, **tile))
        return []
    assert isinstance(op.value.type, VectorType)
    flat = VectorType((op.value.type.num_elements,), type.element)
    if isinstance(op, xegpu.StoreNd):
        words = reinterpreted(new.as_types(op.value, (flat,))[0], as_words(flat, bits))
        check_tile(checked(xevm.BlockStore2d(*surface, words, **tile)))
        return []
    load = xevm.BlockLoad2d(
        *surface,
        v_blocks=type.array_length,
        transpose=_is_transposed(op),
        pack_register=op.packed,
        type=as_words(flat, 32 if op.packed else bits),
        **tile,
    )
    check_tile(checked(load))
    return [vector.BitCast(load, type=flat)]


def patterns(stateful: bool) -> list[Pattern]:
    @lowering(roots=[xegpu.LoadNd, xegpu.StoreNd, xegpu.PrefetchNd])
    def lower_block_access(op: Access, new: Converted) -> list[Value]:
        _check_share(op, type := descriptor_of(op.tensor_desc))
        if type.rank == 1:
            return _row_access(op, new, type)
        return _tile_access(op, new, type, stateful)

    return [lower_descriptor, lower_update, lower_block_access]
