"""MLIR-AIR's name for outlining kernels."""

from __future__ import annotations

from pymlir.transforms.gpu_kernel_outlining import GpuKernelOutlining


class AirGpuOutlining(GpuKernelOutlining, name="air-gpu-outlining"):
    """Move each `gpu.launch` that `air-to-rocdl` made into a kernel with a known block size."""
