"""The LALR tables that Lark builds from mlir.lark, as plain data that loads without Lark."""

from __future__ import annotations

import marshal
import os
import sys
from typing import Any, NamedTuple

from pymlir._cache import cached

Reduction = tuple[str, int, tuple[int, ...], str]
"""A rule: its name, its length, the positions that its method receives, and that method."""


class State(NamedTuple):
    moves: dict[str, int | Reduction]
    """By terminal or rule name: the next state, or the rule to reduce."""
    otherwise: Reduction | None
    """The reduction for any other token, which lets a rule end before foreign text."""
    looks_ahead: bool


class Tables(NamedTuple):
    states: list[State]
    starts: dict[str, int]
    patterns: dict[str, str]
    """The regular terminals, in the order to try them."""
    literals: dict[str, str]
    """The terminal of each keyword and punctuation mark."""


def _build(grammar: str) -> tuple[Any, ...]:
    import re

    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    starts = re.findall(r"^start_\w+", grammar, re.M)
    lark = Lark(grammar, parser="lalr", lexer="basic", start=starts)
    table = lark.parser.parser._parse_table

    def reduction(rule: Any) -> Reduction:
        keep_all = rule.options.keep_all_tokens
        kept = [
            position
            for position, symbol in enumerate(rule.expansion)
            if keep_all or not getattr(symbol, "filter_out", False)
        ]
        return str(rule.origin.name), len(rule.expansion), tuple(kept), str(rule.alias or "")

    states = []
    for number in range(len(table.states)):
        moves = {
            str(symbol): target if action is Shift else reduction(target)
            for symbol, (action, target) in table.states[number].items()
        }
        rules = {move for move in moves.values() if not isinstance(move, int)}
        otherwise = next(iter(rules)) if len(rules) == 1 else moves.get("$END")
        moves = {symbol: move for symbol, move in moves.items() if move != otherwise}
        states.append((moves, otherwise, bool(moves)))
    terminals = sorted(lark.terminals, key=lambda terminal: -terminal.priority)
    return (
        states,
        {str(start): state for start, state in table.start_states.items()},
        {str(t.name): str(t.pattern.value) for t in terminals if t.pattern.type == "re"},
        {str(t.pattern.value): str(t.name) for t in terminals if t.pattern.type == "str"},
    )


def _load() -> Tables:
    with open(os.path.join(os.path.dirname(__file__), "mlir.lark"), "rb") as file:
        grammar = file.read()
    key = grammar + marshal.dumps((sys.version, _build.__code__.co_code))
    data = cached("grammar", key, lambda: marshal.dumps(_build(grammar.decode())))
    states, *rest = marshal.loads(data)
    return Tables([State(*state) for state in states], *rest)


TABLES = _load()
