"""The chlo dialect: special functions and implicit broadcasts, beside StableHLO."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

from pymlir.dialects import stablehlo
from pymlir.dialects.stablehlo import attributes
from pymlir.dialects.stablehlo.attributes import COMPARISON_TYPES, DIMS, DIRECTIONS, RECORD
from pymlir.dialects.stablehlo.base import (
    SIGNATURE,
    Booleans,
    Floats,
    HloOp,
    Inexact,
    Integers,
    Tensor,
    TensorOp,
    element_of,
    parse_typed,
    print_typed,
    shape_of,
)
from pymlir.dialects.stablehlo.elementwise import (
    BINARY,
    Counts,
    ElementwiseOp,
    boolean,
    declare_rows,
)
from pymlir.dialects.stablehlo.products import Contraction, Labels
from pymlir.ir import Attribute, ComplexType, Region, TensorType, Value, i32
from pymlir.ods import (
    AttrDef,
    AttrSizedOperandSegments,
    BoolAttr,
    DenseI32ArrayAttr,
    DenseI64ArrayAttr,
    Dialect,
    EnumKind,
    I64Attr,
    Pure,
    RecursiveEffects,
    TypedAttr,
    array_of,
    attr,
    operand,
    param,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.syntax import Parser, Printer

dialect = Dialect(
    "chlo", "Special functions and implicit broadcasts, beside StableHLO.", is_lane_wise=True
)

Direction = EnumKind("chlo.comparison_direction", DIRECTIONS, "A relation.", format="$value")
ComparisonType = EnumKind("chlo.comparison_type", COMPARISON_TYPES, "An order.", format="$value")
Precision = EnumKind("chlo.precision", attributes.Precision.enum, "A product's.", format="$value")


class _Unary(ElementwiseOp):
    format = "$input attr-dict `:` type($input) `->` type($output)"

    input: Value = operand()


class _Binary(ElementwiseOp):
    format = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($output)"

    lhs: Value = operand()
    rhs: Value = operand()


declare_rows("chlo.", _Unary, Inexact, {
    "acos": "The inverse cosine.",
    "acosh": "The inverse hyperbolic cosine.",
    "asin": "The inverse sine.",
    "asinh": "The inverse hyperbolic sine.",
    "atan": "The inverse tangent.",
    "atanh": "The inverse hyperbolic tangent.",
    "conj": "The complex conjugate.",
    "cosh": "The hyperbolic cosine.",
    "sinh": "The hyperbolic sine.",
    "tan": "The tangent.",
})  # fmt: skip
declare_rows("chlo.", _Unary, Floats, {
    "bessel_i1e": "The modified Bessel function of order 1, times `exp(-abs(x))`.",
    "digamma": "The derivative of `lgamma`.",
    "erf": "The error function.",
    "erf_inv": "The inverse of the error function.",
    "erfc": "One minus the error function, without cancellation.",
    "lgamma": "The logarithm of the gamma function's magnitude.",
})  # fmt: skip
declare_rows("chlo.", _Unary, Floats, {
    "is_inf": "Whether it is an infinity.",
    "is_neg_inf": "Whether it is minus infinity.",
    "is_pos_inf": "Whether it is plus infinity.",
}, boolean)  # fmt: skip
declare_rows("chlo.", _Unary, Tensor, {"square": "The square."})
_SPECIAL = {
    "next_after": "The float next to `lhs`, towards `rhs`.",
    "polygamma": "The derivative of `digamma` of the order `lhs`, at `rhs`.",
    "zeta": "The Hurwitz zeta function: the sum of `(k + rhs) ** -lhs` over all k from 0.",
}
declare_rows("chlo.", _Binary, Floats, _SPECIAL)
declare_rows("chlo.", _Binary, Counts, {"mulhi": "The high half of the product."})


class Constant(stablehlo.Constant, name="chlo.constant"):
    """A tensor whose elements are given."""

    def result_names(self) -> Sequence[str]:
        return ()


class ConstantLike(TensorOp, name="chlo.constant_like"):
    """A tensor with the type of its operand, whose elements are all `value`."""

    input: Value = operand(Tensor)
    value: Attribute = attr(TypedAttr)

    def verify_types(self) -> None:
        self.require(getattr(self.value, "type", None) is element_of(self), "a value of its type")
        self.require_result(shape_of(self.input), element_of(self))


class Broadcasting(ElementwiseOp):
    """An elementwise op whose operands are first broadcast to one shape."""

    format = f"operands {SIGNATURE}"

    @property
    def placements(self) -> list[Sequence[int]]:
        """Where the dimensions of each operand go: by default to the end, as in NumPy."""
        ranks = [len(shape_of(each)) for each in self.operands]
        given, top = getattr(self, "broadcast_dimensions", None), max(ranks)
        return [given if given and rank < top else range(top - rank, top) for rank in ranks]

    def verify_types(self) -> None:
        shape: list[int | None] = [1] * max(map(len, map(shape_of, self.operands)))
        for value, dims in zip(self.operands, self.placements, strict=True):
            self.require_count(len(shape_of(value)), broadcast_dimensions=dims)
            self.require_dims(dims, len(shape), "broadcast_dimensions")
            for size, dim in zip(shape_of(value), dims, strict=True):
                if shape[dim] == 1:
                    shape[dim] = size
                elif size != 1:
                    (shape[dim],) = self.common_shape([shape[dim]], [size])
        lhs, rhs = map(element_of, self.operands[-2:])
        self.require(lhs is rhs, "one element type")
        self.require_result(shape, self.result_element(lhs))


class _BroadcastingBinary(Broadcasting):
    lhs: Value = operand(Tensor)
    rhs: Value = operand(Tensor)
    broadcast_dimensions: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None, kw_only=True)


for _takes, _rows in [*BINARY, (Floats, _SPECIAL)]:
    declare_rows("chlo.broadcast_", _BroadcastingBinary, _takes, _rows)
declare_rows(
    "chlo.broadcast_", _BroadcastingBinary, Floats, {"complex": "A complex number."}, ComplexType
)


class BroadcastCompare(_BroadcastingBinary, name="chlo.broadcast_compare"):
    """Compares numbers."""

    yields = staticmethod(boolean)

    comparison_direction: str = attr(Direction)
    compare_type: str | None = attr(ComparisonType, default=None)


class BroadcastSelect(Broadcasting, name="chlo.broadcast_select"):
    """One of two elements."""

    pred: Value = operand(Booleans)
    on_true: Value = operand(Tensor)
    on_false: Value = operand(Tensor)


class TopK(HloOp, name="chlo.top_k"):
    """The `k` greatest elements of each row, greatest first, and their indices."""

    traits = [Pure]
    format = """
        `(` $input `,` `k` `=` $k `)` attr-dict `:`
        type($input) `->` `(` type($values) `,` type($indices) `)`
    """

    input: Value = operand(Tensor)
    k: int = attr(I64Attr)
    values = result(Tensor)
    indices = result(Tensor)

    def verify_types(self) -> None:
        self.require(shape_of(self.input), "an input of rank 1 or more")
        *rows, length = shape_of(self.input)
        self.require(0 <= self.k <= (self.k if length is None else length), "k to fit in a row")
        types = [TensorType((*rows, self.k), each) for each in (element_of(self.input), i32)]
        self.require_types(self.result_types, types, "the result types")


class RaggedDotDimensions(AttrDef, name="chlo.ragged_dot", format=RECORD):
    """A dot's dimensions, the one that is cut into groups, and the one that counts the groups."""

    lhs_batching_dimensions: tuple[int, ...] = param(DIMS, default=())
    rhs_batching_dimensions: tuple[int, ...] = param(DIMS, default=())
    lhs_contracting_dimensions: tuple[int, ...] = param(DIMS, default=())
    rhs_contracting_dimensions: tuple[int, ...] = param(DIMS, default=())
    lhs_ragged_dimensions: tuple[int, ...] = param(DIMS, default=())
    rhs_group_dimensions: tuple[int, ...] = param(DIMS, default=())


