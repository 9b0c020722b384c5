"""The gpu-work-groups pass."""

from __future__ import annotations

from pymlir.ir import MLIRError, Operation, detached
from pymlir.rewrite import Pass, option


class GpuWorkGroups(Pass, name="gpu-work-groups"):
    """Turn each kernel into a function that runs one work-group on the CPU.

    Its launches become loops over the grid that call it.
    """

    block_size: tuple[int, ...] = option(default=(), help="x,y,z; else each kernel's known size")
    lanes: int = option(default=16, help="the most work-items to run as SIMD lanes")
    check: bool = option(default=False, help="fail at a barrier that only some work-items reach")

    def run(self, root: Operation) -> None:
        from pymlir.codegen.cpu.launches import loop_over_groups
        from pymlir.codegen.cpu.work_group import Settings, add_work_groups
        from pymlir.dialects import builtin, gpu

        if self.block_size and (len(self.block_size) != 3 or min(self.block_size) < 1):
            raise MLIRError("'block-size' takes three positive numbers")
        settings = Settings(self.block_size or None, self.lanes, self.check)
        for source in root.walk(gpu.Module):
            home = source.parent_op
            if home is None:
                raise source.error("must stand in a module for gpu-work-groups")
            with detached(source.site):
                lowered = builtin.Module(source.sym_name)
            add_work_groups(lowered, source, settings)
            loop_over_groups(source, lowered, home)
