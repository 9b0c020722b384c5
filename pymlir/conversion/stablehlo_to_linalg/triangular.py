"""Cholesky factors and triangular solves, by substitution in panels of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.stablehlo_to_linalg.common import lowers, map_numbers
from pymlir.conversion.stablehlo_to_linalg.matrices import entry, transposed
from pymlir.conversion.stablehlo_to_linalg.reductions import convert
from pymlir.conversion.stablehlo_to_linalg.scalars import sqrt
from pymlir.dialects import scf, stablehlo
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes

_PANEL = 36
"""Rows that one matmul brings up to date. Whole register tiles and vectors of 4 fit in it."""


def _widened(matrix: Value) -> Value:
    return builders.convert(matrix, builders.accumulator_type(type_of(matrix).element))


def _block(matrix: Value, starts: Sequence[Index], sizes: Sequence[Index]) -> Value:
    batch = shapes.sizes_of(matrix)[:-2]
    return shapes.extract_slice(matrix, [*[0] * len(batch), *starts], [*batch, *sizes])


def _less_product(start: Value, a: Value, b: Value, is_adjoint: bool) -> Value:
    """`start - a b`, or the same with the adjoint of `a`."""
    *batch, i, j, k = range(type_of(start).rank + 1)

    def step(a: Value, b: Value, total: Value) -> list[Value]:
        return [builders.multiply_add(Number(a).conj().value if is_adjoint else a, b, total)]

    inputs = [(a, [*batch, k, i] if is_adjoint else [*batch, i, k]), (b, [*batch, k, j])]
    zeros = shapes.filled(shapes.sizes_of(start), constant(0, type_of(start).element).value)
    return map_numbers([start, *builders.reduction(k + 1, inputs, [zeros], step)], Number.__sub__)


def _substitute(
    a: Value | None, b: Value, is_forward: bool, finish: Callable[[Value, Index, Index], Value]
) -> Value:
    """The `x` of `a x = b`. With no `a`, that is the adjoint of `x`, which is upper triangular.

    `finish` takes a row less what the earlier ones give it, its number and its first column.
    """
    *batch, size, columns = shape = shapes.sizes_of(b)

    def first_of(step: Index, count: Index, total: Index = size) -> Index:
        """The lowest of the rows that so many steps make."""
        return step if is_forward else ix.subtract(ix.subtract(total, step), count)

    def add_panel(top: Index, x: Value) -> list[Value]:
        height = size if is_single else ix.minimum(ix.subtract(size, top), _PANEL)
        left = top if a is None else 0
        width = ix.subtract(columns, left)

        def less_known(rows: Value, x: Value, step: Index, count: Index, known: Index) -> Value:
            """Of the rows of `count` steps, for the `known` steps before them."""
            own, others = first_of(step, count), first_of(ix.subtract(step, known), known)
            if a is None:
                weights = _block(x, [others, own], [known, count])
            else:
                weights = _block(a, [own, others], [count, known])
            return _less_product(
                rows, weights, _block(x, [others, left], [known, width]), a is None
            )

        def add_row(number: Value, x: Value) -> list[Value]:
            step, row = (
                ix.add(top, number),
                _block(panel, [first_of(number, 1, height), 0], [1, width]),
            )
            row = finish(less_known(row, x, step, 1, number), i := first_of(step, 1), left)
            return [shapes.insert_slice(row, x, [*[0] * len(batch), i, left])]

        panel = _block(b, [first_of(top, height), left], [height, width])
        panel = panel if is_single else less_known(panel, x, top, height, top)
        return list(scf.for_(0, height, 1, [x], add_row))

    is_single = isinstance(size, int) and size <= 2 * _PANEL
    zeros = shapes.filled(shape, constant(0, type_of(b).element).value)
    return (add_panel(0, zeros) if is_single else scf.for_(0, size, _PANEL, [zeros], add_panel))[0]


@lowers
def lower_cholesky(op: stablehlo.Cholesky, new: Converted) -> Value:
    a = transposed(_widened(new(op.a)), op.lower)
    *batch, rows, columns = shapes.sizes_of(a)
    size, element = shapes.same_size(rows, columns), type_of(a).element

    def finish(row: Value, i: Index, left: Index) -> Value:
        diagonal = Number(ix.value(ix.subtract(i, left)))

        def scaled(own: Number) -> Number:
            *outer, column = builders.point(len(batch) + 2)
            root = sqrt(entry(row, *outer, diagonal.value).real).to(element)
            beyond = where(Number(column) > diagonal, own / root, 0)
            return where(Number(column).eq(diagonal), root, beyond)

        return map_numbers([row], scaled)

    upper = _substitute(None, shapes.with_sizes(a, [*batch, size, size]), True, finish)
    return convert(transposed(upper, op.lower), element, type_of(op).element)


@lowers
def lower_triangular_solve(op: stablehlo.TriangularSolve, new: Converted) -> Value:
    # `x a = b` is `a' x' = b'`.
    is_flipped = (op.transpose_a != "NO_TRANSPOSE") == op.left_side
    a, b = (
        transposed(_widened(new(op.a)), is_flipped),
        transposed(_widened(new(op.b)), not op.left_side),
    )
    if op.transpose_a == "ADJOINT":
        a = map_numbers([a], Number.conj)
    *batch, rows, columns = shapes.sizes_of(b)
    batch = list(map(shapes.same_size, batch, shapes.sizes_of(a)))
    size, element = shapes.same_size(rows, *shapes.sizes_of(a)[-2:]), type_of(b).element

    def finish(row: Value, i: Index, _: Index) -> Value:
        if op.unit_diagonal:
            return row
        both = builders.broadcast_together([row, _block(a, [i, i], [1, 1])])
        return map_numbers(both, Number.__truediv__)

    x = _substitute(
        a, shapes.with_sizes(b, [*batch, size, columns]), op.lower != is_flipped, finish
    )
    return convert(transposed(x, not op.left_side), element, type_of(op).element)
