"""Reading index arithmetic as affine expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable

from pymlir.dialects import arith
from pymlir.dialects._views import Mixed
from pymlir.dialects.affine.composition import Applied, compose
from pymlir.ir import AffineConstant, AffineDim, AffineExpr, Value, constant_int

_OPERATORS: dict[type, Callable[[AffineExpr, AffineExpr], AffineExpr]] = {
    arith.AddI: operator.add,
    arith.SubI: operator.sub,
    arith.MulI: operator.mul,
    arith.FloorDivSI: operator.floordiv,
}


class _Lifter:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self._known: dict[Hashable, AffineExpr] = {}

    def __call__(self, entry: Mixed) -> AffineExpr:
        if isinstance(entry, int):
            return AffineConstant(entry)
        if entry not in self._known:
            self._known[entry] = self._lift(entry)
        return self._known[entry]

    def _lift(self, value: Value) -> AffineExpr:
        if (known := constant_int(value)) is not None:
            return AffineConstant(known)
        key: Hashable = value
        if value.op is not None and (combine := _OPERATORS.get(type(value.op))):
            lhs, rhs = map(self, value.op.operands)
            if (
                combine in (operator.add, operator.sub)
                or (isinstance(rhs, AffineConstant) and rhs.value > 0)
                or (isinstance(lhs, AffineConstant) and combine is operator.mul)
            ):
                return combine(lhs, rhs)
            key = combine, lhs, rhs  # So that a product which is written twice is one input.
        if key not in self._known:
            self._known[key] = AffineDim(len(self.inputs))
            self.inputs.append(value)
        return self._known[key]


def lifted(index: Mixed, minus: Mixed = 0) -> Applied:
    """An index, or a difference, as a simplified map of the values that it is computed from."""
    lift = _Lifter()
    return compose(Applied.of([lift(index) - lift(minus)], lift.inputs, ()))
