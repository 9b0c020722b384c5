"""Instruments that show what passes do, and how long they take."""

from __future__ import annotations

import sys
from collections.abc import Collection
from time import perf_counter

from pymlir.ir import Operation
from pymlir.ir.diagnostics import Diagnostic
from pymlir.rewrite.manager import Instrument
from pymlir.rewrite.passes import Pass


class PrintIR(Instrument):
    """Prints the IR to stderr `before` and `after` the named passes; "*" names all.

    With `only_changes`, a pass that changed nothing prints nothing after it.
    """

    def __init__(
        self, before: Collection[str] = (), after: Collection[str] = (), only_changes: bool = False
    ) -> None:
        self._before = set(before)
        self._after = set(after)
        self._only_changes = only_changes
        self._earlier: list[str | None] = []

    def before_pass(self, current: Pass, op: Operation) -> None:
        self._earlier.append(str(op) if self._only_changes else None)
        if self._before & {"*", current.name}:
            self._dump("Before", current, str(op))

    def after_pass(self, current: Pass, op: Operation) -> None:
        earlier = self._earlier.pop()
        if self._after & {"*", current.name} and (text := str(op)) != earlier:
            self._dump("After", current, text)

    def _dump(self, when: str, current: Pass, text: str) -> None:
        title = f"IR Dump {when} {type(current).__name__} ({current.name})"
        print(f"// -----// {title} //----- //\n{text}\n", file=sys.stderr)


class Timing(Instrument):
    """Adds up each pass's wall time; `str` gives the table."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str, ...], float] = {}
        self._open: list[tuple[tuple[str, ...], float]] = []

    def start(self, name: str) -> None:
        """Open a row, within any that is open."""
        path = (*self._open[-1][0], name) if self._open else (name,)
        self._seconds.setdefault(path, 0.0)
        self._open.append((path, perf_counter()))

    def stop(self) -> None:
        path, began = self._open.pop()
        self._seconds[path] += perf_counter() - began

    def _stop_all(self) -> None:
        """Close the rows that an error left open."""
        while self._open:
            self.stop()

    def before_pass(self, current: Pass, op: Operation) -> None:
        self.start(current.name)

    def after_pass(self, current: Pass, op: Operation) -> None:
        self.stop()

    def __str__(self) -> str:
        total = sum(seconds for path, seconds in self._seconds.items() if len(path) == 1)
        lines = ["Execution time report", "  ----Wall Time----  ----Name----"]
        for path, seconds in [*self._seconds.items(), (("Total",), total)]:
            name = "  " * (len(path) - 1) + path[-1]
            lines.append(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}")
        return "\n".join(lines)


def print_rewrite(name: str, op: Operation) -> None:
    """A tracer for `trace_rewrites`: one line on stderr for each rewrite."""
    message = f"{name} {'replaced' if op.is_erased else 'changed'} '{op.name}'"
    print(Diagnostic("remark", message, op.site).render().partition("\n")[0], file=sys.stderr)
