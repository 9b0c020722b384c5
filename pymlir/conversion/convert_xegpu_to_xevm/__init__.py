"""Lowers lane-level XeGPU to XeVM. specs/xevm.md has the payload and the hint tables."""

from __future__ import annotations

from pymlir.conversion.convert_xegpu_to_xevm import blocks, lanes, matrices
from pymlir.conversion.convert_xegpu_to_xevm.types import XeTypeConverter, lowered, not_distributed
from pymlir.dialects import scf, xegpu
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.ir import Operation
from pymlir.rewrite import Converted, Pass, Pattern, Rewritten, convert, lowering, option, pattern
from pymlir.transforms.scf import type_conversion as scf_types

__all__ = ["ConvertXeGPUToXeVM", "XeTypeConverter", "patterns"]


@pattern
def refuse_layout_change(op: xegpu.ConvertLayout) -> None:
    raise not_distributed(op, "changes a layout")


def _keeps_cast(op: UnrealizedConversionCast) -> bool:
    types = *op.operand_types, *op.result_types
    return len(types) != 2 or not all(isinstance(each, xegpu.TensorDesc) for each in types)


@lowering
def lower_descriptor_cast(op: UnrealizedConversionCast, new: Converted) -> Rewritten:
    """The shape of the tile is no part of what a descriptor holds."""
    return new(op.operands)


@lowering(benefit=2, roots=xegpu.dialect.ops.values())
def bridge_operands(op: Operation, new: Converted) -> None:
    """Asking for them all, first and in order, puts their bridges where upstream has them."""
    for operand in op.operands:
        lowered(new, operand)


@lowering(roots=scf_types.convert_region_op.roots)
def convert_carried_values(op: Operation, new: Converted) -> Rewritten:
    """A loop's own index is no reason to change it."""
    carried = [*op.result_types, *(op.operand_types if isinstance(op, scf.While) else ())]
    if new(carried) == carried:
        return None
    return scf_types.convert_region_op(op, new)


def patterns(stateful: bool = True) -> list[Pattern]:
    """For a conversion with an `XeTypeConverter`.

    Unless `stateful`, a block access leaves out the offsets that its descriptor holds.
    """
    shared = refuse_layout_change, lower_descriptor_cast, bridge_operands, convert_carried_values
    own = *blocks.patterns(stateful), *lanes.PATTERNS, *matrices.PATTERNS
    return [*shared, *own, scf_types.convert_terminator]


class ConvertXeGPUToXeVM(Pass, name="convert-xegpu-to-xevm"):
    """Lower XeGPU that has been distributed to lanes to XeVM."""

    portable: bool = option(
        default=False, help="for the CPU: addresses of 64 bits throughout, and any alignment"
    )

    def run(self, root: Operation) -> None:
        stateful = any(map(blocks.sets_offsets, root.walk()))
        types = XeTypeConverter(self.portable)
        casts = {UnrealizedConversionCast.name: _keeps_cast}
        convert(root, patterns(stateful), illegal=[xegpu.dialect], legal_if=casts, types=types)
