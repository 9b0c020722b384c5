"""Builders of linalg ops on tensors, for the lowerings of frameworks' dialects.

Integers are signless, and sizes may be dynamic. `shapes.py` has reshapes, slices and pads.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pymlir.dialects import arith, linalg, tensor
from pymlir.dialects.linalg import scalars
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import (
    AffineConstant,
    AffineDim,
    AffineExpr,
    AffineMap,
    FloatType,
    Region,
    TensorType,
    Type,
    Value,
    at_end,
    element_type,
    f32,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg.shapes import (
    at_least,
    dilated,
    empty,
    filled,
    pad,
    reshape,
    same_shape,
    same_size,
    size_of,
    sizes_of,
    uniform_element,
)

Compute: TypeAlias = Callable[..., Sequence[Value]]
"""Builds scalars from scalars."""
Access: TypeAlias = tuple[Value, Sequence[int | AffineExpr]]
"""A tensor or a scalar, and its subscripts: loops, or expressions of them."""


def _map(loops: int, subscripts: Sequence[int | AffineExpr]) -> AffineMap:
    return AffineMap(
        loops, 0, tuple([AffineDim(s) if isinstance(s, int) else s for s in subscripts])
    )


def point(rank: int) -> list[Value]:
    """In a body: the values of the first loops."""
    return [linalg.Index(dim) for dim in range(rank)]


def parallel(shape: Sequence[Index], inputs: Sequence[Access], compute: Compute) -> Sequence[Value]:
    """New tensors of one shape, whose elements `compute` makes from those of the inputs."""
    rank, body = len(shape), Region()
    block, operands, maps, elements = body.add_block(), [], [], []
    for value, subscripts in inputs:
        element = uniform_element(value) if isinstance(value.type, TensorType) else value
        if element is None:
            element = block.add_argument(element_type(value.type))
            operands.append(value)
            maps.append(_map(rank, subscripts))
        elements.append(element)
    with at_end(block):
        types = linalg.Yield(compute(*elements)).operand_types
    for type in types:
        block.add_argument(type)
    outputs = [empty(shape, type) for type in types]
    maps += [AffineMap.identity(rank)] * len(types)
    return linalg.Generic(operands, outputs, maps, ["parallel"] * rank, regions=(body,)).results


def reduction(
    loops: int,
    inputs: Sequence[Access],
    outputs: Sequence[Value],
    compute: Compute,
    written: Sequence[int] | None = None,
) -> Sequence[Value]:
    """Update `outputs` by `compute(*input_elements, *output_elements)` at each point of a nest.

    The outputs are indexed by the loops `written`: by default, the first ones.
    """
    written = range(type_of(outputs[0]).rank) if written is None else written
    maps = [_map(loops, subscripts) for _, subscripts in inputs]
    maps += [_map(loops, written)] * len(outputs)
    kinds = ["parallel" if loop in written else "reduction" for loop in range(loops)]
    op = linalg.Generic([value for value, _ in inputs], outputs, maps, kinds)
    linalg.generic.fill_body(op, compute)
    return op.results


def generate(shape: Sequence[Index], compute: Callable[[list[Value]], Value]) -> Value:
    """A tensor whose element at each point is `compute(point)`: an iota, or a gather."""
    return parallel(shape, [], lambda: [compute(point(len(shape)))])[0]


def elementwise(inputs: Sequence[Value], compute: Callable[..., Value]) -> Value:
    """`compute` of each element. Scalars and tensors of rank 0 are repeated."""
    ranks = [len(linalg.base.shape_of(value)) for value in inputs]
    shape = same_shape([value for value, rank in zip(inputs, ranks, strict=True) if rank])
    accesses = [(value, range(rank)) for value, rank in zip(inputs, ranks, strict=True)]
    return parallel(shape, accesses, lambda *elements: [compute(*elements)])[0]


def broadcast(value: Value, shape: Sequence[Index], dims: Sequence[int]) -> Value:
    """Dimension `n` of `value` becomes `dims[n]` of `shape`. One of size 1 is repeated."""
    if (scalar := uniform_element(value)) is not None:
        return filled(shape, scalar)
    sizes = sizes_of(value)
    if sizes == list(shape) and list(dims) == sorted(dims):
        return value
    pairs = list(zip(sizes, dims, strict=True))
    if all(size in (1, shape[dim]) for size, dim in pairs):
        subscripts = [dim if size == shape[dim] else AffineConstant(0) for size, dim in pairs]
        return parallel(shape, [(value, subscripts)], lambda element: [element])[0]
    # Whether a dynamic size is 1 is known only at run time.
    steps: list[Index] = []
    for size, dim in pairs:
        if isinstance(size, int):
            same_size(size, size if size == 1 else shape[dim])
            steps.append(int(size != 1))
        else:
            repeats = ix.compare("eq", size, 1)
            same_size(arith.Select(repeats, ix.value(shape[dim]), size), shape[dim])
            steps.append(arith.Select(repeats, ix.value(0), ix.value(1)))

    def element(at: list[Value]) -> Value:
        subscripts = [ix.multiply(at[dim], step) for dim, step in zip(dims, steps, strict=True)]
        return tensor.Extract(value, list(map(ix.value, subscripts)))

    return generate(shape, element)


def broadcast_together(
    values: Sequence[Value], dims: Sequence[Sequence[int]] | None = None
) -> list[Value]:
    """Give tensors one shape, by NumPy's rule unless `dims` places the dimensions of each."""
    rank = max(type_of(value).rank for value in values)
    dims = dims or [range(rank - type_of(value).rank, rank) for value in values]
    shape: list[Index] = [1] * rank
    for value, places in zip(values, dims, strict=True):
        for size, dim in zip(sizes_of(value), places, strict=True):
            known = shape[dim]
            if known == 1 or (isinstance(size, int) and size != 1):
                shape[dim] = size
            elif isinstance(known, Value) and isinstance(size, Value) and known is not size:
                shape[dim] = arith.Select(ix.compare("eq", known, 1), size, known)
    return [broadcast(value, shape, places) for value, places in zip(values, dims, strict=True)]


