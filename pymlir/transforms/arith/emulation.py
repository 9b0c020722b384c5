"""Passes that compute with narrow floats in f32."""

from __future__ import annotations

from collections.abc import Callable

from pymlir.dialects import arith, math
from pymlir.ir import MLIRError, Operation, Type, bit_width
from pymlir.rewrite import Pass, convert, option
from pymlir.transforms.arith.narrow_floats import promotion

__all__ = ["EmulateUnsupportedFloats", "ExtendToSupportedTypes"]


def arithmetic_ops() -> list[type[Operation]]:
    """Those of arith that do more than move or convert a float."""
    moves = arith.Bitcast, arith.ExtF, arith.TruncF, arith.Select
    return [each for each in arith.dialect.ops.values() if each not in moves]


class _Promoting(Pass):
    target_type: str = option(default="f32", help="the type to compute in, which must be f32")

    def promote(
        self, root: Operation, ops: list[type[Operation]], is_chosen: Callable[[str], bool]
    ) -> None:
        def is_narrow(type: Type) -> bool:
            return bit_width(type) < 32 and is_chosen(str(type))

        if self.target_type != "f32":
            raise MLIRError(f"the target type must be f32, not {self.target_type}")
        convert(root, [promotion(is_narrow, ops)])


class EmulateUnsupportedFloats(_Promoting, name="arith-emulate-unsupported-floats"):
    """Compute the arith ops of some narrow floats in f32, and round each result."""

    source_types: tuple[str, ...] = option(default=(), help="the types that have no arithmetic")

    def run(self, root: Operation) -> None:
        self.promote(root, arithmetic_ops(), self.source_types.__contains__)


class ExtendToSupportedTypes(_Promoting, name="math-extend-to-supported-types"):
    """Compute the math ops of narrow floats in f32, and round each result."""

    extra_types: tuple[str, ...] = option(default=(), help="the types to leave as they are")

    def run(self, root: Operation) -> None:
        ops = [each for each in math.dialect.ops.values() if each is not math.Fma]
        self.promote(root, ops, lambda name: name not in self.extra_types)
