"""What IR is read from, text or bytecode, and positions in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from mmap import mmap

Bytes: TypeAlias = "bytes | bytearray | memoryview | mmap"

MAGIC = b"ML\xefR"
"""How bytecode starts."""


class Source:
    """A named text. Ops keep offsets into it, which become lines and columns on demand."""

    def __init__(self, text: str, name: str = "<string>", first_line: int = 1) -> None:
        self.text = text
        self.name = name
        self.first_line = first_line

    @staticmethod
    def decode(data: Bytes, name: str) -> Source:
        """A file's content: bytecode, or else UTF-8, whose stray bytes survive as surrogates."""
        view = memoryview(data).cast("B")
        if view[: len(MAGIC)] == MAGIC:
            # Resources are views of it, which must not change under the module.
            return Bytecode(view if view.readonly else memoryview(view.tobytes()), name)
        return Source(str(view, "utf-8-sig", "surrogateescape"), name)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_and_column(self, offset: int) -> tuple[int, int]:
        """Both count from 1."""
        index = bisect_right(self._line_starts, offset) - 1
        return index + self.first_line, offset - self._line_starts[index] + 1

    def offset(self, line: int, column: int) -> int:
        """The inverse of `line_and_column`, kept within the text."""
        starts = self._line_starts
        start = starts[max(0, min(line - self.first_line, len(starts) - 1))]
        return min(start + max(column, 1) - 1, len(self.text))

    def _line_at(self, offset: int) -> str | None:
        """The line that holds `offset`, without its end."""
        start = self.text.rfind("\n", 0, offset) + 1
        end = self.text.find("\n", offset)
        return self.text[start : end if end >= 0 else None].rstrip("\r")


class Bytecode(Source):
    """A source with no text. A position in it is on line 0, with its offset for a column."""

    def __init__(self, data: memoryview, name: str) -> None:
        super().__init__("", name)
        self.data = data

    def line_and_column(self, offset: int) -> tuple[int, int]:
        return 0, offset

    def _line_at(self, offset: int) -> None:
        return None
