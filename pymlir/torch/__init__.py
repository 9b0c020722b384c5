"""`torch.compile(model, backend="pymlir")`: PyTorch's graphs, through torch-mlir's linalg."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from operator import getitem
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx.passes.split_module import split_module
from torch.nn.attention import SDPBackend, sdpa_kernel

from pymlir.torch.decompositions import decompositions, repair
from pymlir.torch.graphs import Compiled, linalg_of

__all__ = ["backend"]


def backend(graph: Any, examples: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
    """A TorchDynamo backend. `options` go to `pymlir.compile`; the target is the inputs' device."""

    def compile_graph(graph: Any, inputs: Sequence[Any]) -> Any:
        return make_boxed_func(_compiled(graph, {"target": _target(inputs), **(options or {})}))

    with sdpa_kernel(SDPBackend.MATH):  # The other ways are a library's kernels.
        return aot_autograd(fw_compiler=compile_graph, decompositions=decompositions())(
            graph, examples
        )


def _target(inputs: Sequence[Any]) -> str:
    for each in inputs:
        if isinstance(each, torch.Tensor) and each.is_cuda:
            return f"{'hip' if torch.version.hip else 'cuda'}:{each.device.index}"
    return "cpu"


def _compiled(graph: Any, options: Mapping[str, Any]) -> Callable[..., Any]:
    """PyTorch keeps the ops that draw from its generator, and those that torch-mlir lacks."""
    repair(graph.graph)
    calls = [node for node in graph.graph.nodes if node.op == "call_function"]
    kept = set(filter(_is_random, calls))
    if not kept and (text := linalg_of(graph)):
        return Compiled(graph, text, options).forward
    whole, parts = _split(graph, _runs(calls, kept), kept) if kept else (graph, {})
    if not kept or not all(text for _, text in parts.values()):
        kept |= _lacking(graph, calls, kept)
        whole, parts = _split(graph, _runs(calls, kept), kept)
    for name, (nodes, text) in parts.items():
        if text is None:
            kept.update(nodes)
        else:
            setattr(whole, name, Compiled(getattr(whole, name), text, options))
    if names := sorted({str(node.target) for node in kept if not _is_random(node)}):
        warnings.warn(
            f"torch-mlir cannot lower {', '.join(names)}; PyTorch runs those", stacklevel=1
        )
    return whole  # type: ignore[no-any-return]


def _is_random(node: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _owner(node: Any) -> Any:
    """An op with several results stays with the nodes that pick them."""
    return _owner(node.args[0]) if node.target is getitem else node


def _runs(calls: Sequence[Any], kept: Collection[Any]) -> dict[Any, int]:
    """Numbers each run of ops that are all kept, or all not."""
    runs = groupby([each for each in calls if each.target is not getitem], kept.__contains__)
    return {node: number for number, (_, run) in enumerate(runs) for node in run}


def _split(
    graph: Any, numbers: Mapping[Any, int], skipped: Collection[Any]
) -> tuple[Any, dict[str, tuple[list[Any], str | None]]]:
    """A module that calls one for each number; and the ops and text of those not `skipped`."""
    whole = split_module(
        graph,
        graph,
        lambda n: numbers.get(_owner(n), 0),
        keep_original_order=True,
        tuple_return=True,
    )
    members: dict[str, list[Any]] = {}
    for node, number in numbers.items():
        if node not in skipped:
            members.setdefault(f"submod_{number}", []).append(node)
    return whole, {name: (ops, linalg_of(getattr(whole, name))) for name, ops in members.items()}


def _lacking(graph: Any, calls: Sequence[Any], kept: Collection[Any]) -> set[Any]:
    """Tries one op of each kind by itself."""

    def form(node: Any) -> Any:
        value = node.meta.get("val")
        return (value.dtype, value.ndim) if isinstance(value, torch.Tensor) else type(value)

    kinds = {
        node: repr((node.target, torch.fx.map_arg((node.args, node.kwargs), form)))
        for node in calls
        if node.target is not getitem
    }
    tried = {kind: node for node, kind in kinds.items() if node not in kept}
    numbers = {node: number for number, node in enumerate(kinds)}
    _, parts = _split(graph, numbers, kinds.keys() - tried.values())
    failed = {kinds[node] for (node,), text in parts.values() if text is None}
    return {node for node, kind in kinds.items() if kind in failed}
