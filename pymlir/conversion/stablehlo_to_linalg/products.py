"""Dot products, convolutions and batch normalization."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from pymlir.conversion.stablehlo_to_linalg.common import indices_in, lowers, map_numbers, numbers
from pymlir.conversion.stablehlo_to_linalg.reductions import convert
from pymlir.dialects import arith, chlo, linalg, math, stablehlo
from pymlir.dialects.stablehlo.numerics import BatchNorm
from pymlir.dialects.stablehlo.products import Contraction, ConvolutionOp
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Type, Value, i64
from pymlir.rewrite import Converted
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.scans import running_totals


def _step(operands: Sequence[Value], type: Type) -> Callable[[Value, Value, Value], Value]:
    def step(a: Value, b: Value, total: Value) -> Value:
        left, right = [each.to(type).value for each in numbers([a, b], operands)]
        return builders.multiply_add(left, right, total)

    return step


def _by_groups(
    op: chlo.RaggedDot, inputs: Sequence[Value]
) -> tuple[list[Value], list[Sequence[Hashable]]]:
    """The factors of a dense product: a copy for each group, with zeros outside that group."""
    *factors, sizes = inputs
    left, right, groups, kept = op.labels
    ragged = left[op.ragged_dot_dimension_numbers.lhs_ragged_dimensions[0]]
    labels, last = [left, right, kept], len(groups) - 1
    if "group" not in (*right, *kept):
        return factors, labels
    sizes = convert(sizes, type_of(op.group_sizes).element, i64)
    (ends,) = running_totals([sizes], lambda a, b: [arith.AddI(a, b)], last)

    def masked(factor: Value, names: Sequence[Hashable]) -> Value:
        def element(own: Value, size: Value, end: Value) -> list[Value]:
            at = Number(linalg.Index(names.index(ragged))).to(i64)
            is_inside = (at >= Number(end) - Number(size)) & (at < Number(end))
            return [where(is_inside, Number(own), 0).value]

        shape, own = (
            [shapes.size_of(sizes, last), *shapes.sizes_of(factor)],
            list(map(names.index, groups)),
        )
        accesses = [(factor, range(1, len(shape))), (sizes, own), (ends, own)]
        return builders.parallel(shape, accesses, element)[0]

    for side in range(2 if ragged in right else 1):
        labels[side] = ["group", *labels[side]]
        factors[side] = masked(factors[side], labels[side])
    return factors, labels


@lowers
def lower_contraction(op: Contraction, new: Converted) -> Value:
    element, operands, labels = type_of(op).element, list(op.operands), list(op.labels)
    wide, inputs = builders.accumulator_type(element), new(operands)
    if isinstance(op, chlo.RaggedDot):
        inputs, labels = _by_groups(op, inputs)
    if len(inputs) == 1:
        inputs.append(shapes.filled([], constant(1, type_of(operands[0]).element).value))
        operands.append(operands[0])
        labels.insert(1, ())
    zero, step = constant(0, wide).value, _step(operands[:2], wide)
    found = builders.contract(inputs[0], inputs[1], (labels[0], labels[1], labels[2]), zero, step)
    return convert(found, wide, element)


@lowers
def lower_convolution(op: ConvolutionOp, new: Converted) -> Value:
    image, kernel, layouts = new(op.lhs), new(op.rhs), op.dimension_numbers
    if isinstance(op, stablehlo.Convolution):
        sides: list[Index] = [each for slide in op.window(op.padding) for each in slide[3:5]]
    else:
        sides = indices_in(op.operands[2], new)
    windows = [
        builders.Window(
            shapes.size_of(kernel, layouts.kernel.index(n)),
            slide.stride, slide.dilation, sides[2 * n], sides[2 * n + 1], slide.input_dilation,
        )
        for n, slide in enumerate(op.window())
    ]  # fmt: skip
    flipped = [layouts.kernel.index(n) for n, flag in enumerate(op.window_reversal or ()) if flag]
    element = type_of(op).element
    wide = builders.accumulator_type(element)
    found = builders.convolve(
        image,
        builders.reverse(kernel, flipped),
        (layouts.input, layouts.kernel, layouts.output),
        windows,
        constant(0, type_of(op.lhs).element).value,
        constant(0, wide).value,
        _step(op.operands[:2], wide),
        op.feature_group_count,
        op.batch_group_count,
    )
    return convert(found, wide, element)


class _Features:
    """The operands of a batch normalization, widened, and broadcast to the input's shape."""

    def __init__(self, op: BatchNorm, new: Converted) -> None:
        self.op, self.element = op, type_of(op.input).element
        self.shape = shapes.sizes_of(new(op.input))
        self.others = [dim for dim in range(len(self.shape)) if dim != op.feature_index]
        self.wide = builders.accumulator_type(self.element)
        wide = [convert(each, self.element, self.wide) for each in new(op.operands)]
        self.operands = list(map(self.spread, wide))

    def spread(self, value: Value) -> Value:
        if type_of(value).rank == len(self.shape):
            return value
        shapes.same_size(shapes.size_of(value, 0), self.shape[self.op.feature_index])
        return builders.broadcast(value, self.shape, [self.op.feature_index])

    def sum(self, value: Value) -> Value:
        def add(total: Value, each: Value) -> list[Value]:
            return [(Number(total) + Number(each)).value]

        return builders.reduce([value], [constant(0, self.wide).value], self.others, add)[0]

    def mean(self, total: Value) -> Value:
        count = Number(ix.value(ix.product(self.shape[dim] for dim in self.others))).to(self.wide)
        return map_numbers([total], lambda each: each / count)

    def scale_of(self, variance: Number) -> Number:
        return (variance + self.op.epsilon).apply(math.Rsqrt)

    def normalized(self, x: Value, scale: Value, offset: Value, *moments: Value) -> Value:
        return map_numbers(
            [x, scale, offset, *moments], lambda x, a, b, m, v: (x - m) * self.scale_of(v) * a + b
        )

    def rounded(self, *results: Value) -> list[Value]:
        return [convert(each, self.wide, self.element) for each in results]


@lowers
def lower_batch_norm_inference(op: stablehlo.BatchNormInference, new: Converted) -> list[Value]:
    features = _Features(op, new)
    return features.rounded(features.normalized(*features.operands))


@lowers
def lower_batch_norm_training(op: stablehlo.BatchNormTraining, new: Converted) -> list[Value]:
    features = _Features(op, new)
    x, scale, offset = features.operands
    mean = features.mean(features.sum(x))
    squares = map_numbers([x, features.spread(mean)], lambda x, m: (x - m) * (x - m))
    variance = features.mean(features.sum(squares))
    output = features.normalized(x, scale, offset, *map(features.spread, (mean, variance)))
    return features.rounded(output, mean, variance)


@lowers
def lower_batch_norm_grad(op: stablehlo.BatchNormGrad, new: Converted) -> list[Value]:
    features = _Features(op, new)
    x, scale, mean, variance, gradient = features.operands
    unit = map_numbers([x, mean, variance], lambda x, m, v: (x - m) * features.scale_of(v))
    sums = features.sum(map_numbers([gradient, unit], Number.__mul__)), features.sum(gradient)
    means = [features.spread(features.mean(each)) for each in sums]
    of_input = map_numbers(
        [gradient, unit, scale, variance, *means],
        lambda g, u, a, v, along, level: (g - level - u * along) * a * features.scale_of(v),
    )
    return features.rounded(of_input, *sums)