def transpose(value: Value, permutation: Sequence[int]) -> Value:
    """Dimension `n` of the result is `permutation[n]` of `value`."""
    shape = [size_of(value, dim) for dim in permutation]
    return broadcast(value, shape, [permutation.index(dim) for dim in range(len(shape))])


def reverse(value: Value, dims: Sequence[int]) -> Value:
    shape = sizes_of(value)
    last = {dim: ix.value(ix.subtract(shape[dim], 1)) for dim in dims}

    def element(at: list[Value]) -> Value:
        mirrored = [arith.SubI(last[dim], n) if dim in last else n for dim, n in enumerate(at)]
        return tensor.Extract(value, mirrored)

    return generate(shape, element) if dims else value


def accumulator_type(element: Type) -> Type:
    """What sums of this type are kept in."""
    return f32 if isinstance(element, FloatType) and element.width < 32 else element


def convert(value: Value, element: Type) -> Value:
    """A tensor of floats or of signed integers, with another element type."""
    if type_of(value).element is element:
        return value
    return elementwise([value], lambda each: scalars.convert(each, element))


def reduce(
    inputs: Sequence[Value], inits: Sequence[Value], dims: Sequence[int], combine: Compute
) -> Sequence[Value]:
    """Fold `dims` away from the scalars `inits`, by `combine(*accumulators, *elements)`."""
    shape, count = same_shape(inputs), len(inputs)
    kept = [dim for dim in range(len(shape)) if dim not in dims]
    return reduction(
        len(shape),
        [(value, range(len(shape))) for value in inputs],
        [filled([shape[dim] for dim in kept], init) for init in inits],
        lambda *elements: combine(*elements[count:], *elements[:count]),
        kept,
    )


def multiply_add(a: Value, b: Value, total: Value) -> Value:
    """`total + a * b` in the type of `total`. Integers are signed."""
    a, b = scalars.convert(a, total.type), scalars.convert(b, total.type)
    if isinstance(total.type, FloatType):
        return arith.AddF(total, arith.MulF(a, b, "contract"), "contract, reassoc")
    return scalars.apply("add", total, scalars.apply("mul", a, b))


def contract(
    lhs: Value,
    rhs: Value,
    labels: tuple[Sequence[Hashable], Sequence[Hashable], Sequence[Hashable]],
    zero: Value,
    step: Callable[[Value, Value, Value], Value] = multiply_add,
) -> Value:
    """An einsum. `labels` name the dimensions of both inputs and of the result."""
    loops = list(dict.fromkeys([*labels[2], *labels[0], *labels[1]]))
    sizes: dict[Hashable, Index] = {}
    for value, names in zip((lhs, rhs), labels, strict=False):
        for name, size in zip(names, sizes_of(value), strict=True):
            sizes[name] = same_size(sizes.get(name, size), size)
    inputs = [
        (value, list(map(loops.index, names)))
        for value, names in zip((lhs, rhs), labels, strict=False)
    ]
    output = filled([sizes[name] for name in labels[2]], zero)
    return reduction(len(loops), inputs, [output], lambda *elements: [step(*elements)])[0]


