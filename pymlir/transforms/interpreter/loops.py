"""The transforms of loops and branches."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import func, scf
from pymlir.dialects._structured import inline_body
from pymlir.dialects.transform import loops
from pymlir.ir import (
    FunctionType,
    Operation,
    at_end,
    before,
    insert,
)
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.transforms.affine import loops as affine_loops
from pymlir.transforms.affine import unrolling as affine_unrolling
from pymlir.transforms.interpreter.state import (
    Outcome,
    Silenceable,
    State,
    applies,
    for_each,
)
from pymlir.transforms.loops import AnyFor, perfect_nest
from pymlir.transforms.scf import coalescing, forall, fusion, peeling, unrolling


@applies
def unroll(op: loops.Unroll | loops.UnrollAndJam, state: State) -> Outcome:
    def one(loop: Any) -> None:
        module: Any = unrolling if isinstance(loop, scf.For) else affine_unrolling
        function = module.unroll if isinstance(op, loops.Unroll) else module.unroll_and_jam
        if not function(loop, op.factor):
            raise Silenceable("failed to unroll: its bounds or its dependences do not allow it")

    return for_each(op, state, AnyFor, one)


@applies
def promote_if_one_iteration(op: loops.PromoteIfOneIteration, state: State) -> Outcome:
    def one(loop: Any) -> None:
        (unrolling if isinstance(loop, scf.For) else affine_loops).promote_single_iteration(loop)

    return for_each(op, state, AnyFor, one)


@applies
def peel(op: loops.Peel, state: State) -> Outcome:
    def one(loop: scf.For) -> Outcome:
        other = (peeling.peel_front if op.peel_front else peeling.peel)(loop)
        if other is None:
            raise Silenceable(
                f"failed to peel the {'first' if op.peel_front else 'last'} iteration"
            )
        return [[loop], [other]]

    return for_each(op, state, scf.For, one)


@applies
def coalesce(op: loops.Coalesce, state: State) -> Outcome:
    def one(loop: scf.For) -> Outcome:
        if not any(map(coalescing.coalesce, perfect_nest(loop))):
            raise Silenceable("failed to coalesce: the loop heads no perfect, rectangular nest")
        return [[loop]]

    return for_each(op, state, scf.For, one)


@applies
def outline(op: loops.Outline, state: State) -> Outcome:
    def one(target: Operation) -> Outcome:
        table = nearest_symbol_table(target.parent_op or target)
        if table is None or table is target or target.is_terminator:
            raise Silenceable("failed to outline")
        used = [each for inner in target.walk() for each in inner.operands]
        inputs = list(dict.fromkeys([each for each in used if not target.contains(each)]))
        types = tuple([each.type for each in inputs])
        function = func.Func(op.func_name, FunctionType(types, tuple(target.result_types)))
        with at_end(function.body.add_block(types), target.site):
            values = dict(zip(inputs, function.body.arguments, strict=True))
            func.Return(insert(target.clone(values)).results)
        holder = next(each for each in (target, *target.ancestors()) if each.parent_op is table)
        name = state.symbols.insert(table, function, holder)
        with before(target):
            call = func.Call(name, inputs, result_types=target.result_types)
        target.replace_with(call.results)
        return [[function], [call]]

    return for_each(op, state, Operation, one)


@applies
def fuse_sibling(op: loops.FuseSibling, state: State) -> Outcome:
    kinds = scf.For | scf.Forall | scf.Parallel
    if (fused := fusion.fuse(state.one(op.target, kinds), state.one(op.source, kinds))) is None:
        raise Silenceable("the loops must be independent siblings that have the same iterations")
    return [[fused]]


@applies
def forall_to_for(op: loops.ForallToFor, state: State) -> Outcome:
    return for_each(op, state, scf.Forall, lambda loop: [[n] for n in forall.to_for_loops(loop)])


@applies
def parallel_to_for(op: loops.ParallelToFor, state: State) -> Outcome:
    return for_each(op, state, scf.Parallel, lambda loop: [forall.to_for_loops(loop)[:1]])


@applies
def forall_to_parallel(op: loops.ForallToParallel, state: State) -> Outcome:
    return for_each(
        op, state, scf.Forall, lambda loop: [filter(None, [forall.forall_to_parallel(loop)])]
    )


@applies
def take_assumed_branch(op: loops.TakeAssumedBranch, state: State) -> Outcome:
    def one(branch: scf.If) -> None:
        region = branch.regions[op.take_else_branch]
        branch.replace_with(inline_body(region, branch) if region.blocks else [])

    return for_each(op, state, scf.If, one)
