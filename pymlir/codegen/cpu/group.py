"""The function that runs one work-group, while the work-group pass builds it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import gcd

from pymlir.analysis.sizes import buffer_bytes, byte_size
from pymlir.codegen.cpu.building import is_harmless
from pymlir.dialects import arith, cf, func, memref, scf
from pymlir.ir import (
    FunctionType,
    InsertionPoint,
    MemRefType,
    Operation,
    Region,
    Type,
    Value,
    at_end,
    before,
    index,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index

ANY_BLOCK = "cpu.any_block"
"""Marks a kernel that gains nothing from a known block size, so one compilation serves many."""
MAX_LANES = 16
LAUNCH_ARGUMENTS = 10
"""After the kernel's own: the block id, grid size and block size, then the dynamic bytes."""
STACK_BYTES = 1 << 20
"""How much of a group's memory goes on the stack, where LLVM can keep it in registers."""
CACHE_LINE = 64


class Group:
    """A prologue, then loops over gangs around `item`.

    A gang is `lanes` work-items that are neighbours along x. `item` holds the code of one
    work-item until it is vectorised, and that of one gang afterwards.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Type],
        block_size: Sequence[int] | None,
        lanes: int,
        wave_size: int,
    ) -> None:
        self.lanes, self.wave_size = lanes, wave_size
        self._stack_bytes = 0
        types = (*inputs, *[index] * LAUNCH_ARGUMENTS)
        self.function = func.Func(name, FunctionType(types, ()))
        entry = self.function.body.add_block(types)
        self.arguments = entry.arguments[: len(inputs)]
        launch = entry.arguments[len(inputs) :]
        self.block_id, self.grid_size, self.dynamic_bytes = launch[0:3], launch[3:6], launch[9]
        self.block_size: Sequence[Index] = block_size or launch[6:9]
        width, height, depth = self.block_size
        with at_end(entry):
            self.items = ix.multiply(ix.multiply(width, height), depth)
            self.gangs = ix.divide_up(self.items, lanes)
            with ExitStack() as loops:
                z, y = (loops.enter_context(scf.loop(0, size)) for size in (depth, height))
                x = loops.enter_context(scf.loop(0, width, lanes))
                self.item = scf.ExecuteRegion(result_types=())
            self.thread_id = x, y, z
            self.loops: Operation = entry.terminator
            self._end = func.Return()

    @property
    def body(self) -> Region:
        return self.item.body

    def prologue(self) -> InsertionPoint:
        """Where to build what runs once for the group, ahead of its work-items."""
        return before(self.loops)

    def linear_id(self) -> Value:
        width, height, _ = self.block_size
        return ix.value(ix.dot(self.thread_id, (1, width, ix.multiply(width, height))))

    def allocate(self, type: MemRefType, sizes: Sequence[Value] = ()) -> Value:
        """A buffer that lasts as long as the group."""
        size = buffer_bytes(type) if type.is_static else STACK_BYTES + 1
        on_stack = self._stack_bytes + size <= STACK_BYTES
        with self.prologue():
            if on_stack:
                self._stack_bytes += size
                return memref.Alloca(
                    sizes, alignment=gcd(CACHE_LINE, byte_size(type.element) * 16), type=type
                )
            buffer = memref.Alloc(sizes, alignment=CACHE_LINE, type=type)
            start = memref.ExtractAlignedPointerAsIndex(buffer)
            cf.Assert(arith.CmpI("ne", start, ix.value(0)), "a work-group needs too much memory")
        with before(self._end):
            memref.Dealloc(buffer)
        return buffer

    def array(self, length: Index, element: Type) -> Value:
        """As `allocate`, for one dimension."""
        if isinstance(length, int):
            return self.allocate(MemRefType([length], element))
        return self.allocate(MemRefType([None], element), [length])

    def ops(self) -> Iterator[Operation]:
        return self.body.walk()

    def hoist_invariants(self) -> None:
        """Move what is the same for every work-item, and cannot fail, to the prologue."""
        top = self.loops.block
        for op in self.ops():
            if op.results and all(each.block is top for each in op.operands) and is_harmless(op):
                op.move_before(self.loops)
