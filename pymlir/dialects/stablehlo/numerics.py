"""Fourier transforms, triangular matrices, batch normalization and random numbers."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.stablehlo.attributes import (
    FftType,
    RngAlgorithm,
    RngDistribution,
    TransposeKind,
)
from pymlir.dialects.stablehlo.base import (
    SIGNATURE,
    Floats,
    HloOp,
    Inexact,
    Scalar,
    Sizes,
    Tensor,
    TensorOp,
    element_of,
    same_types,
    shape_of,
)
from pymlir.ir import ComplexType, FloatType, IntegerType, TensorType, Value
from pymlir.ir.elements import scalar_of
from pymlir.ods import (
    BoolAttr,
    DenseI64ArrayAttr,
    F32Attr,
    I64Attr,
    Pure,
    attr,
    operand,
    result,
    tensor_of,
)

UnaryTypes = same_types(1)


class Fft(TensorOp, name="stablehlo.fft"):
    """The discrete Fourier transform of the last dimensions, or its inverse."""

    format = f"$input `,` `type` `=` $fft_type `,` `length` `=` $fft_length {SIGNATURE}"

    input: Value = operand(tensor_of(FloatType, ComplexType))
    fft_type: str = attr(FftType)
    fft_length: Sequence[int] = attr(DenseI64ArrayAttr)

    def verify_types(self) -> None:
        shape, lengths, kind = shape_of(self.input), list(self.fft_length), self.fft_type
        self.require(1 <= len(lengths) <= min(3, len(shape)), "1 to 3 lengths, within the rank")
        part = scalar_of(element_of(self.input))
        whole = shape[: -len(lengths)] + lengths
        half = [*whole[:-1], lengths[-1] and lengths[-1] // 2 + 1]
        is_real = element_of(self.input) is part
        self.require(is_real == (kind == "RFFT"), "a real input for RFFT, and else a complex one")
        self.common_shape(shape, half if kind == "IRFFT" else whole)
        element = part if kind == "IRFFT" else ComplexType(part)
        self.require_result(half if kind == "RFFT" else whole, element)


def _verify_square(op: HloOp, matrix: Value) -> int | None:
    shape = shape_of(matrix)
    op.require(len(shape) >= 2, "a matrix, or a batch of them")
    return op.common_shape(shape[-1:], shape[-2:-1])[0]


class Cholesky(TensorOp, name="stablehlo.cholesky"):
    """The triangular factor of a positive definite matrix, read from the same triangle."""

    format = """
        $a (`,` `lower` `=` $lower^)? attr-dict `:` custom<UnaryTypes>(type($a), type($output))
    """

    a: Value = operand(Inexact)
    lower: bool = attr(BoolAttr, default=False, implied=True)

    def verify_types(self) -> None:
        _verify_square(self, self.a)
        self.require_result(shape_of(self.a))


class TriangularSolve(TensorOp, name="stablehlo.triangular_solve"):
    """The `x` for which `a x = b` or, without `left_side`, `x a = b`."""

    a: Value = operand(Inexact)
    b: Value = operand(Inexact)
    left_side: bool = attr(BoolAttr)
    lower: bool = attr(BoolAttr)
    unit_diagonal: bool = attr(BoolAttr)
    transpose_a: str = attr(TransposeKind)

    def verify_types(self) -> None:
        size = _verify_square(self, self.a)
        sides = [size, None] if self.left_side else [None, size]
        self.require(element_of(self.a) is element_of(self.b), "one element type")
        self.require(self.transpose_a != "TRANSPOSE_INVALID", "a valid transpose_a")
        self.require_result(self.common_shape(shape_of(self.a)[:-2] + sides, shape_of(self.b)))


class BatchNorm(HloOp):
    """An op whose tensors are like its input, or have an entry for each feature."""

    traits = [Pure]

    input: Value = operand(Floats)
    scale: Value = operand(Floats)
    epsilon: float = attr(F32Attr, kw_only=True)
    feature_index: int = attr(I64Attr, kw_only=True)

    def verify_types(self) -> None:
        shape, element = shape_of(self.input), element_of(self.input)
        self.require_dims([self.feature_index], len(shape), "feature_index")
        whole, row = self.input.type, TensorType((shape[self.feature_index],), element)
        operands = [whole, *[row] * (len(self.operands) - 1)]
        if isinstance(self, BatchNormGrad):
            operands[-1] = whole
        self.require_types(self.operand_types, operands, "the operand types")
        self.require_types(self.result_types, [whole, row, row][: len(self.results)], "results")


class BatchNormInference(BatchNorm, name="stablehlo.batch_norm_inference"):
    """`(input - mean) / sqrt(variance + epsilon) * scale + offset`, for each feature."""

    offset: Value = operand(Floats)
    mean: Value = operand(Floats)
    variance: Value = operand(Floats)
    output = result(Floats)


class BatchNormTraining(BatchNorm, name="stablehlo.batch_norm_training"):
    """Normalizes by the input's own mean and variance, and gives those too."""

    offset: Value = operand(Floats)
    output = result(Floats)
    batch_mean = result(Floats)
    batch_var = result(Floats)


class BatchNormGrad(BatchNorm, name="stablehlo.batch_norm_grad"):
    """The gradients of `batch_norm_training`."""

    mean: Value = operand(Floats)
    variance: Value = operand(Floats)
    grad_output: Value = operand(Floats)
    grad_operand = result(Floats)
    grad_scale = result(Floats)
    grad_offset = result(Floats)


class RngBitGenerator(HloOp, name="stablehlo.rng_bit_generator"):
    """Random bits, and the next state of their generator."""

    traits = [Pure]
    format = f"$initial_state `,` `algorithm` `=` $rng_algorithm {SIGNATURE}"

    initial_state: Value = operand(tensor_of(IntegerType, ranks=[1]))
    rng_algorithm: str = attr(RngAlgorithm)
    output_state = result(Tensor)
    output = result(tensor_of(IntegerType, FloatType))

    def verify_types(self) -> None:
        self.require_types([self.output_state.type], [self.initial_state.type], "the next state")
        self.require(None not in shape_of(self.output), "a static shape")


class Rng(HloOp, name="stablehlo.rng"):
    """Random numbers from a hidden state: between `a` and `b`, or with that mean and deviation."""

    format = f"$a `,` $b `,` $shape `,` `distribution` `=` $rng_distribution {SIGNATURE}"

    a: Value = operand(Scalar)
    b: Value = operand(Scalar)
    shape: Value = operand(Sizes)
    rng_distribution: str = attr(RngDistribution)
    output = result(Tensor)

    def verify_types(self) -> None:
        self.require(self.a.type is self.b.type, "bounds of one type")
        self.require_result([None] * (shape_of(self.shape)[0] or 0))
