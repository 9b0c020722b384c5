"""Finding, among a program's tokens, the functions that no kernel reaches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pymlir.frontend.opencl.tokens import PRAGMA, Token

_NESTING = {"(": 1, "{": 1, ")": -1, "}": -1}
KERNEL = frozenset(["kernel", "__kernel"])


def _declarations(tokens: Sequence[Token]) -> Iterator[tuple[str | None, Sequence[Token]]]:
    """Each one at program scope, with its name if it is a function's."""
    start, depth, name, is_data = 0, 0, None, False
    for at, token in enumerate(tokens):
        text = token.value
        if depth == 0 and name is None:
            is_data |= text in ("=", "typedef", "_Static_assert")
            if text == "(" and not is_data and not tokens[at - 1].value.startswith("__attribute"):
                name = tokens[at - 1].value
        depth += _NESTING.get(text, 0)
        if depth == 0 and (text == ";" or text == "}" and name):
            yield name, tokens[start : at + 1]
            start, name, is_data = at + 1, None, False
    yield None, tokens[start:]


def without_unreached(tokens: Sequence[Token]) -> list[Token]:
    declarations = [
        (name, {token.value for token in part}, part) for name, part in _declarations(tokens)
    ]
    reached = {None, *[name for name, words, _ in declarations if words & KERNEL]}
    while True:
        used = {word for name, words, _ in declarations if name in reached for word in words}
        if used <= reached:
            break
        reached |= used
    return [
        token
        for name, _, part in declarations
        for token in part
        if name in reached or token.type == PRAGMA
    ]
