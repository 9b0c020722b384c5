"""Reads operands, regions and ops."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pymlir.ir.affine import AffineDim, AffineExpr, AffineSymbol
from pymlir.ir.affine_map import AffineMap
from pymlir.ir.attribute import Attribute, Type
from pymlir.ir.attributes import DictionaryAttr
from pymlir.ir.block import Block, Region
from pymlir.ir.builder import InsertionPoint
from pymlir.ir.diagnostics import MALFORMED, MLIRError, malformed
from pymlir.ir.locations import Site
from pymlir.ir.operation import Operation, UnregisteredOp
from pymlir.ir.registry import Context
from pymlir.ir.source import Source
from pymlir.ir.strings import unquote
from pymlir.ir.types import FunctionType, index
from pymlir.ir.value import Value
from pymlir.syntax.attribute_parser import AttributeParser
from pymlir.syntax.cursor import SPACE, token
from pymlir.syntax.lalr import Token
from pymlir.syntax.line_memo import NAME, LineMemo
from pymlir.syntax.scopes import BlockNames, ValueNames
from pymlir.syntax.tables import TABLES

_VALUE = token(TABLES.patterns["VALUE_ID"])
_BLOCK = token(TABLES.patterns["BLOCK_ID"])
_ONE_RESULT = re.compile(rf"%({NAME}){SPACE}={SPACE}")


class OperandRef(NamedTuple):
    """A value's name, read but not yet given its type."""

    name: str
    at: int


class Argument(NamedTuple):
    """An entry block's argument that an op's syntax names ahead of the region."""

    ref: OperandRef
    type: Type
    attributes: Mapping[str, Attribute] = {}
    site: Site | None = None


