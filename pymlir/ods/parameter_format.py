"""Reads and prints the parameters of a type or attribute by its format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, get_type_hints

from pymlir.ir.attribute import REQUIRED, Interned
from pymlir.ods.directive import find_directive
from pymlir.ods.format import (
    Call,
    Element,
    FormatError,
    Group,
    Literal,
    Spacing,
    Variable,
    parse_format,
    walk,
)
from pymlir.ods.parameter_syntax import ParameterSyntax, syntax_for
from pymlir.syntax import AttributeParser, AttributePrinter


class ParameterFormat:
    """A checked format. A parameter with a default is optional, and not printed when it has it."""

    def __init__(self, owner: type[Interned], text: str) -> None:
        self.owner = owner
        self.elements = parse_format(text)
        self._syntaxes: dict[tuple[str, bool], ParameterSyntax] = {}
        used = set(self._names(self.elements))
        if unknown := used - owner.parameters.keys():
            raise FormatError(f"the format names no parameter: {', '.join(sorted(unknown))}")
        for name, parameter in owner.parameters.items():
            if name not in used and parameter.default is REQUIRED:
                raise FormatError(f"the format leaves out the parameter '{name}'")

    def _names(self, elements: Sequence[Element]) -> list[str]:
        names: list[str] = []
        for element in walk(elements):
            if isinstance(element, Variable):
                names.append(element.name)
            elif element == Call("params"):
                names += self.owner.parameters
        return names

    def _members(self, element: Element) -> dict[str, ParameterSyntax]:
        """The parameters of a variable, `qualified`, `params` or `struct`, with their syntax."""
        calls = [each for each in walk([element]) if isinstance(each, Call)]
        qualified = self._names([call for call in calls if call.name == "qualified"])
        return {name: self._syntax(name, name in qualified) for name in self._names([element])}

    def _syntax(self, name: str, qualified: bool) -> ParameterSyntax:
        if (name, qualified) not in self._syntaxes:
            self._syntaxes[name, qualified] = self.owner.parameters[name].syntax or syntax_for(
                get_type_hints(self.owner)[name], qualified
            )
        return self._syntaxes[name, qualified]

    # Reading.

    def is_next(self, parser: AttributeParser) -> bool:
        return bool(self.elements) and self._starts(parser, self.elements[0])

    def _starts(self, parser: AttributeParser, element: Element) -> bool:
        if isinstance(element, Literal):
            return parser.peek(element.text)
        if isinstance(element, Group):
            return self._starts(parser, element.first)
        members = self._members(element)
        if isinstance(element, Call) and element.name == "struct":
            return any(map(parser.peek, members))
        return next(iter(members.values())).is_next(parser)

    def parse(self, parser: AttributeParser) -> Any:
        values: dict[str, Any] = {}
        self._read(parser, self.elements, values)
        for name, parameter in self.owner.parameters.items():
            if name not in values and parameter.default is REQUIRED:
                raise parser.expected(f"a value for '{name}'")
        return self.owner(**values)

    def _read(
        self, parser: AttributeParser, elements: Sequence[Element], values: dict[str, Any]
    ) -> None:
        for element in elements:
            if isinstance(element, Literal):
                if not element.is_spacing:
                    parser.expect(element.text)
            elif isinstance(element, Group):
                self._read_group(parser, element, values)
            elif isinstance(element, Call) and element.custom:
                self._read_custom(parser, element, values)
            elif isinstance(element, Call) and element.name == "struct":
                self._read_struct(parser, element, values)
            else:
                for position, (name, syntax) in enumerate(self._members(element).items()):
                    required = self.owner.parameters[name].default is REQUIRED
                    if position and not parser.accept(","):
                        break
                    if required or position or syntax.is_next(parser):
                        values[name] = syntax.parse(parser)

    def _read_group(self, parser: AttributeParser, group: Group, values: dict[str, Any]) -> None:
        first, rest = group.first, group.present
        if isinstance(first, Call) and first.custom:
            present, rest = self._read_custom(parser, first, values), rest[rest.index(first) + 1 :]
        else:
            present = self._starts(parser, first)
        self._read(parser, rest if present else group.absent, values)

    def _read_custom(self, parser: AttributeParser, call: Call, values: dict[str, Any]) -> bool:
        refs = self._names([each for each in call.arguments if isinstance(each, Call)])
        names = [each.name for each in call.arguments if isinstance(each, Variable)]
        directive = find_directive(call.custom, self.owner.__module__)
        found = directive.parse(parser, *map(values.get, refs))
        if found is not None:
            values.update(zip(names, [found] if len(names) == 1 else found, strict=True))
        return found is not None

    def _read_struct(self, parser: AttributeParser, call: Call, values: dict[str, Any]) -> None:
        left = self._members(call)
        name = parser.optional_keyword(left)
        while name is not None:
            parser.expect("=")
            values[name] = left.pop(name).parse(parser)
            name = parser.keyword(left) if left and parser.accept(",") else None

    # Printing.

    def print(self, printer: AttributePrinter, item: Interned) -> str:
        return self._write(printer, item, self.elements, Spacing())

    def _is_set(self, item: Interned, name: str) -> bool:
        return bool(getattr(item, name) != self.owner.parameters[name].default)

    def _write(
        self,
        printer: AttributePrinter,
        item: Interned,
        elements: Sequence[Element],
        spacing: Spacing,
        shown: bool = True,
    ) -> str:
        """The text of `elements`. Those not `shown` still move the spacing on."""
        text = ""
        for element in elements:
            if isinstance(element, Literal):
                text += spacing.literal(element.text)
            elif isinstance(element, Group):
                present = any(self._is_set(item, name) for name in self._names([element.anchor]))
                text += self._write(printer, item, element.present, spacing, shown and present)
                text += self._write(printer, item, element.absent, spacing, shown and not present)
            else:
                space = spacing.variable()
                if shown and (body := self._write_values(printer, item, element)):
                    text += space + body
        return text if shown else ""

    def _write_values(self, printer: AttributePrinter, item: Interned, element: Element) -> str:
        if isinstance(element, Call) and element.custom:
            directive = find_directive(element.custom, self.owner.__module__)
            return directive.print(printer, *[getattr(item, n) for n in self._names([element])])
        keyed = isinstance(element, Call) and element.name == "struct"
        return ", ".join(
            (f"{name} = " if keyed else "") + syntax.print(printer, getattr(item, name))
            for name, syntax in self._members(element).items()
            if self._is_set(item, name)
        )
