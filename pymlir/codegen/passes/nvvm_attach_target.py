"""Names the NVIDIA chip that modules are compiled for."""

from __future__ import annotations

from pymlir.chips import find_chip
from pymlir.codegen import targets
from pymlir.dialects import nvvm
from pymlir.ir import UNIT, DictionaryAttr, Operation
from pymlir.rewrite import Pass, option


class NVVMAttachTarget(Pass, name="nvvm-attach-target"):
    """Add a `#nvvm.target` to each `gpu.module`."""

    module: str = option(default="", help="a regex for the names of the modules")
    chip: str = "sm_90"
    features: str = option(default="", help="LLVM's target features, such as +ptx80")
    level: int = option(default=2, name="O", help="the optimisation level")
    triple: str = option(default="nvptx64-nvidia-cuda", help="LLVM's target triple")
    fast: bool = option(default=False, help="recorded; the arithmetic stays exact")
    ftz: bool = option(default=False, help="recorded; denormals are kept")
    ptxas_cmd_options: str = option(default="", help="no effect: the driver compiles the PTX")

    def run(self, root: Operation) -> None:
        find_chip(self.chip, "nvptx")
        flags = {name: UNIT for name in ("fast", "ftz") if getattr(self, name)}
        target = nvvm.TargetAttr(
            self.level,
            self.triple,
            self.chip,
            self.features,
            DictionaryAttr.of(flags) if flags else None,
        )
        targets.attach(root, target, self.module)
