"""The attributes that describe a data layout or a target, which modules from LLVM carry along."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.ir import Attribute, MLIRError, StringAttr, Type
from pymlir.ods import AttrDef, Dialect
from pymlir.syntax import AttributeParser, AttributePrinter

__all__ = ["DeviceSpec", "Entry", "Map", "PointerAlignment", "Spec", "SystemSpec", "dialect"]

dialect = Dialect("dlti", "Data layouts and target descriptions. No pass reads them.")


class Entry(AttrDef, name="dlti.dl_entry", format="`<` $key `,` $value `>`"):
    """A value, under a type or a string."""

    key: Attribute
    value: Attribute

    def verify(self) -> None:
        if not isinstance(self.key, Type | StringAttr):
            raise MLIRError("expected a type or a quoted string")


class _Entries(AttrDef):
    entries: Sequence[Entry] = ()

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        def entry() -> Entry:
            if parser.peek("#"):
                return parser.attribute_of(Entry)
            key = parser.attribute()
            parser.expect("=")
            return Entry(key, parser.attribute())

        return cls(parser.delimited("<", entry) if parser.peek("<") else ())

    def print(self, printer: AttributePrinter) -> str:
        text = printer.attribute
        return f"<{', '.join([f'{text(e.key)} = {text(e.value)}' for e in self.entries])}>"

    def verify(self) -> None:
        seen = set()
        for entry in self.entries:
            if entry.key is StringAttr(""):
                raise MLIRError("empty string as DLTI key is not allowed")
            if entry.key in seen:
                raise MLIRError(f"repeated DLTI key: {entry.key}")
            seen.add(entry.key)


class Spec(_Entries, name="dlti.dl_spec"):
    """A data layout: `<key = value, ...>`."""


class Map(_Entries, name="dlti.map"):
    """Any facts: `<key = value, ...>`."""


class DeviceSpec(_Entries, name="dlti.target_device_spec"):
    """The facts about one device: `<"key" = value, ...>`."""


class SystemSpec(_Entries, name="dlti.target_system_spec"):
    """The devices of a system: `<"name" = device, ...>`."""

    def verify(self) -> None:
        super().verify()
        for entry in self.entries:
            if not isinstance(entry.value, DeviceSpec):
                raise MLIRError(f"value associated with key {entry.key} is not a DLTI device spec")


class PointerAlignment(
    AttrDef,
    name="dlti.function_pointer_alignment",
    format="`<` $alignment `,` struct($function_dependent) `>`",
):
    """The alignment of function pointers, and whether a function's own alignment adds to it."""

    alignment: int
    function_dependent: bool
