"""The passes that apply one group of the vector patterns."""

from __future__ import annotations

from pymlir.ir import Operation
from pymlir.rewrite import Pass, option, rewrite
from pymlir.transforms.vector import masking, reductions

__all__ = ["LowerVectorMask", "LowerVectorMultiReduction"]


class LowerVectorMask(Pass, name="lower-vector-mask", thread_safe=True):
    """Remove vector.mask: the op inside takes the mask as an operand, or selects by it."""

    def run(self, root: Operation) -> None:
        rewrite(root, [masking.dissolve_mask])


class LowerVectorMultiReduction(Pass, name="lower-vector-multi-reduction", thread_safe=True):
    """Rewrite vector.multi_reduction as elementwise ops and reductions of rows."""

    lowering_strategy: str = option(
        default="inner-parallel", help="no effect: the innermost axis stays innermost"
    )

    def run(self, root: Operation) -> None:
        rewrite(root, masking.with_masks(reductions.unroll_multi_reduction))
