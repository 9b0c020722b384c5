"""Names the NVIDIA chip that modules are compiled for."""

from __future__ import annotations

from pymlir.chips import find_chip
from pymlir.codegen import targets
from pymlir.ir import MLIRError, Operation
from pymlir.rewrite import Pass, option


class NVVMAttachTarget(Pass, name="nvvm-attach-target"):
    """Add a `#nvvm.target` to each `gpu.module`."""

    module: str = option(default="", help="a regex for the names of the modules")
    chip: str = "sm_90"
    features: str = option(default="", help="LLVM's target features, such as +ptx80")
    level: int = option(default=2, name="O", help="the optimisation level")

    def run(self, root: Operation) -> None:
        from pymlir.codegen.nvptx import target_attribute

        find_chip(self.chip, "nvptx")
        if not 0 <= self.level <= 3:
            raise MLIRError("the optimization level must be a number between 0 and 3")
        targets.attach(root, target_attribute(self.chip, self.level, self.features), self.module)
