"""The dialect itself, its type and attributes, and the syntax that its ops share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects._views import sizes_agree
from pymlir.ir import (
    UNIT,
    Attribute,
    DenseElementsAttr,
    ElementsAttr,
    IntegerType,
    TensorType,
    Type,
    Value,
    constant_of,
    element_type,
    insert,
)
from pymlir.ir.builder import current_site
from pymlir.ir.shaped import shape_text
from pymlir.ir.strings import quote
from pymlir.ods import (
    AttrDef,
    Dialect,
    Enum,
    EnumKind,
    Op,
    Pure,
    TypeConstraint,
    TypeDef,
    tensor_of,
)
from pymlir.syntax import Parser, Printer
from pymlir.syntax.attribute_parser import AttributeParser
from pymlir.syntax.attribute_printer import AttributePrinter


def _materialize(value: Attribute, type: Type) -> Value | None:
    kind = dialect.ops["tosa.const_shape" if isinstance(type, ShapeType) else "tosa.const"]
    if not isinstance(value, ElementsAttr):
        return None
    return insert(kind.create((), [type], {"values": value}, site=current_site())).results[0]


dialect = Dialect(
    "tosa", "The Tensor Operator Set Architecture.", constant=_materialize, is_lane_wise=True
)


class ShapeType(TypeDef, name="tosa.shape", format="`<` $rank `>`"):
    """A list of `rank` sizes."""

    rank: int


class TargetEnvAttr(AttrDef, name="tosa.target_env"):
    """The version, level, profiles and extensions that a module is written for."""

    version: str
    level: str
    profiles: Sequence[str]
    extensions: Sequence[str]

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<", "specification_version", "=")
        version = parser.string()
        parser.expect(",", "level", "=")
        level, lists = parser.optional_string() or parser.keyword(), []
        for name in ("profiles", "extensions"):
            parser.expect(",", name, "=")
            lists.append(tuple(parser.delimited("[", parser.keyword)))
        parser.expect(">")
        return cls(version, level, lists[0], lists[1])

    def print(self, printer: AttributePrinter) -> str:
        level = self.level if self.level.isidentifier() else quote(self.level)
        return (
            f"<specification_version = {quote(self.version)}, level = {level}, "
            f"profiles = [{', '.join(self.profiles)}], extensions = [{', '.join(self.extensions)}]>"
        )


NanMode = EnumKind("tosa.nan_mode", Enum("PROPAGATE IGNORE"), "Whether a NaN wins a comparison.")
ResizeMode = EnumKind("tosa.resize_mode", Enum("NEAREST_NEIGHBOR BILINEAR"), "How to interpolate.")
RoundingMode = EnumKind(
    "tosa.rounding_mode", Enum("SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND"), "How scaling rounds."
)
BlockSize = EnumKind("tosa.block_size", Enum("BLOCK_SIZE_32"), "How many elements share a scale.")
_ENUMS = {
    "nan_mode": NanMode,
    "mode": ResizeMode,
    "rounding_mode": RoundingMode,
    "block_size": BlockSize,
}

Tensor = tensor_of(unranked=True)


def of_rank(rank: int) -> TypeConstraint:
    return Tensor.where(f"of rank {rank}", lambda type: getattr(type, "rank", rank) == rank)


OneElement = Tensor.where(
    "of shape 1", lambda type: getattr(type, "shape", (1,)) in ((1,), (None,))
)


def shape_of(value: Value) -> Sequence[int | None] | None:
    return value.type.shape if isinstance(value.type, TensorType) else None


def shape_with_rank(value: Value, rank: int) -> Sequence[int | None]:
    return shape_of(value) or [None] * rank


def known_sizes(shape: Value) -> list[int] | None:
    """Those of a constant shape."""
    given, type = constant_of(shape), shape.type
    if not isinstance(given, DenseElementsAttr) or not isinstance(type, ShapeType):
        return None
    return [int(each.value) for each in given.elements()[: type.rank]]


class TosaOp(Op):
    """Written as `operands {attributes} : (types) -> types`, with enums as bare words."""

    traits = [Pure]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def entry() -> tuple[str, Attribute]:
            name = parser.optional_string() or parser.keyword()
            if not parser.accept("="):
                return name, UNIT
            kind = _ENUMS.get(name) if name in cls.inherent_names else None
            if kind is None or parser.peek("#"):
                return name, parser.attribute()
            start, word = parser.position, parser.optional_string() or parser.keyword()
            if word not in kind.enum.cases:
                raise parser.error(f"'{word}' is no value of {name}", start)
            return name, kind.attribute(word)

        refs = parser.operands()
        attributes = dict(parser.delimited("{", entry)) if parser.peek("{") else {}
        parser.expect(":")
        signature = parser.function_type()
        return cls.create(parser.resolve_all(refs, signature.inputs), signature.results, attributes)

    def print(self, printer: Printer) -> str:
        entries = [
            f"{name} = {getattr(self, name)}"
            if name in _ENUMS and name in self.inherent_names
            else printer.dictionary([(name, value)])[1:-1]
            for name, value in sorted(self.attributes.items())
            if value is not self.default_attributes.get(name)
        ]
        text = f" {printer.values(self.operands)}"
        text += f" {{{', '.join(entries)}}}" if entries else ""
        return f"{text} : {printer.function_type(self.operand_types, self.result_types)}"

    def result_names(self) -> Sequence[str | None]:
        return super().result_names() if len(self.declaration.results.fields) > 1 else ()

    def check_elements(self, *values: Value) -> None:
        if len({element_type(each.type) for each in values}) > 1:
            raise self.error("requires the same element type for these operands and results")

    def check_shape(self, value: Value, wanted: Sequence[int | None] | None) -> None:
        found = shape_of(value)
        if found is not None and wanted is not None and not sizes_agree(found, wanted):
            raise self.error(
                f"has '{value.type}' where the shape must be {shape_text(wanted)[:-1] or 'empty'}"
            )

    def check_zero_point(self, point: Value, of: Value, may_be_set: bool = False) -> None:
        self.check_elements(point, of)
        given = constant_of(point)
        if isinstance(given, DenseElementsAttr) and given.element().value and not may_be_set:
            element = given.type.element
            if not isinstance(element, IntegerType) or element.width != 8:
                raise self.error("needs a zero point of 0, for all but 8-bit integers")

    def check_axis(self, value: Value, axis: int) -> None:
        shape = shape_of(value)
        if axis < 0 or (shape is not None and axis >= len(shape)):
            raise self.error(f"has the axis {axis}, which '{value.type}' lacks")
