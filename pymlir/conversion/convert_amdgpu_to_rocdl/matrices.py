"""MFMA and WMMA, each as the intrinsic that its shape and types name."""

from __future__ import annotations

from typing import Any

from pymlir.chips import Chip
from pymlir.conversion.convert_amdgpu_to_rocdl.common import (
    bitcast,
    bits_of,
    is_cdna4,
    require,
    to_words,
    word,
)
from pymlir.conversion.convert_amdgpu_to_rocdl.packing import narrow_name
from pymlir.dialects import amdgpu, rocdl
from pymlir.dialects.amdgpu.base import FP4, FP6, FP8, length
from pymlir.dialects.amdgpu.matrices import LanePattern
from pymlir.ir import IntegerType, Value, VectorType, bf16, bit_width, element_type, f64, i8, i16
from pymlir.rewrite import Converted
from pymlir.transforms.gpu.matrix_ops import check_instruction

_FORMAT_CODES = *FP8, *FP6, FP4


def _intrinsic(op: Any, family: str, *inputs: str) -> Any:
    """The first that exists; LLVM's older names have no dot ahead of the input's type."""
    start = f"{family}.{element_type(op.type)}.{op.m}x{op.n}x{op.k}"
    for name in [start + dot + input for input in inputs for dot in ("", ".")]:
        if f"rocdl.{name}" in rocdl.dialect.ops:
            return rocdl.op(name)
    raise op.error(f"is no instruction: none is {op.m}x{op.n}x{op.k} from '{op.a.type}'")


def _input_name(op: Any, between: str = ".") -> str:
    element = element_type(op.a.type)
    if isinstance(element, IntegerType):
        return "i8"
    if bit_width(element) > 8:
        return str(element)
    return f"{narrow_name(op.a.type)}{between}{narrow_name(op.b.type)}"


def _as_shorts(value: Value) -> Value:
    """The intrinsics from before LLVM had bfloat take it as i16."""
    is_bf16 = isinstance(value.type, VectorType) and value.type.element is bf16
    return bitcast(value, VectorType((length(value.type),), i16)) if is_bf16 else value


def _factor(value: Value) -> Value:
    bits = bits_of(value.type)
    if bit_width(element_type(value.type)) > 8:
        return _as_shorts(value) if bits <= 64 else value
    return bitcast(value, IntegerType(bits)) if bits <= 64 else to_words(value)


def _scaled(op: Any, new: Converted, chip: Chip, scales: list[Value]) -> Value:
    require(op, chip, is_cdna4)
    formats = [word(_FORMAT_CODES.index(element_type(each.type))) for each in (op.a, op.b)]
    operands = [to_words(new(op.a)), to_words(new(op.b)), op.c, *formats, *scales]
    product: Value = _intrinsic(op, "mfma.scale", "f8f6f4")(operands, type=op.type)
    return product


def _scaled_mfma(op: amdgpu.ScaledMfma, new: Converted, chip: Chip) -> Value:
    a, b = [to_words(new(each)) for each in (op.a_scales, op.b_scales)]
    return _scaled(op, new, chip, [word(op.a_byte), a, word(op.b_byte), b])


def _mfma(op: amdgpu.Mfma, new: Converted, chip: Chip) -> Value:
    if length(op.a.type) == 32:
        return _scaled(op, new, chip, [word(0)] * 4)
    require(op, chip, lambda each: each.matrix_cores == "mfma")
    check_instruction(op, chip)
    name = "xf32" if op.reduce_precision and length(op.a.type) == 2 else _input_name(op)
    name += ".1k" * (op.factor is bf16 and length(op.a.type) == 4)
    pattern = LanePattern.enum.to_number(op.blgp)
    if op.factor is f64 and (pattern := op.negate_a | op.negate_b << 1 | op.negate_c << 2):
        require(op, chip, lambda each: each.version // 100 in (94, 95), "negation")
    modifiers = map(word, (op.cbsz, op.abid, pattern))
    operands = [_factor(new(op.a)), _factor(new(op.b)), op.c, *modifiers]
    product: Value = _intrinsic(op, "mfma", name)(operands, type=op.type)
    return product


def _sparse_mfma(op: amdgpu.SparseMfma, new: Converted, chip: Chip) -> Value:
    is_wide = bits_of(op.a.type) > 64
    require(op, chip, is_cdna4 if is_wide else lambda each: each.version // 100 in (94, 95))
    factors = [new(op.a), new(op.b)]
    if element_type(factors[0].type) is i8:
        factors = [to_words(each) for each in factors]
    elif not is_wide:
        factors = [_as_shorts(each) for each in factors]
    operands = [*factors, op.c, to_words(op.positions), word(op.cbsz), word(op.abid)]
    product: Value = _intrinsic(op, "smfmac", _input_name(op))(operands, type=op.type)
    return product


def _wmma(op: amdgpu.Wmma, new: Converted, chip: Chip) -> Value:
    require(op, chip, lambda each: each.matrix_cores == "wmma")
    check_instruction(op, chip)
    factor, total = element_type(op.a.type), _as_shorts(op.c)
    a, b = map(_as_shorts if bit_width(factor) > 8 else to_words, (new(op.a), new(op.b)))
    if isinstance(factor, IntegerType):
        sign_a, sign_b = [not each for each in op.is_unsigned()]
        intrinsic = _intrinsic(op, "wmma", f"iu{factor.width}")
        product = intrinsic(sign_a, a, sign_b, b, total, op.clamp, type=total.type)
    else:
        if op.k != 16:
            raise op.error(f"is for gfx1250, and cannot be lowered for {chip}")
        halves = [op.subword_offset] * (bit_width(element_type(op.type)) == 16)
        product = _intrinsic(op, "wmma", _input_name(op, "_"))(
            a, b, total, *halves, type=total.type
        )
    return bitcast(product, op.type)


RULES: dict[type, Any] = {
    amdgpu.Mfma: _mfma,
    amdgpu.ScaledMfma: _scaled_mfma,
    amdgpu.SparseMfma: _sparse_mfma,
    amdgpu.Wmma: _wmma,
}
