"""Computes indices in 32 bits, which a GPU's registers have, where their ranges allow it."""

from __future__ import annotations

from typing import Any

from pymlir.analysis.integers import Integers
from pymlir.dialects import arith, scf
from pymlir.ir import Operation, Value, after, at_start, before, constant_int, i32, index
from pymlir.ods import is_trivially_dead
from pymlir.rewrite import Pass
from pymlir.transforms.gpu.buffers import kernels_in

# For numbers that are not negative, the signed ops equal the cheaper unsigned ones.
_NARROW: dict[type, Any] = {
    arith.AddI: arith.AddI, arith.SubI: arith.SubI, arith.MulI: arith.MulI,
    arith.DivUI: arith.DivUI, arith.DivSI: arith.DivUI, arith.FloorDivSI: arith.DivUI,
    arith.RemUI: arith.RemUI, arith.RemSI: arith.RemUI, arith.AndI: arith.AndI,
    arith.XOrI: arith.XOrI, arith.MinUI: arith.MinUI, arith.MinSI: arith.MinUI,
    arith.MaxUI: arith.MaxUI, arith.MaxSI: arith.MaxUI,
}  # fmt: skip
_LIMIT = 2**31


class _Narrowing:
    def __init__(self, integers: Integers) -> None:
        self.integers = integers
        self.twins: dict[Value, Value] = {}
        """The 32-bit value of an index, which dominates all that the index does."""
        self.widened: set[Value] = set()

    def fits(self, *values: Value) -> bool:
        return all(
            each in self.widened
            or (each.type is index and self.integers[each].is_within(0, _LIMIT))
            for each in values
        )

    def narrow(self, value: Value) -> Value:
        if value not in self.twins:
            assert value.block is not None
            with after(value.op) if value.op else at_start(value.block):
                known = constant_int(value)
                self.twins[value] = (
                    arith.IndexCastUI(value, type=i32)
                    if known is None
                    else arith.Constant(known, i32)
                )
        return self.twins[value]

    def widen(self, value: Value) -> Value:
        wide = arith.IndexCastUI(value, type=index)
        self.twins[wide] = value
        self.widened.add(wide)
        return wide

    def visit(self, op: Operation) -> None:
        if type(op) in _NARROW and self.fits(*op.operands, *op.results):
            operands = [self.narrow(each) for each in op.operands]
            with before(op):
                new = _NARROW[type(op)](*operands)
                if isinstance(new, arith.AddI | arith.SubI | arith.MulI):
                    new.overflow = "nsw nuw"
                op.replace_with(self.widen(new))
        elif isinstance(op, arith.CmpI) and self.fits(*op.operands):
            op.operands = [self.narrow(each) for each in op.operands]
        elif isinstance(op, scf.For) and self.fits(*op.operands[:3]) and self._ends_in_range(op):
            op.operands = [*map(self.narrow, op.operands[:3]), *op.inits]
            old, body = op.induction_variable, op.body.entry
            with at_start(body, op.site):
                old.replace_all_uses_with(self.widen(body.add_argument(i32, old.site, at=0)))
            body.erase_arguments([old.number])

    def _ends_in_range(self, loop: scf.For) -> bool:
        """Whether the step past the last iteration fits too."""
        return (self.integers[loop.upper_bound] + self.integers[loop.step]).high < _LIMIT


class GpuNarrowIntegers(Pass, name="gpu-narrow-indices"):
    """Do a kernel's index arithmetic and loop counting in 32 bits where no value can overflow."""

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            narrowing = _Narrowing(Integers(kernel))
            for op in kernel.body.walk():
                narrowing.visit(op)
            for op in reversed(list(kernel.body.walk())):
                if not op.regions and is_trivially_dead(op):
                    op.erase()
