"""LLVM's types, and the builtin types that stand for the rest of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary, WeakSet

from pymlir.dialects.llvm.base import dialect
from pymlir.ir import FloatType, IntegerType, MLIRError, OpaqueType, Type, VectorType
from pymlir.ir.shaped import VectorElement
from pymlir.ir.strings import quote
from pymlir.ods import SignlessInteger, TypeConstraint, TypeDef
from pymlir.ods.constraints import Constraint, as_constraint
from pymlir.syntax import AttributeParser, AttributePrinter
from pymlir.syntax.cursor import token

_FLOATS = frozenset(("bf16", "f16", "f32", "f64", "f80", "f128"))
_TIMES = token("x")


class LLVMType(TypeDef):
    """The base of the dialect's types."""


def parse_inner_type(parser: AttributeParser) -> Type:
    """A type inside another, where the dialect's own go without `!llvm.`."""
    start, mnemonic = parser.position, parser.optional_keyword(dialect.types)
    if mnemonic is None:
        return parser.type()
    try:
        found: Type = parser.nested(dialect.types[mnemonic].parse, parser)
    except MLIRError as error:
        raise error.at((parser.source, start)) from None
    return found


def inner_type_text(printer: AttributePrinter, type: Type) -> str:
    text = printer.type(type)
    is_short = isinstance(type, LLVMType) and not is_float(type) and is_compatible(type)
    return text.removeprefix("!llvm.") if is_short else text


class VoidType(LLVMType, name="llvm.void"):
    """The result of a function that returns nothing."""


class TokenType(LLVMType, name="llvm.token"):
    """A value that cannot be inspected, stored or merged."""


class LabelType(LLVMType, name="llvm.label"):
    """The type of a block."""


class MetadataType(LLVMType, name="llvm.metadata"):
    """The type of a metadata operand."""


class PPCFP128Type(LLVMType, VectorElement, name="llvm.ppc_fp128"):
    """PowerPC's pair of doubles."""


class X86AMXType(LLVMType, name="llvm.x86_amx"):
    """An AMX tile."""


class PointerType(LLVMType, VectorElement, name="llvm.ptr", format="(`<` $address_space^ `>`)?"):
    """An opaque pointer into an address space."""

    address_space: int = 0

    def verify(self) -> None:
        if not 0 <= self.address_space < 2**32:
            raise MLIRError("an address space must fit 32 bits, unsigned")


class ArrayType(LLVMType, name="llvm.array"):
    """`!llvm.array<4 x f32>`."""

    count: int
    element: Type

    def verify(self) -> None:
        if self.count < 0:
            raise MLIRError("an array's length cannot be negative")
        if isinstance(self.element, _UNSIZED):
            raise MLIRError(f"invalid array element type: '{self.element}'")

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        count = parser.integer()
        parser.require(parser.scan(_TIMES), "'x'")
        element = parse_inner_type(parser)
        parser.expect(">")
        return cls(count, element)

    def print(self, printer: AttributePrinter) -> str:
        return f"<{self.count} x {inner_type_text(printer, self.element)}>"


class FuncType(LLVMType, name="llvm.func"):
    """`!llvm.func<i32 (ptr, ...)>`. `output` is `void` where there is no result."""

    output: Type
    inputs: Sequence[Type] = ()
    is_variadic: bool = False

    @property
    def results(self) -> tuple[Type, ...]:
        return () if isinstance(self.output, VoidType) else (self.output,)

    def verify(self) -> None:
        if isinstance(self.output, FuncType | MetadataType | LabelType):
            raise MLIRError(f"invalid function result type: '{self.output}'")
        for each in self.inputs:
            if isinstance(each, VoidType | FuncType):
                raise MLIRError(f"invalid function argument type: '{each}'")

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        output = parse_inner_type(parser)
        items = parser.delimited(
            "(", lambda: None if parser.accept("...") else parse_inner_type(parser)
        )
        if None in items[:-1]:
            raise parser.error("'...' must be the last argument")
        parser.expect(">")
        return cls(output, [each for each in items if each is not None], None in items)

    def print(self, printer: AttributePrinter) -> str:
        output, *inputs = [inner_type_text(printer, each) for each in (self.output, *self.inputs)]
        return f"<{output} ({', '.join(inputs + ['...'] * self.is_variadic)})>"


