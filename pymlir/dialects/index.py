"""The index dialect: arithmetic on `index`, whose width only the target knows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from pymlir.dialects.arith import CmpIPredicate, integer_math
from pymlir.dialects.arith.integer import width_of
from pymlir.ir import Attribute, Folded, IntegerAttr, Type, Value, constant_int, i1, index
from pymlir.ir.integers import signed, unsigned
from pymlir.ods import (
    AnyInteger,
    BoolAttr,
    Commutative,
    ConstantLike,
    Dialect,
    EnumKind,
    IndexAttr,
    NoMemoryEffect,
    OpValue,
    Pure,
    attr,
    operand,
    result,
)
from pymlir.ods.interfaces import IntegerFunction
from pymlir.rewrite.patterns import canonical

__all__ = [
    "Add", "And", "BoolConstant", "CastS", "CastU", "CeilDivS", "CeilDivU", "Cmp", "Constant",
    "DivS", "DivU", "FloorDivS", "MaxS", "MaxU", "MinS", "MinU", "Mul", "Or", "RemS", "RemU",
    "ShL", "ShRS", "ShRU", "SizeOf", "Sub", "XOr", "dialect",
]  # fmt: skip

_WIDTHS = 64, 32
"""A fold has to hold on targets of either width."""


def _constant(value: Attribute, type: Type) -> Value | None:
    if not isinstance(value, IntegerAttr) or value.type is not type:
        return None
    if type is i1:
        return BoolConstant(bool(value.value))
    return Constant(value.value) if type is index else None


dialect = Dialect(
    "index", "Arithmetic on `index`, at any target's width.", constant=_constant, is_lane_wise=True
)

_Predicate = EnumKind(
    "index.cmp_predicate", CmpIPredicate.enum, "How to compare two indices.", format="$value"
)


class Constant(OpValue, name="index.constant"):
    """An index."""

    traits = [ConstantLike, Pure]
    format = "attr-dict $value"

    value: int = attr(IndexAttr)
    output = result(index)

    def result_names(self) -> Sequence[str]:
        return (f"idx{self.value}",)


class BoolConstant(OpValue, name="index.bool.constant"):
    """True or false, as a folded comparison gives."""

    traits = [ConstantLike, Pure]
    format = "attr-dict $value"

    value: bool = attr(BoolAttr)
    output = result(i1)

    def result_names(self) -> Sequence[str]:
        return ("true" if self.value else "false",)


class SizeOf(OpValue, name="index.sizeof"):
    """The number of bits in an index."""

    traits = [Pure]
    format = "attr-dict"

    output = result(index)


class Binary(OpValue, IntegerFunction):
    """An op on two indices."""

    traits = [NoMemoryEffect]
    format = "$lhs `,` $rhs attr-dict"

    lhs: Value = operand(index)
    rhs: Value = operand(index)
    output = result(index)

    compute: ClassVar[staticmethod[[int, int, int], int | None]]
    identity: ClassVar[int | None] = None
    """The right operand that leaves the left one as it is."""

    @property
    def integer_function(self) -> str:
        return f"{self.name.removeprefix('index.')}i"

    def fold(self) -> Folded:
        left, right = constant_int(self.lhs), constant_int(self.rhs)
        if right is None:
            return None
        if left is None:
            return self.lhs if right == self.identity else None
        wide, narrow = (self.compute(left, right, width) for width in _WIDTHS)
        if wide is None or narrow is None or unsigned(wide - narrow, 32):
            return None
        return IntegerAttr(wide, index)


class _Associative(Binary):
    traits = [Pure, Commutative]


class Add(_Associative, name="index.add"):
    """The sum."""

    compute, identity = staticmethod(integer_math.add), 0


class Sub(Binary, name="index.sub"):
    """The difference."""

    traits = [Pure]
    compute, identity = staticmethod(integer_math.subtract), 0


class Mul(_Associative, name="index.mul"):
    """The product."""

    compute, identity = staticmethod(integer_math.multiply), 1

    def fold(self) -> Folded:
        return self.rhs if constant_int(self.rhs) == 0 else super().fold()


class DivS(Binary, name="index.divs"):
    """The signed quotient, rounded towards zero."""

    compute = staticmethod(integer_math.divide_signed)


class DivU(Binary, name="index.divu"):
    """The unsigned quotient, rounded down."""

    compute = staticmethod(integer_math.divide_unsigned)


class CeilDivS(Binary, name="index.ceildivs"):
    """The signed quotient, rounded up."""

    compute = staticmethod(integer_math.ceil_divide_signed)


class CeilDivU(Binary, name="index.ceildivu"):
    """The unsigned quotient, rounded up."""

    compute = staticmethod(integer_math.ceil_divide_unsigned)


class FloorDivS(Binary, name="index.floordivs"):
    """The signed quotient, rounded down."""

    compute = staticmethod(integer_math.floor_divide_signed)


class RemS(Binary, name="index.rems"):
    """The signed remainder, with the dividend's sign."""

    compute = staticmethod(integer_math.remainder_signed)


class RemU(Binary, name="index.remu"):
    """The unsigned remainder."""

    compute = staticmethod(integer_math.remainder_unsigned)


class MaxS(_Associative, name="index.maxs"):
    """The greater, as signed numbers."""

    compute = staticmethod(integer_math.max_signed)


