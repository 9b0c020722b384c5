"""One graph of ATen ops as a compiled function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_mlir import fx, ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter

import pymlir

_KEPT = ["aten.flatten.using_ints"]
"""Or torch-mlir would turn it into a view again."""


def linalg_of(graph: Any) -> str | None:
    """Its text, if torch-mlir can lower it. Only the outputs that are computed are returned."""
    torch_dialect.register_dialect(context := ir.Context())
    context.attach_diagnostic_handler(lambda diagnostic: True)
    (end,) = graph.graph.find_nodes(op="output")
    outputs = end.args
    # A gradient that nothing needs is None, which a function in MLIR cannot return.
    end.args = (tuple([each for each in outputs[0] if isinstance(each, torch.fx.Node)]),)
    try:
        module = fx.stateless_fx_import(
            graph, "linalg-on-tensors", FxImporter(context=context), backend_legal_ops=_KEPT
        )
    except Exception:  # Its importer raises errors of many kinds.
        return None
    finally:
        end.args = outputs
    return str(module.operation.get_asm())


class Compiled(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, graph: Any, text: str, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._outputs = list(graph.graph.find_nodes(op="output")[0].args[0])
        self._function = pymlir.compile(text, **options).main

    def forward(self, *arguments: Any) -> list[Any]:
        found = self._function(*map(_as_argument, arguments))
        results = iter(found if isinstance(found, tuple) else [found])
        return [
            _as_torch(next(results), each.meta["val"]) if isinstance(each, torch.fx.Node) else each
            for each in self._outputs
        ]


def _as_argument(value: Any) -> Any:
    return value.detach().resolve_conj().contiguous() if torch.is_tensor(value) else value


def _as_torch(result: Any, expected: Any) -> Any:
    if not isinstance(expected, torch.Tensor):
        return result
    # torch-mlir drops the signs of integers, and NumPy exports no bfloat16.
    if isinstance(result, np.ndarray) and result.itemsize <= 2:
        result = result.view(f"i{result.itemsize}")
    return torch.from_dlpack(result).view(expected.dtype).to(expected.device)
