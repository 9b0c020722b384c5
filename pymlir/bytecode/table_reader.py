"""Reads a file's header and tables. An entry of a table is decoded when first asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from pymlir.bytecode import streams
from pymlir.bytecode.encodings import READ, encoding_of
from pymlir.bytecode.resources import read_resources
from pymlir.bytecode.streams import Input, Section
from pymlir.ir import Attribute, Context, MLIRError, Source
from pymlir.ir.diagnostics import MALFORMED, malformed
from pymlir.ir.elements import Resource
from pymlir.ir.nesting import MAX_DEPTH, descend
from pymlir.ir.source import MAGIC, Bytecode
from pymlir.ir.strings import from_bytes
from pymlir.ir.unsupported import DIALECTS, UPSTREAM, why_unsupported
from pymlir.syntax import AttributeParser

T = TypeVar("T")

_REQUIRED = {
    Section.STRINGS, Section.DIALECTS, Section.ATTRIBUTES, Section.ATTRIBUTE_OFFSETS, Section.IR,
}  # fmt: skip
_VHLO_ADVICE = (
    "make StableHLO of it with jaxlib: stablehlo.deserialize_portable_artifact_str(data) in "
    "jaxlib.mlir.dialects, or exported.mlir_module() after jax.export"
)


def unreadable(what: str, dialect: str) -> MLIRError:
    """The error for a part of the file whose encoding only its own dialect knows."""
    if dialect == "vhlo":
        advice = _VHLO_ADVICE
    elif why_unsupported(dialect, DIALECTS) == UPSTREAM:
        advice = "get text with mlir-opt --mlir-print-op-generic"
    else:
        advice = "have the tool that wrote it print text, in the generic form"
    return MLIRError(f"the bytecode has {what} in the encoding of dialect '{dialect}'; {advice}")


class Table(dict[int, T]):
    """Entries by number, each made from its row when first asked for."""

    def __init__(self, what: str, make: Callable[[Any], T]) -> None:
        self.what = what
        self.make = make
        self.rows: list[Any] = []

    def __missing__(self, number: int) -> T:
        if number >= len(self.rows):
            raise MLIRError(f"the bytecode is damaged: there is no {self.what} {number}")
        made = self[number] = self.make(self.rows[number])
        return made


class Decoder(Input):
    """Reads an entry, which may refer to others."""

    def __init__(self, tables: TableReader, start: int, end: int) -> None:
        super().__init__(tables.source, start, end)
        self.tables: TableReader = tables
        self.start = start


class OpName(NamedTuple):
    name: str
    was_registered: bool
    """Whether the writer knew the op, and so stored its properties without their names."""


class _Entry(NamedTuple):
    dialect: str
    is_type: bool
    is_encoded: int
    start: int
    end: int


class TableReader:
    """All of a file but its ops."""

    def __init__(self, source: Bytecode, context: Context) -> None:
        self.source = source
        self.context = context
        self.strings: Table[str] = Table("string", lambda data: from_bytes(bytes(data)))
        self.dialects = Table[str]("dialect", self.strings.__getitem__)
        self.op_names = Table[OpName]("op name", self._op_name)
        self.attributes = Table[Attribute]("attribute", self._entry)
        self.types = Table[Any]("type", self._entry)
        self.properties = Table[tuple[int, int]]("set of properties", lambda row: row)
        self._open: set[int] = set()
        self._distincts: dict[int, Any] = {}
        sections = self._read_sections(Input(source, len(MAGIC), len(source.data)))
        self._read_strings(sections[Section.STRINGS])
        self._read_dialects(sections[Section.DIALECTS])
        self._read_offsets(sections[Section.ATTRIBUTE_OFFSETS], sections[Section.ATTRIBUTES])
        if Section.PROPERTIES in sections:
            self._read_properties(sections[Section.PROPERTIES])
        self._handles, self.metadata = read_resources(self, sections)
        self._named = {name: each for name, each in self._handles if each is not None}
        self.ir = sections[Section.IR]

    def _read_sections(self, file: Input) -> dict[int, Input]:
        self.version = file.varint()
        if self.version > streams.LATEST:
            raise MLIRError(
                f"bytecode version {self.version} is newer than {streams.LATEST}, the last known"
            )
        name = re.compile(rb"[^\0]*").match(file.data, file.position)
        self.producer = from_bytes(bytes(file.take(len(name[0]) + 1)[:-1])) if name else ""
        sections: dict[int, Input] = {}
        while not file.at_end:
            id, content = file.section()
            if id > max(Section) or sections.setdefault(id, content) is not content:
                raise content.damaged(f"section {id} is unknown or repeated")
        if _REQUIRED - sections.keys() or (
            self.version >= streams.PROPERTIES and Section.PROPERTIES not in sections
        ):
            raise MLIRError("the bytecode is cut short", (self.source, file.end))
        return sections

    def _read_strings(self, section: Input) -> None:
        sizes = [section.varint() for _ in range(section.count())]
        self.strings.rows = [section.take(size)[:-1] for size in reversed(sizes)]
        section.finish("the strings")

    def _read_dialects(self, section: Input) -> None:
        has_versions = self.version >= streams.DIALECT_VERSIONS
        for _ in range(section.count()):
            name, has_version = section.flagged() if has_versions else (section.varint(), 0)
            self.dialects.rows.append(name)
            if has_version:
                section.section()
            if self.strings[name] == "vhlo":
                raise unreadable("a portable artifact", "vhlo")
        if self.version >= streams.OPTIONAL_ARGUMENT_LOCATIONS:
            section.varint()  # The number of op names.
        self.op_names.rows = list(self._by_dialect(section))

    def _by_dialect(self, section: Input) -> Iterator[tuple[str, int]]:
        """The numbers in the rest of a section, where each run of them follows its dialect."""
        while not section.at_end:
            dialect = self.dialects[section.varint()]
            for _ in range(section.count()):
                yield dialect, section.varint()

    def _op_name(self, row: tuple[str, int]) -> OpName:
        dialect, number = row
        number, flag = divmod(number, 2) if self.version >= streams.PROPERTIES else (number, 0)
        name = f"{dialect}.{self.strings[number]}" if self.strings[number] else dialect
        if not name or "\0" in name:
            raise MLIRError("invalid operation name")
        return OpName(name, bool(flag))

    def _read_offsets(self, offsets: Input, entries: Input) -> None:
        attributes, types = offsets.count(), offsets.count()
        rows: list[_Entry] = []
        end = entries.position
        for dialect, number in self._by_dialect(offsets):
            start, end = end, end + (number >> 1)
            rows.append(_Entry(dialect, len(rows) >= attributes, number & 1, start, end))
        if len(rows) != attributes + types or end != entries.end:
            raise offsets.damaged("the attributes and types do not match their offsets")
        self.attributes.rows, self.types.rows = rows[:attributes], rows[attributes:]

    def _read_properties(self, section: Input) -> None:
        for _ in range(0 if section.at_end else section.count()):
            entry = section.part(section.varint())
            self.properties.rows.append((entry.position, entry.end))
        section.finish("the properties")

    def resource(self, number: int) -> Resource:
        if number >= len(self._handles) or (found := self._handles[number][1]) is None:
            raise MLIRError(f"the bytecode is damaged: there is no resource {number}")
        return found

    def _entry(self, entry: _Entry) -> Any:
        given = Decoder(self, entry.start, entry.end)
        if entry.start in self._open:
            raise given.damaged("an attribute or type holds itself")
        self._open.add(entry.start)
        try:
            if len(self._open) > MAX_DEPTH:
                raise MLIRError(f"nesting is limited to {MAX_DEPTH} levels")
            read = self._decode if entry.is_encoded else self._parse
            return descend(len(self._open), read, given, entry)
        except MLIRError as error:
            raise error.at((self.source, entry.start)) from None
        except MALFORMED as cause:
            raise malformed("an entry of the bytecode", cause, (self.source, entry.start)) from None
        finally:
            self._open.remove(entry.start)

    def _decode(self, given: Decoder, entry: _Entry) -> Any:
        records = encoding_of(entry.dialect)[entry.is_type] if entry.dialect in READ else {}
        if not records or (record := records.get(given.varint())) is None:
            raise unreadable("a type" if entry.is_type else "an attribute", entry.dialect)
        found = record.codec.read(given)
        given.finish("an attribute or type")
        return found

    def _parse(self, given: Decoder, entry: _Entry) -> Attribute:
        text = from_bytes(bytes(given.take(entry.end - entry.start)[:-1]))
        parser = AttributeParser(Source(text), self.context)
        parser._reductions.resources = self._named
        # Upstream numbers the distinct attributes of each text anew, and we those of the file.
        if self.producer.startswith("pymlir "):
            parser._reductions.distincts = self._distincts
        try:
            return parser._whole(parser.type if entry.is_type else parser.attribute)
        except MLIRError as error:
            raise MLIRError(f"{error.diagnostic.message}, in {text[:200]!r}") from None
