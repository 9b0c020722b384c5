"""AIR as tasks of the async dialect, which is how channels run on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from pymlir.conversion.air_to_async.claims import claim_queues
from pymlir.conversion.air_to_async.lifetimes import free_once
from pymlir.conversion.air_to_async.privates import replicate_private_buffers
from pymlir.conversion.air_to_async.transfers import Outliner, lower_channel
from pymlir.conversion.air_to_async.values import await_late
from pymlir.conversion.air_to_rocdl import AirToRocdl
from pymlir.conversion.air_to_rocdl.gathering import outermost_launch
from pymlir.conversion.air_to_rocdl.rings import UNPROVEN
from pymlir.dialects import affine, air, async_, func, scf
from pymlir.ir import (
    UNIT,
    AffineMap,
    Block,
    MLIRError,
    Operation,
    StringAttr,
    Type,
    Value,
    after,
    at_end,
    at_start,
    before,
    index,
)
from pymlir.ods import LoopOp, is_effect_free
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix
from pymlir.transforms.air import structure
from pymlir.transforms.air.dependency import unblock_early_gets
from pymlir.transforms.air.tokens import token_of
from pymlir.transforms.air.traffic import check_balance, wrap_broadcast_indices
from pymlir.transforms.air.windows import check_transfer
from pymlir.transforms.core.inlining import move_here

__all__ = ["AirToAsync"]

_Bounds = Sequence[tuple[ix.Index, ix.Index, ix.Index]]


class AirToAsync(Pass, name="air-to-async"):
    """Run each PE, and each asynchronous op, as a task. A PE is one thread, with no lanes."""

    parallel_launches: bool = option(default=False, help="Deal instances among the cores.")

    def run(self, root: Operation) -> None:
        structure.refuse_unrunnable(root)
        unblock_early_gets(root)
        if (op := _first_gpu_op(root)) is not None:
            raise op.error("needs a work-group, which only air-to-rocdl gives")
        for level in root.walk(air.Hierarchy):
            if level.enclosing(air.Hierarchy) is None:
                structure.run_passes_for(level, affine="lower-affine")
        structure.open_hierarchy(root)
        wrap_broadcast_indices(root)
        for transfer in root.walk(air.Transfer):
            check_transfer(transfer)
        dealt = set(
            filter(_is_self_contained, root.walk(air.Launch) if self.parallel_launches else ())
        )
        replicate_private_buffers(root)
        for level in root.walk(air.Hierarchy):
            for constant in [op for op in level.body.entry if op.is_constant]:
                constant.move_before(level)
            _await_loose_tokens(level.body.entry)
        free_once(root)
        for op in root.walk():
            for value in structure.values_defined_by(op):
                value.type = _converted(value.type)
            if isinstance(op, func.Func):
                inputs, outputs = (map(_converted, t) for t in (op.input_types, op.output_types))
                op.set_signature(list(inputs), list(outputs))
                op.set_attribute("llvm.emit_c_interface", None if op.is_external else UNIT)
        outliner, waits = Outliner(root), []
        can_block = {op for end in root.walk(air.ChannelEnd) for op in end.ancestors()}
        for op in root.walk(post_order=True):
            with before(op):
                if isinstance(op, air.Execute):
                    waits += _lower_execute(op)
                elif isinstance(op, air.Launch) and op in dealt:
                    _lower_level(op, partial(_deal_instances, op, outliner))
                else:
                    _lower(op, outliner, op in can_block)
        for wait in waits if can_block else ():
            await_late(wait)
        claim_queues(root, outliner.symbols, outliner.ends)
        for channel in root.walk(air.Channel):
            lower_channel(channel)


class AirChannelsToAsync(Pass, name="air-channels-to-async"):
    """As air-to-async, for channels that kernels cannot run, or would run on one core."""

    def run(self, root: Operation) -> None:
        if any(root.walk(air.ChannelEnd)) and _first_gpu_op(root) is None:
            structure.refuse_unrunnable(root)
            structure.inline_device_calls(root)
            unblock_early_gets(root)
            if _first_gpu_op(root) is None and not _suits_kernels(root):
                structure.open_hierarchy(root)
                wrap_broadcast_indices(root)
                check_balance(root)
                AirToAsync(parallel_launches=True).run(root)


def _suits_kernels(root: Operation) -> bool:
    """Whether kernels are sure to pair the puts and gets, and tasks would be no faster."""
    launches = {outermost_launch(end) for end in root.walk(air.ChannelEnd)}
    is_wide = all(op and any(ix.literal(size) != 1 for size in op.sizes) for op in launches)
    herds = list(root.walk(air.Herd))
    is_serial = not any(op.results or any(ix.literal(n) != 1 for n in op.sizes) for op in herds)
    # A task costs far more than the load or the store to which air-dependency gives a token.
    is_fine = any(
        token_of(op) and op.enclosing(LoopOp) for herd in herds for op in herd.body.walk()
    )
    if None in launches or not (is_wide or is_serial or is_fine):
        return False
    trial = root.clone()
    try:
        AirToRocdl().run(trial)
    except MLIRError:
        return False
    return not any(UNPROVEN in op.attributes for op in trial.walk())


def _first_gpu_op(root: Operation) -> Operation | None:
    ops = (op for op in root.walk() if op.dialect_name == "gpu")
    return next((op for op in ops if op.enclosing(air.Hierarchy)), None)


def _converted(type: Type) -> Type:
    if air.memory_space(type) in (air.SHARED, air.PRIVATE):
        plain: Type = type.with_(memory_space=None)
        return plain
    return async_.token if type is air.token else type


def _await_loose_tokens(body: Block) -> None:
    """A level is complete only when all that it started is, awaited or not."""
    level = body.parent_op
    ops = [op for top in body for op in top.walk() if op.enclosing(air.Hierarchy) is level]
    tokens = [each for op in ops for each in op.results if each.type is air.token]
    # A token that is only passed on, or awaited in a branch, may yet be dropped.
    waiters = air.AsyncOp | air.Execute
    loose = [
        each
        for each in tokens
        if not any(isinstance(user, waiters) and user.block is each.block for user in each.users)
    ]
    if loose and level is not None:
        with at_start(body, level.site):
            group = async_.CreateGroup(ix.value(len(loose)))
        for token in loose:
            assert token.op is not None
            with after(token.op):
                async_.AddToGroup(token, group)
        with before(body.terminator):
            async_.AwaitAll(group)


def _task(
    dependencies: Sequence[Value], body: Callable[[], Sequence[Value]], types: Sequence[Type] = ()
) -> async_.Execute:
    task = async_.Execute(dependencies, result_types=[async_.token, *map(async_.ValueType, types)])
    with at_end(task.body.add_block()):
        async_.Yield(body())
    return task


def _finish(op: air.AsyncOp, dependencies: Sequence[Value], work: Callable[[], object]) -> None:
    """Replace `op` by `work`, as a task if the op has a token."""

    def body() -> list[Value]:
        work()
        return []

    if op.results:
        op.replace_with(_task(dependencies, body).done)
        return
    for token in dependencies:
        async_.Await(token)
    work()
    op.erase()


def _lower(op: Operation, outliner: Outliner, can_block: bool) -> None:
    if isinstance(op, air.WaitAll):
        _finish(op, op.dependencies, lambda: None)
    elif isinstance(op, air.Transfer):
        _finish(op, op.dependencies, outliner.prepare(op))
    elif isinstance(op, air.Launch):
        # One at a time, so that instances which use the same channels do not mix their data.
        _lower_level(op, partial(_run_in_turn, op))
    elif isinstance(op, air.Hierarchy):
        _lower_level(op, partial(_spawn_each, op, structure.loop_bounds(op)))
    elif isinstance(op, scf.Parallel) and op.results:
        structure.run_in_order(op)
    elif isinstance(op, scf.Parallel) and (can_block or op.enclosing(air.Hierarchy)):
        _spawn_each(op, list(zip(op.lower_bounds, op.upper_bounds, op.steps, strict=True)))
        op.erase()


def _lower_execute(op: air.Execute) -> list[async_.Await]:
    """Gives the awaits of its values, unless they are sure not to depend on another task."""
    # Allocations and arithmetic need not wait for the op's dependencies, though its token does.
    is_free = all(each.name == "memref.alloc" or is_effect_free(each) for each in op.body.entry)
    is_eager = is_free and bool(op.outputs) and bool(op.dependencies)
    is_prompt = is_free and all(v.op and v.op.is_constant for v in op.body.captured_values())
    types = op.result_types[1:]
    task = _task(() if is_eager else op.dependencies, lambda: move_here(op.body.entry), types)
    waits = [async_.Await(each) for each in task.outputs]
    done = _task(op.dependencies, list).done if is_eager else task.done
    op.replace_with([done, *[each.results[0] for each in waits]])
    return [] if is_prompt else waits


def _is_self_contained(launch: air.Launch) -> bool:
    """Whether its instances share no channel, and no buffer of space 1 or 2, with other ops."""
    function = launch.enclosing(func.Func) or launch
    own = {end.chan_name for end in launch.walk(air.ChannelEnd)}
    ends = [end for end in function.walk(air.ChannelEnd) if end.chan_name in own]
    shares_buffer = any(map(structure.is_local, launch.body.captured_values()))
    is_alone = all(ix.literal(size) == 1 for size in launch.sizes)
    return all(map(launch.contains, ends)) and not (shares_buffer or is_alone)


def _run_in_turn(launch: air.Launch) -> None:
    structure.loop_nest(
        structure.loop_bounds(launch), (), lambda at, _: move_here(launch.body.entry, at)
    )


def _deal_instances(launch: air.Launch, outliner: Outliner) -> None:
    """A task for each core, with queues of its own, runs every so-manyth instance."""
    sizes = [ix.trip_count(*each) for each in structure.loop_bounds(launch)]
    count, cores = ix.product(sizes), async_.RuntimeNumWorkerThreads()

    def work(first: Value) -> list[Value]:
        structure.call_runtime(outliner.module, outliner.symbols, "own_queues", [])
        with scf.loop(first, count, cores) as number:
            move_here(launch.body.entry, ix.digits(number, sizes[::-1])[::-1])
        return []

    group = async_.CreateGroup(cores)
    with scf.loop(0, cores) as core:
        async_.AddToGroup(_task((), partial(work, core)).done, group)
    async_.AwaitAll(group)


def _lower_level(level: air.Hierarchy, instances: Callable[[], object]) -> None:
    def run() -> list[Value]:
        instances()
        return []

    done = _task(level.dependencies, run).done
    if not level.results:
        async_.Await(done)
    level.replace_with([done] * len(level.results))


def _spawn_each(op: Operation, bounds: _Bounds) -> None:
    """Run the body as a task at each point, and wait for all."""
    counts = [ix.trip_count(*each) for each in bounds]
    group = async_.CreateGroup(ix.value(ix.product(counts)))

    def spawn(point: list[Value], _: Sequence[Value] = ()) -> list[Value]:
        task = _task((), lambda: move_here(op.regions[0].entry, point))
        async_.AddToGroup(task.done, group)
        return []

    if isinstance(op, air.Herd) and (sizes := ix.integers(counts)):
        _affine_nest(sizes, spawn)
    else:
        structure.loop_nest(bounds, (), spawn)
    async_.AwaitAll(group)


def _affine_nest(sizes: Sequence[int], body: Callable[[list[Value]], object]) -> None:
    point: list[Value] = []
    with ExitStack() as nest:
        for size in sizes:
            marks = {"air.herd": StringAttr("inner" if point else "outer")}
            loop = affine.For(
                AffineMap.constant(0), [], AffineMap.constant(size), [], 1, attributes=marks
            )
            with at_end(loop.body.add_block([index])):
                end = affine.Yield()
            nest.enter_context(before(end))
            point.append(loop.induction_variable)
        body(point)
