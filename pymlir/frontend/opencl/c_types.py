"""The types of OpenCL C, with their sizes and layouts."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from pymlir.analysis.sizes import round_up as round_up
from pymlir.ir import IntegerType, MLIRError, Type, VectorType, f16, f32, f64

VECTOR_LENGTHS = (2, 3, 4, 8, 16)
_SCALAR_NAMES = {
    ("b", 8): "bool", ("s", 8): "char", ("u", 8): "uchar", ("s", 16): "short", ("u", 16): "ushort",
    ("s", 32): "int", ("u", 32): "uint", ("s", 64): "long", ("u", 64): "ulong", ("f", 16): "half",
    ("f", 32): "float", ("f", 64): "double",
}  # fmt: skip


class Numeric(NamedTuple):
    """A scalar or a vector. The kind is s(igned), u(nsigned), f(loat) or b(ool)."""

    kind: str
    bits: int
    lanes: int = 1

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_vector(self) -> bool:
        return self.lanes > 1

    @property
    def scalar(self) -> Numeric:
        return Numeric(self.kind, self.bits)

    @property
    def size(self) -> int:
        return self.bits // 8 * (4 if self.lanes == 3 else self.lanes)

    @property
    def alignment(self) -> int:
        return self.size

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        low = -(1 << self.bits - 1) if self.kind == "s" else 0
        return low, low + (1 << self.bits) - 1

    @property
    def mlir(self) -> Type:
        return _mlir_type(self)

    def with_lanes(self, lanes: int) -> Numeric:
        return Numeric(self.kind, self.bits, lanes)

    def with_kind(self, kind: str) -> Numeric:
        return Numeric(kind, self.bits, self.lanes)

    def __str__(self) -> str:
        return _SCALAR_NAMES[self.kind, self.bits] + (str(self.lanes) if self.is_vector else "")


@cache
def _mlir_type(type: Numeric) -> Type:
    if type.is_vector:
        return VectorType([type.lanes], type.scalar.mlir)
    if type.is_float:
        return {16: f16, 32: f32, 64: f64}[type.bits]
    return IntegerType(1 if type.kind == "b" else type.bits)


class Qualified(NamedTuple):
    """The type of an object. An array's qualifiers are its elements' too.

    Beside C's, the qualifier "packed" says that the object may be misaligned, "private" that this
    space was written out, and "sampler" that a `uint` is one.
    """

    type: CType
    space: str = "private"
    qualifiers: frozenset[str] = frozenset()
    aligned: int = 0
    """The alignment that an attribute gave it, if one did."""

    @property
    def alignment(self) -> int:
        return self.aligned or self.type.alignment

    def with_alignment(self, alignment: int) -> Qualified:
        is_packed = alignment < self.type.alignment
        qualifiers = self.qualifiers | {"packed"} if is_packed else self.qualifiers
        return Qualified(self.type, self.space, qualifiers, alignment)

    def with_qualifiers(self, *words: str) -> Qualified:
        return self._replace(qualifiers=self.qualifiers.union(words))

    @property
    def is_read_only(self) -> bool:
        return "const" in self.qualifiers or self.space == "constant"

    def holding(self, type: CType) -> Qualified:
        return Qualified(type, self.space, self.qualifiers)

    def __str__(self) -> str:
        space = [] if self.space in ("private", "generic") else [f"__{self.space}"]
        written = sorted(self.qualifiers & {"const", "restrict", "volatile"})
        return " ".join([*space, *written, str(self.type)])


@dataclass(frozen=True)
class PointerTo:
    target: Qualified
    size = alignment = 8

    def __str__(self) -> str:
        return f"{self.target} *"


@dataclass(frozen=True)
class Array:
    element: CType
    length: int | None

    @property
    def size(self) -> int:
        if self.length is None:
            raise MLIRError(f"the size of '{self}' is unknown")
        return self.length * self.element.size

    @property
    def alignment(self) -> int:
        return self.element.alignment

    def __str__(self) -> str:
        element, bracket, inner = str(self.element).partition("[")
        return f"{element}[{'' if self.length is None else self.length}]{bracket}{inner}"


class Member(NamedTuple):
    """A field of a record."""

    name: str | None
    declared: Qualified
    offset: int


@dataclass(eq=False)
class Record:
    """A struct or a union. It is incomplete until `lay_out`."""

    keyword: str
    name: str | None
    members: list[Member] = field(default_factory=list)
    alignment: int = 1
    is_complete: bool = False
    _end: int = 0

    @property
    def size(self) -> int:
        if not self.is_complete:
            raise MLIRError(f"'{self}' is incomplete")
        return round_up(self._end, self.alignment)

    def lay_out(self, name: str | None, declared: Qualified, alignment: int) -> None:
        """Add a member."""
        offset = 0 if self.keyword == "union" else round_up(self._end, alignment)
        self.members.append(Member(name, declared.with_alignment(alignment), offset))
        self._end = max(self._end, offset + declared.type.size)
        self.alignment = max(self.alignment, alignment)

    def find(self, name: str) -> Member | None:
        """A member by name, looking inside those that have none."""
        for member in self.members:
            if member.name == name:
                return member
            if member.name is None and isinstance(member.declared.type, Record):
                if inner := member.declared.type.find(name):
                    return inner._replace(offset=member.offset + inner.offset)
        return None

    def __str__(self) -> str:
        return f"{self.keyword} {self.name or '(unnamed)'}"


class Void:
    size = alignment = 1

    def __str__(self) -> str:
        return "void"


@dataclass(frozen=True)
class ImageType:
    name: str
    access: str = "read_only"
    alignment = 8

    @property
    def size(self) -> int:
        raise MLIRError("an image can only be a parameter of a function")

    @property
    def dimensions(self) -> int:
        """Without that of an array's layers."""
        return int(self.name[5])

    @property
    def is_array(self) -> bool:
        return "array" in self.name

    @property
    def is_depth(self) -> bool:
        return "depth" in self.name

    def __str__(self) -> str:
        return f"{self.access} {self.name}"


