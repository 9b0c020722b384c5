"""The whole way from GPU launches to PTX and host code."""

from __future__ import annotations

from pymlir.chips import find_chip
from pymlir.codegen.passes.nvvm_attach_target import NVVMAttachTarget
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import Pass, option

__all__ = ["GpuLowerToNVVMPipeline"]


class GpuLowerToNVVMPipeline(Pass, name="gpu-lower-to-nvvm-pipeline"):
    """Leave a `gpu.binary` of PTX for each `gpu.module`, and host code in the llvm dialect."""

    cubin_chip: str = option(default="sm_75", help="the oldest chip that is to run it")
    cubin_features: str = option(default="", help="LLVM's target features, such as +ptx80")
    cubin_triple: str = option(default="nvptx64-nvidia-cuda", help="LLVM's target triple")
    opt_level: int = option(default=2, help="the optimisation level")
    cubin_format: str = option(default="fatbin", help="no effect: the driver compiles the PTX")
    ptxas_cmd_options: str = option(default="", help="no effect: the driver compiles the PTX")
    index_bitwidth: int = option(default=64, help="on the host; it must be 64")
    host_bare_ptr_calling_convention: bool = option(default=False, help="it must be false")
    kernel_bare_ptr_calling_convention: bool = option(
        default=False, help="no effect: the launches are lowered to suit the kernels"
    )
    allow_pattern_rollback: bool = option(default=True, help="no effect: nothing is rolled back")

    def run(self, root: Operation) -> None:
        if self.host_bare_ptr_calling_convention or self.index_bitwidth != 64:
            raise MLIRError("host code passes memrefs as descriptors, with indices of 64 bits")
        chip = find_chip(self.cubin_chip, "nvptx")
        target = NVVMAttachTarget(
            chip=chip.name,
            features=self.cubin_features,
            triple=self.cubin_triple,
            level=self.opt_level,
        )
        flow.lower_for_target(root, Options(chip, "mlir", wave_size=32), target)
