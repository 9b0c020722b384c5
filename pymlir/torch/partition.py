"""Replaces each run of ops that can be lowered by a call. PyTorch runs the rest of the graph.

Views and sizes belong to no run. Each run that uses one works it out, and PyTorch makes those that
it needs itself, so results alias one another just as they do without a compiler.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import getitem
from typing import Any

import torch

from pymlir.torch.constants import fold_constants
from pymlir.torch.graphs import Compiled
from pymlir.torch.nodes import (
    can_lower,
    is_number,
    is_view,
    memory_order,
    owner,
    symbols_in,
    traced,
)


def compile_runs(module: Any, device: Any, options: Mapping[str, Any]) -> list[Any]:
    """Gives the ops that are left to PyTorch."""
    graph = module.graph
    for node in graph.find_nodes(
        op="call_function", target=torch.ops.aten._assert_tensor_metadata.default
    ):
        graph.erase_node(node)
    graph.eliminate_dead_code()
    fold_constants(module, device, options)
    calls = [node for node in graph.nodes if node.op == "call_function"]
    kept = _kept(calls, device)
    shared = {node for node in calls if node not in kept and (is_view(node) or is_number(node))}

    # A run is called where it starts, and its constants must be there by then.
    for node in graph.find_nodes(op="get_attr") if calls else ():
        calls[0].prepend(node)
    runs = groupby([node for node in calls if node not in shared], kept.__contains__)
    # The last one first, so that all that uses a run's results has its final form.
    for run in reversed([list(run) for stays, run in runs if not stays]):
        _replace(module, run, shared, options)
    graph.eliminate_dead_code()
    module.recompile()
    return [node for node in calls if node in kept and node.target is not getitem]


def _kept(calls: Sequence[Any], device: Any) -> set[Any]:
    symbols = symbols_in(calls[0].graph) if calls else {}
    kept, seen_outside = set(), set()
    for node in reversed(calls):
        if any(user.op == "output" or user in kept or user in seen_outside for user in node.users):
            if is_view(node) or is_number(node) and not _reads_tensor(node):
                seen_outside.add(node)
            elif torch.is_tensor(traced(node)) and memory_order(traced(node)) is None:
                kept.add(node)  # A compiled result has no gaps between its elements.
        if _reads_tensor(node) if is_number(node) else not can_lower(owner(node), device, symbols):
            kept.add(node)
    kept |= set(map(owner, kept))
    return {node for node in calls if owner(node) in kept}


def _reads_tensor(number: Any) -> bool:
    """As `item` does, and no size."""
    sizes = torch.ops.aten.sym_size.int, torch.ops.aten.sym_numel.default
    return number.target not in sizes and not all(map(is_number, number.all_input_nodes))


def _replace(
    module: Any, run: Sequence[Any], shared: Collection[Any], options: Mapping[str, Any]
) -> None:
    graph, members = module.graph, set(run)
    ops = set(run)
    for node in reversed(graph.nodes):
        if node in ops:
            ops.update(
                each for each in node.all_input_nodes if each in shared and not is_number(each)
            )

    # A view or a size that only the run uses needs no result of it.
    needed = set()
    for node in reversed(graph.nodes):
        is_used = any(user in needed and user not in members for user in node.users)
        if is_used or (node not in members and node not in shared):
            needed.add(node)
    outputs = [node for node in run if node in needed]
    if outputs:
        compiled = Compiled([node for node in graph.nodes if node in ops], outputs, options)
        module.add_submodule(name := f"compiled_{run[0].name}", compiled)
        with graph.inserting_before(run[0]):
            call = graph.call_module(name, tuple(compiled.inputs))
            for number, node in enumerate(outputs):
                node.replace_all_uses_with(
                    graph.call_function(getitem, (call, number)), propagate_meta=True
                )
    for node in reversed(run):
        _erase_with_users(node)


def _erase_with_users(node: Any) -> None:
    while node.users:
        _erase_with_users(next(iter(node.users)))
    node.graph.erase_node(node)
