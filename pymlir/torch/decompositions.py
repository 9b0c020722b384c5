"""The ops that torch-mlir lacks or gets wrong, in terms of others."""

from __future__ import annotations

from math import prod
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

aten = torch.ops.aten
_PADDING_MASK = 1


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    needs_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    parts = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = [
        functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in parts
    ]
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _PADDING_MASK else mask
        scores = scores.masked_fill(mask.to(torch.bool), -torch.inf)
    weights = scores.softmax(-1)
    found = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return found, (weights.mean(1) if averages else weights) if needs_weights else None


def _encoder_layer(x: Any, width: int, heads: int, *given: Any, **masking: Any) -> Any:
    projections, (uses_gelu, is_norm_first, epsilon) = given[:4], given[4:7]
    norms, dense = (given[7:9], given[9:11]), given[11:15]
    masking |= dict(zip(("mask", "mask_type"), given[15:], strict=False), needs_weights=False)

    def attend(x: Any) -> Any:
        return _attention(x, x, x, width, heads, *projections, **masking)[0]

    def feed(x: Any) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *dense[:2])), *dense[2:])

    for step, (gain, bias) in zip((attend, feed), norms, strict=True):
        if is_norm_first:
            x = x + step(functional.layer_norm(x, (width,), gain, bias, epsilon))
        else:
            x = functional.layer_norm(x + step(x), (width,), gain, bias, epsilon)
    return x


def decompositions() -> dict[Any, Any]:
    return {
        **get_decomposition_table(),
        # torch-mlir's own asserts that no element is zero.
        aten.reciprocal.default: lambda x: torch.div(x.new_ones(()), x),
        aten._native_multi_head_attention.default: _attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }


def repair(graph: Any) -> None:
    """Rewrite what tracing leaves after the decompositions have run."""
    for node in list(graph.nodes):
        if node.target is aten.true_divide.Tensor:
            node.target = aten.div.Tensor
        elif node.target in (aten.view.default, aten._unsafe_view.default):
            _spell_out_view(node)


def _spell_out_view(node: Any) -> None:
    """torch-mlir guesses how dynamic sizes group: to it, [a, b, 8] as [a * b, 8] has b = 1.

    A view of one dimension leaves nothing to guess.
    """
    source, sizes = node.args
    shapes = source.meta["val"].shape, node.meta["val"].shape
    old, new = [[size for size in shape if not isinstance(size, int)] for shape in shapes]
    is_plain = len(old) == len(new) == 1 and statically_known_true(old[0] == new[0])
    if old and new and len(shapes[0]) > 1 and not is_plain:
        with node.graph.inserting_before(node):
            flat = node.graph.call_function(aten.flatten.using_ints, (source,))
        flat.meta["val"] = node.meta["val"].new_empty([prod(shapes[0])])
        node.args = flat, sizes
