"""`dot`, of floats, and of the integers of cl_khr_integer_dot_product."""

from __future__ import annotations

from functools import partial

from pymlir.frontend.opencl.builtins import elementwise, vectors
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.c_types import INT, UINT, Numeric
from pymlir.frontend.opencl.numbers import Number, assemble, convert, known
from pymlir.frontend.opencl.operators import binary


def _accumulated(call: Call, left: Number, right: Number) -> Number:
    """The sum of the products of four bytes; with a third argument, its saturated sum with that."""
    type = INT if "s" in left.type.kind + right.type.kind else UINT
    total = vectors.dot(convert(left, type.with_lanes(4)), convert(right, type.with_lanes(4)))
    if "acc_sat" not in call.name:
        return total
    return elementwise.apply(call, "add_sat", total, call.number(2, type))


def _of_vectors(call: Call) -> Number:
    call.expect(2 + ("acc_sat" in call.name))
    left, right = call.number(0), call.number(1)
    if all((each.type.bits, each.type.lanes) == (8, 4) for each in (left, right)):
        return _accumulated(call, left, right)
    if call.name != "dot":
        raise call.mismatch()
    return vectors.dot(*vectors.points(call, 2))


def _bytes(word: Number, kind: str) -> Number:
    shifted = [binary(">>", word, known(8 * position, UINT)) for position in range(4)]
    return assemble([convert(each, Numeric(kind, 8)) for each in shifted])


def _of_words(kinds: str, call: Call) -> Number:
    call.expect(2 + ("acc_sat" in call.name))
    return _accumulated(call, *[_bytes(call.number(at, UINT), k) for at, k in enumerate(kinds)])


BUILTINS: dict[str, Builtin] = {"dot": _of_vectors, "dot_acc_sat": _of_vectors} | {
    f"{name}_4x8packed_{kinds}_{'u' * (kinds == 'uu')}int": partial(_of_words, kinds)
    for name in ("dot", "dot_acc_sat")
    for kinds in ("uu", "ss", "us", "su")
}
