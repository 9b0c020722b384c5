"""The values and types of numbers, characters and strings as written."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction

from pymlir.frontend.opencl.c_types import DOUBLE, FLOAT, HALF, INT, LONG, UINT, ULONG, Numeric
from pymlir.ir import FloatType, MLIRError

_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]{0,40})(u?l{0,2}|l{1,2}u)")
_FLOAT = re.compile(
    r"""( 0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)p[-+]?[0-9]+
        | (?:[0-9]+\.[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)? | [0-9]+e[-+]?[0-9]+ ) ([fhl]?)""",
    re.VERBOSE,
)
_ESCAPE = re.compile(
    rb"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(.))", re.DOTALL
)
_ESCAPED = dict(zip(b"abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))


def number_literal(text: str, plain_float: Numeric) -> tuple[Numeric, float]:
    """`plain_float` is the type of a floating literal without a suffix."""
    if match := _INTEGER.fullmatch(text.lower()):
        digits, suffix = match.groups()
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
        for type in (INT, UINT, LONG, ULONG):
            fits_suffix = type.bits == 64 or "l" not in suffix
            if type.kind == "s":
                fits_suffix &= "u" not in suffix
            elif type == UINT:
                fits_suffix &= "u" in suffix or digits[0] == "0"
            if fits_suffix and value <= type.limits[1]:
                return type, value
        raise MLIRError("the integer is too large for any type")
    if match := _FLOAT.fullmatch(text.lower()):
        digits, suffix = match.groups()
        type = {"f": FLOAT, "h": HALF, "l": DOUBLE, "": plain_float}[suffix]
        return type, _nearest(digits, type)
    raise MLIRError(f"invalid number '{text}'")


def _nearest(digits: str, type: Numeric) -> float:
    """A literal's value, rounded once. By way of a double it would round twice."""
    try:
        double = float.fromhex(digits) if "x" in digits else float(digits)
    except OverflowError:
        return math.inf
    if type == DOUBLE or double in (0, math.inf):
        return double
    if "x" in digits:
        whole, _, rest = digits[2:].partition(".")
        fraction, _, power = (rest or whole).partition("p")
        numerator = int(whole + fraction if rest else fraction, 16)
        exact = numerator * Fraction(2) ** (int(power) - 4 * len(fraction) * bool(rest))
    else:
        exact = Fraction(Decimal(digits))
    assert isinstance(type.mlir, FloatType)
    format = type.mlir.format
    return format.decode(format.round(False, *exact.as_integer_ratio()))


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[4]:
        return bytes([_ESCAPED.get(match[4][0], match[4][0])])
    if match[3]:
        if (point := int(match[3][1:], 16)) > 0x10FFFF or 0xD800 <= point < 0xE000:
            raise MLIRError("the escape sequence is no character")
        return chr(point).encode()
    code = int(match[1], 16) if match[1] else int(match[2], 8)
    if code > 255:
        raise MLIRError("the escape sequence is out of range")
    return bytes([code])


def quoted_literal(text: str) -> bytes:
    """The bytes of a character literal, or of adjacent string literals."""
    pieces = re.findall(r'"((?:[^"\\]|\\.)*)"', text) if text[0] == '"' else [text[1:-1]]
    return b"".join(_ESCAPE.sub(_unescape, p.encode("utf-8", "surrogateescape")) for p in pieces)


def character_literal(text: str) -> int:
    """A `char` is signed. Of several characters, the last four make an `int`."""
    characters = quoted_literal(text)[-4:]
    return int.from_bytes(characters, signed=len(characters) in (1, 4))
