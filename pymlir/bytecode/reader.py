"""Reads the ops of a bytecode file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pymlir.bytecode import streams
from pymlir.bytecode.properties import read_properties
from pymlir.bytecode.streams import Input, Section
from pymlir.bytecode.table_reader import Decoder, TableReader, unreadable
from pymlir.ir import (
    UNKNOWN,
    Attribute,
    Block,
    BlockArgument,
    Context,
    DictionaryAttr,
    Location,
    MLIRError,
    Operation,
    Region,
    UnregisteredOp,
    Value,
    none,
)
from pymlir.ir.nesting import MAX_DEPTH, descend
from pymlir.ir.source import Bytecode
from pymlir.syntax.file_notes import FileNotes

_OLD_NAMES = {
    "operand_segment_sizes": "operandSegmentSizes",
    "result_segment_sizes": "resultSegmentSizes",
}


def read_bytecode(source: Bytecode, context: Context) -> tuple[Block, FileNotes]:
    """The ops at the top of the file, not verified, and what else it holds."""
    try:
        tables = TableReader(source, context)
    except MLIRError as error:
        raise error.at((source, 0)) from None
    reader, top = _OpReader(tables), Block()
    try:
        reader.read_block(top, _Scope(), _Blocks(0), 1)
    except MLIRError as error:
        raise error.at((source, tables.ir.position)) from None
    tables.ir.finish("the ops")
    return top, FileNotes(tables.metadata)


class _Scope(dict[int, Value]):
    """The values of the open regions within one isolated op, by number."""

    def __init__(self) -> None:
        self.size = 0
        """How many values those regions define in all."""
        self.next = self.limit = 0
        """The numbers that are left for the innermost region."""

    def __missing__(self, number: int) -> Value:
        """A stand-in for a value that is used before it is defined."""
        if number >= self.size:
            raise MLIRError(f"the bytecode is damaged: there is no value {number}")
        stand_in = self[number] = BlockArgument(None, 0, none)
        return stand_in

    def define(self, values: Iterable[Value]) -> None:
        for value in values:
            if self.next == self.limit:
                raise MLIRError("the bytecode is damaged: a region has too many values")
            if (stand_in := self.setdefault(self.next, value)) is not value:
                stand_in.replace_all_uses_with(value)
                self[self.next] = value
            self.next += 1


class _Blocks(dict[int, Block]):
    """The blocks of one region, each made when first named."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __missing__(self, number: int) -> Block:
        if number >= self.count:
            raise MLIRError(f"the bytecode is damaged: there is no block {number}")
        block = self[number] = Block()
        return block


class _Head(NamedTuple):
    """What the ops with one name, dictionary and set of properties share."""

    kind: type[Operation]
    name: str
    attributes: Mapping[str, Attribute]
    properties: Attribute | None


