"""Putting ops under a condition."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, scf, ub
from pymlir.ir import (
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Type,
    Value,
    at_end,
    before,
)


def placeholder(type: Type) -> Value:
    is_number = isinstance(type, IntegerType | IndexType | FloatType)
    return arith.Constant(0, type) if is_number else ub.Poison(type=type)


def guard(ops: Sequence[Operation], condition: Value) -> scf.If:
    """Put consecutive ops under `condition`. Where it fails, their results mean nothing."""
    inside = {inner for op in ops for inner in op.walk()}
    results = [each for op in ops for each in op.results]
    escaping = [each for each in results if not inside.issuperset(each.users)]
    with before(ops[0]):
        branch = scf.If(condition, result_types=[each.type for each in escaping])
        for old, new in zip(escaping, branch.results, strict=True):
            old.replace_all_uses_with(new, but=inside)
        block = branch.then_region.add_block()
        for op in ops:
            block.insert(op)
        with at_end(block):
            scf.Yield(escaping)
        if escaping:
            with at_end(branch.else_region.add_block()):
                scf.Yield([placeholder(each.type) for each in escaping])
    return branch
