"""Assigns the dimensions of parallel loops to work-groups and work-items."""

from __future__ import annotations

from pymlir.dialects import scf
from pymlir.dialects.gpu.attributes import LoopDimMap
from pymlir.ir import AffineMap, ArrayAttr, MLIRError, Operation
from pymlir.rewrite import Pass, option

__all__ = ["GpuMapParallelLoops"]

_POLICIES = "outermost-first", "innermost-first"


class GpuMapParallelLoops(Pass, name="gpu-map-parallel-loops"):
    """Map outermost scf.parallel loops to the grid, and those directly inside to work-items."""

    anchor = "func.func"
    mapping_policy: str = option(
        default="outermost-first", help="which dimension gets x: outermost-first or innermost-first"
    )

    def run(self, root: Operation) -> None:
        if self.mapping_policy not in _POLICIES:
            wanted = " or ".join(_POLICIES)
            raise MLIRError(f"mapping-policy is {wanted}, not '{self.mapping_policy}'")
        for loop in root.walk(scf.Parallel):
            if loop.enclosing(scf.Parallel) is None:
                self._map(loop, ["block", "thread"])

    def _map(self, loop: scf.Parallel, levels: list[str]) -> None:
        if "mapping" in loop.attributes:
            return
        rank, same = len(loop.steps), AffineMap.identity(1)
        processors = [f"{level}_{axis}" for level in levels[:1] for axis in "xyz"]
        processors = [*processors, *["sequential"] * rank][:rank]
        if self.mapping_policy == "innermost-first":
            processors.reverse()
        mapping = ArrayAttr(tuple([LoopDimMap(each, same, same) for each in processors]))
        loop.set_attribute("mapping", mapping)
        for inner in loop.body.entry:
            if isinstance(inner, scf.Parallel):
                self._map(inner, levels[1:])