_UNSIZED = VoidType, LabelType, MetadataType, FuncType, TokenType


class _StructNames:
    """The identified structs of one file: those being read, and the outline of each one seen."""

    def __init__(self) -> None:
        self.open: list[str] = []
        self.outlines: dict[str, Any] = {}


def _outline(struct: StructType) -> list[object]:
    """A struct, down to the names of others: their text differs with where a cycle is entered."""
    parts: list[object] = [struct.is_packed, struct.is_opaque]
    pending, seen = [*struct.body], dict[Type, int]()
    while pending:
        each = pending.pop()
        if isinstance(each, StructType) and each.name is not None:
            parts.append(each.name)
        elif each in seen:
            parts.append(seen[each])
        elif isinstance(each, StructType | ArrayType | FuncType):
            seen[each] = len(seen)
            inner = [child for child in each.children() if isinstance(child, Type)]
            parts.append((len(inner), *[n for n in each.arguments if isinstance(n, int)]))
            pending += inner
        else:
            parts.append(each)
    return parts


class StructType(LLVMType, name="llvm.struct"):
    """`!llvm.struct<(i32, ptr)>`, or `<"name", packed (i8)>`, or `<"name", opaque>`.

    Inside its own body, an identified struct is a reference: its name alone.
    """

    body: Sequence[Type] = ()
    name: str | None = None
    is_packed: bool = False
    is_opaque: bool = False
    is_reference: bool = False

    _names: ClassVar[WeakKeyDictionary[AttributeParser, _StructNames]] = WeakKeyDictionary()

    def verify(self) -> None:
        for each in self.body:
            if isinstance(each, _UNSIZED):
                raise MLIRError(f"invalid LLVM structure element type: '{each}'")
        if self.name is None and (self.is_opaque or self.is_reference):
            raise MLIRError("only identified structs can be opaque")

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        name = parser.optional_string()
        struct = cls._parse_body(parser, None) if name is None else cls._parse_named(parser, name)
        parser.expect(">")
        return struct

    @classmethod
    def _parse_body(cls, parser: AttributeParser, name: str | None) -> Self:
        if parser.accept("opaque"):
            return cls((), name, is_opaque=True)
        is_packed = parser.accept("packed")
        return cls(parser.delimited("(", lambda: parse_inner_type(parser)), name, is_packed)

    @classmethod
    def _parse_named(cls, parser: AttributeParser, name: str) -> Self:
        names = cls._names.setdefault(parser, _StructNames())
        if parser.peek(">"):
            if name not in names.open:
                raise MLIRError("struct without a body only allowed in a recursive struct")
            return cls((), name, is_reference=True)
        if name in names.open:
            raise MLIRError("identifier already used for an enclosing struct")
        parser.expect(",")
        names.open.append(name)
        struct = cls._parse_body(parser, name)
        names.open.pop()
        outline = _outline(struct)
        if names.outlines.setdefault(name, outline) != outline:
            raise MLIRError("identified type already used with a different body")
        return struct

    def print(self, printer: AttributePrinter) -> str:
        members = ", ".join([inner_type_text(printer, each) for each in self.body])
        body = "opaque" if self.is_opaque else f"{'packed ' * self.is_packed}({members})"
        if self.name is None:
            return f"<{body}>"
        return f"<{quote(self.name)}{'' if self.is_reference else ', ' + body}>"


