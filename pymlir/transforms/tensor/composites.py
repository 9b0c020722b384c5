"""linalg-decompose-ops: softmax, pack, unpack and the Winograd steps become structured ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import prod
from typing import Any

from pymlir.dialects import arith, bufferization, linalg, math
from pymlir.dialects.linalg import scalars
from pymlir.dialects.linalg.base import is_buffer
from pymlir.dialects.linalg.relayout import RelayoutOp
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import AffineDim, DenseElementsAttr, Operation, TensorType, Type, Value, before
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.lower_relayout import split_dims

__all__ = ["LinalgDecomposeOps"]


class LinalgDecomposeOps(Pass, name="linalg-decompose-ops"):
    """Lower the linalg ops that are no single loop nest. Those on memrefs go through tensors."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            decompose(op)


def decompose(op: Operation) -> bool:
    """Replace the op, if it is one of those."""
    if lower := _LOWERINGS.get(type(op)):
        with before(op):
            found = lower(op, *map(_as_tensor, op.operands[:2]))
            if not op.results:
                bufferization.MaterializeInDestination(found, op.operands[1], writable=True)
            op.replace_with([cast_to(found, each.type) for each in op.results])
    return lower is not None


def _as_tensor(value: Value) -> Value:
    type: Any = value.type
    return (
        bufferization.ToTensor(value, True, type=TensorType(type.shape, type.element))
        if is_buffer(value)
        else value
    )


def _softmax(op: linalg.Softmax, source: Value, dest: Value) -> Value:
    shape, element = shapes.sizes_of(source), type_of(source).element
    every, kept = range(len(shape)), [dim for dim in range(len(shape)) if dim != op.dimension]
    wide = builders.accumulator_type(element)

    def with_row(value: Value, row: Value, compute: Callable[[Value, Value], Value]) -> Value:
        return builders.parallel(
            shape, [(value, every), (row, kept)], lambda a, b: [compute(a, b)]
        )[0]

    def rows(value: Value, start: float, combine: Callable[[Value, Value], Value]) -> Value:
        init = arith.Constant(start, type_of(value).element)
        return builders.reduce([value], [init], [op.dimension], lambda a, b: [combine(a, b)])[0]

    def power(each: Value, top: Value) -> Value:
        return math.Exp(arith.SubF(scalars.convert(each, wide), scalars.convert(top, wide)))

    powers = with_row(source, rows(source, float("-inf"), arith.MaxNumF), power)
    return with_row(
        powers,
        rows(powers, 0.0, arith.AddF),
        lambda a, b: scalars.convert(arith.DivF(a, b), element),
    )


def _tiling(
    op: RelayoutOp, packed: Value
) -> tuple[list[list[int]], list[int], list[Index], list[Index]]:
    """As `split_dims`; then the sizes of the split dimensions, and of the groups."""
    sizes, (groups, places) = shapes.sizes_of(packed), split_dims(op)
    split = [sizes[place] for place in places]
    return groups, places, split, [ix.product([split[dim] for dim in group]) for group in groups]


def _pack(op: linalg.Pack, source: Value, dest: Value) -> Value:
    groups, places, split, whole = _tiling(op, dest)
    if op.padding_value is not None and whole != shapes.sizes_of(source):
        source = shapes.insert_slice(
            source, shapes.filled(whole, op.padding_value), [0] * len(whole)
        )
    return builders.transpose(
        shapes.expand(source, groups, split), list(map(places.index, range(len(places))))
    )


def _unpack(op: linalg.Unpack, source: Value, dest: Value) -> Value:
    groups, places, _, whole = _tiling(op, source)
    padded, sizes = (
        shapes.collapse(builders.transpose(source, places), groups),
        shapes.sizes_of(dest),
    )
    return padded if whole == sizes else shapes.extract_slice(padded, [0] * len(sizes), sizes)


_POINTS = 0, 1, -1, 2, -2
Matrix = list[list[Fraction]]


