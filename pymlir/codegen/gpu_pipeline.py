"""From a source module to kernels and their launches, and from there to a chip's binaries."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.codegen import limits, targets
from pymlir.conversion.structured import dialects_in, lower_structure
from pymlir.dialects import gpu, llvm
from pymlir.ir import IntegerAttr, MLIRError, Operation, Symbols, i32, symbol_name
from pymlir.ir.equivalence import equivalent
from pymlir.rewrite import run_passes

TUNING = (
    "gpu-pipeline-copies",
    "gpu-eliminate-barriers",
    "gpu-choose-layouts",
    "gpu-unroll-private-loops",
    "gpu-narrow-indices",
)
"""The passes that make kernels faster and leave their results as they are, in order."""

_FINAL_OPS = ("builtin.module", "gpu.binary", "gpu.launch_func")


class Options(NamedTuple):
    """How to compile. `tuning` names the passes that only make kernels faster."""

    chip: str = "gfx942"
    wave_size: int = 64
    fp_contract: bool = False
    runtime: str = "HIP"
    tuning: tuple[str, ...] = TUNING


def _run(root: Operation, *steps: str) -> None:
    run_passes(root, *steps, verify_each=False)


def _tile_linalg(module: Operation, options: Options) -> None:
    chip, settings = options.chip, f"wave-size={options.wave_size}"
    if chip in ("gfx90a", "gfx942", "gfx950"):
        settings += " matrix-cores=mfma"
    elif chip in targets.CHIPS["nvptx"] and chip not in ("sm_70", "sm_75"):
        settings += " matrix-cores=mma-sync"
    elif not any(chip in chips for chips in targets.CHIPS.values()):
        settings += " on-host"
    _run(module, f"air-tile-linalg{{{settings}}}")


def prepare(module: Operation, options: Options) -> None:
    """Leave host code with `gpu.launch_func`, and `gpu.module`s whose kernels are structured."""
    if not 1 <= options.wave_size <= 1024:
        raise MLIRError(f"the wave size must be from 1 to 1024, not {options.wave_size}")
    if "linalg" in dialects_in(module):
        _tile_linalg(module, options)
    if "air" in dialects_in(module):
        _run(module, f"air-to-rocdl{{wave-size={options.wave_size}}}")
    if "linalg" in dialects_in(module):
        _run(module, "convert-linalg-to-loops")
    if "affine" in dialects_in(module):
        _run(module, "lower-affine")
    _run(module, "gpu-launch-sink-index-computations", "air-gpu-outlining")
    if {"xegpu", "xevm"} & dialects_in(module):
        options = options._replace(wave_size=16)  # As Intel's programs are written.
        is_foreign = options.chip not in targets.CHIPS["xevm"]
        _run(module, f"convert-xegpu-to-xevm{{portable={str(is_foreign).lower()}}}")
    limits.check_launches(module, options.chip)
    for function in module.walk(gpu.Func):
        if gpu.wave_size_of(function) is None:
            asked = function.attributes.get("intel_reqd_sub_group_size")
            function.set_attribute(gpu.WAVE_SIZE, asked or IntegerAttr(options.wave_size, i32))


def merge_kernels(module: Operation) -> gpu.Module:
    """Gather a prepared module's device code in one `gpu.module`. Its launches no longer hold.

    Kernels whose names clash get a suffix. What outlining copied into several is kept once.
    """
    modules = list(module.walk(gpu.Module))
    if not modules:
        start = module.regions[0].entry.first_op or module
        raise MLIRError("the program has no kernels", start.site)
    first, symbols = modules[0], Symbols()
    for op in [op for other in modules[1:] for op in other.body.entry]:
        twin = symbols.table(first).get(symbol_name(op) or "")
        if twin is None or gpu.is_kernel(op):
            symbols.insert(first, op)
        elif not equivalent(twin, op):
            raise op.error("has the name of another module's symbol, so they cannot share a binary")
    return first


def lower_kernels(module: gpu.Module, options: Options) -> None:
    """Tune a prepared module, and lower it to the llvm dialect with a target for the chip."""
    back_end = targets.for_chip(options.chip)
    _run(module, f"fuse-multiply-add{{everywhere={str(options.fp_contract).lower()}}}")
    _run(module, *options.tuning)
    if "matrix_core" in dialects_in(module):
        _run(module, "convert-matrix-core-to-llvm")
    back_end.lower(module, options)
    for function in module.walk(llvm.Func):
        if not function.is_external and not gpu.is_kernel(function):
            function.linkage = "internal"  # So that it goes once it is inlined.


def serialize(module: gpu.Module, format: targets.Format = "binary") -> bytes:
    """The code object, assembly or LLVM IR of a lowered module."""
    assert module.targets
    return targets.serialize(module, module.targets[0], format)


def compile_kernels(module: gpu.Module, options: Options) -> bytes:
    """The code object of a prepared module, which is used up."""
    lower_kernels(module, options)
    return serialize(module)


def lower_host(module: Operation) -> None:
    """With the kernels lowered: leave `gpu.binary`s, and host code in the llvm dialect."""
    _run(module, "gpu-module-to-binary")
    lower_structure(module)
    _run(module, "gpu-async-region", "gpu-to-llvm", "reconcile-unrealized-casts")
    for op in module.walk():
        if op.dialect_name != "llvm" and op.name not in _FINAL_OPS:
            raise op.error("cannot be lowered to the llvm dialect")
