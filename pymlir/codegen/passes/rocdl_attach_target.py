"""Names the AMD chip that modules are compiled for."""

from __future__ import annotations

from pymlir.chips import find_chip
from pymlir.codegen import targets
from pymlir.ir import UNIT, ArrayAttr, DictionaryAttr, Operation, StringAttr
from pymlir.rewrite import Pass, option


class ROCDLAttachTarget(Pass, name="rocdl-attach-target"):
    """Add a `#rocdl.target` to each `gpu.module`."""

    module: str = option(default="", help="a regex for the names of the modules")
    triple: str = "amdgcn-amd-amdhsa"
    chip: str = "gfx942"
    features: str = option(default="", help="LLVM's target features")
    abi: str = option(default="500", help="the code object version: 500, or 600 from ROCm 6.3")
    level: int = option(default=2, name="O", help="the optimisation level")
    wave64: bool = option(default=True, help="recorded only: the chip and the program decide")
    fast: bool = option(default=False, help="all of daz, finite-only and unsafe-math")
    daz: bool = option(default=False, help="the math library may flush denormals to zero")
    finite_only: bool = option(default=False, help="the math library may assume finite numbers")
    unsafe_math: bool = option(default=False, help="the math library may be less exact")
    correct_sqrt: bool = option(default=True, help="the math library rounds sqrt correctly")
    libraries: tuple[str, ...] = option(default=(), name="l", help="bitcode files to link")

    def run(self, root: Operation) -> None:
        from pymlir.dialects import rocdl

        find_chip(self.chip, "amdgpu")
        switches = {
            name: getattr(self, name) for name in ("fast", "daz", "finite_only", "unsafe_math")
        }
        switches |= {"no_wave64": not self.wave64, "unsafe_sqrt": not self.correct_sqrt}
        flags = {name: UNIT for name, is_on in switches.items() if is_on}
        target = rocdl.TargetAttr(
            self.level,
            self.triple,
            self.chip,
            self.features,
            self.abi,
            DictionaryAttr.of(flags) if flags else None,
            ArrayAttr(tuple(map(StringAttr, self.libraries))) if self.libraries else None,
        )
        targets.attach(root, target, self.module)