class MaxU(_Associative, name="index.maxu"):
    """The greater, as unsigned numbers."""

    compute = staticmethod(integer_math.max_unsigned)


class MinS(_Associative, name="index.mins"):
    """The lesser, as signed numbers."""

    compute = staticmethod(integer_math.min_signed)


class MinU(_Associative, name="index.minu"):
    """The lesser, as unsigned numbers."""

    compute = staticmethod(integer_math.min_unsigned)


class ShL(Binary, name="index.shl"):
    """Shifts left. A shift by the width or more gives poison."""

    traits = [Pure]
    compute = staticmethod(integer_math.shift_left)


class ShRS(Binary, name="index.shrs"):
    """Shifts right, copying the sign."""

    traits = [Pure]
    compute = staticmethod(integer_math.shift_right_signed)


class ShRU(Binary, name="index.shru"):
    """Shifts right, with zeros."""

    traits = [Pure]
    compute = staticmethod(integer_math.shift_right_unsigned)


class And(_Associative, name="index.and"):
    """Bitwise and."""

    compute = staticmethod(integer_math.bit_and)


class Or(_Associative, name="index.or"):
    """Bitwise or."""

    compute = staticmethod(integer_math.bit_or)


class XOr(_Associative, name="index.xor"):
    """Bitwise exclusive or."""

    compute = staticmethod(integer_math.bit_xor)


@canonical
def combine_constants(op: _Associative) -> Value | None:
    inner = op.lhs
    if type(inner) is not type(op) or constant_int(op.rhs) is None:
        return None
    assert isinstance(inner, Binary)
    if constant_int(inner.rhs) is None or constant_int(inner.lhs) is not None:
        return None
    return type(op)(inner.lhs, type(op)(inner.rhs, op.rhs))


class _Cast(OpValue, IntegerFunction):
    traits = [Pure]
    format = "$input attr-dict `:` type($input) `to` type($output)"

    input: Value = operand(AnyInteger | index)
    output = result(AnyInteger | index)

    read: ClassVar[staticmethod[[int, int], int]]

    def verify_types(self) -> None:
        if (self.input.type is index) == (self.type is index):
            raise self.error(f"types '{self.input.type}' and '{self.type}' are cast incompatible")

    def fold(self) -> Folded:
        number = constant_int(self.input)
        if number is None:
            return None
        widths = _WIDTHS if self.input.type is index else [width_of(self.input.type)]
        answers = {IntegerAttr(self.read(number, width), self.type) for width in widths}
        return answers.pop() if len(answers) == 1 else None


class CastS(_Cast, name="index.casts"):
    """Casts to or from `index`, truncating or copying the sign."""

    read, integer_function = staticmethod(signed), "index_cast"


class CastU(_Cast, name="index.castu"):
    """Casts to or from `index`, truncating or widening with zeros."""

    read, integer_function = staticmethod(unsigned), "index_castui"


def _bounds(value: Value, read: Any, width: int) -> tuple[int, int] | None:
    """The range of a constant, or of a minimum or maximum with one."""
    half = 1 << width - 1
    low, high = (-half, half - 1) if read is signed else (0, 2 * half - 1)
    if (number := constant_int(value)) is not None:
        return read(number, width), read(number, width)
    if isinstance(value, (MinS, MaxS) if read is signed else (MinU, MaxU)):
        if (number := constant_int(value.rhs)) is not None:
            limit = read(number, width)
            return (low, limit) if isinstance(value, MinS | MinU) else (limit, high)
    return None


class Cmp(OpValue, name="index.cmp"):
    """Compares indices. A predicate that starts with `s` reads them as signed."""

    traits = [Pure]
    format = "`` $predicate `(` $lhs `,` $rhs `)` attr-dict"

    predicate: str = attr(_Predicate, name="pred")
    lhs: Value = operand(index)
    rhs: Value = operand(index)
    output = result(i1)

    def _answers(self, read: Any, width: int) -> set[bool]:
        span, number = _bounds(self.lhs, read, width), constant_int(self.rhs)
        if span is None or number is None:
            return {True, False}
        limit, relation = read(number, width), integer_math.RELATIONS[self.predicate[-2:]]
        return {relation(each, limit) for each in (*span, min(max(limit, span[0]), span[1]))}

    def fold(self) -> Folded:
        if self.lhs is self.rhs:
            return IntegerAttr(integer_math.compare(self.predicate, 0, 0, 64), i1)
        for read in {"s": [signed], "u": [unsigned]}.get(self.predicate[0], [signed, unsigned]):
            answers = {answer for width in _WIDTHS for answer in self._answers(read, width)}
            if len(answers) == 1:
                return IntegerAttr(answers.pop(), i1)
        return None


@canonical
def compare_terms_of_difference(op: Cmp) -> Value | None:
    # The ordering predicates would go wrong where the difference wraps around.
    if op.predicate in ("eq", "ne"):
        if isinstance(op.lhs, Sub) and constant_int(op.rhs) == 0:
            return Cmp(op.predicate, op.lhs.lhs, op.lhs.rhs)
        if isinstance(op.rhs, Sub) and constant_int(op.lhs) == 0:
            return Cmp(op.predicate, op.rhs.rhs, op.rhs.lhs)
    return None
