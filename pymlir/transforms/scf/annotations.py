"""Telling LLVM what to do with a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from pymlir.dialects import scf
from pymlir.ir import Attribute, Context, Operation, Source, Value
from pymlir.syntax import AttributeParser
from pymlir.transforms.indices import Index


@cache
def _as_written() -> Attribute:
    text = "#llvm.loop_annotation<vectorize = <disable = true>, unroll = <disable = true>>"
    return AttributeParser(Source(text), Context()).attribute()


def keep_rolled(loops: Iterable[Operation]) -> None:
    """Stop LLVM from widening loops that are SIMD code already, which only takes time."""
    for loop in loops:
        loop.attributes = {"loop_annotation": _as_written(), **loop.attributes}


def _known_trips(*bounds: Index) -> int | None:
    numbers = [each for each in bounds if isinstance(each, int)]
    return len(range(*numbers)) if len(numbers) == len(bounds) else None


def _roll_loop_of(counter: Value) -> None:
    assert counter.block is not None and counter.block.parent_op is not None
    keep_rolled([counter.block.parent_op])


@contextmanager
def rolled_loop(lower: Index, upper: Index, step: Index = 1) -> Iterator[Index]:
    """As `scf.loop`, kept rolled; and no loop at all for a single trip."""
    if _known_trips(lower, upper, step) == 1:
        yield lower
    else:
        with scf.loop(lower, upper, step) as counter:
            _roll_loop_of(counter)
            yield counter


def rolled_for(
    lower: Index,
    upper: Index,
    step: Index,
    inits: Sequence[Value],
    body: Callable[..., Sequence[Value]],
) -> Sequence[Value]:
    """As `scf.for_`, kept rolled; and no loop at all for less than two trips."""
    if (trips := _known_trips(lower, upper, step)) in (0, 1):
        return body(lower, *inits) if trips else inits

    def annotated(counter: Value, *carried: Value) -> Sequence[Value]:
        _roll_loop_of(counter)
        return body(counter, *carried)

    return scf.for_(lower, upper, step, inits, annotated)
