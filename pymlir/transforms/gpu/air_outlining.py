"""Outlining with the kernel names and the order of parameters of specs/kernel-abi.md."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pymlir.dialects import gpu
from pymlir.ir import Value
from pymlir.transforms.gpu.kernel_outlining import GpuKernelOutlining

__all__ = ["AirGpuOutlining"]


class AirGpuOutlining(GpuKernelOutlining, name="air-gpu-outlining"):
    """Move each `gpu.launch` into a kernel, whose parameters are in the order of definition."""

    def _kernel_name(self, function_name: str) -> str:
        return super()._kernel_name(re.sub(r"^(?=\d)|\W", "_", function_name, flags=re.ASCII))

    def _parameters(self, launch: gpu.Launch) -> Sequence[Value]:
        # Upstream's order, that of first use, would change with every change to a lowering.
        captured = launch.body.captured_values()
        homes = {value.block for value in captured}
        places: dict[Value, int] = {}
        for op in reversed(list(launch.ancestors())):
            for block in [each for region in op.regions for each in region.blocks if each in homes]:
                for value in (*block.arguments, *[each for op in block for each in op.results]):
                    places[value] = len(places)
        return sorted(captured, key=places.__getitem__)
