"""Products, reductions and scans of n-D vectors, as elementwise ops and 1-D reductions."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import arith, vector
from pymlir.dialects.vector.base import type_of, vector_with
from pymlir.dialects.vector.combining import combine, neutral
from pymlir.ir import FloatType, Type, Value, VectorType, bit_width, element_type, with_element_type
from pymlir.rewrite import pattern
from pymlir.transforms.vector.building import (
    Position,
    arranged,
    assemble,
    part_of,
    positions,
    spread,
    transposed,
)


def _is_float(type: Type) -> bool:
    return isinstance(element_type(type), FloatType)


def _where(mask: Value | None, new: Value, old: Value) -> Value:
    return new if mask is None else arith.Select(mask, new, old)


def neutralized(kind: str, source: Value, mask: Value | None) -> Value:
    if mask is None:
        return source
    idle = arith.Constant(neutral(kind, element_type(source.type)), source.type)
    return arith.Select(mask, source, idle)


def _accumulate(kind: str, lhs: Value, rhs: Value, acc: Value) -> Value:
    if kind == "add" and isinstance(acc.type, VectorType) and _is_float(acc.type):
        return vector.FMA(lhs, rhs, acc)
    return combine(kind, combine("mul", lhs, rhs), acc)


def masked_reduction(op: vector.Reduction, mask: Value) -> Value:
    return vector.Reduction(op.kind, neutralized(op.kind, op.source, mask), op.acc, op.fastmath)


@pattern
def split_off_accumulator(op: vector.Reduction) -> Value | None:
    """LLVM's reductions take a start value only for sums and products of floats."""
    if op.acc is None or (op.kind in ("add", "mul") and _is_float(op.type)):
        return None
    return combine(op.kind, op.acc, vector.Reduction(op.kind, op.source, None, op.fastmath))


def multi_reduction(op: vector.MultiReduction, mask: Value | None = None) -> Value:
    rank = type_of(op.source).rank
    reduced = [axis for axis in range(rank) if axis in op.reduction_dims]
    kept = [axis for axis in range(rank) if axis not in reduced]
    source, acc = neutralized(op.kind, op.source, mask), op.acc
    if rank - 1 in kept:
        source = transposed(source, reduced + kept)
        for position in positions(source.type, len(reduced)):
            acc = combine(op.kind, acc, part_of(source, position))
        return acc
    source = transposed(source, kept + reduced)

    def element(position: Position) -> Value:
        rows, total = part_of(source, position), part_of(acc, position)
        for row in positions(rows.type, -1):
            total = vector.Reduction(op.kind, part_of(rows, row), total)
        return total

    return assemble(op.type, None, element)


def outer_product(op: vector.OuterProduct, mask: Value | None = None) -> Value:
    type = type_of(op)
    lhs, rhs = arranged(op.lhs, [0], type), spread(op.rhs, type)
    if op.acc is None:
        return combine("mul", lhs, rhs)
    return _where(mask, _accumulate(op.kind, lhs, rhs, op.acc), op.acc)


def converted(value: Value, element: Type) -> Value:
    old, type = element_type(value.type), with_element_type(value.type, element)
    if old is element:
        return value
    if isinstance(old, FloatType) != isinstance(element, FloatType):
        return (arith.FPToSI if isinstance(old, FloatType) else arith.SIToFP)(value, type=type)
    if bit_width(old) > bit_width(element):
        return (arith.TruncF if _is_float(type) else arith.TruncI)(value, type=type)
    return (arith.ExtF if _is_float(type) else arith.ExtSI)(value, type=type)


def contraction(op: vector.Contract, mask: Value | None = None) -> Value:
    """A multiply-add in the result's shape for each point of the reduced dimensions."""
    element, dims = element_type(op.type), op.iteration_dims
    *input_axes, kept = op.axes
    inputs = [converted(value, element) for value in (op.lhs, op.rhs)]
    reduced = [axis for axis in range(len(dims)) if axis not in kept]
    if not kept:
        space = vector_with(dims, element)
        lhs, rhs = [arranged(v, axes, space) for v, axes in zip(inputs, input_axes, strict=True)]
        products = neutralized(op.kind, combine("mul", lhs, rhs), mask)
        return vector.MultiReduction(op.kind, products, op.acc, reduced)

    def slicer(value: Value, axes: tuple[int, ...]) -> Any:
        leading = [axis for axis in reduced if axis in axes]
        trailing = [axis for axis in kept if axis in axes]
        ordered = transposed(value, [axes.index(axis) for axis in leading + trailing])
        return lambda point: arranged(
            part_of(ordered, [point[reduced.index(axis)] for axis in leading]),
            [kept.index(axis) for axis in trailing],
            op.type,
        )

    left, right = map(slicer, inputs, input_axes)
    active = mask and slicer(mask, tuple(range(len(dims))))
    acc = op.acc
    for point in positions(vector_with([dims[axis] for axis in reduced], element)):
        new = _accumulate(op.kind, left(point), right(point), acc)
        acc = _where(active and active(point), new, acc)
    return acc


@pattern
def unroll_scan(op: vector.Scan) -> list[Value]:
    type, axis = type_of(op.source), op.reduction_dim
    order = [axis, *[each for each in range(type.rank) if each != axis]]
    source = transposed(op.source, order)
    slices = [part_of(source, position) for position in positions(source.type, 1)]
    terms = slices if op.inclusive else [part_of(op.initial, ()), *slices[:-1]]
    totals = terms[:1]
    for term in terms[1:]:
        totals.append(combine(op.kind, totals[-1], term))
    scanned = assemble(source.type, 1, lambda position: totals[position[0]])
    restored = transposed(scanned, [order.index(each) for each in range(type.rank)])
    return [restored, spread(totals[-1], op.initial.type)]


@pattern
def unroll_multi_reduction(op: vector.MultiReduction) -> Value:
    return multi_reduction(op)


@pattern
def expand_outer_product(op: vector.OuterProduct) -> Value:
    return outer_product(op)


@pattern
def unroll_contraction(op: vector.Contract) -> Value:
    return contraction(op)
