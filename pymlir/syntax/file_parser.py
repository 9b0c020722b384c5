"""Reads a whole file: aliases, ops and the metadata section."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.block import Block, Region
from pymlir.ir.collector import collector_paused
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.listener import listening
from pymlir.ir.locations import FileLoc
from pymlir.ir.operation import Operation
from pymlir.ir.registry import Context, op_class
from pymlir.ir.source import MAGIC, Bytecode, Source
from pymlir.ir.strings import from_bytes
from pymlir.syntax.attribute_parser import AttributeParser
from pymlir.syntax.cursor import token
from pymlir.syntax.file_notes import FileNotes
from pymlir.syntax.literals import read_blob
from pymlir.syntax.parser import Parser
from pymlir.syntax.tables import TABLES

_ALIAS = token(f"{TABLES.patterns['ATTRIBUTE_ID']}|{TABLES.patterns['TYPE_ID']}")


def parse_source(
    source: Source, context: Context | None = None, *, implicit_module: bool = True
) -> Operation:
    """The file's `builtin.module`, made if the file has none. It is not verified.

    Without `implicit_module`, the file must have one op at the top, of any kind.
    """
    read = _read_text
    if isinstance(source, Bytecode):
        read = import_module("pymlir.bytecode.reader").read_bytecode
    with collector_paused(), listening(None):
        top, notes = read(source, context or Context())
    module_class: Any = op_class("builtin.module")
    ops, start = top.ops, FileLoc(source.name, 0, 0)
    if len(ops) == 1 and (not implicit_module or isinstance(ops[0], module_class)):
        root: Any = ops[0].detach()
    elif implicit_module:
        root = module_class.create(regions=[Region(top)], site=start)
    else:
        message = f"source must contain a single top-level operation, found: {len(ops)}"
        raise MLIRError(message, ops[1].site if ops else start)
    if isinstance(root, module_class):
        root.file_notes = notes
    assert isinstance(root, Operation)
    return root


def _read_text(source: Source, context: Context) -> tuple[Block, FileNotes]:
    if source.text.startswith(from_bytes(MAGIC)):
        message = "this is MLIR bytecode that was read as text; give its bytes"
        raise MLIRError(message, (Source("", source.name), 0))
    parser, top = Parser(source, context), Block()
    metadata: dict[str, Any] = {}
    with parser.builder:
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
    return top, FileNotes(metadata, parser.value_names.kept or {})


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
                elif resource := parser._reductions.resources.get(key):
                    try:
                        resource.data, resource.alignment = read_blob(literal)
                    except MLIRError as error:
                        raise error.at((parser.source, at)) from None


def parse_attribute(text: str, context: Context | None = None) -> Attribute:
    """The attribute that is the whole of `text`."""
    parser = AttributeParser(Source(text), context or Context())
    return parser._whole(parser.attribute)


def parse_type(text: str, context: Context | None = None) -> Type:
    """The type that is the whole of `text`."""
    parser = AttributeParser(Source(text), context or Context())
    return parser._whole(parser.type)
