"""The canonical forms that need new ops, and so are not folds."""

from __future__ import annotations

import math

from pymlir.dialects.arith import float_math
from pymlir.dialects.arith.casts import (
    Bitcast,
    Cast,
    ExtSI,
    ExtUI,
    IndexCast,
    IndexCastUI,
    SIToFP,
    TruncF,
    TruncI,
    UIToFP,
)
from pymlir.dialects.arith.comparison import CmpF, CmpI, Select, inverted_predicate
from pymlir.dialects.arith.constant import Constant, can_fill, uniform_of
from pymlir.dialects.arith.floating import DivF, MulF, NegF, format_of
from pymlir.dialects.arith.integer import (
    AddI,
    AddUIExtended,
    AndI,
    MulI,
    MulSIExtended,
    MulUIExtended,
    OrI,
    ShRSI,
    ShRUI,
    SubI,
    XOrI,
    is_all_ones,
    width_of,
)
from pymlir.dialects.arith.integer_math import RELATIONS
from pymlir.ir import FloatAttr, IntegerType, Value, constant_int, constant_of, i1
from pymlir.ir.integers import signed, unsigned
from pymlir.rewrite.patterns import Rewritten, canonical

_READINGS = {"nsw": signed, "nuw": unsigned}


def _as_offset(op: AddI | SubI) -> tuple[int, Value, int, int] | None:
    """`op` as (s, x, t, c) such that it gives `s*x + t*c`, where c is a constant."""
    lhs, rhs = op._operands
    sign = 1 if type(op) is AddI else -1
    if (number := constant_int(rhs)) is not None:
        return 1, lhs, sign, number
    if sign < 0 and (number := constant_int(lhs)) is not None:
        return -1, rhs, 1, number
    return None


def _shared_flags(op: AddI | SubI | MulI, inner: AddI | SubI | MulI) -> frozenset[str]:
    return frozenset(op.overflow) & frozenset(inner.overflow)


@canonical
def combine_offsets(op: AddI | SubI) -> Rewritten:
    lhs, rhs = op._operands
    if not (rhs.is_constant or lhs.is_constant):
        return None
    outer = _as_offset(op)
    if outer is None or not isinstance(inner := outer[1], (AddI, SubI)):
        return None
    nested = _as_offset(inner)
    if nested is None or nested[1] is inner:
        return None
    sign, x, width = outer[0] * nested[0], nested[1], width_of(op.type)
    first, second = outer[0] * nested[2], outer[2]
    if sign > 0 and first < 0 and second < 0:
        subtracts, first, second = True, 1, 1
    else:
        subtracts = False
    # A promise not to wrap lasts only if the new constant is exact in that reading.
    flags = [
        flag
        for flag in _shared_flags(op, inner)
        for read in [_READINGS[flag]]
        for exact in [first * read(nested[3], width) + second * read(outer[3], width)]
        if read(exact, width) == exact or (sign < 0 and flag == "nuw" and exact < 0)
    ]
    constant, overflow = Constant(first * nested[3] + second * outer[3], op.type), frozenset(flags)
    if sign < 0:
        return SubI(constant, x, overflow)
    return SubI(x, constant, overflow) if subtracts else AddI(x, constant, overflow)


@canonical
def subtract_negated_term(op: AddI) -> Rewritten:
    lhs, rhs = op._operands
    if type(rhs) is MulI and is_all_ones(rhs._operands[1]):
        return SubI(lhs, rhs.lhs)
    return SubI(rhs, lhs.lhs) if type(lhs) is MulI and is_all_ones(lhs._operands[1]) else None


@canonical
def cancel_minuend(op: SubI) -> Rewritten:
    inner, rhs = op._operands
    if type(inner) is SubI and inner.lhs is rhs and can_fill(op.type):
        return SubI(Constant(0, op.type), inner.rhs, _shared_flags(op, inner))
    return None


@canonical
def combine_factors(op: MulI) -> Rewritten:
    inner, rhs = op._operands
    if type(inner) is not MulI or not rhs.is_constant or inner.lhs is inner:
        return None
    first, second, width = constant_int(inner.rhs), constant_int(op.rhs), width_of(op.type)
    if first is None or second is None:
        return None
    flags = _shared_flags(op, inner)
    if signed(first * second, width) != first * second:
        flags -= {"nsw"}
    return MulI(inner.lhs, Constant(first * second, op.type), flags)


@canonical
def drop_unused_half(op: AddUIExtended | MulSIExtended | MulUIExtended) -> Rewritten:
    if op.results[1].has_uses:
        return None
    low = (AddI if isinstance(op, AddUIExtended) else MulI)(op.lhs, op.rhs)
    op.results[0].replace_all_uses_with(low)
    op.erase()
    return True


@canonical
def sign_extend_product_with_one(op: MulSIExtended) -> Rewritten:
    type = op.lhs.type
    if uniform_of(op.rhs) != 1 or width_of(type) == 1:
        return None
    return [op.lhs, ExtSI(CmpI("slt", op.lhs, Constant(0, type)), type=type)]


@canonical
def invert_comparison(op: XOrI) -> Rewritten:
    inner = op._operands[0]
    if type(inner) is CmpI and constant_int(op.rhs) == 1:
        return CmpI(inverted_predicate(inner.predicate), inner.lhs, inner.rhs)
    return None


def _narrow_operands(lhs: Value, rhs: Value) -> tuple[Value, Value] | None:
    """What two values were widened from, if in one way and from one type."""
    if type(lhs) is type(rhs) and isinstance(lhs, (ExtSI, ExtUI)) and isinstance(rhs, Cast):
        return (lhs.input, rhs.input) if lhs.input.type is rhs.input.type else None
    return None


