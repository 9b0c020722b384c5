"""The small steps between outlining kernels and serialising them."""

from __future__ import annotations

from pymlir.chips import Chip, find_chip
from pymlir.codegen import limits, targets
from pymlir.codegen.passes.wave_sizes import wave_size_for
from pymlir.dialects import gpu, llvm
from pymlir.ir import (
    IntegerAttr,
    MLIRError,
    Operation,
    SymbolRefAttr,
    Symbols,
    i32,
    symbol_name,
)
from pymlir.ir.equivalence import equivalent
from pymlir.rewrite import Pass, option


class GpuFitLaunches(Pass, name="gpu-fit-launches"):
    """Refuse launches that the chip would, and give each kernel its wave size."""

    chip: Chip = find_chip("gfx942")
    wave_size: int = option(default=0, help="for kernels that ask for none; 0 goes by their code")

    def run(self, root: Operation) -> None:
        limits.check_launches(root, self.chip)
        for function in root.walk(gpu.Func):
            if gpu.wave_size_of(function) is None:
                asked = function.attributes.get("intel_reqd_sub_group_size")
                size = asked or IntegerAttr(wave_size_for(function, self.wave_size), i32)
                function.set_attribute(gpu.WAVE_SIZE, size)
        if self.chip.back_end != "cpu":
            for op in root.walk():
                if op.dialect_name in targets.BY_DIALECT:
                    _check_vendor(op, self.chip)


def _check_vendor(op: Operation, chip: Chip) -> None:
    from pymlir.transforms.gpu.matrix_ops import check_instruction

    check_instruction(op, chip)
    if (
        chip.back_end in targets.BY_DIALECT.values()
        and targets.BY_DIALECT[op.dialect_name] != chip.back_end
    ):
        raise op.error(f"is another vendor's instruction, which {chip} lacks")


class GpuMergeModules(Pass, name="gpu-merge-modules"):
    """Gather all device code in one `gpu.module`. Kernels whose names clash get a suffix."""

    def run(self, root: Operation) -> None:
        modules = list(root.walk(gpu.Module))
        if not modules:
            start = root.regions[0].entry.first_op or root
            raise MLIRError("the program has no kernels", start.site)
        first, symbols = modules[0], Symbols()
        launched = {op: symbols.lookup(op, op.kernel) for op in root.walk(gpu.LaunchFunc)}
        for op in [op for other in modules[1:] for op in other.body.entry]:
            twin = symbols.table(first).get(symbol_name(op) or "")
            if twin is None or gpu.is_kernel(op):
                symbols.insert(first, op)
            elif not equivalent(twin, op):  # Outlining copies a helper into each module.
                raise op.error(
                    "has the name of another module's symbol, so they cannot share a binary"
                )
        for launch, kernel in launched.items():
            if kernel is not None and kernel.parent_op is first:
                launch.kernel = SymbolRefAttr(first.sym_name, (symbol_name(kernel) or "",))
        for other in modules[1:]:
            other.erase()


class GpuSetTarget(Pass, name="gpu-set-target"):
    """Make a chip the one target of each `gpu.module`."""

    chip: Chip = find_chip("gfx942")

    def run(self, root: Operation) -> None:
        for module in root.walk(gpu.Module):
            module.targets = [targets.back_end_of(self.chip).target(self.chip)]


class GpuInternalize(Pass, name="gpu-internalize"):
    """Give internal linkage to the functions that kernels call, so that they go once inlined."""

    anchor = "gpu.module"

    def run(self, root: Operation) -> None:
        for function in root.walk(llvm.Func):
            if not function.is_external and not gpu.is_kernel(function):
                function.linkage = "internal"
