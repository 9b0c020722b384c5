"""What the lowerings share: how one is declared, known elements, and regions on scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from pymlir.conversion.stablehlo_to_linalg.scalars import compute
from pymlir.dialects import arith, chlo, stablehlo, tensor
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import (
    ComplexType,
    DenseElementsAttr,
    IntegerAttr,
    IntegerType,
    Operation,
    Region,
    TensorType,
    Value,
    bit_width,
    constant_of,
    element_type,
    index,
)
from pymlir.rewrite import Converted, Pattern
from pymlir.rewrite.folding import folded
from pymlir.rewrite.patterns import annotated_roots
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, make_complex, signless, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes

SMALL = 16
"""Integer tensors of up to so many elements are followed as scalars: shapes, counters, offsets."""

PATTERNS: list[Pattern] = []


Lowering = Callable[[Any, Converted], Value | Sequence[Value]]
"""Gives an op's results as tensors, whose types may know other sizes than the op's do."""
TargetLowering = Callable[[Any, Converted, bool], Value | Sequence[Value]]
"""One that is also told whether the program is for a GPU."""
BY_TARGET: list[TargetLowering] = []


def lowers(function: Lowering) -> Lowering:
    PATTERNS.append(as_pattern(function))
    return function


def lowers_by_target(function: TargetLowering) -> TargetLowering:
    BY_TARGET.append(function)
    return function


def as_pattern(function: Callable[..., Value | Sequence[Value]], *settings: bool) -> Pattern:
    def lower(op: Operation, new: Converted) -> list[Value]:
        types = new(op.result_types)
        if types and all(isinstance(t, TensorType) and t.is_static and 0 in t.shape for t in types):
            return [tensor.Empty(type=each) for each in types]
        found = function(op, new, *settings)
        values = [found] if isinstance(found, Value) else found
        return list(map(cast_to, values, types))

    lower.__name__ = function.__name__
    return Pattern(lower, annotated_roots(function), converts=True)


def _constant_element(dense: DenseElementsAttr, position: int = 0) -> Value:
    element = dense.type.element
    if isinstance(element, ComplexType):
        pair = DenseElementsAttr(TensorType((2,), element.element), dense.data)
        parts = [Number(arith.Constant(each)) for each in pair.elements()]
        return make_complex(*parts).value
    found = dense.element(position)
    if isinstance(found, IntegerAttr):
        found = IntegerAttr(found.value, signless(element))
    return arith.Constant(found)


def is_small(value: Value) -> bool:
    type = type_of(value)
    is_integer = isinstance(type.element, IntegerType) or type.element is index
    return is_integer and type.is_static and type.num_elements <= SMALL


def known_elements(value: Value) -> Sequence[Value] | None:
    """The scalars in a small tensor, if they are at hand without reading memory."""
    if not is_small(value):
        return None
    if isinstance(value, tensor.FromElements):
        return value.elements
    count, dense = type_of(value).num_elements, constant_of(value)
    if isinstance(dense, DenseElementsAttr):
        return [_constant_element(dense, position) for position in range(count)]
    scalar = shapes.uniform_element(value)
    return None if scalar is None else [scalar] * count


def scalar_of(value: Value) -> Value:
    """The element of a tensor that has just one."""
    dense = constant_of(value)
    if isinstance(dense, DenseElementsAttr):
        return _constant_element(dense)
    origin = [0] * type_of(value).rank
    return shapes.uniform_element(value) or tensor.Extract(value, list(map(ix.value, origin)))


def to_index(number: Number) -> Index:
    """An unsigned number too large for an index stays larger than any size."""
    if isinstance(number.value, arith.IndexCast) and number.value.input.type is index:
        if number.width >= 32 and not number.is_unsigned:
            return number.value.input
    if number.is_unsigned and number.width >= 64:
        number = number.min(2**62)
    found = number.to(index).value
    return ix.literal(found if found is number.value or found.op is None else folded(found.op))


def indices_in(value: Value, new: Converted) -> list[Index]:
    """The elements of a small integer tensor, in row-major order."""
    lowered = new(value)
    elements = known_elements(lowered)
    if elements is None:
        points = product(*map(range, type_of(lowered).static_shape))
        elements = [tensor.Extract(lowered, list(map(ix.value, at))) for at in points]
    return [to_index(Number(each, value.type)) for each in elements]


def shape_in(value: Value, result: Value, new: Converted) -> list[Index]:
    """The sizes that an operand holds for a result, whose type may know some."""
    pairs = zip(indices_in(value, new), type_of(result).shape, strict=True)
    return [
        checked_size(size) if known is None else shapes.same_size(known, size)
        for size, known in pairs
    ]


def checked_size(size: Index) -> Index:
    if not isinstance(size, tensor.Dim):
        shapes.require_at_most(0, size, "a size is negative")
    return size


def numbers(values: Sequence[Value], like: Sequence[Value]) -> list[Number]:
    """Scalars, with the element types of StableHLO's tensors."""
    return [Number(value, old.type) for value, old in zip(values, like, strict=True)]


