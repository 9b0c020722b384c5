"""The tokens that the preprocessor gives to the parser."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import MLIRError, Source

Position = tuple[Source, int]

PRAGMA = "PRAGMA"
"""The type of a token whose value is a whole pragma."""


class Token:
    """A token as pcpp wants it. When it expands a macro, pcpp sets `source` to that of the use."""

    __slots__ = ("expanded_from", "lineno", "source", "type", "value", "written_at")

    def __init__(self, type: str, value: str, source: Position, lineno: int) -> None:
        self.type, self.value, self.lineno = type, value, lineno
        self.source = self.written_at = source

    def __copy__(self) -> Token:
        twin = Token(self.type, self.value, self.source, self.lineno)
        twin.written_at = self.written_at
        return twin

    @property
    def site(self) -> Position:
        """Where a macro's argument was written; for its body, where the macro was used."""
        (file, offset), (use_file, use) = self.written_at, self.source
        return self.written_at if file is use_file and offset > use else self.source


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The position of the parenthesis that matches one."""
    depth = 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].value == "(") - (tokens[at].value == ")")
        if depth == 0 and at > opening:
            return at
        if depth <= 0:
            break
    raise MLIRError("expected a list in parentheses", tokens[opening - 1].site)
