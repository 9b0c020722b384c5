"""`scaled_dot_product_attention`, which tracing would otherwise take apart or give to a library."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from pymlir.ir import Value
from pymlir.torch.aten.common import Result, Tensor, aten, converted, lowers, replaced
from pymlir.transforms import indices as ix
from pymlir.transforms.linalg import shapes
from pymlir.transforms.linalg.attention import attention

_PUBLIC = aten.scaled_dot_product_attention.default
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_pytorchs = partial(_PUBLIC._op_dk, _COMPOSITE)


def _eager(q: Any, k: Any, v: Any, mask: Any, is_causal: bool, scale: Any, groups: bool) -> Any:
    return _pytorchs(q, k, v, mask, 0.0, is_causal, scale=scale, enable_gqa=groups)


_whole = torch.library.custom_op(
    "pymlir::attention",
    _eager,
    mutates_args=(),
    schema="(Tensor q, Tensor k, Tensor v, Tensor? mask, bool is_causal, float? scale, bool groups)"
    " -> Tensor",
)
# The program's views of the result count on the order that PyTorch gives it in memory.
_whole.register_fake(lambda *given: torch.empty_like(_eager(*given)))


def _traced(
    q: Any,
    k: Any,
    v: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    tensors = [each for each in (q, k, v, attn_mask) if each is not None]
    trains = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    is_regular = k.shape[:-2] == v.shape[:-2] and all(each.numel() for each in tensors)
    if is_regular and not (trains or dropout_p):
        return _whole(q, k, v, attn_mask, is_causal, scale, enable_gqa)
    with sdpa_kernel(SDPBackend.MATH):  # The other ways are a library's kernels.
        return _pytorchs(
            q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )


@contextmanager
def tracing_attention() -> Iterator[None]:
    """Keeps it one op, unless autograd or dropout needs its steps."""
    with (
        patch.dict(_PUBLIC.py_kernels, {_COMPOSITE: _traced}),
        patch.dict(_PUBLIC._dispatch_cache, clear=True),
    ):
        yield


@lowers(torch.ops.pymlir.attention.default)
def lower_attention(
    out: Result, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *options: Any
) -> Value:
    (is_causal, scale, groups), batch = options, out.shape[:-2]
    shared = [*batch[:-1], k.shape[-3]] if groups else batch
    query = converted(q, q.element, [*batch, *q.shape[-2:]]).value
    key, value = [converted(x, x.element, [*shared, *x.shape[-2:]]).value for x in (k, v)]
    sizes = [*[1] * (len(out.shape) - mask.rank), *mask.shape] if mask else []
    if shared != batch:
        heads = shared[-1], ix.divide(batch[-1], shared[-1])
        query = shapes.reshape(query, [*batch[:-1], *heads, *q.shape[-2:]])
        sizes = sizes and replaced(sizes, -3, *((1, 1) if sizes[-3] == 1 else heads))
    spread = shapes.reshape(mask.value, sizes) if mask else None
    return shapes.reshape(attention(query, key, value, spread, is_causal, scale), out.shape)
