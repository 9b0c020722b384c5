"""Conversions to and from floats of 8 bits or fewer, packed in a word."""

from __future__ import annotations

from pymlir.dialects.amdgpu.base import FP4, FP6, FP8, FP8_FNUZ, SCALE, one_of, vectors
from pymlir.ir import Value, bf16, bit_width, element_type, f16, f32, i32
from pymlir.ods import (
    AllShapesMatch,
    AttrSizedOperandSegments,
    LaneVariance,
    OpValue,
    Pure,
    any_of,
    attr,
    operand,
    optional,
    result,
)

_BYTES = *FP8, *FP8_FNUZ
_Word = vectors([4], *_BYTES)
_ScaledWord = vectors([4], *FP8) | vectors([8], FP4)
_INTO = "`into` ($existing^):(`undef`)?"
_INTO_TYPES = "`:` type($source) `to` type($packed) (`into` type($existing)^)?"


class _Unpack(OpValue, LaneVariance):
    traits = [Pure]

    source: Value = operand()
    position: int = attr(one_of(*range(4)), name="index")


class ExtPackedFp8(_Unpack, name="amdgpu.ext_packed_fp8"):
    """The element at `position`, or the pair, as f32."""

    format = "attr-dict $source `[` $position `]` `:` type($source) `to` type($wide)"

    source: Value = operand(any_of(*_BYTES, vectors(range(1, 5), *_BYTES)))
    wide = result(vectors([2], f32) | f32)


class ScaledExtPacked(_Unpack, name="amdgpu.scaled_ext_packed"):
    """The pair at `position`, widened and scaled by the exponent of `scale`."""

    format = "attr-dict $source `[` $position `]` `,` $scale `:` type($source) `to` type($wide)"

    source: Value = operand(vectors(range(1, 5), *FP8) | vectors(range(1, 9), FP4))
    position: int = attr(one_of(*range(8)), name="index")
    scale: Value = operand(f32)
    wide = result(vectors([2], f32, f16, bf16))


class ScaledExtPackedMatrix(OpValue, name="amdgpu.scaled_ext_packed_matrix"):
    """gfx1250's widening of a matrix's part, by scales that other lanes may hold."""

    traits = [Pure, AllShapesMatch("source", "wide")]
    format = """
        attr-dict $source `scale` `(` $scales `)` `blockSize` `(` $block_size `)`
        `firstScaleLane` `(` $first_lane `)` `firstScaleByte` `(` $first_byte `)`
        `:` type($source) `,` type($scales) `->` type($wide)
    """

    source: Value = operand(vectors([8], FP4, *FP8) | vectors([16], *FP6))
    scales: Value = operand(vectors([4], SCALE))
    block_size: int = attr(one_of(16, 32), name="blockSize")
    first_lane: int = attr(one_of(0, 16), name="firstScaleLane")
    first_byte: int = attr(one_of(*range(4)), name="firstScaleByte")
    wide = result(vectors([8, 16], f32, f16, bf16))

    def verify_types(self) -> None:
        if bit_width(element_type(self.source.type)) < 8:
            allowed = [0, 1] if self.block_size == 16 else [0, 2]
        else:
            allowed = [self.first_lane // 8] if self.block_size == 16 else [0, 1, 2, 3]
        if self.first_byte not in allowed:
            raise self.error(f"needs a firstScaleByte of {' or '.join(map(str, allowed))} here")


class _Pack(OpValue, LaneVariance):
    traits = [Pure]

    packed = result(_Word)

    def verify_types(self) -> None:
        existing: Value | None = getattr(self, "existing")  # noqa: B009
        if existing and existing.type is not self.type:
            raise self.error("needs existing values of the result's type")


class PackedTrunc2xFp8(_Pack, name="amdgpu.packed_trunc_2xfp8"):
    """Rounds two numbers into one half of a word."""

    traits = [AttrSizedOperandSegments]
    format = f"""
        attr-dict $source `,` ($second^):(`undef`)? {_INTO} `[` `word` $position `]` {_INTO_TYPES}
    """

    source: Value = operand(f32)
    second: Value | None = optional(f32)
    position: int = attr(one_of(0, 1), name="wordIndex")
    existing: Value | None = optional(_Word, default=None)


class PackedStochRoundFp8(_Pack, name="amdgpu.packed_stoch_round_fp8"):
    """Rounds a number, by random bits, into one byte of a word."""

    format = f"attr-dict $source `+` $noise {_INTO} `[` $position `]` {_INTO_TYPES}"

    source: Value = operand(f32)
    noise: Value = operand(i32)
    position: int = attr(one_of(*range(4)), name="storeIndex")
    existing: Value | None = optional(_Word, default=None)


class PackedScaledTrunc(_Pack, name="amdgpu.packed_scaled_trunc"):
    """Divides a pair by the exponent of `scale`, and rounds it into a part of a word."""

    format = f"attr-dict $source {_INTO} `[` $position `]` `,` $scale {_INTO_TYPES}"

    source: Value = operand(vectors([1, 2], f32, f16, bf16))
    scale: Value = operand(f32)
    position: int = attr(one_of(*range(8)), name="index")
    existing: Value | None = optional(_ScaledWord, default=None)
    packed = result(_ScaledWord)
