"""Convolutions and pools, and their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pymlir.ir import Value, i64
from pymlir.torch.aten.common import Result, Tensor, aten, converted, lowers, mapped, rounded
from pymlir.torch.aten.reductions import MAX, MIN, SUM, first_extreme, positions, total
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, constant
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes
from pymlir.transforms.linalg.builders import Window

Sizes = Sequence[Index]


def _windows(sizes: Sizes, *options: Sequence[int]) -> list[Window]:
    """From strides, paddings and dilations, of which one may stand for all."""
    strides, sides, dilations = [[*each] * (len(sizes) // len(each)) for each in options]
    return list(map(Window, sizes, strides, dilations, sides, sides))


def _fitted(windows: Sequence[Window], given: Sizes, wanted: Sizes) -> list[Window]:
    """With the padding at the far end that makes an input of one shape give the other."""

    def fit(window: Window, size: Index, count: Index) -> Window:
        last = ix.multiply(ix.subtract(count, 1), window.stride)
        reach = ix.add(last, shapes.dilated(window.size, window.dilation))
        end = ix.add(window.low, shapes.dilated(size, window.input_dilation))
        return window._replace(high=ix.subtract(reach, end))

    return list(map(fit, windows, given[-len(windows) :], wanted[-len(windows) :]))


def _mirrored(window: Window) -> Window:
    """The window that takes from all the positions that `window` gave to."""
    low = ix.subtract(ix.multiply(ix.subtract(window.size, 1), window.dilation), window.low)
    return Window(window.size, 1, window.dilation, low, 0, window.stride)


def _convolve(
    out: Result, x: Value, w: Value, names: str, windows: list[Window], **groups: int
) -> Value:
    """`names` has the first two dimensions of the image, the kernel and the result."""
    image, kernel, result = [[*each, *range(len(windows))] for each in names.split()]
    padding, zero = constant(0, out.element).value, constant(0, out.wide).value
    layouts: Any = image, kernel, result
    return builders.convolve(x, w, layouts, windows, padding, zero, builders.multiply_add, **groups)


def _forward(out: Result, x: Tensor, w: Tensor, windows: list[Window], groups: int) -> Value:
    return _convolve(out, x.value, w.value, "bf oi bf", windows, feature_groups=groups)


def _transposed(out: Result, x: Tensor, w: Tensor, windows: list[Window], groups: int) -> Value:
    inputs, outputs, *sizes = w.shape
    flipped = builders.reverse(w.value, range(2, w.rank))
    grouped = shapes.reshape(flipped, [groups, ix.divide(inputs, groups), outputs, *sizes])
    swapped = builders.transpose(grouped, [0, 2, 1, *range(3, w.rank + 1)])
    kernel = shapes.reshape(swapped, [out.shape[1], ix.divide(inputs, groups), *sizes])
    windows = _fitted(list(map(_mirrored, windows)), x.shape, out.shape)
    return _convolve(out, x.value, kernel, "bf oi bf", windows, feature_groups=groups)


def _of_kernel(out: Result, x: Tensor, y: Tensor, windows: list[Window], groups: int) -> Value:
    """The gradient of the kernel, where `y` is that of the convolution of `x`."""
    pairs = zip(y.shape[2:], windows, strict=True)
    swapped = [Window(size, each.dilation, each.stride, each.low) for size, each in pairs]
    windows = _fitted(swapped, x.shape, out.shape)
    return _convolve(out, x.value, y.value, "fb io fb", windows, batch_groups=groups)


def _are_static(*options: Any) -> bool:
    return all(isinstance(n, int) for each in options if isinstance(each, list) for n in each)


@lowers(aten.convolution.default, when=_are_static)
def lower_convolution(
    out: Result, x: Tensor, w: Tensor, bias: Tensor | None, *options: Any
) -> Value:
    *steps, is_transposed, _, groups = options
    convolve = _transposed if is_transposed else _forward
    found = convolve(out, x, w, _windows(w.shape[2:], *steps), groups)
    if bias is None:
        return rounded(found, out)
    inputs = [(found, range(x.rank)), (bias.value, [1])]
    return builders.parallel(
        out.shape, inputs, lambda y, b: [(Number(y) + Number(b).to(out.wide)).to(out.element).value]
    )[0]


@lowers(aten.convolution_backward.default, when=lambda *given: _are_static(*given[4:]))
def lower_convolution_backward(
    out: Result, y: Tensor, x: Tensor, w: Tensor, _: Any, *options: Any
) -> list[Value]:
    *steps, is_transposed, _, groups, _ = options
    windows = _windows(w.shape[2:], *steps)
    outs = [out._replace(shape=shape) for shape in (x.shape, w.shape, y.shape[1:2])]
    found = [
        (_forward if is_transposed else _transposed)(outs[0], y, w, windows, groups),
        _of_kernel(outs[1], *((y, x) if is_transposed else (x, y)), windows, groups),
        total(SUM, y, [0, *range(2, y.rank)], out.wide),
    ]
    return list(map(rounded, found, outs))


def _pool_windows(rank: int, sizes: list[int], strides: list[int], *options: Any) -> list[Window]:
    return _windows([*sizes] * (rank // len(sizes)), strides or sizes, *options)


def _over(x: Tensor, windows: Sequence[Window], out: Result, is_fitted: bool) -> list[Window]:
    """One for each dimension."""
    sliding = _fitted(windows, x.shape, out.shape) if is_fitted else windows
    return [*[Window(1)] * (x.rank - len(windows)), *sliding]


def _max_pool(rank: int, out: Result, x: Tensor, *options: Any) -> list[Value]:
    windows = _over(x, _pool_windows(rank, *options[:4]), out, is_fitted=options[4])
    start, numbers = MAX.start(x.element), positions(x.shape, range(x.rank - rank, x.rank))
    (found,) = builders.pool([x.value], [start], windows, MAX.on(x.element))
    choose = first_extreme(MAX, x.element)
    return [found, builders.pool([x.value, numbers], [start, MIN.start(i64)], windows, choose)[1]]


def _averaged(sums: Tensor, windows: Sequence[Window], given: Sizes, *options: Any) -> Value:
    """Each sum over a window of an input of the shape `given`, divided by its number of terms."""
    may_overhang, counts_padding, divisor = options

    def terms(window: Window, position: Value, size: Index) -> Index:
        if not may_overhang and (counts_padding or window.low == 0):
            return window.size
        start = ix.subtract(ix.multiply(position, window.stride), window.low)
        end = ix.minimum(
            ix.add(start, window.size), ix.add(size, window.low if counts_padding else 0)
        )
        return ix.subtract(end, start if counts_padding else ix.maximum(start, 0))

    def divided(each: Number) -> Number:
        at, rank = builders.point(sums.rank), len(windows)
        count = divisor or ix.product(map(terms, windows, at[-rank:], given[-rank:]))
        return each / Number(ix.value(count)).to(each.type)

    return mapped(sums.shape, [sums], divided)


def _summed(value: Value, windows: Sequence[Window], out: Result) -> Value:
    return builders.pool([value], [SUM.start(out.wide)], windows, SUM.on(out.wide))[0]


def _average_pool(rank: int, out: Result, x: Tensor, *options: Any) -> Value:
    windows = _pool_windows(rank, *options[:3], [1])
    sums = _summed(converted(x, out.wide).value, _over(x, windows, out, options[3]), out)
    return rounded(
        _averaged(Tensor(sums, out.shape, out.wide), windows, x.shape, *options[3:]), out
    )


def _average_pool_backward(rank: int, out: Result, y: Tensor, x: Tensor, *options: Any) -> Value:
    windows = _pool_windows(rank, *options[:3], [1])
    shares = _averaged(converted(y, out.wide), windows, x.shape, *options[3:])
    return rounded(_summed(shares, _over(y, list(map(_mirrored, windows)), out, True), out), out)


def _register(name: str, rule: Callable[..., Any]) -> None:
    for rank in 2, 3:
        lowers(getattr(aten, name.format(rank)).default, when=_are_static)(partial(rule, rank))


_register("max_pool{}d_with_indices", _max_pool)
_register("avg_pool{}d", _average_pool)
_register("avg_pool{}d_backward", _average_pool_backward)
