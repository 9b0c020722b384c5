"""Numbers what a file's ops refer to, and writes the tables of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

from pymlir.bytecode import streams
from pymlir.bytecode.codecs import Codec, NotEncodableError
from pymlir.bytecode.encodings import WRITTEN, encoding_of
from pymlir.bytecode.resources import write_resources
from pymlir.bytecode.streams import Output, Section
from pymlir.ir import Attribute, Type
from pymlir.ir.elements import Resource
from pymlir.ir.strings import to_bytes
from pymlir.syntax import AttributePrinter

T = TypeVar("T")


class Numbering(dict[T, int]):
    """Gives each key the next number when it is first asked for."""

    def __init__(self) -> None:
        self.in_order: list[T] = []

    def __missing__(self, key: T) -> int:
        number = self[key] = len(self)
        self.in_order.append(key)
        return number


class Encoder(Output):
    """Writes an entry, which may refer to others."""

    def __init__(self, tables: TableWriter) -> None:
        super().__init__()
        self.tables: TableWriter = tables


@cache
def _encodings(kind: type[Attribute], as_type: bool) -> tuple[str, list[tuple[int, Codec]]]:
    """The dialect of a class, and the codes and codecs that may hold one of its instances."""
    if issubclass(kind, Type) and not as_type:
        kind = Type
    dialect = getattr(kind, "full_name", "builtin").partition(".")[0]
    records = encoding_of(dialect)[as_type] if dialect in WRITTEN else {}
    return dialect, [(code, each.codec) for code, each in records.items() if each.kind is kind]


class TableWriter:
    """All of a file but its ops."""

    def __init__(self, version: int) -> None:
        self.version = version
        self.strings: Numbering[str] = Numbering()
        self.dialects = Numbering[str]()
        self.op_names = Numbering[tuple[str, bool]]()
        """Each with whether its properties are stored without their names."""
        self.attributes = Numbering[Attribute]()
        self.types = Numbering[Attribute]()
        self.properties = Numbering[bytes]()
        self.resources = Numbering[Resource]()
        self._printer = AttributePrinter(use_aliases=False)
        self._distinct_numbers: dict[str, int] = {}

    def sections(self, metadata: Mapping[str, Any]) -> dict[Section, Output]:
        """Call it last. Each table adds to those that are written after it."""
        sections = self._attributes_and_types()
        used = [*self.resources, *self._printer.resources]
        blobs = {self._printer._resource_name(each): each for each in used}
        sections |= write_resources(self, blobs, metadata)
        sections[Section.DIALECTS] = self._dialects()
        sections[Section.STRINGS] = self._strings()
        if self.version >= streams.PROPERTIES:
            out = sections[Section.PROPERTIES] = Output()
            out.varint(len(self.properties))
            for entry in self.properties:
                out.blob(entry)
        return sections

    def _entry(self, attribute: Attribute, as_type: bool) -> tuple[str, bool, Output]:
        """Its dialect, whether it is in that dialect's encoding, and its bytes."""
        dialect, choices = _encodings(type(attribute), as_type)
        for code, codec in choices:
            encoder = Encoder(self)
            encoder.varint(code)
            try:
                codec.write(encoder, attribute)
            except NotEncodableError:
                continue
            return dialect, True, encoder
        printer, out = self._printer, Output()
        text = printer.aliases.resolve(printer.attribute(attribute), self._distinct_numbers)
        out.raw(to_bytes(text) + b"\0")
        return dialect, False, out

    def _attributes_and_types(self) -> dict[Section, Output]:
        attributes: list[tuple[str, bool, Output]] = []
        types: list[tuple[str, bool, Output]] = []
        while len(attributes) + len(types) < len(self.attributes) + len(self.types):
            attributes += [
                self._entry(a, False) for a in self.attributes.in_order[len(attributes) :]
            ]
            types += [self._entry(each, True) for each in self.types.in_order[len(types) :]]
        offsets, entries = Output(), Output()
        offsets.varint(len(attributes))
        offsets.varint(len(types))
        for table in (attributes, types):
            self._by_dialect(offsets, [(d, len(out) << 1 | flag) for d, flag, out in table])
            for _, _, out in table:
                entries.extend(out)
        return {Section.ATTRIBUTE_OFFSETS: offsets, Section.ATTRIBUTES: entries}

    def _by_dialect(self, out: Output, rows: Iterable[tuple[str, int]]) -> None:
        for dialect, run in groupby(rows, lambda row: row[0]):
            out.varint(self.dialects[dialect])
            out.varints([number for _, number in run])

    def _dialects(self) -> Output:
        rows = []
        for full_name, is_registered in self.op_names:
            dialect, _, name = full_name.partition(".")
            number = self.strings[name] << (self.version >= streams.PROPERTIES) | is_registered
            rows.append((dialect if name else full_name, number))
        names, out = Output(), Output()
        self._by_dialect(names, rows)
        has_versions = self.version >= streams.DIALECT_VERSIONS
        out.varints([self.strings[dialect] << has_versions for dialect in self.dialects])
        if self.version >= streams.OPTIONAL_ARGUMENT_LOCATIONS:
            out.varint(len(rows))
        out.extend(names)
        return out

    def _strings(self) -> Output:
        strings, out = [to_bytes(string) + b"\0" for string in self.strings], Output()
        out.varints([len(string) for string in reversed(strings)])
        for string in strings:
            out.raw(string)
        return out
