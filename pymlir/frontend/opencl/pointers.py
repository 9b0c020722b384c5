"""Pointers. Each is a buffer and an offset, so that an access is a plain subscript of a memref.

Where the buffer is not known until run time, the pointer holds its number instead, and an access
tests that against each buffer that it could be.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from math import gcd

from pymlir.dialects import arith
from pymlir.frontend.opencl.c_types import LONG, ULONG, CType, PointerTo, Qualified, Record
from pymlir.frontend.opencl.numbers import Number, convert, from_index, known
from pymlir.frontend.opencl.operators import binary
from pymlir.ir import MLIRError, Value, index

_OFFSET_BITS = 40
"""A pointer in memory, or cast to an integer, is its buffer's number above so many bits."""


@dataclass(eq=False)
class Buffer:
    """The memory of one variable, argument or string."""

    number: int
    name: str
    declared: Qualified
    size: int | None
    contents: bytes | None = None
    """What a buffer at program scope starts with."""
    argument: Value | None = None
    """The kernel's argument that gives the buffer."""
    is_written: bool = False
    has_escaped: bool = False
    """Whether a pointer of unknown buffer may point here."""


@dataclass(frozen=True, eq=False)
class Offset:
    """A count of bytes: a constant, and index values each times its stride."""

    constant: int = 0
    strides: Mapping[Value, int] = field(default_factory=dict)

    def plus(self, other: Offset, sign: int = 1) -> Offset:
        strides = dict(self.strides)
        for value, stride in other.strides.items():
            strides[value] = strides.get(value, 0) + sign * stride
        kept = {value: stride for value, stride in strides.items() if stride}
        return Offset(self.constant + sign * other.constant, kept)

    @property
    def divisor(self) -> int:
        return gcd(self.constant, *self.strides.values())

    def emit(self, unit: int) -> Value:
        """The offset as a count of elements of `unit` bytes."""
        if self.divisor % unit:
            return arith.DivSI(self.emit(1), arith.Constant(unit, index))
        terms = [
            value if stride == unit else arith.MulI(value, arith.Constant(stride // unit, index))
            for value, stride in self.strides.items()
        ]
        if self.constant or not terms:
            terms.append(arith.Constant(self.constant // unit, index))
        return reduce(arith.AddI, terms)

    def as_number(self, unit: int) -> Number:
        if self.strides:
            return from_index(self.emit(unit), LONG)
        return known(self.constant // unit, LONG)


@dataclass(frozen=True, eq=False)
class Pointer:
    """`buffer` is a known buffer or the number of one, where 0 is the null pointer's."""

    type: PointerTo
    buffer: Buffer | Number
    offset: Offset = Offset()

    @property
    def target(self) -> Qualified:
        return self.type.target

    def retyped(self, type: CType, bytes_on: int = 0) -> Pointer:
        """A pointer to something else at, or inside, the same place."""
        offset = Offset(self.offset.constant + bytes_on, self.offset.strides)
        return Pointer(PointerTo(self.target.holding(type)), self.buffer, offset)

    def moved(self, count: Number, sign: int = 1) -> Pointer:
        """The pointer `count` elements on."""
        if count.type.is_float or count.type.is_vector:
            raise MLIRError(f"an offset or subscript must be an integer, not '{count.type}'")
        size = self.target.type.size
        if count.is_known:
            step = Offset(convert(count, LONG).data * size)
        else:
            step = Offset(0, {count.as_index(): size})
        return replace(self, offset=self.offset.plus(step, sign))

    def member(self, name: str) -> Pointer:
        record = self.target.type
        assert isinstance(record, Record)
        if (member := record.find(name)) is None:
            raise MLIRError(f"'{record}' has no member named '{name}'")
        qualifiers = self.target.qualifiers | member.declared.qualifiers
        declared = Qualified(member.declared.type, self.target.space, qualifiers)
        return Pointer(PointerTo(declared), self.buffer, self.offset.plus(Offset(member.offset)))

    def buffer_number(self) -> Number:
        if isinstance(self.buffer, Number):
            return self.buffer
        self.buffer.has_escaped = True
        return known(self.buffer.number, LONG)

    def address(self) -> Number:
        base = binary("<<", self.buffer_number(), known(_OFFSET_BITS, LONG))
        return convert(binary("+", base, self.offset.as_number(1)), ULONG)


def null(type: PointerTo) -> Pointer:
    return Pointer(type, known(0, LONG))


def at_address(address: Number, type: PointerTo) -> Pointer:
    """The inverse of `Pointer.address`. It rounds, since a pointer may lie before its buffer."""
    address, bits = convert(address, LONG), known(_OFFSET_BITS, LONG)
    number = binary(">>", binary("+", address, known(1 << _OFFSET_BITS - 1, LONG)), bits)
    rest = binary("-", address, binary("<<", number, bits))
    offset = Offset(rest.data) if rest.is_known else Offset(0, {rest.as_index(): 1})
    return Pointer(type, number, offset)


@dataclass(frozen=True, eq=False)
class Aggregate:
    """The value of a struct or union: the place that holds it."""

    type: Record
    place: Pointer


@dataclass(frozen=True)
class Nothing:
    """The value of a void expression."""

    type: CType


Operand = Number | Pointer | Aggregate | Nothing
