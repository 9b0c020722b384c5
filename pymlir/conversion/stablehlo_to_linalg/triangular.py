"""Cholesky factors and triangular solves, a column or a row at a time."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.stablehlo_to_linalg.common import lowers, map_numbers
from pymlir.conversion.stablehlo_to_linalg.reductions import convert
from pymlir.conversion.stablehlo_to_linalg.scalars import sqrt
from pymlir.dialects import scf, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes


def _widened(matrix: Value) -> Value:
    return builders.convert(matrix, builders.accumulator_type(type_of(matrix).element))


def _transposed(matrix: Value, wanted: bool = True) -> Value:
    *batch, rows, columns = range(type_of(matrix).rank)
    return builders.transpose(matrix, [*batch, columns, rows]) if wanted else matrix


def _block(matrix: Value, starts: Sequence[Index], sizes: Sequence[Index]) -> Value:
    batch = shapes.sizes_of(matrix)[:-2]
    return shapes.extract_slice(matrix, [*[0] * len(batch), *starts], [*batch, *sizes])


def _less_product(start: Value, a: Value, b: Value, is_adjoint: bool = False) -> Value:
    """`start - a b`, or the same with the adjoint of `b`."""
    *batch, i, j, k = range(type_of(start).rank + 1)

    def step(a: Value, b: Value, total: Value) -> list[Value]:
        return [builders.multiply_add(a, Number(b).conj().value if is_adjoint else b, total)]

    inputs = [(a, [*batch, i, k]), (b, [*batch, j, k] if is_adjoint else [*batch, k, j])]
    zeros = shapes.filled(shapes.sizes_of(start), constant(0, type_of(start).element).value)
    return map_numbers([start, *builders.reduction(k + 1, inputs, [zeros], step)], Number.__sub__)


@lowers
def lower_cholesky(op: stablehlo.Cholesky, new: Converted) -> Value:
    a = _transposed(_widened(new(op.a)), not op.lower)
    *batch, rows, columns = shapes.sizes_of(a)
    size, element, rank = shapes.same_size(rows, columns), type_of(a).element, len(batch) + 2

    def add_column(j: Value, factor: Value) -> list[Value]:
        done, row = _block(factor, [0, 0], [size, j]), _block(factor, [j, 0], [1, j])
        rest = _less_product(_block(a, [0, j], [size, 1]), done, row, is_adjoint=True)

        def scaled(entry: Value) -> Value:
            at = builders.point(rank)
            root = sqrt(Number(tensor.Extract(rest, [*at[:-2], j, at[-1]])).real).to(element)
            below = where(Number(at[-2]) > Number(j), Number(entry) / root, 0)
            return where(Number(at[-2]).eq(Number(j)), root, below).value

        column = builders.elementwise([rest], scaled)
        return [shapes.insert_slice(column, factor, [*[0] * (rank - 1), j])]

    (factor,) = scf.for_(0, size, 1, [shapes.empty([*batch, size, size], element)], add_column)
    return convert(_transposed(factor, not op.lower), element, type_of(op).element)


@lowers
def lower_triangular_solve(op: stablehlo.TriangularSolve, new: Converted) -> Value:
    # `x a = b` is `a' x' = b'`.
    is_flipped = (op.transpose_a != "NO_TRANSPOSE") == op.left_side
    a, b = (
        _transposed(_widened(new(op.a)), is_flipped),
        _transposed(_widened(new(op.b)), not op.left_side),
    )
    if op.transpose_a == "ADJOINT":
        a = map_numbers([a], Number.conj)
    *batch, rows, columns = shapes.sizes_of(b)
    batch = list(map(shapes.same_size, batch, shapes.sizes_of(a)))
    size, element = shapes.same_size(rows, *shapes.sizes_of(a)[-2:]), type_of(b).element

    def add_row(step: Value, x: Value) -> list[Value]:
        is_forward = op.lower != is_flipped
        i = step if is_forward else ix.subtract(ix.subtract(size, 1), step)
        first = 0 if is_forward else ix.add(i, 1)
        weights, done = _block(a, [i, first], [1, step]), _block(x, [first, 0], [step, columns])
        row = _less_product(_block(b, [i, 0], [1, columns]), weights, done)
        if not op.unit_diagonal:
            row = map_numbers(
                builders.broadcast_together([row, _block(a, [i, i], [1, 1])]), Number.__truediv__
            )
        return [shapes.insert_slice(row, x, [*[0] * len(batch), i, 0])]

    (x,) = scf.for_(0, size, 1, [shapes.empty([*batch, size, columns], element)], add_row)
    return convert(_transposed(x, not op.left_side), element, type_of(op).element)
