"""The fast path: a line that differs from an earlier one only in its names is the same op.

This holds for every op and both forms, so no syntax needs a second, faster definition.
"""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pymlir.ir.attribute import Type
from pymlir.ir.block import Block
from pymlir.ir.operation import Operation
from pymlir.ir.registry import is_bundled
from pymlir.syntax.cursor import SPACE

if TYPE_CHECKING:
    from pymlir.syntax.parser import Parser

NAME = r"[0-9]++|[A-Za-z_$.-][A-Za-z0-9_$.-]*+"
# An op may or may not go on past its line, so the key holds the start of what follows, too.
_LINE = re.compile(
    rf'(?:%({NAME}) = )?+([A-Za-z_"][^\n]{{0,600}}+)(?<!\{{)\n{SPACE}(?=([%^}}"]|\w++))'
).match
_split_at_names = re.compile(rf"(?<=[%^])((?:{NAME})(?:#[0-9]++)?+)").split


class _Template(NamedTuple):
    op: Operation
    operand_slots: tuple[int, ...]
    operand_types: list[Type]
    result_types: tuple[Type, ...]
    successor_slots: tuple[int, ...]
    attributes: Any


class Line(NamedTuple):
    """A line that the memo does not know yet."""

    key: tuple[Any, ...]
    pieces: list[str]
    """The text between the names, and at odd positions the names."""
    end: int


@cache
def _has_users_parser(kind: Any) -> bool:
    """Such code may keep a name, count lines, or do anything else."""
    if is_bundled(kind.__module__):
        return False
    return not is_bundled(kind.parse.__module__) or "custom<" in (kind.format or "")


class LineMemo:
    """Remembers one-line ops by their text without the names of values and blocks."""

    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.templates: dict[tuple[Any, ...], _Template] = {}
        self.depends_on_names = False
        """Set by syntax whose meaning changes when two of its names are the same."""

    def replay_into(self, block: Block) -> Line | None:
        """Read known lines for as long as they come. Gives the next line, if it could be learnt."""
        parser, templates = self.parser, self.templates
        text, source, position = parser.text, parser.source, parser.position
        names, dialect = parser.value_names, parser.default_dialect
        defined, unknown = names.defined, None
        while match := _LINE(text, position):
            result, rest, following = match.groups()
            pieces = _split_at_names(rest)
            key = (dialect, following, result is None, *pieces[::2])
            template = templates.get(key)
            if template is None:
                unknown = Line(key, pieces, match.end())
                break
            model, slots, operand_types, result_types, successor_slots, attributes = template
            try:
                operands = tuple([defined[pieces[slot]] for slot in slots])
            except KeyError:
                break
            if [operand.type for operand in operands] != operand_types:
                break
            op = object.__new__(type(model))
            site = (source, match.start(2)) if type(model.site) is tuple else model.site
            op._initialize(operands, result_types, attributes, site)
            if not model.is_registered:
                op._copy_extras(model)
            if successor_slots:
                use = parser.block_names.use
                op._attach((), [use(pieces[slot], position) for slot in successor_slots])
            block.insert(op)
            if result is not None:
                names.define(result, op.results[0], position)
            position = match.end()
        parser.position = position
        return unknown

    def remember(self, line: Line, op: Operation) -> None:
        """Learn from `op`, just read from `line`, if each name there plays one known part."""
        parser, pieces = self.parser, line.pieces
        if (
            self.depends_on_names
            or parser.position != line.end
            or _has_users_parser(cast("Any", type(op)))
        ):
            return
        values, blocks = parser.value_names.defined, parser.block_names.blocks
        slots: dict[object, int] = {
            (values if pieces[slot - 1][-1] == "%" else blocks).get(pieces[slot]): slot
            for slot in range(1, len(pieces), 2)
        }
        if len(slots) == len(pieces) // 2 and slots.keys() == {*op._operands, *op._successors}:
            self.templates[line.key] = _Template(
                op,
                tuple([slots[operand] for operand in op._operands]),
                [operand.type for operand in op._operands],
                tuple([result.type for result in op.results]),
                tuple([slots[successor] for successor in op._successors]),
                op._attributes,
            )
