"""`convert_*`, with saturation and rounding modes, and `as_*`."""

from __future__ import annotations

import re
from functools import partial

from pymlir.dialects import arith, math
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.c_types import BOOL, FLOAT, HALF, NAMED_TYPES, Numeric
from pymlir.frontend.opencl.numbers import Number, convert, known, reinterpret
from pymlir.frontend.opencl.operators import binary, blend, mask_of
from pymlir.frontend.opencl.pointers import Pointer
from pymlir.ir import MLIRError

_CONVERSION = re.compile(r"convert_([a-z]+\d*)(_sat)?(?:_(rt[ezpn]))?")
_TO_INTEGRAL = {"rte": math.RoundEven, "rtp": math.Ceil, "rtn": math.Floor}


def _saturated_from_float(number: Number, type: Numeric) -> Number:
    if number.type.scalar == HALF:  # Its range ends before that of an int.
        number = convert(number, FLOAT.with_lanes(type.lanes))
    (low, high), source = type.limits, number.type
    result = blend(
        mask_of("<=", number, known(low, source)), known(low, type), convert(number, type)
    )
    result = blend(mask_of(">=", number, known(high + 1, source)), known(high, type), result)
    return blend(mask_of("!=", number, number), known(0, type), result)


def _saturated_from_integer(number: Number, type: Numeric) -> Number:
    for symbol, limit in zip("<>", type.limits, strict=True):
        if number.type.limits[0] <= limit <= number.type.limits[1]:
            bound = known(limit, number.type)
            number = blend(mask_of(symbol, number, bound), bound, number)
    return convert(number, type)


def saturated(number: Number, type: Numeric) -> Number:
    """Convert to an integer type, with its nearest limit for what it cannot hold."""
    convert_one = _saturated_from_float if number.type.is_float else _saturated_from_integer
    return convert_one(number, type)


def rounded_to_float(number: Number, type: Numeric, mode: str | None) -> Number:
    """Convert to the nearest float, then step to its neighbour if that passed the exact value."""
    nearest, source = convert(number, type), number.type
    if mode in (None, "rte") or source.bits < type.bits or source == type:
        return nearest
    if source.is_float:
        back = convert(nearest, source)
        is_above, is_below = mask_of(">", back, number), mask_of("<", back, number)
    else:
        back = _saturated_from_float(nearest, source)
        wide = convert(nearest, FLOAT.with_lanes(type.lanes)) if type.bits == 16 else nearest
        low, high = (known(limit, wide.type) for limit in (source.limits[0], source.limits[1] + 1))
        is_above = arith.OrI(mask_of(">", back, number), mask_of(">=", wide, high))
        is_below = arith.OrI(mask_of("<", back, number), mask_of("<", wide, low))
    bits = reinterpret(nearest, type.with_kind("s"))
    zero, one, minus_one = (known(each, bits.type) for each in (0, 1, -1))
    is_negative = mask_of("<", bits, zero)
    down = blend(is_above, blend(is_negative, one, minus_one), zero)
    up = blend(is_below, blend(is_negative, minus_one, one), zero)
    step = down if mode == "rtn" else up if mode == "rtp" else blend(is_negative, up, down)
    return reinterpret(convert(binary("+", bits, step), bits.type), type)


def _convert(type: Numeric, saturates: bool, mode: str | None, call: Call) -> Number:
    call.expect(1)
    number = call.number(0)
    if number.type.lanes != type.lanes:
        raise call.mismatch()
    if type.is_float:
        return rounded_to_float(number, type, mode)
    if number.type.is_float and mode in _TO_INTEGRAL:
        number = Number(number.type, _TO_INTEGRAL[mode](number.emit()))
    return saturated(number, type) if saturates and number.type != BOOL else convert(number, type)


def _reinterpret(type: Numeric, call: Call) -> Number:
    call.expect(1)
    operand = call.arguments[0]
    number = call.memory.as_integer(operand) if isinstance(operand, Pointer) else call.number(0)
    if number.type.size != type.size or number.type == BOOL:
        raise MLIRError(f"'{call.name}' takes {type.size} bytes, not a '{number.type}'")
    return reinterpret(number, type)


def find(name: str) -> Builtin | None:
    if name.startswith("as_") and (type := NAMED_TYPES.get(name[3:], BOOL)) != BOOL:
        return partial(_reinterpret, type)
    match = _CONVERSION.fullmatch(name)
    if match and (type := NAMED_TYPES.get(match[1], BOOL)) != BOOL:
        if not (match[2] and type.is_float):
            return partial(_convert, type, bool(match[2]), match[3])
    return None
