"""Parallel loops as launches, segments and herds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from pymlir.conversion.lower_affine import lower_parallel, lower_yield
from pymlir.dialects import affine, air, func, scf
from pymlir.ir import (
    AffineDim,
    AffineMap,
    MLIRError,
    Operation,
    StringAttr,
    Symbols,
    Value,
    at_end,
    at_start,
    before,
    index,
)
from pymlir.ir.diagnostics import emit
from pymlir.rewrite import Pass, convert, option
from pymlir.transforms import indices as ix
from pymlir.transforms.air.levels import Level, name_levels
from pymlir.transforms.air.reductions import reduce_across_herd
from pymlir.transforms.air.structure import loop_bounds
from pymlir.transforms.core.inlining import move_here

Loop: TypeAlias = scf.Parallel | scf.Forall
AnyLoop: TypeAlias = scf.Parallel | scf.Forall | affine.Parallel

EVERY, INNERMOST = -2, -1


def depth_of(op: Operation) -> int:
    return sum(isinstance(outer, AnyLoop) for outer in op.ancestors())


def is_innermost(op: Operation) -> bool:
    return not any(isinstance(each, AnyLoop | air.Herd) for each in op.regions[0].walk())


def parallel_loops(root: Operation) -> list[AnyLoop]:
    """Inner ones first, and none from inside a herd."""
    loops = [op for op in root.walk(post_order=True) if isinstance(op, AnyLoop)]
    return [op for op in loops if op.enclosing(air.Herd) is None]


def as_scf(loop: AnyLoop) -> Loop:
    if isinstance(loop, scf.Forall) and loop.results:
        raise loop.error("on tensors cannot become AIR: bufferize it first")
    if not isinstance(loop, affine.Parallel):
        return loop
    end = loop.body.entry.terminator
    with before(loop):
        holder = scf.ExecuteRegion(result_types=loop.result_types)
    for old, new in zip(loop.results, holder.results, strict=True):
        old.replace_all_uses_with(new)
    holder.body.add_block().insert(loop)
    with at_end(holder.body.entry):
        scf.Yield(loop.results)
    others = {op for op in loop.walk() if op is not loop and op is not end}
    convert(holder, [lower_parallel, lower_yield], legal_if={"affine": others.__contains__})
    made = next(op for op in holder.body.entry if isinstance(op, scf.Parallel))
    with before(holder):
        holder.replace_with(move_here(holder.body.entry))
    return made


def _scaled(coordinate: Value, lower: ix.Index, step: ix.Index) -> Value:
    if isinstance(lower, int) and isinstance(step, int) and (lower, step) != (0, 1):
        return affine.Apply(AffineMap(1, 0, (AffineDim(0) * step + lower,)), [coordinate])
    return ix.value(ix.dot([coordinate], [step], lower))


def _empty_level(kind: type[Level], sizes: Sequence[ix.Index]) -> Level:
    return kind.with_body([ix.value(size) for size in sizes])


def _fill(level: air.Hierarchy, loop: Loop, ids: Sequence[Value]) -> None:
    """Move the loop's body into `level`. `ids` count its iterations."""
    with before(level.body.entry.terminator, loop.site):
        bounds = zip(reversed(ids), reversed(loop_bounds(loop)), strict=True)
        point = [_scaled(each, lower, step) for each, (lower, _, step) in bounds]
        move_here(loop.body.entry, point[::-1])


def _counts(loop: Loop) -> list[ix.Index]:
    return [ix.trip_count(*bounds) for bounds in loop_bounds(loop)]


def to_level(loop: Loop, kind: type[Level]) -> Level:
    """Replace a loop by a launch or a segment."""
    if any(type is not air.token for type in loop.result_types):
        raise loop.error(f"with a reduction cannot become '{kind.name}', only 'air.herd'")
    with before(loop):
        level = _empty_level(kind, _counts(loop))
    _fill(level, loop, level.ids)
    # The level is synchronous, so only the initial tokens are left to wait for.
    loop.replace_with(loop.inits if isinstance(loop, scf.Parallel) else ())
    level.isolate()
    return level


def to_herd(loop: Loop, first_dim: int = 0) -> air.Herd:
    """Replace a loop by a herd over its last two dimensions, in a loop over any others."""
    with before(loop) as point:
        counts = _counts(loop)
        outer: Sequence[Value] = ()
        if (extra := len(counts) - 2) > 0:
            if loop.results:
                raise loop.error("with a reduction can become a herd in at most 2 dimensions")
            zeros, ones = [ix.value(0)] * extra, [ix.value(1)] * extra
            around = scf.Parallel(zeros, [ix.value(n) for n in counts[:extra]], ones)
            with at_end(around.body.add_block([index] * extra)):
                point.block, point.anchor = around.body.entry, scf.Reduce()
            outer, counts = around.induction_variables, counts[extra:]
        order = slice(None, None, -1 if first_dim else 1)
        herd = _empty_level(air.Herd, [*counts, 1][:2][order])
    ids = herd.ids[order][: len(counts)]
    _fill(herd, loop, [*outer, *ids])
    if isinstance(loop, scf.Parallel) and loop.results:
        reduce_across_herd(loop, herd, ids, counts)
    loop.erase()
    herd.isolate(outer[::-1])
    symbols = Symbols()
    for call in herd.walk(func.Call):
        callee = symbols.lookup(call, call.callee)
        if callee and isinstance(linked := callee.attributes.get("link_with"), StringAttr):
            herd.link_with = linked.value
    return herd


def add_segment(launch: air.Launch) -> air.Segment:
    """Put all of a launch's body in a segment."""
    ops = launch.body.entry.ops[:-1]
    with at_start(launch.body.entry, launch.site):
        segment = air.Segment.with_body([])
    for op in ops:
        segment.body.entry.insert(op, segment.body.entry.last_op)
    segment.isolate(launch.body.arguments)
    return segment


def refuse(loop: Operation, cause: str) -> MLIRError:
    """Report as a failed conversion does: that the op is left, and why."""
    emit("error", f"failed to legalize operation '{loop.name}'", loop.site)
    return loop.error(cause)


class ParallelToAir(Pass):
    """The base of the passes that turn the parallel loops at one depth into AIR."""

    depth: int = option(
        default=EVERY, help="How many parallel loops stand around; -1: innermost; -2: any."
    )

    def convert(self, loop: AnyLoop) -> None:
        raise NotImplementedError

    def run(self, root: Operation) -> None:
        tests: dict[int, Callable[[Operation], bool]] = {INNERMOST: is_innermost}
        is_chosen = tests.get(self.depth, lambda op: self.depth < 0 or depth_of(op) == self.depth)
        for loop in list(filter(is_chosen, parallel_loops(root))):
            self.convert(loop)
        name_levels(root)
