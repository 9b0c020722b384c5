"""Lowers the ub dialect to the llvm dialect."""

from __future__ import annotations

from pymlir.conversion.scalar_to_llvm import ToLLVM
from pymlir.conversion.to_llvm import llvm_types
from pymlir.dialects import llvm, ub
from pymlir.rewrite import Converted, Pattern, Rewritten, lowering

__all__ = ["ConvertUBToLLVM", "patterns"]


@lowering
def lower_poison(op: ub.Poison, new: Converted) -> Rewritten:
    return llvm.Poison(type=new(op.type)) if llvm_types(new).can_convert(op.type) else None


@lowering
def lower_unreachable(op: ub.Unreachable, new: Converted) -> Rewritten:
    return llvm.Unreachable()


def patterns() -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`."""
    return [lower_poison, lower_unreachable]


class ConvertUBToLLVM(ToLLVM, name="convert-ub-to-llvm"):
    """Lower the ub dialect to the llvm dialect."""

    def patterns(self) -> list[Pattern]:
        return patterns()
