"""The transforms that pack operands, and that spell linalg ops as others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects import linalg, scf
from pymlir.dialects._structured import inline_body
from pymlir.ir import Operation, at_end, before, insert
from pymlir.rewrite import run_passes
from pymlir.transforms.interpreter.state import (
    Outcome,
    Silenceable,
    State,
    applies_to,
    built_by,
    for_each,
)
from pymlir.transforms.linalg import lower_relayout, packing
from pymlir.transforms.linalg.rewrites import transpose_filter
from pymlir.transforms.linalg.specialize import specialize
from pymlir.transforms.linalg.tile_reduction import split_reduction
from pymlir.transforms.tensor import composites

_Structured = linalg.StructuredOp


@applies_to("structured.pack")
def pack(op: Any, state: State) -> Outcome:
    sizes = state.sizes(op.sizes, op.static_packed_sizes)
    return for_each(op, state, _Structured, lambda each: [[packing.pack(each, sizes)]])


@applies_to("structured.pack_greedily")
def pack_greedily(op: Any, state: State) -> Outcome:
    sizes = state.sizes(op.sizes, op.static_matmul_packed_sizes)
    settings = sizes, op.matmul_inner_dims_order, op.matmul_padded_sizes_next_multiple_of

    def one(target: linalg.StructuredOp) -> Outcome:
        has_matmul = len(target.operands) == 3 and all(packing.contraction_loops(target)[1:])
        return [[packing.pack_matmul(target, *settings) if has_matmul else target]]

    return for_each(op, state, _Structured, one)


@applies_to("structured.pack_transpose")
def pack_transpose(op: Any, state: State) -> Outcome:
    target = state.one(op.target, linalg.Pack | linalg.Unpack)
    compute: linalg.Generic = state.one(op.compute, linalg.Generic)
    count = len(compute.ins)
    if isinstance(target, linalg.Unpack) and target.source.op is compute:
        number = count + target.source.number
    elif target.results and target.results[0] in compute.operands:
        number = compute.operands.index(target.results[0])
    else:
        raise Silenceable("expected a pack that the op uses, or an unpack of its result")
    packing.transpose_pack(compute, number, op.outer_perm, op.inner_perm)
    unpacks = compute.results[number - count].users if number >= count else []
    return [[compute], [compute.operands[number].op], unpacks]


def _each(ops: Sequence[Operation | None]) -> Outcome:
    return [[each] if each else [] for each in ops]


@applies_to("structured.lower_pack")
def lower_pack(op: Any, state: State) -> Outcome:
    return for_each(op, state, linalg.Pack, lambda each: _each(lower_relayout.lower_pack(each)))


@applies_to("structured.lower_unpack")
def lower_unpack(op: Any, state: State) -> Outcome:
    return for_each(op, state, linalg.Unpack, lambda each: _each(lower_relayout.lower_unpack(each)))


@applies_to("structured.split_reduction")
def split(op: Any, state: State) -> Outcome:
    settings = op.split_factor, op.insert_split_dimension, op.inner_parallel
    return for_each(op, state, _Structured, lambda each: _each(split_reduction(each, *settings)))


@applies_to("structured.decompose_interface", "structured.decompose_winograd_op")
def decompose(op: Any, state: State) -> Outcome:
    def one(target: Operation) -> Outcome:
        with built_by(target) as built:
            if not composites.decompose(target):
                raise Silenceable(f"does not apply to '{target.name}'")
        return [[each for each in built if isinstance(each, _Structured)]]

    return for_each(op, state, Operation, one)


@applies_to("structured.convert_to_loops")
def convert_to_loops(op: Any, state: State) -> Outcome:
    def one(target: linalg.StructuredOp) -> Outcome:
        if target.is_on_tensors:
            raise Silenceable("expected an op on memrefs")
        with before(target):
            scope = scf.ExecuteRegion(result_types=())
        with at_end(scope.regions[0].add_block(), target.site):
            target.move_before(scf.Yield())
        run_passes(scope, "convert-linalg-to-loops")
        loops = list(scope.walk(scf.For))
        scope.replace_with(inline_body(scope.regions[0], scope))
        return [loops]

    return for_each(op, state, _Structured, one)


@applies_to("structured.specialize")
def specialize_generic(op: Any, state: State) -> Outcome:
    def one(target: linalg.StructuredOp) -> Outcome:
        if (named := specialize(target) if isinstance(target, linalg.Generic) else target) is None:
            raise Silenceable("no named op does the same")
        return [[named]]

    return for_each(op, state, _Structured, one)


@applies_to("structured.transpose_conv2d")
def transpose_conv2d(op: Any, state: State) -> Outcome:
    return for_each(op, state, _Structured, lambda each: [[transpose_filter(each)]])


@applies_to("structured.replace")
def replace(op: Any, state: State) -> Outcome:
    def one(target: Operation) -> Outcome:
        (model, *more) = op.body.entry.ops or [op]
        if more or model.operands or list(model.result_types) != list(target.result_types):
            raise Silenceable("expected one op without operands, whose results match the target's")
        with before(target):
            target.replace_with((copy := insert(model.clone())).results)
        return [[copy]]

    return for_each(op, state, Operation, lambda each: [[]] if op.contains(each) else one(each))
