"""Turns the affine loops whose iterations are independent into `affine.parallel`."""

from __future__ import annotations

from pymlir.analysis.dependences import AffineAccess, Dependences, accesses_in
from pymlir.dialects import affine
from pymlir.dialects.vector.combining import ATOMIC_KINDS, kind_of
from pymlir.ir import FloatType, IntegerType, Operation, Value, before
from pymlir.rewrite import option
from pymlir.transforms.linalg.combiners import combiner_of
from pymlir.transforms.loops import Reordering

__all__ = ["AffineParallelize", "parallelize"]


def _combiner(carried: Value, yielded: Value) -> Operation | None:
    found = combiner_of(carried, yielded) if yielded.block is carried.block else None
    return found.op if found and isinstance(carried.type, IntegerType | FloatType) else None


def _atomic_kind(op: Operation) -> str:
    names = [name for name, kind in ATOMIC_KINDS.items() if kind == kind_of(op)]
    return op.name.removeprefix("arith.") if len(names) > 1 else names[0]


def parallelize(
    loop: affine.For, reductions: bool = False, dependences: Dependences | None = None
) -> affine.Parallel | None:
    """Replace the loop, if that is legal. With `reductions`, floats may be summed in any order."""
    pairs = zip(loop.carried, loop.yielded, strict=True)
    combiners = [op for pair in pairs if reductions and (op := _combiner(*pair))]
    if len(combiners) < len(loop.results) or (dependences or Dependences()).is_carried_by(loop):
        return None
    lower, upper, body = loop.lower_bound, loop.upper_bound, loop.body.entry
    carried = list(loop.carried)
    with before(loop):
        parallel = affine.Parallel(
            list(map(_atomic_kind, combiners)),
            lower.map, [len(lower.map.results)], upper.map, [len(upper.map.results)], [loop.step],
            lower.inputs + upper.inputs, result_types=loop.result_types, regions=loop.regions,
        )  # fmt: skip
    for number, op in enumerate(combiners):
        body.terminator.set_operand(number, op.operands[op.operands[0] is carried[number]])
        op.operands = loop.inits[number], parallel.results[number]
        op.move_before(loop)
    body.erase_arguments(range(1, len(body.arguments)))
    loop.replace_with([op.results[0] for op in combiners])
    return parallel


def _is_affine(loop: affine.For) -> bool:
    """Whether it touches memory only by affine loads and stores. Upstream takes no other loop."""
    has_parallel = any(accesses_in(*loop.walk(affine.Parallel)))
    return not has_parallel and all(isinstance(a.op, AffineAccess) for a in accesses_in(loop))


class AffineParallelize(Reordering, name="affine-parallelize"):
    """Turn each affine.for whose iterations are independent into an affine.parallel."""

    anchor = "func.func"
    max_nested: int = option(default=-1, help="the most parallel loops around an op")
    parallel_reductions: bool = option(default=False, help="take loops that reduce, too")

    def run(self, root: Operation) -> None:
        dependences = self.dependences()
        for loop in root.walk(affine.For):
            depth = sum(isinstance(op, affine.Parallel) for op in loop.ancestors())
            if not 0 <= self.max_nested <= depth and _is_affine(loop):
                parallelize(loop, self.parallel_reductions, dependences)
