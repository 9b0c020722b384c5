"""What tracing says of the nodes of a graph, and which of them can be lowered."""

from __future__ import annotations

from collections.abc import Collection
from operator import getitem
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from pymlir.torch.aten import ELEMENTS, RULES
from pymlir.torch.sizes import is_computable

_SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool


def traced(node: Any) -> Any:
    """Its value: a tensor without elements, a symbolic number, or a tuple of those."""
    return node.meta.get("val")


def owner(node: Any) -> Any:
    """An op with several results goes with the nodes that pick them."""
    return owner(node.args[0]) if node.target is getitem else node


def is_number(node: Any) -> bool:
    return isinstance(traced(node), (*_SYMBOLIC, int, float))


def is_view(node: Any) -> bool:
    return bool(getattr(owner(node).target, "is_view", False))


def arguments(node: Any) -> list[Any]:
    """All those of the op's schema, by position."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *[node.kwargs.get(each.name, each.default_value) for each in rest]]


def _is_usable(value: Any) -> bool:
    return torch.is_tensor(value) and value.layout is torch.strided and value.dtype in ELEMENTS


def symbols_in(graph: Any) -> dict[Any, tuple[Any, int | None]]:
    """For each symbol, the input that is it, or that has it as the size of a dimension."""
    found: dict[Any, tuple[Any, int | None]] = {}
    for node in sorted(graph.find_nodes(op="placeholder"), key=is_number):
        value = traced(node)
        for dim, size in enumerate(value.shape) if _is_usable(value) else [(None, value)]:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                found.setdefault(size.node.expr, (node, dim))
    return found


def can_lower(node: Any, device: Any, symbols: Collection[Any]) -> bool:
    def is_plain(value: Any) -> bool:
        if torch.is_tensor(value):
            return _is_usable(value) and all(map(is_plain, value.shape))
        if isinstance(value, _SYMBOLIC):
            return isinstance(value, torch.SymInt) and is_computable(value.node.expr, symbols)
        return not isinstance(value, complex)

    if (rule := RULES.get(node.target)) is None or traced(node) is None:
        return False
    given = torch.fx.map_arg(arguments(node), traced)
    results = [each for each in tree_leaves(traced(node)) if each is not None]
    return (
        all(torch.is_tensor(each) and each.device == device for each in results)
        and all(map(is_plain, results + tree_leaves(given)))
        and rule.applies(*given)
    )


def memory_order(tensor: Any) -> list[int] | None:
    """The dimensions from the outermost in, unless the example's elements have gaps."""
    sizes, strides = [
        [n if isinstance(n, int) else n.node.hint for n in each]
        for each in (tensor.shape, tensor.stride())
    ]
    if None in sizes + strides:
        return None
    moving = [dim for dim, size in enumerate(sizes) if size > 1 and 0 not in sizes]
    ordered, extent = sorted(moving, key=strides.__getitem__), 1
    for dim in ordered:
        if strides[dim] != extent:
            return None
        extent *= sizes[dim]
    return [ordered.pop() if dim in moving else dim for dim in range(len(sizes))]
