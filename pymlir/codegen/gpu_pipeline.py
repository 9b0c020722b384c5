"""From a source module to kernels and their launches, and from there to a chip's binaries."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.dialects import gpu
from pymlir.ir import IntegerAttr, MLIRError, Operation, i32
from pymlir.rewrite import run_passes


class Options(NamedTuple):
    """How to compile. `tune` applies the passes that only make kernels faster."""

    chip: str = "gfx942"
    wave_size: int = 64
    fp_contract: bool = False
    runtime: str = "HIP"
    tune: bool = True


def _dialects_in(root: Operation) -> set[str]:
    return {name.partition(".")[0] for name in {op.name for op in root.walk()}}


def _run(root: Operation, *steps: str) -> None:
    run_passes(root, *steps, verify_each=False)


def prepare(module: Operation, options: Options) -> None:
    """Leave host code with `gpu.launch_func`, and `gpu.module`s whose kernels are structured."""
    if not 1 <= options.wave_size <= 1024:
        raise MLIRError(f"the wave size must be from 1 to 1024, not {options.wave_size}")
    if "air" in _dialects_in(module):
        _run(module, f"air-to-rocdl{{wave-size={options.wave_size}}}")
    if "linalg" in _dialects_in(module):
        _run(module, "convert-linalg-to-loops")
    if "affine" in _dialects_in(module):
        _run(module, "lower-affine")
    _run(module, "gpu-launch-sink-index-computations", "gpu-kernel-outlining")
    for function in module.walk(gpu.Func):
        if gpu.wave_size_of(function) is None:
            function.set_attribute(gpu.WAVE_SIZE, IntegerAttr(options.wave_size, i32))
