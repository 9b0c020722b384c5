"""Text that compiled code hands to the runtime, for it to name an op in an error."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, NamedTuple

from pymlir.dialects import air
from pymlir.ir import Diagnostic, FileLoc, Operation, Site, Source


def describe(op: Operation, *facts: object) -> str:
    note = Diagnostic("note", "", op.site)
    place = (at := note.position) and [at.file, at.line, at.column, note.source_line]
    return json.dumps([place, *facts])


def describe_end(end: air.ChannelEnd, channel: air.Channel, *facts: object) -> str:
    return describe(end, end.name.rpartition(".")[2], end.chan_name, channel.receivers, *facts)


class Description(NamedTuple):
    site: Site | None
    facts: list[Any]

    def name_of_end(self, queue: int) -> str:
        """Such as "get on @rows[1, 0]"."""
        kind, channel, shape, *_ = self.facts
        indices: list[int] = []
        for size in reversed(shape):
            queue, index = divmod(queue, size)
            indices.insert(0, index)
        return f"{kind} on @{channel}{indices}"


@lru_cache
def read_description(text: bytes) -> Description:
    place, *facts = json.loads(text)
    if place is None:
        return Description(None, facts)
    file, line, column, source = place
    site = (Source(source, file, line), column - 1) if source else FileLoc(file, line, column)
    return Description(site, facts)
