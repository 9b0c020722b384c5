"""Accesses through buffer descriptors, which the hardware bounds, and special loads of LDS."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pymlir.dialects.amdgpu.base import FAT_RAW_BUFFER, Numbers, is_global, is_lds, length, vectors
from pymlir.dialects.memref.base import check_indices
from pymlir.ir import (
    IntegerType,
    MemRefType,
    StridedLayout,
    Type,
    Value,
    VectorType,
    bf16,
    bit_width,
    element_type,
    f16,
    f32,
    f64,
    i32,
    i64,
    index,
)
from pymlir.ir.shaped import row_major_strides
from pymlir.ods import (
    AllElementTypesMatch,
    AllTypesMatch,
    AnyFloat,
    AnyInteger,
    AttrSizedOperandSegments,
    BoolAttr,
    I32Attr,
    Op,
    OpValue,
    Pure,
    Reads,
    StridedMemRef,
    ViewLike,
    Writes,
    any_of,
    attr,
    declare_op,
    flag,
    memref_of,
    operand,
    optional,
    result,
    type_attr,
    variadic,
    vector_of,
)

_PLACE = "$memref `[` $indices `]` (`sgprOffset` $sgpr_offset^)? `:`"
_MAYBE_INDEX_TYPES = "(`,` type($indices)^)?"


class BufferAccess(Op):
    """An access at the indices plus `index_offset` elements, and then plus `sgpr_offset`.

    Where the first sum lies outside the whole memref, a load gives 0 and a store does nothing.
    """

    traits = [AttrSizedOperandSegments]

    memref: Value = operand(memref_of())
    indices: Sequence[Value] = variadic(i32)
    bounds_check: bool = attr(BoolAttr, default=True, name="boundsCheck")
    index_offset: int | None = attr(I32Attr, default=None, name="indexOffset")
    sgpr_offset: Value | None = optional(i32, default=None)

    def verify_types(self) -> None:
        if not is_global(self.memref.type):
            raise self.error("needs a memref in global memory")
        check_indices(self, self.memref, self.indices)


class _Stored(Op):
    value: Value = operand()


class _Swapped(Op):
    value: Value = operand()
    expected: Value = operand()


class BufferLoad(OpValue, BufferAccess, name="amdgpu.raw_buffer_load"):
    """Loads a number or a vector, or zeros from outside the memref."""

    traits = [Reads("memref"), AllElementTypesMatch("loaded", "memref")]
    format = f"attr-dict {_PLACE} type($memref) {_MAYBE_INDEX_TYPES} `->` type($loaded)"

    loaded = result()


class BufferStore(BufferAccess, _Stored, name="amdgpu.raw_buffer_store"):
    """Stores a number or a vector, unless the place is outside the memref."""

    traits = [Writes("memref"), AllElementTypesMatch("value", "memref")]
    format = f"""
        attr-dict $value `->` {_PLACE} type($value) `->` type($memref) {_MAYBE_INDEX_TYPES}
    """


class BufferAtomic(BufferAccess, _Stored):
    """Combines a value into memory, and gives nothing."""

    kind: ClassVar[str]
    """As `memref.atomic_rmw` names it."""
    traits = [Reads("memref"), Writes("memref")]
    format = f"attr-dict $value `->` {_PLACE} type($value) `->` type($memref) `,` type($indices)"


for _name, _kind, _type in (
    ("fadd", "addf", vectors([2], f16, bf16) | f32),
    ("fmax", "maxnumf", any_of(f32, f64)),
    ("smax", "maxs", i32),
    ("umin", "minu", i32),
):
    declare_op(
        BufferAtomic,
        f"amdgpu.raw_buffer_atomic_{_name}",
        f"An atomic `{_kind}`, unless the place is outside the memref.",
        kind=_kind,
        value=operand(_type),
        traits=[AllElementTypesMatch("value", "memref")] if _type is not i32 else [],
    )


class BufferCompareSwap(OpValue, BufferAccess, _Swapped, name="amdgpu.raw_buffer_atomic_cmpswap"):
    """Stores `value` where memory holds `expected`, and gives what it held."""

    traits = [
        Reads("memref"),
        Writes("memref"),
        AllTypesMatch("value", "expected", "old"),
        AllElementTypesMatch("old", "memref"),
    ]
    format = f"""
        attr-dict $value `,` $expected `->` {_PLACE}
        type($old) `->` type($memref) `,` type($indices)
    """

    old = result()


class FatRawBufferCast(OpValue, ViewLike, name="amdgpu.fat_raw_buffer_cast"):
    """A view whose ordinary loads and stores go through a buffer descriptor."""

    traits = [Pure, AttrSizedOperandSegments]
    format = """
        $source oilist(
            `validBytes` `(` $valid_bytes `)` | `cacheSwizzleStride` `(` $swizzle_stride `)`
            | `boundsCheck` `(` $bounds_check `)` | `resetOffset` $reset_offset
        ) attr-dict `:` type($source) `to` type($view)
    """

    source: Value = operand(StridedMemRef)
    valid_bytes: Value | None = optional(i64, default=None)
    swizzle_stride: Value | None = optional(IntegerType(14), default=None)
    bounds_check: bool = attr(BoolAttr, default=True, name="boundsCheck")
    reset_offset: bool = flag(default=False, name="resetOffset")
    view = result(memref_of())

    def infer_result_types(self) -> Sequence[Type]:
        type = self.source.type
        assert isinstance(type, MemRefType) and type.strided is not None
        if self.reset_offset and type.layout is not None:
            strides = type.strided.strides
            is_plain = None not in strides and strides == row_major_strides(type.shape)
            type = type.with_(layout=None if is_plain else StridedLayout(strides, 0))
        return [type.with_(memory_space=FAT_RAW_BUFFER)]


class GatherToLds(Op, name="amdgpu.gather_to_lds"):
    """Each lane copies from its own place into LDS. The lanes' parts follow one another there."""

    traits = [AttrSizedOperandSegments, Reads("source"), Writes("target")]
    format = """
        $source `[` $source_indices `]` `,` $target `[` $target_indices `]` attr-dict
        `:` $moved `,` type($source) `,` type($target)
    """

    source: Value = operand(memref_of())
    source_indices: Sequence[Value] = variadic(index)
    target: Value = operand(StridedMemRef)
    target_indices: Sequence[Value] = variadic(index)
    moved: Type = attr(type_attr(Numbers), name="transferType")

    @property
    def bits(self) -> int:
        return length(self.moved) * bit_width(element_type(self.moved))

    def verify_types(self) -> None:
        source, target = self.source.type, self.target.type
        assert isinstance(source, MemRefType) and isinstance(target, MemRefType) and target.strided
        if source.element is not target.element or target.strided.strides[-1:] not in ((), (1,)):
            raise self.error("needs a target of the source's elements, contiguous in its rows")
        if self.bits not in (8, 16, 32, 96, 128):
            raise self.error("moves 8, 16, 32, 96 or 128 bits for each lane")
        if not (is_global(source) or source.memory_space is FAT_RAW_BUFFER) or not is_lds(target):
            raise self.error("copies from global memory, or a fat raw buffer, to work-group memory")


class TransposeLoad(OpValue, name="amdgpu.transpose_load"):
    """gfx950's load from LDS, which transposes what the lanes read."""

    traits = [Reads("source")]
    format = "$source `[` $indices `]` attr-dict `:` type($source) `->` type($loaded)"

    source: Value = operand(memref_of())
    indices: Sequence[Value] = variadic(index)
    loaded = result(vector_of(AnyInteger, AnyFloat))

    def verify_types(self) -> None:
        assert isinstance(self.type, VectorType)
        if not is_lds(self.source.type):
            raise self.error("reads work-group memory")
        if (bit_width(self.type.element), length(self.type)) not in (
            (4, 16),
            (6, 16),
            (8, 8),
            (16, 4),
        ):
            raise self.error("gives 16 elements of 4 or 6 bits, 8 of 8 bits, or 4 of 16")
