"""The matchers: each gives what it captures, or fails silenceably."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from pymlir.dialects import linalg
from pymlir.dialects.linalg.base import element_of
from pymlir.dialects.transform import matchers
from pymlir.dialects.transform.base import AffineMapParamType, AnyValueType, Ops
from pymlir.ir import (
    DYNAMIC,
    IntegerAttr,
    bit_width,
    i64,
)
from pymlir.ods import Elementwise
from pymlir.transforms.interpreter.handles import entry_at, picked, producer_of
from pymlir.transforms.interpreter.state import (
    Outcome,
    Silenceable,
    State,
    applies,
    size_of,
)
from pymlir.transforms.linalg.combiners import combiners
from pymlir.transforms.linalg.packing import contraction_loops
from pymlir.transforms.linalg.vectorization import is_contraction


def _expect(holds: object, what: str) -> None:
    if not holds:
        raise Silenceable(f"expected {what}")


def _structured(op: Any, state: State) -> linalg.StructuredOp:
    found: linalg.StructuredOp = state.one(op.target, linalg.StructuredOp)
    return found


def _numbers(*lists: Iterable[int]) -> Outcome:
    return [[IntegerAttr(each, i64) for each in numbers] for numbers in lists]


@applies
def operation_name(op: matchers.OperationName, state: State) -> Outcome:
    _expect(state.one(op.target).name in op.op_names, f"one of {', '.join(op.op_names)}")
    return None


@applies
def operation_empty(op: matchers.OperationEmpty, state: State) -> Outcome:
    _expect(not state[op.target], "an empty handle")
    return None


@applies
def compare_params(op: matchers.CompareParams, state: State) -> Outcome:
    ours, theirs = [list(map(size_of, state[each])) for each in op.operands]
    holds = len(ours) == len(theirs) and all(map(getattr(operator, op.predicate), ours, theirs))
    _expect(holds, f"{ours} to be {op.predicate} {theirs}")
    return None


@applies
def match_structured(op: matchers.Structured, state: State) -> Outcome:
    try:
        return state.run(op.body.entry, [[_structured(op, state)]])
    except Silenceable:
        if op.on_failure != "suppress":
            raise
    # What comes from outside the body is still known.
    yielded = op.body.entry.terminator.operands
    outer = [op.target if each in op.body.arguments else each for each in yielded]
    return [[] if op.contains(each) else state[each] for each in outer]


@applies
def body(op: matchers.Body, state: State) -> Outcome:
    found = _structured(op, state)
    if op.reduction_position is not None:
        _expect(entry_at(combiners(found), op.reduction_position), "a reduction by one op")
    elif op.passthrough:
        inputs = found.payload.arguments[: len(found.ins)]
        _expect(list(found.payload.terminator.operands) == inputs, "the inputs to be yielded")
    elif op.elementwise:
        is_mapped = all(
            each.is_constant or each.has(Elementwise) for each in found.payload.ops[:-1]
        )
        _expect(is_mapped and "reduction" not in found.iterators, "an elementwise op")
    else:
        _expect(is_contraction(found, op.contraction or ()), "a contraction")
    return None


@applies
def dim(op: matchers.Dim, state: State) -> Outcome:
    found = _structured(op, state)
    for kind in ["parallel"] * op.parallel + ["reduction"] * op.reduction:
        _expect(set(picked(op, found.iterators)) <= {kind}, f"{kind} loops")
    sizes = [DYNAMIC if size is None else size for size in picked(op, found.loop_sizes)]
    return _numbers(*[sizes] * len(op.results))


@applies
def operands(op: matchers.Input | matchers.Init, state: State) -> Outcome:
    found = _structured(op, state)
    pairs, count = list(zip(found.operands, found.maps, strict=True)), len(found.ins)
    chosen = picked(op, pairs[:count] if isinstance(op, matchers.Input) else pairs[count:])
    for _, map in chosen:
        _expect(not op.permutation or map.is_permutation, "a permutation")
        _expect(not op.projected_permutation or map.is_projected_permutation(), "a projection")
    if op.output is None:
        return None
    if op.output.type is AffineMapParamType():
        return [[map for _, map in chosen]]
    return [[producer_of(value) if Ops.accepts(op.output.type) else value for value, _ in chosen]]


@applies
def result(op: matchers.Result, state: State) -> Outcome:
    value = entry_at(_structured(op, state).results, op.position)
    if op.output.type is AnyValueType():
        return [[value]]
    _expect(value.has_uses and (op.any_user or len(value.users) == 1), "the result to have a user")
    return [value.users[-1:]]


@applies
def counts(op: matchers.Rank | matchers.NumInputs | matchers.NumInits, state: State) -> Outcome:
    found = _structured(op, state)
    operands = found.ins if isinstance(op, matchers.NumInputs) else found.outs
    return _numbers([len(found.iterators if isinstance(op, matchers.Rank) else operands)])


@applies
def elemental_bitwidth(op: matchers.ElementalBitwidth, state: State) -> Outcome:
    element = element_of(state.one(op.value))
    _expect(hasattr(element, "width"), "elements that are numbers")
    return _numbers([bit_width(element)])


@applies
def contraction_dims(op: matchers.ContractionDims, state: State) -> Outcome:
    found = _structured(op, state)
    _expect((len(found.ins), len(found.outs)) == (2, 1), "two inputs and one output")
    return _numbers(*contraction_loops(found))
