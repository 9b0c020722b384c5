"""What a file held besides its ops, kept on its module for the printer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pymlir.ir import Operation, Value


class FileNotes(NamedTuple):
    metadata: Mapping[str, Any] = {}
    """The metadata section's entries for other tools, by section, owner and key."""
    value_names: Mapping[Value, str] = {}
    """The source's names, if the context keeps them."""
    libraries: Sequence[Operation] = ()
    """The modules of transform scripts that have been loaded for it."""


def notes_of(op: Operation) -> FileNotes:
    return getattr(op, "file_notes", FileNotes())
