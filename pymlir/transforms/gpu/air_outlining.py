"""Outlining with the kernel names and the order of parameters of specs/kernel-abi.md."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pymlir.dialects import gpu
from pymlir.ir import Operation, Value
from pymlir.rewrite import Pass
from pymlir.rewrite.manager import Steps
from pymlir.transforms.gpu.kernel_outlining import GpuKernelOutlining

__all__ = ["AirGpuOutlining", "GpuOutlineLaunches"]


class GpuOutlineLaunches(GpuKernelOutlining, name="gpu-outline-launches"):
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


class AirGpuOutlining(Pass, name="air-gpu-outlining"):
    """As MLIR-AIR's: outline each `gpu.launch`, and lower linalg, affine and scf to branches."""

    def run(self, root: Operation) -> None:
        steps = Steps(root)
        steps.run_if("linalg.", "convert-linalg-to-loops")
        steps.run_if("affine.", "lower-affine")
        steps.run("gpu-launch-sink-index-computations")
        steps.run("gpu-outline-launches")
        steps.run_if("scf.", "convert-scf-to-cf")
