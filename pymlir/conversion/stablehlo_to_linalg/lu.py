"""LU factors with partial pivoting, stored as LAPACK's getrf stores them."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.stablehlo_to_linalg.matrices import entry
from pymlir.dialects import scf
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import ComplexType, Value, i32
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.linalg import builders, shapes


def _pivot_rows(a: Value, j: Value) -> Value:
    """The first row from `j` on whose entry in that column is greatest."""
    shape, element = shapes.sizes_of(a)[:-1], type_of(a).element

    def candidate() -> list[Value]:
        at = builders.point(len(shape))
        x, row = entry(a, *at, j), Number(at[-1])
        return [where(row < Number(j), -1, abs(x.real) + abs(x.imag)).value, row.value]

    def better(*pairs: Value) -> list[Value]:
        best, best_row, size, row = map(Number, pairs)
        wins = (size > best) | (size.eq(best) & (row < best_row) & (size > 0))
        return [where(wins, size, best).value, where(wins, row, best_row).value]

    zero = constant(0, element.element if isinstance(element, ComplexType) else element).value
    candidates = builders.parallel(shape, [], candidate)
    return builders.reduce(candidates, [zero, j], [len(shape) - 1], better)[1]


def factor(a: Value) -> Sequence[Value]:
    """U with L below its diagonal; and the row that each was swapped with, counted from one."""
    *batch, rows, columns = shape = shapes.sizes_of(a)
    count = ix.minimum(rows, columns)

    def step(j: Value, a: Value, swaps: Value) -> list[Value]:
        pivots, here = _pivot_rows(a, j), Number(j)

        def eliminated(at: list[Value]) -> Value:
            *outer, row, column = at
            p, i, c = entry(pivots, *outer), Number(row), Number(column)
            source = where(i.eq(here), p, where(i.eq(p), here, i)).value
            own, first = entry(a, *outer, source, column), entry(a, *outer, source, j)
            pivot = entry(a, *outer, p.value, j)
            ratio = where(pivot.eq(0), first, first / pivot)
            rest = where(c.eq(here), ratio, own - ratio * entry(a, *outer, p.value, column))
            return where((i > here) & (c >= here), rest, own).value

        swap = builders.generate(
            [*batch, 1], lambda at: (entry(pivots, *at[:-1]) + 1).to(i32).value
        )
        swaps = shapes.insert_slice(swap, swaps, [*[0] * len(batch), j])
        return [builders.generate(shape, eliminated), swaps]

    return scf.for_(0, count, 1, [a, shapes.empty([*batch, count], i32)], step)


def permutation(swaps: Value, size: int) -> Value:
    """The row that ends in each place, if each is swapped in turn with one counted from zero."""
    *batch, count = shapes.sizes_of(swaps)

    def origin(at: list[Value]) -> Value:
        def undo(n: Value, place: Value) -> list[Value]:
            j = ix.value(ix.subtract(ix.subtract(count, 1), n))
            row, own, other = Number(place), Number(j).to(i32), entry(swaps, *at[:-1], j)
            return [where(row.eq(own), other, where(row.eq(other), own, row)).value]

        return scf.for_(0, count, 1, [Number(at[-1]).to(i32).value], undo)[0]

    return builders.generate([*batch, size], origin)
