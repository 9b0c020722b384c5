"""Runs the grammar's tables on part of a text, building objects as it reduces."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.nesting import MAX_DEPTH
from pymlir.syntax.cursor import SPACE
from pymlir.syntax.tables import TABLES

if TYPE_CHECKING:
    from pymlir.syntax.attribute_parser import AttributeParser

Token = tuple[str, int]
"""A terminal's text and offset."""

# Up to this many symbols stand on the stack for each level of nesting.
_MAX_STACK = 6 * MAX_DEPTH
_RULES = {
    "attribute": "an attribute value",
    "type": "a type",
    "function_results": "a type",
    "location_body": "a location",
    "affine_operand": "an affine expression",
    "name": "a name",
    "literal": "a literal",
}
_TERMINALS = {name: f"'{text}'" for text, name in TABLES.literals.items()} | {
    "VALUE_ID": "an SSA value",
    "BLOCK_ID": "a block name",
    "SYMBOL_ID": "an '@' symbol name",
    "BARE_ID": "an identifier",
    "NUMBER": "a number",
    "STRING": "a string",
}


@cache
def _lexer() -> re.Pattern[str]:
    """Compiled on first use: plain types and attributes are read without it."""
    marks = sorted((m for m in TABLES.literals if not m[0].isalpha()), key=len, reverse=True)
    return re.compile(
        "(?:"
        + "".join(f"(?P<{name}>{pattern})|" for name, pattern in TABLES.patterns.items())
        + f"(?P<MARK>{'|'.join(map(re.escape, marks))})|(?P<OTHER>)){SPACE}"
    )


def read(rule: str, cursor: AttributeParser, reductions: object) -> Any:
    """Read the longest text at the cursor that `rule` matches, and give what it reduces to."""
    states, literals, lexer = TABLES.states, TABLES.literals, _lexer()
    stack, offsets = [TABLES.starts[rule]], [cursor.position]
    values: list[Any] = [None]
    match: Any = None
    kind = text = ""
    while True:
        moves, move, looks_ahead = states[stack[-1]]
        if looks_ahead:
            if match is None:
                match = lexer.match(cursor.text, cursor.position)
                kind = match.lastgroup
                text = match[kind]
            found = moves.get(literals.get(text, ""), moves.get(kind))
            if isinstance(found, int):
                if kind == "SHAPE_START" and (known := cursor._remembered_type()) is not None:
                    stack.append(moves["simple_type"])  # type: ignore[arg-type]
                    offsets.append(match.start())
                    values.append(known)
                    match = None
                    continue
                if len(stack) > _MAX_STACK:
                    raise cursor.error(f"nesting is limited to {MAX_DEPTH} levels")
                stack.append(found)
                offsets.append(cursor.position)
                values.append((text, cursor.position))
                cursor.position, match = match.end(), None
                continue
            move = found or move
        if move is None:
            raise cursor.expected(_describe(moves))
        name, length, kept, method = move
        base = len(stack) - length
        start = offsets[base] if length else cursor.position
        if method:
            try:
                value = getattr(reductions, method)(*[values[base + each] for each in kept])
            except MLIRError as error:
                raise error.at((cursor.source, start)) from None
            if method == "shaped_type":
                cursor._remember_type(start, offsets[-1] + 1, value)
        else:
            value = values[base + kept[0]]
        if name == rule:
            return value
        del stack[base:], values[base:], offsets[base:]
        stack.append(states[stack[-1]][0][name])  # type: ignore[arg-type]
        values.append(value)
        offsets.append(start)


def _describe(moves: dict[str, Any]) -> str:
    for rule, description in _RULES.items():
        if rule in moves:
            return description
    return " or ".join(sorted(_TERMINALS[name] for name in moves if name in _TERMINALS))
