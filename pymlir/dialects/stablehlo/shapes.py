"""Ops that make tensors, and that move their elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from pymlir.dialects._views import total
from pymlir.dialects.stablehlo.base import (
    SIGNATURE,
    IntegerScalar,
    Scalar,
    Sizes,
    Tensor,
    TensorOp,
    UnaryOp,
    element_of,
    same_types,
    shape_of,
)
from pymlir.ir import ElementsAttr, IntegerType, Value, i32
from pymlir.ods import (
    AllTypesMatch,
    ConstantLike,
    DenseI64ArrayAttr,
    Directive,
    I64Attr,
    attr,
    operand,
    result,
    tensor_of,
    variadic,
)
from pymlir.syntax import Parser, Printer

UnaryTypes = same_types(1)


class Constant(TensorOp, name="stablehlo.constant"):
    """A tensor whose elements are given."""

    traits = [ConstantLike, AllTypesMatch("value", "output")]
    format = "attr-dict $value"

    value: ElementsAttr = attr(ElementsAttr)
    output = result(tensor_of())

    def result_names(self) -> Sequence[str]:
        element = element_of(self)
        return ["c" if isinstance(element, IntegerType) else "cst"]


class Iota(TensorOp, name="stablehlo.iota"):
    """Each element is its own index in one dimension."""

    format = "`dim` `=` $iota_dimension attr-dict `:` type($output)"

    iota_dimension: int = attr(I64Attr)

    def verify_types(self) -> None:
        self.require(None not in shape_of(self), "a static shape")
        self.require_dims([self.iota_dimension], len(shape_of(self)), "the dimension")


class DynamicIota(TensorOp, name="stablehlo.dynamic_iota"):
    """An `iota` whose shape is an operand."""

    format = f"$output_shape `,` `dim` `=` $iota_dimension {SIGNATURE}"

    output_shape: Value = operand(Sizes)
    iota_dimension: int = attr(I64Attr)

    def verify_types(self) -> None:
        _verify_lists(self, len(shape_of(self)), self.output_shape)
        self.require_dims([self.iota_dimension], len(shape_of(self)), "the dimension")


def _verify_lists(op: TensorOp, rank: int, *lists: Value) -> None:
    op.require(all(shape_of(each) == [rank] for each in lists), f"lists of {rank} integers")


class Broadcast(UnaryOp, name="stablehlo.broadcast"):
    """Repeats a tensor along new leading dimensions."""

    format = f"$input `,` `sizes` `=` $broadcast_sizes {SIGNATURE}"

    broadcast_sizes: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        self.require_result([*self.broadcast_sizes, *shape_of(self.input)])


def _verify_broadcast(op: BroadcastInDim | DynamicBroadcastInDim) -> None:
    dims, shape = op.broadcast_dimensions, shape_of(op)
    op.require_count(len(shape_of(op.input)), dims=dims)
    op.require_dims(dims, len(shape), "dims")
    for size, dim in zip(shape_of(op.input), dims, strict=True):
        if size not in (1, None) and shape[dim] is not None:
            op.require(size == shape[dim], f"size {size} to be 1 or {shape[dim]}")
    op.require_result(shape)


class BroadcastInDim(UnaryOp, name="stablehlo.broadcast_in_dim"):
    """Puts each dimension at a place in the result, and repeats along the rest and those of 1."""

    format = f"$input `,` `dims` `=` $broadcast_dimensions {SIGNATURE}"

    broadcast_dimensions: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        _verify_broadcast(self)


class DynamicBroadcastInDim(UnaryOp, name="stablehlo.dynamic_broadcast_in_dim"):
    """A `broadcast_in_dim` whose shape is an operand."""

    format = f"$input `,` $output_shape `,` `dims` `=` $broadcast_dimensions {SIGNATURE}"

    output_shape: Value = operand(Sizes)
    broadcast_dimensions: Sequence[int] = attr(DenseI64ArrayAttr)
    known_expanding_dimensions: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    known_nonexpanding_dimensions: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)

    def verify_types(self) -> None:
        _verify_lists(self, len(shape_of(self)), self.output_shape)
        _verify_broadcast(self)


class Reshape(UnaryOp, name="stablehlo.reshape"):
    """The same elements in row-major order."""

    format = f"$input {SIGNATURE}"

    def verify_types(self) -> None:
        self.require(None not in shape_of(self), "a static result shape")
        _verify_reshape(self)


def _verify_reshape(op: UnaryOp) -> None:
    old: list[Any] = shape_of(op.input)
    new: list[Any] = shape_of(op)
    op.require(None in old + new or prod(old) == prod(new), "the number of elements to stay")
    op.require_result(new)


class DynamicReshape(UnaryOp, name="stablehlo.dynamic_reshape"):
    """A `reshape` whose shape is an operand."""

    format = f"$input `,` $output_shape {SIGNATURE}"

    output_shape: Value = operand(Sizes)

    def verify_types(self) -> None:
        _verify_lists(self, len(shape_of(self)), self.output_shape)
        _verify_reshape(self)


class Transpose(UnaryOp, name="stablehlo.transpose"):
    """Permutes dimensions: dimension `i` of the result is `permutation[i]` of the input."""

    format = f"$input `,` `dims` `=` $permutation {SIGNATURE}"

    permutation: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        shape = shape_of(self.input)
        self.require_count(len(shape), dims=self.permutation)
        self.require_dims(self.permutation, len(shape), "dims")
        self.require_result([shape[dim] for dim in self.permutation])


class Reverse(UnaryOp, name="stablehlo.reverse"):
    """Reverses the order of the elements along some dimensions."""

    format = """
        $input `,` `dims` `=` $dimensions attr-dict `:`
        custom<UnaryTypes>(type($input), type($output))
    """

    dimensions: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        self.require_dims(self.dimensions, len(shape_of(self.input)), "dims")
        self.require_result(shape_of(self.input))


def _parse_ranges(parser: Parser) -> tuple[list[int], ...]:
    def one() -> tuple[int, int, int]:
        start = parser.integer()
        parser.expect(":")
        return start, parser.integer(), parser.integer() if parser.accept(":") else 1

    ranges = parser.delimited("[", one)
    return tuple([each[n] for each in ranges] for n in range(3))


def _print_ranges(printer: Printer, *lists: Sequence[int]) -> str:
    ranges = zip(*lists, strict=True)
    return f"[{', '.join(f'{a}:{b}' if by == 1 else f'{a}:{b}:{by}' for a, b, by in ranges)}]"


Ranges = Directive(_parse_ranges, _print_ranges)


class Slice(UnaryOp, name="stablehlo.slice"):
    """A strided box."""

    format = f"$input custom<Ranges>($start_indices, $limit_indices, $strides) {SIGNATURE}"

    start_indices: Sequence[int] = attr(DenseI64ArrayAttr)
    limit_indices: Sequence[int] = attr(DenseI64ArrayAttr)
    strides: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        shape, lists = shape_of(self.input), (self.start_indices, self.limit_indices, self.strides)
        self.require_count(len(shape), starts=lists[0], limits=lists[1], strides=lists[2])
        sizes = []
        for size, start, limit, stride in zip(shape, *lists, strict=True):
            is_inside = 0 <= start <= limit and (size is None or limit <= size)
            self.require(is_inside, f"the range {start}:{limit} to be within the input")
            self.require(stride > 0, "positive strides")
            sizes.append(-((start - limit) // stride))
        self.require_result(sizes)


def _verify_box(op: UnaryOp, starts: Sequence[Value], sizes: Sequence[int | None]) -> None:
    shape = shape_of(op.input)
    op.require_count(len(shape), start_indices=starts, sizes=sizes)
    op.require(len({each.type for each in starts}) < 2, "start indices of one type")
    for size, whole in zip(sizes, shape, strict=True):
        op.require(
            None in (size, whole) or (size or 0) <= (whole or 0), f"{size} to fit in {whole}"
        )


def _parse_leading(parser: Parser) -> list[Any]:
    refs = []
    while parser.peek("%"):
        refs.append(parser.operand())
        parser.expect(",")
    return refs


Leading = Directive(
    _parse_leading, lambda printer, values: " ".join(f"{printer.value(v)}," for v in values)
)
"""Operands, each with a comma after it."""


class DynamicSlice(UnaryOp, name="stablehlo.dynamic_slice"):
    """A box whose start is given by operands, and is clamped so that the box fits."""

    format = f"$input `,` custom<Leading>($start_indices) `sizes` `=` $slice_sizes {SIGNATURE}"

    start_indices: Sequence[Value] = variadic(IntegerScalar)
    slice_sizes: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        _verify_box(self, self.start_indices, self.slice_sizes)
        self.require_result(self.slice_sizes)


class RealDynamicSlice(UnaryOp, name="stablehlo.real_dynamic_slice"):
    """A `slice` whose ranges are operands."""

    format = f"operands {SIGNATURE}"

    start_indices: Value = operand(Sizes)
    limit_indices: Value = operand(Sizes)
    strides: Value = operand(Sizes)

    def verify_types(self) -> None:
        _verify_lists(self, len(shape_of(self.input)), *self.operands[1:])
        self.require_result([None] * len(shape_of(self.input)))


class DynamicUpdateSlice(UnaryOp, name="stablehlo.dynamic_update_slice"):
    """Replaces a box whose start is given by operands, and is clamped so that the box fits."""

    format = f"operands {SIGNATURE}"

    update: Value = operand(Tensor)
    start_indices: Sequence[Value] = variadic(IntegerScalar)

    def verify_types(self) -> None:
        _verify_box(self, self.start_indices, shape_of(self.update))
        self.require(element_of(self.update) is element_of(self.input), "one element type")
        self.require_result(shape_of(self.input))


class Concatenate(TensorOp, name="stablehlo.concatenate"):
    """Joins tensors end to end along a dimension."""

    format = f"custom<Leading>($inputs) `dim` `=` $dimension {SIGNATURE}"

    inputs: Sequence[Value] = variadic(Tensor)
    dimension: int = attr(I64Attr)

    def verify_types(self) -> None:
        self.require(len(set(map(element_of, self.inputs))) == 1, "inputs of one element type")
        shapes, length = list(map(shape_of, self.inputs)), 0
        for shape in shapes:
            self.require_dims([self.dimension], len(shape), "the dimension")
            length, shape[self.dimension] = total(length, shape[self.dimension]), None  # type: ignore[assignment]
        joined = self.common_shape(*shapes)
        joined[self.dimension] = length
        self.require_result(joined)


class Pad(UnaryOp, name="stablehlo.pad"):
    """Puts a value around and between the elements. Negative padding at an edge crops."""

    format = f"""
        $input `,` $padding_value `,` `low` `=` $edge_padding_low `,` `high` `=` $edge_padding_high
        `,` `interior` `=` $interior_padding {SIGNATURE}
    """

    padding_value: Value = operand(Scalar)
    edge_padding_low: Sequence[int] = attr(DenseI64ArrayAttr)
    edge_padding_high: Sequence[int] = attr(DenseI64ArrayAttr)
    interior_padding: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        shape, low, high = shape_of(self.input), self.edge_padding_low, self.edge_padding_high
        self.require_count(len(shape), low=low, high=high, interior=self.interior_padding)
        self.require(min(self.interior_padding, default=0) >= 0, "no negative interior padding")
        self.require(element_of(self.padding_value) is element_of(self.input), "one element type")
        sides = zip(shape, low, high, self.interior_padding, strict=True)
        self.require_result(
            [None if n is None else a + n + max(n - 1, 0) * gap + b for n, a, b, gap in sides]
        )


class DynamicPad(UnaryOp, name="stablehlo.dynamic_pad"):
    """A `pad` whose amounts are operands."""

    format = f"operands {SIGNATURE}"

    padding_value: Value = operand(Scalar)
    edge_padding_low: Value = operand(Sizes)
    edge_padding_high: Value = operand(Sizes)
    interior_padding: Value = operand(Sizes)

    def verify_types(self) -> None:
        _verify_lists(self, len(shape_of(self.input)), *self.operands[2:])
        self.require(element_of(self.padding_value) is element_of(self.input), "one element type")
        self.require_result([None] * len(shape_of(self.input)))


class GetDimensionSize(UnaryOp, name="stablehlo.get_dimension_size"):
    """The size of a dimension."""

    format = f"$input `,` `dim` `=` $dimension {SIGNATURE}"

    dimension: int = attr(I64Attr)

    def verify_types(self) -> None:
        self.require_dims([self.dimension], len(shape_of(self.input)), "the dimension")
        self.require_result([], i32)


class SetDimensionSize(UnaryOp, name="stablehlo.set_dimension_size"):
    """Keeps the first `size` elements along a dimension."""

    format = f"$input `,` $size `,` `dim` `=` $dimension {SIGNATURE}"

    size: Value = operand(IntegerScalar)
    dimension: int = attr(I64Attr)

    def verify_types(self) -> None:
        shape = shape_of(self.input)
        self.require_dims([self.dimension], len(shape), "the dimension")
        shape[self.dimension] = None
        self.require_result(shape)
