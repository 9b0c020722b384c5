"""An op's assembly format, checked against its declaration."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pymlir.ods.declaration import Declaration
from pymlir.ods.directive import Directive, find_directive
from pymlir.ods.fields import AttrField, Field
from pymlir.ods.format import (
    Call,
    Element,
    FormatError,
    Group,
    Literal,
    Variable,
    parse_format,
    walk,
)
from pymlir.ods.traits import ImplicitTerminator

if TYPE_CHECKING:
    from pymlir.ods.format_reader import FormatReader


class OpFormat:
    """Checked when the class is defined. The reader and printer are made on first use."""

    def __init__(
        self, text: str, declaration: Declaration, module: str, infers_results: bool
    ) -> None:
        self.declaration = declaration
        self.elements = parse_format(text)
        everything = list(walk(self.elements))
        calls = [element for element in everything if isinstance(element, Call)]
        self.calls = {call.name for call in calls}
        self.directives: dict[str, Directive] = {
            call.custom: find_directive(call.custom, module) for call in calls if call.custom
        }
        named = {element.name for element in everything if isinstance(element, Variable)}
        if unknown := named - declaration.fields.keys():
            raise FormatError(f"the format names no field: {', '.join(sorted(unknown))}")
        if not self.calls & {"attr-dict", "attr-dict-with-keyword"}:
            raise FormatError("the format needs 'attr-dict'")
        self.shown_attributes = [field for field in declaration.attributes if field.name in named]
        self.terminator = next(
            (trait.name for trait in declaration.traits if isinstance(trait, ImplicitTerminator)),
            "",
        )
        typed: set[str] = set()
        for call in calls:
            if call.name in ("type", "functional-type"):
                typed.update(field.name for field in self.fields_in(call.arguments))
        self.plan = declaration.plan(typed)
        typed.update(rule.target for rule in self.plan)
        for field in declaration.fields.values():
            needed = field.role in ("operand", "region", "successor")
            if needed and field.name not in named and f"{field.role}s" not in self.calls:
                raise FormatError(f"the format leaves out the {field.role} '{field.name}'")
            inferred = field.role == "result" and infers_results
            if field.role in ("operand", "result") and not (inferred or field.name in typed):
                raise FormatError(f"the type of '{field.name}' is not in the format, nor inferred")
        self.gives_result_types = all(field.name in typed for field in declaration.results.fields)

    def fields_in(self, elements: Sequence[Element]) -> list[Field]:
        """The fields that these elements name, alone or as `operands` or `results`."""
        fields = self.declaration.fields
        found = []
        for element in walk(elements):
            if isinstance(element, Variable):
                found.append(fields[element.name])
            elif isinstance(element, Call) and not element.arguments:
                found += [field for field in fields.values() if f"{field.role}s" == element.name]
        return found

    def flag_of(self, element: Element) -> AttrField | None:
        """The unit attribute that `element` is, if it is one."""
        field = self.declaration.fields[element.name] if isinstance(element, Variable) else None
        return field if isinstance(field, AttrField) and field.is_flag else None

    def is_inverted(self, group: Group) -> bool:
        """Whether the group's anchor is in its second part."""
        return not isinstance(group.anchor, Literal) and group.anchor not in group.present

    @cached_property
    def reader(self) -> FormatReader:
        from pymlir.ods.format_reader import FormatReader

        return FormatReader(self)

    @cached_property
    def print(self) -> Callable[[Any, Any], str]:
        from pymlir.ods.format_writer import compile_printer

        return compile_printer(self)
