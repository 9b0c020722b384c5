"""Constant folding: positions, masks and tables that no input enters are computed once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from pymlir.ir import MLIRError
from pymlir.torch.aten.common import aten, prims
from pymlir.torch.graphs import Compiled
from pymlir.torch.nodes import can_lower, is_view, memory_order, traced

_MOST_ELEMENTS = 2**16
"""Of a result that is kept for as long as the compiled model is."""


def fold_constants(module: Any, device: Any, options: Mapping[str, Any]) -> None:
    """Ops on each element stay: they fuse into their users, which can then see a causal mask."""
    graph, constants = module.graph, dict[Any, None]()
    for node in graph.nodes:
        if all(each in constants for each in node.all_input_nodes) and can_lower(node, device, ()):
            if torch.is_tensor(traced(node)):
                constants[node] = None
    folded, needed = list[Any](), set[Any]()
    for node in reversed(graph.nodes):
        if node.op == "output" or any(user in needed for user in node.users) or not node.users:
            if node in constants and _is_small(node) and not _fuses(node):
                folded.append(node)
            else:
                needed.add(node)
    lookups = [
        node
        for node in graph.find_nodes(op="call_function", target=aten.embedding.default)
        if node in needed and node.args[1] in constants and _is_small(node.args[1])
    ]
    if not (outputs := list(dict.fromkeys([*folded, *[node.args[1] for node in lookups]]))):
        return
    with unset_fake_temporarily():
        compiled = Compiled(list(constants), outputs, options)
        try:
            values = dict(zip(outputs, compiled(), strict=True))
        except MLIRError:  # Such as an index out of range, which each call is to raise.
            return
        for node in lookups:
            _drop_test(node, values[node.args[1]])
        for node in folded:
            _replace(module, node, values[node])
    graph.eliminate_dead_code()


def _is_small(node: Any) -> bool:
    return 0 < traced(node).numel() <= _MOST_ELEMENTS and memory_order(traced(node)) is not None


def _fuses(node: Any) -> bool:
    is_plain = torch.Tag.pointwise in node.target.tags or not node.all_input_nodes
    is_copy = node.target in (aten._to_copy.default, aten.full_like.default)
    return is_plain or is_copy or is_view(node)


def _drop_test(lookup: Any, indices: Any) -> None:
    """On a GPU, the host would wait for the test of the indices."""
    table, node = lookup.args[:2]
    if isinstance(rows := traced(table).shape[0], int):
        if 0 <= indices.min() and indices.max() < rows:
            lookup.target, lookup.args = aten._unsafe_index.Tensor, (table, [node])
            lookup.kwargs = {}


def _progression(value: Any) -> tuple[list[int], int, int] | None:
    """A shape, a start and a step, if it repeats evenly spaced integers, which need no memory."""
    if value.is_floating_point():
        return None
    for dim in range(max(value.ndim, 1)):
        shape = [size if at == dim else 1 for at, size in enumerate(value.shape)]
        row = value[tuple(map(slice, shape))].long().flatten()
        start, step = row[0].item(), row[:2].diff().sum().item()
        if (row.diff() == step).all() and (value == row.view(shape)).all():
            return None if step and value.dtype == torch.bool else (shape, start, step)
    return None


def _replace(module: Any, node: Any, value: Any) -> None:
    """By a copy, since the caller may get it and write to it."""
    graph, example = module.graph, traced(node)
    like = {"dtype": example.dtype, "device": example.device}

    def noted(made: Any, shape: Sequence[int]) -> Any:
        made.meta["val"] = example.new_empty(shape)
        return made

    with graph.inserting_before(node):
        if found := _progression(value):
            shape, start, step = found
            if step:
                fields = {"start": start, "step": step, "requires_grad": False, **like}
                row = graph.call_function(prims.iota.default, (prod(shape),), fields)
            else:
                row = graph.call_function(aten.full.default, ([prod(shape)], start), like)
            source = graph.call_function(aten.view.default, (noted(row, [prod(shape)]), shape))
            noted(source, shape)
        else:
            module.register_buffer(name := f"folded_{node.name}", value.contiguous())
            source = noted(graph.get_attr(name), value.shape)
        layout = list(example.shape), list(example.stride())
        blank = graph.call_function(aten.empty_strided.default, layout, like)
    blank.meta["val"] = example
    node.target, node.args, node.kwargs = aten.copy.default, (blank, source), {}
