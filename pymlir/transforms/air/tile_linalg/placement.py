"""Which ops can become kernels: those whose buffers are, or can be put, in the device's memory."""

from __future__ import annotations

from math import prod

from pymlir.analysis import alignment
from pymlir.analysis.memory import root_of, viewed, views_of
from pymlir.dialects import air, func, gpu, linalg, memref
from pymlir.ir import BlockArgument, MemRefType, Operation, Value, after, before
from pymlir.ir.symbols import referenced_symbols
from pymlir.ods import LoopOp, is_effect_free
from pymlir.transforms.air.copies import WIDE_BYTES

_LARGE = 2**24


def _buffers(op: Operation) -> list[Value]:
    return [root_of(each) for each in op.operands if isinstance(each.type, MemRefType)]


def starts_aligned(buffer: Value) -> bool:
    """Whether the offset in the type counts from an address that suits the widest access."""
    root = root_of(buffer)
    # An argument with a layout may be any part of the caller's array.
    is_whole = root.op is not None or getattr(root.type, "layout", None) is None
    return is_whole and alignment.starts_aligned(buffer, WIDE_BYTES)


def _is_on_device(buffer: Value) -> bool:
    return isinstance(buffer.op, gpu.Alloc)


def _may_race(op: linalg.StructuredOp) -> bool:
    """Whether one point may use what another writes, in memory that plain loops can reach."""
    accesses = list(zip(op.operands, op.maps, strict=True))
    return any(
        root_of(value) is root_of(output) and (value, map) != (output, written)
        for output, written in accesses[len(op.ins) :]
        if not _is_on_device(root_of(output))
        for value, map in accesses
    )


def _can_be_tiled(op: linalg.StructuredOp) -> bool:
    if op.is_on_tensors or op.enclosing(func.Func) is None:
        return False
    if any(isinstance(outer, air.Hierarchy | gpu.Launch | gpu.Module) for outer in op.ancestors()):
        return False
    parallel = {loop for loop, kind in enumerate(op.iterators) if kind == "parallel"}
    written = [map.positions for map in op.maps[len(op.ins) :]]
    return (
        bool(written)
        and all(each is not None and sorted(each) == sorted(parallel) for each in written)
        and not any(map.num_symbols for map in op.maps)
        and all(map(is_effect_free, op.payload))
        and all(getattr(each.type, "strided", True) for each in op.operands)
        and not any(air.memory_space(each.type) for each in op.operands)
        and not _may_race(op)
    )


def _may_move(buffer: Value, uses: dict[str, list[Operation]]) -> bool:
    """Whether whoever supplies the buffer could supply the device's memory."""
    if isinstance(buffer, memref.Alloc):
        return True
    function = buffer.block.parent_op if buffer.block and buffer.block.is_entry else None
    return (
        isinstance(buffer, BlockArgument)
        and isinstance(function, func.Func)
        and all(
            isinstance(call, func.Call)
            and _is_on_device(root_of(call.arguments[buffer.number]))
            and starts_aligned(call.arguments[buffer.number])
            for call in uses.get(function.sym_name, ())
        )
    )


def _host_touches(buffer: Value, chosen: set[Operation]) -> bool:
    for view in views_of(buffer):
        for user in view.users:
            is_view = bool(user.results) and viewed(user.results[0]) is view
            in_kernel = isinstance(user, air.Launch | gpu.LaunchFunc) or user.enclosing(gpu.Launch)
            is_harmless = isinstance(user, memref.Dim) or (
                isinstance(user, memref.Dealloc) and view is buffer and buffer.op is not None
            )
            if not (user in chosen or is_view or in_kernel or is_harmless):
                return True
    return False


def _is_large_product(op: linalg.StructuredOp) -> bool:
    """Whether plain loops may take longer than compiling a kernel, and copying its operands."""
    return (
        (len(op.ins), op.iterators.count("reduction")) == (2, 1)
        and len(op.iterators) > 2
        and prod([_LARGE if size is None else size for size in op.loop_sizes]) >= _LARGE
        and op.enclosing(LoopOp) is None
    )


def large_products(root: Operation) -> set[Operation]:
    return {
        op for op in root.walk(linalg.StructuredOp) if _is_large_product(op) and _can_be_tiled(op)
    }


def move_to_device(root: Operation) -> set[Operation]:
    """The ops to tile. Temporaries that only they use become `gpu.alloc`s."""
    candidates = list(filter(_can_be_tiled, root.walk(linalg.StructuredOp)))
    chosen: set[Operation] = set(candidates)
    uses: dict[str, list[Operation]] = {}
    for op in [root, *root.ancestors()][-1].walk() if chosen else ():
        for reference in referenced_symbols(op):
            uses.setdefault(reference.leaf, []).append(op)
    pending = list({buffer for op in chosen for buffer in _buffers(op)})
    while pending:
        buffer = pending.pop()
        if _is_on_device(buffer) or (_may_move(buffer, uses) and not _host_touches(buffer, chosen)):
            continue
        for user in {user for view in views_of(buffer) for user in view.users} & chosen:
            chosen.remove(user)
            pending += _buffers(user)
    for buffer in {buffer for op in chosen for buffer in _buffers(op)}:
        if isinstance(buffer, memref.Alloc):
            _allocate_on_device(buffer)
    for op in candidates:
        if op not in chosen and (_is_large_product(op) or any(map(_is_on_device, _buffers(op)))):
            if _work_on_copies(op):
                chosen.add(op)
    return chosen


def _work_on_copies(op: linalg.StructuredOp) -> bool:
    """Give the op the device's copies of its operands, if they are contiguous."""
    types = {
        each: each.type
        for each in op.operands
        if isinstance(each.type, MemRefType) and not _is_on_device(root_of(each))
    }
    if any(type.layout is not None for type in types.values()):
        return False
    copies: dict[Value, Value] = {}
    for buffer, type in types.items():
        with before(op):
            sizes = [memref.Dim(buffer, n) for n, size in enumerate(type.shape) if size is None]
            copies[buffer] = copy = gpu.Alloc(sizes, result_types=[type]).memref
            gpu.Memcpy(copy, buffer)
        with after(op):
            if buffer in op.outs:
                gpu.Memcpy(buffer, copy)
            gpu.Dealloc(copy)
    op.operands = [copies.get(each, each) for each in op.operands]
    return True


def _allocate_on_device(op: memref.Alloc) -> None:
    for user in op.users:
        if isinstance(user, memref.Dealloc):
            with before(user):
                gpu.Dealloc(op)
            user.erase()
    with before(op):
        op.replace_with(gpu.Alloc(op.dynamic_sizes, op.symbols, result_types=[op.type]).results)
