"""Index arithmetic that builds an op only where the answer is not known."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from math import gcd, prod
from typing import TypeAlias

from pymlir.dialects import arith, scf
from pymlir.ir import Value, constant_int, index

Index: TypeAlias = int | Value

_LOOK_BACK = 12
"""How many ops deep the questions below follow a value."""


def literal(entry: Index) -> Index:
    """An integer for a constant."""
    known = entry if isinstance(entry, int) else constant_int(entry)
    return entry if known is None else known


def integers(entries: Iterable[Index | None]) -> list[int] | None:
    """The entries, if each is known."""
    found = [None if entry is None else literal(entry) for entry in entries]
    known = [entry for entry in found if isinstance(entry, int)]
    return known if len(known) == len(found) else None


def value(entry: Index) -> Value:
    return arith.Constant(entry, index) if isinstance(entry, int) else entry


def add(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else arith.AddI(value(a), value(b))


def subtract(a: Index, b: Index) -> Index:
    return add(a, -b) if isinstance(b, int) else arith.SubI(value(a), b)


def multiply(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if a == 0 or b == 0:
        return 0
    return b if a == 1 else a if b == 1 else arith.MulI(value(a), value(b))


def product(entries: Iterable[Index]) -> Index:
    one: Index = 1
    return reduce(multiply, entries, one)


def dot(coordinates: Iterable[Index], strides: Iterable[Index], start: Index = 0) -> Index:
    return reduce(add, map(multiply, coordinates, strides), start)


def divide(a: Index, b: Index) -> Index:
    """Of numbers that are not negative."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return a if b == 1 or a == 0 else arith.DivUI(value(a), value(b))


def remainder(a: Index, b: Index) -> Index:
    """Of numbers that are not negative."""
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    return 0 if b == 1 or a == 0 else arith.RemUI(value(a), value(b))


def minimum(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    return a if a is b else arith.MinSI(value(a), value(b))


def trip_count(lower: Index, upper: Index, step: Index) -> Index:
    span, step = subtract(literal(upper), literal(lower)), literal(step)
    span = max(span, 0) if isinstance(span, int) else arith.MaxSI(span, value(0))
    return divide(add(span, subtract(step, 1)), step)


def compare(predicate: str, a: Index, b: Index) -> Value:
    return arith.CmpI(predicate, value(a), value(b))


def all_of(conditions: Sequence[Value]) -> Value:
    return reduce(arith.AndI, conditions)


def row_major(sizes: Sequence[Index]) -> list[Index]:
    """The strides of a contiguous block."""
    strides: list[Index] = [1]
    for size in reversed(sizes[1:]):
        strides.append(multiply(strides[-1], size))
    return strides[::-1][: len(sizes)]


def digits(number: Index, radices: Sequence[Index]) -> list[Index]:
    """`number` as coordinates, the first changing fastest. The last that varies does not wrap."""
    last = max((n for n, radix in enumerate(radices) if radix != 1), default=-1)
    found: list[Index] = []
    for position, radix in enumerate(radices):
        found.append(number if position == last else remainder(number, radix))
        if position < last:
            number = divide(number, radix)
    return found


def power_of_two_in(entry: Index, limit: int, depth: int = 0) -> int:
    """The largest power of two, up to `limit`, that is sure to divide `entry`."""
    entry = literal(entry)
    if isinstance(entry, int):
        return gcd(entry, limit)
    op = entry.op
    loop = entry.block.parent_op if op is None and entry.block else None
    if depth > _LOOK_BACK:
        return 1
    if isinstance(op, arith.MulI):
        return min(limit, prod(power_of_two_in(each, limit, depth + 1) for each in op.operands))
    if isinstance(op, arith.ShLI) and 0 <= (shift := constant_int(op.rhs) or 0) < 64:
        return min(limit, power_of_two_in(op.lhs, limit, depth + 1) << shift)
    if isinstance(op, arith.AddI | arith.SubI | arith.MinSI | arith.MaxSI | arith.Select):
        terms = op.operands[-2:]
    elif isinstance(loop, scf.For) and entry is loop.induction_variable:
        terms = loop.lower_bound, loop.step
    else:
        return 1
    return min(power_of_two_in(each, limit, depth + 1) for each in terms)


def upper_bound(entry: Index, depth: int = 0) -> int | None:
    """A number that `entry` is sure not to exceed."""
    entry = literal(entry)
    if isinstance(entry, int):
        return entry
    op = entry.op
    if depth > _LOOK_BACK or not isinstance(op, arith.MinSI | arith.MinUI | arith.Select):
        return None
    bounds = [upper_bound(each, depth + 1) for each in op.operands[-2:]]
    known = [bound for bound in bounds if bound is not None]
    if isinstance(op, arith.Select):
        return max(known) if len(known) == 2 else None
    return min(known, default=None)


@contextmanager
def shared_out(sizes: Sequence[Index], worker: Index, workers: int) -> Iterator[list[Index]]:
    """Build a loop nest whose points are dealt among `workers`; gives the coordinates.

    The workers form a tile that steps over the nest, so only the set-up divides. Neighbours take
    neighbouring points of the last dimension.
    """
    tile, left = [], workers
    for position, size in reversed(list(enumerate(sizes))):
        wanted = size if isinstance(size, int) else 32 if position else left
        tile.append(max(1, min(wanted, left)))
        left //= tile[-1]
    starts, point = digits(worker, tile)[::-1], []
    with ExitStack() as nest:
        if prod(tile) < workers:
            nest.enter_context(scf.when(compare("ult", worker, prod(tile))))
        for size, step, start in zip(sizes, tile[::-1], starts, strict=True):
            if size == step:
                point.append(start)
            elif isinstance(size, int) and size % step == 0:
                point.append(add(start, nest.enter_context(scf.loop(0, size, step))))
            else:
                point.append(nest.enter_context(scf.loop(start, size, step)))
        yield point
