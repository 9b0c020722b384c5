"""The back end for Intel's GPUs. It gives SPIR-V, which the driver compiles when it loads it."""

from __future__ import annotations

from pymlir.chips import Chip, find_chip
from pymlir.codegen import limits, toolchain
from pymlir.codegen.llvm_ir import translate
from pymlir.codegen.targets import Format, Resources
from pymlir.codegen.xevm.bfloat import emulate_bfloat
from pymlir.codegen.xevm.block_arguments import split_block_arguments
from pymlir.codegen.xevm.kernels import XeLowering
from pymlir.codegen.xevm.masks import expand_masked_accesses
from pymlir.codegen.xevm.surfaces import guard_block_accesses
from pymlir.codegen.xevm.tiles import warn_of_missing_builtins
from pymlir.codegen.xevm.vectors import legalize_vectors
from pymlir.dialects import gpu, xevm
from pymlir.ir import Attribute, MLIRError, Operation
from pymlir.rewrite import Pass

OBJECT_KIND = "assembly"
_EXTENSIONS = (
    "SPV_EXT_relaxed_printf_string_address_space",
    "SPV_EXT_shader_atomic_float_add",
    "SPV_EXT_shader_atomic_float_min_max",
    "SPV_INTEL_subgroups",
)
_OUTPUTS: dict[Format, toolchain.Output] = {"llvm": "llvm", "isa": "isa", "binary": "object"}


class ConvertGpuToXeVM(Pass, name="convert-gpu-to-xevm"):
    """Lower all that a `gpu.module` holds to the llvm dialect, with Intel's built-ins."""

    anchor = "gpu.module"

    def run(self, root: Operation) -> None:
        assert isinstance(root, gpu.Module)
        warn_of_missing_builtins(root)
        guard_block_accesses(root)
        XeLowering(root).run()


def target(chip: Chip) -> Attribute:
    return xevm.TargetAttr(chip=chip.name)


def lowering(chip: Chip, runtime: str) -> list[Pass]:
    return [ConvertGpuToXeVM()]


def legalize(module: Operation) -> None:
    """Rewrite what the llvm dialect has and SPIR-V lacks."""
    expand_masked_accesses(module)
    legalize_vectors(module)
    emulate_bfloat(module)
    split_block_arguments(module)


def serialize(module: gpu.Module, target: Attribute, format: Format) -> bytes:
    assert isinstance(target, xevm.TargetAttr)
    chip = find_chip(target.chip, "xevm")
    if not 0 <= target.O <= 3:
        raise MLIRError(f"the optimisation level must be from 0 to 3, not {target.O}")
    limits.check_memory(module, chip)
    limits.external_calls(module, lambda name: name.startswith(("_Z", "__spirv", "__builtin_IB")))
    module = module.clone()
    legalize(module)
    extensions = f"--spirv-ext={','.join('+' + each for each in _EXTENSIONS)}"
    # VectorCombine would narrow loads to lengths that SPIR-V lacks, such as 1 and 7. After loop
    # strength reduction, which the driver does anyway, LLVM 22 loses some truncations.
    options = extensions, "--disable-vector-combine", "--disable-lsr"
    machine = toolchain.Machine(target.triple, "", level=target.O, options=options)
    source, output = translate(module), _OUTPUTS[format]
    return toolchain.remembered(
        [source, machine, output], lambda: toolchain.emit(source, machine, output)
    )


def resources(module: gpu.Module, target: Attribute) -> list[Resources]:
    """Registers and scratch are the driver's choice."""
    return [Resources(k.sym_name, limits.workgroup_bytes(k)) for k in limits.kernels_of(module)]
