"""The resource sections: the blobs of `dense_resource`, and what a file holds for other tools."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pymlir.bytecode.streams import Input, Output, Section
from pymlir.ir.elements import Resource
from pymlir.ir.strings import quote, unquote
from pymlir.syntax.literals import blob_literal, read_blob

if TYPE_CHECKING:
    from pymlir.bytecode.table_reader import TableReader
    from pymlir.bytecode.table_writer import TableWriter

_BLOB, _BOOL, _STRING = range(3)
_EXTERNAL, _OF_DIALECTS = "external_resources", "dialect_resources"


def _read_blob(entry: Input, name: str) -> Resource:
    """The data stays where it is in the file. A resource that was elided has an empty entry."""
    if entry.at_end:
        return Resource(name)
    alignment, size = entry.varint(), entry.varint()
    entry.align(alignment)
    return Resource(name, entry.take(size), alignment)


def _read_literal(tables: TableReader, entry: Input, kind: int) -> str:
    if kind == _BOOL:
        return "true" if entry.byte() else "false"
    if kind == _STRING:
        return quote(tables.strings[entry.varint()])
    if kind != _BLOB:
        raise entry.damaged(f"{kind} is no kind of resource")
    return blob_literal(_read_blob(entry, ""))


def read_resources(
    tables: TableReader, sections: Mapping[int, Input]
) -> tuple[list[tuple[str, Resource | None]], dict[str, Any]]:
    """Each resource of a dialect, None if not builtin; and the rest, as `FileNotes` has it."""
    handles: list[tuple[str, Resource | None]] = []
    metadata: dict[str, Any] = {}
    offsets, entries = sections.get(Section.RESOURCE_OFFSETS), sections.get(Section.RESOURCES)
    if offsets is None or entries is None:
        if present := offsets or entries:
            raise present.damaged("one of the two sections of resources is missing")
        return handles, metadata
    external_groups = offsets.count()
    while not offsets.at_end:
        section = _EXTERNAL if external_groups > 0 else _OF_DIALECTS
        owner = (tables.strings if section == _EXTERNAL else tables.dialects)[offsets.varint()]
        external_groups -= 1
        for _ in range(offsets.count()):
            name, entry = tables.strings[offsets.varint()], entries.part(offsets.varint())
            kind, resource = offsets.byte(), None
            if (section, owner, kind) == (_OF_DIALECTS, "builtin", _BLOB):
                resource = _read_blob(entry, name)
            elif not entry.at_end:
                literal = _read_literal(tables, entry, kind)
                metadata.setdefault(section, {}).setdefault(owner, {})[name] = literal
            entry.finish("a resource")
            if section == _OF_DIALECTS:
                handles.append((name, resource))
    return handles, metadata


def _write_value(tables: TableWriter, out: Output, value: Resource | str) -> int:
    if isinstance(value, str) and value.startswith('"0x'):
        value = Resource("", *read_blob(value))
    if isinstance(value, Resource):
        if value.data is not None:
            out.varint(value.alignment or 1)
            out.varint(len(value.data))
            out.align(value.alignment or 1)
            out.raw(value.data)
        return _BLOB
    if value.startswith('"'):
        out.varint(tables.strings[unquote(value)])
        return _STRING
    out.byte(value == "true")
    return _BOOL


def write_resources(
    tables: TableWriter, blobs: Mapping[str, Resource], metadata: Mapping[str, Any]
) -> dict[Section, Output]:
    """`blobs` come first among the dialects' resources, in the order of their handles."""
    offsets, entries = Output(), Output()

    def write_groups(groups: Mapping[str, Any], number_of: Callable[[str], int]) -> None:
        for owner, values in groups.items():
            offsets.varint(number_of(owner))
            offsets.varint(len(values))
            for name, value in values.items():
                start, kind = len(entries), _write_value(tables, entries, value)
                offsets.varint(tables.strings[name])
                offsets.varint(len(entries) - start)
                offsets.byte(kind)

    external = metadata.get(_EXTERNAL, {})
    offsets.varint(len(external))
    write_groups(external, tables.strings.__getitem__)
    builtin = {"builtin": blobs} if blobs else {}
    write_groups(builtin | metadata.get(_OF_DIALECTS, {}), tables.dialects.__getitem__)
    return {Section.RESOURCE_OFFSETS: offsets, Section.RESOURCES: entries}
