"""The transforms of functions and their calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects import func, tensor
from pymlir.ir import Operation, SymbolRefAttr, Type, Value, after, before
from pymlir.transforms.core.signatures import keep_signature
from pymlir.transforms.interpreter.state import Outcome, Silenceable, State, applies_to, require


def _function(anchor: Operation, name: SymbolRefAttr, state: State) -> func.Func:
    if (found := state.symbols.lookup(anchor, name)) is None:
        raise Silenceable(f"there is no function {name}")
    function: func.Func = require(found, func.Func)
    return function


def _calls(function: func.Func, state: State) -> list[func.Call]:
    calls = (function.parent_op or function).walk(func.Call)
    return [each for each in calls if state.symbols.lookup(each, each.callee) is function]


@applies_to("func.cast_and_call")
def cast_and_call(op: Any, state: State) -> Outcome:
    anchor, may_cast = state.one(op.target), any(op.conversions.walk())
    if op.function is None and op.function_name is None:
        raise op.error("needs a function, or its name")
    callee: func.Func = (
        state.one(op.function, func.Func)
        if op.function
        else _function(anchor, op.function_name, state)
    )
    inputs, replaced = [state[each] if each else [] for each in (op.inputs, op.replaced)]
    if len(inputs) != len(callee.input_types) or len(replaced) != len(callee.output_types):
        raise Silenceable(f"the values do not match the type of @{callee.sym_name}")
    pairs = zip([*inputs, *replaced], [*callee.input_types, *callee.output_types], strict=True)
    if not may_cast and any(value.type is not type for value, type in pairs):
        raise Silenceable(f"the values need casts to the types of @{callee.sym_name}")

    def cast(values: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        return list(map(tensor.casts.cast_to, values, types))

    with (after if op.insert_after else before)(anchor):
        arguments = cast(inputs, callee.input_types)
        call = func.Call(callee.sym_name, arguments, result_types=callee.output_types)
        for old, new in zip(replaced, cast(call.results, [v.type for v in replaced]), strict=True):
            old.replace_all_uses_with(new, but=[call, *[each.op for each in arguments if each.op]])
    return [[call]]


@applies_to("func.replace_func_signature")
def replace_signature(op: Any, state: State) -> Outcome:
    module = state.one(op.target)
    function = _function(module, op.function_name, state)
    orders = list(op.args_interchange), list(op.results_interchange)
    for order, types in zip(orders, (function.input_types, function.output_types), strict=True):
        if sorted(order) != list(range(len(types))):
            raise Silenceable(f"{order} is no permutation of {len(types)} positions")
    keep_signature(function, _calls(function, state) if op.adjust_func_calls else [], *orders)
    return [[module], [function]]


@applies_to("func.deduplicate_func_args")
def deduplicate_arguments(op: Any, state: State) -> Outcome:
    module = state.one(op.target)
    function = _function(module, op.function_name, state)
    if len(calls := _calls(function, state)) != 1 or function.is_external:
        raise Silenceable(f"expected {op.function_name} to have a body, and just one call")
    given, parameters = list(calls[0].arguments), function.body.arguments
    for value, parameter in zip(given, parameters, strict=True):
        if (first := parameters[given.index(value)]) is not parameter:
            parameter.replace_all_uses_with(first)
    kept = sorted(set(map(given.index, given)))
    keep_signature(function, calls, kept, range(len(function.output_types)))
    return [[module], [function]]
