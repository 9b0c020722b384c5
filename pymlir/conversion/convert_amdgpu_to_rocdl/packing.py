"""Conversions of packed narrow floats."""

from __future__ import annotations

from typing import Any

from pymlir.chips import Chip
from pymlir.conversion.convert_amdgpu_to_rocdl.common import (
    bitcast,
    is_cdna4,
    require,
    to_words,
    word,
)
from pymlir.dialects import amdgpu, llvm, rocdl
from pymlir.dialects.amdgpu.base import FP4, length
from pymlir.ir import Operation, Type, Value, VectorType, element_type, f32, i16, i32
from pymlir.rewrite import Converted


def narrow_name(type: Type) -> str:
    """AMD's word for the elements."""
    element = element_type(type)
    return "fp4" if element is FP4 else "bf8" if "E5" in str(element) else "fp8"


def _byte_name(op: Operation, type: Type, chip: Chip) -> str:
    """A chip converts the kind of 8-bit floats that it multiplies."""
    element = element_type(type)

    def has_it(chip: Chip) -> bool:
        return any(each.input is element for each in chip.matrix_instructions)

    require(op, chip, has_it, str(element))
    return narrow_name(type)


def _existing(op: Any, new: Converted, type: Type = i32) -> Value:
    return bitcast(new(op.existing), type) if op.existing else llvm.Undef(type=type)


def _extend(op: amdgpu.ExtPackedFp8, new: Converted, chip: Chip) -> Value:
    name = f"cvt.{'pk.' * (op.type is not f32)}f32.{_byte_name(op, op.source.type, chip)}"
    wide: Value = rocdl.op(name)(to_words(new(op.source)), op.position, type=op.type)
    return wide


def _truncate(op: amdgpu.PackedTrunc2xFp8, new: Converted, chip: Chip) -> Value:
    convert = rocdl.op(f"cvt.pk.{_byte_name(op, op.type, chip)}.f32")
    second = op.second or llvm.Undef(type=f32)
    packed = convert(op.source, second, _existing(op, new), op.position, type=i32)
    return bitcast(packed, new(op.type))


def _round(op: amdgpu.PackedStochRoundFp8, new: Converted, chip: Chip) -> Value:
    convert = rocdl.op(f"cvt.sr.{_byte_name(op, op.type, chip)}.f32")
    packed = convert(op.source, op.noise, _existing(op, new), op.position, type=i32)
    return bitcast(packed, new(op.type))


def _extend_scaled(op: amdgpu.ScaledExtPacked, new: Converted, chip: Chip) -> Value:
    require(op, chip, is_cdna4)
    convert = rocdl.op(f"cvt.scalef32.pk.{element_type(op.type)}.{narrow_name(op.source.type)}")
    wide: Value = convert(to_words(new(op.source)), op.scale, op.position)
    return wide


def _truncate_scaled(op: amdgpu.PackedScaledTrunc, new: Converted, chip: Chip) -> Value:
    require(op, chip, is_cdna4)
    wide, narrow = element_type(op.source.type), narrow_name(op.type)
    sources = [op.source]
    if length(op.source.type) == 1:
        sources = [llvm.ShuffleVector(op.source, llvm.Zero(type=op.source.type), [0, 1])]
    if wide is f32:
        sources = [llvm.ExtractElement(sources[0], word(number)) for number in range(2)]
    old = _existing(op, new, i32 if narrow == "fp4" else VectorType((2,), i16))
    packed = rocdl.op(f"cvt.scalef32.pk.{narrow}.{wide}")(old, *sources, op.scale, op.position)
    return bitcast(packed, new(op.type))


RULES: dict[type, Any] = {
    amdgpu.ExtPackedFp8: _extend,
    amdgpu.PackedTrunc2xFp8: _truncate,
    amdgpu.PackedStochRoundFp8: _round,
    amdgpu.ScaledExtPacked: _extend_scaled,
    amdgpu.PackedScaledTrunc: _truncate_scaled,
}
