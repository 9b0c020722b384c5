"""Naming the launches, segments and herds that a pass has made."""

from __future__ import annotations

from typing import TypeVar

from pymlir.analysis.memory import root_of
from pymlir.dialects import air, func
from pymlir.ir import (
    Operation,
    Value,
)

Level = TypeVar("Level", bound=air.Hierarchy)

LANES = "air.lanes"
"""The attribute by which a herd asks for so many lanes in each PE, to spread its tiles over."""


def name_levels(root: Operation) -> None:
    """Name new herds and segments. Herds that share a private buffer are one set of PEs."""
    taken = {level.sym_name for level in root.walk(air.Hierarchy)}
    numbers: dict[str, int] = {}
    owners: dict[Value, str] = {}

    def fresh(stem: str) -> str:
        while (name := f"{stem}_{numbers.setdefault(stem, 0)}") in taken:
            numbers[stem] += 1
        taken.add(name)
        return name

    for level in root.walk(air.Hierarchy, post_order=True):
        if isinstance(level, air.Herd):
            private = [
                root_of(v) for v in level.arguments if air.memory_space(v.type) == air.PRIVATE
            ]
            shared = next((owners[each] for each in private if each in owners), None)
            level.sym_name = name = level.sym_name or shared or fresh("herd")
            owners |= dict.fromkeys(private, name)
        elif isinstance(level, air.Segment) and level.sym_name is None:
            function = level.enclosing(func.Func)
            level.sym_name = fresh(function.sym_name if function else "segment")
