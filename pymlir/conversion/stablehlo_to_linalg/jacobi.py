"""Eigenvalues and singular values by Jacobi rotations, of all rows at once.

In step `k` of a sweep, row `j` turns with row `k - j` (mod n), so each pair meets once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.stablehlo_to_linalg import householder, sorting
from pymlir.conversion.stablehlo_to_linalg.common import map_numbers
from pymlir.conversion.stablehlo_to_linalg.matrices import adjoint, entry, fold_last, identity
from pymlir.conversion.stablehlo_to_linalg.scalars import sqrt
from pymlir.dialects import scf
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value, i1
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.linalg import builders, shapes

_MOST_SWEEPS = 40
"""Convergence is quadratic, and takes about ten."""

Partner = Callable[[Value], Value]
Pairs = Callable[[Value, Partner], Sequence[Value]]
"""For each row of the Hermitian matrix: its diagonal entry, and that in its partner's column."""


def _rotations(diagonal: Value, coupling: Value, partner: Partner, moved: Value) -> Sequence[Value]:
    """Each row's versine and sine, and whether it has turned in this sweep.

    A cosine would round to 1 for small angles, and the rows would grow.
    """
    shape, element = shapes.sizes_of(diagonal), type_of(coupling).element

    def rotation(has_moved: Value) -> list[Value]:
        *batch, j = builders.point(len(shape))
        p = partner(j)
        a, b = entry(diagonal, *batch, j), entry(diagonal, *batch, p)
        # Both rows read the same coupling, or rounding would make their angles differ.
        is_first, g = Number(j) < Number(p), entry(coupling, *batch, Number(j).min(Number(p)).value)
        g, gap, epsilon = (
            where(is_first, g, g.conj()),
            b - a,
            2.0 ** (-22 if a.width == 32 else -51),
        )
        turns = Number(j).ne(Number(p)) & (abs(g) > sqrt(abs(a * b)) * epsilon + epsilon**2.5)
        slope = 2 / (abs(gap) + sqrt(gap * gap + 4 * abs(g) * abs(g)))
        square = slope * abs(g) * (slope * abs(g))
        secant = sqrt(1 + square)
        slope = where(where(gap.eq(0), is_first, gap > 0), -slope, slope)
        versine, sine = square / (secant * (1 + secant)), (slope / secant).to(element) * g
        found = where(turns, versine, 0).to(element), where(turns, sine, 0)
        return [each.value for each in (*found, turns | Number(has_moved))]

    return builders.parallel(shape, [(moved, range(len(shape)))], rotation)


def _rotated(matrix: Value, versines: Value, sines: Value, partner: Partner) -> Value:
    shape = shapes.sizes_of(matrix)

    def mixed(own: Value, versine: Value, sine: Value) -> list[Value]:
        *batch, row, column = builders.point(len(shape))
        other = entry(matrix, *batch, partner(row), column)
        return [(Number(own) + (Number(sine) * other - Number(versine) * Number(own))).value]

    every = range(len(shape))
    inputs = [(matrix, every), (versines, every[:-1]), (sines, every[:-1])]
    return builders.parallel(shape, inputs, mixed)[0]


def _cleared(matrix: Value, partner: Partner) -> Value:
    """With exact zeros where the rotations have left rounding errors."""

    def cleared(own: Number) -> Number:
        *_, row, column = map(Number, builders.point(type_of(matrix).rank))
        return where(column.eq(Number(partner(row.value))) & column.ne(row), 0, own)

    return map_numbers([matrix], cleared)


def _sweeps(matrix: Value, pairs: Pairs, is_two_sided: bool) -> Sequence[Value]:
    """The matrix once no row turns any more, and the product of the rotations."""
    *batch, size, _ = shapes.sizes_of(matrix)

    def step(k: Value, matrix: Value, turns: Value, moved: Value) -> list[Value]:
        def partner(j: Value) -> Value:
            other = Number(k) - Number(j)
            return where(other < 0, other + Number(ix.value(size)), other).value

        diagonal, coupling = pairs(matrix, partner)
        versines, sines, moved = _rotations(diagonal, coupling, partner, moved)
        matrix = _rotated(matrix, versines, sines, partner)
        if is_two_sided:
            matrix = _cleared(_rotated(adjoint(matrix), versines, sines, partner), partner)
        return [matrix, _rotated(turns, versines, sines, partner), moved]

    def sweep(count: Value, _: Value, *state: Value) -> list[Value]:
        no = constant(0, i1).value
        *found, moved = scf.for_(0, size, 1, [*state, shapes.filled([*batch, size], no)], step)
        any_moved = fold_last(moved, len(batch) + 1, Number.__or__)
        return [(Number(count) + 1).value, entry(any_moved).value, *found]

    def goes_on(count: Value, any_moved: Value, *_: Value) -> Value:
        return ((Number(count) < _MOST_SWEEPS) & Number(any_moved)).value

    turns = identity([*batch, size, size], type_of(matrix).element)
    return scf.while_([ix.value(0), constant(1, i1).value, matrix, turns], goes_on, sweep)[2:]


