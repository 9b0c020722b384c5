"""MLIR-AIR's 4096 x 4096 matmul on a GPU, beside upstream's compilation of the same schedule.

Upstream's tools need not be on the machine with the GPU:

    python benchmarks/gpu_matmul.py baseline matmul_upstream_lowering.mlir > baseline.mlir
    python benchmarks/gpu_matmul.py time air_sync.mlir baseline.mlir [--ablate] [--cublas]
    python benchmarks/gpu_matmul.py compile air_sync.mlir matmul_upstream_lowering.mlir
"""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

import pymlir
from pymlir.chips import find_chip
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.driver.options import TUNING, Options
from pymlir.ir import MemRefType, Operation, constant_int
from pymlir.runtime.device import Device, open_device

SIZE = 4096
_OUTLINE = "func.func(lower-affine,convert-scf-to-cf),gpu-kernel-outlining"
# Upstream's linalg pass moves constants out of the launch, which would slow the baseline's kernel.
_FIRST = _OUTLINE.replace("lower-affine", "lower-affine,convert-linalg-to-loops")
_NVIDIA = (
    "nvvm-attach-target{chip=sm_90 O=3},gpu.module(convert-gpu-to-nvvm,reconcile-unrealized-casts),"
    "gpu-module-to-binary{format=isa}"
)
_AMD = (
    "rocdl-attach-target{chip=gfx942 O=3},"
    "gpu.module(convert-gpu-to-rocdl{chipset=gfx942 runtime=HIP},reconcile-unrealized-casts),"
    "gpu-module-to-binary"
)
_HOST = "func.func(gpu-async-region),gpu-to-llvm,convert-to-llvm,reconcile-unrealized-casts"


def upstream(*passes: str) -> list[str]:
    return ["mlir-opt-22", f"--pass-pipeline=builtin.module({','.join(passes)})"]


def baseline(arguments: argparse.Namespace) -> None:
    """The program is written for waves of 64 lanes, so a lane id is the thread id modulo 64."""
    lane = r"""\1_thread = gpu.thread_id x
        \1_wave = arith.constant 64 : index
        \1 = arith.remui \1_thread, \1_wave : index"""
    text = re.sub(r"(%\w+) = gpu.lane_id", lane, arguments.lowering.read_text())
    text = text.replace(", 5>", ", #gpu.address_space<private>>")  # 5 is AMD's number for it.
    subprocess.run(upstream(_OUTLINE, _NVIDIA), input=text, text=True, check=True)


def launcher(
    device: Device, module: Operation, binary: bytes, matrices: list[int]
) -> Callable[[], None]:
    """Starts the module's one launch, whose operands are constants and the function's matrices."""
    (op,) = module.walk(gpu.LaunchFunc)
    words: list[int] = []
    for value in op.arguments:
        if isinstance(value.type, MemRefType):
            words += [matrices[value.number]] * 2 + [0, SIZE, SIZE, SIZE, 1]
        else:
            words.append(constant_int(value) or 0)  # The only float is zero.
    storage = np.array(words, np.uint64)
    pointers = storage.ctypes.data + 8 * np.arange(len(words), dtype=np.uint64)
    x, y, z, i, j, k = [constant_int(size) or 0 for size in op.grid + op.threads]
    kernel = device.kernel(device.load(binary), op.kernel.leaf)
    kept = storage, pointers
    return lambda: device.launch(kernel, (x, y, z), (i, j, k), 0, kept[1].ctypes.data)


