"""Prefers unsigned ops, which are cheaper, where no operand can be negative."""

from __future__ import annotations

from typing import Any

from pymlir.analysis.integer_rules import width_of
from pymlir.analysis.integers import Integers
from pymlir.dialects import arith
from pymlir.ir import Operation, before
from pymlir.rewrite import Pass

__all__ = ["UnsignedWhenEquivalent"]

_UNSIGNED: dict[type[Operation], Any] = {
    arith.DivSI: arith.DivUI, arith.CeilDivSI: arith.CeilDivUI, arith.FloorDivSI: arith.DivUI,
    arith.RemSI: arith.RemUI, arith.MinSI: arith.MinUI, arith.MaxSI: arith.MaxUI,
    arith.ExtSI: arith.ExtUI,
}  # fmt: skip


class UnsignedWhenEquivalent(Pass, name="arith-unsigned-when-equivalent"):
    """Make divisions, extrema, extensions and comparisons of numbers from 0 up unsigned."""

    def run(self, root: Operation) -> None:
        integers = Integers(root)
        chosen = [
            op
            for op in root.walk()
            if type(op) in _UNSIGNED or (isinstance(op, arith.CmpI) and op.predicate[0] == "s")
            if all(width_of(each.type) and integers.exact(each).low >= 0 for each in op.operands)
        ]
        for op in chosen:
            if isinstance(op, arith.CmpI):
                op.predicate = f"u{op.predicate[1:]}"
                continue
            with before(op):
                op.replace_with(_UNSIGNED[type(op)](*op.operands, type=op.results[0].type))
