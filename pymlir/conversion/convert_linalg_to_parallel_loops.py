"""Lowers structured ops on memrefs to `scf.parallel`, with `scf.for` for their reductions."""

from __future__ import annotations

from pymlir.conversion.convert_linalg_to_loops import patterns
from pymlir.ir import Operation
from pymlir.rewrite import Pass
from pymlir.transforms.simplify import simplify

__all__ = ["ConvertLinalgToParallelLoops"]


class ConvertLinalgToParallelLoops(Pass, name="convert-linalg-to-parallel-loops", thread_safe=True):
    """Lower linalg's structured ops on memrefs to parallel loops. Those on tensors stay."""

    def run(self, root: Operation) -> None:
        simplify(root, patterns(parallel=True))
