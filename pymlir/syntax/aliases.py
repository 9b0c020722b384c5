"""Names the aliases of a printed file.

An alias's number depends on all the others, so the printer writes marks, which `resolve` replaces.
"""

from __future__ import annotations

import re
from collections import Counter

from pymlir.ir.attribute import Attribute, Type

# No mark can be mistaken for text: the printer escapes NUL in strings.
_MARK = re.compile("\0([aecd])([0-9]+)\0")


def mark(kind: str, number: int) -> str:
    """Stands for an alias ("a"), one that may be defined last ("e"), or a distinct id ("d")."""
    return f"\0{kind}{number}\0"


class Aliases:
    """The aliased attributes of one text, in order of first use."""

    def __init__(self) -> None:
        self.numbers: dict[Attribute, int] = {}
        self.definitions: dict[int, str] = {}
        self.needed_first: list[int] = []
        self._choices: list[tuple[Attribute, str]] = []

    def if_defined(self, attribute: Attribute, text: str) -> str:
        """Stands for the attribute's alias if it gets one elsewhere, and else for `text`."""
        self._choices.append((attribute, text))
        return mark("c", len(self._choices) - 1)

    def _choose(self, body: str) -> str:
        chosen: list[str] = []

        def settle(text: str) -> str:
            return _MARK.sub(lambda m: chosen[int(m[2])] if m[1] == "c" else m[0], text)

        for attribute, text in self._choices:
            number = self.numbers.get(attribute)
            chosen.append(settle(text) if number is None else mark("a", number))
        return settle(body) if chosen else body

    def resolve(self, body: str, numbered: dict[str, int] | None = None) -> str:
        """`body` with its marks replaced, between the definitions that it needs.

        Texts that share `numbered` give a distinct attribute the same number.
        """
        if "\0" not in body and not self.numbers:
            return body
        body = self._choose(body)
        depths = _depths(list(self.numbers))
        order = sorted(self.numbers, key=lambda a: (depths[a], not isinstance(a, Type), a.alias()))
        early = self._used_by(body)
        names: dict[int, str] = {}
        counts: Counter[str] = Counter()
        head, tail = [], []
        for attribute in order:
            number, stem = self.numbers[attribute], attribute.alias() or ""
            suffix = f"{'_' if stem[-1].isdigit() else ''}{counts[stem]}" if counts[stem] else ""
            counts[stem] += 1
            names[number] = f"{'!' if isinstance(attribute, Type) else '#'}{stem}{suffix}"
            definition = f"{names[number]} = {self.definitions[number]}"
            if number in early:
                head.append(definition)
            else:
                tail.append(definition)
        distinct = {} if numbered is None else numbered

        def replace(match: re.Match[str]) -> str:
            if match[1] == "d":
                return str(distinct.setdefault(match[2], len(distinct)))
            return names[int(match[2])]

        return _MARK.sub(replace, "\n".join([*head, body, *tail]))

    def _used_by(self, body: str) -> set[int]:
        """The aliases that must be defined before the body."""
        used: set[int] = set()
        pending = [body, *[mark("a", number) for number in self.needed_first]]
        while pending:
            for kind, number in set(_MARK.findall(pending.pop())):
                if kind == "a" and int(number) not in used:
                    used.add(int(number))
                    pending.append(self.definitions[int(number)])
        return used


def _depths(roots: list[Attribute]) -> dict[Attribute, int]:
    """For each attribute, the levels from it down to the deepest alias inside."""
    depths: dict[Attribute, int] = {}
    pending = roots
    while pending:
        children = list(pending[-1].children())
        if missing := [child for child in children if child not in depths]:
            pending += missing
            continue
        attribute, deepest = pending.pop(), max([depths[child] for child in children], default=0)
        depths[attribute] = deepest + 1 if deepest or attribute.alias() else 0
    return depths
