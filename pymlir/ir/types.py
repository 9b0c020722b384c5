"""The builtin types that have no shape."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pymlir.ir.attribute import Type
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.floats import FORMATS, FloatFormat

if TYPE_CHECKING:
    from pymlir.syntax.attribute_printer import AttributePrinter

MAX_INTEGER_WIDTH = (1 << 24) - 1
_PRETTY = re.compile(r"[A-Za-z][\w.]*(<.*>)?", re.S | re.A)


def dialect_text(sigil: str, dialect: str, body: str) -> str:
    """`!dialect.body` where that reads back, else `!dialect<body>`."""
    return f"{sigil}{dialect}.{body}" if _PRETTY.fullmatch(body) else f"{sigil}{dialect}<{body}>"


class IntegerType(Type):
    """`i32`; `sign` is "s" for `si32` and "u" for `ui32`."""

    width: int
    sign: str = ""

    def verify(self) -> None:
        if not 0 <= self.width <= MAX_INTEGER_WIDTH:
            raise MLIRError(f"integer bitwidth is limited to {MAX_INTEGER_WIDTH} bits")

    def text(self, printer: AttributePrinter) -> str:
        return f"{self.sign}i{self.width}"


class IndexType(Type):
    """The type of sizes and subscripts. Its constants have 64 bits."""

    @property
    def width(self) -> int:
        return 64

    @property
    def sign(self) -> str:
        return ""

    def text(self, printer: AttributePrinter) -> str:
        return "index"


class FloatType(Type):
    """A float type, by its keyword: `FloatType("bf16")`."""

    keyword: str

    def verify(self) -> None:
        if self.keyword not in FORMATS:
            raise MLIRError(f"unknown float type '{self.keyword}'")

    @cached_property
    def format(self) -> FloatFormat:
        return FORMATS[self.keyword]

    @cached_property
    def width(self) -> int:
        return self.format.width

    def text(self, printer: AttributePrinter) -> str:
        return self.keyword


class NoneType(Type):
    """`none`."""

    def text(self, printer: AttributePrinter) -> str:
        return "none"


class ComplexType(Type):
    """`complex<f32>`."""

    element: Type

    def verify(self) -> None:
        if not isinstance(self.element, IntegerType | FloatType):
            raise MLIRError("invalid element type for complex")

    def text(self, printer: AttributePrinter) -> str:
        return f"complex<{printer.type(self.element)}>"


class TupleType(Type):
    """`tuple<i32, f32>`."""

    types: Sequence[Type]

    def alias(self) -> str | None:
        return "tuple" if len(self.types) > 16 else None

    def text(self, printer: AttributePrinter) -> str:
        return f"tuple<{printer.types(self.types)}>"


class FunctionType(Type):
    """`(inputs) -> results`."""

    inputs: Sequence[Type]
    results: Sequence[Type]

    def text(self, printer: AttributePrinter) -> str:
        return printer.function_type(self.inputs, self.results)


class OpaqueType(Type):
    """A type of an unregistered dialect, kept as text."""

    dialect: str
    body: str

    def text(self, printer: AttributePrinter) -> str:
        return dialect_text("!", self.dialect, self.body)


i1, i8, i16, i32, i64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
bf16, f16, f32, f64 = (FloatType(keyword) for keyword in ("bf16", "f16", "f32", "f64"))
index = IndexType()
none = NoneType()


def bit_width(type: Type) -> int:
    """The bits in an integer, index (64), float or complex value."""
    if isinstance(type, IntegerType | IndexType | FloatType):
        return type.width
    if isinstance(type, ComplexType):
        return 2 * bit_width(type.element)
    raise MLIRError(f"'{type}' has no bit width")
