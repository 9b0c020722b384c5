"""Functions whose results have 16 bits, in a few of a GPU's instructions.

Each is within one unit in the last place. The vendors' functions, which are good to 24 bits, take
longer than the matmul that they follow.
"""

from __future__ import annotations

from collections.abc import Callable
from math import e, log2, pi, sqrt
from typing import Any

from pymlir.dialects import arith, math
from pymlir.ir import UNIT, Operation, Value, before, bf16, element_type, f16, f32
from pymlir.ods import Elementwise
from pymlir.rewrite import Pass, option
from pymlir.transforms.arith.approximations import like, polynomial, where
from pymlir.transforms.arith.narrow_floats import to_float

__all__ = ["GpuNarrowMath"]

ENDS_NARROW = "pymlir.ends_narrow"
"""On an f32 op whose result is only ever kept in 16 bits."""
_LONGEST_CHAIN = 16
_QUICK: Any = frozenset(["afn", "arcp"])
# Minimax fits of log(erfc(x)) / x: for erf up to 3.5, and for erfc up to 9.7.
_FOR_ERF = -1.1281646, -0.63880381, -0.09678225, 0.014104003
_FOR_ERFC = (
    -1.1276353, -0.63865066, -0.10221819, 0.02173358, -0.0031947879, 0.00030006252, -1.6005285e-05,
    3.6618017e-07,
)  # fmt: skip


def _power(x: Value, series: tuple[float, ...], is_wide: bool = False) -> Value:
    """exp(x series(x)). The instruction gives no denormals, which a result that `is_wide` needs."""
    scale = log2(e) / (1 + is_wide)
    found = math.Exp2(arith.MulF(x, polynomial(x, [scale * each for each in series])), _QUICK)
    return arith.MulF(found, found) if is_wide else found


def _exp(x: Value, is_wide: bool) -> Value:
    return _power(x, (1,), is_wide)


def _odd(x: Value, first: float, third: float, otherwise: Value) -> Value:
    """Two terms of its series near 0, where `otherwise`, a value for |x|, would cancel."""
    small = arith.MulF(x, polynomial(arith.MulF(x, x), (first, third)))
    return where("olt", math.AbsF(x), 0.125, small, math.CopySign(otherwise, x))


def _tanh(x: Value, is_wide: bool) -> Value:
    share = arith.DivF(like(x, 1), arith.AddF(_power(math.AbsF(x), (2,)), like(x, 1)), _QUICK)
    return _odd(x, 1, -1 / 3, math.Fma(share, like(x, -2), like(x, 1)))


def _own_tanh(x: Value, is_wide: bool) -> Value:
    (found := math.Tanh(x)).set_attribute(ENDS_NARROW, UNIT)
    return found


def _erf(x: Value, is_wide: bool) -> Value:
    tail = _power(arith.MinimumF(math.AbsF(x), like(x, 3.5)), _FOR_ERF)
    return _odd(x, 2 / sqrt(pi), -2 / 3 / sqrt(pi), arith.SubF(like(x, 1), tail))


def _erfc(x: Value, is_wide: bool) -> Value:
    tail = _power(arith.MinimumF(math.AbsF(x), like(x, 9.7)), _FOR_ERFC, is_wide)
    return where("olt", x, 0, arith.SubF(like(x, 2), tail), tail)


_FUNCTIONS: dict[str, Callable[[Value, bool], Value]] = {
    "math.exp": _exp,
    "math.tanh": _tanh,
    "math.erf": _erf,
    "math.erfc": _erfc,
}


def _ends_narrow(op: Operation) -> bool:
    """Whether what is computed from its result, element by element, is all cut to 16 bits."""
    reached = [op]
    for each in reached:
        if isinstance(each, arith.TruncF) and element_type(each.type) in (f16, bf16):
            continue
        is_float = [element_type(type) for type in each.result_types] == [f32]
        if not (is_float and each.has(Elementwise)) or len(reached) > _LONGEST_CHAIN:
            return False
        reached += [user for user in each.results[0].users if user not in reached]
    return True


class GpuNarrowMath(Pass, name="gpu-narrow-math"):
    """Approximate exp, tanh, erf and erfc where the result is f16 or bf16, or is cut to it."""

    has_tanh: bool = option(
        default=False, help="leave tanh to an instruction that is good to 11 bits"
    )

    def run(self, root: Operation) -> None:
        for division in filter(_ends_narrow, root.walk(arith.DivF)):
            division.set_attribute(ENDS_NARROW, UNIT)
        for op in [op for op in root.walk() if op.name in _FUNCTIONS]:
            (result,) = op.results
            kept = own = element_type(result.type)
            if (
                own is f32
                and result.has_one_use
                and isinstance(cut := result.users[0], arith.TruncF)
            ):
                kept = element_type(cut.type)
            if kept in (f16, bf16):
                function = (
                    _own_tanh if self.has_tanh and op.name == "math.tanh" else _FUNCTIONS[op.name]
                )
                with before(op):
                    found = function(to_float(op.operands[0], f32), kept is bf16)
                    op.replace_with(to_float(found, own))
