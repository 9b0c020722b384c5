"""Overlaps a loop's copies into work-group memory with its computation.

Each load is issued one iteration early, into registers. A buffer that every iteration refills is
doubled, so that filling one half need not wait for the readers of the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from math import prod
from typing import Any

from pymlir.analysis.forms import Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.sizes import buffer_bytes, byte_size
from pymlir.dialects import arith, gpu, llvm, memref, scf, vector
from pymlir.ir import (
    Block,
    IntegerAttr,
    MemRefType,
    Operation,
    Value,
    VectorType,
    after,
    at_end,
    before,
    element_type,
    index,
    insert,
)
from pymlir.ods import LoopOp, effects_of, is_effect_free, is_trivially_dead
from pymlir.rewrite import Pass, option
from pymlir.transforms.gpu.buffers import (
    WIDEST_ACCESS,
    accesses_of,
    kernels_in,
    memory_of,
    replace_buffer,
    spare_workgroup_bytes,
)
from pymlir.transforms.indices import iteration_number

_MAX_STAGED_BYTES = 256
_MAX_NESTING = 6
_LOADS = (memref.Load, vector.Load, vector.MaskedLoad)


def _nest(op: Operation, loop: scf.For) -> list[Operation]:
    """The ops between `op` and the loop, innermost first."""
    around = list(op.ancestors())
    return around[: around.index(loop)]


def _top(op: Operation, loop: scf.For) -> Operation:
    return [op, *_nest(op, loop)][-1]


def _slice(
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


def _leaves_global_memory_alone(loop: scf.For) -> bool:
    for op in loop.body.walk():
        if isinstance(op, gpu.Barrier | scf.For | scf.If):
            continue
        effects = effects_of(op)
        if effects is None:
            return False
        for kind, value in effects:
            if value is None or not isinstance(value.type, MemRefType):
                return False
            if kind != "read" and memory_of(value) == "global":
                return False
    return True


def _fills_workgroup_memory(load: Operation) -> bool:
    reached = list(load.results)
    for value in reached:
        for user in value.users:
            if isinstance(user, memref.Store | vector.Store):
                if memory_of(user.operands[1]) == "workgroup":
                    return True
            elif len(reached) < 64 and (parent := user.parent_op) is not None:
                reached += parent.results if isinstance(user, scf.Yield) else user.results
    return False


class _Prefetch:
    """The loads of one loop that can run early, each with a private buffer to wait in."""

    def __init__(self, kernel: gpu.Func, loop: scf.For) -> None:
        self.loop = loop
        self.slots: dict[Operation, Value] = {}
        self.needed: set[Operation | Value] = set()
        self.structure: set[Operation] = set()
        budget = _MAX_STAGED_BYTES
        for load in loop.body.walk():
            if not isinstance(load, _LOADS) or memory_of(load.operands[0]) != "global":
                continue
            nest, element = _nest(load, loop), element_type(load.type)
            count = self._width(load) * prod(
                [op.trip_count or 0 for op in nest if isinstance(op, scf.For)]
            )
            if not 0 < count * byte_size(element) <= budget or not _fills_workgroup_memory(load):
                continue
            if (needed := _slice(load.operands, nest, loop)) is not None:
                budget -= count * byte_size(element)
                private = IntegerAttr(gpu.SPACE_NUMBERS["private"])
                type = MemRefType([count], element, None, private)
                self.slots[load] = kernel.add_private_buffer(type)
                self.needed |= needed
                self.structure.update(nest)

    @staticmethod
    def _width(load: Value) -> int:
        """Its elements; 0 where a private buffer cannot hold them."""
        if getattr(element_type(load.type), "width", 0) not in (8, 16, 32, 64):
            return 0
        if isinstance(load.type, VectorType):
            return load.type.shape[0] if load.type.rank == 1 and not load.type.is_scalable else 0
        return 1

    def _position(self, load: Operation, mapping: dict[Any, Any]) -> Value:
        """Where in its slot this execution of the load waits."""
        position: Value = arith.Constant(0, index)
        stride = self._width(load.results[0])
        for inner in _nest(load, self.loop):
            if isinstance(inner, scf.For):
                number = iteration_number(*mapping.get(inner, inner).counters())
                position = arith.AddI(position, arith.MulI(number, arith.Constant(stride, index)))
                stride *= inner.trip_count or 0
        return position

    def fetch(self, variable: Value) -> None:
        """Build the loads of the iteration that has this induction variable."""
        self._copy(self.loop.body.entry, {self.loop.induction_variable: variable})

    def _copy(self, block: Block, mapping: dict[Any, Any]) -> None:
        for op in block.ops:
            if op in self.slots:
                loaded = insert(op.clone(mapping)).results[0]
                if mapping[self.loop.induction_variable] is self.loop.lower_bound:
                    # Else LLVM merges this load with the loop's, back at the loop's start.
                    loaded = llvm.Freeze(loaded) if llvm.is_compatible(loaded.type) else loaded
                store = vector.Store if isinstance(loaded.type, VectorType) else memref.Store
                store(loaded, self.slots[op], [self._position(op, mapping)])
            elif op in self.structure:
                self._copy_structure(op, mapping)
            elif op in self.needed:
                insert(op.clone(mapping))

    def _copy_structure(self, op: Operation, mapping: dict[Any, Any]) -> None:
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
                    self._copy(source.entry, mapping)
                    scf.Yield()

    def apply(self) -> None:
        loop = self.loop
        tops = [_top(load, loop) for load in self.slots]
        barriers = [op for op in loop.body.entry if isinstance(op, gpu.Barrier)]
        with before(loop):
            guard = None if loop.trip_count else arith.CmpI("slt", *loop.operands[:2])
            with scf.when(guard) if guard else nullcontext():
                if barriers[0].is_before(tops[-1]):
                    gpu.Barrier()  # It may have ordered the first loads after earlier stores.
                self.fetch(loop.lower_bound)
        with after(next((op for op in barriers if tops[-1].is_before(op)), tops[-1])):
            # The last iteration loads its own data again, which is safe and needs no branch.
            following = arith.AddI(loop.induction_variable, loop.step)
            exists = arith.CmpI("slt", following, loop.upper_bound)
            self.fetch(arith.Select(exists, following, loop.induction_variable))
        for load, slot in self.slots.items():
            with before(load):
                position, type = [self._position(load, {})], load.results[0].type
                kind = vector.Load if isinstance(type, VectorType) else memref.Load
                load.replace_with(kind(slot, position, type=type))
        for op in reversed(list(loop.body.walk())):
            if op in self.needed and is_trivially_dead(op):
                op.erase()


def _is_same_on_every_trip(store: Operation, loop: scf.For) -> bool:
    """Whether no loop around `loop` changes where a store goes, or whether it runs."""
    outermost = [op for op in loop.ancestors() if isinstance(op, LoopOp)][-1]
    nest = _nest(store, loop)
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


def _double(kernel: gpu.Func, buffer: Value, loop: scf.For, integers: Integers) -> bool:
    """Double a buffer if every iteration stores to the same places, before it loads any."""
    accesses, type = accesses_of(buffer, integers), buffer.type
    counter = integers.counter(loop.induction_variable)
    if not counter or not accesses or not all(loop.contains(each.op) for each in accesses):
        return False
    stores = [each.op for each in accesses if each.stored is not None]
    loads = {_top(each.op, loop) for each in accesses if each.stored is None}
    fills = {_top(store, loop) for store in stores}
    first_load = next((op for op in loop.body.entry if op in loads), None)
    if first_load is None or not all(op.is_before(first_load) for op in fills):
        return False
    for store in stores:
        used = _slice(store.operands[1:], _nest(store, loop), loop)
        if used is None or loop.induction_variable in used:
            return False
    # An outer loop's next trip may read what this one left, in whichever half it ended.
    is_repeated = any(isinstance(op, LoopOp) for op in loop.ancestors())
    if is_repeated and not all(_is_same_on_every_trip(store, loop) for store in stores):
        return False
    assert isinstance(type, MemRefType)
    if buffer_bytes(type) % WIDEST_ACCESS or buffer_bytes(type) > spare_workgroup_bytes(kernel):
        return False
    half = Form.of(counter) % 2 * type.num_elements
    replace_buffer(kernel, buffer, accesses, [2, *type.static_shape], lambda offset: half + offset)
    return True


class GpuPipelineCopies(Pass, name="gpu-pipeline-copies"):
    """Fetch the next iteration's data for work-group memory while this one computes."""

    double_buffer: bool = option(default=True, help="Double the buffers that a loop refills.")

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            for loop in kernel.walk(scf.For, post_order=True):
                has_barrier = any(isinstance(op, gpu.Barrier) for op in loop.body.entry)
                if has_barrier and not loop.unsigned and loop.trip_count not in (0, 1):
                    self._pipeline(kernel, loop)

    def _pipeline(self, kernel: gpu.Func, loop: scf.For) -> None:
        changed = False
        if _leaves_global_memory_alone(loop) and (prefetch := _Prefetch(kernel, loop)).slots:
            prefetch.apply()
            changed = True
        for buffer in kernel.workgroup_buffers if self.double_buffer else ():
            changed |= _double(kernel, buffer, loop, Integers(kernel))
        if changed and (loop.trip_count or loop.parent_op is kernel):
            with after(loop):
                gpu.Barrier()  # One here can stand for one in every iteration.