class RaggedDot(Contraction, name="chlo.ragged_dot"):
    """A product in which one dimension of `lhs` is cut into groups of the given sizes.

    Groups of rows each have their own `rhs`. Groups of terms each have their own result.
    """

    lhs: Value = operand(Tensor)
    rhs: Value = operand(Tensor)
    group_sizes: Value = operand(Integers)
    ragged_dot_dimension_numbers: RaggedDotDimensions = attr(RaggedDotDimensions)
    precision_config: Sequence[str] | None = attr(array_of(Precision), default=None)

    @property
    def labels(self) -> Labels:
        dims = self.ragged_dot_dimension_numbers
        left, right, kept = self.dot_labels(dims.arguments)
        self.require_count(1, lhs_ragged_dimensions=dims.lhs_ragged_dimensions)
        self.require_dims(dims.lhs_ragged_dimensions, len(left), "the ragged dimension")
        self.require_dims(dims.rhs_group_dimensions, len(right), "the group dimension")
        ragged = left[dims.lhs_ragged_dimensions[0]]
        self.require_count(int(ragged not in right), rhs_group_dimensions=dims.rhs_group_dimensions)
        outer: list[Hashable] = kept if ragged in kept else list(range(len(left)))
        sizes = outer[: outer.index(ragged)] * (len(shape_of(self.group_sizes)) > 1)
        for dim in dims.rhs_group_dimensions:
            self.require(right[dim] not in left, "a group dimension that only rhs has")
            kept.remove(right[dim])
            right[dim] = "group"
        return left, right, [*sizes, "group"], ["group"] * (ragged not in kept) + kept


