"""Writes ops as bytecode."""

from __future__ import annotations

from pymlir.bytecode import streams
from pymlir.bytecode.properties import are_written, named_attributes, write_properties
from pymlir.bytecode.streams import Output, Section
from pymlir.bytecode.table_writer import Encoder, TableWriter
from pymlir.ir import UNKNOWN, Block, DictionaryAttr, MLIRError, Operation, Region, Value, verify
from pymlir.ir.collector import collector_paused
from pymlir.ir.nesting import descend
from pymlir.ir.source import MAGIC
from pymlir.ir.traits import IsolatedFromAbove
from pymlir.syntax.file_notes import notes_of


def write_bytecode(
    op: Operation, *, version: int = streams.LATEST, assume_verified: bool = False
) -> bytes:
    """The bytecode of a module, or of another op that has no results and uses nothing outside it.

    Invalid IR raises `MLIRError`; `assume_verified` skips the check.
    """
    if version not in range(streams.LATEST + 1):
        raise MLIRError(f"bytecode has versions 0 to {streams.LATEST}, not {version}")
    captures = not op.has(IsolatedFromAbove) and any(r.captured_values() for r in op.regions)
    if op.results or op.operands or op.successors or captures:
        raise op.error("cannot be a file's top op: it has results, or uses what is outside it")
    if not assume_verified:
        verify(op)
    tables, ops, file = TableWriter(version), Output(), Output()
    with collector_paused():
        ops.flagged(1, False)
        _OpWriter(tables).write_op(ops, op, 0, 1)
        file.raw(MAGIC)
        file.varint(version)
        file.raw(streams.PRODUCER.encode() + b"\0")
        for id, content in {Section.IR: ops, **tables.sections(notes_of(op).metadata)}.items():
            file.section(id, content)
    return bytes(file)


class _OpWriter:
    def __init__(self, tables: TableWriter) -> None:
        self.tables = tables
        self.numbers: dict[Value | Block, int] = {}
        self.heads: dict[tuple[object, ...], tuple[int, int, list[int]]] = {}

    def head(self, op: Operation) -> tuple[int, int, list[int]]:
        """The number of the op's name; its bits of the mask; its dictionary and properties."""
        tables, encoder = self.tables, Encoder(self.tables)
        has_properties = tables.version >= streams.PROPERTIES
        is_declared = has_properties and are_written(type(op))
        attributes = op.discardable_attributes if is_declared else named_attributes(op)
        if is_declared:
            write_properties(encoder, op, tables.version)
        elif not op.is_registered and (properties := getattr(op, "properties", None)):
            if not has_properties:
                raise op.error(f"has properties, which need bytecode version {streams.PROPERTIES}")
            encoder.varint(tables.attributes[properties])
        mask, numbers = 0, []
        if attributes:
            mask |= streams.HAS_ATTRIBUTES
            numbers.append(tables.attributes[DictionaryAttr.of(attributes)])
        if len(encoder):
            mask |= streams.HAS_PROPERTIES
            numbers.append(tables.properties[bytes(encoder)])
        return tables.op_names[op.name, is_declared], mask, numbers

    def write_op(self, out: Output, op: Operation, visible: int, depth: int) -> None:
        """`visible` counts the values of the regions around the op, up to an isolated one."""
        key = op.name, id(op._attributes), op.is_registered or getattr(op, "properties", None)
        name, mask, numbers = self.heads.get(key) or self.heads.setdefault(key, self.head(op))
        types, number_of = self.tables.types, self.numbers.__getitem__
        lists = {
            streams.HAS_RESULTS: [types[result.type] for result in op.results],
            streams.HAS_OPERANDS: list(map(number_of, op._operands)),
            streams.HAS_SUCCESSORS: list(map(number_of, op._successors)),
        }
        out.varint(name)
        mask |= sum([bit for bit, items in lists.items() if items])
        out.byte(mask | streams.HAS_REGIONS if op.regions else mask)
        for number in (self.tables.attributes[op.location], *numbers):
            out.varint(number)
        for items in filter(None, lists.values()):
            out.varints(items)
        if op.regions:
            descend(depth, self.write_regions, out, op, visible, depth + 1)

    def write_regions(self, out: Output, op: Operation, visible: int, depth: int) -> None:
        is_isolated = op.has(IsolatedFromAbove)
        out.flagged(len(op.regions), is_isolated)
        content = (
            Output() if is_isolated and self.tables.version >= streams.REGION_SECTIONS else out
        )
        for region in op.regions:
            self.write_region(content, region, 0 if is_isolated else visible, depth)
        if content is not out:
            out.section(Section.IR, content)

    def write_region(self, out: Output, region: Region, visible: int, depth: int) -> None:
        out.varint(len(region.blocks))
        if not region.blocks:
            return
        values: list[Value] = []
        for number, block in enumerate(region.blocks):
            self.numbers[block] = number
            values += [*block.arguments, *[result for op in block for result in op.results]]
        self.numbers.update({value: number for number, value in enumerate(values, visible)})
        out.varint(len(values))
        for block in region.blocks:
            ops = block.ops
            out.flagged(len(ops), bool(block.arguments))
            if block.arguments:
                self.write_arguments(out, block)
            for op in ops:
                self.write_op(out, op, visible + len(values), depth)

    def write_arguments(self, out: Output, block: Block) -> None:
        tables = self.tables
        may_omit = tables.version >= streams.OPTIONAL_ARGUMENT_LOCATIONS
        out.varint(len(block.arguments))
        for argument in block.arguments:
            type, location = tables.types[argument.type], argument.location
            has_location = not may_omit or location is not UNKNOWN
            out.varint(type << 1 | has_location if may_omit else type)
            if has_location:
                out.varint(tables.attributes[location])
        if tables.version >= streams.USE_LIST_ORDERS:
            out.byte(False)
