"""Integer arithmetic at a given width.

Each function reads the low `width` bits of its operands, and gives a number whose low `width` bits
are the result; or None where the op is undefined or gives poison.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from pymlir.ir.integers import signed, unsigned

Binary = Callable[[int, int, int], int | None]
_Reading = Callable[[int, int], int]


def _wrapping(function: Callable[[int, int], int]) -> Binary:
    return lambda a, b, width: function(a, b)


def _reading(read: _Reading, function: Callable[[int, int], int]) -> Binary:
    return lambda a, b, width: function(read(a, width), read(b, width))


def _dividing(read: _Reading, function: Callable[[int, int], int]) -> Binary:
    def divide(a: int, b: int, width: int) -> int | None:
        a, b = read(a, width), read(b, width)
        answer = function(a, b) if b else None
        return answer if answer is not None and read(answer, width) == answer else None

    return divide


def _shifting(read: _Reading, function: Callable[[int, int], int]) -> Binary:
    def shift(a: int, b: int, width: int) -> int | None:
        places = unsigned(b, width)
        return function(read(a, width), places) if places < width else None

    return shift


def _ceiling(a: int, b: int) -> int:
    return -(-a // b)


def _truncated(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else _ceiling(a, b)


add, subtract, multiply = map(_wrapping, (operator.add, operator.sub, operator.mul))
bit_and, bit_or, bit_xor = map(_wrapping, (operator.and_, operator.or_, operator.xor))
max_signed, max_unsigned = _reading(signed, max), _reading(unsigned, max)
min_signed, min_unsigned = _reading(signed, min), _reading(unsigned, min)
divide_signed = _dividing(signed, _truncated)
divide_unsigned = _dividing(unsigned, operator.floordiv)
ceil_divide_signed = _dividing(signed, _ceiling)
ceil_divide_unsigned = _dividing(unsigned, _ceiling)
floor_divide_signed = _dividing(signed, operator.floordiv)
remainder_signed = _dividing(signed, lambda a, b: a - b * _truncated(a, b))
remainder_unsigned = _dividing(unsigned, operator.mod)
shift_left = _shifting(unsigned, operator.lshift)
shift_right_signed = _shifting(signed, operator.rshift)
shift_right_unsigned = _shifting(unsigned, operator.rshift)

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
"""By the last two letters of a predicate."""


def compare(predicate: str, a: int, b: int, width: int) -> bool:
    read = signed if predicate[0] == "s" else unsigned
    return RELATIONS[predicate[-2:]](read(a, width), read(b, width))
