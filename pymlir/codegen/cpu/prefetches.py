"""Fetching the next tile into the cache while this one is in use.

A tile's rows lie far apart, so the processor's own prefetcher does not foresee them.
"""

from __future__ import annotations

from pymlir.analysis.memory import base_of
from pymlir.codegen.cpu.building import is_harmless
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.serial_runs import has_barrier
from pymlir.dialects import arith, memref, scf, vector
from pymlir.ir import Operation, Value, before

_SECOND_LEVEL = 2


def prefetch_tiles(group: Group) -> None:
    """Beside each copy out of an argument, in a loop with a barrier, ask for the next trip's."""
    seen: set[Operation] = set()
    for loop in filter(has_barrier, list(group.item.walk(scf.For, post_order=True))):
        recipe = _derived_from_counter(loop)
        for load in list(loop.walk()):
            if isinstance(load, memref.Load | vector.Load) and load not in seen:
                seen.add(load)
                is_copy = all(isinstance(op, memref.Store | vector.Store) for op in load.users)
                if is_copy and base_of(load.operands[0]) in group.arguments:
                    _prefetch(load, loop, recipe)


def _derived_from_counter(loop: scf.For) -> list[Operation]:
    """The ops that can be run again for another value of the induction variable, in order."""
    derived: set[Value] = {loop.induction_variable}
    ops = []
    for op in loop.body.walk():
        if derived.intersection(op.operands) and is_harmless(op):
            derived.update(op.results)
            ops.append(op)
    return ops


def _prefetch(load: Operation, loop: scf.For, recipe: list[Operation]) -> None:
    needed, steps = set(load.operands), []
    for op in reversed(recipe):
        if needed.intersection(op.results):
            needed.update(op.operands)
            steps.append(op)
    if loop.induction_variable not in needed:
        return
    with before(load):
        later: dict[Value, Value] = {
            loop.induction_variable: arith.AddI(loop.induction_variable, loop.step)
        }
        for op in reversed(steps):
            op.clone(later).move_before(load)
        buffer, *indices = [later.get(each, each) for each in load.operands]
        memref.Prefetch(buffer, indices, is_write=False, locality=_SECOND_LEVEL, is_data=True)
