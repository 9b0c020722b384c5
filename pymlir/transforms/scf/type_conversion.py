"""Carrying a conversion's new types through the scf dialect's ops, which otherwise stay."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import scf
from pymlir.ir import Operation, Value, insert
from pymlir.rewrite import Converted, Pattern, lowering

__all__ = ["patterns"]


def _converted_operands(op: Operation, new: Converted) -> list[Value]:
    # A condition or a selector has the one type that its op takes.
    kept = isinstance(op, scf.If | scf.IndexSwitch | scf.Condition)
    return [*op.operands[:kept], *new(op.operands[kept:])]


@lowering
def convert_region_op(
    op: scf.For | scf.If | scf.While | scf.IndexSwitch | scf.ExecuteRegion, new: Converted
) -> list[Sequence[Value]] | None:
    carried = [each for region in op.regions for each in region.arguments]
    if all(new.types.expand(each.type) == (each.type,) for each in (*op.results, *carried)):
        return None
    operands, types = _converted_operands(op, new), new(op.result_types)
    twin = insert(op.create(operands, types, op.attributes, op.regions, site=op.site))
    for region in twin.regions:
        if region.blocks:
            new.convert_arguments(region.entry)
    left = iter(twin.results)
    return [[next(left) for _ in new.types.expand(type)] for type in op.result_types]


@lowering
def convert_terminator(op: scf.Yield | scf.Condition, new: Converted) -> bool:
    operands = _converted_operands(op, new)
    if operands == list(op.operands):
        return False
    op.operands = operands
    return True


def patterns() -> list[Pattern]:
    """Add these to a conversion. A type may become one type, several or none."""
    return [convert_region_op, convert_terminator]
