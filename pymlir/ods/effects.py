"""Memory effects. An op that declares none of these traits may do anything."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pymlir.ir import Operation, Value
from pymlir.ir.traits import Trait

EffectKind = Literal["read", "write", "allocate", "free"]


class Effect(NamedTuple):
    """One effect on `value`, or on memory at large if that is None."""

    kind: EffectKind
    value: Value | None = None


NoMemoryEffect = Trait("NoMemoryEffect")
"""The op touches no memory, so it is erased when unused and merged with its equals."""
Speculatable = Trait("Speculatable")
"""The op cannot fail or hang, so it may run where the program would not run it."""
Pure = Trait("Pure", NoMemoryEffect, Speculatable)
"""Both `NoMemoryEffect` and `Speculatable`."""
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
    """The op reads the memory of the named fields, or any memory if none is named."""

    kind = "read"


class Writes(EffectTrait):
    """The op writes the memory of the named fields, or any memory if none is named."""

    kind = "write"


class Allocates(EffectTrait):
    """The op allocates the memory of the named fields, or any memory if none is named."""

    kind = "allocate"


class Frees(EffectTrait):
    """The op frees the memory of the named fields, or any memory if none is named."""

    kind = "free"


def each_own_effects(root: Operation) -> Iterator[list[Effect] | None]:
    """The effects of an op and of each op that it runs, later ones first; None if unknown.

    Ops that never have any are left out.
    """
    op: Operation | None = root
    pending: list[Operation | None] = []
    while op is not None or pending:
        if op is None:
            op = pending.pop()
            continue
        traits = op.all_traits
        if NoMemoryEffect not in traits:
            yield op.effects() if op.is_registered else None  # type: ignore[attr-defined]
            if RecursiveEffects in traits:
                pending += [block.last_op for region in op.regions for block in region.blocks]
        op = None if op is root else op.previous_op


def effects_of(root: Operation) -> list[Effect] | None:
    """The effects of an op, with those of the ops that it runs; None if some are unknown."""
    found: list[Effect] = []
    for own in each_own_effects(root):
        if own is None:
            return None
        found += own
    return found


def is_effect_free(op: Operation) -> bool:
    """Whether neither the op nor any that it runs touches memory."""
    return NoMemoryEffect in op.all_traits or all(own == [] for own in each_own_effects(op))


def is_removable(op: Operation) -> bool:
    """Whether erasing `op` would change nothing, were its results unused."""
    if op.is_terminator or "sym_name" in op.inherent_names:
        return False
    if NoMemoryEffect in op.all_traits:
        return True
    for own in each_own_effects(op):
        if own is None:
            return False
        for kind, value in own:
            if kind != "read" and (value is None or ("allocate", value) not in own):
                return False
            if kind == "allocate" and value is not None:
                if value.op is not op and not op.contains(value):
                    return False
    return True


def is_trivially_dead(op: Operation) -> bool:
    """Whether the op is unused, and erasing it would change nothing."""
    return op.is_unused and is_removable(op)
