"""Spells named ops out as `linalg.generic`."""

from __future__ import annotations

from pymlir.dialects import linalg
from pymlir.ir import Operation, before
from pymlir.rewrite import Pass, pattern
from pymlir.transforms.simplify import simplify

__all__ = ["GeneralizeNamedOps", "generalize"]


def generalize(op: linalg.StructuredOp) -> linalg.Generic:
    """Replace a structured op by the `linalg.generic` that does the same."""
    if isinstance(op, linalg.Generic):
        return op
    with before(op):
        generic = linalg.Generic(op.ins, op.outs, op.maps, op.iterators, regions=op.regions)
    op.replace_with(generic.results)
    return generic


@pattern
def generalize_named_op(op: linalg.StructuredOp) -> bool:
    return generalize(op) is not op


class GeneralizeNamedOps(Pass, name="linalg-generalize-named-ops", thread_safe=True):
    """Replace each named structured op by a linalg.generic."""

    def run(self, root: Operation) -> None:
        simplify(root, [generalize_named_op])
