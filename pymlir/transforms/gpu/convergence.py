"""Taking the ops at which work-items meet out from under the conditions on which they differ."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import Protocol

from pymlir.dialects import arith, scf
from pymlir.ir import (
    Block,
    Operation,
    Type,
    Value,
    at_end,
    before,
    i1,
    i32,
    index,
)
from pymlir.ods import Op, is_effect_free
from pymlir.transforms import indices as ix
from pymlir.transforms.core.inlining import move_here
from pymlir.transforms.gpu.guards import guard, placeholder


class Team(Protocol):
    """The work-items that must reach an op together: a work-group, or a wave."""

    def divergence(self) -> Callable[[Operation], bool]:
        """Tells, of the kernel as it is now, whether they may differ on a loop or a branch."""

    def maximum(self, number: Value) -> Value:
        """Build the greatest `i32` that any of them has."""

    def ignore_idle(self, op: Operation, active: Value) -> None:
        """`op` is now reached by those for whom `active` fails too. They must change nothing."""


def make_uniform(kernel: Operation, meetings: Collection[Operation], team: Team) -> None:
    """Restructure the code around these ops so that the whole team reaches each.

    Each round takes them out of the outermost loops and branches on which work-items differ.
    """
    for meeting in meetings:
        for op in list(meeting.ancestors()):
            if isinstance(op, scf.IndexSwitch) and kernel.contains(op):
                _to_branches(op)
    while meetings:
        diverges = team.divergence()
        holders: dict[Operation, None] = dict.fromkeys(meetings)
        divergent: dict[Operation, None] = {}
        for meeting in meetings:
            around = [op for op in meeting.ancestors() if kernel.contains(op)]
            holders.update(dict.fromkeys(around))
            divergent.update(dict.fromkeys([op for op in around if diverges(op)][-1:]))
        if not divergent:
            return
        for op in divergent:
            if isinstance(op, scf.For):
                _equalise_trips(op, team)
            elif isinstance(op, scf.While):
                _repeat_while_any(op, None, team)
            elif isinstance(op, scf.If):
                for branch in _one_armed(op, None):
                    _split(branch, holders, diverges, team)
            else:
                raise _cannot_hold_barrier(op)


def _to_branches(op: scf.IndexSwitch) -> None:
    def from_case(number: int) -> Sequence[Value]:
        if number == len(op.cases):
            return move_here(op.default_region.entry)
        return scf.if_(
            ix.compare("eq", op.selector, op.cases[number]),
            lambda: move_here(op.case_regions[number].entry),
            lambda: from_case(number + 1),
        )

    with before(op):
        op.replace_with(from_case(0))


def _cannot_hold_barrier(op: Operation) -> Exception:
    return op.error("needs a barrier inside, but not all of the work-group runs it alike")


def _both(first: Value | None, second: Value) -> Value:
    """A conjunction that ignores `second` where `first` fails."""
    return second if first is None else arith.Select(first, second, arith.Constant(0, i1))


def _arm(condition: Value, block: Block, types: Sequence[Type]) -> scf.If:
    branch = scf.If(condition, result_types=types)
    branch.then_region.insert(block)
    if types:
        with at_end(branch.else_region.add_block()):
            scf.Yield([placeholder(type) for type in types])
    return branch


def _one_armed(op: scf.If, active: Value | None) -> list[scf.If]:
    """Replace `op` by a branch for each of its arms, taken only where `active` holds."""
    with before(op):
        arms = [_arm(_both(active, op.condition), op.then_region.entry, op.result_types)]
        if op.else_region.blocks:
            negated = arith.XOrI(op.condition, arith.Constant(1, i1))
            arms.append(_arm(_both(active, negated), op.else_region.entry, op.result_types))
        pairs = zip(arms[0].results, arms[-1].results, strict=True)
        op.replace_with([arith.Select(op.condition, *pair) for pair in pairs])
    return arms


def _split(
    branch: scf.If,
    holders: Collection[Operation],
    diverges: Callable[[Operation], bool],
    team: Team,
) -> None:
    """Dissolve a one-armed branch into guards around what stands between its barriers."""
    block, active = branch.then_region.entry, branch.condition
    if not any(op in holders for op in block):
        return
    for op in block:
        is_free = isinstance(op, Op) and op.is_speculatable() and is_effect_free(op)
        if is_free and not (op.regions or op.is_terminator):
            if all(operand.block is not block for operand in op.operands):
                op.move_before(branch)
    ops = block.ops[:-1]
    uniform = {
        op
        for op in ops
        if isinstance(op, scf.For) and not diverges(op)
        if all(bound.block is not block for bound in op.operands[:3])
    }
    with before(branch):
        branch.replace_with(move_here(block))
    for holds, run in [(k, list(run)) for k, run in groupby(ops, lambda op: op in holders)]:
        if not holds:
            guard(run, active)
        for op in run if holds else ():
            if isinstance(op, scf.If):
                _one_armed(op, active)
            elif isinstance(op, scf.For) and op in uniform:
                if inner := op.body.entry.ops[:-1]:
                    guard(inner, active)
            elif isinstance(op, scf.For):
                with before(op):
                    for number, idle in enumerate((0, 0, 1)):
                        bound = op.operands[number]
                        idle_bound = arith.Constant(idle, bound.type)
                        op.set_operand(number, arith.Select(active, bound, idle_bound))
            elif isinstance(op, scf.While):
                _repeat_while_any(op, active, team)
            elif op.regions:
                raise _cannot_hold_barrier(op)
            else:
                team.ignore_idle(op, active)


def _equalise_trips(loop: scf.For, team: Team) -> None:
    """Let every work-item make as many trips as any does, the extra ones idle."""

    def cast(value: Value, type: Type) -> Value:
        return value if value.type is type else arith.IndexCast(value, type=type)

    def trip(number: Value, *carried: Value) -> Sequence[Value]:
        at = cast(ix.value(ix.add(lower, ix.multiply(number, step))), loop.step.type)
        return scf.if_(
            ix.compare("slt", number, trips),
            lambda: move_here(loop.body.entry, [at, *carried]),
            lambda: carried,
        )

    with before(loop):
        lower, upper, step = (cast(each, index) for each in loop.operands[:3])
        trips = ix.value(ix.trip_count(lower, upper, step))
        most = team.maximum(cast(trips, i32))
        loop.replace_with(scf.for_(0, cast(most, index), 1, loop.inits, trip))


def _repeat_while_any(loop: scf.While, active: Value | None, team: Team) -> None:
    """Let every work-item go round until the last is done. Those that are keep their results."""
    count = len(loop.inits)

    def test(is_going: Value, *carried: Value) -> tuple[Value, Sequence[Value]]:
        passed = scf.if_(
            is_going,
            lambda: move_here(loop.before.entry, carried[:count]),
            lambda: [is_going, *carried[count:]],
        )
        votes = team.maximum(arith.ExtUI(passed[0], type=i32))
        return arith.TruncI(votes, type=i1), passed

    def step(is_going: Value, *passed: Value) -> Sequence[Value]:
        following = scf.if_(
            is_going, lambda: move_here(loop.after.entry, passed), lambda: loop.inits
        )
        return [is_going, *following, *passed]

    with before(loop):
        start = [
            active or arith.Constant(1, i1),
            *loop.inits,
            *map(placeholder, loop.result_types),
        ]
        loop.replace_with(scf.while_(start, test, step)[1:])
