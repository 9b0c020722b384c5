"""Taking AIR's nesting apart: the first steps of each lowering."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pymlir.dialects import air, arith, func, scf
from pymlir.ir import (
    FunctionType,
    InsertionPoint,
    Operation,
    Symbols,
    Type,
    Value,
    at_end,
    before,
    detached,
    i64,
    index,
)
from pymlir.ir.builder import current_point
from pymlir.rewrite import run_passes
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import inline_calls, move_here


def refuse_unrunnable(root: Operation) -> None:
    for op in root.walk():
        if isinstance(op, air.Rank | air.UniverseAlloc):
            raise op.error("must be lowered first, by air-rank-to-mgpu or air-rank-to-launch")
        if isinstance(op, air.Translate):
            raise op.error("must be lowered first, by air-translate-to-llvm")
        if isinstance(op, air.DmaMemcpyNd) and op.crosses_ranks:
            raise op.error("crosses ranks, and must be lowered first, by air-rank-to-mpi")
        if isinstance(op, air.Custom):
            raise op.error("stands for an NPU op that has no code, and NPUs are not supported")


def open_hierarchy(root: Operation) -> None:
    """Let each body use the values around it, and not its arguments. This breaks isolation."""
    for op in root.walk(air.Hierarchy):
        inner, outer = [*op.inner_sizes, *op.inner_arguments], [*op.sizes, *op.arguments]
        for argument, value in zip(inner, outer, strict=True):
            argument.replace_all_uses_with(value)
        op.body.entry.erase_arguments([each.number for each in op.inner_arguments])
        op.arguments = ()


def loop_nest(
    bounds: Sequence[tuple[ix.Index, ix.Index, ix.Index]],
    inits: Sequence[Value],
    body: Callable[[list[Value], Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """One `scf.for` for each (lower, upper, step), around `body(point, carried)`."""
    outer = current_point.get()
    assert outer is not None
    loops: list[scf.For] = []
    with InsertionPoint(outer.block, outer.anchor) as point:
        for bound in bounds:
            lower, upper, step = map(ix.value, bound)
            loops.append(scf.For(lower, upper, step, inits))
            point.block = loops[-1].body.add_block([lower.type, *loops[-1].result_types])
            point.anchor, inits = None, loops[-1].carried
        results = body([loop.induction_variable for loop in loops], inits)
    for loop in reversed(loops):
        with at_end(loop.body.entry):
            scf.Yield(results)
        results = loop.results
    return results


def loop_bounds(op: Any) -> list[tuple[ix.Index, ix.Index, ix.Index]]:
    """(lower, upper, step) for each dimension of a parallel loop or a level of the hierarchy."""
    if isinstance(op, air.Hierarchy):
        return [(0, ix.literal(size), 1) for size in op.sizes]
    bounds = zip(op.lower_bounds, op.upper_bounds, op.steps, strict=True)
    return [(ix.literal(a), ix.literal(b), ix.literal(c)) for a, b, c in bounds]


def run_in_order(op: air.Hierarchy | scf.Parallel | scf.Forall) -> None:
    """Replace `op` by sequential loops. A token that it gives must be unused."""
    if isinstance(op, scf.Forall) and op.results:
        raise op.error("on tensors cannot be lowered: bufferize it first")
    block, inits = op.body.entry, op.inits if isinstance(op, scf.Parallel) else ()

    def body(point: list[Value], carried: Sequence[Value]) -> list[Value]:
        parts = zip(carried, move_here(block, point), block.terminator.regions, strict=False)
        return [move_here(region.entry, [total, part])[0] for total, part, region in parts]

    with before(op):
        results = loop_nest(loop_bounds(op), inits, body)
    if isinstance(op, scf.Parallel):
        op.replace_with(results)
    else:
        op.erase()


def values_defined_by(op: Operation) -> list[Value]:
    """Its results, and the arguments of its blocks."""
    return [*op.results, *[a for each in op.regions for b in each.blocks for a in b.arguments]]


def call_runtime(
    module: Operation,
    symbols: Symbols,
    name: str,
    arguments: Sequence[ix.Index],
    results: Sequence[Type] = (),
) -> func.Call:
    """Call a function of `pymlir.runtime.air_tasks`, declaring it if need be."""
    values = [each if isinstance(each, Value) else arith.Constant(each, i64) for each in arguments]
    values = [arith.IndexCast(each, type=i64) if each.type is index else each for each in values]
    call = func.Call(f"pymlir_async_{name}", values, result_types=results)
    if call.callee not in symbols.table(module):
        with detached():
            type = FunctionType(call.operand_types, tuple(results))
            symbols.insert(module, func.Func(call.callee, type, "private"))
    return call


def run_passes_for(root: Operation, **passes: str) -> None:
    """Run each pass on `root` if the dialect that its keyword names occurs there."""
    for dialect, name in passes.items():
        if any(op.dialect_name == dialect for op in root.walk()):
            run_passes(root, name, verify_each=False)


def outermost_level(op: Operation) -> Operation:
    """The launch, segment or herd that will be the kernel of `op`; else `op` itself."""
    levels = [
        each for each in op.ancestors() if isinstance(each, air.Launch | air.Segment | air.Herd)
    ]
    return levels[-1] if levels else op


def is_local(value: Value) -> bool:
    """Whether it is a memref in a segment's or a PE's memory."""
    return air.memory_space(value.type) in (air.SHARED, air.PRIVATE)


def inline_device_calls(root: Operation) -> None:
    """Inline what a launch calls, and whatever else shares buffers or channels with its caller."""
    has_ends = {end.enclosing(func.Func) for end in root.walk(air.ChannelEnd)}

    def is_wanted(call: func.Call, callee: func.Func, can: bool) -> bool:
        needs_it = any(map(is_local, call.operands)) or callee in has_ends
        if not needs_it and call.enclosing(air.Hierarchy) is None:
            return False
        if callee.is_external and (needs_it or "link_with" in callee.attributes):
            raise call.error(f"@{call.callee} has no body: linked kernels need an NPU")
        if not (can := can and len(callee.body.blocks) == 1) and needs_it:
            raise call.error(f"cannot inline @{call.callee}: it is recursive or has branches")
        return can

    inlined = inline_calls(root.walk(func.Call), wanted=is_wanted)
    called = {call.callee for call in root.walk(func.Call)}
    for callee in [each for each in inlined if isinstance(each, func.Func)]:
        if callee.sym_name not in called and not _can_stand_alone(callee, callee in has_ends):
            callee.erase()


def _can_stand_alone(function: func.Func, has_ends: bool) -> bool:
    ops = list(function.walk())
    if any(isinstance(op, air.Launch) for op in ops) and not has_ends:
        return True
    return not (
        any(op.dialect_name == "gpu" for op in ops)
        or any(map(is_local, function.body.arguments))
        or len({type(op) for op in ops if isinstance(op, air.ChannelEnd)}) == 1
    )
