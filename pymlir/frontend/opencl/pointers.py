"""Pointers. Each is a buffer and an offset, so that an access is a plain subscript of a memref.

Where the buffer is not known until run time, the pointer holds its number instead, and an access
tests that against each buffer that it could be.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pymlir.analysis.forms import Form
from pymlir.analysis.integer_rules import opaque
from pymlir.dialects import arith
from pymlir.frontend.opencl.c_types import (
    LONG,
    ULONG,
    CType,
    ImageType,
    PointerTo,
    Qualified,
    Record,
)
from pymlir.frontend.opencl.numbers import Number, convert, from_index, known
from pymlir.frontend.opencl.operators import binary
from pymlir.ir import MLIRError, Value, index
from pymlir.transforms.indices import FormBuilder

SPACES = "private", "global", "local", "constant"
"""A buffer's number, divided by their count, leaves the position of its address space."""
OFFSET_BITS = 40
"""A pointer in memory is its buffer's number above so many bits."""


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

    @property
    def is_from_host(self) -> bool:
        return self.argument is not None and self.declared.space != "local"


def scaled(count: Value, size: int) -> Form:
    """The offset of so many elements, where `count` is an index."""
    return opaque(count) * size


def subscript(offset: Form, unit: int) -> Value:
    """Build an offset as a count of elements of `unit` bytes.

    Only the part that is not plainly a multiple is divided, so the rest stays linear.
    """
    count, rest = offset.split(unit)
    if rest.terms:  # Then `unit` is a scalar's size, and so a power of two.
        shift = arith.Constant(unit.bit_length() - 1, index)
        count += opaque(arith.ShRSI(subscript(rest, 1), shift))
    return FormBuilder()(count)


def count_of(offset: Form, unit: int) -> Number:
    if offset.terms:
        return from_index(subscript(offset, unit), LONG)
    return known(offset.constant // unit, LONG)


@dataclass(frozen=True, eq=False)
class Pointer:
    """`buffer` is a known buffer or the number of one, where 0 is the null pointer's."""

    type: PointerTo
    buffer: Buffer | Number
    offset: Form = Form()
    """In bytes."""

    @property
    def target(self) -> Qualified:
        return self.type.target

    @property
    def may_be_shared(self) -> bool:
        """Whether another work-item may write there."""
        declared = self.buffer.declared if isinstance(self.buffer, Buffer) else self.target
        return declared.space not in ("private", "constant")

    def retyped(self, type: CType, bytes_on: int = 0) -> Pointer:
        """A pointer to something else at, or inside, the same place."""
        offset = self.offset + bytes_on
        return Pointer(PointerTo(self.target.holding(type)), self.buffer, offset)

    def moved(self, count: Number, sign: int = 1) -> Pointer:
        """The pointer `count` elements on."""
        if count.type.is_float or count.type.is_vector:
            raise MLIRError(f"an offset or subscript must be an integer, not '{count.type}'")
        size = self.target.type.size
        if count.is_known:
            step = Form(convert(count, LONG).data * size)
        else:
            step = scaled(count.as_index(), size)
        return replace(self, offset=self.offset + step * sign)

    def member(self, name: str) -> Pointer:
        record = self.target.type
        assert isinstance(record, Record)
        if (member := record.find(name)) is None:
            raise MLIRError(f"'{record}' has no member named '{name}'")
        qualifiers = self.target.qualifiers | member.declared.qualifiers
        declared = Qualified(
            member.declared.type, self.target.space, qualifiers, member.declared.aligned
        )
        return Pointer(PointerTo(declared), self.buffer, self.offset + member.offset)

    def buffer_number(self) -> Number:
        if isinstance(self.buffer, Number):
            return self.buffer
        self.buffer.has_escaped = True
        return known(self.buffer.number, LONG)

    def address(self) -> Number:
        base = binary("<<", self.buffer_number(), known(OFFSET_BITS, LONG))
        return convert(binary("+", base, count_of(self.offset, 1)), ULONG)


def null(type: PointerTo) -> Pointer:
    return Pointer(type, known(0, LONG))


def at_address(address: Number, type: PointerTo) -> Pointer:
    """The inverse of `Pointer.address`. It rounds, since a pointer may lie before its buffer."""
    address, bits = convert(address, LONG), known(OFFSET_BITS, LONG)
    number = binary(">>", binary("+", address, known(1 << OFFSET_BITS - 1, LONG)), bits)
    rest = binary("-", address, binary("<<", number, bits))
    offset = Form(rest.data) if rest.is_known else scaled(rest.as_index(), 1)
    return Pointer(type, number, offset)


@dataclass(frozen=True, eq=False)
class Aggregate:
    """The value of a struct or union: the place that holds it."""

    type: Record
    place: Pointer


@dataclass(frozen=True, eq=False)
class Image:
    """An image parameter of the kernel: its dense texels, and the arguments that describe them."""

    type: ImageType
    texels: Pointer
    sizes: Sequence[Number]
    """Width, height and depth. An array's layers count as the dimension after its last."""
    order: Number
    channel_type: Number
    uses: set[str] = field(default_factory=set)
    """The suffixes of the functions that access it, and "any" if the kernel asks for its type."""


@dataclass(frozen=True)
class Nothing:
    """The value of a void expression."""

    type: CType


Operand = Number | Pointer | Aggregate | Image | Nothing