class TargetType(LLVMType, name="llvm.target"):
    """A target's own type, such as `!llvm.target<"spirv.Image", i32, 0>`."""

    name: str
    types: Sequence[Type] = ()
    integers: Sequence[int] = ()

    @property
    def is_storable(self) -> bool:
        return re.match(r"spirv\.|aarch64\.svcount$", self.name) is not None

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        name = parser.string()
        types: list[Type] = []
        integers: list[int] = []
        while parser.accept(","):
            if (integer := parser.optional_integer()) is not None or integers:
                integers.append(parser.require(integer, "an integer"))
            else:
                types.append(parse_inner_type(parser))
        parser.expect(">")
        return cls(name, types, integers)

    def print(self, printer: AttributePrinter) -> str:
        parts = quote(self.name), *map(printer.type, self.types), *map(str, self.integers)
        return f"<{', '.join(parts)}>"


void, ptr = VoidType(), PointerType()


def is_float(type: Type) -> bool:
    """Whether LLVM has this float type."""
    return (isinstance(type, FloatType) and type.keyword in _FLOATS) or type is PPCFP128Type()


def is_vector(type: Type) -> bool:
    """Whether LLVM has this vector type."""
    if not isinstance(type, VectorType) or type.rank != 1:
        return False
    element = type.element
    return SignlessInteger.accepts(element) or is_float(element) or isinstance(element, PointerType)


def _is_outwardly_compatible(type: Type) -> bool:
    if isinstance(type, VectorType):
        return type.rank == 1
    if isinstance(type, OpaqueType):
        return type.dialect == "ptr"
    return isinstance(type, LLVMType) or SignlessInteger.accepts(type) or is_float(type)


_compatible: WeakSet[Type] = WeakSet()


def is_compatible(type: Type) -> bool:
    """Whether LLVM has this type, and all inside it."""
    pending, seen = [type], set()
    while pending:
        each = pending.pop()
        if each not in seen and each not in _compatible:
            if not _is_outwardly_compatible(each):
                return False
            seen.add(each)
            pending += [inner for inner in each.children() if isinstance(inner, Type)]
    _compatible.update(seen)
    return True


def primitive_bits(type: Type) -> int:
    """The bits in a number or a vector of numbers; 0 for anything else."""
    if isinstance(type, VectorType):
        return type.num_elements * primitive_bits(type.element)
    if isinstance(type, PPCFP128Type):
        return 128
    return type.width if isinstance(type, IntegerType | FloatType) else 0


def scalar_or_vector(element: Constraint) -> TypeConstraint:
    scalar = as_constraint(element)
    return TypeConstraint(
        f"{scalar.description}, or a 1-D vector of them",
        lambda type: scalar.accepts(
            type.element if isinstance(type, VectorType) and is_vector(type) else type
        ),
    )


def vector(element: Constraint) -> TypeConstraint:
    scalar = as_constraint(element)
    return TypeConstraint(
        f"1-D vector of {scalar.description}",
        lambda type: (
            isinstance(type, VectorType) and is_vector(type) and scalar.accepts(type.element)
        ),
    )


AnyLLVM = TypeConstraint("LLVM dialect-compatible type", _is_outwardly_compatible)
Float = TypeConstraint("floating point LLVM type", is_float)
Pointer = TypeConstraint("LLVM pointer type", lambda type: isinstance(type, PointerType))
Vector = TypeConstraint("LLVM dialect-compatible vector type", is_vector)
Aggregate = TypeConstraint("LLVM aggregate", lambda type: isinstance(type, StructType | ArrayType))
Primitive = AnyLLVM.where("with values", lambda type: not isinstance(type, VoidType | FuncType))
Loadable = Primitive.where(
    "with size",
    lambda type: (
        not (isinstance(type, StructType) and type.is_opaque)
        and not (isinstance(type, TargetType) and not type.is_storable)
    ),
)
Integers, Floats, Pointers = map(scalar_or_vector, (SignlessInteger, Float, Pointer))