def milliseconds(device: Device, start: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        before = device.record()
        start()
        return device.elapsed(before, device.record())

    return median([once() for _ in range(repeats + 3)][3:])


def run_times(arguments: argparse.Namespace) -> None:
    device = open_device("cuda")
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    expected, result = a.astype(np.float64) @ b, np.empty_like(a)
    matrices = [device.allocate(a.nbytes) for _ in range(3)]
    print(f"{device.name}; the median of {arguments.repeats} launches")

    def measure(start: Callable[[], object]) -> float:
        for address, values in zip(matrices, (a, b, np.full_like(a, np.nan)), strict=True):
            device.copy(address, values.ctypes.data, a.nbytes)
        taken = milliseconds(device, start, arguments.repeats)
        device.copy(result.ctypes.data, matrices[2], a.nbytes)
        np.testing.assert_allclose(result, expected, atol=5e-3)
        return taken

    def ours(fp_contract: bool, tuning: tuple[str, ...]) -> float:
        module = pymlir.parse(arguments.program.read_text())
        options = Options(find_chip(device.chip), fp_contract=fp_contract, tuning=tuning)
        binary = flow.compile(module, options).output
        return measure(launcher(device, module, binary, matrices))

    theirs = pymlir.parse(arguments.baseline.read_text(), allow_unregistered=True)
    theirs.run("canonicalize")  # For the launch's sizes; the kernel is already compiled.
    (binary,) = theirs.walk(gpu.Binary)
    reference = measure(launcher(device, theirs, binary.selected.data, matrices))
    print(f"{'upstream':36} {reference:6.2f} ms")
    variants = {"pymlir": TUNING}
    if arguments.ablate:
        for name in TUNING:
            variants[f"  without {name}"] = tuple([p for p in TUNING if p != name])
        variants["  with no tuning"] = ()
    for title, tuning in variants.items():
        plain, fused = ours(False, tuning), ours(True, tuning)
        print(
            f"{title:36} {plain:6.2f} ms, {reference / plain:.2f} times upstream's speed; "
            f"with --fp-contract {fused:.2f} ms, {reference / fused:.2f} times"
        )
    if arguments.cublas:
        print(f"{'cuBLAS, no TF32':36} {measure(cublas(matrices)):6.2f} ms")


def cublas(matrices: list[int]) -> Callable[[], object]:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library, handle = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path), ctypes.c_void_p()
    library.cublasCreate_v2(ctypes.byref(handle))
    a, b, c = map(ctypes.c_void_p, matrices)
    one, zero = [ctypes.pointer(ctypes.c_float(each)) for each in (1, 0)]
    # Its matrices are column-major, so the factors change places.
    sizes = 0, 0, SIZE, SIZE, SIZE
    return lambda: library.cublasSgemm_v2(handle, *sizes, one, b, SIZE, a, SIZE, zero, c, SIZE)


def cpu_seconds(commands: list[list[str]], source: bytes, environment: dict[str, str]) -> float:
    """Of commands that each read what the one before wrote, with their child processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        source = subprocess.check_output(command, input=source, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compile_times(arguments: argparse.Namespace) -> None:
    """From text to a linked gfx942 code object, with no kernel cached."""
    from pymlir.codegen.linker import find_lld

    program, lowering = arguments.program.read_bytes(), arguments.lowering.read_bytes()
    ways = {
        "pymlir-cc": ([[sys.executable, "-m", "pymlir.tools.cc", "-", "--emit=binary"]], program),
        "upstream, MLIR-AIR's pipelines": ([upstream(_FIRST), upstream(_AMD, _HOST)], lowering),
        "upstream, one command with no host code": ([upstream(_OUTLINE, _AMD)], lowering),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    with tempfile.TemporaryDirectory() as folder:
        # Upstream wants the linker and the device libraries under one prefix.
        Path(folder, "llvm/bin").mkdir(parents=True)
        Path(folder, "llvm/bin/ld.lld").symlink_to(find_lld())
        rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
        libraries = rocm / "amdgcn" if (rocm / "amdgcn").exists() else rocm / "lib/amdgcn"
        Path(folder, "amdgcn").symlink_to(libraries)
        environment = os.environ | {"PYMLIR_CACHE_DIR": folder, "ROCM_PATH": folder}
        for _ in range(arguments.repeats):
            shutil.rmtree(Path(folder, "kernels"), ignore_errors=True)
            for name, (commands, source) in ways.items():
                times[name].append(cpu_seconds(commands, source, environment))
    ours = median(times.pop("pymlir-cc"))
    print(f"CPU time, the median of {arguments.repeats} runs\n{'pymlir-cc':42} {ours:.2f} s")
    for name, each in times.items():
        theirs = median(each)
        print(f"{name:42} {theirs:.2f} s; pymlir takes {ours / theirs:.2f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for name, work, files in (
        ("baseline", baseline, ["lowering"]),
        ("time", run_times, ["program", "baseline"]),
        ("compile", compile_times, ["program", "lowering"]),
    ):
        command = commands.add_parser(name)
        command.set_defaults(work=work)
        command.add_argument("--repeats", type=int, default=10)
        for file in files:
            command.add_argument(file, type=Path)
        if work is run_times:
            command.add_argument(
                "--ablate", action="store_true", help="leave out each pass in turn"
            )
            command.add_argument("--cublas", action="store_true")
    arguments = parser.parse_args()
    arguments.work(arguments)


if __name__ == "__main__":
    main()