@canonical
def combine_bits_before_widening(op: AndI | OrI | XOrI) -> Rewritten:
    narrow = _narrow_operands(*op._operands)
    if narrow is None:
        return None
    return (ExtSI if isinstance(op.lhs, ExtSI) else ExtUI)(type(op)(*narrow), type=op.type)


@canonical
def compare_before_widening(op: CmpI) -> Rewritten:
    narrow = _narrow_operands(*op._operands)
    return CmpI(op.predicate, *narrow) if narrow and op.predicate in ("eq", "ne") else None


@canonical
def select_on_plain_condition(op: Select) -> Rewritten:
    inner = op.condition
    if type(inner) is XOrI and is_all_ones(inner.rhs):
        return Select(inner.lhs, op.false_value, op.true_value)
    return None


@canonical
def skip_select_on_same_condition(op: Select) -> Rewritten:
    condition, if_true, if_false = op._operands
    if type(if_false) is Select and if_false.condition is condition:
        return Select(condition, if_true, if_false.false_value)
    if type(if_true) is Select and if_true.condition is condition:
        return Select(condition, if_true.true_value, if_false)
    return None


@canonical
def select_of_zero_and_one(op: Select) -> Rewritten:
    numbers = constant_int(op.true_value), constant_int(op.false_value)
    if numbers not in ((0, 1), (1, 0)) or not isinstance(op.type, IntegerType):
        return None
    bit = op.condition if numbers[0] else XOrI(op.condition, Constant(True, i1))
    return bit if op.type is i1 else ExtUI(bit, type=op.type)


@canonical
def shorten_index_cast(op: IndexCast | IndexCastUI) -> Rewritten:
    inner = op.input
    if not isinstance(inner, Cast):
        return None
    if type(inner) is type(op) and inner.input.type is op.type:
        # Through a narrower type, bits are lost.
        return inner.input if width_of(inner.type) >= width_of(op.type) else None
    if type(inner) is (ExtSI if op.is_signed else ExtUI):
        return type(op)(inner.input, type=op.type)
    return None


@canonical
def join_bitcasts(op: Bitcast) -> Rewritten:
    return Bitcast(op.input.input, type=op.type) if isinstance(op.input, Bitcast) else None


@canonical
def widen_with_zeros_once(op: ExtSI) -> Rewritten:
    return ExtUI(op.input.input, type=op.type) if isinstance(op.input, ExtUI) else None


@canonical
def widen_less(op: TruncI) -> Rewritten:
    inner = op.input
    if isinstance(inner, ExtSI | ExtUI) and width_of(inner.input.type) < width_of(op.type):
        return type(inner)(inner.input, type=op.type)
    return None


@canonical
def shift_out_sign_copies(op: TruncI) -> Rewritten:
    inner = op.input
    if type(inner) is ShRSI and uniform_of(inner.rhs) == width_of(inner.type) - width_of(op.type):
        return TruncI(ShRUI(inner.lhs, inner.rhs, inner.exact), type=op.type)
    return None


def _is_exact(cast: SIToFP | UIToFP) -> bool:
    """Whether the float holds every integer that may come in."""
    digits = width_of(cast.input.type) - cast.is_signed
    return digits <= format_of(cast.type).fraction_bits + 1 and digits <= format_of(cast.type).bias


@canonical
def convert_to_narrow_float(op: TruncF) -> Rewritten:
    inner = op.input
    if isinstance(inner, SIToFP | UIToFP) and op.roundingmode is None and _is_exact(inner):
        return type(inner)(inner.input, type=op.type)
    return None


@canonical
def cancel_negations(op: MulF | DivF) -> Rewritten:
    lhs, rhs = op._operands
    if type(lhs) is NegF and type(rhs) is NegF:
        return type(op)(lhs.input, rhs.input, op.fastmath)
    return None


@canonical
def compare_as_integers(op: CmpF) -> Rewritten:
    """An integer that was made a float, against a constant."""
    cast, constant = op.lhs, constant_of(op.rhs)
    if not isinstance(cast, SIToFP | UIToFP) or not isinstance(constant, FloatAttr):
        return None
    format, width, relation = constant.type.format, width_of(cast.input.type), op.predicate[1:]
    if format.is_nan(constant.bits) or op.predicate in ("true", "false") or not width:
        return None
    number = float_math.exact(constant.bits, format)
    if op.predicate in ("ord", "uno"):
        return Constant(op.predicate == "ord", i1)
    low, high = (-(1 << width - 1), (1 << width - 1) - 1) if cast.is_signed else (0, 2**width - 1)
    ends = [float_math.nearest(end, format) for end in (low, high)]
    if not all(map(format.is_finite, ends)) or ends[1] == format.largest:
        return None
    rounded = [float_math.exact(end, format) for end in ends]
    if not rounded[0] <= number <= rounded[1]:
        return Constant(RELATIONS[relation](0, number), i1)
    if not _is_exact(cast) and abs(number) >= 2 << format.fraction_bits:
        return None
    whole = math.trunc(number)
    if whole != number:
        if relation in ("eq", "ne"):
            return Constant(relation == "ne", i1)
        relation = {"l": ("lt", "le"), "g": ("ge", "gt")}[relation[0]][number > 0]
    prefix = "" if relation in ("eq", "ne") else "s" if cast.is_signed else "u"
    return CmpI(prefix + relation, cast.input, Constant(whole, cast.input.type))
