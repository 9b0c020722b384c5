"""The ops that have no rule of their own, in terms of others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.nn import functional

from pymlir.torch.aten import RULES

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


def _variance_and_mean(
    x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Any, Any]:
    dims, wide = dim or list(range(x.ndim)), x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(dims, keepdim=True)
    count = prod(x.shape[each] for each in dims if x.ndim) - (
        1 if correction is None else correction
    )
    deviations = (wide - mean).abs() if x.is_complex() else wide - mean
    variance = (deviations * deviations).sum(dims, keepdim) / torch.sym_max(count, 0)
    return variance.to(x.dtype.to_real()), (mean if keepdim else mean.squeeze(dims)).to(x.dtype)


def _max_pool_backward(rank: int, gradient: Any, x: Any, *options: Any) -> Any:
    flat = x.new_zeros(x.shape).flatten(-rank)
    return flat.scatter_add(-1, options[-1].flatten(-rank), gradient.flatten(-rank)).view(x.shape)


def _masked_put(x: Any, indices: Sequence[Any], value: Any, accumulate: bool = False) -> Any:
    """`x[mask] = number`."""
    mask = indices[0]
    if len(indices) > 1 or mask.dtype != torch.bool or value.ndim or accumulate:
        return NotImplemented
    mask = mask.view(*mask.shape, *[1] * (x.ndim - mask.ndim))
    return aten.copy(x, torch.where(mask, value.to(x.device, x.dtype), x))


_BEYOND_CORE = """
    _adaptive_avg_pool2d _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _log_softmax _native_batch_norm_legit
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax
    adaptive_max_pool2d batch_norm_backward bucketize clamp_max clamp_min col2im elu grid_sampler_2d
    hardtanh leaky_relu linalg_vector_norm native_batch_norm native_batch_norm_backward
    native_group_norm native_layer_norm reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
"""


@cache
def decompositions() -> dict[Any, Any]:
    names = [getattr(aten, name) for name in _BEYOND_CORE.split()]
    theirs = {**core_aten_decompositions(), **get_decompositions(names)}
    return {
        **{op: rule for op, rule in theirs.items() if op not in RULES and not is_random(op)},
        aten._native_multi_head_attention.default: _attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        aten.index_put.default: _masked_put,
        aten.max_pool2d_with_indices_backward.default: partial(_max_pool_backward, 2),
        aten.max_pool3d_with_indices_backward.default: partial(_max_pool_backward, 3),
        aten.var.correction: lambda *given, **options: _variance_and_mean(*given, **options)[0],
        aten.var_mean.correction: _variance_and_mean,
    }


def is_random(op: Any) -> bool:
    """PyTorch runs those as they are, so that its seeds hold."""
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
