"""Writes the arith ops that few targets have in terms of simpler ones."""

from __future__ import annotations

from pymlir.dialects import arith
from pymlir.dialects.arith.constant import can_fill
from pymlir.dialects.arith.floating import format_of
from pymlir.ir import FloatType, Operation, Value, bf16, element_type
from pymlir.rewrite import Pass, Pattern, Rewritten, convert, option, pattern
from pymlir.transforms.arith.narrow_floats import bits_of, cast_patterns, to_float

__all__ = ["ArithExpand", "patterns"]

_SCALE = FloatType("f8E8M0FNU")


@pattern
def expand_unsigned_ceiling(op: arith.CeilDivUI) -> Rewritten:
    if not can_fill(op.type):
        return None
    zero = arith.Constant(0, op.type)
    is_zero, one = arith.CmpI("eq", op.lhs, zero), arith.Constant(1, op.type)
    return arith.Select(
        is_zero, zero, arith.AddI(arith.DivUI(arith.SubI(op.lhs, one), op.rhs), one)
    )


@pattern
def expand_signed_rounding(op: arith.CeilDivSI | arith.FloorDivSI) -> Rewritten:
    """An inexact quotient, rounded towards zero, is one off on one side of zero."""
    if not can_fill(op.type):
        return None
    goes_up = isinstance(op, arith.CeilDivSI)
    quotient, zero = arith.DivSI(op.lhs, op.rhs), arith.Constant(0, op.type)
    is_inexact = arith.CmpI("ne", op.lhs, arith.MulI(quotient, op.rhs))
    signs = [arith.CmpI("slt", each, zero) for each in op.operands]
    is_off = arith.AndI(is_inexact, arith.CmpI("eq" if goes_up else "ne", *signs))
    adjusted = arith.AddI(quotient, arith.Constant(1 if goes_up else -1, op.type))
    return arith.Select(is_off, adjusted, quotient)


@pattern
def expand_integer_extreme(op: arith.MaxSI | arith.MaxUI | arith.MinSI | arith.MinUI) -> Value:
    predicate = op.name[-2] + ("gt" if "max" in op.name else "lt")
    return arith.Select(arith.CmpI(predicate, op.lhs, op.rhs), op.lhs, op.rhs)


@pattern
def expand_float_extreme(
    op: arith.MaximumF | arith.MinimumF | arith.MaxNumF | arith.MinNumF,
) -> Value:
    lhs, rhs, is_max = op.lhs, op.rhs, "max" in op.name
    chosen = arith.Select(arith.CmpF("ugt" if is_max else "ult", lhs, rhs), lhs, rhs)
    if isinstance(op, arith.MaxNumF | arith.MinNumF):
        chosen = arith.Select(arith.CmpF("uno", rhs, rhs), lhs, chosen)
        return arith.Select(arith.CmpF("uno", lhs, lhs), rhs, chosen)
    # Equal operands differ at most in the sign of zero.
    merged = (arith.AndI if is_max else arith.OrI)(bits_of(lhs), bits_of(rhs))
    chosen = arith.Select(arith.CmpF("oeq", lhs, rhs), arith.Bitcast(merged, type=op.type), chosen)
    return arith.Select(arith.CmpF("uno", rhs, rhs), rhs, chosen)


@pattern
def expand_scaling(op: arith.ScalingExtF | arith.ScalingTruncF) -> Value:
    scale = to_float(op.scale, _SCALE)
    if isinstance(op, arith.ScalingExtF):
        wide = element_type(op.type)
        return arith.MulF(to_float(op.input, wide), to_float(scale, wide), op.fastmath or "none")
    scale = to_float(scale, element_type(op.input.type))
    scaled = arith.DivF(op.input, scale, op.fastmath or "none")
    return arith.TruncF(scaled, op.roundingmode, op.fastmath, type=op.type)


@pattern
def expand_directed_rounding(op: arith.TruncF) -> Rewritten:
    """Round to the nearest, and then step to its neighbour if that went the wrong way.

    LLVM's constrained intrinsics only assume a rounding mode: they do not set it.
    """
    mode, exact = op.roundingmode, op.input
    if mode is None or not can_fill(op.type) or not format_of(op.type).fraction_bits:
        return None
    nearest = arith.TruncF(exact, None, op.fastmath, type=op.type)
    if mode == "to_nearest_even":
        return nearest
    bits, back = bits_of(nearest), arith.ExtF(nearest, type=exact.type)
    is_negative = arith.CmpF("olt", exact, arith.Constant(0.0, exact.type))
    outer, inner = (
        arith.Bitcast(arith.AddI(bits, arith.Constant(step, bits.type)), type=op.type)
        for step in (1, -1)
    )
    if mode == "to_nearest_away":
        beyond = arith.SubF(arith.ExtF(outer, type=exact.type), exact)
        return arith.Select(arith.CmpF("oeq", beyond, arith.SubF(exact, back)), outer, nearest)
    is_low, is_high = arith.CmpF("olt", back, exact), arith.CmpF("ogt", back, exact)
    if mode == "upward":
        return arith.Select(is_low, arith.Select(is_negative, inner, outer), nearest)
    if mode == "downward":
        return arith.Select(is_high, arith.Select(is_negative, outer, inner), nearest)
    return arith.Select(arith.Select(is_negative, is_low, is_high), inner, nearest)


def patterns() -> list[Pattern]:
    """Rounding divisions, minima and maxima, and scaled casts."""
    return [
        expand_unsigned_ceiling,
        expand_signed_rounding,
        expand_integer_extreme,
        expand_float_extreme,
        expand_scaling,
    ]


class ArithExpand(Pass, name="arith-expand", thread_safe=True):
    """Expand rounding divisions, minima, maxima and scaled casts into simpler arith ops."""

    include_bf16: bool = option(default=False, help="also expand casts of bf16")
    include_f8e8m0: bool = option(default=False, help="also expand casts of f8E8M0FNU")
    include_f4e2m1: bool = option(default=False, help="also expand casts of f4E2M1FN")

    def run(self, root: Operation) -> None:
        wanted = {
            bf16: self.include_bf16,
            _SCALE: self.include_f8e8m0,
            FloatType("f4E2M1FN"): self.include_f4e2m1,
        }
        narrow = {type for type, is_wanted in wanted.items() if is_wanted}
        convert(root, [*patterns(), *cast_patterns(narrow.__contains__)])