class Parser(AttributeParser):
    """What the `parse` method of an op reads with."""

    def __init__(self, source: Source, context: Context) -> None:
        super().__init__(source, context)
        self.value_names = ValueNames(source, {} if context.keep_names else None)
        self.block_names = BlockNames(source)
        self.default_dialect = "builtin"
        self.builder = InsertionPoint(None)
        """Ops built while parsing go nowhere, and get the location of the op being read."""
        self._lines = LineMemo(self)
        self._classes: dict[str, type[Operation]] = {}

    # Operands and successors.

    def optional_operand(self) -> OperandRef | None:
        start, name = self.position, self.scan(_VALUE)
        return None if name is None else OperandRef(name[1:], start)

    def operand(self) -> OperandRef:
        return self.require(self.optional_operand(), "an SSA operand")

    def operands(self, opener: str | None = None) -> list[OperandRef]:
        """Any number of operands with commas between; within brackets, if `opener` gives one."""
        if opener is not None:
            return self.delimited(opener, self.operand)
        return self.separated(self.operand) if self.peek("%") else []

    def resolve(self, ref: OperandRef, type: Type) -> Value:
        """The value that `ref` names, which must have this type."""
        return self.value_names.use(ref.name, type, ref.at)

    def resolve_all(self, refs: Sequence[OperandRef], types: Sequence[Type] | Type) -> list[Value]:
        """The values that `refs` name, with a type each or one for all."""
        if isinstance(types, Type):
            types = [types] * len(refs)
        if len(refs) != len(types):
            message = f"{len(refs)} operands present, but expected {len(types)}"
            raise self.error(message, refs[0].at if refs else None)
        return [self.resolve(ref, type) for ref, type in zip(refs, types, strict=True)]

    def typed_operands(self) -> list[Value]:
        """`%a, %b : type, type`, or nothing."""
        refs = self.operands()
        if not refs:
            return []
        self.expect(":")
        return self.resolve_all(refs, self.types())

    def argument(self, type: Type | None = None, with_attributes: bool = False) -> Argument:
        """`%name: type {attributes} loc(...)`. Given a `type`, the text has none."""
        ref, type = self.operand(), type or self.colon_type()
        attributes = self.attr_dict() if with_attributes else {}
        return Argument(ref, type, attributes, self.optional_location())

    def assignments(self) -> list[tuple[OperandRef, OperandRef]]:
        """`(%argument = %operand, ...)`."""

        def assignment() -> tuple[OperandRef, OperandRef]:
            argument = self.operand()
            self.expect("=")
            return argument, self.operand()

        return self.delimited("(", assignment)

    def successor(self) -> Block:
        start, name = self.position, self.require(self.scan(_BLOCK), "a block name")
        return self.block_names.use(name[1:], start)

    # Affine expressions over values.

    def affine_expr(self, dims: list[OperandRef], symbols: list[OperandRef]) -> AffineExpr:
        """An expression such as `%i + symbol(%n)`. New operands join `dims` and `symbols`."""
        with self._affine_operands(dims, symbols):
            found: AffineExpr = self._read("start_affine_expr")
        return found

    def affine_map_of_values(self, opener: str = "[") -> tuple[AffineMap, list[Value]]:
        """Bracketed expressions over values, as a map and its operands."""
        dims: list[OperandRef] = []
        symbols: list[OperandRef] = []
        results = self.delimited(opener, lambda: self.affine_expr(dims, symbols))
        map = AffineMap(len(dims), len(symbols), tuple(results))
        return map, self.resolve_all(dims + symbols, index)

    @contextmanager
    def _affine_operands(self, dims: list[OperandRef], symbols: list[OperandRef]) -> Iterator[None]:
        def bind(name: Token, is_symbol: bool) -> AffineExpr:
            ref = OperandRef(name[0][1:], name[1])
            for refs, kind in ((dims, AffineDim), (symbols, AffineSymbol)):
                for position, known in enumerate(refs):
                    if known.name == ref.name:
                        return kind(position)
            (symbols if is_symbol else dims).append(ref)
            return AffineSymbol(len(symbols) - 1) if is_symbol else AffineDim(len(dims) - 1)

        self._lines.depends_on_names = True
        self._reductions.affine_operand = bind
        try:
            yield
        finally:
            self._reductions.affine_operand = None

    # Regions.

    def region(self, arguments: Sequence[Argument] = (), isolated: bool = False) -> Region:
        """`{ ... }`. An `isolated` region may reuse the names that are in scope outside."""
        self.expect("{")
        outer = self.value_names, self.block_names, self.builder.site
        if isolated:
            self.value_names = ValueNames(self.source, self.value_names.kept)
        self.block_names = BlockNames(self.source)
        count = len(self.value_names.defined)
        region = self.nested(self._blocks, arguments)
        self.block_names.check_complete()
        if isolated:
            self.value_names.check_complete()
        self.value_names.forget_since(count)
        self.value_names, self.block_names, self.builder.site = outer
        return region

    def optional_region(self, arguments: Sequence[Argument] = ()) -> Region | None:
        return self.region(arguments) if self.peek("{") else None

    def _blocks(self, arguments: Sequence[Argument]) -> Region:
        region = Region()
        if arguments and self.peek("^"):
            raise self.error("invalid block name in region with named arguments")
        if arguments or not (self.peek("^") or self.peek("}")):
            block = region.add_block()
            for argument in arguments:
                self._define_argument(block, *argument.ref, argument.type, argument.site)
            self._ops_into(block)
        while self.peek("^"):
            (label, at), declared = self._read("start_block_label")
            block = self.block_names.define(label[1:], at)
            region.insert(block)
            for (name, at), type, *location in declared:
                self._define_argument(block, name[1:], at, type, *location)
            self._ops_into(block)
        self.expect("}")
        return region

    def _define_argument(
        self, block: Block, name: str, at: int, type: Type, site: Site | None = None
    ) -> None:
        if "#" in name:
            raise self.error("result number not allowed in argument list", at)
        self.value_names.define(name, block.add_argument(type, site or (self.source, at)), at)

    # Ops.

    def _ops_into(self, block: Block) -> None:
        """Read ops up to whatever cannot start one."""
        text, lines = self.text, self._lines
        while True:
            line = lines.replay_into(block)
            if text[self.position : self.position + 1] in "}^#!{":
                return
            lines.depends_on_names = False
            op = self._op()
            block.insert(op)
            if line is not None and not op.regions:
                lines.remember(line, op)

    def _op(self) -> Operation:
        first = self.position
        groups: list[tuple[str, int, int]] = []
        if match := _ONE_RESULT.match(self.text, first):
            groups, self.position = [(match[1], 1, first)], match.end()
        elif self.peek("%"):
            for (name, at), *count in self._read("start_op_results"):
                size = count[0][0] if count else "1"
                if "#" in name or not re.fullmatch("[1-9][0-9]{0,8}", size):
                    raise self.error("expected a name for at least 1 result", at)
                groups.append((name[1:], int(size), at))
        site = self.builder.site = (self.source, self.position)
        try:
            op = self._generic_op() if self.peek('"') else self._custom_op()
        except MLIRError as error:
            raise error.at(site) from None
        except MALFORMED as cause:
            raise malformed("this op", cause, site) from cause
        op.site = self.optional_location() or site
        if groups:
            self._name_results(op, groups)
        return op

    def _name_results(self, op: Operation, groups: list[tuple[str, int, int]]) -> None:
        named = sum([size for _, size, _ in groups])
        if named != len(op.results):
            message = (
                f"operation defines {len(op.results)} results but was provided {named} to bind"
            )
            raise self.error(message, groups[0][2])
        results = iter(op.results)
        for name, size, at in groups:
            for number in range(size):
                self.value_names.define(f"{name}#{number}" if number else name, next(results), at)

    def _class_of(self, name: str, at: int, generic: bool) -> type[Operation]:
        try:
            kind = self.context._op_class(name, generic)
        except MLIRError as error:
            raise error.at((self.source, at)) from None
        if kind.is_registered:
            self._classes[name] = kind
        return kind

    def _custom_op(self) -> Operation:
        start = self.position
        name = self.optional_keyword()
        if name is None:
            raise self.error("expected an operation")
        if "." not in name:
            if not self.default_dialect:
                raise self.error(f"op '{name}' needs its dialect's prefix here", start)
            name = f"{self.default_dialect}.{name}"
        kind = self._classes.get(name) or self._class_of(name, start, generic=False)
        outer, self.default_dialect = self.default_dialect, kind.default_dialect
        op = kind.parse(self)
        self.default_dialect = outer
        return op

    def _generic_op(self) -> Operation:
        (literal, start), uses, labels = self._read("start_op_head")
        name = unquote(literal)
        if not name or "\0" in name:
            raise self.error("invalid operation name", start)
        kind = self._classes.get(name) or self._class_of(name, start, generic=True)
        successors = [self.block_names.use(label[1:], at) for label, at in labels]
        properties: Attribute | Mapping[str, Attribute] | None = None
        if self.accept("<"):
            properties = self.attr_dict() if self.peek("{") else self.attribute()
            self.expect(">")
        regions = self.delimited("(", self.region) if self.peek("(") else []
        attributes = self.attr_dict()
        self.expect(":")
        signature = self.type_of(FunctionType)
        refs = [OperandRef(use[1:], at) for use, at in uses]
        operands = self.resolve_all(refs, signature.inputs)
        if kind.is_registered and properties is not None:
            if not isinstance(properties, dict):
                raise self.error(f"the properties of '{name}' must be a dictionary", start)
            attributes |= properties
        op = kind.create(operands, signature.results, attributes, regions, successors)
        if isinstance(op, UnregisteredOp):
            op.name = name
            op.properties = (
                DictionaryAttr.of(properties) if isinstance(properties, Mapping) else properties
            )
        return op
