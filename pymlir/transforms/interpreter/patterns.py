"""Running patterns and passes on the payload, while handles follow the ops that these replace."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from pymlir.analysis.iterations import Iteration
from pymlir.dialects import affine, bufferization, tensor
from pymlir.dialects.transform import patterns
from pymlir.ir import (
    FALSE,
    TRUE,
    UNIT,
    ArrayAttr,
    Attribute,
    Operation,
    before,
)
from pymlir.ods import LoopOp
from pymlir.ods.effects import is_trivially_dead
from pymlir.rewrite import Pattern, run_passes
from pymlir.rewrite.greedy import Driver
from pymlir.rewrite.passes import find_pass
from pymlir.rewrite.pipeline import make_pass
from pymlir.transforms.core.loop_invariant_code_motion import hoist_invariants
from pymlir.transforms.interpreter.handles import entry_at
from pymlir.transforms.interpreter.pattern_sets import named_patterns
from pymlir.transforms.interpreter.state import (
    Outcome,
    Payload,
    State,
    applies,
    applies_to,
    for_each,
    size_of,
)
from pymlir.transforms.memref.dead_buffers import erase_dead_buffers
from pymlir.transforms.scf.peeling import resolve_extremum


class _TrackingDriver(Driver):
    """An erased op's handles go to the op of its name that the same rewrite built."""

    def __init__(self, root: Operation, chosen: Iterable[Pattern], state: State) -> None:
        super().__init__(root, chosen)
        self.state = state
        self.built: dict[str, Operation] = {}

    def inserted(self, op: Operation) -> None:
        super().inserted(op)
        self.built[op.name] = op

    def erasing(self, op: Operation) -> None:
        super().erasing(op)
        if (twin := self.built.get(op.name, op)) is not op:
            self.state.replace(op, twin)

    def count(self, name: str, op: Operation) -> None:
        super().count(name, op)
        self.built = {}


def _apart_from(script: Operation, targets: Payload) -> Payload:
    if any(each.contains(script) for each in targets):
        raise script.error("cannot rewrite an op that holds the script itself")
    return targets


@applies
def apply_patterns(op: patterns.ApplyPatterns, state: State) -> Outcome:
    chosen = named_patterns(op)
    for target in _apart_from(op, state[op.target]):
        for _ in range(1 + op.apply_cse):
            driver = _TrackingDriver(target, chosen, state)
            while driver.sweep():
                pass
            run_passes(target, *["cse"] * op.apply_cse)
    return None


@applies
def apply_cse(op: patterns.ApplyCSE, state: State) -> Outcome:
    for target in _apart_from(op, state[op.target]):
        run_passes(target, "cse")
    return None


@applies
def apply_dce(op: patterns.ApplyDCE, state: State) -> Outcome:
    for target in state[op.target]:
        for each in reversed(list(target.walk())[1:]):
            if not each.is_erased and is_trivially_dead(each):
                each.erase()
    return None


@applies
def apply_licm(op: patterns.ApplyLICM, state: State) -> Outcome:
    return for_each(op, state, LoopOp, hoist_invariants)


def _option_text(setting: Attribute, op: patterns.ApplyRegisteredPass, state: State) -> str:
    if isinstance(setting, patterns.ParamOperand):
        handle = entry_at(op.params, size_of(setting.position))
        return ",".join([_option_text(each, op, state) for each in state[handle]])
    if isinstance(setting, ArrayAttr):
        return ",".join([_option_text(each, op, state) for each in setting.elements])
    if setting in (TRUE, FALSE, UNIT):
        return str(setting is not FALSE).lower()
    return str(getattr(setting, "value", setting))


@applies
def apply_registered_pass(op: patterns.ApplyRegisteredPass, state: State) -> Outcome:
    settings = [
        f"{key}={{{_option_text(value, op, state)}}}" for key, value in op.options.mapping.items()
    ]
    step = make_pass(op.pass_name, " ".join(settings))
    for target in (targets := state[op.target]):
        run_passes(target, step)
    return [targets]


@applies
def one_shot_bufferize(op: patterns.OneShotBufferize, state: State) -> Outcome:
    layout = re.sub(r"(?<=.)(?=[A-Z])", "-", op.layout or "InferLayoutMap").lower()
    step = find_pass("one-shot-bufferize")(
        bufferize_function_boundaries=op.bufferize_function_boundaries,
        function_boundary_type_conversion=layout,
        allow_unknown_ops=op.allow_unknown_ops,
    )  # type: ignore[call-arg]
    for target in (targets := state[op.target]):
        run_passes(target, step)
    return [targets]


@applies
def eliminate_empty_tensors(op: patterns.EliminateEmptyTensors, state: State) -> Outcome:
    return for_each(op, state, Operation, lambda each: run_passes(each, "eliminate-empty-tensors"))


@applies_to("bufferization.empty_tensor_to_alloc_tensor")
def allocate_empty_tensor(op: Any, state: State) -> Outcome:
    def one(empty: tensor.Empty) -> Outcome:
        with before(empty):
            fresh = bufferization.AllocTensor(empty.dynamic_sizes, type=empty.type)
        empty.replace_with(fresh)
        return [[fresh]]

    return for_each(op, state, tensor.Empty, one)


@applies_to("affine.simplify_min_max_affine_ops")
def simplify_extrema(op: Any, state: State) -> Outcome:
    kinds = affine.Min | affine.Max
    return for_each(op, state, kinds, lambda each: resolve_extremum(each, Iteration()))


@applies
def erase_dead_alloc_and_stores(op: patterns.EraseDeadAllocAndStores, state: State) -> Outcome:
    return for_each(op, state, Operation, erase_dead_buffers)
