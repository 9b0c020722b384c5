"""The step from lane to lane that a subscript usually has, where none can be proved.

A guess ignores wrap-around, clamping at an edge, and lanes that have left a loop. The code that
rests on it tests it first.
"""

from __future__ import annotations

from pymlir.codegen.cpu.lanes import LaneAnalysis
from pymlir.dialects import arith, scf
from pymlir.ir import Value, constant_int

_CASTS = arith.IndexCast, arith.IndexCastUI, arith.ExtSI, arith.ExtUI, arith.TruncI
_CHOICES = arith.Select, arith.MinSI, arith.MinUI, arith.MaxSI, arith.MaxUI
_MAX_DEPTH = 100


class Guesses:
    def __init__(self, lanes: LaneAnalysis) -> None:
        self._lanes = lanes
        self._found: dict[Value, int | None] = {}

    def stride(self, value: Value, depth: int = 0) -> int | None:
        if value not in self._found:
            self._found[value] = proved = self._lanes.stride(value)
            if proved is None and depth < _MAX_DEPTH:
                self._found[value] = self._guess(value, depth + 1)
        return self._found[value]

    def _guess(self, value: Value, depth: int) -> int | None:
        op = value.op
        if op is None or op.regions:
            return self._either([self.stride(each, depth) for each in _origins(value)])
        if op.dialect_name != "arith":
            return None
        strides = [self.stride(each, depth) for each in op.operands[isinstance(op, arith.Select) :]]
        if isinstance(op, _CASTS + _CHOICES):
            return self._either(strides)
        if len(strides) != 2 or strides[0] is None or strides[1] is None:
            return None
        left, right, number = strides[0], strides[1], constant_int(op.operands[1])
        match op:
            case arith.AddI() | arith.OrI():
                return left + right
            case arith.SubI():
                return left - right
            case _ if right:
                return None
            case arith.MulI() if number is not None:
                return left * number
            case arith.ShLI() if number is not None:
                return left << number % 64
            case arith.RemSI() | arith.RemUI() | arith.AndI() if (
                number is None or abs(number) >= self._lanes.width - 1
            ):
                return left
            case arith.DivSI() | arith.DivUI() if number is None or number > 0:
                return self._quotient(left, number)
            case arith.ShRSI() | arith.ShRUI() if number is not None:
                return self._quotient(left, 1 << number % 64)
        return None if left else 0

    def _quotient(self, stride: int, divisor: int | None) -> int | None:
        if divisor is None or abs(stride) * self._lanes.width <= divisor:
            return 0
        return None if stride % divisor else stride // divisor

    @staticmethod
    def _either(strides: list[int | None]) -> int | None:
        """Of values that one is chosen from: the stride of one that moves."""
        return next(filter(None, strides), None if None in strides or not strides else 0)


def _origins(value: Value) -> list[Value]:
    """What a loop's value starts as, or what a branch gives for a result."""
    assert value.block is not None
    op = value.op or value.block.parent_op
    position = list(op.results if value.op else value.block.arguments).index(value)  # type: ignore[union-attr]
    if isinstance(op, scf.If):
        return [region.entry.terminator.operands[position] for region in op.regions]
    if isinstance(op, scf.While):
        is_first = value.block is op.before.entry
        return [op.inits[position] if is_first else op.condition_op.operands[position + 1]]
    if isinstance(op, scf.For):
        return [[op.lower_bound, *op.inits][position + (value.op is not None)]]
    return []
