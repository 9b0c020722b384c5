"""Names the Intel chip that modules are compiled for."""

from __future__ import annotations

from pymlir.codegen import targets
from pymlir.dialects import xevm
from pymlir.ir import Operation
from pymlir.rewrite import Pass, option


class XeVMAttachTarget(Pass, name="xevm-attach-target"):
    """Add a `#xevm.target` to each `gpu.module`."""

    module: str = option(default="", help="a regex for the names of the modules")
    triple: str = "spirv64-unknown-unknown"
    chip: str = option(default="bmg", help="pvc or bmg")
    level: int = option(default=2, name="O", help="the optimisation level")

    def run(self, root: Operation) -> None:
        targets.check_chip(self.chip, "xevm")
        targets.attach(root, xevm.TargetAttr(self.level, self.triple, self.chip), self.module)
