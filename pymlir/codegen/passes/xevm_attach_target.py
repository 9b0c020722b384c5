"""Names the Intel chip that modules are compiled for."""

from __future__ import annotations

from pymlir.chips import find_chip
from pymlir.codegen import targets
from pymlir.dialects import xevm
from pymlir.ir import ArrayAttr, DictionaryAttr, Operation, StringAttr
from pymlir.rewrite import Pass, option

__all__ = ["XeVMAttachTarget"]


class XeVMAttachTarget(Pass, name="xevm-attach-target"):
    """Add a `#xevm.target` to each `gpu.module`."""

    module: str = option(default="", help="a regex for the names of the modules")
    triple: str = "spirv64-unknown-unknown"
    chip: str = option(default="bmg", help="pvc or bmg")
    level: int = option(default=2, name="O", help="the optimisation level")
    cmd_options: str = option(default="", help="recorded for the driver's compiler")

    def run(self, root: Operation) -> None:
        find_chip(self.chip, "xevm")
        words = ArrayAttr(tuple(map(StringAttr, self.cmd_options.split())))
        flags = DictionaryAttr.of({"cmd-options": words}) if words.elements else None
        target = xevm.TargetAttr(self.level, self.triple, self.chip, flags)
        targets.attach(root, target, self.module)
