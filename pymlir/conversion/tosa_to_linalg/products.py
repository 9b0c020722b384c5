"""TOSA's matrix products, convolutions and pools."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pymlir.conversion.tosa_to_linalg.common import (
    element_of,
    extreme,
    is_zero,
    limits,
    saturated,
    scalar_in,
    scaled,
)
from pymlir.dialects import math, tosa
from pymlir.dialects.tosa.operators import Convolution, ForwardConvolution, Pool
from pymlir.ir import FloatType, Type, Value, i64
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.builders import Window


def _step(*zero_points: Value) -> Callable[[Value, Value, Value], Value]:
    offsets = [None if is_zero(each) else scalar_in(each) for each in zero_points]

    def step(a: Value, b: Value, total: Value) -> Value:
        a, b = [
            each if offset is None else (Number(each).to(total.type) - offset.to(total.type)).value
            for each, offset in zip((a, b), offsets, strict=True)
        ]
        return builders.multiply_add(a, b, total)

    return step


def _zero(element: Type) -> Value:
    return constant(0, builders.accumulator_type(element)).value


def lower_matmul(op: tosa.MatMul, a: Value, b: Value, *zero_points: Value) -> Value:
    found = builders.contract(
        a, b, ("bik", "bkj", "bij"), _zero(element_of(op)), _step(*zero_points)
    )
    return builders.convert(found, element_of(op))


def _convolved(
    op: Convolution,
    image: Value,
    kernel: Value,
    layout: Sequence[int | str],
    windows: list[Window],
    *others: Value,
    groups: int = 1,
) -> Value:
    bias, *zero_points = others
    nhwc = ["b", *range(len(windows)), "f"]
    padding, step = scalar_in(zero_points[0]).value, _step(*zero_points)
    sums = builders.convolve(
        image, kernel, (nhwc, layout, nhwc), windows, padding, _zero(op.acc_type), step, groups
    )

    def biased(total: Value, offset: Value) -> Value:
        return (Number(total) + Number(offset).to(total.type)).to(element_of(op)).value

    return builders.elementwise(builders.broadcast_together([sums, bias]), biased)


def lower_convolution(op: ForwardConvolution, image: Value, kernel: Value, *others: Value) -> Value:
    sizes, is_depthwise = shapes.sizes_of(kernel), isinstance(op, tosa.DepthwiseConv2D)
    extents = sizes[:2] if is_depthwise else sizes[1:-1]
    windows = list(map(Window, extents, op.stride, op.dilation, op.pad[::2], op.pad[1::2]))
    if not is_depthwise:
        return _convolved(op, image, kernel, ["o", *range(len(windows)), "i"], windows, *others)
    if not isinstance(channels := sizes[2], int):
        raise op.error("cannot be lowered for a dynamic number of channels")
    kernel = shapes.reshape(kernel, [*extents, 1, ix.multiply(channels, sizes[3])])
    return _convolved(op, image, kernel, [0, 1, "i", "o"], windows, *others, groups=channels)


def lower_transposed_convolution(
    op: tosa.TransposeConv2D, image: Value, kernel: Value, *others: Value
) -> Value:
    """As a convolution of the spread input with the mirrored kernel."""
    windows = [
        Window(size, 1, 1, ix.add(size, low - 1), ix.add(size, high - 1), stride)
        for size, stride, low, high in zip(
            shapes.sizes_of(kernel)[1:3], op.stride, op.out_pad[::2], op.out_pad[1::2], strict=True
        )
    ]
    return _convolved(
        op, image, builders.reverse(kernel, [1, 2]), ["o", 0, 1, "i"], windows, *others
    )


def _windows(op: Pool) -> list[Window]:
    return [
        Window(1),
        *map(Window, op.kernel, op.stride, (1, 1), op.pad[::2], op.pad[1::2]),
        Window(1),
    ]


def lower_max_pool(op: tosa.MaxPool2D, image: Value) -> Value:
    element = element_of(op)
    skips_nan = isinstance(element, FloatType) and op.nan_mode == "IGNORE"
    start = constant(float("nan") if skips_nan else limits(element)[0], element).value
    return builders.pool(
        [image],
        [start],
        _windows(op),
        lambda a, b: [extreme(Number(a), Number(b), True, op.nan_mode).value],
    )[0]


def lower_average_pool(
    op: tosa.AvgPool2D, image: Value, input_zp: Value, output_zp: Value
) -> Value:
    element, windows, sizes = element_of(op), _windows(op), shapes.sizes_of(image)
    first, second = scalar_in(input_zp), scalar_in(output_zp)
    (sums,) = builders.pool(
        [image],
        [_zero(op.acc_type)],
        windows,
        lambda total, each: [(Number(total) + Number(each).to(total.type)).value],
        [constant(0, element).value],
    )

    def covered(dim: int) -> Number:
        start = Number(builders.point(3)[dim]) * windows[dim].stride - Number(
            ix.value(windows[dim].low)
        )
        return (start + Number(ix.value(windows[dim].size))).min(
            Number(ix.value(sizes[dim]))
        ) - start.max(0)

    def mean(total: Value) -> Value:
        count = covered(1) * covered(2)
        if isinstance(element, FloatType):
            return (Number(total) / count.to(total.type)).to(element).value
        # TOSA divides by way of a fixed-point reciprocal.
        count = count.to(i64)
        bits = 64 - (count - 1).apply(math.CtLz)
        reciprocal = (constant((1 << 30) + 1, i64) << bits) / count
        found = scaled(Number(total).to(i64) - count * first.to(i64), reciprocal, bits + 30)
        return saturated(found + second.to(i64), element).value

    return builders.elementwise([sums], mean)


LOWERINGS = (
    lower_matmul,
    lower_convolution,
    lower_transposed_convolution,
    lower_max_pool,
    lower_average_pool,
)
