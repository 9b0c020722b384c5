"""Comparing ops by structure."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from pymlir.ir.operation import Operation
from pymlir.ir.value import Value


def _outline(op: Operation) -> tuple[Any, ...]:
    blocks = [
        tuple([(tuple(block.argument_types), len(block.ops)) for block in region.blocks])
        for region in op.regions
    ]
    attributes, properties = sorted(op.attributes.items()), getattr(op, "properties", None)
    return op.name, tuple(attributes), properties, tuple(op.result_types), *blocks


def _definitions(op: Operation) -> list[Any]:
    blocks = [block for region in op.regions for block in region.blocks]
    return [*op.results, *blocks, *[argument for block in blocks for argument in block.arguments]]


def structure(roots: Sequence[Operation], parameters: Sequence[Value] = ()) -> Hashable:
    """Equal for ops that differ only in locations, and in which values their `parameters` are."""
    ops = [op for root in roots for op in root.walk()]
    defined = [*parameters, *[each for op in ops for each in _definitions(op)]]
    numbers: dict[Any, Any] = {each: number for number, each in enumerate(defined)}
    rows = [
        (_outline(op), *[numbers.get(used, used) for used in (*op.operands, *op.successors)])
        for op in ops
    ]
    return tuple([each.type for each in parameters]), *rows


def equivalent(first: Operation, second: Operation) -> bool:
    """Whether two ops are the same but for locations. Values from outside must be identical."""
    return structure([first]) == structure([second])
