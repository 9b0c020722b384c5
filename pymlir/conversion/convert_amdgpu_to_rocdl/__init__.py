"""Lowers the amdgpu dialect to rocdl, for one chip."""

from __future__ import annotations

from typing import Any

from pymlir.chips import Chip, find_chip
from pymlir.conversion.convert_amdgpu_to_rocdl import matrices, memory, packing, waves
from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import amdgpu, gpu
from pymlir.ir import Attribute, Operation
from pymlir.rewrite import Converted, Pass, Pattern, convert, lowering, option

__all__ = ["ConvertAMDGPUToROCDL", "address_spaces", "patterns"]

_RULES: dict[type, Any] = memory.RULES | matrices.RULES | packing.RULES | waves.RULES


def address_spaces() -> dict[Attribute, int]:
    spaces = amdgpu.AddressSpace
    return {spaces.attribute(name): number for name, number in spaces.enum.cases.items()}


def patterns(chip: Chip) -> list[Pattern]:
    """For a conversion with an `LLVMTypeConverter` that knows the `address_spaces`."""

    def lower_amdgpu(op: Operation, new: Converted) -> Any:
        for kind in type(op).__mro__:
            if kind in _RULES:
                return _RULES[kind](op, new, chip)
        raise op.error(f"is for gfx1250, and cannot be lowered for {chip}")

    return [lowering(roots=amdgpu.dialect.ops.values())(lower_amdgpu)]


class ConvertAMDGPUToROCDL(Pass, name="convert-amdgpu-to-rocdl"):
    """Lower the amdgpu dialect to the rocdl and llvm dialects."""

    chipset: str = option(default="gfx942", help="the chip")

    def run(self, root: Operation) -> None:
        numbers = {"global": 1, "workgroup": 3, "private": 5}
        spaces = {gpu.AddressSpace.attribute(name): number for name, number in numbers.items()}
        types = LLVMTypeConverter(address_spaces=spaces | address_spaces())
        chosen = patterns(find_chip(self.chipset, "amdgpu"))
        convert(root, chosen, illegal=[amdgpu.dialect], types=types)
