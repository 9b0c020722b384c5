"""Lowers the index dialect to the llvm dialect."""

from __future__ import annotations

from pymlir.conversion.scalar_to_llvm import ToLLVM, resized
from pymlir.conversion.to_llvm import llvm_types, one_to_one
from pymlir.dialects import index, llvm
from pymlir.dialects.llvm.intrinsics import intrinsic
from pymlir.ir import Value
from pymlir.rewrite import Converted, Pattern, lowering

__all__ = ["ConvertIndexToLLVM", "patterns"]

_DIRECT = {
    index.Add: llvm.Add, index.Sub: llvm.Sub, index.Mul: llvm.Mul,
    index.DivS: llvm.SDiv, index.DivU: llvm.UDiv, index.RemS: llvm.SRem, index.RemU: llvm.URem,
    index.MaxS: intrinsic("smax"), index.MaxU: intrinsic("umax"),
    index.MinS: intrinsic("smin"), index.MinU: intrinsic("umin"),
    index.ShL: llvm.Shl, index.ShRS: llvm.AShr, index.ShRU: llvm.LShr,
    index.And: llvm.And, index.Or: llvm.Or, index.XOr: llvm.XOr,
}  # fmt: skip


@lowering
def lower_constant(op: index.Constant | index.BoolConstant, new: Converted) -> Value:
    return llvm.Constant(op.value, new(op.type))


@lowering
def lower_sizeof(op: index.SizeOf, new: Converted) -> Value:
    return llvm.Constant(llvm_types(new).index_type.width, new(op.type))


@lowering
def lower_cmp(op: index.Cmp, new: Converted) -> Value:
    return llvm.ICmp(op.predicate, new(op.lhs), new(op.rhs))


@lowering
def lower_cast(op: index.CastS | index.CastU, new: Converted) -> Value:
    return resized(new(op.input), new(op.type), isinstance(op, index.CastS))


@lowering
def lower_rounding_division(
    op: index.CeilDivS | index.CeilDivU | index.FloorDivS, new: Converted
) -> Value:
    """An inexact quotient, rounded towards zero, is one off on one side of zero."""
    lhs, rhs, goes_down = new(op.lhs), new(op.rhs), isinstance(op, index.FloorDivS)
    quotient = (llvm.UDiv if isinstance(op, index.CeilDivU) else llvm.SDiv)(lhs, rhs)
    is_off: Value = llvm.ICmp("ne", llvm.Mul(quotient, rhs), lhs)
    if not isinstance(op, index.CeilDivU):
        signs, zero = llvm.XOr(lhs, rhs), llvm.Constant(0, lhs.type)
        is_off = llvm.And(is_off, llvm.ICmp("slt" if goes_down else "sge", signs, zero))
    return llvm.Add(quotient, resized(is_off, lhs.type, is_signed=goes_down))


def patterns() -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`."""
    direct = [one_to_one(source, target) for source, target in _DIRECT.items()]
    return [*direct, lower_constant, lower_sizeof, lower_cmp, lower_cast, lower_rounding_division]


class ConvertIndexToLLVM(ToLLVM, name="convert-index-to-llvm"):
    """Lower the index dialect to the llvm dialect."""

    def patterns(self) -> list[Pattern]:
        return patterns()
