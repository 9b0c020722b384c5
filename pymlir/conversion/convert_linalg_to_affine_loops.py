"""Lowers structured ops on memrefs to affine loops, loads and stores."""

from __future__ import annotations

from pymlir.conversion.convert_linalg_to_loops import patterns
from pymlir.ir import Operation
from pymlir.rewrite import Pass
from pymlir.transforms.simplify import simplify

__all__ = ["ConvertLinalgToAffineLoops"]


class ConvertLinalgToAffineLoops(Pass, name="convert-linalg-to-affine-loops", thread_safe=True):
    """Lower linalg's structured ops on memrefs to affine loops. Those on tensors stay."""

    def run(self, root: Operation) -> None:
        simplify(root, patterns(as_affine=True))
