"""Casts. Each is built as `Cast(value, type=...)`."""

from __future__ import annotations

from collections.abc import Iterable

from pymlir.dialects.llvm.attributes import DereferenceableAttr
from pymlir.dialects.llvm.enums import Overflow
from pymlir.dialects.llvm.types import Aggregate, AnyLLVM, Floats, Integers, Pointers, PointerType
from pymlir.ir import (
    Attribute,
    Folded,
    IntegerAttr,
    Value,
    VectorType,
    bit_width,
    constant_int,
    element_type,
)
from pymlir.ir.integers import unsigned
from pymlir.ir.shaped import compatible_shapes
from pymlir.ods import OpValue, Pure, attr, flag, operand, result

_TAIL = "attr-dict `:` type($arg) `to` type($res)"
_NonAggregate = AnyLLVM.where("but no aggregate", lambda type: not Aggregate.accepts(type))


class Cast(OpValue):
    """The base of the casts."""

    traits = [Pure]
    format = f"$arg {_TAIL}"

    arg: Value = operand(Integers)
    res = result(Integers)


class _Extension(Cast):
    def verify_types(self) -> None:
        if not compatible_shapes(self.arg.type, self.type):
            raise self.error("input and output must be scalars, or vectors of one shape")
        if bit_width(element_type(self.type)) <= bit_width(element_type(self.arg.type)):
            raise self.error("integer width of the output type must exceed that of the input")


class _NonNegative(Cast):
    format = f"(`nneg` $non_negative^)? $arg {_TAIL}"

    non_negative: bool = flag(default=False, name="nonNeg")


class _Reinterpretation(Cast):
    def fold(self) -> Folded:
        if self.arg.type is self.type:
            return self.arg
        if not isinstance(inner := self.arg, type(self)):
            return None
        if inner.arg.type is self.type:
            return inner.arg
        self.arg = inner.arg
        return True


class Trunc(Cast, name="llvm.trunc"):
    """Drops an integer's high bits."""

    format = f"$arg ($overflow^)? {_TAIL}"

    overflow: Iterable[str] = attr(Overflow, default="none", name="overflowFlags")


class SExt(_Extension, name="llvm.sext"):
    """Widens an integer with its sign."""


class ZExt(_Extension, _NonNegative, name="llvm.zext"):
    """Widens an integer with zeros."""

    def fold(self) -> Folded:
        if (value := constant_int(self.arg)) is None:
            return None
        return IntegerAttr(unsigned(value, bit_width(self.arg.type)), self.type)


class SIToFP(Cast, name="llvm.sitofp"):
    """A signed integer as a float."""

    res = result(Floats)


class UIToFP(_NonNegative, name="llvm.uitofp"):
    """An unsigned integer as a float."""

    res = result(Floats)


class _FromFloat(Cast):
    arg: Value = operand(Floats)


class FPToSI(_FromFloat, name="llvm.fptosi"):
    """A float as a signed integer, rounded toward zero."""


class FPToUI(_FromFloat, name="llvm.fptoui"):
    """A float as an unsigned integer, rounded toward zero."""


class FPExt(_FromFloat, name="llvm.fpext"):
    """Widens a float."""

    res = result(Floats)


class FPTrunc(_FromFloat, name="llvm.fptrunc"):
    """Narrows a float."""

    res = result(Floats)


class IntToPtr(Cast, name="llvm.inttoptr"):
    """An address as a pointer."""

    format = f"$arg (`dereferenceable` `` $dereferenceable^)? {_TAIL}"

    dereferenceable: Attribute | None = attr(DereferenceableAttr, default=None)
    res = result(Pointers)


class PtrToInt(Cast, name="llvm.ptrtoint"):
    """A pointer's address."""

    arg: Value = operand(Pointers)


class AddrSpaceCast(_Reinterpretation, name="llvm.addrspacecast"):
    """A pointer, in another address space."""

    arg: Value = operand(Pointers)
    res = result(Pointers)


class Bitcast(_Reinterpretation, name="llvm.bitcast"):
    """The same bits, as another type."""

    arg: Value = operand(_NonAggregate)
    res = result(_NonAggregate)

    def verify_types(self) -> None:
        source, target = element_type(self.arg.type), element_type(self.type)
        if isinstance(source, PointerType) != isinstance(target, PointerType):
            raise self.error("can only cast pointers from and to pointers")
        if isinstance(source, PointerType):
            if isinstance(self.arg.type, VectorType) != isinstance(self.type, VectorType):
                raise self.error("cannot cast between a pointer and a vector of pointers")
            if source is not target:
                raise self.error("cannot cast between address spaces; use 'llvm.addrspacecast'")
