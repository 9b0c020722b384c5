"""Memory effects. An op that declares none of these traits may do anything."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pymlir.ir import Operation, Value
from pymlir.ir.traits import Trait

EffectKind = Literal["read", "write", "allocate", "free"]


class Effect(NamedTuple):
    """One effect on `value`, or on memory at large if that is None."""

    kind: EffectKind
    value: Value | None = None


NoMemoryEffect = Trait("NoMemoryEffect")
Speculatable = Trait("Speculatable")
Pure = Trait("Pure", NoMemoryEffect, Speculatable)
RecursiveEffects = Trait("RecursiveEffects")
"""The op also has the effects of the ops inside it, and no others unless it declares them."""


class EffectTrait(Trait):
    """An effect on each of the named fields, or on memory at large if none is named."""

    kind: EffectKind

    def __init__(self, *fields: str) -> None:
        super().__init__(f"{type(self).__name__}({', '.join(fields)})")
        self.fields = fields

    def effects(self, op: Operation) -> list[Effect]:
        values: list[Value | None] = [] if self.fields else [None]
        for name in self.fields:
            value = getattr(op, name)
            values += value if isinstance(value, tuple) else [value] if value is not None else []
        return [Effect(self.kind, value) for value in values]


class Reads(EffectTrait):
    kind = "read"


class Writes(EffectTrait):
    kind = "write"


class Allocates(EffectTrait):
    kind = "allocate"


class Frees(EffectTrait):
    kind = "free"


def effects_of(root: Operation) -> list[Effect] | None:
    """The effects of an op, with those of the ops that it runs; None if some are unknown."""
    found: list[Effect] = []
    pending = [root]
    while pending:
        op = pending.pop()
        own = op.effects() if op.is_registered else None  # type: ignore[attr-defined]
        if own is None:
            return None
        found += own
        if RecursiveEffects in op.all_traits:
            pending += [
                inner for region in op.regions for block in region.blocks for inner in block
            ]
    return found


def is_effect_free(op: Operation) -> bool:
    return NoMemoryEffect in op.all_traits or effects_of(op) == []


def is_removable(op: Operation) -> bool:
    """Whether erasing `op` would change nothing, were its results unused."""
    if op.is_terminator or "sym_name" in op.inherent_names:
        return False
    if NoMemoryEffect in op.all_traits:
        return True
    effects = effects_of(op)
    if effects is None:
        return False
    allocated = {value for kind, value in effects if kind == "allocate" and value is not None}
    return all(
        kind == "read"
        or (value is not None and value in allocated and (value.op is op or op.contains(value)))
        for kind, value in effects
    )


def is_trivially_dead(op: Operation) -> bool:
    return op.is_unused and is_removable(op)
