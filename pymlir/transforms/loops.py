"""What the transforms of `scf.for` and `affine.for` share: nests, and copies of their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TypeVar

from pymlir.analysis.dependences import Dependences
from pymlir.dialects import affine, scf
from pymlir.dialects.scf.canonical.passed_values import retyped
from pymlir.ir import Operation, Value, after, before, insert
from pymlir.rewrite import Pass, option
from pymlir.transforms.unroll_limit import unrolled_positions

Loop = TypeVar("Loop", affine.For, scf.For)
AnyFor = affine.For | scf.For

Shift = Callable[[int], Value]
"""Builds the induction variable as it is so many iterations later."""


class Reordering(Pass):
    """A pass that changes the order of memory accesses where no dependence forbids it."""

    assume_distinct_arguments: bool = option(
        default=False, help="take memref arguments never to overlap, as llvm.noalias promises"
    )

    def dependences(self) -> Dependences:
        return Dependences(self.assume_distinct_arguments)


def perfect_nest(root: Loop) -> list[Loop]:
    """`root`, and each loop that is all that the one before holds."""
    nest = [root]
    while type(inner := nest[-1].body.entry.first_op) is type(root):
        assert inner is not None
        if inner.next_op is not nest[-1].body.entry.last_op:
            break
        nest.append(inner)
    return nest


def inner_loops(loop: Operation) -> list[AnyFor]:
    """The loops directly inside the body."""
    return [op for op in loop.regions[0].entry if isinstance(op, AnyFor)]


def continuation(loop: Loop) -> Loop:
    """Put a copy of `loop` after it, which starts from its results and has their uses."""
    with after(loop):
        rest = insert(loop.clone())
    for old, new in zip(loop.results, rest.results, strict=True):
        old.replace_all_uses_with(new)
    rest.inits = loop.results
    return rest


def repeat_body(loop: AnyFor, times: int, shift: Shift) -> None:
    """Make each iteration do the work of so many. The step is the caller's to change."""
    *ops, last = loop.body.entry.ops
    variable, yielded = loop.induction_variable, last.operands
    is_used, carried = variable.has_uses, yielded
    with before(last):
        for (before_it,) in unrolled_positions([times - 1]):
            values: dict[Any, Any] = dict(zip(loop.carried, carried, strict=True))
            values |= {variable: shift(before_it + 1)} if is_used else {}
            for op in ops:
                insert(op.clone(values))
            carried = [values.get(each, each) for each in yielded]
    last.operands = carried


def has_invariant_inner_loops(loop: AnyFor) -> bool:
    """Whether the loops inside run alike in every iteration, so that they can be jammed."""
    pending = inner_loops(loop)
    for inner in pending:
        if any(map(loop.contains, inner.operands[: len(inner.operands) - len(inner.inits)])):
            return False
        pending += inner_loops(inner)
    return True


def jam_body(loop: AnyFor, times: int, shift: Shift) -> None:
    """As `repeat_body`, for a loop without results, but the copies share the inner loops."""
    variable = loop.induction_variable
    is_used = variable.has_uses
    copies: list[dict[Any, Any]] = [{} for _ in unrolled_positions([times - 1])]

    def in_each_copy(values: Sequence[Value]) -> list[Value]:
        return [copy.get(each, each) for copy in copies for each in values]

    def remember(old: Sequence[Value], new: Sequence[Value]) -> None:
        for number, value in enumerate(new):
            copies[number // len(old)][old[number % len(old)]] = value

    def shift_all(anchor: Operation, values: Sequence[Value]) -> None:
        with before(anchor):
            for number, copy in enumerate(copies if variable in values else (), 1):
                copy[variable] = shift(number)

    def jam_loop(inner: AnyFor) -> None:
        carried, block = list(inner.carried), inner.body.entry
        shift_all(inner, inner.inits)
        inner.inits = [*inner.inits, *in_each_copy(inner.inits)]
        remember(carried, [block.add_argument(each.type) for each in carried * len(copies)])
        jam_ops(block.ops[:-1])
        shift_all(block.terminator, inner.yielded)
        block.terminator.operands = [*inner.yielded, *in_each_copy(inner.yielded)]
        if carried:
            with before(inner):
                results = retyped(inner, block.terminator.operand_types).results
            inner.replace_with(results[: len(carried)])
            remember(results[: len(carried)], results[len(carried) :])

    def jam_ops(ops: Sequence[Operation]) -> None:
        for is_loop, group in groupby(ops, lambda op: isinstance(op, AnyFor)):
            run: list[Any] = list(group)
            if is_loop:
                for inner in run:
                    jam_loop(inner)
                continue
            with after(run[-1]):
                for number, copy in enumerate(copies, 1):
                    copy |= {variable: shift(number)} if is_used else {}
                    for op in run:
                        insert(op.clone(copy))

    jam_ops(loop.body.entry.ops[:-1])


def can_jam(loop: AnyFor, dependences: Dependences) -> bool:
    """Whether iterations may be interleaved as `jam_body` does it."""
    if loop.results or not has_invariant_inner_loops(loop):
        return False
    order = {op: number for number, op in enumerate(loop.walk())}
    for conflict in dependences.within(loop):
        ours, theirs = _jammed_path(conflict.first.op, loop), _jammed_path(conflict.second.op, loop)
        common = [a for a, b in zip(ours[:-1], theirs[:-1], strict=False) if a is b]
        inner = conflict.distances([each.regions[0].arguments[0] for each in common])
        (outer,) = conflict.distances([loop.induction_variable])
        if conflict.may_lead([outer], [each * -1 for each in inner]):
            return False
        is_overtaken = order[theirs[len(common)]] < order[ours[len(common)]]
        if is_overtaken and conflict.is_possible(outer - 1, zeros=inner):
            return False
    return True


def _jammed_path(op: Operation, loop: Operation) -> list[Operation]:
    """The shared loops around `op`, and then the first op of the run that is copied with it."""
    around = [op, *op.ancestors()]
    path: list[Operation] = []
    for each in reversed(around[: around.index(loop)]):
        if not isinstance(each, AnyFor):
            while each.previous_op is not None and not isinstance(each.previous_op, AnyFor):
                each = each.previous_op
            return [*path, each]
        path.append(each)
    return path
