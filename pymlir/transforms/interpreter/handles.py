"""Finding payload, and reshaping, showing and checking handles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pymlir.dialects import linalg
from pymlir.dialects.transform import handles
from pymlir.ir import (
    UNIT,
    IntegerAttr,
    Operation,
    Value,
    element_type,
    emit,
    i64,
    verify,
)
from pymlir.ods import IsolatedFromAbove, LoopOp
from pymlir.transforms.interpreter.state import (
    Outcome,
    Silenceable,
    State,
    applies,
)
from pymlir.transforms.linalg.tileable import tiling_of

_INTERFACES: dict[str | None, Callable[[Operation], object]] = {
    None: lambda op: True,
    "LinalgOp": lambda op: isinstance(op, linalg.StructuredOp),
    "TilingInterface": tiling_of,
    "LoopLikeInterface": lambda op: isinstance(op, LoopOp),
}


def _matches(op: handles.Match, found: Operation) -> bool:
    wanted = op.op_attrs.mapping if op.op_attrs else {}
    operands = op.filter_operand_types
    if operands is not None and len(operands) == 1:
        operands = [*operands] * len(found.operands)
    return (
        (op.names is None or found.name in op.names)
        and bool(_INTERFACES[op.interface](found))
        and all(found.attributes.get(key) is value for key, value in wanted.items())
        and (op.filter_result_type is None or list(found.result_types) == [op.filter_result_type])
        and (operands is None or found.operand_types == tuple(operands))
    )


@applies
def match(op: handles.Match, state: State) -> Outcome:
    return [[each for each in state.one(op.target).walk(post_order=True) if _matches(op, each)]]


@applies
def select(op: handles.Select, state: State) -> Outcome:
    return [[each for each in state[op.target] if each.name == op.op_name]]


@applies
def cast(op: handles.Cast, state: State) -> Outcome:
    return [state[op.target]]


@applies
def get_parent_op(op: handles.GetParentOp, state: State) -> Outcome:
    found = []
    for target in state[op.target]:
        parents = [
            each
            for each in target.ancestors()
            if op.op_name in (None, each.name)
            and (not op.isolated_from_above or each.has(IsolatedFromAbove))
        ]
        if len(parents) < op.nth_parent:
            if op.allow_empty_results:
                return [[]]
            raise Silenceable("could not find a parent op that matches all requirements")
        found.append(parents[op.nth_parent - 1])
    return [dict.fromkeys(found) if op.deduplicate else found]


def entry_at(entries: Sequence[Any], position: int) -> Any:
    if not -len(entries) <= position < len(entries):
        raise Silenceable(f"position {position} is out of range for {len(entries)} entries")
    return entries[position]


def picked(op: Any, entries: Sequence[Any]) -> list[Any]:
    """The entries at the positions that the op lists, or at the others."""
    every = range(len(entries))
    listed = [entry_at(every, position) for position in op.listed]
    others = [position for position in every if position not in listed]
    return [entries[n] for n in (others if op.is_all or op.is_inverted else listed)]


def producer_of(value: Value) -> Operation:
    if value.op is None:
        raise Silenceable("expected a value that an op defines, not a block argument")
    return value.op


@applies
def get_producer_of_operand(op: handles.GetProducerOfOperand, state: State) -> Outcome:
    return [[producer_of(entry_at(each.operands, op.operand_number)) for each in state[op.target]]]


@applies
def get_consumers_of_result(op: handles.GetConsumersOfResult, state: State) -> Outcome:
    if not state[op.target]:
        return [[]]
    return [reversed(entry_at(state.one(op.target).results, op.result_number).users)]


@applies
def get_values(op: handles.GetOperand | handles.GetResult, state: State) -> Outcome:
    lists = [
        each.results if isinstance(op, handles.GetResult) else each.operands
        for each in state[op.target]
    ]
    return [[value for values in lists for value in picked(op, values)]]


@applies
def get_defining_op(op: handles.GetDefiningOp, state: State) -> Outcome:
    return [map(producer_of, state[op.values])]


@applies
def get_type(op: handles.GetType, state: State) -> Outcome:
    return [[element_type(each.type) if op.elemental else each.type for each in state[op.values]]]


@applies
def merge_handles(op: handles.MergeHandles, state: State) -> Outcome:
    entries = [each for handle in op.handles for each in state[handle]]
    return [dict.fromkeys(entries) if op.deduplicate else entries]


@applies
def split_handle(op: handles.SplitHandle, state: State) -> Outcome:
    entries, wanted = state[op.handle], len(op.results)
    is_short = len(entries) < wanted and (entries or not op.pass_through_empty_handle)
    is_long = len(entries) > wanted and op.overflow_result is None
    if is_long or (is_short and op.fail_on_payload_too_small):
        raise Silenceable(f"expected a handle with {wanted} entries, not {len(entries)}")
    parts = [entries[n : n + 1] for n in range(wanted)]
    if op.overflow_result is not None:
        entry_at(parts, op.overflow_result).extend(entries[wanted:])
    return parts


@applies
def replicate(op: handles.Replicate, state: State) -> Outcome:
    return [state[each] * len(state[op.target]) for each in op.handles]


@applies
def num_associations(op: handles.NumAssociations, state: State) -> Outcome:
    return [[IntegerAttr(len(state[op.handle]), getattr(op.output.type, "element", i64))]]


@applies
def param_constant(op: handles.ParamConstant, state: State) -> Outcome:
    return [[op.value]]


@applies
def annotate(op: handles.Annotate, state: State) -> Outcome:
    targets, values = state[op.target], state[op.param] if op.param else [UNIT]
    if len(values) not in (1, len(targets)):
        raise Silenceable(f"expected 1 or {len(targets)} parameters, not {len(values)}")
    for target, value in zip(targets, values * len(targets), strict=False):
        target.set_attribute(op.key, value)
    return None


@applies
def verify_payload(op: handles.Verify, state: State) -> Outcome:
    for each in state[op.target]:
        verify(each)
    return None


@applies
def print_payload(op: handles.Print, state: State) -> Outcome:
    title = " ".join(filter(None, [op.title, None if op.target else "top-level"]))
    print(f"[[[ IR printer: {title} ]]]")
    for each in state[op.target] if op.target else [state.root]:
        print(each)
    return None


@applies
def emit_remark_at(op: handles.EmitRemarkAt, state: State) -> Outcome:
    for each in state[op.at]:
        emit("remark", op.message, getattr(each, "site", op.site))
    return None


@applies
def emit_param_as_remark(op: handles.EmitParamAsRemark, state: State) -> Outcome:
    text = " ".join(filter(None, [op.message, ", ".join(map(str, state[op.param]))]))
    for each in state[op.anchor] if op.anchor else [op]:
        emit("remark", text, each.site)
    return None
