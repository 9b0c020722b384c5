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
    of_rank,
    shape_of,
)
from pymlir.ir import Type, Value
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


class MatMul(TosaOp, OpValue, name="tosa.matmul"):
    """A batch of matrix products, of operands less their zero points."""

    a: Value = operand(of_rank(3))
    b: Value = operand(of_rank(3))
    a_zp: Value = operand(OneElement)
    b_zp: Value = operand(OneElement)
    output = result(of_rank(3))

    def verify_types(self) -> None:
        (batch, rows, depth), (_, _, columns) = [
            shape_of(v) or [None] * 3 for v in (self.a, self.b)
        ]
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


class ForwardConvolution(Convolution):
    pad: Sequence[int] = attr(DenseI64ArrayAttr)
    dilation: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        _check_window(
            self, 3 if isinstance(self, Conv3D) else 2, self.pad, self.stride, self.dilation
        )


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
        _check_window(self, 2, self.out_pad, self.stride)


class Pool(TosaOp, OpValue):
    input: Value = operand(of_rank(4))
    kernel: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    stride: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    pad: Sequence[int] = attr(DenseI64ArrayAttr, kw_only=True)
    output = result(of_rank(4))

    def verify_types(self) -> None:
        self.check_elements(self.input, self)
        _check_window(self, 2, self.pad, self.kernel, self.stride)


class MaxPool2D(Pool, name="tosa.max_pool2d"):
    """The greatest element of each window."""

    nan_mode: str = attr(NanMode, default="PROPAGATE")


class AvgPool2D(Pool, name="tosa.avg_pool2d"):
    """The mean of each window, not counting the padding."""

    input_zp: Value = operand(OneElement)
    output_zp: Value = operand(OneElement)
    acc_type: Type = attr(TypeAttr)


class Reduction(TosaOp, OpValue):
    input: Value = operand(Tensor)
    axis: int = attr(I32Attr)
    output = result(Tensor)

    def verify_types(self) -> None:
        self.check_axis(self.input, self.axis)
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
