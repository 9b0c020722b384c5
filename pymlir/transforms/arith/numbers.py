"""Scalars with Python's operators, which build ops. Unlike MLIR's integers, they have a sign."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from pymlir.dialects import arith, math
from pymlir.dialects import complex as complex_
from pymlir.ir import (
    ComplexType,
    FloatType,
    IntegerType,
    Type,
    Value,
    bit_width,
    element_type,
    f32,
    i1,
    index,
)
from pymlir.transforms.arith.narrow_floats import bits_of, to_float

Operand: TypeAlias = "Number | float"
_ORDERED = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


def signless(element: Type) -> Type:
    return IntegerType(element.width) if isinstance(element, IntegerType) else element


class Number:
    """`value`, read as `type`: the element type that a framework gave it."""

    def __init__(self, value: Value, type: Type | None = None) -> None:
        self.value = value
        self.type = value.type if type is None else element_type(type)
        self.is_float = isinstance(self.type, FloatType)
        self.is_complex = isinstance(self.type, ComplexType)
        self.is_unsigned = self.type is i1 or getattr(self.type, "sign", "") == "u"

    @property
    def width(self) -> int:
        return bit_width(self.type)

    def like(self, other: Operand) -> Number:
        return other if isinstance(other, Number) else constant(other, self.type)

    def apply(self, kind: Callable[..., Value], *others: Operand) -> Number:
        """Build an op on numbers of this type, whose result has it too."""
        return Number(kind(self.value, *[self.like(each).value for each in others]), self.type)

    def _by_kind(self, others: list[Operand], *kinds: Any) -> Number:
        """`kinds` are the ops for complex numbers, floats, signed and unsigned integers."""
        kind = 0 if self.is_complex else 1 if self.is_float else 2 + self.is_unsigned
        return self.apply(kinds[min(kind, len(kinds) - 1)], *others)

    def __add__(self, other: Operand) -> Number:
        integer = arith.OrI if self.type is i1 else arith.AddI
        return self._by_kind([other], complex_.Add, arith.AddF, integer)

    def __sub__(self, other: Operand) -> Number:
        return self._by_kind([other], complex_.Sub, arith.SubF, arith.SubI)

    def __mul__(self, other: Operand) -> Number:
        integer = arith.AndI if self.type is i1 else arith.MulI
        return self._by_kind([other], complex_.Mul, arith.MulF, integer)

    def __truediv__(self, other: Operand) -> Number:
        return self._by_kind([other], complex_.Div, arith.DivF, arith.DivSI, arith.DivUI)

    def __mod__(self, other: Operand) -> Number:
        return self._by_kind([other], None, arith.RemF, arith.RemSI, arith.RemUI)

    def __radd__(self, other: float) -> Number:
        return self + other

    def __rsub__(self, other: float) -> Number:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Number:
        return self * other

    def __rtruediv__(self, other: float) -> Number:
        return self.like(other) / self

    def __neg__(self) -> Number:
        is_integer = not (self.is_float or self.is_complex)
        return 0 - self if is_integer else self._by_kind([], complex_.Neg, arith.NegF)

    def __abs__(self) -> Number:
        if self.is_complex:
            return Number(complex_.Abs(self.value))
        return self if self.is_unsigned else self._by_kind([], None, math.AbsF, math.AbsI)

    def __and__(self, other: Operand) -> Number:
        return self.apply(arith.AndI, other)

    def __or__(self, other: Operand) -> Number:
        return self.apply(arith.OrI, other)

    def __xor__(self, other: Operand) -> Number:
        return self.apply(arith.XOrI, other)

    def __invert__(self) -> Number:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Number:
        return self.apply(arith.ShLI, other)

    def __rshift__(self, other: Operand) -> Number:
        return self.apply(arith.ShRUI if self.is_unsigned else arith.ShRSI, other)

    def compare(self, relation: str, other: Operand) -> Number:
        other = self.like(other)
        if self.is_complex:
            parts = self.real.compare(relation, other.real), self.imag.compare(relation, other.imag)
            return where(self.real.eq(other.real), parts[1], parts[0])
        if self.is_float:
            return Number(arith.CmpF(_ORDERED[relation], self.value, other.value))
        sign = "" if relation in ("eq", "ne") else "u" if self.is_unsigned else "s"
        return Number(arith.CmpI(sign + relation, self.value, other.value))

    def eq(self, other: Operand) -> Number:
        return self.compare("eq", other)

    def ne(self, other: Operand) -> Number:
        return self.compare("ne", other)

    def __lt__(self, other: Operand) -> Number:
        return self.compare("lt", other)

    def __le__(self, other: Operand) -> Number:
        return self.compare("le", other)

    def __gt__(self, other: Operand) -> Number:
        return self.compare("gt", other)

    def __ge__(self, other: Operand) -> Number:
        return self.compare("ge", other)

    def max(self, other: Operand) -> Number:
        if self.is_complex:
            return where(self >= other, self, other)
        return self._by_kind([other], None, arith.MaximumF, arith.MaxSI, arith.MaxUI)

    def min(self, other: Operand) -> Number:
        if self.is_complex:
            return where(self <= other, self, other)
        return self._by_kind([other], None, arith.MinimumF, arith.MinSI, arith.MinUI)

    @property
    def real(self) -> Number:
        return Number(complex_.Re(self.value)) if self.is_complex else self

    @property
    def imag(self) -> Number:
        return Number(complex_.Im(self.value)) if self.is_complex else self.like(0)

    def conj(self) -> Number:
        return make_complex(self.real, -self.imag) if self.is_complex else self

    def bits(self, sign: str = "u") -> Number:
        """The same bits, as an integer: unsigned, or with "" signed."""
        return Number(
            bits_of(self.value) if self.is_float else self.value, IntegerType(self.width, sign)
        )

    def bitcast(self, type: Type) -> Number:
        is_same = self.value.type is signless(type)
        return Number(
            self.value if is_same else arith.Bitcast(self.value, type=signless(type)), type
        )

    def to(self, type: Type) -> Number:
        """The nearest number of another type."""
        if type is self.type:
            return self
        if isinstance(type, ComplexType):
            return make_complex(self.real.to(type.element), self.imag.to(type.element))
        if self.is_complex:
            return self.real.to(type)
        if type is i1:
            return self.ne(0)
        if self.is_float:
            return (
                Number(to_float(self.value, type))
                if isinstance(type, FloatType)
                else _saturate(self, type)
            )
        return Number(_convert_integer(self, signless(type)), type)


def _convert_integer(number: Number, type: Type) -> Value:
    value, is_unsigned = number.value, number.is_unsigned
    if value.type is type:
        return value
    if value.type is index and isinstance(type, FloatType):
        return arith.SIToFP(arith.IndexCast(value, type=IntegerType(64)), type=type)
    if isinstance(type, FloatType):
        return (arith.UIToFP if is_unsigned else arith.SIToFP)(value, type=type)
    if index in (type, value.type):
        return (arith.IndexCastUI if is_unsigned else arith.IndexCast)(value, type=type)
    if bit_width(type) < number.width:
        return arith.TruncI(value, type=type)
    return (arith.ExtUI if is_unsigned else arith.ExtSI)(value, type=type)


def _saturate(number: Number, type: Type) -> Number:
    x, width = widened(number), bit_width(type)
    is_unsigned = getattr(type, "sign", "") == "u"
    low, end = (0, 2**width) if is_unsigned else (-(2 ** (width - 1)), 2 ** (width - 1))
    whole = (arith.FPToUI if is_unsigned else arith.FPToSI)(x.value, type=signless(type))
    inside = where(x <= low, low, where(x >= end, end - 1, Number(whole, type)))
    return where(x.ne(x), 0, inside)


def constant(number: float, type: Type) -> Number:
    if isinstance(type, ComplexType):
        return make_complex(constant(number, type.element), constant(0, type.element))
    if isinstance(type, FloatType):
        return Number(arith.Constant(float(number), type))
    width = bit_width(type)
    wrapped = (int(number) + (1 << width - 1)) % (1 << width) - (1 << width - 1)
    return Number(arith.Constant(wrapped, signless(type)), type)


def make_complex(real: Number, imaginary: Number) -> Number:
    return Number(complex_.Create(real.value, imaginary.value))


def where(condition: Number, true: Operand, false: Operand) -> Number:
    known = true if isinstance(true, Number) else false
    assert isinstance(known, Number)
    chosen = arith.Select(condition.value, known.like(true).value, known.like(false).value)
    return Number(chosen, known.type)


def widened(number: Number, type: Type = f32) -> Number:
    """A float in at least this precision."""
    return number.to(type) if number.is_float and number.width < bit_width(type) else number


def computed_in(type: Type) -> Callable[[Callable[..., Number]], Callable[..., Number]]:
    """Makes a function of floats work in at least this precision, and round once."""

    def decorate(function: Callable[..., Number]) -> Callable[..., Number]:
        @wraps(function)
        def wide(*numbers: Number) -> Number:
            return function(*[widened(each, type) for each in numbers]).to(numbers[0].type)

        return wide

    return decorate
