"""`torch.compile(model, backend="pymlir")`: PyTorch's graphs, through torch-mlir's linalg."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

import pymlir

__all__ = ["backend"]


def backend(graph: Any, examples: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
    """A TorchDynamo backend. `options` go to `pymlir.compile`; the target is the inputs' device."""

    def compile_graph(aten: Any, inputs: Sequence[Any]) -> Any:
        return make_boxed_func(_compiled(aten, {"target": _target(inputs), **(options or {})}))

    through_aten = aot_autograd(fw_compiler=compile_graph, decompositions=get_decomposition_table())
    return through_aten(graph, examples)


def _target(inputs: Sequence[Any]) -> str:
    for each in inputs:
        if isinstance(each, torch.Tensor) and each.is_cuda:
            return f"{'hip' if torch.version.hip else 'cuda'}:{each.device.index}"
    return "cpu"


def _compiled(aten: Any, options: Mapping[str, Any]) -> Callable[..., list[Any]]:
    # Dynamo adds this alias, which torch-mlir lacks, after the decompositions have run.
    for node in aten.graph.find_nodes(op="call_function", target=torch.ops.aten.true_divide.Tensor):
        node.target = torch.ops.aten.div.Tensor
    (end,) = aten.graph.find_nodes(op="output")
    outputs = list(end.args[0])
    # A gradient that nothing needs is None, which a function in MLIR cannot return.
    computed = [each for each in outputs if isinstance(each, torch.fx.Node)]
    end.args = (tuple(computed),)
    text = fx.stateless_fx_import(aten, output_type="linalg-on-tensors").operation.get_asm()
    function = pymlir.compile(pymlir.parse(text), **options).main

    def run(*arguments: Any) -> list[Any]:
        given = [
            each.detach().contiguous() if torch.is_tensor(each) else each for each in arguments
        ]
        found = function(*given)
        results = iter([found] if len(computed) == 1 else found or ())
        return [
            _as_torch(next(results), each.meta["val"]) if isinstance(each, torch.fx.Node) else each
            for each in outputs
        ]

    return run


def _as_torch(result: Any, expected: Any) -> Any:
    if not isinstance(expected, torch.Tensor):
        return result
    # torch-mlir drops the signs of integers, and NumPy exports no bfloat16.
    if isinstance(result, np.ndarray) and result.itemsize <= 2:
        result = result.view(f"i{result.itemsize}")
    return torch.from_dlpack(result).view(expected.dtype)
