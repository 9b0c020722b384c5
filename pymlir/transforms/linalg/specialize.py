"""Finds the named op that a `linalg.generic` spells out."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from pymlir.dialects import linalg
from pymlir.ir import Block, MLIRError, Operation, at_end
from pymlir.rewrite import Pass
from pymlir.transforms.core.cse import contents

__all__ = ["SpecializeGenericOps", "specialize"]


def _meaning(op: linalg.StructuredOp) -> Hashable:
    return tuple(op.maps), tuple(op.iterators), contents(op)


def _candidate(kind: Any, op: linalg.Generic) -> linalg.StructuredOp | None:
    """An op of this kind on the same operands, if they suit it."""
    with at_end(scratch := Block(), op.site):
        try:
            named: linalg.StructuredOp = kind(op.ins, op.outs)
            named.verify()
        except MLIRError:
            scratch.erase()
            return None
    return named


def specialize(op: linalg.Generic) -> linalg.StructuredOp | None:
    """Replace the op by the named one with the same maps and body, if there is one."""
    wanted = _meaning(op)
    # A copy of a scalar is a fill.
    for kind in (linalg.Fill, *linalg.dialect.ops.values()) if len(op.outs) == 1 else ():
        is_fit = getattr(kind, "arity", None) == len(op.ins) and kind is not linalg.Elementwise
        named = _candidate(kind, op) if is_fit else None
        if named is not None and _meaning(named) == wanted:
            named.move_before(op)
            op.replace_with(named.results)
            return named
        if named is not None:
            named.erase()
    return None


class SpecializeGenericOps(Pass, name="linalg-specialize-generic-ops"):
    """Replace each linalg.generic that spells out a named op, with its defaults, by that."""

    def run(self, root: Operation) -> None:
        for op in root.walk(linalg.Generic):
            specialize(op)
