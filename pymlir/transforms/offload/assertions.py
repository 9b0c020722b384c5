"""The assertions of a loop that becomes a kernel are tested first, by a loop on the host.

Those of shapes and bounds seldom depend on data, and the host then need not wait for the kernel.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from pymlir.analysis.integers import counter_of
from pymlir.dialects import cf, scf
from pymlir.ir import Operation, Value, before, insert
from pymlir.ods import is_effect_free


def testing_ops(loop: Operation, given: Collection[Value] = ()) -> set[Operation] | None:
    """The assertions with all that they need, unless that is more than counters and `given`."""
    found: set[Operation] = set()
    pending: list[Operation] = list(loop.walk(cf.Assert))
    for op in pending:
        if op in found:
            continue
        found.add(op)
        if isinstance(op, scf.For) and not op.counters()[0].is_unsigned:
            operands = op.operands[:3]
        elif isinstance(op, cf.Assert) or (is_effect_free(op) and not op.regions):
            operands = op.operands
        else:
            return None
        if op is loop:
            continue
        assert op.parent_op is not None
        pending.append(op.parent_op)
        for each in operands:
            if each in given or not loop.regions[0].contains(each) or counter_of(each):
                continue
            if each.op is None or each.op.regions:
                return None
            pending.append(each.op)
    return found


def hoist_assertions(loop: Operation) -> None:
    ops = testing_ops(loop)
    assert ops is not None
    values: dict[Any, Any] = {}

    def repeat(op: Operation) -> None:
        if not isinstance(op, scf.For):
            insert(op.clone(values))
            return
        with scf.loop(*[values.get(each, each) for each in op.operands[:3]]) as variable:
            values[op.induction_variable] = variable
            for inner in filter(ops.__contains__, op.body.entry.ops):
                repeat(inner)

    if ops:
        with before(loop):
            repeat(loop)
    for op in loop.walk(cf.Assert):
        op.erase()