def _cook_toom(tile: int, filter: int) -> dict[str, Matrix]:
    """The matrices of F(tile, filter), from interpolation at small integers and at infinity."""
    size = tile + filter - 1
    points = _POINTS[: size - 1]

    def polynomial(roots: Sequence[int]) -> list[Fraction]:
        found = [Fraction(1)] + [Fraction(0)] * (size - 1)
        for root in roots:
            found = [
                lower - root * each
                for lower, each in zip([Fraction(0), *found], found, strict=False)
            ]
        return found

    def powers(count: int, scales: Sequence[int]) -> Matrix:
        rows = [
            [Fraction(p**n, scale) for n in range(count)]
            for p, scale in zip(points, scales, strict=True)
        ]
        return [*rows, [Fraction(n == count - 1) for n in range(count)]]

    others = [[each for each in points if each != point] for point in points]
    scales = [
        prod(point - each for each in rest) for point, rest in zip(points, others, strict=True)
    ]
    return {
        "filter": powers(filter, scales),
        "input": list(map(polynomial, [*others, points])),
        "output": [list(column) for column in zip(*powers(tile, [1] * len(points)), strict=True)],
    }


def _sides(op: Any, step: str, element: Type, transformed: Sequence[int | None]) -> list[Value]:
    """The matrix for the height, and that for the width. A side of size 1 is left as it is."""
    matrix = _cook_toom(*map(int, op.fmr.split("_")[1:]))[step]
    found: list[Value] = []
    for size in transformed[:2]:
        rows = [[Fraction(1)]] if size == 1 else matrix
        type = TensorType((len(rows), len(rows[0])), element)
        found.append(
            arith.Constant(DenseElementsAttr.of(type, [float(x) for row in rows for x in row]))
        )
    return found


def _sandwich(
    left: Value, right: Value, middle: builders.Access, output: Value, written: Sequence[int]
) -> Value:
    """Loops 0 and 1 run over the rows of the matrices, and the last two over their columns."""
    loops = len(written) + 2
    inputs = [(left, [0, loops - 2]), (right, [1, loops - 1]), middle]
    return builders.reduction(
        loops,
        inputs,
        [output],
        lambda a, b, x, total: [arith.AddF(total, arith.MulF(arith.MulF(a, b), x))],
        written,
    )[0]


def _zeros(shape: Sequence[Index], like: Value) -> Value:
    return shapes.filled(shape, arith.Constant(0, type_of(like).element))


def _winograd_filter(op: Any, source: Value, dest: Value) -> Value:
    left, right = _sides(op, "filter", type_of(dest).element, type_of(dest).shape)
    return _sandwich(
        left, right, (source, [3, 4, 5, 2]), _zeros(shapes.sizes_of(dest), dest), range(4)
    )


def _winograd_input(op: Any, source: Value, dest: Value) -> Value:
    shape, tile = type_of(dest).shape, int(op.fmr.split("_")[1])
    left, right = _sides(op, "input", type_of(dest).element, shape)
    row, column = [
        AffineDim(2 + n) * (1 if shape[n] == 1 else tile) + AffineDim(6 + n) for n in (0, 1)
    ]
    return _sandwich(
        left, right, (source, [4, row, column, 5]), _zeros(shapes.sizes_of(dest), dest), range(6)
    )


def _winograd_output(op: Any, source: Value, dest: Value) -> Value:
    left, right = _sides(op, "output", type_of(dest).element, type_of(source).shape)
    _, _, rows, columns, batch, features = shapes.sizes_of(source)
    shape = [batch, rows, shapes.size_of(left, 0), columns, shapes.size_of(right, 0), features]
    groups = [[0], [1, 2], [3, 4], [5]]
    tiles = shapes.expand(dest, groups, shape)
    return shapes.collapse(
        _sandwich(left, right, (source, [6, 7, 2, 3, 4, 5]), tiles, [4, 2, 0, 3, 1, 5]), groups
    )


_LOWERINGS: dict[type, Callable[[Any, Value, Value], Value]] = {
    linalg.Pack: _pack,
    linalg.Softmax: _softmax,
    linalg.Unpack: _unpack,
    linalg.WinogradFilterTransform: _winograd_filter,
    linalg.WinogradInputTransform: _winograd_input,
    linalg.WinogradOutputTransform: _winograd_output,
}