class Scan(HloOp, name="chlo.scan"):
    """Runs its region on each slice of the inputs along a dimension, with carried values.

    The region gives a slice of each output, and then the next carried values.
    """

    traits = [RecursiveEffects, AttrSizedOperandSegments]

    inputs: Sequence[Value] = variadic(Tensor)
    inits: Sequence[Value] = variadic(Tensor)
    dimension: int = attr(I64Attr)
    result_sizes: Sequence[int] = attr(DenseI32ArrayAttr, name="resultSegmentSizes")
    scan_dim_size: int | None = attr(I64Attr, default=None)
    is_reverse: bool = attr(BoolAttr, default=False, implied=True)
    is_associative: bool | None = attr(BoolAttr, default=None)
    outputs = variadic_result(Tensor)
    body = region(blocks=1)

    @property
    def stacked(self) -> Sequence[Value]:
        """The results that have a slice from each step."""
        return self.results[: len(self.results) - len(self.inits)]

    def verify(self) -> None:
        self.require(
            tuple(self.result_sizes) == (len(self.stacked), len(self.inits)), "all results"
        )
        self.require(self.inputs or self.stacked, "an input or an output")
        slices, lengths = [], [[self.scan_dim_size]]
        for value in (*self.inputs, *self.stacked):
            shape = shape_of(value)
            self.require_dims([self.dimension], len(shape), "the dimension")
            lengths.append([shape.pop(self.dimension)])
            slices.append(TensorType(tuple(shape), element_of(value)))
        self.common_shape(*lengths)
        carried, count = [each.type for each in self.inits], len(self.inputs)
        self.require_region(self.body, [*slices[:count], *carried], [*slices[count:], *carried])
        self.require_types(self.result_types[len(self.stacked) :], carried, "the carried types")

    def argument_names(self, region: Region) -> Mapping[Value, str]:
        return {v: "input" if v.number < len(self.inputs) else "carry" for v in region.arguments}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inputs = parser.operands("(")
        parser.expect("inits")
        inits = parser.operands("(")
        parser.expect("dimension", "=")
        dimension, attributes = parser.integer(), parser.attr_dict_with_keyword()
        body = parser.region()
        op: Any = parse_typed(cls, parser, inputs + inits, dimension=dimension)
        sizes = {"operand": len(inputs), "result": len(op.results) - len(inits)}
        for name, count in sizes.items():
            attributes[f"{name}SegmentSizes"] = DenseI32ArrayAttr.attribute([count, len(inits)])
        op.attributes = {**op.attributes, **attributes}
        op.add_region(body)
        return op  # type: ignore[no-any-return]

    def print(self, printer: Printer) -> str:
        text = f"({printer.values(self.inputs)}) inits ({printer.values(self.inits)})"
        hidden = "dimension", "operandSegmentSizes", "resultSegmentSizes"
        text += (
            f" dimension={self.dimension} {printer.attr_dict_with_keyword(self.attributes, hidden)}"
        )
        return f"{text} {printer.region(self.body)}{print_typed(self, printer, *self.attributes)}"
