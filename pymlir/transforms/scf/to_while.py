"""Rewrites `scf.for` as `scf.while`."""

from __future__ import annotations

from pymlir.dialects import arith, scf
from pymlir.ir import Operation, at_end, at_start, before
from pymlir.rewrite import Pass

__all__ = ["ForToWhile"]


class ForToWhile(Pass, name="scf-for-to-while"):
    """Rewrite each scf.for as an scf.while that carries the induction variable."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.For, post_order=True):
            body, types = loop.body.entry, loop.body.entry.argument_types
            with at_start(body, loop.site):
                following = arith.AddI(loop.induction_variable, loop.step)
            body.terminator.operands = [following, *loop.yielded]
            with before(loop):
                twin = scf.While([loop.lower_bound, *loop.inits], result_types=types)
            with at_end(twin.before.add_block(types), loop.site):
                carried = twin.before.arguments
                predicate = "ult" if loop.unsigned else "slt"
                scf.Condition(arith.CmpI(predicate, carried[0], loop.upper_bound), carried)
            twin.after.take_blocks(loop.body)
            twin.attributes = loop.discardable_attributes
            loop.replace_with(twin.results[1:])
