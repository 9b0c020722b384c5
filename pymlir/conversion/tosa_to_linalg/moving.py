"""The TOSA ops that move elements, and resizing."""

from __future__ import annotations

from pymlir.conversion.tosa_to_linalg.common import element_of, scalar_in, sizes_in
from pymlir.dialects import arith, tensor, tosa
from pymlir.ir import FloatType, Value, index
from pymlir.transforms import indices as ix
from pymlir.transforms.arith.numbers import Number, where
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes


def lower_constant(op: tosa.Const) -> Value:
    values = op.values
    return arith.Constant(values.with_(type=values.type.with_element(element_of(op))))


def lower_reshape(op: tosa.Reshape, value: Value, shape: Value) -> Value:
    sizes = sizes_in(shape)
    if sizes.count(-1) > 1 or (-1 in sizes and 0 in sizes):
        raise op.error("has sizes that cannot be inferred")
    if -1 in sizes:
        others = ix.product([size for size in sizes if size != -1])
        sizes[sizes.index(-1)] = ix.divide(ix.product(shapes.sizes_of(value)), others)
    return shapes.reshape(value, sizes)


def lower_slice(op: tosa.Slice, value: Value, start: Value, size: Value) -> Value:
    offsets, sizes = sizes_in(start), []
    for offset, given, whole in zip(offsets, sizes_in(size), shapes.sizes_of(value), strict=True):
        sizes.append(ix.subtract(whole, offset) if given == -1 else given)
        for low, high in ((0, offset), (0, sizes[-1]), (ix.add(offset, sizes[-1]), whole)):
            shapes.require_at_most(low, high, "the slice does not lie within the tensor")
    return shapes.extract_slice(value, offsets, sizes)


def lower_pad(op: tosa.Pad, value: Value, padding: Value, fill: Value) -> Value:
    amounts = sizes_in(padding)
    return shapes.pad(value, scalar_in(fill).value, amounts[::2], amounts[1::2])


def lower_concat(op: tosa.Concat, *inputs: Value) -> Value:
    return shapes.concatenate(inputs, op.axis)


def lower_transpose(op: tosa.Transpose, value: Value) -> Value:
    return builders.transpose(value, list(op.perms))


def lower_reverse(op: tosa.Reverse, value: Value) -> Value:
    return builders.reverse(value, [op.axis])


def lower_tile(op: tosa.Tile, value: Value, multiples: Value) -> Value:
    pairs = list(zip(sizes_in(multiples), shapes.sizes_of(value), strict=True))
    spread = [size for pair in pairs for size in pair]
    repeated = builders.broadcast(value, spread, range(1, len(spread), 2))
    return shapes.collapse(repeated, [[dim, dim + 1] for dim in range(0, len(spread), 2)])


def clamped(position: Value, size: Index) -> Value:
    """TOSA leaves an index out of range undefined; here it is the nearest valid one."""
    return Number(position).to(index).min(Number(ix.value(ix.subtract(size, 1)))).max(0).value


def lower_gather(op: tosa.Gather, values: Value, indices: Value) -> Value:
    (batch, count, channels), (rows, picks) = shapes.sizes_of(values), shapes.sizes_of(indices)

    def element(position: Value) -> list[Value]:
        n, _, c = builders.point(3)
        return [tensor.Extract(values, [n, clamped(position, count), c])]

    return builders.parallel(
        [shapes.same_size(batch, rows), picks, channels], [(indices, [0, 1])], element
    )[0]


def lower_resize(op: tosa.Resize, image: Value, *parameters: Value) -> Value:
    (scale, offset, border), element = map(sizes_in, parameters), element_of(op)
    batch, *sides, channels = shapes.sizes_of(image)
    if any(isinstance(each, int) and each <= 0 for each in scale):
        raise op.error("needs a positive scale")
    spans = [
        ix.add(ix.subtract(ix.multiply(ix.subtract(side, 1), scale[2 * n]), offset[n]), border[n])
        for n, side in enumerate(sides)
    ]
    shape = [
        batch,
        *[ix.add(ix.divide(span, scale[2 * n + 1]), 1) for n, span in enumerate(spans)],
        channels,
    ]
    wide = builders.accumulator_type(element)

    def sample(at: list[Value]) -> Value:
        def pixel(row: Number, column: Number) -> Number:
            place = [at[0], clamped(row.value, sides[0]), clamped(column.value, sides[1]), at[3]]
            return Number(tensor.Extract(image, place))

        def locate(n: int) -> tuple[Number, Number, Number]:
            """The pixel before the sample, and how far past it that is, of how much."""
            unit = Number(ix.value(scale[2 * n]))
            spot = Number(ix.value(ix.dot([at[1 + n]], [scale[2 * n + 1]], offset[n])))
            before = where(spot < 0, spot - unit + 1, spot) / unit
            return before, spot - before * unit, unit

        (y, dy, height), (x, dx, width) = locate(0), locate(1)
        if op.mode == "NEAREST_NEIGHBOR":
            return (
                pixel(where(dy * 2 >= height, y + 1, y), where(dx * 2 >= width, x + 1, x))
                .to(element)
                .value
            )

        def blend(first: Number, second: Number, past: Number, unit: Number) -> Number:
            past, unit = past.to(wide), unit.to(wide)
            if isinstance(wide, FloatType):
                past, unit = past / unit, unit.like(1)
            return first.to(wide) * (unit - past) + second.to(wide) * past

        top, bottom = (blend(pixel(row, x), pixel(row, x + 1), dx, width) for row in (y, y + 1))
        return blend(top, bottom, dy, height).to(element).value

    return builders.generate(shape, sample)


TO_TENSOR = lower_reshape, lower_slice, lower_pad, lower_concat
TO_LINALG = lower_reverse, lower_tile, lower_gather, lower_resize
