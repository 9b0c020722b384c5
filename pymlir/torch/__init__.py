"""`torch.compile(model, backend="pymlir")`: PyTorch's graphs, lowered to linalg."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from pymlir.torch.aten.attention import tracing_attention
from pymlir.torch.decompositions import decompositions, is_random
from pymlir.torch.nodes import is_number, is_view, traced
from pymlir.torch.partition import compile_runs

__all__ = ["backend"]


def backend(graph: Any, examples: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
    """A TorchDynamo backend. `options` go to `pymlir.compile`; the target is the inputs' device."""

    def compile_graph(graph: Any, inputs: Sequence[Any]) -> Any:
        gpus = [each.device for each in inputs if torch.is_tensor(each) and each.is_cuda]
        device = gpus[0] if gpus else torch.device("cpu")
        target = f"{'hip' if torch.version.hip else 'cuda'}:{device.index}" if gpus else "cpu"
        kept = compile_runs(graph, device, {"target": target, **(options or {})})
        if names := {str(op.target) for op in kept if _is_missed(op)}:
            listed = ", ".join(sorted(names))
            warnings.warn(f"pymlir cannot lower {listed}; PyTorch runs those", stacklevel=1)
        return make_boxed_func(graph.forward)

    with tracing_attention():
        return aot_autograd(fw_compiler=compile_graph, decompositions=decompositions())(
            graph, examples
        )


def _is_missed(op: Any) -> bool:
    """Whether it is work that a user would expect to be compiled."""
    return not (traced(op) is None or is_number(op) or is_view(op) or is_random(op.target))
