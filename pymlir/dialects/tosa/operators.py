"""Products, windows and reductions. Images are NHWC."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.tosa.base import (
    BlockSize,
    NanMode,
    OneElement,
    ResizeMode,
    ShapeType,
    Tensor,
    TosaOp,
    known_sizes,
    of_rank,
    shape_of,
    shape_with_rank,
)
from pymlir.ir import FloatType, Type, Value, element_type
from pymlir.ods import (
    BoolAttr,
    DenseI64ArrayAttr,
    I32Attr,
    OpValue,
    TypeAttr,
    attr,
    declare_op,
    operand,
    result,
)

_ACCUMULATORS = {
    "i8": ["i32"],
    "i16": ["i48"],
    "f16": ["f16", "f32"],
    "bf16": ["f32"],
    "f32": ["f32"],
}


def _is_float(value: Value) -> bool:
    return isinstance(element_type(value.type), FloatType)


def _check_factors(op: TosaOp, first: Value, second: Value) -> None:
    if _is_float(first) != _is_float(second):
        raise op.error("cannot multiply floats by integers")


def _check_accumulator(op: TosaOp, input: Value, type: Type, table: dict[str, list[str]]) -> None:
    element = str(element_type(input.type))
    if str(type) not in (allowed := table.get(element, [str(type)])):
        raise op.error(f"must accumulate '{element}' in {' or '.join(allowed)}, not in '{type}'")


def _steps(op: TosaOp, span: int | None, stride: int) -> int | None:
    """How many positions a stride visits, from one end of a span to the other."""
    if span is not None and span % stride:
        raise op.error(f"has a stride of {stride}, which does not divide the {span} that it covers")
    return None if span is None else span // stride + 1


def _check_positions(
    op: ForwardConvolution | Pool, kernel: Sequence[int | None], dilation: Sequence[int]
) -> None:
    """The result has an element for each position of the window."""
    if min(op.pad) < 0:
        raise op.error("expected paddings that are not negative")
    sizes, counts = shape_with_rank(op.input, len(kernel) + 2)[1:-1], []
    for dim, (size, width) in enumerate(zip(sizes, kernel, strict=True)):
        span = None
        if size is not None and width is not None:
            span = size - 1 + sum(op.pad[2 * dim : 2 * dim + 2]) - (width - 1) * dilation[dim]
        counts.append(_steps(op, span, op.stride[dim]))
    op.check_shape(op, [None, *counts, None])


class MatMul(TosaOp, OpValue, name="tosa.matmul"):
    """A batch of matrix products, of operands less their zero points."""

    a: Value = operand(of_rank(3))
    b: Value = operand(of_rank(3))
    a_zp: Value = operand(OneElement)
    b_zp: Value = operand(OneElement)
    output = result(of_rank(3))

    def verify_types(self) -> None:
        self.check_zero_point(self.a_zp, self.a)
        self.check_zero_point(self.b_zp, self.b)
        _check_factors(self, self.a, self.b)
        (batch, rows, depth), (_, _, columns) = [shape_with_rank(v, 3) for v in (self.a, self.b)]
        self.check_shape(self.b, [batch, depth, None])
        self.check_shape(self, [batch, rows, columns])


def _check_window(op: TosaOp, rank: int, pad: Sequence[int], *steps: Sequence[int]) -> None:
    if len(pad) != 2 * rank or any(len(each) != rank or min(each) < 1 for each in steps):
        raise op.error(f"needs {2 * rank} paddings, and {rank} positive entries in each other list")


class Convolution(TosaOp, OpValue):
    input: Value = operand(of_rank(4))
    weight: Value = operand(of_rank(4))
    bias: Value = operand(of_rank(1))
    input_zp: Value = operand(OneElement)
    weight_zp: Value = operand(OneElement)
    stride: Sequence[int] = attr(DenseI64ArrayAttr)
    acc_type: Type = attr(TypeAttr)
    local_bound: bool = attr(BoolAttr, default=False, implied=True, kw_only=True)
    output = result(of_rank(4))

    def verify_types(self) -> None:
        _check_factors(self, self.input, self.weight)
        self.check_zero_point(self.input_zp, self.input)
        self.check_zero_point(self.weight_zp, self.weight)
        _check_accumulator(self, self.input, self.acc_type, _ACCUMULATORS)
        if _is_float(self.bias) and _is_float(self):
            self.check_elements(self.bias, self)
        if shape_of(self.bias) != (1,):
            self.check_shape(self.bias, shape_with_rank(self, 1)[-1:])


class ForwardConvolution(Convolution):
    pad: Sequence[int] = attr(DenseI64ArrayAttr)
    dilation: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        super().verify_types()
        rank, first = 3 if isinstance(self, Conv3D) else 2, not isinstance(self, DepthwiseConv2D)
        _check_window(self, rank, self.pad, self.stride, self.dilation)
        kernel = shape_with_rank(self.weight, rank + 2)[first : first + rank]
        _check_positions(self, kernel, self.dilation)


class Conv2D(ForwardConvolution, name="tosa.conv2d"):
    """A convolution with weights [output, height, width, input], plus a bias."""


class Conv3D(ForwardConvolution, name="tosa.conv3d"):
    """As `tosa.conv2d`, with a depth before the height."""

    input: Value = operand(of_rank(5))
    weight: Value = operand(of_rank(5))
    output = result(of_rank(5))


class DepthwiseConv2D(ForwardConvolution, name="tosa.depthwise_conv2d"):
    """Convolves each channel by itself, with weights [height, width, channel, multiplier]."""


class TransposeConv2D(Convolution, name="tosa.transpose_conv2d"):
    """The transpose of `tosa.conv2d`: each input element adds a scaled kernel to the output."""

    out_pad: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        super().verify_types()
        _check_window(self, 2, self.out_pad, self.stride)
        sizes: list[int | None] = [None] * 4
        for dim, stride in enumerate(self.stride, 1):
            size, width = (shape_with_rank(each, 4)[dim] for each in (self.input, self.weight))
            sides = self.out_pad[2 * dim - 2 : 2 * dim]
            if width is not None and min(sides) <= -width:
                raise self.error("cannot cut a whole kernel's width from the result")
            if size is not None and width is not None:
                sizes[dim] = (size - 1) * stride + sum(sides) + width
        self.check_shape(self, sizes)


class Pool(TosaOp, OpValue):
    input: Value = operand(of_rank(4))
    kernel: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    stride: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    pad: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    output = result(of_rank(4))

    def verify_types(self) -> None:
        self.check_elements(self.input, self)
        _check_window(self, 2, self.pad, self.kernel, self.stride)
        if any(amount >= self.kernel[side // 2] for side, amount in enumerate(self.pad)):
            raise self.error("expected paddings that are smaller than the kernel")
        _check_positions(self, self.kernel, (1, 1))


class MaxPool2D(Pool, name="tosa.max_pool2d"):
    """The greatest element of each window."""

    nan_mode: str = attr(NanMode, default="PROPAGATE")


class AvgPool2D(Pool, name="tosa.avg_pool2d"):
    """The mean of each window, not counting the padding."""

    input_zp: Value = operand(OneElement)
    output_zp: Value = operand(OneElement)
    acc_type: Type = attr(TypeAttr)

    def verify_types(self) -> None:
        super().verify_types()
        self.check_zero_point(self.input_zp, self.input)
        self.check_zero_point(self.output_zp, self)
        _check_accumulator(self, self.input, self.acc_type, _ACCUMULATORS | {"i16": ["i32"]})


class Reduction(TosaOp, OpValue):
    input: Value = operand(Tensor)
    axis: int = attr(I32Attr)
    output = result(Tensor)

    def verify_types(self) -> None:
        self.check_axis(self.input, self.axis)
        if not isinstance(self, ArgMax):
            self.check_elements(self.input, self)
        elif _is_float(self):
            raise self.error("needs a result of integers")
        if (shape := shape_of(self.input)) is not None:
            kept = [] if isinstance(self, ArgMax) else [1]
            self.check_shape(self, [*shape[: self.axis], *kept, *shape[self.axis + 1 :]])


class _Extreme(Reduction):
    nan_mode: str = attr(NanMode, default="PROPAGATE")


class ArgMax(_Extreme, name="tosa.argmax"):
    """The first position of the greatest element along `axis`."""


declare_op(Reduction, "tosa.reduce_all", "Whether all elements along `axis` hold.")
declare_op(Reduction, "tosa.reduce_any", "Whether some element along `axis` holds.")
declare_op(_Extreme, "tosa.reduce_max", "The greatest element along `axis`.")
declare_op(_Extreme, "tosa.reduce_min", "The smallest element along `axis`.")
declare_op(Reduction, "tosa.reduce_product", "The product along `axis`.")
declare_op(Reduction, "tosa.reduce_sum", "The sum along `axis`.")


class Fourier(TosaOp):
    input_real: Value = operand(of_rank(3))
    local_bound: bool = attr(BoolAttr, default=False, implied=True, kw_only=True)
    output_real = result(of_rank(3))
    output_imag = result(of_rank(3))

    def verify_types(self) -> None:
        self.check_elements(*self.operands, *self.results)
        *lead, width = shape = shape_with_rank(self.input_real, 3)
        for value in self.operands:
            self.check_shape(value, shape)
        if isinstance(self, RFFT2D) and width is not None:
            width = width // 2 + 1
        for value in self.results:
            self.check_shape(value, [*lead, width])


class FFT2D(Fourier, name="tosa.fft2d"):
    """The Fourier transform of each image. The inverse is not scaled."""

    input_imag: Value = operand(of_rank(3))
    inverse: bool = attr(BoolAttr)


class RFFT2D(Fourier, name="tosa.rfft2d"):
    """The Fourier transform of each real image, up to half its width."""


class Resize(TosaOp, OpValue, name="tosa.resize"):
    """Samples an image at `(position * denominator + offset) / numerator`."""

    input: Value = operand(of_rank(4))
    scale: Value = operand(ShapeType(4))
    offset: Value = operand(ShapeType(2))
    border: Value = operand(ShapeType(2))
    mode: str = attr(ResizeMode)
    output = result(of_rank(4))

    def verify_types(self) -> None:
        scale, offset, border = map(known_sizes, (self.scale, self.offset, self.border))
        if scale and min(scale) < 1:
            raise self.error("expected scales that are positive")
        sizes: list[int | None] = [None] * 4
        for dim, size in enumerate(shape_with_rank(self.input, 4)[1:3]):
            # A size of 1 is broadcast.
            if scale and offset and border and size is not None and size != 1:
                span = (size - 1) * scale[2 * dim] - offset[dim] + border[dim]
                sizes[dim + 1] = _steps(self, span, scale[2 * dim + 1])
        self.check_shape(self, sizes)


class MatMulTBlockScaled(TosaOp, OpValue, name="tosa.matmul_t_block_scaled"):
    """A batch of products with a transpose, of matrices whose blocks share a scale."""

    a_data: Value = operand(of_rank(3))
    a_scale: Value = operand(of_rank(3))
    b_data: Value = operand(of_rank(3))
    b_scale: Value = operand(of_rank(3))
    block_size: str = attr(BlockSize)
    output = result(of_rank(3))


class CastFromBlockScaled(TosaOp, OpValue, name="tosa.cast_from_block_scaled"):
    """Multiplies each block of the last dimension by its scale."""

    input_data: Value = operand(Tensor)
    input_scale: Value = operand(Tensor)
    block_size: str = attr(BlockSize)
    output = result(Tensor)


class CastToBlockScaled(TosaOp, name="tosa.cast_to_block_scaled"):
    """Finds a scale for each block of the last dimension, and divides by it."""

    input_data: Value = operand(Tensor)
    block_size: str = attr(BlockSize)
    output_data = result(Tensor)
    output_scale = result(Tensor)
