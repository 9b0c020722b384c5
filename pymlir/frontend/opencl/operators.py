"""C's operators on numbers. Known operands give a known result."""

from __future__ import annotations

import math
import operator
from typing import Any

from pymlir.dialects import arith
from pymlir.frontend.opencl.c_types import INT, Numeric, common_type, promoted, truth_type
from pymlir.frontend.opencl.numbers import Number, convert, known, negation, truth
from pymlir.ir import MLIRError, Value


def _divide(left: Any, right: Any) -> float:
    if isinstance(left, int):
        return int(abs(left) // abs(right or 1) * (-1 if (left < 0) != (right < 0) else 1))
    if right != 0:
        return float(left / right)
    return math.nan if left == 0 else float(left * math.copysign(math.inf, right))


# By operator: the function on constants, then the op for signed, unsigned and float operands.
_ARITHMETIC: dict[str, tuple[Any, ...]] = {
    "+": (operator.add, arith.AddI, arith.AddI, arith.AddF),
    "-": (operator.sub, arith.SubI, arith.SubI, arith.SubF),
    "*": (operator.mul, arith.MulI, arith.MulI, arith.MulF),
    "/": (_divide, arith.DivSI, arith.DivUI, arith.DivF),
    "%": (lambda a, b: a - _divide(a, b) * (b or 1), arith.RemSI, arith.RemUI, None),
    "&": (operator.and_, arith.AndI, arith.AndI, None),
    "|": (operator.or_, arith.OrI, arith.OrI, None),
    "^": (operator.xor, arith.XOrI, arith.XOrI, None),
    "<<": (operator.lshift, arith.ShLI, arith.ShLI, None),
    ">>": (operator.rshift, arith.ShRSI, arith.ShRUI, None),
}
COMPARISONS: dict[str, tuple[Any, ...]] = {
    "==": (operator.eq, "eq", "eq", "oeq"),
    "!=": (operator.ne, "ne", "ne", "une"),
    "<": (operator.lt, "slt", "ult", "olt"),
    "<=": (operator.le, "sle", "ule", "ole"),
    ">": (operator.gt, "sgt", "ugt", "ogt"),
    ">=": (operator.ge, "sge", "uge", "oge"),
}
_COLUMN = {"s": 1, "u": 2, "f": 3}


def from_mask(mask: Value, compared: Numeric) -> Number:
    """i1s as the outcome of a comparison: true is 1, or -1 in a vector."""
    type = truth_type(compared)
    return Number(type, arith.ExtSI(mask, type=type.mlir) if type.is_vector else mask)


def mask_of(symbol: str, left: Number, right: Number) -> Value:
    """The i1s of a comparison of two values of one type."""
    compare = arith.CmpF if left.type.is_float else arith.CmpI
    return compare(COMPARISONS[symbol][_COLUMN[left.type.kind]], left.emit(), right.emit())


def blend(mask: Value, chosen: Number, other: Number) -> Number:
    return Number(chosen.type, arith.Select(mask, chosen.emit(), other.emit()))


def select_by_sign(signs: Number, negative: Number, other: Number) -> Number:
    """Lanes of two vectors, chosen by the top bit of those of a third."""
    type = signs.type
    if type.is_float or (type.bits, type.lanes) != (negative.type.bits, negative.type.lanes):
        raise MLIRError(f"a condition of type '{type}' cannot select from '{negative.type}'")
    signed = type.with_kind("s")
    return blend(mask_of("<", convert(signs, signed), known(0, signed)), negative, other)


def _safe_divisor(dividend: Number, divisor: Number) -> Number:
    """1 in place of a divisor that would trap: OpenCL leaves the quotient open, but has no trap."""
    type = divisor.type
    if divisor.is_known and not {0, -1} & set(divisor.known_lanes):
        return divisor
    traps = mask_of("==", divisor, known(0, type))
    if type.kind == "s":
        least = mask_of("==", dividend, known(type.limits[0], type))
        traps = arith.OrI(traps, arith.AndI(least, mask_of("==", divisor, known(-1, type))))
    return blend(traps, known(1, type), divisor)


def _compare(symbol: str, left: Number, right: Number) -> Number:
    if not (left.is_known and right.is_known):
        return from_mask(mask_of(symbol, left, right), left.type)
    true = -1 if left.type.is_vector else 1
    outcomes = map(COMPARISONS[symbol][0], left.known_lanes, right.known_lanes)
    return known([true * outcome for outcome in outcomes], truth_type(left.type))


def let_fuse(product: object) -> None:
    """Allow a float product, just built, to round only once with the sum that will take it."""
    if isinstance(product, Number) and isinstance(product.data, arith.MulF):
        product.data.fastmath = "contract"


def _may_fuse(term: Number) -> bool:
    return isinstance(term.data, arith.MulF) and "contract" in term.data.fastmath


def binary(symbol: str, left: Number, right: Number) -> Number:
    """Any binary operator. `&&` and `||` are those of vectors, which evaluate both sides."""
    invalid = symbol in _ARITHMETIC and _ARITHMETIC[symbol][3] is None
    if invalid and (left.type.is_float or right.type.is_float):
        raise MLIRError(f"invalid operands to '{symbol}': '{left.type}' and '{right.type}'")
    if symbol in ("<<", ">>"):
        type = promoted(left.type)
        if right.type.lanes not in (1, type.lanes):
            raise MLIRError(f"invalid operands to '{symbol}': '{left.type}' and '{right.type}'")
        right = binary("&", convert(right, type), known(type.bits - 1, type))
    else:
        type = common_type(left.type, right.type)
    left, right = convert(left, type), convert(right, type)
    if symbol in COMPARISONS:
        return _compare(symbol, left, right)
    if symbol in ("&&", "||"):
        return binary(symbol[0], *[_compare("!=", each, known(0, type)) for each in (left, right)])
    row = _ARITHMETIC[symbol]
    if left.is_known and right.is_known:
        return known(list(map(row[0], left.known_lanes, right.known_lanes)), type)
    if symbol in "/%" and not type.is_float:
        right = _safe_divisor(left, right)
    never_wraps = symbol in "+-*" and type.kind == "s" and not type.is_vector
    flags = {"overflow": "nsw"} if never_wraps else {}
    if symbol in "+-" and any(map(_may_fuse, (left, right))):
        flags["fastmath"] = "contract"
    return Number(type, row[_COLUMN[type.kind]](left.emit(), right.emit(), **flags))


def unary(symbol: str, operand: Number) -> Number:
    """`+`, `-`, `~` or `!`."""
    type = promoted(operand.type)
    if symbol == "!":
        if type.is_vector:
            return binary("==", operand, known(0, type))
        return convert(negation(truth(operand)), INT)
    operand = convert(operand, type)
    if symbol == "~":
        if type.is_float:
            raise MLIRError(f"invalid operand to '~': '{type}'")
        return binary("^", operand, known(-1, type))
    if symbol == "+":
        return operand
    if operand.is_known:
        return known([-lane for lane in operand.known_lanes], type)
    if type.is_float:
        return Number(type, arith.NegF(operand.data))
    return binary("-", known(0, type), operand)