class Window(NamedTuple):
    """How a window moves along one dimension of an input, which is first spread and padded."""

    size: Index
    stride: int = 1
    dilation: int = 1
    low: Index = 0
    high: Index = 0
    input_dilation: int = 1

    def positions(self, input_size: Index) -> Index:
        padded = ix.add(ix.add(self.low, dilated(input_size, self.input_dilation)), self.high)
        room = ix.subtract(padded, dilated(self.size, self.dilation))
        return ix.divide(at_least(ix.add(room, self.stride), 0), self.stride)

    def subscript(self, position: int, offset: int) -> AffineExpr:
        return AffineDim(position) * self.stride + AffineDim(offset) * self.dilation


def pad_for(value: Value, scalar: Value, windows: Mapping[int, Window]) -> Value:
    every = [windows.get(dim, Window(1)) for dim in range(type_of(value).rank)]
    low, high = [each.low for each in every], [each.high for each in every]
    return pad(value, scalar, low, high, [each.input_dilation for each in every])


def pool(
    inputs: Sequence[Value],
    inits: Sequence[Value],
    windows: Sequence[Window],
    combine: Compute,
    padding: Sequence[Value] | None = None,
) -> Sequence[Value]:
    """`reduce` over each window. The inputs are padded with `padding`, or else with `inits`."""
    rank, count = len(windows), len(inputs)
    shape = [each.positions(size) for each, size in zip(windows, same_shape(inputs), strict=True)]
    sliding = [dim for dim, each in enumerate(windows) if each.size != 1]
    subscripts = [
        each.subscript(dim, rank + sliding.index(dim))
        if dim in sliding
        else AffineDim(dim) * each.stride
        for dim, each in enumerate(windows)
    ]
    accesses: list[Access] = [
        (pad_for(value, scalar, dict(enumerate(windows))), subscripts)
        for value, scalar in zip(inputs, padding or inits, strict=True)
    ]
    # As in linalg's own pooling ops, an operand that is never read gives the window's sizes.
    extents = empty([windows[dim].size for dim in sliding], f32)
    return reduction(
        rank + len(sliding),
        [*accesses, (extents, range(rank, rank + len(sliding)))],
        [filled(shape, init) for init in inits],
        lambda *elements: combine(*elements[count + 1 :], *elements[:count]),
    )


def convolve(
    image: Value,
    kernel: Value,
    layouts: tuple[Sequence[int | str], Sequence[int | str], Sequence[int | str]],
    windows: Sequence[Window],
    padding: Value,
    zero: Value,
    step: Callable[[Value, Value, Value], Value] = multiply_add,
    feature_groups: int = 1,
    batch_groups: int = 1,
) -> Value:
    """A convolution of an image that is padded with `padding`.

    `layouts` name the dimensions of the image, the kernel and the result. Spatial ones are numbers,
    which index `windows`. The others are "b" and "f" (batch, features), and in the kernel "i" and
    "o" (input and output features).
    """
    groups = feature_groups * batch_groups

    def split(
        value: Value, layout: Sequence[int | str], name: str
    ) -> tuple[Value, list[int | str]]:
        if groups == 1:
            return value, list(layout)
        dim, shape = layout.index(name), sizes_of(value)
        shape[dim : dim + 1] = [groups, ix.divide(shape[dim], groups)]
        return reshape(value, shape), [*layout[:dim], "g", *layout[dim:]]

    spatial = {dim: windows[n] for dim, n in enumerate(layouts[0]) if isinstance(n, int)}
    sizes: dict[int | str, Index] = {
        layouts[0][dim]: window.positions(size_of(image, dim)) for dim, window in spatial.items()
    }
    grouped = "b" if batch_groups > 1 else "f"
    image, read = split(pad_for(image, padding, spatial), layouts[0], grouped)
    kernel, weights = split(kernel, layouts[1], "o")
    same_size(size_of(image, read.index("f")), size_of(kernel, weights.index("i")))
    sizes |= {"b": size_of(image, read.index("b")), "g": groups}
    sizes["f"] = size_of(kernel, weights.index("o"))

    features = layouts[2].index("f")
    written = [*layouts[2][:features], *"g" * (groups > 1), *layouts[2][features:]]
    offsets, channel = len(written), len(written) + len(windows)
    loop = {name: n for n, name in enumerate(written)}
    in_image = {**loop, "f": channel}
    in_kernel = {**loop, "i": channel, "o": loop["f"]}
    inputs: list[Access] = [
        (
            image,
            [
                windows[n].subscript(loop[n], offsets + n) if isinstance(n, int) else in_image[n]
                for n in read
            ],
        ),
        (kernel, [offsets + n if isinstance(n, int) else in_kernel[n] for n in weights]),
    ]
    output = filled([sizes[name] for name in written], zero)
    (found,) = reduction(channel + 1, inputs, [output], lambda *elements: [step(*elements)])
    sizes["f"] = ix.multiply(sizes["f"], groups)
    return reshape(found, [sizes[name] for name in layouts[2]])
