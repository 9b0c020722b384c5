"""Sparse conditional constant propagation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pymlir.analysis.dataflow import ForwardAnalysis
from pymlir.ir import Attribute, Folded, Operation, Value, at_start, detached
from pymlir.ods.effects import is_removable
from pymlir.rewrite import Pass
from pymlir.rewrite.folding import ConstantPool, is_in_place, materialize_constant

__all__ = ["SCCP"]


class _Fact(NamedTuple):
    """What a value is known to be, and the dialect that can build that."""

    constant: Attribute | None
    dialect: str = ""


_VARYING = _Fact(None)


class SCCP(Pass, name="sccp"):
    """Replace the values that are constant on every path that can run, even across calls."""

    def run(self, root: Operation) -> None:
        facts, pool = _Constants(root).facts, ConstantPool(root)
        made: dict[tuple[Any, ...], Value | None] = {}

        def replace(value: Value, near: Operation) -> bool:
            constant, dialect = facts.get(value, _VARYING)
            if constant is None:
                return False
            home = pool.home(near)
            key = home, dialect, constant, value.type
            if key not in made:
                with at_start(home, value.site):
                    built = materialize_constant(dialect, constant, value.type)
                # Several dialects may build their constants with one op.
                made[key] = made.setdefault((home, type(built), constant, value.type), built)
                if built is not made[key] and built is not None and built.op is not None:
                    built.op.erase()
            if (twin := made[key]) is not None:
                value.replace_all_uses_with(twin)
            return twin is not None

        pending = [block for region in root.regions for block in reversed(region.blocks)]
        while pending:
            block = pending.pop()
            for op in block:
                replaced = [replace(result, op) for result in op.results]
                if replaced and all(replaced) and is_removable(op):
                    op.erase()
                else:
                    pending += [each for region in op.regions for each in reversed(region.blocks)]
            for argument in block.arguments:
                if block.first_op is not None:
                    replace(argument, block.first_op)


class _Constants(ForwardAnalysis[_Fact]):
    follows_calls = True

    def unknown(self, value: Value) -> _Fact:
        return _VARYING

    def outside(self, value: Value) -> _Fact:
        return _VARYING

    def join(self, first: _Fact, second: _Fact) -> _Fact:
        return first if first.constant is second.constant else _VARYING

    def constant(self, fact: _Fact) -> Attribute | None:
        return fact.constant

    def transfer(self, op: Operation, operands: Sequence[_Fact]) -> Sequence[_Fact] | None:
        stand_ins: dict[Value, Value] = {}
        for operand, (constant, dialect) in zip(op._operands, operands, strict=True):
            if constant is not None and not operand.is_constant:
                with detached():
                    made = materialize_constant(dialect, constant, operand.type)
                stand_ins[operand] = made or operand
        outcome = op.constant_value() if op.is_constant else _fold_with(op, stand_ins)
        if outcome is None or isinstance(outcome, bool):
            return None
        originals = {twin: operand for operand, twin in stand_ins.items()}
        found = [
            _Fact(item, op.dialect_name)
            if isinstance(item, Attribute)
            else self.read(originals.get(item, item)) or _VARYING
            for item in ([outcome] if isinstance(outcome, Value | Attribute) else outcome)
        ]
        pairs = zip(op.results, found, strict=True)
        return [self.merge(result, self.facts.get(result), fact) for result, fact in pairs]


def _fold_with(op: Operation, stand_ins: dict[Value, Value]) -> Folded:
    """What `op` would fold to, were some of its operands others. The op is left as it was."""
    operands, attributes, types = op._operands, op._attributes, op.result_types
    if stand_ins:
        op.operands = [stand_ins.get(each, each) for each in operands]
    outcome = op.fold()
    for _ in range(2):
        outcome = op.fold() if is_in_place(op, outcome) else outcome
    if op._operands is not operands:
        op.operands = operands
    op._attributes = attributes
    for result, type in zip(op.results, types, strict=True):
        result.type = type
    return None if is_in_place(op, outcome) else outcome
