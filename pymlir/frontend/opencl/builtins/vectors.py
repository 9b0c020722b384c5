"""Built-ins that look across lanes or mix types: geometry, selection and shuffles."""

from __future__ import annotations

import math as python_math
from functools import partial, reduce

from pymlir.dialects import arith, math, vector
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.c_types import INT, Numeric
from pymlir.frontend.opencl.numbers import (
    Number,
    assemble,
    convert,
    known,
    lanes,
    reinterpret,
    swizzle,
    truth,
)
from pymlir.frontend.opencl.operators import binary, blend, mask_of, select_by_sign


def points(call: Call, count: int) -> list[Number]:
    call.expect(count)
    type = call.shared_type(range(count), "f")
    return [call.number(position, type) for position in range(count)]


def dot(left: Number, right: Number) -> Number:
    return reduce(partial(binary, "+"), lanes(binary("*", left, right)))


def _cross(call: Call) -> Number:
    left, right = points(call, 2)
    if left.type.lanes not in (3, 4):
        raise call.mismatch()
    ahead, behind = (1, 2, 0), (2, 0, 1)
    first = binary("*", swizzle(left, ahead), swizzle(right, behind))
    product = binary("-", first, binary("*", swizzle(left, behind), swizzle(right, ahead)))
    return assemble([*lanes(product), known(0, left.type.scalar)][: left.type.lanes])


def _fast_length(point: Number) -> Number:
    return Number(point.type.scalar, math.Sqrt(dot(point, point).emit()))


def _largest(point: Number) -> Number:
    sizes = lanes(Number(point.type, math.AbsF(point.emit())))
    return Number(point.type.scalar, reduce(arith.MaximumF, [each.emit() for each in sizes]))


def _scale(point: Number) -> Number:
    """A power of two that keeps the squares of a point's lanes in range."""
    type, largest = point.type.scalar, _largest(point)
    limit, factor = {16: (5, 10), 32: (60, 90), 64: (500, 600)}[type.bits]
    is_large = mask_of(">", largest, known(2.0**limit, type))
    is_small = mask_of("<", largest, known(2.0**-limit, type))
    raised = blend(is_small, known(2.0**factor, type), known(1, type))
    return blend(is_large, known(2.0**-factor, type), raised)


def _length(call: Call) -> Number:
    is_distance = call.name.endswith("distance")
    point = binary("-", *points(call, 2)) if is_distance else points(call, 1)[0]
    if call.name.startswith("fast_"):
        return _fast_length(point)
    scale = _scale(point)
    return binary("/", _fast_length(binary("*", point, scale)), scale)


def _normalize(call: Call) -> Number:
    (point,) = points(call, 1)
    type = point.type
    if not call.name.startswith("fast_"):
        # With an infinite lane, the infinite ones count as 1 and the others as 0.
        is_infinite = mask_of("==", _largest(point), known(python_math.inf, type.scalar))
        size = blend(math.IsInf(point.emit()), known(1, type), known(0, type))
        point = blend(is_infinite, Number(type, math.CopySign(size.data, point.emit())), point)
        point = binary("*", point, _scale(point))
    length = _fast_length(point)
    return blend(mask_of("==", length, known(0, length.type)), point, binary("/", point, length))


def _any_or_all(call: Call) -> Number:
    call.expect(1)
    number = call.number(0, call.shared_type([0], "s"))
    signs = reduce(partial(binary, "|" if call.name == "any" else "&"), lanes(number))
    return binary("<", signs, known(0, INT))


def _select(call: Call) -> Number:
    call.expect(3)
    type, test = call.shared_type([0, 1], "suf"), call.number(2)
    other, chosen = call.number(0, type), call.number(1, type)
    if test.type.is_float or test.type.lanes != type.lanes:
        raise call.mismatch()
    if type.is_vector:
        return select_by_sign(test, chosen, other)
    return blend(truth(test).emit(), chosen, other)


def _bitselect(call: Call) -> Number:
    call.expect(3)
    type = call.shared_type(range(3), "suf")
    bits = type.with_kind("u")
    other, chosen, mask = (reinterpret(call.number(at, type), bits) for at in range(3))
    mixed = binary("^", other, binary("&", binary("^", other, chosen), mask))
    return reinterpret(convert(mixed, bits), type)


def _upsample(call: Call) -> Number:
    call.expect(2)
    type = call.shared_type([0], "su")
    if type.bits == 64:
        raise call.mismatch()
    wide = Numeric(type.kind, 2 * type.bits, type.lanes)
    high, low = convert(call.number(0, type), wide), call.number(1, type.with_kind("u"))
    shifted = binary("<<", high, known(type.bits, wide))
    return convert(binary("|", shifted, convert(low, wide)), wide)


def _nan(call: Call) -> Number:
    call.expect(1)
    type = call.shared_type([0], "su")
    if type.bits == 8:
        raise call.mismatch()
    return known(python_math.nan, type.with_kind("f"))


def _shuffle(call: Call) -> Number:
    count = 2 if call.name == "shuffle2" else 1
    call.expect(count + 1)
    type, mask = call.shared_type(range(count), "suf"), call.number(count)
    if {type.lanes, mask.type.lanes} & {1, 3} or mask.type.scalar != type.scalar.with_kind("u"):
        raise call.mismatch()
    first, last = call.number(0, type).emit(), call.number(count - 1, type).emit()
    positions = lanes(binary("&", mask, known(count * type.lanes - 1, mask.type)))
    if mask.is_known:
        shuffled = vector.Shuffle(first, last, [each.data for each in positions])
        return Number(type.with_lanes(mask.type.lanes), shuffled)
    joined = vector.Shuffle(first, last, range(count * type.lanes))
    return assemble(
        [Number(type.scalar, vector.Extract.at(joined, p.as_index())) for p in positions]
    )


BUILTINS: dict[str, Builtin] = {
    "cross": _cross,
    **dict.fromkeys(("length", "fast_length", "distance", "fast_distance"), _length),
    **dict.fromkeys(("normalize", "fast_normalize"), _normalize),
    **dict.fromkeys(("any", "all"), _any_or_all),
    **dict.fromkeys(("shuffle", "shuffle2"), _shuffle),
    "select": _select,
    "bitselect": _bitselect,
    "upsample": _upsample,
    "nan": _nan,
}
