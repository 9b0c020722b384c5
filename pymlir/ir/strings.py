"""String literals and identifiers. Bytes that are not UTF-8 are held as surrogates."""

import re
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_BARE = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_PLAIN = re.compile(r"[ !#-\[\]-~]*")
_ESCAPED = [chr(b) if 32 <= b < 127 and b != 34 else f"\\{b:02X}" for b in range(256)]
_ESCAPED[ord("\\")] = "\\\\"
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_NAMED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


def to_bytes(text: str) -> bytes:
    """The bytes that a string attribute stands for."""
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    """The inverse of `to_bytes`."""
    return data.decode("utf-8", "surrogateescape")


def by_name(entries: Iterable[tuple[str, T]]) -> list[tuple[str, T]]:
    """Entries in the order of their names' bytes."""
    return sorted(entries, key=lambda entry: to_bytes(entry[0]))


def quote(text: str) -> str:
    """`text` as a string literal."""
    if _PLAIN.fullmatch(text):
        return f'"{text}"'
    return '"' + "".join([_ESCAPED[byte] for byte in to_bytes(text)]) + '"'


def unquote(literal: str) -> str:
    """The text of a well-formed string literal."""
    if "\\" not in literal:
        return literal[1:-1]
    raw = to_bytes(literal[1:-1])
    return from_bytes(_ESCAPE.sub(lambda m: _NAMED.get(m[1]) or bytes([int(m[1], 16)]), raw))


def keyword_or_string(text: str) -> str:
    """`text` bare if it is an identifier, else quoted."""
    return text if _BARE.fullmatch(text) else quote(text)


def symbol(name: str) -> str:
    """`@name`, quoted where it must be."""
    return "@" + keyword_or_string(name)
