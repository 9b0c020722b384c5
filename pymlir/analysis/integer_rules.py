"""What each integer function makes of forms, exactly, with wrap-around in the type's width."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import Any

from pymlir.analysis.forms import HUGE, Atom, Form
from pymlir.ir import IndexType, IntegerType, Type, Value

WORD = 64


def width_of(type: Type) -> int:
    """The bits of an integer that the analysis follows; 0 for any other type."""
    is_integer = isinstance(type, IntegerType | IndexType)
    return type.width if is_integer and type.width <= WORD else 0  # type: ignore[attr-defined]


def exact(form: Form, type: Type) -> Form:
    """A value's form as the signed number that the value is."""
    return form.wrapped(WORD) if width_of(type) == WORD else form


def opaque(value: Value, low: int | None = None, high: int | None = None, divisor: int = 1) -> Form:
    """A form that says only this much of a value."""
    half = 1 << (width_of(value.type) or WORD) - 1
    low = -half if low is None else max(low, -half)
    high = half - 1 if high is None else min(high, half - 1)
    if low > high:  # The value is poison.
        low, high = -half, half - 1
    whole = Form.of(Atom("value", low, high, value))
    if divisor <= 1 or not whole.terms or -(-low // divisor) > high // divisor:
        return whole
    part = Atom("/", -(-low // divisor), high // divisor, parts=(whole, Form(divisor)))
    return Form.of(part) * divisor


def apply_rule(op: Any, operands: Sequence[Form]) -> Form | None:
    """The result of an `IntegerFunction`."""
    name, result = op.integer_function, op.results[0]
    width, source = width_of(result.type), width_of(op.operands[-1].type)
    if not source:
        return None
    if (found := _ring_function(name, operands, source)) is not None:
        if width == WORD:
            return found if found.is_within(-HUGE, HUGE) else found.reduced(WORD)
        is_exact = len(operands) == 2 or name == "trunci" and found.is_within(-HUGE, HUGE)
        never_wraps = is_exact and "nsw" in (getattr(op, "overflow", None) or ())
        return found if never_wraps else found.wrapped(width)
    forms = [exact(*pair) for pair in zip(operands, op.operand_types, strict=True)]
    if name == "select":
        condition, a, b = forms
        if not condition.terms or a == b:
            return operands[1 if condition.constant else 2]
        return opaque(result, min(a.low, b.low), max(a.high, b.high), gcd(a.divisor, b.divisor))
    if name == "cmpi":
        holds = compare(op.predicate, forms[0], forms[1], source)
        return None if holds is None else Form(-holds)
    return _of_two(name, result, forms[0], forms[1], width) if len(forms) == 2 else None


def _ring_function(name: str, operands: Sequence[Form], width: int) -> Form | None:
    """Those whose low bits follow from their operands' low bits, before any wrapping."""
    a, b = operands[0], operands[-1]
    match name:
        case "addi":
            return a + b
        case "subi":
            return a - b
        case "muli":
            return a * b
        case "shli" if not b.terms and 0 <= b.constant < width:
            return a * (1 << b.constant)
        case "extsi" | "trunci" | "index_cast":
            return a
        case "extui" | "index_castui":
            return a if width == WORD else a.wrapped(width, is_signed=False)
    return None


def compare(predicate: str, a: Form, b: Form, width: int) -> bool | None:
    """Whether `arith.cmpi`'s predicate holds of two exact forms, if that can be told."""
    if predicate[0] == "u":
        a, b = [each.wrapped(width, is_signed=False) for each in (a, b)]
    gap = b - a if predicate[-2:] in ("lt", "le") else a - b
    if predicate in ("eq", "ne"):
        is_equal = True if gap == Form() else False if gap.low > 0 or gap.high < 0 else None
        return None if is_equal is None else is_equal == (predicate == "eq")
    least = predicate.endswith("t")
    return True if gap.low >= least else False if gap.high < least else None


def _of_two(name: str, result: Value, a: Form, b: Form, width: int) -> Form | None:
    if name in ("minsi", "maxsi"):
        return _extreme(name, result, a, b)
    if name == "andi" and not (a.terms and b.terms):
        return _masked(result, *((b, a.constant) if b.terms else (a, b.constant)), width)
    number = None if b.terms else b.constant
    if name == "remui" and number is not None and number > 0 and number.bit_count() == 1:
        return _masked(result, a, number - 1, width)
    if name.endswith("ui"):
        a, b = [each.wrapped(width, is_signed=False) for each in (a, b)]
    elif name == "andi" and max(a.low, b.low) >= 0:
        return opaque(result, 0, min([each.high for each in (a, b) if each.low >= 0]))
    if min(a.low, b.low) < 0:
        is_bounded = name == "remsi" and b.low > 0
        return opaque(result, 1 - b.high, b.high - 1) if is_bounded else None
    found = _of_naturals(name, result, a, b, width)
    return found and found.wrapped(width)


def _extreme(name: str, result: Value, a: Form, b: Form) -> Form:
    gap, pick = a - b, min if name.startswith("min") else max
    if gap.low >= 0 or gap.high <= 0:
        return b if (gap.low >= 0) == (pick is min) else a
    return opaque(result, pick(a.low, b.low), pick(a.high, b.high), gcd(a.divisor, b.divisor))


def _masked(result: Value, a: Form, mask: int, width: int) -> Form:
    if mask >= 0 and mask & (mask + 1) == 0:
        is_natural = a.is_within(0, HUGE)
        return a % (mask + 1) if is_natural else a.wrapped(mask.bit_length(), is_signed=False)
    lowest = mask & -mask
    if mask == -lowest and a.is_within(0, HUGE):
        return a // lowest * lowest
    return opaque(result, 0, mask, lowest) if mask >= 0 else opaque(result, divisor=lowest)


def _of_naturals(name: str, result: Value, a: Form, b: Form, width: int) -> Form | None:
    """For operands that are not negative, though they may be past the signed range."""

    def up_to(high: int) -> Form | None:
        return opaque(result, 0, high) if high < 1 << width - 1 else None

    number = None if b.terms else b.constant
    is_small = a.high < HUGE
    match name:
        case "divui" | "divsi" | "floordivsi":
            return a // number if number and is_small else up_to(a.high // max(b.low, 1))
        case "ceildivui" | "ceildivsi":
            return (a + (number - 1)) // number if number and is_small else up_to(a.high)
        case "remui" | "remsi":
            return a % number if number and is_small else up_to(min(a.high, max(b.high - 1, 0)))
        case "shrui" | "shrsi" if number is not None and number < width:
            return a // (1 << number) if is_small else up_to(a.high >> number)
        case "xori" if max(a.high, b.high) < HUGE:
            return a ^ b
        case "ori":
            if any(x.high < (y.divisor & -y.divisor) for x, y in ((a, b), (b, a))):
                return a + b
            return up_to((1 << max(a.high, b.high).bit_length()) - 1)
        case "minui" | "maxui":
            fits = (min if name == "minui" else max)(a.high, b.high) < 1 << width - 1
            return _extreme(name, result, a, b) if fits else None
    return None
