"""Building loops and branches with their regions filled in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pymlir.dialects.scf.base import Yield
from pymlir.dialects.scf.branches import If
from pymlir.dialects.scf.loops import Condition, For, While
from pymlir.ir import Region, Value, at_end, constant_int, index

Body = Callable[..., Sequence[Value] | None]


def _empty_for(
    lower: int | Value, upper: int | Value, step: int | Value, inits: Sequence[Value]
) -> For:
    from pymlir.dialects import arith

    if (known := step if isinstance(step, int) else constant_int(step)) is not None and known < 1:
        raise ValueError(f"a loop's step must be positive, not {known}: count up, and subtract")
    type = next((each.type for each in (lower, upper, step) if isinstance(each, Value)), index)
    lower, upper, step = (
        each if isinstance(each, Value) else arith.Constant(each, type)
        for each in (lower, upper, step)
    )
    op = For(lower, upper, step, inits)
    op.body.add_block([type, *op.result_types])
    return op


@contextmanager
def loop(lower: int | Value, upper: int | Value, step: int | Value = 1) -> Iterator[Value]:
    """Build the body of an `scf.for`; gives the induction variable."""
    op = _empty_for(lower, upper, step, ())
    with at_end(op.body.entry):
        yield op.induction_variable
        Yield()


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Build the body of an `scf.if` that has no `else`."""
    with at_end(If(condition).then_region.add_block()):
        yield
        Yield()


def for_(
    lower: int | Value, upper: int | Value, step: int | Value, inits: Sequence[Value], body: Body
) -> Sequence[Value]:
    """An `scf.for` whose `body(i, *carried)` gives the next carried values. Gives the last."""
    op = _empty_for(lower, upper, step, inits)
    with at_end(op.body.entry):
        Yield(body(*op.body.arguments) or ())
    return op.results


def _region(inputs: Sequence[Value], body: Body) -> Region:
    region = Region()
    with at_end(region.add_block([each.type for each in inputs])):
        Yield(body(*region.arguments) or ())
    return region


def if_(condition: Value, then: Body, otherwise: Body) -> Sequence[Value]:
    """An `scf.if` whose branches `then()` and `otherwise()` give its results."""
    regions = _region((), then), _region((), otherwise)
    types = regions[0].entry.terminator.operand_types
    return If(condition, result_types=types, regions=regions).results


def while_(
    inits: Sequence[Value],
    before: Callable[..., Value | tuple[Value, Sequence[Value]]],
    after: Body,
) -> Sequence[Value]:
    """An `scf.while`. Gives its results.

    `before(*carried)` gives the condition, alone or with the values to pass on in place of the
    carried ones. `after(*passed)` gives the next carried values.
    """
    first = Region()
    with at_end(first.add_block([each.type for each in inits])):
        found = before(*first.arguments)
        condition, passed = (found, first.arguments) if isinstance(found, Value) else found
        Condition(condition, passed)
    types = [each.type for each in passed]
    return While(inits, result_types=types, regions=(first, _region(passed, after))).results
