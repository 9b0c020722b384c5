"""Integer arithmetic, bitwise ops and shifts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pymlir.dialects.arith import integer_math
from pymlir.dialects.arith.attributes import Overflow
from pymlir.dialects.arith.constant import can_fill, evaluate, filled, uniform, uniform_of
from pymlir.dialects.ub import POISON, Poison
from pymlir.ir import (
    Attribute,
    Folded,
    IntegerAttr,
    Type,
    Value,
    constant_int,
    constant_of,
    i1,
    index,
    with_element_type,
)
from pymlir.ir.integers import signed, unsigned
from pymlir.ods import (
    AllTypesMatch,
    BoolLike,
    Commutative,
    Elementwise,
    NoMemoryEffect,
    Op,
    OpValue,
    Pure,
    SameOperandsAndResultType,
    SignlessIntegerOrIndexLike,
    TypeFrom,
    attr,
    flag,
    operand,
    result,
)
from pymlir.ods.interfaces import IntegerFunction


def width_of(type: Type) -> int:
    """The bits in a scalar, or in each element."""
    scalar: Any = getattr(type, "element", type)
    width: int = scalar.width
    return width


def bool_like(type: Type) -> Type:
    """`i1`, in the shape of `type`."""
    return with_element_type(type, i1)


def is_all_ones(value: Value) -> bool:
    number = uniform(value.constant_value()) if value.is_constant else None
    return number is not None and signed(number, width_of(value.type)) == -1


def _zero(type: Type) -> Attribute | None:
    return filled(0, type) if can_fill(type) else None


def _other(op: IntegerBinary, known: Value) -> Value | None:
    """The operand of `op` that is not `known`, if the other one is."""
    lhs, rhs = op._operands
    return lhs if rhs is known else rhs if lhs is known else None


class IntegerBinary(OpValue, IntegerFunction):
    """An op on two integers of one type."""

    traits = [NoMemoryEffect, SameOperandsAndResultType, Elementwise]
    format = "$lhs `,` $rhs attr-dict `:` type($output)"

    lhs: Value = operand(SignlessIntegerOrIndexLike)
    rhs: Value = operand(SignlessIntegerOrIndexLike)
    output = result(SignlessIntegerOrIndexLike)

    compute: ClassVar[staticmethod[[int, int, int], int | None]]

    def fold(self) -> Folded:
        lhs, rhs = self._operands
        if not rhs.is_constant:
            simpler = self.simplify(lhs, rhs, None)
            return POISON if simpler is None and type(lhs) is Poison else simpler
        right = rhs.constant_value()
        simpler = self.simplify(lhs, rhs, uniform(right))
        if simpler is not None or not (lhs.is_constant or right is POISON):
            return simpler
        left, width = constant_of(lhs), width_of(self.type)
        if isinstance(left, IntegerAttr) and isinstance(right, IntegerAttr):
            number = self.compute(left.value, right.value, width)
            return None if number is None else IntegerAttr(number, self.type)
        return evaluate(lambda a, b: self.compute(a, b, width), self.type, left, right)

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        """The op's identities. `right` is the number in `rhs`, if that is a scalar or a splat."""
        return None


class _Wrapping(IntegerBinary):
    traits = [Pure]
    format = "$lhs `,` $rhs (`overflow` `` $overflow^)? attr-dict `:` type($output)"

    overflow: frozenset[str] | str = attr(Overflow, default="none", name="overflowFlags")


class AddI(_Wrapping, name="arith.addi"):
    """The sum. It wraps around, unless `overflow` says that doing so gives poison."""

    traits = [Commutative]
    compute = staticmethod(integer_math.add)

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        if right == 0:
            return lhs
        if type(lhs) is SubI and lhs._operands[1] is rhs:
            return lhs.lhs
        return rhs.lhs if type(rhs) is SubI and rhs._operands[1] is lhs else None


class SubI(_Wrapping, name="arith.subi"):
    """The difference. It wraps around, unless `overflow` says that doing so gives poison."""

    compute = staticmethod(integer_math.subtract)

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        if lhs is rhs:
            return _zero(self.type)
        if right == 0:
            return lhs
        return _other(lhs, rhs) if type(lhs) is AddI else None


