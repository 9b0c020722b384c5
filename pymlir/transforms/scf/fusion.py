"""Fuses loops that have the same iterations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from pymlir.analysis.dependences import Dependences, accesses_in
from pymlir.dialects import scf
from pymlir.dialects._views import same_entry
from pymlir.ir import Operation, Value, before
from pymlir.ods import is_effect_free
from pymlir.transforms.loops import Reordering

__all__ = ["ParallelLoopFusion", "fuse"]

Loop = TypeVar("Loop", scf.For, scf.Forall, scf.Parallel)


def _have_same_iterations(first: Loop, second: Loop) -> bool:
    ours, theirs = first.counters(), second.counters()
    return (
        len(ours) == len(theirs)
        and first.attributes.get("mapping") is second.attributes.get("mapping")
        and all(
            a.variable.type is b.variable.type and all(map(same_entry, a[1:], b[1:]))  # type: ignore[arg-type]
            for a, b in zip(ours, theirs, strict=True)
        )
    )


def _can_meet(moved: Operation, anchor: Operation, dependences: Dependences) -> bool:
    """Whether `moved` can stand where `anchor` does, in the same block."""
    is_down = moved.is_before(anchor)
    first, last = (moved, anchor) if is_down else (anchor, moved)
    assert first.block is not None
    between = [op for op in first.block if first.is_before(op) and op.is_before(last)]
    sources, users = ([first], [*between, last]) if is_down else ([first, *between], [last])
    needed = {each.op for user in users for op in user.walk() for each in op.operands}
    return needed.isdisjoint(sources) and not dependences.may_clash(
        accesses_in(moved), accesses_in(*between)
    )


def _keeps_order(first: Loop, second: Loop, dependences: Dependences) -> bool:
    """Whether no iteration of the earlier loop must precede another one of the later loop."""
    pairs = list(zip(first.counters(), second.counters(), strict=True))
    for each in dependences.conflicts(accesses_in(first), accesses_in(second)):
        leads = [each.first_run[a.variable] - each.second_run[b.variable] for a, b in pairs]
        if each.may_lead(leads) if isinstance(first, scf.For) else each.may_differ(leads):
            return False
    return True


def _empty_twin(moved: Any, anchor: Any) -> Any:
    if isinstance(anchor, scf.Forall):
        bounds = anchor.lower_bounds, anchor.upper_bounds, anchor.steps
        twin = scf.Forall.of(*bounds, [*moved.shared, *anchor.shared])
        twin.mapping = anchor.mapping
        return twin
    inits = [*moved.inits, *anchor.inits]
    if isinstance(anchor, scf.For):
        return scf.For(anchor.lower_bound, anchor.upper_bound, anchor.step, inits, anchor.unsigned)
    return scf.Parallel(anchor.lower_bounds, anchor.upper_bounds, anchor.steps, inits)


def _merge_bodies(fused: Operation, loops: Sequence[Any], order: Sequence[Operation]) -> None:
    """`fused` carries the values of the `loops` in their order, and runs their ops in `order`."""
    ends = [each.body.entry.terminator for each in loops]
    body = fused.regions[0].add_block([each.variable.type for each in loops[0].counters()])
    variables: list[Value] = list(body.arguments)
    carried = {
        each: [body.add_argument(a.type) for a in each.body.arguments[len(variables) :]]
        for each in loops
    }
    for each in order:
        each.regions[0].entry.inline_into(body, [*variables, *carried[each]])
    regions = [region for end in ends for region in end.regions]
    if isinstance(fused, scf.Forall):
        regions.pop().entry.inline_into(regions[0].entry)
    operands = [each for end in ends for each in end.operands]
    body.insert(ends[0].create(operands, regions=regions, site=fused.site))
    for end in ends:
        end.erase()


def fuse(moved: Loop, anchor: Loop, dependences: Dependences | None = None) -> Loop | None:
    """Replace two loops of one kind and block by one, in place of `anchor`; None if illegal."""
    dependences = dependences or Dependences()
    if type(moved) is not type(anchor) or moved.block is not anchor.block or moved is anchor:
        return None
    first, second = (moved, anchor) if moved.is_before(anchor) else (anchor, moved)
    if not _have_same_iterations(first, second) or not _can_meet(moved, anchor, dependences):
        return None
    if not _keeps_order(first, second, dependences):
        return None
    # The moved body goes first, as upstream has it, unless a dependence says otherwise.
    is_free = not dependences.may_clash(accesses_in(first), accesses_in(second))
    with before(anchor):
        fused: Loop = _empty_twin(moved, anchor)
    _merge_bodies(fused, [moved, anchor], [moved, anchor] if is_free else [first, second])
    count = len(moved.results)
    moved.replace_with(fused.results[:count])
    anchor.replace_with(fused.results[count:])
    return fused


class ParallelLoopFusion(Reordering, name="scf-parallel-loop-fusion"):
    """Fuse neighbouring innermost scf.parallel loops that have the same iterations."""

    def run(self, root: Operation) -> None:
        dependences = self.dependences()
        for loop in root.walk(scf.Parallel):
            earlier = loop.previous_op
            while earlier and not isinstance(earlier, scf.Parallel) and is_effect_free(earlier):
                earlier = earlier.previous_op
            if isinstance(earlier, scf.Parallel):
                if len([*earlier.walk(scf.Parallel), *loop.walk(scf.Parallel)]) == 2:
                    fuse(earlier, loop, dependences)
