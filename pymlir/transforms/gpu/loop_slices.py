"""The part of a loop's body that some of its ops need, which can run for another iteration."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import own_accesses
from pymlir.dialects import scf
from pymlir.ir import Block, MemRefType, Operation, Value, at_end, insert
from pymlir.ods import LoopOp, is_effect_free, is_trivially_dead
from pymlir.transforms.gpu.buffers import Access, accesses_of, memory_of

_MAX_NESTING = 6


def nest_of(op: Operation, loop: scf.For) -> list[Operation]:
    """The ops between `op` and the loop, innermost first."""
    around = list(op.ancestors())
    return around[: around.index(loop)]


def top_of(op: Operation, loop: scf.For) -> Operation:
    return [op, *nest_of(op, loop)][-1]


def dependencies(
    values: Iterable[Value], nest: Sequence[Operation], loop: scf.For
) -> set[Operation | Value] | None:
    """What in the loop computes `values` and steers `nest`; None unless that is pure.

    The loop's own induction variable is among it, if it is used.
    """
    if len(nest) > _MAX_NESTING or not all(isinstance(op, scf.If | scf.For) for op in nest):
        return None
    variables = {op.induction_variable for op in (loop, *nest) if isinstance(op, scf.For)}
    pending = [*values, *[each for op in nest for each in op.operands[:3]]]
    found: set[Operation | Value] = set()
    while pending:
        value = pending.pop()
        if value in variables:
            found.add(value)
        elif loop.contains(value) and value.op not in found:
            if value.op is None or value.op in nest or not is_effect_free(value.op):
                return None
            found.add(value.op)
            pending += value.op.operands
            pending += [each for region in value.op.regions for each in region.captured_values()]
    return found


def leaves_global_memory_alone(loop: scf.For) -> bool:
    for op in loop.body.walk():
        for buffer, writes in () if isinstance(op, scf.For | scf.If) else own_accesses(op):
            if buffer is None or not isinstance(buffer.type, MemRefType):
                return False
            if writes and memory_of(buffer) == "global":
                return False
    return True


class Slice:
    """Some ops of a loop, with the pure ops and the control flow that they need."""

    def __init__(self, loop: scf.For) -> None:
        self.loop = loop
        self.ends: set[Operation] = set()
        self.needed: set[Operation | Value] = set()
        self.structure: set[Operation] = set()

    def add(self, op: Operation) -> bool:
        """Gives whether it could."""
        nest = nest_of(op, self.loop)
        inputs = [*op.operands, *[v for region in op.regions for v in region.captured_values()]]
        if (needed := dependencies(inputs, nest, self.loop)) is None:
            return False
        self.ends.add(op)
        self.needed |= needed
        self.structure.update(nest)
        return True

    def build(self, variable: Value, copy: Callable[[Operation, dict[Any, Any]], object]) -> None:
        """Build it for the iteration that has this induction variable; `copy` builds each end."""
        self._copy(self.loop.body.entry, {self.loop.induction_variable: variable}, copy)

    def _copy(self, block: Block, mapping: dict[Any, Any], copy: Any) -> None:
        for op in block.ops:
            if op in self.ends:
                copy(op, mapping)
            elif op in self.structure:
                self._copy_structure(op, mapping, copy)
            elif op in self.needed:
                insert(op.clone(mapping))

    def _copy_structure(self, op: Operation, mapping: dict[Any, Any], copy: Any) -> None:
        operands = [mapping.get(each, each) for each in op.operands[:3]]
        twin: Operation
        if isinstance(op, scf.For):
            mapping[op] = twin = scf.For(operands[0], operands[1], operands[2], (), op.unsigned)
            mapping[op.induction_variable] = twin.body.add_block([op.step.type]).arguments[0]
        else:
            twin = scf.If(operands[0])
        for source, target in zip(op.regions, twin.regions, strict=True):
            if source.blocks:
                with at_end(target.entry if target.blocks else target.add_block()):
                    self._copy(source.entry, mapping, copy)
                    scf.Yield()

    def erase_unused(self) -> None:
        for op in reversed(list(self.loop.body.walk())):
            if (op in self.needed or op in self.structure) and is_trivially_dead(op):
                op.erase()


def _is_same_on_every_trip(store: Operation, loop: scf.For) -> bool:
    """Whether no loop around `loop` changes where a store goes, or whether it runs."""
    outermost = [op for op in loop.ancestors() if isinstance(op, LoopOp)][-1]
    nest = nest_of(store, loop)
    own = {op.induction_variable for op in nest if isinstance(op, scf.For)}
    pending, seen = [*store.operands[1:], *[v for op in nest for v in op.operands[:3]]], set()
    while pending:
        value = pending.pop()
        if value in own or value in seen or not outermost.contains(value):
            continue
        if value.op is None or value.op.regions or not is_effect_free(value.op):
            return False
        seen.add(value)
        pending += value.op.operands
    return True


def refilled(buffer: Value, loop: scf.For, integers: Integers) -> list[Access]:
    """The buffer's accesses, if every iteration stores to the same places before it loads any."""
    accesses = accesses_of(buffer, integers)
    if not accesses or not all(loop.contains(each.op) for each in accesses):
        return []
    stores = [each.op for each in accesses if each.stored is not None]
    loads = {top_of(each.op, loop) for each in accesses if each.stored is None}
    fills = {top_of(store, loop) for store in stores}
    first_load = next((op for op in loop.body.entry if op in loads), None)
    if first_load is None or not all(op.is_before(first_load) for op in fills):
        return []
    for store in stores:
        used = dependencies(store.operands[1:], nest_of(store, loop), loop)
        if used is None or loop.induction_variable in used:
            return []
    # An outer loop's next trip may read what this one left, in whichever half it ended.
    is_repeated = any(isinstance(op, LoopOp) for op in loop.ancestors())
    if is_repeated and not all(_is_same_on_every_trip(store, loop) for store in stores):
        return []
    return accesses
