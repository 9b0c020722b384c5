"""Instruments that show what passes do, and how long they take."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection
from time import perf_counter

from pymlir._files import replace_file
from pymlir.ir import Operation, symbol_name
from pymlir.ir.diagnostics import Diagnostic
from pymlir.ir.strings import to_bytes
from pymlir.rewrite.manager import Instrument
from pymlir.rewrite.passes import Pass


class PrintIR(Instrument):
    """Prints the IR to stderr `before` and `after` the named passes; "*" names all.

    With `only_changes`, a pass that changed nothing prints nothing after it. With `only_failures`,
    none but one that failed does. `module_scope` shows all the IR, and not just the pass's op.
    Given a `folder`, each text goes to a file there, in folders that nest as the ops do.
    """

    def __init__(
        self,
        before: Collection[str] = (),
        after: Collection[str] = (),
        only_changes: bool = False,
        *,
        only_failures: bool = False,
        module_scope: bool = False,
        folder: str | None = None,
        text_of: Callable[[Operation], str] = str,
    ) -> None:
        self._before = set(before)
        self._after = set(after)
        self._only_changes = only_changes
        self._only_failures = only_failures
        self._module_scope = module_scope
        self._folder = folder
        self._text_of = text_of
        self._earlier: dict[tuple[Pass, Operation], str] = {}
        self._dump_numbers: dict[Operation, int] = {}

    def before_pass(self, current: Pass, op: Operation) -> None:
        if self._only_changes:
            self._earlier[current, op] = str(op)
        if self._before & {"*", current.name}:
            self._dump("Before {}", current, op)

    def after_pass(self, current: Pass, op: Operation) -> None:
        is_same = self._only_changes and self._earlier.pop((current, op)) == str(op)
        if self._after & {"*", current.name} and not is_same and not self._only_failures:
            self._dump("After {}", current, op)

    def after_failure(self, current: Pass, op: Operation) -> None:
        if self._after & {"*", current.name}:
            self._dump("After {} Failed", current, op)

    def _dump(self, when: str, current: Pass, op: Operation) -> None:
        title = f"IR Dump {when.format(type(current).__name__)} ({current.name})"
        around = [op, *op.ancestors()][::-1]
        if self._module_scope:
            name = " ".join((symbol_name(op) or "").splitlines())
            title += f" ('{op.name}' operation{f': @{name}' if name else ''})"
        text = self._text_of(around[0] if self._module_scope else op)
        text = f"// -----// {title} //----- //\n{text}\n"
        if self._folder is None:
            print(text, file=sys.stderr)
        else:
            path = os.path.join(self._folder, self._place(current, around))
            os.makedirs(os.path.dirname(path), exist_ok=True)
            replace_file(path, to_bytes(text))

    def _place(self, current: Pass, around: list[Operation]) -> str:
        """`builtin_module_m/func_func_f/0_1_cse.mlir`: each op around counts its own dumps."""
        numbers = self._dump_numbers
        numbers[around[-1]] = numbers.get(around[-1], -1) + 1
        prefix = "".join([f"{numbers.setdefault(op, 0)}_" for op in around])
        names = [
            f"{op.name.replace('.', '_')}_{symbol_name(op) or 'no-symbol-name'}" for op in around
        ]
        return os.path.join(*map(_file_name, [*names, f"{prefix}{current.name}.mlir"]))


def _file_name(name: str) -> str:
    """A long name is cut, and stays apart from others by its checksum."""
    from zlib import crc32

    safe = re.sub(r"[^\w$.-]", "_", name, flags=re.A)
    return safe if len(safe) <= 240 else f"{safe[:230]}_{crc32(to_bytes(name)):08x}"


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
