"""Runs a function's one launch: on a real GPU, on the CPU target, or in an AMDGPU emulator."""

import os
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir import constant_int, lookup_symbol
from pymlir.runtime.device import open_device
from tests.codegen.code_objects import kernels, metadata
from tests.codegen.emulator import run as run_emulated
from tests.support import needs, shared

EMULATED = ["gfx942", "gfx1100"]
GPUS = [*EMULATED, "cuda", "hip"]
AIRCC_PIPELINES = (
    "builtin.module(func.func(lower-affine,convert-linalg-to-loops,convert-scf-to-cf),gpu-kernel-outlining)",
    "builtin.module(rocdl-attach-target{chip=gfx942 O=3},gpu.module(convert-gpu-to-rocdl{chipset=gfx942 runtime=HIP},reconcile-unrealized-casts),gpu-module-to-binary,func.func(gpu-async-region),gpu-to-llvm,convert-to-llvm,reconcile-unrealized-casts)",
)
"""What MLIR-AIR runs after its own two passes."""


def device(target):
    """The device of a target; skips the test without one."""
    try:
        return open_device(target)
    except pymlir.MLIRError as error:
        pytest.skip(str(error))


def lld():
    from pymlir.codegen.linker import find_lld

    try:
        return find_lld()
    except pymlir.MLIRError as error:
        pytest.skip(str(error))


def emulator():
    """Has `run(binary, kernel, grid, block, arguments, dynamic_bytes=0)`; skips without it."""
    tools = shared("tools/emulate_amdgpu.py").parent
    if not os.environ.get("TINYGRAD_SRC"):
        pytest.skip("TINYGRAD_SRC does not name a checkout of tinygrad, which has the emulator")
    needs("clang")
    lld()
    return SimpleNamespace(run=partial(_emulate, tools))


def _emulate(tools, binary, kernel, grid, block, *arguments):
    lanes = (facts := kernels(binary)[kernel])[".wavefront_size"]
    if lanes == 64 and "gfx9" not in metadata(binary)["amdhsa.target"]:
        pytest.skip("the emulator lacks RDNA's 64-lane mode")
    if facts[".private_segment_fixed_size"] and np.prod(block) > lanes:
        pytest.skip("the emulator's waves share one scratch buffer")
    run_emulated(tools, binary, kernel, grid, block, *arguments)


def compiled(text, chip, format="binary", **options):
    """The module with its launches, and its kernels compiled together."""
    module = pymlir.parse(text)
    return module, flow.compile(module, Options(find_chip(chip), format, **options)).output


def fields(value):
    """A kernel's arguments for one value, as specs/kernel-abi.md has them."""
    if not isinstance(value, np.ndarray):
        return [value]
    return [value, value, 0, *value.shape, *[each // value.itemsize for each in value.strides]]


def run(where, text, name, *arguments, **options):
    if not where.startswith("gfx"):
        device(where)
        pymlir.compile(text, where, **options)[name](*arguments)
        return
    emulate = emulator().run
    module, binary = compiled(text, where, **options)
    (op,) = lookup_symbol(module, name).walk(gpu.LaunchFunc)
    given = [field for value in op.arguments for field in fields(arguments[value.number])]
    grid, block = [[constant_int(each) for each in sizes] for sizes in (op.grid, op.threads)]
    memory = op.dynamic_shared_memory_size
    emulate(binary, op.kernel.leaf, grid, block, given, memory and constant_int(memory) or 0)


def launch(signature, body, threads=(64, 1, 1), groups=1, clauses=""):
    """A function @f that runs `body`, in which %t numbers the work-items of work-group %b."""
    x, y, z = threads
    return f"""
func.func @f({signature}) {{
  %one = arith.constant 1 : index
  %groups = arith.constant {groups} : index
  %nx = arith.constant {x} : index
  %ny = arith.constant {y} : index
  %nz = arith.constant {z} : index
  %bytes = arith.constant 1024 : i32
  gpu.launch blocks(%b, %by, %bz) in (%gx = %groups, %gy = %one, %gz = %one)
      threads(%tx, %ty, %tz) in (%sx = %nx, %sy = %ny, %sz = %nz) {clauses} {{
    %t = affine.apply affine_map<(x, y, z) -> (x + {x} * y + {x * y} * z)>(%tx, %ty, %tz)
    {body}
    gpu.terminator
  }}
  return
}}"""
