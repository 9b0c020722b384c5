"""Simplifies the maps and sets of affine ops, and nothing else."""

from __future__ import annotations

from pymlir.ir import Operation
from pymlir.rewrite import Pass, canonical_patterns, rewrite

__all__ = ["AffineSimplifyStructures"]


class AffineSimplifyStructures(Pass, name="affine-simplify-structures"):
    """Apply the canonical patterns of the affine dialect."""

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        def is_affine(kind: type) -> bool:
            return getattr(kind, "name", "").startswith("affine.")

        rewrite(root, [each for each in canonical_patterns() if any(map(is_affine, each.roots))])
