"""The whole way from XeGPU or XeVM to SPIR-V and host code."""

from __future__ import annotations

from pymlir.chips import find_chip
from pymlir.codegen.passes.xevm_attach_target import XeVMAttachTarget
from pymlir.dialects import gpu
from pymlir.dialects.xevm.blocks import SUBGROUP_SIZE
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import Pass, option
from pymlir.transforms.xegpu.levels import LEVELS, level_of

__all__ = ["GpuLowerToXeVMPipeline"]


class GpuLowerToXeVMPipeline(Pass, name="gpu-lower-to-xevm-pipeline"):
    """Leave a `gpu.binary` of SPIR-V for each `gpu.module`, and host code in the llvm dialect."""

    xegpu_op_level: str = option(
        default="workgroup", help="the highest level that a kernel may be written at"
    )
    zebin_chip: str = option(default="bmg", help="pvc or bmg")
    igc_cmd_options: str = option(default="", help="recorded for the driver's compiler")

    def run(self, root: Operation) -> None:
        if self.xegpu_op_level not in LEVELS:
            raise MLIRError(f"xegpu-op-level must be one of {', '.join(LEVELS)}")
        for kernel in root.walk(gpu.Func):
            if (level := level_of(kernel)) in LEVELS[LEVELS.index(self.xegpu_op_level) + 1 :]:
                raise kernel.error(f"has tiles for a whole {level}; say xegpu-op-level={level}")
        options = Options(find_chip(self.zebin_chip, "xevm"), "mlir", wave_size=SUBGROUP_SIZE)
        target = XeVMAttachTarget(chip=self.zebin_chip, cmd_options=self.igc_cmd_options)
        flow.lower_for_target(root, options, target)
