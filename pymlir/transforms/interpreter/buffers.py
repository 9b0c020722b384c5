"""The transforms that give tensors destinations, and move buffers and their accesses."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import gpu, memref, scf, tensor
from pymlir.dialects.memref.base import ranked
from pymlir.ir import UNIT, Operation, before
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.transforms.bufferization.placement import hoist_from_loops
from pymlir.transforms.core.loop_invariant_code_motion import hoist_invariants
from pymlir.transforms.gpu import map_forall
from pymlir.transforms.interpreter.state import (
    Outcome,
    Silenceable,
    State,
    applies_to,
    built_by,
    for_each,
    require,
)
from pymlir.transforms.memref.multibuffering import multibuffer
from pymlir.transforms.scf.subset_hoisting import hoist_subsets, hoist_transfers
from pymlir.transforms.tensor import destinations
from pymlir.transforms.tensor.loop_independence import make_loop_independent


@applies_to("structured.rewrite_in_destination_passing_style")
def pass_destination(op: Any, state: State) -> Outcome:
    kinds = tensor.FromElements | tensor.Generate | tensor.Pad
    return for_each(op, state, kinds, lambda each: [[destinations.pass_destination(each).op]])


@applies_to("structured.bufferize_to_allocation")
def bufferize_to_allocation(op: Any, state: State) -> Outcome:
    if op.memcpy_op not in destinations.COPIES:
        raise op.error(f"takes as its memcpy_op one of {', '.join(destinations.COPIES)}")
    options = {"on_stack": op.alloc_op == "memref.alloca", "frees": op.emit_dealloc}
    options["copy"] = destinations.COPIES[op.memcpy_op]

    def one(target: Operation) -> Outcome:
        with built_by(target) as built:
            buffer = destinations.allocate_destination(target, op.memory_space, **options)
        return [[buffer], built]

    return for_each(op, state, Operation, one)


@applies_to("tensor.make_loop_independent")
def loop_independent(op: Any, state: State) -> Outcome:
    kinds = tensor.Empty | tensor.Pad
    return for_each(op, state, kinds, lambda each: [[make_loop_independent(each, op.num_loops)]])


@applies_to("memref.multibuffer")
def multibuffer_allocation(op: Any, state: State) -> Outcome:
    def one(buffer: memref.Alloc) -> Outcome:
        users = [each for each in buffer.users if not isinstance(each, memref.Dealloc)]
        if not all(any(e.name.endswith(".for") for e in each.ancestors()) for each in users):
            return [[]]
        if (copies := multibuffer(buffer, op.factor, op.skip_analysis)) is None:
            raise Silenceable("failed to multibuffer: each iteration must first copy into it")
        return [[copies]]

    return for_each(op, state, memref.Alloc, one)


@applies_to("memref.alloca_to_global")
def alloca_to_global(op: Any, state: State) -> Outcome:
    def one(buffer: memref.Alloca) -> Outcome:
        if buffer.operands or (table := nearest_symbol_table(buffer)) is None:
            raise Silenceable("expected a buffer of static shape, in a module")
        with before(buffer):
            variable = memref.Global(
                "alloca", ranked(buffer), UNIT, sym_visibility="private"
            ).detach()
            address = memref.GetGlobal(state.symbols.insert(table, variable), type=buffer.type)
        buffer.replace_with(address)
        return [[address], [variable]]

    return for_each(op, state, memref.Alloca, one)


@applies_to("bufferization.buffer_loop_hoisting")
def hoist_buffers(op: Any, state: State) -> Outcome:
    return for_each(op, state, Operation, hoist_from_loops)


@applies_to("structured.hoist_redundant_vector_transfers")
def hoist_vector_transfers(op: Any, state: State) -> Outcome:
    for target in (targets := state[op.target]):
        for loop in target.walk(scf.For, post_order=True):
            hoist_invariants(loop)
            hoist_transfers(loop)
    return [targets]


@applies_to("loop.hoist_loop_invariant_subsets")
def hoist_invariant_subsets(op: Any, state: State) -> Outcome:
    for loop in [require(each, scf.For) for each in state[op.target]]:
        state.replace(loop, hoist_subsets(loop))
    return None


@applies_to("gpu.map_forall_to_blocks")
def map_to_blocks(op: Any, state: State) -> Outcome:
    kind = Operation if op.generate_gpu_launch else gpu.Launch
    return for_each(op, state, kind, lambda each: [[map_forall.map_to_blocks(each, op.grid_dims)]])


@applies_to("gpu.map_nested_forall_to_threads")
def map_to_threads(op: Any, state: State) -> Outcome:
    def one(launch: gpu.Launch) -> Outcome:
        map_forall.map_to_threads(launch, op.block_dims, op.sync_after_distribute)
        return [[launch]]

    return for_each(op, state, gpu.Launch, one)
