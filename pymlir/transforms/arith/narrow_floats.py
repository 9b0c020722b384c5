"""Floats that a target lacks, as integer ops on their bits and arithmetic in f32."""

from __future__ import annotations

from collections.abc import Callable

from pymlir.dialects import arith
from pymlir.dialects.arith.floating import format_of
from pymlir.dialects.arith.integer import width_of
from pymlir.ir import (
    FloatType,
    IntegerType,
    Operation,
    Type,
    Value,
    element_type,
    f32,
    f64,
    insert,
    with_element_type,
)
from pymlir.ir.floats import FloatFormat
from pymlir.ods import Elementwise
from pymlir.rewrite import Pattern, Rewritten, pattern


def bits_of(value: Value) -> Value:
    return arith.Bitcast(
        value, type=with_element_type(value.type, IntegerType(width_of(value.type)))
    )


def to_float(value: Value, element: Type) -> Value:
    """`value` with another float element, by way of f32 if that is no wider or narrower."""
    if element_type(value.type) is element:
        return value
    if width_of(value.type) == width_of(element):
        value = to_float(value, f32)
    cast = arith.ExtF if width_of(value.type) < width_of(element) else arith.TruncF
    return cast(value, type=with_element_type(value.type, element))


def _widen(narrow: Value) -> Value:
    """As f32."""
    format, type = format_of(narrow.type), with_element_type(narrow.type, f32)
    bits = arith.ExtUI(bits_of(narrow), type=with_element_type(type, IntegerType(32)))

    def number(value: int) -> Value:
        return arith.Constant(value, bits.type)

    magnitude = arith.AndI(bits, number((format.sign_bit or 1 << format.width) - 1))
    shifted = arith.ShLI(magnitude, number(23 - format.fraction_bits))
    widened: Value = shifted
    if not format.fraction_bits:
        widened = arith.MaxUI(shifted, number(1 << 22))
    elif format.bias != 127:
        step = arith.Constant(2.0 ** (1 - format.bias - format.fraction_bits), type)
        widened = arith.Select(
            arith.CmpI("ult", magnitude, number(1 << format.fraction_bits)),
            bits_of(arith.MulF(arith.UIToFP(magnitude, type=type), step)),
            arith.AddI(shifted, number(127 - format.bias << 23)),
        )
    if format.specials == "zero":
        is_nan = arith.CmpI("eq", bits, number(format.nan))
        widened = arith.Select(is_nan, number(f32.format.nan), widened)
    elif format.specials != "none":
        special = number(f32.format.infinity() if format.specials == "ieee" else f32.format.nan)
        is_special = arith.CmpI("ugt", magnitude, number(format.largest))
        widened = arith.Select(is_special, arith.OrI(shifted, special), widened)
    if format.signed:
        sign = arith.ShLI(arith.XOrI(bits, magnitude), number(32 - format.width))
        widened = arith.OrI(widened, sign)
    return arith.Bitcast(widened, type=type)


def _narrow(wide: Value, format: FloatFormat) -> Value:
    """The bits nearest to an f32 or f64, in an integer as wide as that."""
    source, bits = format_of(wide.type), bits_of(wide)

    def number(value: int) -> Value:
        return arith.Constant(value, bits.type)

    magnitude = arith.AndI(bits, number(source.sign_bit - 1))
    dropped = source.fraction_bits - format.fraction_bits
    if not format.fraction_bits:
        # A scale is its exponent alone, as upstream has it.
        return arith.ShRUI(magnitude, number(dropped))
    is_odd = arith.AndI(arith.ShRUI(magnitude, number(dropped)), number(1))
    rebias = (1 << dropped - 1) - 1 - (source.bias - format.bias << source.fraction_bits)
    rounded: Value = arith.AddI(arith.AddI(magnitude, number(rebias)), is_odd)
    rounded = arith.ShRUI(rounded, number(dropped))
    if source.bias != format.bias:
        # Beside this number, the hardware rounds a subnormal at just the right place.
        anchor = 2.0 ** (1 - format.bias + dropped)
        absolute = arith.Bitcast(magnitude, type=wide.type)
        total = bits_of(arith.AddF(absolute, arith.Constant(anchor, wide.type)))
        is_subnormal = arith.CmpI("ult", magnitude, number(source.encode(2.0 ** (1 - format.bias))))
        rounded = arith.Select(
            is_subnormal, arith.SubI(total, number(source.encode(anchor))), rounded
        )
    overflows = arith.CmpI("ugt", rounded, number(format.largest))
    rounded = arith.Select(overflows, number(format.infinity()), rounded)
    is_nan = arith.CmpI("ugt", magnitude, number(source.infinity()))
    rounded = arith.Select(is_nan, number(format.nan), rounded)
    sign = arith.ShRUI(arith.XOrI(bits, magnitude), number(source.width - format.width))
    signed = arith.OrI(rounded, sign)
    if format.specials == "zero":
        return arith.Select(arith.CmpI("eq", rounded, number(0)), rounded, signed)
    return signed


def cast_patterns(is_narrow: Callable[[Type], bool]) -> list[Pattern]:
    """Expand `extf` from, and `truncf` to, the float types for which `is_narrow` holds."""

    @pattern(benefit=2, roots=[arith.ExtF])
    def expand_narrow_extf(op: arith.ExtF) -> Rewritten:
        if not is_narrow(element_type(op.input.type)):
            return None
        return to_float(_widen(op.input), element_type(op.type))

    @pattern(benefit=2, roots=[arith.TruncF])
    def expand_narrow_truncf(op: arith.TruncF) -> Rewritten:
        format = format_of(op.type)
        rounds_plainly = op.roundingmode in (None, "to_nearest_even") or not format.fraction_bits
        if not is_narrow(element_type(op.type)) or not rounds_plainly:
            return None
        is_double = width_of(op.input.type) >= 64 and format.fraction_bits
        bits = _narrow(to_float(op.input, f64 if is_double else f32), format)
        storage = with_element_type(op.type, IntegerType(format.width))
        return arith.Bitcast(arith.TruncI(bits, type=storage), type=op.type)

    return [expand_narrow_extf, expand_narrow_truncf]


def promotion(is_narrow: Callable[[Type], bool], roots: list[type[Operation]]) -> Pattern:
    """Compute in f32 each of these elementwise ops that takes or gives a narrow float."""

    def is_promoted(type: Type) -> bool:
        return isinstance(element_type(type), FloatType) and is_narrow(element_type(type))

    @pattern(benefit=3, roots=[each for each in roots if each.has(Elementwise)])
    def compute_in_f32(op: Operation) -> Rewritten:
        if not any(map(is_promoted, (*op.operand_types, *op.result_types))):
            return None
        operands = [to_float(v, f32) if is_promoted(v.type) else v for v in op.operands]
        types = [with_element_type(t, f32) if is_promoted(t) else t for t in op.result_types]
        wide = insert(type(op).create(operands, types, op.attributes, site=op.site))
        return [
            new if new.type is old.type else to_float(new, element_type(old.type))
            for new, old in zip(wide.results, op.results, strict=True)
        ]

    return compute_in_f32