class _OpReader:
    def __init__(self, tables: TableReader) -> None:
        self.tables = tables
        self.input: Input = tables.ir
        self.heads: dict[tuple[int, int | None, int | None], _Head] = {}

    def location(self) -> Location:
        found = self.tables.attributes[self.input.varint()]
        if not isinstance(found, Location):
            raise self.input.damaged("expected a location")
        return found

    def head(self, number: int, dictionary: int | None, entry: int | None) -> _Head:
        tables = self.tables
        name, was_registered = tables.op_names[number]
        kind = tables.context._op_class(name)
        attributes = dict(kind.default_attributes)
        if dictionary is not None:
            attributes |= self.named(tables.attributes[dictionary], kind)
        properties = None
        if entry is not None:
            given = Decoder(tables, *tables.properties[entry])
            if was_registered:
                attributes |= self.declared_properties(given, name, kind)
            elif kind.is_registered:
                attributes |= self.named(tables.attributes[given.varint()], kind)
            else:
                properties = tables.attributes[given.varint()]
        head = self.heads[number, dictionary, entry] = _Head(kind, name, attributes, properties)
        return head

    def named(self, dictionary: Attribute, kind: type[Operation]) -> dict[str, Attribute]:
        if not isinstance(dictionary, DictionaryAttr):
            raise self.input.damaged("expected a dictionary")
        renamed = {old: new for old, new in _OLD_NAMES.items() if new in kind.inherent_names}
        return {renamed.get(name, name): value for name, value in dictionary.entries}

    def declared_properties(self, given: Decoder, name: str, kind: Any) -> dict[str, Attribute]:
        if not kind.is_registered:
            raise unreadable(f"the properties of {name!r}", name.partition(".")[0])
        found = read_properties(given, kind, self.tables.version)
        if found is None:
            raise MLIRError(
                f"the properties of '{name}' are not those of MLIR 22: the file is damaged, or "
                f"its writer ({self.tables.producer[:40]!r}) declares the op otherwise; have that "
                "tool print text, or write bytecode version 4"
            )
        return found

    def read_block(self, block: Block, scope: _Scope, blocks: _Blocks, depth: int) -> None:
        given, types, heads = self.input, self.tables.types, self.heads
        varint, count = given.varint, given.count
        ops, has_arguments = given.flagged()
        if has_arguments:
            self.read_arguments(block)
            scope.define(block.arguments)
        for _ in range(ops):
            name, mask, location = varint(), given.byte(), self.location()
            dictionary = varint() if mask & streams.HAS_ATTRIBUTES else None
            entry = varint() if mask & streams.HAS_PROPERTIES else None
            head = heads.get((name, dictionary, entry)) or self.head(name, dictionary, entry)
            results, operands = [], []
            if mask & streams.HAS_RESULTS:
                results = [types[varint()] for _ in range(count())]
            if mask & streams.HAS_OPERANDS:
                operands = [scope[varint()] for _ in range(count())]
            op = object.__new__(head.kind)
            if isinstance(op, UnregisteredOp):
                op.name, op.properties = head.name, head.properties
            op._initialize(tuple(operands), results, head.attributes, location)
            if mask & streams.HAS_SUCCESSORS:
                op._attach((), [blocks[varint()] for _ in range(count())])
            if mask & streams.HAS_USE_LIST_ORDERS:
                self.skip_use_list_orders(len(results))
            block.insert(op)
            scope.define(op.results)
            if mask & streams.HAS_REGIONS:
                if depth > MAX_DEPTH:
                    raise MLIRError(f"nesting is limited to {MAX_DEPTH} levels")
                descend(depth, self.read_regions, op, scope, depth + 1)

    def read_arguments(self, block: Block) -> None:
        given, version = self.input, self.tables.version
        for _ in range(given.count()):
            may_omit = version >= streams.OPTIONAL_ARGUMENT_LOCATIONS
            type, has_location = given.flagged() if may_omit else (given.varint(), 1)
            block.add_argument(
                self.tables.types[type], self.location() if has_location else UNKNOWN
            )
        if version >= streams.USE_LIST_ORDERS and given.byte():
            self.skip_use_list_orders(len(block.arguments))

    def skip_use_list_orders(self, values: int) -> None:
        """A value's users keep the order in which they are read, as they do from text."""
        given = self.input
        for _ in range(given.count() if values > 1 else 1):
            if values > 1:
                given.varint()
            for _ in range(given.flagged()[0]):
                given.varint()

    def read_regions(self, op: Operation, scope: _Scope, depth: int) -> None:
        given = self.input
        count, is_isolated = given.flagged()
        end = None
        if is_isolated:
            scope = _Scope()
            if self.tables.version >= streams.REGION_SECTIONS:
                id, content = given.section()
                if id != Section.IR:
                    raise content.damaged("expected a section of ops")
                given.position, end = content.position, content.end
        op.regions = tuple([self.read_region(op, scope, depth) for _ in range(count)])
        if end not in (None, given.position):
            raise given.damaged("an op's regions do not fill their section")

    def read_region(self, op: Operation, scope: _Scope, depth: int) -> Region:
        region, blocks = Region(), _Blocks(self.input.count())
        region.parent_op = op
        if not blocks.count:
            return region
        outer = scope.size, scope.next, scope.limit
        scope.next = scope.size
        scope.size = scope.limit = scope.size + self.input.count()
        for number in range(blocks.count):
            region.insert(blocks[number])
            self.read_block(blocks[number], scope, blocks, depth)
        if scope.next != scope.limit:
            raise self.input.damaged("a region has too few values")
        for number in range(outer[0], scope.size):
            del scope[number]
        scope.size, scope.next, scope.limit = outer
        return region
