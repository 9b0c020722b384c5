"""Comparing ops by structure."""

from __future__ import annotations

from typing import Any

from pymlir.ir.operation import Operation


def _outline(op: Operation) -> tuple[Any, ...]:
    blocks = [[(b.argument_types, len(b.ops)) for b in region.blocks] for region in op.regions]
    return op.name, op.attributes, getattr(op, "properties", None), op.result_types, blocks


def _definitions(op: Operation) -> list[Any]:
    blocks = [block for region in op.regions for block in region.blocks]
    return [*op.results, *blocks, *[argument for block in blocks for argument in block.arguments]]


def equivalent(first: Operation, second: Operation) -> bool:
    """Whether two ops are the same but for locations. Values from outside must be identical."""
    lefts, rights = list(first.walk()), list(second.walk())
    if len(lefts) != len(rights):
        return False
    twins: dict[Any, Any] = {}
    for left, right in zip(lefts, rights, strict=True):
        if _outline(left) != _outline(right):
            return False
        twins.update(zip(_definitions(left), _definitions(right), strict=True))
    return all(
        [twins.get(used, used) for used in (*left.operands, *left.successors)]
        == [*right.operands, *right.successors]
        for left, right in zip(lefts, rights, strict=True)
    )