CType = Numeric | PointerTo | Array | Record | Void | ImageType

VOID = Void()
SCALARS = {name: Numeric(*key) for key, name in _SCALAR_NAMES.items()}
BOOL, CHAR, UCHAR, _, _, INT, UINT, LONG, ULONG, HALF, FLOAT, DOUBLE = SCALARS.values()
NUMERICS = SCALARS | {
    f"{name}{lanes}": scalar.with_lanes(lanes)
    for name, scalar in SCALARS.items()
    if scalar != BOOL
    for lanes in VECTOR_LENGTHS
}
NAMED_TYPES = NUMERICS | {
    "size_t": ULONG, "uintptr_t": ULONG, "ptrdiff_t": LONG, "intptr_t": LONG,
    "cl_mem_fence_flags": UINT, "event_t": ULONG,
}  # fmt: skip
ACCESSES = "read_only", "write_only", "read_write"
_IMAGES = "1d 1d_array 1d_buffer 2d 2d_array 2d_depth 2d_array_depth 3d".split()
OPAQUE_TYPES = {f"image{each}_t": Qualified(ImageType(f"image{each}_t")) for each in _IMAGES} | {
    "sampler_t": Qualified(UINT).with_qualifiers("sampler")
}


def holds_pointer(type: CType) -> bool:
    if isinstance(type, Record):
        return any(holds_pointer(member.declared.type) for member in type.members)
    return holds_pointer(type.element) if isinstance(type, Array) else isinstance(type, PointerTo)


def promoted(type: Numeric) -> Numeric:
    """C's integer promotion, which leaves vectors alone."""
    return INT if type.bits < 32 and not type.is_float and not type.is_vector else type


def _rank(type: Numeric) -> tuple[bool, int, bool]:
    return type.is_float, type.bits, type.kind == "u"


def common_type(left: Numeric, right: Numeric) -> Numeric:
    """The type in which a binary operator works."""
    if not left.is_vector and not right.is_vector:
        return max(promoted(left), promoted(right), key=_rank)
    vector, other = (left, right) if left.is_vector else (right, left)
    if other != vector and (other.is_vector or other.is_float > vector.is_float):
        raise MLIRError(f"operands of types '{left}' and '{right}' do not go together")
    return vector


def truth_type(compared: Numeric) -> Numeric:
    """The type that comparing values of a type gives."""
    return compared.with_kind("s") if compared.is_vector else INT