class MulI(_Wrapping, name="arith.muli"):
    """The product. It wraps around, unless `overflow` says that doing so gives poison."""

    traits = [Commutative]
    compute = staticmethod(integer_math.multiply)

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        return rhs if right == 0 else lhs if right == 1 else None

    def result_names(self) -> Sequence[str]:
        if self.type is not index:
            return ()
        for factor, scale in (self._operands, self._operands[::-1]):
            if scale.op is not None and scale.op.name == "vector.vscale":
                if (count := constant_int(factor)) is not None:
                    return (f"c{count}_vscale",)
        return ()


class _Shift(IntegerBinary):
    traits = [Pure]

    def fold(self) -> Folded:
        # Upstream leaves a shift of poison as it is.
        outcome = super().fold()
        return None if outcome is POISON else outcome

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        return lhs if right == 0 else None


class ShLI(_Wrapping, _Shift, name="arith.shli"):
    """Shifts left. A shift by the width or more gives poison."""

    compute = staticmethod(integer_math.shift_left)


class _Exactly(IntegerBinary):
    format = "$lhs `,` $rhs (`exact` $exact^)? attr-dict `:` type($output)"

    exact: bool = flag(default=False, name="isExact")


class ShRSI(_Exactly, _Shift, name="arith.shrsi"):
    """Shifts right, copying the sign. If `exact`, losing a set bit gives poison."""

    compute = staticmethod(integer_math.shift_right_signed)


class ShRUI(_Exactly, _Shift, name="arith.shrui"):
    """Shifts right, with zeros. If `exact`, losing a set bit gives poison."""

    compute = staticmethod(integer_math.shift_right_unsigned)


class _Division(IntegerBinary):
    is_signed: ClassVar[bool] = False

    def is_speculatable(self) -> bool:
        return bool(uniform_of(self.rhs)) and not (self.is_signed and is_all_ones(self.rhs))

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        return lhs if right == 1 else None


class _Truncating(_Exactly, _Division):
    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        if right == 1:
            return lhs
        if isinstance(lhs, MulI) and ("nsw" if self.is_signed else "nuw") in lhs.overflow:
            return _other(lhs, rhs)
        return None


class DivSI(_Truncating, name="arith.divsi"):
    """The signed quotient, rounded towards zero. Undefined on overflow or a zero divisor."""

    is_signed = True
    compute = staticmethod(integer_math.divide_signed)


class DivUI(_Truncating, name="arith.divui"):
    """The unsigned quotient, rounded down. Undefined on a zero divisor."""

    compute = staticmethod(integer_math.divide_unsigned)


def _ceil_divide_magnitudes(a: int, b: int, width: int) -> int | None:
    """Upstream leaves the op where an operand has no negation; doing so too keeps outputs equal."""
    if a and -(1 << width >> 1) in (signed(a, width), signed(b, width)):
        return None
    return integer_math.ceil_divide_signed(a, b, width)


class CeilDivSI(_Division, name="arith.ceildivsi"):
    """The signed quotient, rounded up. Undefined on overflow or a zero divisor."""

    is_signed = True
    compute = staticmethod(_ceil_divide_magnitudes)


class CeilDivUI(_Division, name="arith.ceildivui"):
    """The unsigned quotient, rounded up. Undefined on a zero divisor."""

    compute = staticmethod(integer_math.ceil_divide_unsigned)


class FloorDivSI(_Division, name="arith.floordivsi"):
    """The signed quotient, rounded down. Undefined on overflow or a zero divisor."""

    is_signed = True
    compute = staticmethod(integer_math.floor_divide_signed)


class _Remainder(_Division):
    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        return _zero(self.type) if right == 1 else None


class RemSI(_Remainder, name="arith.remsi"):
    """The signed remainder, with the dividend's sign. Undefined on a zero divisor."""

    is_signed = True
    compute = staticmethod(integer_math.remainder_signed)


class RemUI(_Remainder, name="arith.remui"):
    """The unsigned remainder. Undefined on a zero divisor."""

    compute = staticmethod(integer_math.remainder_unsigned)


class _Symmetric(IntegerBinary):
    traits = [Pure, Commutative]


def _complement(inverted: Value, plain: Value) -> Value | None:
    """The mask of ones, if `inverted` is `plain` with every bit flipped."""
    if type(inverted) is XOrI and inverted._operands[0] is plain and is_all_ones(inverted.rhs):
        return inverted.rhs
    return None


class AndI(_Symmetric, name="arith.andi"):
    """Bitwise and."""

    compute = staticmethod(integer_math.bit_and)

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        if right is not None:
            return rhs if right == 0 else lhs if is_all_ones(rhs) else None
        for one, other in ((lhs, rhs), (rhs, lhs)):
            if _complement(one, other):
                return _zero(self.type)
            if one is other or (type(one) is AndI and other in one._operands):
                return one
        return None


