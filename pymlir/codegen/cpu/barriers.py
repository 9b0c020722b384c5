"""Barriers, by making each gang a coroutine that the group resumes in rounds."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.sizes import buffer_bytes
from pymlir.codegen.cpu.building import element_pointer
from pymlir.codegen.cpu.group import Group
from pymlir.conversion import convert_scf_to_cf
from pymlir.dialects import arith, cf, func, gpu, llvm, memref, scf
from pymlir.ir import (
    UNIT,
    Block,
    FunctionType,
    MemRefType,
    Operation,
    Region,
    Site,
    Value,
    after,
    at_end,
    at_start,
    before,
    detached,
    i8,
    i32,
    i64,
)
from pymlir.ir.dominance import DominatorTree
from pymlir.rewrite import convert
from pymlir.transforms import indices as ix

_WAVE_ONLY = "cpu.wave_only"


def wave_barrier() -> None:
    """Build a barrier for the work-items of a wave that reach it."""
    gpu.Barrier(attributes={_WAVE_ONLY: UNIT})


def split_at_barriers(group: Group, private: Sequence[Operation], check: bool) -> None:
    """A gang's state is 0 at the start, then the number of the barrier at which it waits.

    Wave barriers have the low numbers, and the lowest goes first, so that lanes which took
    different paths meet again. The group's barriers open when nothing else can run.
    """
    barriers = sorted(group.item.walk(gpu.Barrier), key=lambda op: _WAVE_ONLY not in op.attributes)
    wave_barriers = sum(_WAVE_ONLY in op.attributes for op in barriers)
    sites = [op.site for op in barriers]
    finished = len(barriers) + 1
    with before(group.item):
        gang = group.linear_id()
        gang = arith.DivUI(gang, ix.value(group.lanes)) if group.lanes > 1 else gang
    for buffer in private:
        _give_to_each_gang(group, buffer, gang)
    group.hoist_invariants()
    _remove_structure(group.item)
    for barrier in barriers:
        if barrier.parent_op is not group.item:
            raise barrier.error("cannot stand inside this op on the CPU")
    states = group.array(group.gangs, i32)
    bounds = [group.allocate(MemRefType([], i32)) for _ in range(2)]
    with group.prologue(), scf.loop(0, group.gangs) as each:
        memref.Store(ix.value(0, i32), states, [each])

    def suspend(state: Value) -> None:
        memref.Store(state, states, [gang])
        for bound, pick in zip(bounds, (arith.MinUI, arith.MaxUI), strict=True):
            memref.Store(pick(memref.Load(bound), state), bound)
        scf.Yield()

    for block in group.body.blocks:
        if isinstance(end := block.terminator, scf.Yield):
            with before(end):
                suspend(ix.value(finished, i32))
            end.erase()
    resumes = [group.body.entry]
    for number, barrier in enumerate(barriers, 1):
        assert barrier.block is not None
        resumes.append(barrier.block.split_before(barrier.next_op))
        with before(barrier):
            suspend(ix.value(number, i32))
        barrier.erase()
    last_open = _run_in_rounds(group, bounds, wave_barriers, sites if check else None, finished)
    dispatch, idle = Block(), group.body.add_block()
    group.body.insert(dispatch, before=group.body.entry)
    with at_end(dispatch):
        case: Value = memref.Load(states, [gang])
        state = case
        if wave_barriers:
            case = arith.Select(arith.CmpI("ule", state, last_open), state, ix.value(finished, i32))
        cf.Switch.of(case, (idle, ()), [(n, (each, ())) for n, each in enumerate(resumes)])
    with at_end(idle):
        suspend(state)
    _keep_live_values(group, gang)


def _remove_structure(item: Operation) -> None:
    with detached():
        holder = func.Func("item", FunctionType((), ()))
    holder.body.take_blocks(item.regions[0])
    convert(holder, convert_scf_to_cf.patterns())
    item.regions[0].take_blocks(holder.body)


def _give_to_each_gang(group: Group, buffer: Operation, gang: Value) -> None:
    type = buffer.results[0].type
    if isinstance(buffer, llvm.Alloca):
        with group.prologue():
            count = ix.as_index(buffer.size)
            total = arith.IndexCast(ix.value(ix.multiply(count, group.gangs)), type=i64)
            frames: Value = llvm.Alloca(total, buffer.elem_type, buffer.alignment, type=type)
        with before(group.item):
            start = arith.IndexCast(ix.value(ix.multiply(count, gang)), type=i64)
            buffer.replace_with(element_pointer(frames, start, buffer.elem_type))
        return
    if not isinstance(type, MemRefType) or type.layout is not None:
        raise buffer.error("must make a memref with the identity layout in a kernel with barriers")
    size = buffer_bytes(type)
    with group.prologue():
        frames = group.array(ix.multiply(group.gangs, size), i8)
    with before(group.item):
        buffer.replace_with(memref.View(frames, ix.value(ix.multiply(gang, size)), [], type=type))


def _run_in_rounds(
    group: Group,
    bounds: Sequence[Value],
    wave_barriers: int,
    sites: Sequence[Site] | None,
    finished: int,
) -> Value:
    """Repeat the loops until every gang has finished. Gives the highest state that may go on."""
    loops = group.loops
    rounds = Region()
    with at_end(rounds.add_block([i32])):
        for bound, start in zip(bounds, (finished, 0), strict=True):
            memref.Store(ix.value(start, i32), bound)
        with group.prologue():
            start_state = ix.value(0, i32)
            group.loops = scf.While([start_state], result_types=[i32], regions=(rounds, Region()))
        rounds.entry.insert(loops)
        lowest, highest = (memref.Load(bound) for bound in bounds)
        for number, site in list(enumerate(sites or (), 1))[wave_barriers:]:
            here = ix.value(number, i32)
            agreed = arith.OrI(arith.CmpI("ne", lowest, here), arith.CmpI("eq", highest, here))
            cf.Assert(agreed, "only some work-items of the group reach this barrier", site=site)
        in_wave = arith.CmpI("ule", lowest, ix.value(wave_barriers, i32))
        last_open = arith.Select(in_wave, lowest, ix.value(finished, i32))
        scf.Condition(arith.CmpI("ne", lowest, ix.value(finished, i32)), [last_open])
    with at_end(again := group.loops.regions[1].add_block([i32])):
        scf.Yield(again.arguments)
    return rounds.arguments[0]


def _keep_live_values(group: Group, gang: Value) -> None:
    """A value that no longer dominates a use lives across a barrier, and so goes to memory."""
    tree = DominatorTree(group.body)
    for block in group.body.blocks:
        for value in [*block.arguments, *[result for op in block for result in op.results]]:
            stranded: dict[Block, set[Operation]] = {}
            for user in value.users:
                holder: Operation | None = user
                while holder is not None and holder.parent_region is not group.body:
                    holder = holder.parent_op
                assert holder is not None and holder.block is not None
                if not tree.dominates(block, holder.block):
                    stranded.setdefault(holder.block, set()).add(user)
            if not stranded:
                continue
            slots = group.array(group.gangs, value.type)
            for home, users in stranded.items():
                with at_start(home):
                    value.replace_all_uses_with(
                        memref.Load(slots, [gang]), where=users.__contains__
                    )
            with at_start(block) if value.op is None else after(value.op):
                memref.Store(value, slots, [gang])