def _by_batch(value: Value, scales: Value, combine: Callable[[Number, Number], Number]) -> Value:
    spread = builders.broadcast(scales, shapes.sizes_of(value), range(type_of(scales).rank))
    return map_numbers([value, spread], lambda x, scale: combine(x, scale.to(x.type)))


def _normalized(matrix: Value) -> tuple[Value, Value]:
    """With 1 as its greatest magnitude, so that squares stay in range; and the scale."""
    greatest = fold_last(map_numbers([matrix], Number.__abs__), 2, Number.max)
    scales = map_numbers([greatest], lambda x: where(x.eq(0), 1, x))
    return _by_batch(matrix, scales, Number.__truediv__), scales


def _ordered(keys: Value, matrices: Sequence[Value], relation: str) -> list[Value]:
    """The keys sorted, and the matrices with their rows in that order."""
    shape = shapes.sizes_of(keys)
    keys, places = sorting.sort(
        [keys, builders.generate(shape, lambda at: at[-1])],
        len(shape) - 1,
        lambda a, b: Number(a[0]).compare(relation, Number(b[0])),
    )

    def ordered(matrix: Value) -> Value:
        def element(at: list[Value]) -> Value:
            return entry(matrix, *at[:-2], entry(places, *at[:-1]).value, at[-1]).value

        return builders.generate(shapes.sizes_of(matrix), element)

    return [keys, *map(ordered, matrices)]


def _diagonal(matrix: Value) -> Value:
    shape = shapes.sizes_of(matrix)[:-1]
    return builders.generate(shape, lambda at: entry(matrix, *at, at[-1]).real.value)


def eigh(a: Value, is_lower: bool) -> list[Value]:
    """The eigenvectors, as columns, and the ascending eigenvalues of one Hermitian triangle."""
    shape = shapes.sizes_of(a)
    shapes.same_size(*shape[-2:])

    def mirrored(own: Number, other: Number) -> Number:
        *_, row, column = map(Number, builders.point(len(shape)))
        return where(row > column if is_lower else row < column, own, other)

    def pairs(matrix: Value, partner: Partner) -> list[Value]:
        coupling = builders.generate(
            shape[:-1], lambda at: entry(matrix, *at, partner(at[-1])).value
        )
        return [_diagonal(matrix), coupling]

    matrix, scales = _normalized(map_numbers([a, adjoint(a)], mirrored))
    matrix, turns = _sweeps(matrix, pairs, is_two_sided=True)
    values, vectors = _ordered(_diagonal(matrix), [turns], "lt")
    return [adjoint(vectors), _by_batch(values, scales, Number.__mul__)]


def _squared_norms(matrix: Value) -> Value:
    return fold_last(map_numbers([matrix], lambda x: (x * x.conj()).real), 1, Number.__add__)


def svd(wide: Value, is_full: bool) -> list[Value]:
    """The descending singular values, U and the adjoint of V. Rows must not outnumber columns."""
    *batch, rows, columns = shape = shapes.sizes_of(wide)
    element = type_of(wide).element

    def pairs(matrix: Value, partner: Partner) -> list[Value]:
        def product(own: Number) -> Number:
            *outer, row, column = builders.point(len(shape))
            return own * entry(matrix, *outer, partner(row), column).conj()

        return [
            _squared_norms(matrix),
            fold_last(map_numbers([matrix], product), 1, Number.__add__),
        ]

    matrix, scales = _normalized(wide)
    matrix, turns = _sweeps(matrix, pairs, is_two_sided=False)
    norms = map_numbers([_squared_norms(matrix)], sqrt)
    values, matrix, turns = _ordered(norms, [matrix, turns], "gt")

    # QR normalizes the rows, and finds directions for those that are zero or missing.
    packed, taus = householder.factor(adjoint(matrix))
    missing = [*[0] * (len(batch) + 1), ix.subtract(columns, rows) if is_full else 0]
    room = shapes.pad(packed, constant(0, element).value, [0] * len(shape), missing)

    def signed(own: Number) -> Number:
        *outer, row, _ = builders.point(len(shape))
        return where(entry(packed, *outer, row, row).real < 0, -own, own)

    u, v = adjoint(map_numbers([turns], signed)), householder.product(room, taus)
    return [_by_batch(values, scales, Number.__mul__), u, adjoint(v)]
