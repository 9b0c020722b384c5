"""QR factors by Householder reflections, stored as LAPACK's geqrf stores them."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.stablehlo_to_linalg.matrices import entry, identity
from pymlir.conversion.stablehlo_to_linalg.scalars import sqrt
from pymlir.dialects import scf
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.linalg import builders, shapes


def _reflector(packed: Value, j: Value) -> Value:
    """Column `j`, with a one on the diagonal and zeros above it."""

    def element(at: list[Value]) -> Value:
        stored, row = entry(packed, *at, j), Number(at[-1])
        return where(row > Number(j), stored, where(row.eq(Number(j)), stored.like(1), 0)).value

    return builders.generate(shapes.sizes_of(packed)[:-1], element)


def _reflected(matrix: Value, packed: Value, taus: Value, j: Value, is_adjoint: bool) -> Value:
    """`(I - tau v v*) matrix`, for the reflector `j` or its adjoint."""
    *batch, row, column = every = range(type_of(matrix).rank)
    v, zero = _reflector(packed, j), constant(0, type_of(matrix).element).value
    along = builders.contract(
        v,
        matrix,
        ([*batch, row], every, [*batch, column]),
        zero,
        lambda a, b, total: builders.multiply_add(Number(a).conj().value, b, total),
    )

    def element(old: Value, a: Value, b: Value) -> list[Value]:
        tau = entry(taus, *builders.point(len(batch)), j)
        return [(Number(old) - (tau.conj() if is_adjoint else tau) * Number(a) * Number(b)).value]

    inputs = [(matrix, every), (v, [*batch, row]), (along, [*batch, column])]
    return builders.parallel(shapes.sizes_of(matrix), inputs, element)[0]


def factor(a: Value) -> Sequence[Value]:
    """R with the reflectors below its diagonal, and their scales."""
    *batch, rows, columns = shape = shapes.sizes_of(a)
    element, rank, count = type_of(a).element, len(batch), ix.minimum(rows, columns)
    outer = range(rank)

    def step(j: Value, a: Value, taus: Value) -> list[Value]:
        def square_below(at: list[Value]) -> Value:
            x = entry(a, *at, j)
            return where(Number(at[-1]) > Number(j), x * x.conj(), 0).value

        def scales(rest: Value) -> list[Value]:
            alpha = entry(a, *builders.point(rank), j, j)
            norm = sqrt((alpha * alpha.conj() + Number(rest)).real)
            beta = where(alpha.real < 0, norm, -norm).to(element)
            is_done = Number(rest).real.eq(0) & alpha.eq(alpha.conj())
            pairs = (alpha, beta), (0, (beta - alpha) / beta), (1, alpha - beta)
            return [where(is_done, beta.like(0) + done, other).value for done, other in pairs]

        def packed_entry(old: Value, beta: Value, divisor: Value) -> list[Value]:
            *_, row, column = map(Number, builders.point(rank + 2))
            own = where(row > column, Number(old) / Number(divisor), Number(old))
            own = where(row.eq(column), Number(beta), own)
            return [where(column.eq(Number(j)), own, Number(old)).value]

        def merged(at: list[Value]) -> Value:
            return where(Number(at[-1]) > Number(j), entry(turned, *at), entry(packed, *at)).value

        squares, zero = builders.generate([*batch, rows], square_below), constant(0, element).value
        (rest,) = builders.reduce(
            [squares], [zero], [rank], lambda *x: [(Number(x[0]) + Number(x[1])).value]
        )
        beta, tau, divisor = builders.parallel(batch, [(rest, outer)], scales)
        taus = shapes.insert_slice(shapes.reshape(tau, [*batch, 1]), taus, [*[0] * rank, j])
        inputs = [(a, range(rank + 2)), (beta, outer), (divisor, outer)]
        (packed,) = builders.parallel(shape, inputs, packed_entry)
        turned = _reflected(a, packed, taus, j, is_adjoint=True)
        return [builders.generate(shape, merged), taus]

    return scf.for_(0, count, 1, [a, shapes.empty([*batch, count], element)], step)


def multiplied(packed: Value, taus: Value, matrix: Value, is_adjoint: bool = False) -> Value:
    """Q, or its adjoint, times the matrix."""
    *_, rows, columns = shapes.sizes_of(packed)
    count = shapes.sizes_of(taus)[-1]
    shapes.require_at_most(count, ix.minimum(rows, columns), "there are too many reflectors")

    def step(n: Value, q: Value) -> list[Value]:
        j = n if is_adjoint else ix.value(ix.subtract(ix.subtract(count, 1), n))
        return [_reflected(q, packed, taus, j, is_adjoint)]

    return scf.for_(0, count, 1, [matrix], step)[0]


def product(packed: Value, taus: Value) -> Value:
    """Q, in the shape of `packed`."""
    return multiplied(packed, taus, identity(shapes.sizes_of(packed), type_of(packed).element))
