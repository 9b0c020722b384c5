"""Turning folds into IR, and keeping one copy of each constant."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import Attribute, Block, Operation, Type, Value, before
from pymlir.ir.registry import find_dialect
from pymlir.ir.traits import IsolatedFromAbove, Trait

HoldsConstants = Trait("HoldsConstants")
"""Constants inside the op gather in its own regions, though it is not isolated."""


def materialize_constant(dialect_name: str, value: Attribute, type: Type) -> Value | None:
    """Build a constant at the insertion point, as that dialect would; None if it cannot."""
    dialect = find_dialect(dialect_name)
    return dialect.constant(value, type) if dialect and dialect.constant else None


def try_fold(op: Operation) -> Sequence[Value] | bool:
    """The values that can replace `op`; True if it changed in place; False if it does not fold.

    Constants are built before `op`.
    """
    folded = op.fold()
    if folded is None or isinstance(folded, bool):
        return bool(folded)
    if op.results and folded is op.results[0]:
        return True
    items = [folded] if isinstance(folded, Value | Attribute) else folded
    values: list[Value] = []
    for item, result in zip(items, op.results, strict=True):
        value: Value | Attribute | None = item
        if isinstance(item, Attribute):
            with before(op):
                value = materialize_constant(op.dialect_name, item, result.type)
        if not isinstance(value, Value) or value.type is not result.type or value is result:
            return False
        values.append(value)
    return values


def folded(op: Operation) -> Value:
    """The result of an op just built, or what it folds to: upstream's `createOrFold`."""
    values = try_fold(op)
    if isinstance(values, bool):
        return op.results[0]
    op.replace_with(values)
    return values[0]


class ConstantPool:
    """Gathers constants at the top of their function, one for each value."""

    def __init__(self, root: Operation) -> None:
        self.root = root
        self._known: dict[tuple[object, ...], Operation] = {}
        self._homes: dict[Block | None, Block] = {}
        self._placed: set[Operation] = set()

    def _home(self, op: Operation) -> Block:
        if op.block not in self._homes:
            inner = op
            for outer in op.ancestors():
                if outer is self.root or outer.has(IsolatedFromAbove) or outer.has(HoldsConstants):
                    break
                inner = outer
            assert inner.parent_region is not None
            self._homes[op.block] = inner.parent_region.entry
        return self._homes[op.block]

    def adopt(self, op: Operation) -> bool:
        """Move the constant `op` up, or replace it by its twin. Gives whether it is still there."""
        home = self._home(op)
        key = home, op.dialect_name, op.constant_value(), op.results[0].type
        twin = self._known.setdefault(key, op)
        if twin is not op:
            op.replace_with(twin.results)
            return False
        if op.block is not home or not (op.previous_op is None or op.previous_op in self._placed):
            home.insert(op, home.first_op)
        self._placed.add(op)
        return True
