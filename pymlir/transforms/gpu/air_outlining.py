"""Outlining with the kernel names and the order of parameters of specs/kernel-abi.md."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cmp_to_key
from typing import Any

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
        return sorted(launch.body.captured_values(), key=_place_of)


@cmp_to_key
def _place_of(first: Value, second: Value) -> int:
    """Outer blocks come first."""
    if first.block is not second.block:
        return -1 if _block_place(first) < _block_place(second) else 1
    if first.op is second.op:
        return first.number - second.number
    return -1 if first.op is None or (second.op and first.op.is_before(second.op)) else 1


def _block_place(value: Value) -> tuple[int, int]:
    block: Any = value.block
    return len(list(block.parent_op.ancestors())), block.parent_region.blocks.index(block)


class AirGpuOutlining(Pass, name="air-gpu-outlining"):
    """As MLIR-AIR's: outline each `gpu.launch`, and lower linalg, affine and scf to branches."""

    def run(self, root: Operation) -> None:
        steps = Steps(root)
        steps.run_if("linalg.", "convert-linalg-to-loops")
        steps.run_if("affine.", "lower-affine")
        steps.run("gpu-launch-sink-index-computations")
        steps.run("gpu-outline-launches")
        steps.run_if("scf.", "convert-scf-to-cf")
