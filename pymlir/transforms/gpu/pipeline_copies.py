"""Overlaps a loop's copies into work-group memory with its computation.

Each load is issued one iteration early, into registers. A buffer that every iteration refills is
doubled, so that filling one half need not wait for the readers of the other. Where the chip copies
in the background, that is used instead.
"""

from __future__ import annotations

from contextlib import nullcontext
from math import prod
from typing import Any

from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.forms import Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.sizes import buffer_bytes, byte_size
from pymlir.chips import PORTABLE, Chip
from pymlir.dialects import arith, gpu, llvm, memref, scf, vector
from pymlir.ir import (
    IntegerAttr,
    MemRefType,
    Operation,
    Value,
    VectorType,
    after,
    before,
    element_type,
    index,
    insert,
)
from pymlir.rewrite import Pass, option
from pymlir.transforms.gpu.async_copies import STAGES, copy_ahead
from pymlir.transforms.gpu.buffers import (
    kernels_in,
    load_or_zeros,
    memory_of,
    rotate_buffer,
    spare_workgroup_bytes,
)
from pymlir.transforms.gpu.loop_slices import (
    Slice,
    leaves_global_memory_alone,
    nest_of,
    refilled,
    top_of,
)
from pymlir.transforms.indices import iteration_number

_MAX_STAGED_BYTES = 256
_ONE = IntegerAttr(1)
_LOADS = (memref.Load, vector.Load, vector.MaskedLoad)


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
        self.slice = Slice(loop)
        budget = _MAX_STAGED_BYTES
        for op in loop.body.walk():
            if not isinstance(op, _LOADS) or memory_of(op.operands[0]) != "global":
                continue
            # A load that gives zeros where its condition fails moves whole, branch and all.
            around = op.parent_op.results if isinstance(op.parent_op, scf.If) else ()
            value = next((each for each in around if load_or_zeros(each)[0] is op), op)
            assert (load := value.op) is not None
            nest, element = nest_of(load, loop), element_type(value.type)
            count = self._width(value) * prod(
                [each.trip_count or 0 for each in nest if isinstance(each, scf.For)]
            )
            if not 0 < count * byte_size(element) <= budget or not _fills_workgroup_memory(load):
                continue
            if self.slice.add(load):
                budget -= count * byte_size(element)
                private = IntegerAttr(gpu.SPACE_NUMBERS["private"])
                type = MemRefType([count], element, None, private)
                self.slots[load] = kernel.add_private_buffer(type)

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
        for inner in nest_of(load, self.loop):
            if isinstance(inner, scf.For):
                number = iteration_number(*mapping.get(inner, inner).counters())
                position = arith.AddI(position, arith.MulI(number, arith.Constant(stride, index)))
                stride *= inner.trip_count or 0
        return position

    def fetch(self, variable: Value) -> None:
        """Build the loads of the iteration that has this induction variable."""

        def load(op: Operation, mapping: dict[Any, Any]) -> None:
            loaded = insert(op.clone(mapping)).results[0]
            if variable is self.loop.lower_bound:
                # Else LLVM merges this load with the loop's, back at the loop's start.
                loaded = llvm.Freeze(loaded) if llvm.is_compatible(loaded.type) else loaded
            store = vector.Store if isinstance(loaded.type, VectorType) else memref.Store
            store(loaded, self.slots[op], [self._position(op, mapping)])

        self.slice.build(variable, load)

    def apply(self) -> None:
        loop = self.loop
        tops = [top_of(load, loop) for load in self.slots]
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
        self.slice.erase_unused()


def _double(kernel: gpu.Func, buffer: Value, loop: scf.For, spare: int) -> bool:
    integers = Integers(kernel)
    accesses, type = refilled(buffer, loop, integers), buffer.type
    counter = integers.counter(loop.induction_variable)
    if not counter or not accesses:
        return False
    assert isinstance(type, MemRefType)
    if buffer_bytes(type) % WIDEST_ACCESS or buffer_bytes(type) > spare:
        return False
    rotate_buffer(kernel, buffer, accesses, Form.of(counter), 2)
    return True


class GpuPipelineCopies(Pass, name="gpu-pipeline-copies"):
    """Fetch the next iteration's data for work-group memory while this one computes."""

    double_buffer: bool = option(default=True, help="Double the buffers that a loop refills.")
    chip: Chip = option(default=PORTABLE, help="Whose asynchronous copies and memory to use.")

    def run(self, root: Operation) -> None:
        for kernel in kernels_in(root):
            for loop in kernel.walk(scf.For, post_order=True):
                has_barrier = any(isinstance(op, gpu.Barrier) for op in loop.body.entry)
                if has_barrier and not loop.unsigned and loop.trip_count not in (0, 1):
                    self._pipeline(kernel, loop)

    def _pipeline(self, kernel: gpu.Func, loop: scf.For) -> None:
        can_copy = self.chip.has_async_copies or self.chip.direct_copy_bytes
        if can_copy and copy_ahead(kernel, loop, self.chip):
            return
        changed, stages = False, loop.attributes.get(STAGES)
        if leaves_global_memory_alone(loop) and (prefetch := _Prefetch(kernel, loop)).slots:
            prefetch.apply()
            changed = True
        for buffer in kernel.workgroup_buffers if self.double_buffer and stages is not _ONE else ():
            spare = spare_workgroup_bytes(kernel, self.chip if stages else PORTABLE)
            changed |= _double(kernel, buffer, loop, spare)
        if changed and (loop.trip_count or loop.parent_op is kernel):
            with after(loop):
                gpu.Barrier()  # One here can stand for one in every iteration.
