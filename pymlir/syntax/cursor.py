"""A position in source text, and the tokens that can be read there."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import TypeVar

from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.integers import read_integer
from pymlir.ir.source import Source
from pymlir.ir.strings import unquote
from pymlir.syntax.tables import TABLES

T = TypeVar("T")

SPACE = r"[ \t\r\n\0]*+(?://[^\n\r]*+[ \t\r\n\0]*+)*+"
skip_space = re.compile(SPACE).match
_WORD_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$.")
_MARKS = frozenset([*"()[]{}<>,:=", "->"])
_CLOSERS = {"(": ")", "[": "]", "<": ">", "{": "}"}


def token(pattern: str) -> re.Pattern[str]:
    """A regular expression for `Cursor.scan`: the token is group 1."""
    return re.compile(f"({pattern}){SPACE}")


_KEYWORD = token(TABLES.patterns["BARE_ID"])
_STRING = token(TABLES.patterns["STRING"])
_SYMBOL = token(TABLES.patterns["SYMBOL_ID"])
_INTEGER = token(r"(?:-\s*)?(?:0x[0-9a-fA-F]++|[0-9]++(?!\.))")


def symbol_text(literal: str) -> str:
    """The name in `@name` or `@"name"`."""
    return unquote(literal[1:]) if literal[1] == '"' else literal[1:]


class Cursor:
    """Reads tokens. `position` is always at the start of one, and may be saved and restored.

    Each `optional_` method gives None, and reads nothing, if its token is not next.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.position = 0
        self.move_to(1 if self.text.startswith("\ufeff") else 0)

    def move_to(self, offset: int) -> None:
        """Go to the first token at or after `offset`."""
        self.position = skip_space(self.text, offset).end()  # type: ignore[union-attr]

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def error(self, message: str, at: int | None = None) -> MLIRError:
        """An error to raise, at an earlier `position` or the current one."""
        return MLIRError(message, (self.source, self.position if at is None else at))

    def expected(self, what: str) -> MLIRError:
        """An error to raise: `what` is missing. If a line ended too soon, it points there."""
        text, at = self.text, self.position
        if text.startswith('"', at) and not _STRING.match(text, at):
            return self.error("unterminated string, or an unknown escape in it")
        start = text.rfind("\n", 0, at) + 1
        while start and not text[start:at].strip():
            end, start = start - 1, text.rfind("\n", 0, start - 1) + 1
            at = start + len(text[start:end].partition("//")[0].rstrip())
        return self.error(f"expected {what}", at)

    def peek(self, literal: str) -> bool:
        """Whether this keyword or punctuation is next."""
        if not self.text.startswith(literal, self.position):
            return False
        end = self.position + len(literal)
        following = self.text[end : end + 1]
        if literal[-1] in _WORD_CHARACTERS:
            return following not in _WORD_CHARACTERS
        return literal + following not in ("->", "{-")  # The second opens the file's metadata.

    def accept(self, literal: str) -> bool:
        """Read this keyword or punctuation, if it is next."""
        text, start = self.text, self.position
        if not text.startswith(literal, start):
            return False
        if literal not in _MARKS and not self.peek(literal):
            return False
        self.position = skip_space(text, start + len(literal)).end()  # type: ignore[union-attr]
        return True

    def expect(self, *literals: str) -> None:
        """Read each of these keywords or punctuation marks in turn."""
        for literal in literals:
            if not self.accept(literal):
                raise self.expected(f"'{literal}'")

    def scan(self, pattern: re.Pattern[str]) -> str | None:
        """Read what a pattern from `token` matches."""
        match = pattern.match(self.text, self.position)
        if match is None:
            return None
        self.position = match.end()
        return match[1]

    def require(self, value: T | None, what: str) -> T:
        """`value`, which an `optional_` method gave; an error if it is None."""
        if value is None:
            raise self.expected(what)
        return value

    def optional_keyword(self, choices: Collection[str] | None = None) -> str | None:
        match = _KEYWORD.match(self.text, self.position)
        if match is None or (choices is not None and match[1] not in choices):
            return None
        self.position = match.end()
        return match[1]

    def keyword(self, choices: Collection[str] | None = None) -> str:
        found = self.optional_keyword(choices)
        if found is None:
            raise self.expected("a keyword" if choices is None else f"one of: {', '.join(choices)}")
        return found

    def optional_integer(self) -> int | None:
        text = self.scan(_INTEGER)
        return None if text is None else read_integer("".join(text.split()))

    def integer(self, bits: int = 64) -> int:
        """An integer that fits `bits` bits, signed or not."""
        start, value = self.position, self.require(self.optional_integer(), "an integer")
        if not -(1 << bits - 1) <= value < 1 << bits:
            raise self.error("integer value too large", start)
        return value

    def optional_string(self) -> str | None:
        text = self.scan(_STRING)
        return None if text is None else unquote(text)

    def string(self) -> str:
        return self.require(self.optional_string(), "a string")

    def optional_symbol_name(self) -> str | None:
        text = self.scan(_SYMBOL)
        return None if text is None else symbol_text(text)

    def symbol_name(self) -> str:
        return self.require(self.optional_symbol_name(), "an '@' symbol name")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items, with commas between."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def delimited(self, opener: str, item: Callable[[], T]) -> list[T]:
        """Any number of items with commas between, within `opener` and its partner."""
        self.expect(opener)
        if self.accept(_CLOSERS[opener]):
            return []
        items = self.separated(item)
        self.expect(_CLOSERS[opener])
        return items
