"""Turning folds into IR, and keeping one copy of each constant."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import Attribute, Block, Folded, Operation, Type, Value, before
from pymlir.ir.registry import Dialect, find_dialect
from pymlir.ir.traits import IsolatedFromAbove, Trait
from pymlir.ods.traits import Commutative

HoldsConstants = Trait("HoldsConstants")
"""Constants inside the op gather in its own regions, though it is not isolated."""


def materialize_constant(dialect_name: str, value: Attribute, type: Type) -> Value | None:
    """Build a constant at the insertion point, as that dialect would; None if it cannot."""
    return _materialize(find_dialect(dialect_name), value, type)


def _materialize(dialect: Dialect | None, value: Attribute, type: Type) -> Value | None:
    return dialect.constant(value, type) if dialect and dialect.constant else None


def fold_values(op: Operation, outcome: Folded, dialect: Dialect | None) -> list[Value] | None:
    """What a fold gave, as values; None if a constant among them cannot be built.

    Constants go to the insertion point.
    """
    assert outcome is not None and not isinstance(outcome, bool)
    items = (outcome,) if isinstance(outcome, Value | Attribute) else outcome
    values: list[Value] = []
    for item, result in zip(items, op.results, strict=True):
        value = item if isinstance(item, Value) else _materialize(dialect, item, result.type)
        if value is None or value.type is not result.type or value is result:
            return None
        values.append(value)
    return values


def move_constants_right(op: Operation) -> bool:
    """Put a commutative op's operands in canonical order. Gives whether they moved."""
    operands = op._operands
    ordered = sorted(operands, key=lambda each: each.is_constant)
    if tuple(ordered) == operands:
        return False
    op.operands = ordered
    return True


def is_in_place(op: Operation, outcome: Folded) -> bool:
    """Whether a fold says that it changed the op itself."""
    return outcome is True or (len(op.results) == 1 and outcome is op.results[0])


def try_fold(op: Operation) -> Sequence[Value] | bool:
    """The values that can replace `op`; True if it changed in place; False if it does not fold.

    Constants are built before `op`.
    """
    outcome = op.fold()
    if outcome is None or outcome is False:
        return Commutative in op.all_traits and move_constants_right(op)
    if is_in_place(op, outcome):
        return True
    with before(op):
        return fold_values(op, outcome, find_dialect(op.dialect_name)) or False


def folded(op: Operation) -> Value:
    """The result of an op just built, or what it folds to: upstream's `createOrFold`."""
    values = try_fold(op)
    if values is True:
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
        self._placed: set[Operation | None] = {None}

    def home(self, op: Operation) -> Block:
        """The block that gathers the constants which `op` uses."""
        passed = []
        while op.block not in self._homes:
            passed.append(op.block)
            region, outer = op.parent_region, op.parent_op
            assert region is not None and outer is not None
            is_closed = outer.has(IsolatedFromAbove) or outer.has(HoldsConstants)
            if is_closed or outer is self.root or not outer.is_registered:
                self._homes[op.block] = region.entry
            else:
                op = outer
        home = self._homes[op.block]
        self._homes.update(dict.fromkeys(passed, home))
        return home

    def adopt(self, op: Operation) -> bool:
        """Move the constant `op` up, or replace it by its twin. Gives whether it is still there."""
        home = self._homes.get(op.block) or self.home(op)
        twin = self._known.setdefault((home, type(op), op.constant_value(), op.results[0].type), op)
        if twin is not op:
            op.replace_with(twin.results)
            return False
        if op.block is not home or op.previous_op not in self._placed:
            home.insert(op, home.first_op)
        self._placed.add(op)
        return True
