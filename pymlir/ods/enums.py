"""Enumerations. Python sees a case as its keyword, and a set of flags as a frozenset of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pymlir.ir import Attribute, IntegerAttr, MLIRError, Type, i64
from pymlir.ir.attribute import param
from pymlir.ir.strings import keyword_or_string
from pymlir.ods.attr_kinds import AttrKind, DialectKind
from pymlir.ods.definitions import AttrDef
from pymlir.ods.parameter_syntax import ParameterSyntax
from pymlir.syntax import AttributeParser, AttributePrinter


class Enum(ParameterSyntax):
    """One of some keywords: a mapping to their numbers, or a string of them numbered from 0."""

    def __init__(self, cases: str | Mapping[str, int]) -> None:
        if isinstance(cases, str):
            cases = {case: number for number, case in enumerate(cases.split())}
        self.cases = dict(cases)
        self._by_number = {number: case for case, number in self.cases.items()}

    @property
    def description(self) -> str:
        return f"one of {', '.join(self.cases)}"

    def normalize(self, value: Any) -> Any:
        if value not in self.cases:
            raise MLIRError(f"expected {self.description}, not '{value}'")
        return value

    def to_number(self, value: Any) -> int:
        return self.cases[self.normalize(value)]

    def from_number(self, number: int) -> Any:
        """None if the number is no case."""
        return self._by_number.get(number)

    def _case(self, parser: AttributeParser) -> str | None:
        start = parser.position
        case = parser.optional_keyword() or parser.optional_string()
        if case not in self.cases:
            parser.position = start
            return None
        return case

    def is_next(self, parser: AttributeParser) -> bool:
        start, case = parser.position, self._case(parser)
        parser.position = start
        return case is not None

    def parse(self, parser: AttributeParser) -> Any:
        case = self._case(parser)
        if case is None:
            raise parser.expected(self.description)
        return case

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return keyword_or_string(value)


class Flags(Enum):
    """Any set of some keywords, each with its bits: given, or else 1, 2, 4...

    A case with no bit names the empty set. One with several is a group, printed for its members.
    """

    def __init__(self, cases: str | Mapping[str, int], separator: str = ", ") -> None:
        if isinstance(cases, str):
            cases = {"none": 0} | {case: 1 << bit for bit, case in enumerate(cases.split())}
        super().__init__(cases)
        self.separator = separator

    @property
    def description(self) -> str:
        return f"any of {', '.join(self.cases)}"

    def normalize(self, value: Any) -> Any:
        return self.from_number(self.to_number(value))

    def to_number(self, value: Any) -> int:
        cases: Iterable[str] = value.replace(",", " ").split() if isinstance(value, str) else value
        number = 0
        for case in cases:
            number |= self.cases[Enum.normalize(self, case)]
        return number

    def from_number(self, number: int) -> Any:
        found = {c: bit for c, bit in self.cases.items() if bit.bit_count() == 1 and number & bit}
        return frozenset(found) if sum(found.values()) == number else None

    def parse(self, parser: AttributeParser) -> Any:
        cases = [super().parse(parser)]
        while parser.accept(self.separator.strip()):
            cases.append(super().parse(parser))
        return self.normalize(cases)

    def print(self, printer: AttributePrinter, value: Any) -> str:
        left, shown = self.to_number(value), []
        for case, bits in sorted(self.cases.items(), key=lambda each: -each[1].bit_count()):
            if bits and left & bits == bits:
                shown.append(case)
                left &= ~bits
        return self.separator.join(shown) or self._by_number.get(0, "")


class IntegerEnumKind(AttrKind):
    """An enum stored as an integer attribute, as `arith.cmpi`'s predicate is."""

    def __init__(self, enum: Enum, type: Type = i64) -> None:
        super().__init__(
            enum.description,
            lambda each: (
                isinstance(each, IntegerAttr)
                and each.type is type
                and enum.from_number(each.value) is not None
            ),
            lambda each: enum.from_number(each.value),
            lambda value: IntegerAttr(enum.to_number(value), type),
        )
        self.enum = enum

    def is_next(self, parser: AttributeParser) -> bool:
        return self.enum.is_next(parser)

    def parse(self, parser: AttributeParser) -> Attribute:
        return self.build(self.enum.parse(parser))

    def print(self, printer: AttributePrinter, attribute: Any) -> str:
        return self.enum.print(printer, self.view(attribute))


class EnumKind(DialectKind):
    """Declares the dialect attribute `name`, whose one parameter, `value`, is an enum.

    `kind.attribute("x")` makes one, and `kind.definition` is its class.
    """

    def __init__(self, name: str, enum: Enum, summary: str, format: str = "`<` $value `>`") -> None:
        namespace = {"__annotations__": {"value": Any}, "value": param(enum), "__doc__": summary}
        metaclass: Any = type(AttrDef)
        title = name.partition(".")[2].title().replace("_", "").replace(".", "") + "Attr"
        definition = metaclass(title, (AttrDef,), namespace, name=name, format=format)
        super().__init__(definition)
        self.enum = enum
        self.view = lambda each: each.value
        self.build = definition
