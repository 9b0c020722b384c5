"""The text of ops, regions and whole files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from pymlir.ir.affine import AffineDim, AffineExpr, AffineSymbol, expr_text
from pymlir.ir.affine_map import AffineMap
from pymlir.ir.attribute import Attribute
from pymlir.ir.block import Block, Region
from pymlir.ir.operation import Operation, UnregisteredOp
from pymlir.ir.strings import by_name, keyword_or_string, quote
from pymlir.ir.traits import IsolatedFromAbove
from pymlir.ir.value import Value
from pymlir.ir.verifier import is_valid
from pymlir.syntax.aliases import mark
from pymlir.syntax.attribute_printer import AttributePrinter
from pymlir.syntax.file_notes import notes_of
from pymlir.syntax.literals import blob_literal
from pymlir.syntax.naming import Names

_LONG = 4096
_Writer = tuple[str, Callable[[Any, "Printer"], str]]
"""An op's name as it is spelt here, and what prints the rest."""


class Printer(AttributePrinter):
    """What the `print` method of an op writes with. Methods give text.

    Ask for the parts in the order in which they appear: aliases are numbered by first use.
    """

    def __init__(
        self,
        root: Operation,
        generic: bool = False,
        debuginfo: bool = False,
        aliases: bool = True,
        most_elements: int | None = None,
    ) -> None:
        super().__init__(aliases, most_elements)
        self.generic = generic
        self.debuginfo = debuginfo
        self.names = Names(root, generic, notes_of([root, *root.ancestors()][-1]).value_names)
        self.value: Callable[[Value], str] = self.names.values.__getitem__
        self.newline = "\n"
        """A line break, and the indentation of the op being printed."""
        self._default_dialect = "builtin"
        self._long_texts: list[str] = []
        self._writers: dict[str, dict[type[Operation], _Writer]] = {}
        self._dictionaries: dict[tuple[Any, ...], tuple[str, str]] = {}

    def values(self, values: Iterable[Value]) -> str:
        """Values, with commas between."""
        return ", ".join(map(self.value, values))

    def types_of(self, values: Iterable[Value]) -> str:
        """The values' types, with commas between."""
        texts = self.texts
        return ", ".join([texts[value.type] for value in values])

    def typed_values(self, values: Sequence[Value]) -> str:
        """`%a, %b : type, type`, or nothing."""
        return f"{self.values(values)} : {self.types_of(values)}" if values else ""

    def assignments(self, arguments: Sequence[Value], operands: Sequence[Value]) -> str:
        """`(%argument = %operand, ...)`."""
        pairs = zip(arguments, operands, strict=True)
        return f"({', '.join([f'{self.value(a)} = {self.value(b)}' for a, b in pairs])})"

    def argument(
        self, value: Value, attributes: Mapping[str, Attribute] | None = None, typed: bool = True
    ) -> str:
        """`%name: type {attributes} loc(...)`, for a block argument that an op's syntax names."""
        text = f"{self.value(value)}: {self.type(value.type)}" if typed else self.value(value)
        if attributes:
            text += self._inline.attr_dict(attributes)
        if self.debuginfo:
            location = value.location
            if self.use_aliases:
                self.attribute(location)
                self.aliases.needed_first.append(self.aliases.numbers[location])
            text += f" {location.text(self)}"
        return text

    def successor(self, block: Block) -> str:
        number = self.names.blocks.get(block)
        return "^INVALIDBLOCK" if number is None else f"^bb{number}"

    def affine_expr(self, expr: AffineExpr, dims: Sequence[Value], symbols: Sequence[Value]) -> str:
        """An expression such as `%i + symbol(%n)`."""

        def name(leaf: AffineExpr) -> str:
            if isinstance(leaf, AffineDim):
                return self.value(dims[leaf.position])
            assert isinstance(leaf, AffineSymbol)
            return f"symbol({self.value(symbols[leaf.position])})"

        return expr_text(expr, name)

    def affine_map_of_values(self, map: AffineMap, operands: Sequence[Value]) -> str:
        """The map's results over its operands, with commas between and no brackets."""
        dims, symbols = operands[: map.num_dims], operands[map.num_dims :]
        return ", ".join([self.affine_expr(expr, dims, symbols) for expr in map.results])

    def region(
        self,
        region: Region,
        *,
        arguments: bool = True,
        terminator: bool = True,
        empty_block: bool = False,
    ) -> str:
        """`{ ... }`. The flags say whether to show these parts of the entry block."""
        outer = self.newline, self._default_dialect
        self._default_dialect = region.parent_op.default_dialect if region.parent_op else ""
        self.newline += "  "
        lines = ["{"]
        for number, block in enumerate(region.blocks):
            if number or (arguments and block.arguments) or (empty_block and not block.first_op):
                lines.append(outer[0] + self._label(block, number))
            last = block.last_op
            elided = not number and not terminator and last is not None and last.is_terminator
            self.nested(self._ops, block.first_op, last if elided else None, lines)
        self.newline, self._default_dialect = outer
        lines.append(self.newline + "}")
        return self._set_aside("".join(lines))

    def _set_aside(self, text: str) -> str:
        """Stand in for a long text, which each level around it would otherwise copy again."""
        if len(text) < _LONG:
            return text
        self._long_texts.append(text)
        return f"\0\1\2{len(self._long_texts) - 1}\0\1\2"

    def _put_back(self, text: str) -> str:
        pieces, pending = [], [text]
        while pending:
            first, *rest = pending.pop().split("\0\1\2")
            pieces.append(first)
            for number, following in reversed(list(zip(rest[::2], rest[1::2], strict=True))):
                pending += [following, self._long_texts[int(number)]]
        return "".join(pieces)

    def _label(self, block: Block, number: int) -> str:
        arguments = ", ".join([self.argument(argument) for argument in block.arguments])
        label = f"^bb{number}({arguments}):" if arguments else f"^bb{number}:"
        if not block._users:
            return f"{label}  // no predecessors" if number else label
        sources = sorted([self.names.blocks.get(source, -1) for source in block.predecessors])
        count = "pred" if len(sources) == 1 else f"{len(sources)} preds"
        return f"{label}  // {count}: {', '.join([f'^bb{source}' for source in sources])}"

    def _ops(self, op: Operation | None, stop: Operation | None, lines: list[str]) -> None:
        newline, values, debuginfo = self.newline, self.names.values, self.debuginfo
        writers = self._writers.setdefault(self._default_dialect, {})
        location = ""
        while op is not stop and op is not None:
            if debuginfo:
                location = self._trailing_location(op)
            try:
                name, write = writers[type(op)]
            except KeyError:
                name, write = writers[type(op)] = self._writer(op)
            results = op.results
            if not results:
                lines.append(f"{newline}{name}{write(op, self)}{location}")
            else:
                bound = values[results[0]] if len(results) == 1 else self.names.results[op]
                lines.append(f"{newline}{bound} = {name}{write(op, self)}{location}")
            op = op.next_op

    def _writer(self, op: Any) -> _Writer:
        if self.generic or not op.has_custom_syntax:
            return "", lambda op, printer: printer._generic(op)
        prefix = f"{self._default_dialect}." if op.name.count(".") == 1 else ""
        return op.name.removeprefix(prefix), op._print_function()

    def _trailing_location(self, op: Operation) -> str:
        location = op.location
        text = self.location(location)
        return f" loc({mark('e', self.aliases.numbers[location]) if self.use_aliases else text})"

    @cached_property
    def _inline(self) -> AttributePrinter:
        return self._defining_no_aliases()

    def _generic(self, op: Operation) -> str:
        # Upstream numbers aliases in this order: regions, types, attributes.
        successors = regions = ""
        if op._successors:
            successors = f"[{', '.join(map(self.successor, op._successors))}]"
        if op.regions:
            regions = (
                f" ({', '.join([self.region(each, empty_block=True) for each in op.regions])})"
            )
        inputs, results = self.types_of(op._operands), self.result_types(op.result_types)
        key = (op.name, *op._attributes.items())
        properties, others = self._dictionaries.get(key) or self._split_attributes(op, key)
        if isinstance(op, UnregisteredOp) and op.properties is not None:
            properties = f" <{self._inline.attribute(op.properties)}>"
        head = f"{quote(op.name)}({self.values(op._operands)}){successors}"
        return f"{head}{properties}{regions}{others} : ({inputs}) -> {results}"

    def _split_attributes(self, op: Operation, key: tuple[Any, ...]) -> tuple[str, str]:
        entries = by_name(op._attributes.items())
        for _, attribute in entries:
            self.attribute(attribute)
        inherent = [entry for entry in entries if entry[0] in op.inherent_names]
        properties = f" <{self.dictionary(inherent)}>" if inherent else ""
        texts = self._dictionaries[key] = (
            properties,
            self.attr_dict(op._attributes, op.inherent_names),
        )
        return texts

    def file(self, op: Operation, longest_blob: int | None = None) -> str:
        """`op` with the aliases and the metadata section that it needs."""
        lines: list[str] = []
        self._ops(op, op.next_op, lines)
        text = self.aliases.resolve(self._put_back(lines[0][1:]))
        metadata = {name: dict(owners) for name, owners in notes_of(op).metadata.items()}
        # A literal has quotes, 0x, and two digits for each byte of the alignment and the data.
        blobs = {
            name: blob_literal(each)
            for each, name in self.resources.items()
            if op.block is None
            and each.data is not None
            and (longest_blob is None or 12 + 2 * len(each.data) <= longest_blob)
        }
        if blobs:
            metadata.setdefault("dialect_resources", {})["builtin"] = blobs
        if metadata:
            text += f"\n\n{{-#\n{_metadata_text(dict(sorted(metadata.items())), '  ')}\n#-}}"
        return text


def _metadata_text(entries: Mapping[str, Any], indent: str) -> str:
    return ",\n".join(
        f"{indent}{keyword_or_string(key)}: "
        + (
            value
            if isinstance(value, str)
            else f"{{\n{_metadata_text(value, indent + '  ')}\n{indent}}}"
        )
        for key, value in entries.items()
    )


def print_op(
    op: Operation,
    *,
    generic: bool = False,
    debuginfo: bool = False,
    local_scope: bool = False,
    assume_verified: bool = False,
    elide_elements_over: int | None = None,
    elide_resources_over: int | None = None,
) -> str:
    """The text of `op`. Only an op at the top has aliases, and not with `local_scope`.

    Invalid IR comes out in the generic form, which hides nothing, unless `assume_verified`.
    Constants of more than `elide_elements_over` elements lose their data, as do resources whose
    text has more than `elide_resources_over` characters.
    """
    around = [op, *op.ancestors()]
    root = next((each for each in around if each.has(IsolatedFromAbove)), around[-1])
    aliases = op.block is None and not local_scope
    generic = generic or not (assume_verified or is_valid(op))
    return Printer(root, generic, debuginfo, aliases, elide_elements_over).file(
        op, elide_resources_over
    )
