"""Arithmetic, comparisons and `select`."""

from __future__ import annotations

from collections.abc import Iterable

from pymlir.dialects.llvm.enums import FastMath, FloatPredicate, IntegerPredicate, Overflow
from pymlir.dialects.llvm.types import AnyLLVM, Floats, Integers, Pointers, scalar_or_vector
from pymlir.ir import (
    DenseElementsAttr,
    Folded,
    IntegerAttr,
    IntegerType,
    Value,
    VectorType,
    constant_int,
    i1,
    with_element_type,
)
from pymlir.ir.strings import quote
from pymlir.ods import (
    AllTypesMatch,
    Commutative,
    Directive,
    NoMemoryEffect,
    OpValue,
    Pure,
    SameOperandsAndResultType,
    SameTypeOperands,
    TypeFrom,
    attr,
    flag,
    operand,
    result,
)

Booleans = scalar_or_vector(i1)
Quoted = Directive(lambda parser: parser.string(), lambda printer, case: quote(case))


class WithFastMath(OpValue):
    """An op with fast-math flags."""

    fastmath: Iterable[str] = attr(FastMath, default="none", name="fastmathFlags", kw_only=True)


class IntegerBinary(OpValue):
    """An instruction on two integers."""

    traits = [NoMemoryEffect, SameOperandsAndResultType]
    format = "$lhs `,` $rhs attr-dict `:` type($res)"

    lhs: Value = operand(Integers)
    rhs: Value = operand(Integers)
    res = result(Integers)


class _Overflowing(IntegerBinary):
    traits = [Pure]
    format = "$lhs `,` $rhs ($overflow^)? attr-dict `:` type($res)"

    overflow: Iterable[str] = attr(Overflow, default="none", name="overflowFlags")


class _Exact(IntegerBinary):
    format = "(`exact` $exact^)? $lhs `,` $rhs attr-dict `:` type($res)"

    exact: bool = flag(default=False, name="isExact")


class Add(_Overflowing, name="llvm.add"):
    """Integer sum."""

    traits = [Commutative]


class Sub(_Overflowing, name="llvm.sub"):
    """Integer difference."""


class Mul(_Overflowing, name="llvm.mul"):
    """Integer product."""

    traits = [Commutative]


class Shl(_Overflowing, name="llvm.shl"):
    """Shift to the left."""

    def fold(self) -> Folded:
        lhs, rhs = constant_int(self.lhs), constant_int(self.rhs)
        if lhs is None or rhs is None or not isinstance(self.type, IntegerType):
            return None
        return IntegerAttr(lhs << rhs, self.type) if 0 <= rhs < self.type.width else None


class UDiv(_Exact, name="llvm.udiv"):
    """Unsigned quotient."""

    def is_speculatable(self) -> bool:
        return constant_int(self.rhs) not in (None, 0)


class SDiv(_Exact, name="llvm.sdiv"):
    """Signed quotient, rounded toward zero."""

    def is_speculatable(self) -> bool:
        return constant_int(self.rhs) not in (None, 0, -1)


class URem(IntegerBinary, name="llvm.urem"):
    """Unsigned remainder."""

    is_speculatable = UDiv.is_speculatable


class SRem(IntegerBinary, name="llvm.srem"):
    """Signed remainder, with the sign of `lhs`."""

    is_speculatable = SDiv.is_speculatable


class LShr(_Exact, name="llvm.lshr"):
    """Shift to the right, filling with zeros."""

    traits = [Pure]


class AShr(_Exact, name="llvm.ashr"):
    """Shift to the right, filling with the sign."""

    traits = [Pure]


class And(IntegerBinary, name="llvm.and"):
    """Bitwise and."""

    traits = [Pure]


class Or(IntegerBinary, name="llvm.or"):
    """Bitwise or."""

    traits = [Pure]
    format = "(`disjoint` $disjoint^)? $lhs `,` $rhs attr-dict `:` type($res)"

    disjoint: bool = flag(default=False, name="isDisjoint")

    def fold(self) -> Folded:
        lhs, rhs = constant_int(self.lhs), constant_int(self.rhs)
        return None if lhs is None or rhs is None else IntegerAttr(lhs | rhs, self.type)


class XOr(IntegerBinary, name="llvm.xor"):
    """Bitwise exclusive or."""

    traits = [Pure]


class FloatBinary(WithFastMath):
    """An instruction on two floats."""

    traits = [Pure, SameOperandsAndResultType]
    format = "$lhs `,` $rhs attr-dict `:` type($res)"

    lhs: Value = operand(Floats)
    rhs: Value = operand(Floats)
    res = result(Floats)


class FAdd(FloatBinary, name="llvm.fadd"):
    """Float sum."""


class FSub(FloatBinary, name="llvm.fsub"):
    """Float difference."""


class FMul(FloatBinary, name="llvm.fmul"):
    """Float product."""


class FDiv(FloatBinary, name="llvm.fdiv"):
    """Float quotient."""


class FRem(FloatBinary, name="llvm.frem"):
    """Float remainder, as C's `fmod`."""


class FNeg(WithFastMath, name="llvm.fneg"):
    """Flips the sign."""

    traits = [Pure, SameOperandsAndResultType]
    format = "$value attr-dict `:` type($res)"

    value: Value = operand(Floats)
    res = result(Floats)


_COMPARES = [Pure, SameTypeOperands, TypeFrom("res", "lhs", lambda t: with_element_type(t, i1))]
_COMPARISON = "custom<Quoted>($predicate) $lhs `,` $rhs attr-dict `:` type($lhs)"


class ICmp(OpValue, name="llvm.icmp"):
    """Compares integers or pointers."""

    traits = _COMPARES
    format = _COMPARISON

    predicate: str = attr(IntegerPredicate)
    lhs: Value = operand(Integers | Pointers)
    rhs: Value = operand(Integers | Pointers)
    res = result(Booleans)

    def fold(self) -> Folded:
        if self.predicate not in ("eq", "ne"):
            return None
        if self.lhs is self.rhs:
            outcome, type = IntegerAttr(self.predicate == "eq", i1), self.type
            return (
                DenseElementsAttr.of(type, [outcome]) if isinstance(type, VectorType) else outcome
            )
        makers = [value.op and value.op.name for value in (self.lhs, self.rhs)]
        if makers == ["llvm.alloca", "llvm.mlir.zero"]:
            return IntegerAttr(self.predicate == "ne", i1)
        if makers == ["llvm.mlir.zero", "llvm.alloca"]:
            self.operands = self.rhs, self.lhs
            return True
        return None


class FCmp(WithFastMath, name="llvm.fcmp"):
    """Compares floats."""

    traits = _COMPARES
    format = _COMPARISON

    predicate: str = attr(FloatPredicate)
    lhs: Value = operand(Floats)
    rhs: Value = operand(Floats)
    res = result(Booleans)


class Select(WithFastMath, name="llvm.select"):
    """One of two values, by a condition."""

    traits = [Pure, AllTypesMatch("true_value", "false_value", "res")]
    format = """
        $condition `,` $true_value `,` $false_value attr-dict `:` type($condition) `,` type($res)
    """

    condition: Value = operand(Booleans)
    true_value: Value = operand(AnyLLVM)
    false_value: Value = operand(AnyLLVM)
    res = result(AnyLLVM)


class Freeze(OpValue, name="llvm.freeze"):
    """Turns undef or poison into one arbitrary value."""

    traits = [Pure, SameOperandsAndResultType]
    format = "$val attr-dict `:` type($val)"

    val: Value = operand(AnyLLVM)
    res = result(AnyLLVM)
