"""The back end for NVIDIA's GPUs. It gives PTX, which the driver compiles when it loads it."""

from __future__ import annotations

import os
import re
import sysconfig

from pymlir.chips import Chip, find_chip
from pymlir.codegen import limits, targets, toolchain
from pymlir.codegen.llvm_ir import translate
from pymlir.codegen.targets import Format, Resources
from pymlir.conversion.convert_gpu_to_nvvm import ConvertGpuToNVVM
from pymlir.dialects import gpu, llvm, nvvm
from pymlir.ir import Attribute, MLIRError
from pymlir.rewrite import Pass
from pymlir.transforms.gpu.atomics import GpuFenceAtomics, GpuScopeAtomics

OBJECT_KIND = "assembly"
_DRIVER_FUNCTIONS = ("vprintf", "malloc", "free", "__assertfail")


def _machine(module: gpu.Module, target: Attribute) -> toolchain.Machine:
    """Refuses the instructions that the chip lacks, and asks for the PTX that the others need."""
    assert isinstance(target, nvvm.TargetAttr)
    chip, version = find_chip(target.chip, "nvptx"), 0
    for op in module.walk():
        if isinstance(op, nvvm.Instruction):
            if op.since > chip.version:
                raise op.error(f"needs sm_{op.since} or later, not {chip}")
            version = max(version, op.ptx_version())
    # LLVM picks the oldest PTX that knows the chip. From Blackwell on, that has them all.
    is_chosen = not version or chip.version >= 100 or "+ptx" in target.features
    features = target.features if is_chosen else f"{target.features},+ptx{version}".strip(",")
    return toolchain.Machine(target.triple, chip.name, features, target.O)


def target(chip: Chip) -> Attribute:
    return nvvm.TargetAttr(O=3, chip=chip.name)


def lowering(chip: Chip, runtime: str) -> list[Pass]:
    return [
        GpuScopeAtomics(device="device", workgroup="block"),
        ConvertGpuToNVVM(),
        GpuFenceAtomics(),
    ]


def _libdevice(user: llvm.Call) -> bytes:
    wheel = os.path.join(sysconfig.get_path("purelib"), "nvidia/cu13")
    for prefix in toolchain.install_prefixes(["CUDA_HOME", "CUDA_PATH"], wheel, "/usr/local/cuda"):
        if os.path.isfile(path := os.path.join(prefix, "nvvm/libdevice/libdevice.10.bc")):
            with open(path, "rb") as file:
                return file.read()
    advice = "install pymlir with its 'cuda' extra, or set CUDA_HOME to a CUDA toolkit"
    raise MLIRError(f"'{user.callee}' needs NVIDIA's libdevice: {advice}", user.site)


def serialize(module: gpu.Module, target: Attribute, format: Format) -> bytes:
    machine = _machine(module, target)
    limits.check_memory(module, find_chip(machine.chip))
    for kernel in limits.kernels_of(module):
        if not re.fullmatch(r"[A-Za-z_$][\w$]*", kernel.sym_name, re.ASCII):
            raise MLIRError("a kernel's name in PTX has only letters, digits, _ and $", kernel.site)
    calls = limits.external_calls(module, lambda n: n.startswith("__nv_") or n in _DRIVER_FUNCTIONS)
    user = next((call for call in calls if f"{call.callee}".startswith("__nv_")), None)
    libraries, source = [_libdevice(user)] if user else [], translate(module)
    output: toolchain.Output = "llvm" if format == "llvm" else "isa"
    code = toolchain.remembered(
        [source, machine, output, *libraries],
        lambda: toolchain.emit(source, machine, output, libraries),
    )
    if output == "isa" and b"__local_depot" in code:
        for kernel, scratch in zip(limits.kernels_of(module), _scratch_bytes(code), strict=True):
            limits.warn_of_scratch(kernel, scratch)
    return code


def _scratch_bytes(ptx: bytes) -> list[int]:
    kernels = [text.partition(b"\n}")[0] for text in ptx.split(b".visible .entry ")[1:]]
    depots = [re.search(rb"__local_depot\d+\[(\d+)\]", text) for text in kernels]
    return [int(depot[1]) if depot else 0 for depot in depots]


def resources(module: gpu.Module, target: Attribute) -> list[Resources]:
    """Registers, and so occupancy, are the driver's choice."""
    scratch = _scratch_bytes(targets.serialize(module, target, "isa"))
    return [
        Resources(kernel.sym_name, limits.workgroup_bytes(kernel), size)
        for kernel, size in zip(limits.kernels_of(module), scratch, strict=True)
    ]
