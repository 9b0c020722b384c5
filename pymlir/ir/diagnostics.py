"""Errors, warnings and remarks, shown as `file:line:col: severity: cause` with the source line."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Self

from pymlir.ir.locations import CallSiteLoc, FileLoc, Location, Site, location_of

_COLOURS = {"error": "31", "warning": "35", "note": "36", "remark": "34"}
_SHOWN_COLUMNS = 200
_SHOWN_CALLS = 10


def _frames(site: Site | None) -> Iterator[Location]:
    """Where inlined code was written, and then each call that led to it."""
    pending = [site] if isinstance(site, Location) else []
    while pending:
        location = pending.pop()
        if isinstance(location, CallSiteLoc):
            pending += [location.caller, location.callee]
        else:
            yield location


class Diagnostic:
    """One message, with the notes that explain it."""

    def __init__(self, severity: str, message: str, site: Site | None = None) -> None:
        self.severity = severity
        self.message = message
        self.site = site
        self.notes: list[Diagnostic] = []

    @property
    def position(self) -> FileLoc | None:
        """The file position that the message is about."""
        return None if self.site is None else location_of(self.site).file_position()

    def render(self, colour: bool = False) -> str:
        """The message, its source line with a caret, and its notes."""

        def paint(code: str, text: str) -> str:
            return f"\033[{code}m{text}\033[0m" if colour else text

        at = self.position
        where = paint("1", f"{at.file}:{at.line}:{at.column}: ") if at else ""
        severity = paint(f"1;{_COLOURS[self.severity]}", f"{self.severity}: ")
        lines = [where + severity + paint("1", self.message)]
        if at and (line := self.source_line) is not None:
            start = max(0, at.column - _SHOWN_COLUMNS)
            line = line[start : start + 2 * _SHOWN_COLUMNS]
            line = "".join(c if c.isprintable() or c == "\t" else "?" for c in line)
            indent = "".join(c if c == "\t" else " " for c in line[: max(at.column - 1 - start, 0)])
            lines += [line, indent + paint("1;32", "^")]
        calls = islice(_frames(self.site), 1, 1 + _SHOWN_CALLS)
        notes = [Diagnostic("note", "called from", call) for call in calls if call.file_position()]
        return "\n".join(lines + [note.render(colour) for note in notes + self.notes])

    @property
    def source_line(self) -> str | None:
        """The text of the line that it is about."""
        if (at := self.position) is None:
            return None
        if isinstance(self.site, tuple):
            return self.site[0]._line_at(self.site[1])
        import linecache

        line = linecache.getline(at.file, at.line) if os.path.isfile(at.file) else ""
        return line.rstrip("\r\n") or None


class MLIRError(Exception):
    """Bad input: a syntax error, invalid IR, or a program that cannot be compiled or run."""

    def __init__(self, message: str, site: Site | None = None) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic("error", message, site)
        self.diagnostics = [self.diagnostic]
        """This error, and any others found along with it."""

    def at(self, site: Site) -> Self:
        """Give the error a place, unless it has one."""
        if self.diagnostic.site is None:
            self.diagnostic.site = site
        return self

    def note(self, message: str, site: Site | None = None) -> Self:
        """Attach a note."""
        self.diagnostic.notes.append(Diagnostic("note", message, site))
        return self

    def __str__(self) -> str:
        return "\n".join([diagnostic.render() for diagnostic in self.diagnostics])


MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""What a dialect's own parser or verifier may trip over, on input that it did not foresee."""


def malformed(subject: str, cause: Exception, site: Site) -> MLIRError:
    """The located error for one of `MALFORMED`, which stays as its cause."""
    error = MLIRError(f"{subject} is malformed ({type(cause).__name__}: {cause})", site)
    error.__cause__ = cause
    return error


def show(diagnostic: Diagnostic) -> None:
    """Write to stderr, in colour on a terminal."""
    colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    print(diagnostic.render(colour) + "\n", end="", file=sys.stderr)  # One write, among ranks.


_handler: ContextVar[Callable[[Diagnostic], None]] = ContextVar("handler", default=show)


def emit(severity: str, message: str, site: Site | None = None) -> None:
    """Report a "warning" or a "remark". Errors are raised."""
    report(Diagnostic(severity, message, site))


def report(diagnostic: Diagnostic) -> None:
    _handler.get()(diagnostic)


@contextmanager
def handle_diagnostics(handler: Callable[[Diagnostic], None]) -> Iterator[None]:
    """Send warnings and remarks to `handler` instead of stderr."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix for a message about the unknown `word`; empty if nothing is close."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""
