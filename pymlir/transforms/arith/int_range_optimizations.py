"""Simplifies integer code by the ranges of its values."""

from __future__ import annotations

from pymlir.analysis.integer_rules import width_of
from pymlir.analysis.integers import Integers
from pymlir.dialects import arith
from pymlir.ir import IntegerAttr, Operation, Value, at_start, constant_int
from pymlir.rewrite import Pass, pattern
from pymlir.rewrite.folding import materialize_constant
from pymlir.transforms.simplify import simplify

__all__ = ["IntRangeOptimizations"]


class IntRangeOptimizations(Pass, name="int-range-optimizations"):
    """Replace integers that can have but one value, and remainders that change nothing."""

    def run(self, root: Operation) -> None:
        integers = Integers(root)

        def replace_if_known(value: Value, dialect: str) -> bool:
            if not (value.has_uses and width_of(value.type)) or getattr(value.type, "sign", None):
                return False
            known = integers.exact(value)
            if known.low != known.high:
                return False
            number = IntegerAttr(known.low, value.type)
            constant = materialize_constant(dialect, number, value.type)
            value.replace_all_uses_with(constant or arith.Constant(known.low, value.type))
            return True

        @pattern
        def materialize_known_values(op: Operation) -> bool:
            results = () if op.is_constant else op.results
            changes = [replace_if_known(each, op.dialect_name) for each in results]
            for block in [block for region in op.regions for block in region.blocks]:
                with at_start(block):
                    changes += [replace_if_known(each, op.dialect_name) for each in block.arguments]
            return any(changes)

        @pattern
        def drop_idle_remainder(op: arith.RemSI | arith.RemUI) -> Value | None:
            if not width_of(op.type) or (modulus := constant_int(op.rhs)) is None:
                return None
            fits = integers.exact(op.lhs).is_within(0, min(modulus, integers.exact(op.rhs).high))
            return op.lhs if fits else None

        simplify(root, [materialize_known_values, drop_idle_remainder])
