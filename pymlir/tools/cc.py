"""pymlir-cc: compile an MLIR or OpenCL C program ahead of time, for a GPU or the CPU."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from math import prod
from typing import Any

import pymlir
from pymlir.chips import Chip, all_chips, find_chip
from pymlir.codegen import limits, targets, toolchain
from pymlir.codegen.cpu.machine import host_chip
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.driver.options import TUNING, Options
from pymlir.ir import MLIRError, Operation
from pymlir.ir.diagnostics import handle_diagnostics
from pymlir.tools import debug_flags
from pymlir.tools.command import (
    ArgumentParser,
    add_schedules,
    exit_code,
    load_plugin,
    read_source,
    write_output,
)


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = ArgumentParser(prog="pymlir-cc", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("input", help="an .mlir or .cl file; - is MLIR on standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="standard output by default")
    add("--target", default="gpu", choices=("gpu", "cpu"), help="gpu by default")
    add(
        "--cpu-arch",
        default="",
        metavar="CPU",
        help="such as x86-64-v3; else this CPU",
    )
    add(
        "--check",
        action=argparse.BooleanOptionalAction,
        help="on the CPU, also watch barriers and divisors; or drop even the bounds tests",
    )
    chips = ", ".join([chip.name for chip in all_chips() if not chip.has_host_memory])
    add("--gpu-arch", default="gfx942", metavar="CHIP", help=f"gfx942 by default; any of {chips}")
    add(
        "--gpu-runtime",
        default="HIP",
        choices=("HIP", "OpenCL"),
        help="whose printf AMD kernels call",
    )
    add("--wave-size", type=int, metavar="N", help="the lanes of a wave (usually 64)")
    add("--fp-contract", action="store_true", help="fuse multiplies and adds")
    add_schedules(parser)
    add("--no-tuning", action="store_true", help="skip the passes that only make kernels faster")
    add(
        "--emit",
        choices=("input", "mlir", "llvm", "isa", "binary", "object", "shared", "header"),
        help="the MLIR as read or as lowered (the default for a GPU); LLVM IR (the default for the "
        "CPU) or assembly; a GPU's code object; or an object, shared library or header for C",
    )
    add(
        "--arguments",
        default="apart",
        choices=("apart", "any"),
        help="any: a GPU's linalg kernels take arrays that overlap, and are fused less",
    )
    add("--tmpdir", metavar="FOLDER", help="keep the MLIR of each stage there")
    add("-v", "--verbose", action="store_true", help="report kernels' resources, and host work")
    add("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="for .cl")
    add("-cl-std", metavar="VERSION", help="for .cl: CL1.2 by default, or up to CL3.0")
    add("-I", dest="includes", action="append", default=[], metavar="FOLDER", help="for .cl")
    add(
        "--load-plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="import a module or .py file that defines dialects",
    )
    debug_flags.add_flags(parser)
    add("--version", action="version", version=f"pymlir {pymlir.__version__}")
    return parser.parse_args(argv)


def _read(arguments: argparse.Namespace) -> Operation:
    source = read_source(arguments.input)
    if not arguments.input.lower().endswith(".cl"):
        return pymlir.parse(source)
    from pymlir.frontend.opencl import translate

    options = [f"-D{each}" for each in arguments.defines]
    options += [f"-I{each}" for each in arguments.includes]
    return translate(source, options + [f"-cl-std={arguments.cl_std}"] * bool(arguments.cl_std))


def _resources(kernels: gpu.Module, chip: Chip) -> list[targets.Resources]:
    """PTX leaves registers to the driver, which is asked if this machine has the chip."""
    assert kernels.targets
    with handle_diagnostics(lambda warning: None):  # The real compilation gives them.
        found = targets.back_end_of(chip).resources(kernels, kernels.targets[0])
    if chip.back_end == "nvptx":
        from pymlir.runtime import cuda

        with suppress(MLIRError):
            if (device := cuda.connect()).chip == chip.name:
                ptx = targets.serialize_first(kernels, "binary")
                sizes = map(_threads, limits.kernels_of(kernels))
                return [device.measure(ptx, *pair) for pair in zip(found, sizes, strict=True)]
    return found


def _threads(kernel: Operation) -> int:
    sizes: Any = kernel.attributes["nvvm.maxntid"]
    return int(prod(sizes.values))


def _report(kernels: gpu.Module, chip: Chip) -> None:
    for each in _resources(kernels, chip):
        unknown = "set by the driver"
        scratch = unknown if each.scratch_bytes is None else f"{each.scratch_bytes} bytes"
        lines = (
            f"{each.kernel} on {chip}:",
            f"  registers: {each.registers or unknown}",
            f"  work-group memory: {each.workgroup_bytes} bytes",
            f"  scratch: {scratch}",
            f"  occupancy: {each.occupancy or unknown}",
        )
        print(*lines, sep="\n", file=sys.stderr)


def _compile(module: Operation, chip: Chip, arguments: argparse.Namespace) -> str | bytes:
    def watch(stage: str, module: Operation) -> None:
        if arguments.tmpdir is not None:
            os.makedirs(arguments.tmpdir, exist_ok=True)
            stem = os.path.splitext(os.path.basename(arguments.input))[0]
            write_output(os.path.join(arguments.tmpdir, f"{stem}.{stage}.mlir"), f"{module}\n")
        if arguments.verbose and stage == "lowered":
            for kernels in module.walk(gpu.Module):
                _report(kernels, chip)

    options = Options(
        chip,
        arguments.emit,
        arguments.wave_size,
        arguments.fp_contract,
        arguments.check,
        cpu=arguments.cpu_arch,
        runtime=arguments.gpu_runtime,
        verbose=arguments.verbose,
        schedules=arguments.schedules,
        arguments=arguments.arguments,
        tuning=() if arguments.no_tuning else TUNING,
    )
    with ExitStack() as stack:
        debug_flags.watch(arguments, stack)
        return flow.compile(module, options, watch=watch).output


def _run(arguments: argparse.Namespace) -> int:
    on_cpu = arguments.target == "cpu"
    arguments.emit = arguments.emit or ("llvm" if on_cpu else "mlir")
    if on_cpu and arguments.emit in ("mlir", "binary"):
        raise MLIRError(f"--emit {arguments.emit} is for GPUs; try llvm, isa, object or shared")
    if arguments.emit not in ("input", "header"):
        toolchain.warm_up()
    is_binary = arguments.emit in ("binary", "object", "shared")
    if is_binary and arguments.output == "-" and sys.stdout.isatty():
        raise MLIRError("a binary is not written to a terminal; name a file with -o")
    for plugin in arguments.load_plugin:
        load_plugin(plugin)
    chip = host_chip() if on_cpu else find_chip(arguments.gpu_arch)
    if chip.has_host_memory and not on_cpu:
        raise MLIRError("'cpu' is no GPU; use --target cpu")
    module = _read(arguments)
    output = f"{module}\n" if arguments.emit == "input" else _compile(module, chip, arguments)
    write_output(arguments.output, output)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return exit_code(lambda: _run(_arguments(argv)))


if __name__ == "__main__":
    sys.exit(main())
