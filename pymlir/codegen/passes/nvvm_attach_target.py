"""Names the NVIDIA chip that modules are compiled for."""

from __future__ import annotations

from pymlir.chips import find_chip
from pymlir.codegen import targets
from pymlir.dialects import nvvm
from pymlir.ir import Operation
from pymlir.rewrite import Pass, option


class NVVMAttachTarget(Pass, name="nvvm-attach-target"):
    """Add a `#nvvm.target` to each `gpu.module`."""

    module: str = option(default="", help="a regex for the names of the modules")
    chip: str = "sm_90"
    features: str = option(default="", help="LLVM's target features, such as +ptx80")
    level: int = option(default=2, name="O", help="the optimisation level")

    def run(self, root: Operation) -> None:
        find_chip(self.chip, "nvptx")
        target = nvvm.TargetAttr(O=self.level, chip=self.chip, features=self.features)
        targets.attach(root, target, self.module)
