"""Enums, and the records that say what each dimension of a tensor is for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects.stablehlo import base  # noqa: F401  (declares the dialect)
from pymlir.ir import Attribute, DenseElementsAttr, MLIRError, TensorType, Type, i64
from pymlir.ods import AttrDef, AttrKind, Enum, EnumKind, array_of, param
from pymlir.ods.parameter_syntax import IntegerList
from pymlir.syntax import AttributeParser, AttributePrinter

DIRECTIONS = Enum("EQ NE GE GT LE LT")
COMPARISON_TYPES = Enum("NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED")


def _enum(name: str, cases: str | Enum, summary: str) -> EnumKind:
    enum = Enum(cases) if isinstance(cases, str) else cases
    return EnumKind(f"stablehlo.{name}", enum, summary, format="$value")


Direction = _enum("comparison_direction", DIRECTIONS, "The relation that a comparison tests.")
ComparisonType = _enum("comparison_type", COMPARISON_TYPES, "The order that a comparison uses.")
Precision = _enum("precision", "DEFAULT HIGH HIGHEST", "The least precision that a product needs.")
FftType = _enum("fft_type", "FFT IFFT RFFT IRFFT", "The direction and domain of an FFT.")
TransposeKind = _enum(
    "transpose", "TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT", "How a matrix is read."
)
RngAlgorithm = _enum("rng_algorithm", "DEFAULT THREE_FRY PHILOX", "A generator of random bits.")
RngDistribution = _enum(
    "rng_distribution", Enum({"UNIFORM": 1, "NORMAL": 2}), "A distribution of random numbers."
)
AccuracyMode = EnumKind(
    "stablehlo.result_accuracy_mode", Enum("DEFAULT HIGHEST TOLERANCE"), "How exact a function is."
)
Precisions = array_of(Precision)

Padding = AttrKind(
    "dense N x 2 tensor of i64",
    lambda each: (
        isinstance(each, DenseElementsAttr)
        and each.type.element is i64
        and tuple(each.type.shape[1:]) == (2,)
    ),
    lambda dense: tuple(
        (dense.element(2 * n).value, dense.element(2 * n + 1).value)
        for n in range(dense.type.shape[0])
    ),
    lambda pairs: DenseElementsAttr.of(
        TensorType((len(pairs), 2), i64), [side for pair in pairs for side in pair]
    ),
)


DIMS = IntegerList()
RECORD = "`<` struct(params) `>`"


class GatherDimensions(AttrDef, name="stablehlo.gather", format=RECORD):
    """How a gather's indices and slices make up its result."""

    offset_dims: tuple[int, ...] = param(DIMS, default=())
    collapsed_slice_dims: tuple[int, ...] = param(DIMS, default=())
    operand_batching_dims: tuple[int, ...] = param(DIMS, default=())
    start_indices_batching_dims: tuple[int, ...] = param(DIMS, default=())
    start_index_map: tuple[int, ...] = param(DIMS, default=())
    index_vector_dim: int = 0


class ScatterDimensions(AttrDef, name="stablehlo.scatter", format=RECORD):
    """Where a scatter's updates go. It has the fields of a gather's, under other names."""

    update_window_dims: tuple[int, ...] = param(DIMS, default=())
    inserted_window_dims: tuple[int, ...] = param(DIMS, default=())
    input_batching_dims: tuple[int, ...] = param(DIMS, default=())
    scatter_indices_batching_dims: tuple[int, ...] = param(DIMS, default=())
    scatter_dims_to_operand_dims: tuple[int, ...] = param(DIMS, default=())
    index_vector_dim: int = 0


class DotDimensions(AttrDef, name="stablehlo.dot", format=RECORD):
    """The batch and the contracted dimensions of each side of a product."""

    lhs_batching_dimensions: tuple[int, ...] = param(DIMS, default=())
    rhs_batching_dimensions: tuple[int, ...] = param(DIMS, default=())
    lhs_contracting_dimensions: tuple[int, ...] = param(DIMS, default=())
    rhs_contracting_dimensions: tuple[int, ...] = param(DIMS, default=())


class DotAlgorithm(AttrDef, name="stablehlo.dot_algorithm", format=RECORD):
    """The types in which a product is to be computed."""

    lhs_precision_type: Type
    rhs_precision_type: Type
    accumulation_type: Type
    lhs_component_count: int
    rhs_component_count: int
    num_primitive_operations: int
    allow_imprecise_accumulation: bool


class ResultAccuracy(AttrDef, name="stablehlo.result_accuracy", format=RECORD):
    """The error that an elementary function may have."""

    atol: float = 0.0
    rtol: float = 0.0
    ulps: int = 0
    mode: Attribute | None = None


class ChannelHandle(AttrDef, name="stablehlo.channel_handle", format=RECORD):
    """The channel of a collective or a transfer."""

    handle: int
    type: int


class OutputOperandAlias(AttrDef, name="stablehlo.output_operand_alias", format=RECORD):
    """A result of a custom call that shares its buffer with an operand."""

    output_tuple_indices: tuple[int, ...] = param(DIMS)
    operand_index: int
    operand_tuple_indices: tuple[int, ...] = param(DIMS)


class Bounds(AttrDef, name="stablehlo.bounds"):
    """As a tensor's encoding: an upper bound, or `?`, for each size."""

    bounds: tuple[int | None, ...]

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        sizes = parser.delimited("<", lambda: None if parser.accept("?") else parser.integer())
        return cls(tuple(sizes))

    def print(self, printer: AttributePrinter) -> str:
        return f"<{', '.join('?' if size is None else str(size) for size in self.bounds)}>"


class ConvDimensions(AttrDef, name="stablehlo.conv"):
    """`[b, 0, f]x[0, i, o]->[b, 0, f]`: the layouts of a convolution's input, kernel and result.

    Numbers are spatial dimensions; `b` is the batch, `f` the features, and `i` and `o` are the
    kernel's input and output features.
    """

    input: tuple[int | str, ...]
    kernel: tuple[int | str, ...]
    output: tuple[int | str, ...]

    def verify(self) -> None:
        spatial = range(len(self.input) - 2)
        for layout, letters in zip(self.arguments, ("bf", "io", "bf"), strict=True):
            if len(layout) != len(self.input) or set(layout) != {*letters, *spatial}:
                wanted = ", ".join(map(str, [*letters, *spatial]))
                raise MLIRError(f"expected a layout with each of {wanted} once")

    @classmethod
    def parse_bare(cls, parser: AttributeParser) -> Self:
        def name() -> int | str:
            return parser.optional_keyword() or parser.integer()

        layouts: list[Sequence[int | str]] = [parser.delimited("[", name)]
        for mark in ("x", "->"):
            parser.expect(mark)
            layouts.append(parser.delimited("[", name))
        return cls(*map(tuple, layouts))

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        parser.expect("<")
        found = cls.parse_bare(parser)
        parser.expect(">")
        return found

    @property
    def bare_text(self) -> str:
        return "[{}]x[{}]->[{}]".format(*[", ".join(map(str, each)) for each in self.arguments])

    def print(self, printer: AttributePrinter) -> str:
        return f"<{self.bare_text}>"
