"""Passes that take memrefs out of the results of functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from pymlir.analysis.calls import CallGraph
from pymlir.dialects import func, memref
from pymlir.dialects.bufferization import always_casts
from pymlir.ir import UNIT, Attribute, MemRefType, Operation, Type, Value, before, insert
from pymlir.ir.symbols import symbol_visibility
from pymlir.ods.functions import attribute_lists
from pymlir.rewrite import Pass, option
from pymlir.transforms.bufferization import buffers

__all__ = ["BufferResultsToOutParams", "DropEquivalentBufferResults"]


def _calls_by_callee(graph: CallGraph) -> dict[Operation | None, list[func.Call]]:
    calls = defaultdict(list)
    for call in graph.root.walk(func.Call):
        calls[graph.symbols.lookup(call, call.callee)].append(call)
    return calls


def _drop_results(
    function: func.Func,
    dropped: Collection[int],
    added: Sequence[tuple[Type, Mapping[str, Attribute]]] = (),
) -> None:
    """From the signature and the returns. The signature gains the arguments `added`."""
    kept = [number for number in range(len(function.output_types)) if number not in dropped]
    lists = attribute_lists(
        [*function.argument_attributes, *[each for _, each in added]],
        [function.result_attributes[number] for number in kept],
    )
    inputs = [*function.input_types, *[type for type, _ in added]]
    function.set_signature(inputs, [function.output_types[number] for number in kept])
    function.arg_attrs = function.res_attrs = None
    function.attributes = {**function.attributes, **lists}
    for end in function.walk(func.Return):
        end.operands = [end.operands[number] for number in kept]


def _recall(call: func.Call, known: Mapping[int, Value], more: Sequence[Value] = ()) -> None:
    """Replace a call by one that lacks the results that are `known`."""
    types = [each.type for each in call.results if each.number not in known]
    attributes = {k: v for k, v in call.attributes.items() if k not in ("arg_attrs", "res_attrs")}
    given = iter(
        insert(call.create([*call.operands, *more], types, attributes, site=call.site)).results
    )
    call.replace_with([known.get(each.number) or next(given) for each in call.results])


class DropEquivalentBufferResults(Pass, name="drop-equivalent-buffer-results"):
    """Make private functions stop returning the memrefs that they were given."""

    def run(self, root: Operation) -> None:
        graph = CallGraph(root)
        calls = _calls_by_callee(graph)
        for function in graph.callees_first():
            if not isinstance(function, func.Func) or graph.has_unknown_callers(function):
                continue
            returned = zip(*[end.operands for end in function.walk(func.Return)], strict=True)
            same = {}
            for number, values in enumerate(returned):
                first, *others = set(map(buffers.uncast, values))
                if (
                    not others
                    and isinstance(first.type, MemRefType)
                    and first in function.body.arguments
                ):
                    same[number] = first.number
            if same:
                _drop_results(function, same)
                for call in calls[function]:
                    with before(call):
                        _recall(
                            call,
                            {
                                n: buffers.cast(call.operands[a], call.results[n].type)
                                for n, a in same.items()
                            },
                        )


class BufferResultsToOutParams(Pass, name="buffer-results-to-out-params"):
    """Make callers allocate a function's memref results, and pass them as further arguments."""

    add_result_attr: bool = option(default=False, help="mark the new arguments bufferize.result")
    hoist_static_allocs: bool = option(
        default=False, help="compute in the argument what was allocated only to be returned"
    )
    hoist_dynamic_allocs: bool = option(
        default=False, help="the same, where the sizes are arguments of the function"
    )
    modify_public_functions: bool = option(default=False, help="change public functions too")

    def run(self, root: Operation) -> None:
        calls = _calls_by_callee(CallGraph(root))
        for function in root.walk(func.Func):
            types = {n: t for n, t in enumerate(function.output_types) if isinstance(t, MemRefType)}
            if types and (self.modify_public_functions or symbol_visibility(function) != "public"):
                sizes = {number: self._write_out(function, number) for number in types}
                mark = {"bufferize.result": UNIT} if self.add_result_attr else {}
                added = [(t, {**function.result_attributes[n], **mark}) for n, t in types.items()]
                _drop_results(function, types, added)
                for call in calls[function]:
                    with before(call):
                        outs = {n: _allocate(call, type, sizes[n]) for n, type in types.items()}
                        _recall(call, outs, list(outs.values()))

    def _write_out(self, function: func.Func, number: int) -> list[int]:
        """Gives the arguments that are the result's dynamic sizes, if that is known."""
        type, sizes = function.output_types[number], []
        if not always_casts(type.with_(layout=None), type):
            raise function.error(f"cannot take '{type}' as an argument that callers allocate")
        if function.is_external:
            return []
        out = function.body.entry.add_argument(type, function.site)
        for end in function.walk(func.Return):
            value = end.operands[number]
            if isinstance(value, memref.Alloc) and self._hoists(value, function):
                sizes = [each.number for each in value.dynamic_sizes]
                value.replace_with(out)
            else:
                with before(end):
                    memref.Copy(value, out)
        return sizes

    def _hoists(self, made: memref.Alloc, function: func.Func) -> bool:
        if made.parent_op is not function or len(function.body.blocks) > 1:
            return False
        if not made.dynamic_sizes:
            return self.hoist_static_allocs
        return self.hoist_dynamic_allocs and all(
            each in function.body.arguments for each in made.dynamic_sizes
        )


def _allocate(call: func.Call, type: MemRefType, sizes: list[int]) -> Value:
    if len(sizes) != type.num_dynamic:
        raise call.error("cannot allocate a result whose sizes are dynamic")
    made = memref.Alloc([call.operands[each] for each in sizes], type=type.with_(layout=None))
    return buffers.cast(made, type)
