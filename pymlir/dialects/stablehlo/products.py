"""Dot products and convolutions."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any, Self, TypeAlias

from pymlir.dialects.stablehlo.attributes import (
    ConvDimensions,
    DotAlgorithm,
    DotDimensions,
    Padding,
    Precision,
    Precisions,
)
from pymlir.dialects.stablehlo.base import (
    SIGNATURE,
    Integers,
    Tensor,
    TensorOp,
    element_of,
    parse_typed,
    print_typed,
    shape_of,
)
from pymlir.dialects.stablehlo.reductions import Slide, slides
from pymlir.ir import Value
from pymlir.ods import (
    DenseBoolArrayAttr,
    DenseI64ArrayAttr,
    Directive,
    I64Attr,
    StrAttr,
    attr,
    operand,
)
from pymlir.syntax import Parser, Printer

Labels: TypeAlias = Sequence[Sequence[Hashable]]
_Count = I64Attr.where("that is positive", lambda count: count > 0)


class Contraction(TensorOp):
    """A sum of products, as an einsum."""

    @property
    def labels(self) -> Labels:
        """A name for each dimension of each operand, and then of the result."""
        raise NotImplementedError

    def dot_labels(self, dims: Sequence[Sequence[int]]) -> list[list[Hashable]]:
        """Of two operands and their product, from the fields of `DotDimensions`."""
        self.require_count(len(dims[0]), rhs_batching_dimensions=dims[1])
        self.require_count(len(dims[2]), rhs_contracting_dimensions=dims[3])
        sides: list[list[Hashable]] = []
        kept: list[Hashable] = list(range(len(dims[0])))
        for side, value in enumerate(self.operands[:2]):
            shared, rank = [*dims[side], *dims[2 + side]], len(shape_of(value))
            self.require_dims(shared, rank, "batching and contracting dimensions")
            sides.append([shared.index(d) if d in shared else (side, d) for d in range(rank)])
            kept += [(side, dim) for dim in range(rank) if dim not in shared]
        return [*sides, kept]

    def verify_types(self) -> None:
        *given, wanted = self.labels
        sizes: dict[Hashable, int | None] = {}
        for value, names in zip(self.operands, given, strict=True):
            self.require_count(len(shape_of(value)), subscripts=names)
            for name, size in zip(names, shape_of(value), strict=True):
                (sizes[name],) = self.common_shape([size], [sizes.get(name)])
        is_known = len(set(wanted)) == len(wanted) and set(wanted) <= set(sizes)
        self.require(is_known, "the result's subscripts to be distinct, and the inputs'")
        self.require_result([sizes[name] for name in wanted], element_of(self))


class _Product(TensorOp):
    lhs: Value = operand(Tensor)
    rhs: Value = operand(Tensor)


def _parse_precision(parser: Parser) -> list[str] | None:
    start = parser.position
    if parser.accept(",") and parser.accept("precision"):
        parser.expect("=")
        return parser.delimited("[", lambda: str(Precision.enum.parse(parser)))
    parser.position = start
    return None


def _print_precision(printer: Printer, names: Sequence[str] | None) -> str:
    return "" if names is None else f", precision = [{', '.join(names)}]"


PrecisionList = Directive(_parse_precision, _print_precision)


class Dot(_Product, Contraction, name="stablehlo.dot"):
    """The product of two vectors or matrices."""

    format = f"$lhs `,` $rhs `` custom<PrecisionList>($precision_config) {SIGNATURE}"

    precision_config: Sequence[str] | None = attr(Precisions, default=None)

    @property
    def labels(self) -> Labels:
        left, right = len(shape_of(self.lhs)), len(shape_of(self.rhs))
        self.require({left, right} <= {1, 2}, "vectors or matrices")
        return "mk"[2 - left :], "kn"[:right], "m"[2 - left :] + "n"[: right - 1]


class DotGeneral(_Product, Contraction, name="stablehlo.dot_general"):
    """A batched product. The result has the batch dimensions, and then the others of each side."""

    dot_dimension_numbers: DotDimensions = attr(DotDimensions)
    precision_config: Sequence[str] | None = attr(Precisions, default=None)
    algorithm: DotAlgorithm | None = attr(DotAlgorithm, default=None)

    @property
    def labels(self) -> Labels:
        return tuple(self.dot_labels(self.dot_dimension_numbers.arguments))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def pair() -> list[tuple[int, ...]]:
            parser.expect("=")
            first = parser.delimited("[", parser.integer)
            parser.expect("x")
            return [tuple(first), tuple(parser.delimited("[", parser.integer))]

        refs, dims = [], [(), ()]
        for _ in range(2):
            refs.append(parser.operand())
            parser.expect(",")
        if parser.accept("batching_dims"):
            dims = pair()  # type: ignore[assignment]
            parser.expect(",")
        parser.expect("contracting_dims")
        fields: dict[str, Any] = {"dot_dimension_numbers": DotDimensions(*dims, *pair())}
        fields["precision_config"] = _parse_precision(parser)
        if parser.accept(","):
            parser.expect("algorithm", "=")
            fields["algorithm"] = parser.stripped(DotAlgorithm)
        op: Self = parse_typed(cls, parser, refs, **fields)
        return op

    def print(self, printer: Printer) -> str:
        dims = list(map(list, self.dot_dimension_numbers.arguments))
        text = f" {printer.values(self.operands)}, "
        text += f"batching_dims = {dims[0]} x {dims[1]}, " if dims[0] else ""
        text += f"contracting_dims = {dims[2]} x {dims[3]}"
        text += _print_precision(printer, self.precision_config)
        text += f", algorithm = {printer.stripped(self.algorithm)}" if self.algorithm else ""
        return text + print_typed(self, printer, *self.inherent_names)


class _Einsum(Contraction):
    einsum_config: str = attr(StrAttr, kw_only=True)

    @property
    def labels(self) -> Labels:
        config = self.einsum_config.replace(" ", "")
        form = ",".join([r"(\w*)"] * len(self.operands)) + r"->(\w*)"
        if found := re.fullmatch(form, config):
            return found.groups()
        raise self.error("requires a letter for each dimension, and '->' before the result's")


class Einsum(_Product, _Einsum, name="stablehlo.einsum"):
    """A sum of products, written as `ab,bc->ac`."""

    format = f"$lhs `,` $rhs `,` `config` `=` $einsum_config {SIGNATURE}"


class UnaryEinsum(_Einsum, name="stablehlo.unary_einsum"):
    """A sum, a transposition or a diagonal, written as `ab->a`."""

    format = f"$input `,` `config` `=` $einsum_config {SIGNATURE}"

    input: Value = operand(Tensor)


class ConvolutionOp(_Product):
    """What the two convolutions share."""

    dimension_numbers: ConvDimensions = attr(ConvDimensions, kw_only=True)
    feature_group_count: int = attr(_Count, kw_only=True)
    batch_group_count: int = attr(_Count, kw_only=True)
    window_strides: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None, kw_only=True)
    lhs_dilation: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None, kw_only=True)
    rhs_dilation: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None, kw_only=True)
    window_reversal: Sequence[int] | None = attr(DenseBoolArrayAttr, default=None, kw_only=True)
    precision_config: Sequence[str] | None = attr(Precisions, default=None, kw_only=True)

    def window(self, padding: Sequence[Sequence[int]] | None = None) -> list[Slide]:
        kernel = dict(zip(self.dimension_numbers.kernel, shape_of(self.rhs), strict=True))
        sizes = [kernel[n] for n in range(len(kernel) - 2)]
        steps = self.window_strides, self.rhs_dilation
        return slides(self, sizes, *steps, padding, self.lhs_dilation)

    def verify_shapes(self, padding: Sequence[Sequence[int]] | None, is_known: bool) -> None:
        layouts, features = self.dimension_numbers, self.feature_group_count
        rank, batches = len(layouts.input), self.batch_group_count
        self.require_count(rank, lhs=shape_of(self.lhs), rhs=shape_of(self.rhs))
        self.require_count(rank - 2, window_reversal=self.window_reversal or None)
        self.require(1 in (features, batches), "feature groups or batch groups, not both")
        image = dict(zip(layouts.input, shape_of(self.lhs), strict=True))
        kernel = dict(zip(layouts.kernel, shape_of(self.rhs), strict=True))
        splits = (image["b"], batches), (image["f"], features), (kernel["o"], features * batches)
        for size, groups in splits:
            self.require(not (size or 0) % groups, f"{groups} groups to divide the size {size}")
        self.common_shape([image["f"] and image["f"] // features], [kernel["i"]])
        sizes: dict[int | str, int | None] = {"b": image["b"] and image["b"] // batches}
        sizes["f"] = kernel["o"]
        for n, slide in enumerate(self.window(padding)):
            sizes[n] = slide.positions(image[n]) if is_known else None
        self.require_result([sizes[name] for name in layouts.output], element_of(self))


_WINDOW = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


class Convolution(ConvolutionOp, name="stablehlo.convolution"):
    """The products of a kernel with each position of a window over the input."""

    padding: Sequence[Sequence[int]] | None = attr(Padding, default=None)

    def verify_types(self) -> None:
        self.verify_shapes(self.padding, is_known=True)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def pair() -> list[int]:
            start, sides = parser.position, parser.delimited("[", parser.integer)
            if len(sides) != 2:
                raise parser.error("expected the padding at two ends", start)
            return sides

        def flag() -> int:
            word = parser.optional_keyword(("false", "true"))
            return parser.integer(1) if word is None else word == "true"

        def entry() -> tuple[str, list[Any]]:
            key = parser.keyword(_WINDOW)
            parser.expect("=")
            item: Any = {"pad": pair, "reverse": flag}.get(key, parser.integer)
            return _WINDOW[key], parser.delimited("[", item)

        refs = parser.operands("(")
        parser.expect("dim_numbers", "=")
        layouts = ConvDimensions.parse_bare(parser)
        parser.expect(",", "window", "=")
        window = dict(parser.delimited("{", entry))
        op: Self = parse_typed(cls, parser, refs, dimension_numbers=layouts, **window)
        return op

    def print(self, printer: Printer) -> str:
        entries = []
        for key, name in _WINDOW.items():
            if (values := getattr(self, name)) is not None:
                show: Any = {"pad": list, "reverse": bool}.get(key, int)
                entries.append(f"{key} = {str(list(map(show, values))).lower()}")
        text = f"({printer.values(self.operands)}) dim_numbers = {self.dimension_numbers.bare_text}"
        text += f", window = {{{', '.join(entries)}}}"
        return text + print_typed(self, printer, "dimension_numbers", *_WINDOW.values())


class DynamicConv(ConvolutionOp, name="stablehlo.dynamic_conv"):
    """A `convolution` whose padding is an operand."""

    padding: Value = operand(Integers)

    def verify_types(self) -> None:
        spatial = len(self.dimension_numbers.input) - 2
        self.require(shape_of(self.padding) == [spatial, 2], f"{spatial} x 2 amounts of padding")
        self.verify_shapes(None, is_known=False)
