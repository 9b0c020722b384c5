"""Fuses a product into the sum that uses it, where the program allows one rounding for two."""

from __future__ import annotations

from pymlir.dialects import arith, math
from pymlir.ir import Operation, Value, before
from pymlir.rewrite import Pass, option


class FuseMultiplyAdd(Pass, name="fuse-multiply-add"):
    """Turn `a * b + c` and its kin into `math.fma`, if both ops have the `contract` flag."""

    everywhere: bool = option(default=False, help="Fuse whatever the flags say.")

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if isinstance(op, arith.AddF | arith.SubF) and self._may_fuse(op):
                for product in op.operands:
                    if isinstance(product, arith.MulF) and product.has_one_use:
                        if product.block is op.block and self._may_fuse(product):
                            self._fuse(op, product)
                            break

    def _may_fuse(self, op: arith.AddF | arith.SubF | arith.MulF) -> bool:
        return self.everywhere or "contract" in op.fastmath

    @staticmethod
    def _fuse(op: arith.AddF | arith.SubF, product: arith.MulF) -> None:
        factor: Value = product.lhs
        addend = op.rhs if op.lhs is product else op.lhs
        with before(op):
            if isinstance(op, arith.SubF) and op.lhs is product:
                addend = arith.NegF(addend)
            elif isinstance(op, arith.SubF):
                factor = arith.NegF(factor)
            flags = frozenset(op.fastmath) & frozenset(product.fastmath)
            op.replace_with(math.Fma(factor, product.rhs, addend, flags))
        product.erase()


class UpliftToFMA(Pass, name="math-uplift-to-fma"):
    """Upstream's name for fuse-multiply-add."""

    def run(self, root: Operation) -> None:
        FuseMultiplyAdd().run(root)
