"""Names values and blocks as upstream's printer does."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from pymlir.ir.block import Block, Region
from pymlir.ir.operation import Operation
from pymlir.ir.strings import to_bytes
from pymlir.ir.value import Value


class _ValueTexts(dict[Value, str]):
    def __missing__(self, value: Value) -> str:
        return "<<UNKNOWN SSA VALUE>>"


_FOREIGN = re.compile(r"[^\w$.-]", re.A)


def _sanitized(name: str) -> str:
    name = _FOREIGN.sub(lambda m: to_bytes(m[0]).hex().upper(), name.replace(" ", "_"))
    return f"_{name}" if name[0].isdigit() else name


class Names:
    """The names of everything in `root`.

    A region counts on from the end of the one around it. In the generic form no number is used
    twice, and ops suggest no names.
    """

    def __init__(self, root: Operation, generic: bool, kept: Mapping[Value, str]) -> None:
        self.values = _ValueTexts()
        self.blocks: dict[Block, int] = {}
        self.results: dict[Operation, str] = {}
        """What stands before the `=` of an op with several results."""
        self._generic = generic
        self._numbered: set[type[Operation]] = set()
        """The classes whose results just take the next number."""
        self._kept = kept
        self._kept_numbers = {name for name in kept.values() if name.isdigit()}
        self._next_value = self._next_argument = self._next_conflict = 0
        self._taken: dict[str, None] = {}
        self._name_results(root)
        pending = [(region, 0, 0, 0, len(self._taken)) for region in root.regions]
        while pending:
            region, *counters, taken = pending.pop()
            if not generic:
                self._next_value, self._next_argument, self._next_conflict = counters
            while len(self._taken) > taken:
                self._taken.popitem()
            inner = self._name_region(region)
            state = self._next_value, self._next_argument, self._next_conflict, len(self._taken)
            pending += [(each, *state) for each in inner]

    def _unique(self, hint: str) -> str:
        if not hint:
            while self._kept and str(self._next_value) in self._kept_numbers:
                self._next_value += 1
            self._next_value += 1
            return f"%{self._next_value - 1}"
        name = stem = hint if hint.isidentifier() and hint.isascii() else _sanitized(hint)
        while name in self._taken:
            name = f"{stem}_{self._next_conflict}"
            self._next_conflict += 1
        self._taken[name] = None
        return f"%{name}"

    def _name(self, value: Value, hint: str) -> str:
        kept = self._kept.get(value)
        if kept is None or kept in self._taken and kept.isdigit():
            return self._unique(hint)
        if kept in self._taken:
            return self._unique(kept)
        self._taken[kept] = None
        return f"%{kept}"

    def _name_region(self, region: Region) -> list[Region]:
        values = self.values
        inner: list[Region] = []
        if not self._generic and region.parent_op is not None:
            for argument, hint in region.parent_op.argument_names(region).items():
                values[argument] = self._name(argument, hint)
        numbered, unique = self._numbered, self._unique
        takes_hints = not (self._generic or self._kept)
        for number, block in enumerate(region.blocks):
            self.blocks[block] = number
            for argument in block.arguments:
                if argument not in values:
                    hint = "" if number else f"arg{self._next_argument}"
                    values[argument] = self._name(argument, hint) if self._kept else unique(hint)
                    self._next_argument += not number
            op = block.first_op
            while op is not None:
                if results := op.results:
                    if len(results) > 1:
                        self._name_results(op)
                    elif type(op) in numbered:
                        values[results[0]] = f"%{self._next_value}"
                        self._next_value += 1
                    elif takes_hints and type(op).result_names is not Operation.result_names:
                        hints = op.result_names()
                        values[results[0]] = unique((hints[0] if hints else "") or "")
                    else:
                        self._name_results(op)
                if regions := op.regions:
                    inner += regions
                op = op.next_op
        return inner

    def _name_results(self, op: Operation) -> None:
        plain = self._generic or type(op).result_names is Operation.result_names
        if plain and not self._kept:
            self._numbered.add(type(op))
        hints: Sequence[str | None] = () if plain else op.result_names()
        results = op.results
        if len(results) == 1:
            self.values[results[0]] = self._name(results[0], (hints[0] if hints else "") or "")
        elif results:
            if results[0] in self._kept:
                hints = [self._kept.get(result) for result in results]
            names = {at: self._name(results[at], h) for at, h in enumerate(hints) if h is not None}
            if 0 not in names:
                names = {0: self._unique(""), **names}
            groups = []
            for start, end in zip(names, [*list(names)[1:], len(results)], strict=True):
                name, size = names[start], end - start
                groups.append(name if size == 1 else f"{name}:{size}")
                for number in range(size):
                    self.values[results[start + number]] = name if size == 1 else f"{name}#{number}"
            self.results[op] = ", ".join(groups)
