"""What the factorizations share. A matrix is the last two dimensions of a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.stablehlo_to_linalg.common import map_numbers
from pymlir.dialects import tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Type, Value
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders


def entry(value: Value, *place: Value) -> Number:
    return Number(tensor.Extract(value, place))


def transposed(matrix: Value, wanted: bool = True) -> Value:
    *batch, rows, columns = range(type_of(matrix).rank)
    return builders.transpose(matrix, [*batch, columns, rows]) if wanted else matrix


def adjoint(matrix: Value) -> Value:
    return map_numbers([transposed(matrix)], Number.conj)


def identity(shape: Sequence[Index], element: Type) -> Value:
    one = constant(1, element)
    return builders.generate(
        shape, lambda at: where(Number(at[-2]).eq(Number(at[-1])), one, 0).value
    )


def fold_last(value: Value, count: int, combine: Callable[[Number, Number], Number]) -> Value:
    """Reduce the last dimensions, starting from zero."""
    rank, zero = type_of(value).rank, constant(0, type_of(value).element).value
    dims = range(rank - count, rank)
    return builders.reduce([value], [zero], dims, lambda *x: [combine(*map(Number, x)).value])[0]
