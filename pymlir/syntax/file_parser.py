"""Reads a whole file: aliases, ops and the metadata section."""

from __future__ import annotations

from typing import Any

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.block import Block, Region
from pymlir.ir.collector import collector_paused
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.listener import listening
from pymlir.ir.locations import FileLoc
from pymlir.ir.operation import Operation
from pymlir.ir.registry import Context, op_class
from pymlir.ir.source import Source
from pymlir.syntax.attribute_parser import AttributeParser
from pymlir.syntax.cursor import token
from pymlir.syntax.file_notes import FileNotes
from pymlir.syntax.literals import hex_bytes
from pymlir.syntax.parser import Parser
from pymlir.syntax.tables import TABLES

_ALIAS = token(f"{TABLES.patterns['ATTRIBUTE_ID']}|{TABLES.patterns['TYPE_ID']}")
_BYTECODE_MAGIC = "ML\udcefR"


def parse_source(source: Source, context: Context | None = None) -> Operation:
    """The file's `builtin.module`, made if the text has none. It is not verified."""
    if source.text.startswith(_BYTECODE_MAGIC):
        from shlex import quote

        command = f"mlir-opt --allow-unregistered-dialect {quote(source.name)} -o text.mlir"
        message = f"this is MLIR bytecode, and only text is read; convert it with: {command}"
        raise MLIRError(message, (Source(_BYTECODE_MAGIC, source.name), 0))
    parser, top = Parser(source, context or Context()), Block()
    metadata: dict[str, Any] = {}
    with collector_paused(), listening(None), parser.builder:
        while not parser.at_end:
            if parser.peek("{-#"):
                _read_metadata(parser, metadata)
            elif parser.peek("#") or parser.peek("!"):
                _read_alias(parser)
            elif parser.text[parser.position] in "}^{":
                raise parser.error("expected an operation")
            else:
                parser._ops_into(top)
    parser.block_names.check_complete()
    parser.value_names.check_complete()
    module_class: Any = op_class("builtin.module")
    module: Any = top.first_op
    if module is top.last_op and isinstance(module, module_class):
        top.ops[0].detach()
    else:
        module = module_class.create(regions=[Region(top)], site=FileLoc(source.name, 0, 0))
    module.file_notes = FileNotes(metadata, parser.value_names.kept or {})
    assert isinstance(module, Operation)
    return module


def _read_alias(parser: Parser) -> None:
    start, name = parser.position, parser.require(parser.scan(_ALIAS), "an alias name")
    if name in parser.aliases:
        raise parser.error(f"redefinition of alias '{name}'", start)
    if "." in name:
        raise parser.error("names with a '.' are reserved for dialects", start)
    parser.expect("=")
    parser.aliases[name] = parser.type() if name[0] == "!" else parser.attribute()


def _read_metadata(parser: Parser, metadata: dict[str, Any]) -> None:
    """Give the builtin dialect's blobs to their attributes, and keep the rest as text."""
    start = parser.position
    malformed = parser.error("expected `section: { owner: { key: value } }` in the metadata", start)
    for section, owners in parser._read("start_metadata"):
        if section not in ("dialect_resources", "external_resources"):
            raise parser.error(f"unknown key '{section}' in file metadata dictionary", start)
        if not isinstance(owners, list) or not all(isinstance(o, list) for _, o in owners):
            raise malformed
        for owner, entries in owners:
            for key, value in entries:
                if isinstance(value, list):
                    raise malformed
                literal, at = (value, start) if isinstance(value, str) else value
                if (section, owner) != ("dialect_resources", "builtin"):
                    metadata.setdefault(section, {}).setdefault(owner, {})[key] = literal
                elif key in parser._reductions.resources:
                    parser._reductions.resources[key].blob = _blob(literal, parser, at)


def _blob(literal: str, parser: Parser, at: int) -> bytes:
    try:
        blob = hex_bytes(literal)
    except MLIRError as error:
        raise error.at((parser.source, at)) from None
    if len(blob) < 4 or int.from_bytes(blob[:4], "little").bit_count() > 1:
        raise parser.error("a blob must start with 4 bytes that give its alignment", at)
    return blob


def _read_all(text: str, context: Context | None, what: str) -> Any:
    parser = AttributeParser(Source(text), context or Context())
    found = getattr(parser, what)()
    if not parser.at_end:
        raise parser.error(f"unexpected text after the {what}")
    return found


def parse_attribute(text: str, context: Context | None = None) -> Attribute:
    """The attribute that is the whole of `text`."""
    found: Attribute = _read_all(text, context, "attribute")
    return found


def parse_type(text: str, context: Context | None = None) -> Type:
    """The type that is the whole of `text`."""
    found: Type = _read_all(text, context, "type")
    return found