def map_numbers(inputs: Sequence[Value], function: Callable[..., Number]) -> Value:
    """`function` of each element of tensors of floats or complex numbers."""
    return builders.elementwise(inputs, lambda *each: function(*map(Number, each)).value)


def apply_region(body: Region, arguments: Sequence[Number], new: Converted) -> list[Number]:
    """Build a region on scalars. Its tensors have one element each, or it `is_elementwise`."""
    known: dict[Value, Number] = dict(zip(body.arguments, arguments, strict=True))

    def number(value: Value) -> Number:
        if value not in known:
            if not (_has_one_element(value) or _is_splat(value)):
                raise body.entry.terminator.error("needs a region that works on scalars alone")
            known[value] = Number(scalar_of(value if value.is_constant else new(value)), value.type)
        return known[value]

    def run(region: Region) -> list[Number]:
        *ops, end = region.entry.ops
        for op in ops:
            if not op.is_constant:
                known.update(zip(op.results, results_of(op), strict=True))
        return list(map(number, end.operands))

    def results_of(op: Operation) -> list[Number]:
        if isinstance(op, stablehlo.ElementwiseOp) or all(map(_has_one_element, op.results)):
            match op:
                case stablehlo.Reshape() | stablehlo.BroadcastInDim() | stablehlo.Broadcast():
                    return [number(op.input)]
                case stablehlo.ElementwiseOp() | stablehlo.BitcastConvert():
                    return [compute(op, list(map(number, op.operands)))]
                case stablehlo.If():
                    return either(number(op.pred), op.true_branch, run(op.false_branch))
                case stablehlo.Case():
                    found = run(op.branches[-1])
                    for at, branch in enumerate(op.branches[:-1]):
                        found = either(number(op.index).eq(at), branch, found)
                    return found
        raise op.error("cannot be lowered in a region that combines or compares elements")

    def either(condition: Number, branch: Region, others: list[Number]) -> list[Number]:
        """No op on scalars traps, so every branch may run."""
        return [where(condition, *pair) for pair in zip(run(branch), others, strict=True)]

    return run(body)


def is_elementwise(body: Region) -> bool:
    """Whether each element of what it gives depends only on its arguments' elements there."""
    ops = [op for op in body.entry.ops if not op.is_constant]
    return all(
        isinstance(op, stablehlo.ElementwiseOp) and not isinstance(op, chlo.Broadcasting)
        for op in ops[:-1]
    ) and all(
        _is_splat(each) if each.is_constant else body.contains(each)
        for op in ops
        for each in op.operands
    )


def _is_splat(value: Value) -> bool:
    dense = constant_of(value)
    return isinstance(dense, DenseElementsAttr) and dense.is_splat


def _has_one_element(value: Value) -> bool:
    return isinstance(value.type, TensorType) and all(size == 1 for size in value.type.shape)


def width_of(value: Value) -> int:
    return bit_width(element_type(value.type))
