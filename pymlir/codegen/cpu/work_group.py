"""From a `gpu.module` of kernels to a plain module of functions that each run one work-group."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import gcd
from typing import NamedTuple, Self

from pymlir.analysis.spinning import may_spin
from pymlir.codegen.cpu.accumulators import promote_accumulators
from pymlir.codegen.cpu.barriers import split_at_barriers
from pymlir.codegen.cpu.bounds import CpuCheckBounds, check_work_group
from pymlir.codegen.cpu.building import remove_dead_ops
from pymlir.codegen.cpu.collectives import Collective, lower_collectives
from pymlir.codegen.cpu.group import CACHE_LINE, LAUNCH_ARGUMENTS, MAX_LANES, Group
from pymlir.codegen.cpu.machine import host_chip
from pymlir.codegen.cpu.prefetches import prefetch_tiles
from pymlir.codegen.cpu.private_scalars import promote_private_scalars
from pymlir.codegen.cpu.serial_runs import NotVectorizable, has_barrier
from pymlir.codegen.cpu.short_vectors import split_short_vectors
from pymlir.codegen.cpu.simd import vectorize
from pymlir.codegen.cpu.spaces import remove_memory_spaces
from pymlir.codegen.targets import BY_DIALECT
from pymlir.dialects import arith, gpu, llvm, memref, vector
from pymlir.dialects.builtin import Module
from pymlir.ir import (
    DictionaryAttr,
    MemRefType,
    MLIRError,
    Operation,
    Symbols,
    Value,
    at_end,
    at_start,
    before,
    clone_region,
    constant_int,
)
from pymlir.ir.symbols import referenced_symbols
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import bind_arguments, inline_calls, yield_instead
from pymlir.transforms.indices import Index

DEFAULT_WAVE_SIZE = 64
_REGISTER_ELEMENTS = 32


class Settings(NamedTuple):
    """The first three are the options of the `gpu-work-groups` pass."""

    block_size: Sequence[int] | None = None
    lanes: int = MAX_LANES
    check: bool | None = False
    """As in `Options`."""
    has_cheap_masks: bool = False
    """Whether the CPU masks loads and stores at no cost, as with AVX-512."""
    width_step: int = 1
    """Without a block size: a number that divides the x size of every block."""


class BuildWorkGroup(Pass):
    """Fill an empty module with one kernel, as a function that runs a work-group on this CPU."""

    kernel: str = ""
    block_size: tuple[int, ...] = ()
    check: bool = False
    bounds: bool = True

    def reading(self, source: gpu.Module) -> Self:
        self._source = source
        return self

    def run(self, root: Operation) -> None:
        assert isinstance(root, Module)
        has_cheap_masks = host_chip().vector_bytes == 64
        check = self.check or (None if self.bounds else False)
        settings = Settings(self.block_size or None, MAX_LANES, check, has_cheap_masks, MAX_LANES)
        add_work_groups(root, self._source, settings, self.kernel)


def add_work_groups(
    module: Module, source: gpu.Module, settings: Settings, only: str | None = None
) -> None:
    """Give `module` a function for each kernel of `source`, or for `only` that one."""
    for op in source.body.entry:
        if gpu.is_kernel(op) and not isinstance(op, gpu.Func):
            raise op.error("is a kernel, which has to be a 'gpu.func' to run on the CPU")
    for kernel in source.kernels:
        if only in (None, kernel.sym_name):
            with at_end(module.body.entry, kernel.site):
                _lower_kernel(kernel, settings)
    _copy_used_symbols(source, module, settings.check)
    remove_memory_spaces(module)
    for op in module.walk():
        if op.dialect_name == "gpu" and not isinstance(op, gpu.Printf):
            raise op.error("cannot run on the CPU here")


def _copy_used_symbols(source: gpu.Module, module: Module, check: bool | None) -> None:
    present = Symbols().table(module)
    missing = {name: op for name, op in Symbols().table(source).items() if name not in present}
    pending = list(module.walk())
    while pending:
        for reference in referenced_symbols(pending.pop()):
            if (definition := missing.pop(reference.root, None)) is not None:
                module.body.entry.insert(copy := definition.clone())
                if check is not False:
                    CpuCheckBounds(strict=bool(check)).run(copy)
                pending += copy.walk()


def _lower_kernel(kernel: gpu.Func, settings: Settings) -> None:
    lanes = 1 if settings.check else settings.lanes
    while True:
        try:
            return _build(kernel, settings, lanes)
        except NotVectorizable as limit:
            lanes = limit.lanes


def _build(kernel: gpu.Func, settings: Settings, most_lanes: int) -> None:
    assert kernel.parent_op is not None
    body = clone_region(kernel.body)
    yield_instead(body)
    inline_calls(body.walk(), kernel.parent_op)
    block_size = settings.block_size or kernel.known_block_size
    wave_size = gpu.wave_size_of(kernel) or DEFAULT_WAVE_SIZE
    width = block_size[0] if block_size else settings.width_step
    if any(isinstance(op, Collective) for op in body.walk()):
        width = gcd(width, wave_size)
    ops = list(body.walk())
    vendors = sorted({op.dialect_name for op in ops} & BY_DIALECT.keys())
    # The lanes of a gang leave a loop together, so one that took a lock could never release it.
    if vendors or _keeps_a_tile(kernel.private_buffers, ops) or any(map(may_spin, ops)):
        most_lanes = 1
    group = Group(
        kernel.sym_name, kernel.input_types, block_size, _lanes(width, most_lanes), wave_size
    )
    if kernel.arg_attrs:
        group.function.arg_attrs = [*kernel.arg_attrs, *[DictionaryAttr()] * LAUNCH_ARGUMENTS]
    group.body.take_blocks(body)
    with at_start(group.body.entry):
        buffers = [memref.Alloca(type=each.type) for each in kernel.private_buffers]
    shared = [_shared_buffer(group, each) for each in kernel.workgroup_buffers]
    bind_arguments(group.body.entry, [*group.arguments, *shared, *buffers])
    if vendors:
        from pymlir.codegen.cpu.vendors import lower_vendor_ops

        lower_vendor_ops(group, vendors)
    _answer_queries(group)
    private = _gather_buffers(group)
    remove_memory_spaces(group.function)
    if settings.check is not False:
        check_work_group(group, kernel.known_grid_size, bool(settings.check))
    lower_collectives(group)
    if not settings.check:
        promote_accumulators(group)
    if group.lanes > 1:
        split_short_vectors(group)
        private = promote_private_scalars(group, private)
        try:
            private = vectorize(group, private, settings.has_cheap_masks)
        except NotVectorizable:
            group.function.erase()
            raise
    if has_barrier(group.item):
        prefetch_tiles(group)
        split_at_barriers(group, private, bool(settings.check))
    else:
        for buffer in private:
            if isinstance(buffer, memref.Alloca):
                buffer.replace_with(_shared_buffer(group, buffer))
            else:
                buffer.move_before(group.loops)
    remove_dead_ops(group.function)


def _lanes(width: int, most: int) -> int:
    """Gangs are always full, so their size divides the width. A power of two is worth double."""
    divisors = [count for count in range(1, min(width, max(most, 1)) + 1) if width % count == 0]
    return max(divisors, key=lambda count: count * (1 + (count.bit_count() == 1)))


def _keeps_a_tile(buffers: Sequence[Value], ops: Sequence[Operation]) -> bool:
    """Whether one work-item's arrays fill the vector registers without other lanes."""
    types = [each.type for each in (*buffers, *[op for op in ops if isinstance(op, memref.Alloca)])]
    sizes = [each.num_elements for each in types if isinstance(each, MemRefType) and each.is_static]
    return max(sizes, default=0) >= _REGISTER_ELEMENTS