class OrI(_Symmetric, name="arith.ori"):
    """Bitwise or."""

    compute = staticmethod(integer_math.bit_or)

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        if right is not None:
            return lhs if right == 0 else rhs if is_all_ones(rhs) else None
        return lhs if lhs is rhs else _complement(lhs, rhs) or _complement(rhs, lhs)


class XOrI(_Symmetric, name="arith.xori"):
    """Bitwise exclusive or."""

    compute = staticmethod(integer_math.bit_xor)

    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        if right == 0:
            return lhs
        if lhs is rhs:
            return _zero(self.type)
        if type(lhs) is XOrI and (other := _other(lhs, rhs)):
            return other
        return _other(rhs, lhs) if type(rhs) is XOrI else None


class _Extreme(_Symmetric):
    def simplify(self, lhs: Value, rhs: Value, right: int | None) -> Folded:
        if right is None:
            return lhs if lhs is rhs else None
        width = width_of(self.type)
        half = 1 << width >> 1
        ends = [unsigned(end, width) for end in (0, -1, half, half - 1)]
        chosen = [unsigned(self.compute(end, right, width) or 0, width) for end in ends]
        return rhs if len(set(chosen)) == 1 else lhs if chosen == ends else None


class MaxSI(_Extreme, name="arith.maxsi"):
    """The greater of two signed integers."""

    compute = staticmethod(integer_math.max_signed)


class MaxUI(_Extreme, name="arith.maxui"):
    """The greater of two unsigned integers."""

    compute = staticmethod(integer_math.max_unsigned)


class MinSI(_Extreme, name="arith.minsi"):
    """The lesser of two signed integers."""

    compute = staticmethod(integer_math.min_signed)


class MinUI(_Extreme, name="arith.minui"):
    """The lesser of two unsigned integers."""

    compute = staticmethod(integer_math.min_unsigned)


class _Extended(Op):
    traits = [Pure, Commutative, Elementwise]

    lhs: Value = operand(SignlessIntegerOrIndexLike)
    rhs: Value = operand(SignlessIntegerOrIndexLike)

    def fold_halves(self, whole: Callable[[int, int], int], read: Callable[..., int]) -> Folded:
        """The low and high parts of a result that is twice as wide as the operands."""
        width, constants = width_of(self.lhs.type), [constant_of(v) for v in self._operands]
        low = evaluate(whole, self.results[0].type, *constants)
        high = evaluate(
            lambda a, b: whole(read(a, width), read(b, width)) >> width,
            self.results[1].type,
            *constants,
        )
        return None if low is None or high is None else [low, high]


class AddUIExtended(_Extended, name="arith.addui_extended"):
    """The sum of two unsigned integers, and its carry."""

    traits = [AllTypesMatch("lhs", "rhs", "sum"), TypeFrom("overflow", "sum", bool_like)]
    format = "$lhs `,` $rhs attr-dict `:` type($sum) `,` type($overflow)"

    sum = result(SignlessIntegerOrIndexLike)
    overflow = result(BoolLike)

    def fold(self) -> Folded:
        if uniform_of(self.rhs) == 0:
            return [self.lhs, filled(0, self.overflow.type)]
        return self.fold_halves(int.__add__, unsigned)


class _MulExtended(_Extended):
    traits = [AllTypesMatch("lhs", "rhs", "low", "high")]
    format = "$lhs `,` $rhs attr-dict `:` type($lhs)"

    low = result(SignlessIntegerOrIndexLike)
    high = result(SignlessIntegerOrIndexLike)


class MulSIExtended(_MulExtended, name="arith.mulsi_extended"):
    """The low and high halves of the product of two signed integers."""

    def fold(self) -> Folded:
        if uniform_of(self.rhs) == 0:
            return [self.rhs, self.rhs]
        return self.fold_halves(int.__mul__, signed)


class MulUIExtended(_MulExtended, name="arith.mului_extended"):
    """The low and high halves of the product of two unsigned integers."""

    def fold(self) -> Folded:
        right = uniform_of(self.rhs)
        if right == 0:
            return [self.rhs, self.rhs]
        if right == 1:
            return [self.lhs, filled(0, self.lhs.type)]
        return self.fold_halves(int.__mul__, unsigned)
