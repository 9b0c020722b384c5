"""The back end for AMD's GPUs: LLVM's AMDGPU target, ROCm's device libraries, and lld."""

from __future__ import annotations

import re

from pymlir.chips import Chip, find_chip
from pymlir.codegen import limits, targets, toolchain
from pymlir.codegen.amdgpu.rocm import PROVIDED, device_libraries
from pymlir.codegen.linker import link_shared
from pymlir.codegen.llvm_ir import translate
from pymlir.codegen.targets import Format, Resources
from pymlir.conversion.convert_gpu_to_rocdl import LOWERED_FOR, WAVE64, ConvertGpuToROCDL
from pymlir.dialects import gpu, rocdl
from pymlir.ir import Attribute, MLIRError, StringAttr
from pymlir.rewrite import Pass
from pymlir.transforms.gpu.atomics import GpuScopeAtomics
from pymlir.transforms.gpu.buffer_loads import AMDGPUUseBufferLoads

OBJECT_KIND = "bin"
_SCRATCH_KEYS = b".private_segment_fixed_size", b".vgpr_spill_count"
_TRAP = """
define internal void @pymlir.trap() cold noinline norecurse noreturn nounwind {
  call void @llvm.trap()
  unreachable
}
"""


def target(chip: Chip) -> Attribute:
    # Version 6 of the code object would need ROCm 6.3.
    return rocdl.TargetAttr(O=3, chip=chip.name, abi="500")


def lowering(chip: Chip, runtime: str) -> list[Pass]:
    loads = [AMDGPUUseBufferLoads(chip=chip)] if chip.has_buffer_loads else []
    return [*loads, GpuScopeAtomics(), ConvertGpuToROCDL(chipset=chip.name, runtime=runtime)]


def _is_provided(name: str) -> bool:
    return any(map(name.startswith, PROVIDED.values()))


def _with_traps_outlined(source: str) -> str:
    """LLVM 22 expands a trap for gfx11, and then skips the pseudo-instructions of later blocks."""
    source, count = re.subn(r'(?m)^( *call void @)"llvm\.trap"\(', r"\1pymlir.trap(", source)
    return source + _TRAP * bool(count)


def serialize(module: gpu.Module, target: Attribute, format: Format) -> bytes:
    assert isinstance(target, rocdl.TargetAttr)
    chip = find_chip(target.chip, "amdgpu")
    assumed = module.attributes.get(LOWERED_FOR)
    if isinstance(assumed, StringAttr) and find_chip(assumed.value).generation != chip.generation:
        raise MLIRError(f"the kernels were lowered for {assumed.value}, and cannot run on {chip}")
    limits.check_memory(module, chip)
    calls = limits.external_calls(module, lambda name: bool(target.link) or _is_provided(name))
    wide = "+wavefrontsize64" if WAVE64 in module.attributes else ""
    features = f"{target.features},{wide}".strip(",")
    is_wave64 = chip.wave_size == 64 or "+wavefrontsize64" in features
    libraries = device_libraries(calls, target, is_wave64)
    version = f"--amdhsa-code-object-version={int(target.abi) // 100}"
    machine = toolchain.Machine(target.triple, chip.name, features, target.O, (version,))
    source = translate(module)
    if chip.name.startswith("gfx11"):
        source = _with_traps_outlined(source)

    def make() -> bytes:
        if format == "binary":
            return link_shared(
                toolchain.emit(source, machine, "object", libraries), ["--no-undefined"]
            )
        return toolchain.emit(source, machine, format, libraries)

    code = toolchain.remembered([source, machine, format, *libraries], make)
    figures = [_figures(code, format, key) for key in _SCRATCH_KEYS]
    for kernel, scratch, spilled in zip(limits.kernels_of(module), *figures, strict=False):
        limits.warn_of_scratch(kernel, scratch, spilled)
    return code


def _figures(code: bytes, format: Format, key: bytes) -> list[int]:
    """One for each kernel, from the metadata: YAML in assembly, and MessagePack in a binary."""
    if format != "binary":
        return [int(each) for each in re.findall(re.escape(key) + rb": +(\d+)", code)]
    packed = re.findall(re.escape(key) + rb"([\0-\x7f]|\xcc.|\xcd..|\xce....)", code, re.DOTALL)
    return [int.from_bytes(each[1:] or each, "big") for each in packed]


def resources(module: gpu.Module, target: Attribute) -> list[Resources]:
    """From the remarks that LLVM writes after each kernel's assembly."""
    assembly, found = targets.serialize(module, target, "isa").decode(errors="replace"), []
    for kernel, text in zip(
        limits.kernels_of(module), assembly.split("; Kernel info:")[1:], strict=True
    ):
        figures = dict(reversed(re.findall(r"^; (\w+): (\d+)", text, re.MULTILINE)))
        vector = figures.get("TotalNumVgprs") or figures.get("NumVgprs", "?")
        found.append(
            Resources(
                kernel.sym_name,
                int(figures["LDSByteSize"]),
                int(figures.get("ScratchSize", 0)),
                f"{vector} vector and {figures.get('TotalNumSgprs', '?')} scalar",
                f"{figures.get('Occupancy', '?')} waves per SIMD",
            )
        )
    return found