def _shared_buffer(group: Group, like: Value) -> Value:
    assert isinstance(like.type, MemRefType)
    if not like.type.is_static:
        raise MLIRError(f"a kernel's buffer needs a static shape, not '{like.type}'", like.site)
    return group.allocate(like.type)


def _answer_queries(group: Group) -> None:
    def answer(op: gpu.AxisQuery | gpu.SubgroupQuery) -> Index | None:
        if isinstance(op, gpu.AxisQuery):
            axis = op.axis
            if isinstance(op, gpu.GlobalId):
                start = ix.multiply(group.block_id[axis], group.block_size[axis])
                return ix.add(start, group.thread_id[axis])
            known = {
                gpu.ThreadId: group.thread_id, gpu.BlockId: group.block_id,
                gpu.BlockDim: group.block_size, gpu.GridDim: group.grid_size,
            }.get(type(op))  # fmt: skip
            return None if known is None else known[axis]
        if isinstance(op, gpu.NumSubgroups):
            return ix.divide_up(group.items, group.wave_size)
        if isinstance(op, gpu.SubgroupSize):
            return group.wave_size
        divide = arith.RemUI if isinstance(op, gpu.LaneId) else arith.DivUI
        return divide(group.linear_id(), ix.value(group.wave_size))

    for op in group.ops():
        if isinstance(op, gpu.AxisQuery | gpu.SubgroupQuery):
            with before(op):
                if (found := answer(op)) is not None:
                    op.replace_with(ix.value(found))


def _gather_buffers(group: Group) -> Sequence[Operation]:
    """Give the group its shared buffers, and list the private ones."""

    @cache
    def shared(name: str | None, type: MemRefType) -> Value:
        if name is not None:
            return group.allocate(type)
        with group.prologue():
            return memref.Alloca([group.dynamic_bytes], alignment=CACHE_LINE, type=type)

    private: list[Operation] = []
    for op in group.ops():
        in_group = (
            bool(op.results)
            and isinstance(op.results[0].type, MemRefType)
            and gpu.space_of(op.results[0].type) == "workgroup"
        )
        if isinstance(op, gpu.DynamicSharedMemory):
            op.replace_with(shared(None, op.type))
        elif in_group and isinstance(op, memref.GetGlobal):
            op.replace_with(shared(op.symbol, op.type))
        elif in_group and isinstance(op, memref.Alloca | memref.Alloc):
            for release in [each for each in op.users if isinstance(each, memref.Dealloc)]:
                release.erase()
            op.replace_with(_shared_buffer(group, op))
        elif isinstance(op, memref.Alloca | llvm.Alloca):
            if any(constant_int(size) is None for size in op.operands) or (
                isinstance(op, memref.Alloca) and op.operands
            ):
                raise op.error("needs a static size in a kernel")
            for size in op.operands:
                assert size.op is not None
                size.op.move_before(group.loops)
            private.append(op)
        elif isinstance(op, vector.Load | vector.Store | memref.Load | memref.Store):
            op.alignment = None  # A GPU's buffers are aligned, but a NumPy view need not be.
    used = [op for op in private if not op.is_unused]
    for op in set(private).difference(used):
        op.erase()
    return used
