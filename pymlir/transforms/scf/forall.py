"""Rewrites `scf.forall` and `scf.parallel` as other loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.dialects import scf
from pymlir.dialects._views import as_value
from pymlir.dialects.scf.canonical.parallel import reduce_once, run_once
from pymlir.ir import Operation, Value, at_end, before
from pymlir.rewrite import Pass

__all__ = ["ForallToFor", "ForallToParallel", "ParallelToFor", "forall_to_parallel", "to_for_loops"]


def _bounds(loop: scf.Forall | scf.Parallel) -> list[list[Value]]:
    return [
        list(map(as_value, each)) for each in (loop.lower_bounds, loop.upper_bounds, loop.steps)
    ]


def loop_nest(
    bounds: Sequence[Sequence[Value]],
    inits: Sequence[Value],
    body: Callable[[list[Value], Sequence[Value]], Sequence[Value]],
) -> tuple[list[scf.For], Sequence[Value]]:
    """Build an `scf.for` for each (lower, upper, step), around `body(variables, carried)`.

    Gives the loops, and the last carried values.
    """
    loops: list[scf.For] = []

    def build(*carried: Value) -> Sequence[Value]:
        if len(loops) == len(bounds):
            return body([each.induction_variable for each in loops], carried)
        lower, upper, step = bounds[len(loops)]
        loops.append(loop := scf.For(lower, upper, step, carried))
        with at_end(loop.body.add_block([step.type, *loop.result_types])):
            scf.Yield(build(*loop.carried))
        return loop.results

    return loops, build(*inits)


def _without_results(loop: scf.Forall) -> scf.Forall:
    """Nothing reads what the iterations write to the shared tensors."""
    body, rank = loop.body.entry, len(loop.steps)
    for insertion in body.terminator.regions[0].entry.ops:
        insertion.erase()
    for argument, tensor in zip(body.arguments[rank:], loop.shared, strict=True):
        argument.replace_all_uses_with(tensor)
    body.erase_arguments(range(rank, len(body.arguments)))
    with before(loop):
        bare = scf.Forall.of(loop.lower_bounds, loop.upper_bounds, loop.steps, [])
    bare.body.take_blocks(loop.body)
    loop.erase()
    return bare


def to_for_loops(loop: scf.Forall | scf.Parallel) -> list[scf.For]:
    """Replace the loop by a nest that runs its iterations in order."""

    def body(variables: list[Value], carried: Sequence[Value]) -> Sequence[Value]:
        anchor = scf.Yield()
        with before(anchor):
            if isinstance(loop, scf.Forall):
                results = run_once(loop, anchor, variables, carried)
            else:
                results = reduce_once(loop, anchor, variables, carried)
        anchor.erase()
        return results

    if isinstance(loop, scf.Forall) and loop.shared and loop.is_unused:
        loop = _without_results(loop)
    with before(loop):
        inits = loop.shared if isinstance(loop, scf.Forall) else loop.inits
        loops, results = loop_nest(list(zip(*_bounds(loop), strict=True)), inits, body)
    loop.replace_with(results)
    return loops


def forall_to_parallel(loop: scf.Forall) -> scf.Parallel | None:
    """Replace the loop. One with no dimension becomes its body, and gives None."""
    if loop.shared:
        raise loop.error("has shared tensors, so it needs bufferizing first")
    if not loop.steps:
        to_for_loops(loop)
        return None
    loop.body.entry.terminator.erase()
    with at_end(loop.body.entry, loop.site):
        scf.Reduce()
    with before(loop):
        lower, upper, steps = _bounds(loop)
        parallel = scf.Parallel(lower, upper, steps, regions=(loop.body,))
    parallel.set_attribute("mapping", loop.attributes.get("mapping"))
    loop.erase()
    return parallel


class ForallToFor(Pass, name="scf-forall-to-for", thread_safe=True):
    """Rewrite each scf.forall as a nest of scf.for."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.Forall, post_order=True):
            to_for_loops(loop)


class ForallToParallel(Pass, name="scf-forall-to-parallel", thread_safe=True):
    """Rewrite each scf.forall, which must be bufferized, as an scf.parallel."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.Forall, post_order=True):
            forall_to_parallel(loop)


class ParallelToFor(Pass, name="scf-parallel-for-to-nested-fors"):
    """Rewrite each scf.parallel as a nest of scf.for."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.Parallel, post_order=True):
            to_for_loops(loop)
