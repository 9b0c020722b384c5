"""Where an op came from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from pymlir.ir.attribute import Attribute
from pymlir.ir.source import Source
from pymlir.ir.strings import quote

if TYPE_CHECKING:
    from pymlir.syntax.attribute_printer import AttributePrinter


class Location(Attribute):
    """The base of the location kinds."""

    def alias(self) -> str:
        return "loc"

    def text(self, printer: AttributePrinter) -> str:
        return f"loc({self.body(printer)})"

    def body(self, printer: AttributePrinter) -> str:
        """The text within `loc(...)`."""
        raise NotImplementedError

    def file_position(self) -> FileLoc | None:
        """The first file position inside this location."""
        pending: list[Attribute] = [self]
        seen = set()
        while pending:
            location = pending.pop()
            if isinstance(location, FileLoc):
                return location
            if location not in seen:
                seen.add(location)
                pending.extend(reversed(list(location.children())))
        return None


class UnknownLoc(Location):
    """No known origin."""

    def body(self, printer: AttributePrinter) -> str:
        return "unknown"


class FileLoc(Location):
    """A position in a file, or a range if it has an end."""

    file: str
    line: int
    column: int
    end: tuple[int, int] | None = None

    @staticmethod
    def normalize(*arguments: Any) -> tuple[Any, ...]:
        file, line, column, end = arguments
        return file or "-", line, column, None if end == (line, column) else end

    def body(self, printer: AttributePrinter) -> str:
        start = f"{quote(self.file)}:{self.line}:{self.column}"
        if self.end is None:
            return start
        return f"{start} to {'' if self.end[0] == self.line else self.end[0]}:{self.end[1]}"


class NameLoc(Location):
    """A name, given to another location."""

    name: str
    child: Location

    def children(self) -> Any:
        return iter(() if self.child is UNKNOWN else (self.child,))

    def body(self, printer: AttributePrinter) -> str:
        child = "" if self.child is UNKNOWN else f"({printer.location(self.child)})"
        return quote(self.name) + child


class CallSiteLoc(Location):
    """A location in a callee, reached from one in a caller."""

    callee: Location
    caller: Location

    def body(self, printer: AttributePrinter) -> str:
        return f"callsite({printer.location(self.callee)} at {printer.location(self.caller)})"


class FusedLoc(Location):
    """Several locations at once. Build it with `fuse`."""

    metadata: Attribute | None
    locations: tuple[Location, ...]

    def body(self, printer: AttributePrinter) -> str:
        metadata = "" if self.metadata is None else f"<{printer.attribute(self.metadata)}>"
        return f"fused{metadata}[{', '.join([printer.location(x) for x in self.locations])}]"


UNKNOWN = UnknownLoc()

Site: TypeAlias = Location | tuple[Source, int]
"""A location, or an offset into a source that stands for one and can show its line."""


def fuse(locations: list[Location], metadata: Attribute | None = None) -> Location:
    """One location for all of `locations`, without repeats and unknowns."""
    flat: dict[Location, None] = {}
    for location in locations:
        if isinstance(location, FusedLoc) and location.metadata is metadata:
            flat.update(dict.fromkeys(location.locations))
        elif location is not UNKNOWN:
            flat[location] = None
    if metadata is None and len(flat) <= 1:
        return next(iter(flat), UNKNOWN)
    return FusedLoc(metadata, tuple(flat) or (UNKNOWN,))


def location_of(site: Site) -> Location:
    """The location that `site` stands for."""
    if isinstance(site, tuple):
        source, offset = site
        return FileLoc(source.name, *source.line_and_column(offset))
    return site
