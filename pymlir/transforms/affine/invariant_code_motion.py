"""Loop-invariant code motion that also moves affine loads and stores."""

from __future__ import annotations

from pymlir.analysis.dependences import AffineAccess, Dependences, accesses_in
from pymlir.dialects import affine
from pymlir.ir import Operation
from pymlir.ods import Op, effects_of
from pymlir.transforms.affine.loops import has_trips
from pymlir.transforms.loops import Reordering

__all__ = ["AffineLoopInvariantCodeMotion"]


def _is_invariant(op: Operation, loop: affine.For, dependences: Dependences) -> bool:
    ops = list(op.walk())
    if any(each.block is loop.body.entry for inner in ops for each in inner.operands):
        return False
    effects, own = effects_of(op), accesses_in(op)
    if effects is None or any(kind == "allocate" for kind, _ in effects):
        return False
    is_harmless = not effects and all(isinstance(i, Op) and i.is_speculatable() for i in ops)
    if not (is_harmless or has_trips(loop, 1)):
        return False
    if not all(isinstance(each.op, AffineAccess) for each in own):
        return False
    # An op that reads what it writes does something new on each trip.
    rivals = [each for each in accesses_in(loop) if each not in own] if own else []
    reads = [each for each in own if not each.is_write]
    return not dependences.may_clash(own, rivals) and not dependences.may_clash(own, reads)


class AffineLoopInvariantCodeMotion(Reordering, name="affine-loop-invariant-code-motion"):
    """Move out of affine loops what each trip repeats, loads and stores included."""

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        dependences = self.dependences()
        for loop in root.walk(affine.For, post_order=True):
            for op in loop.body.entry.ops[:-1]:
                if _is_invariant(op, loop, dependences):
                    op.move_before(loop)
