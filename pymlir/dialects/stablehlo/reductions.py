"""Ops that apply a region to elements: reductions, windows, sorting and mapping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

from pymlir.dialects._views import Shape
from pymlir.dialects.stablehlo.attributes import Padding
from pymlir.dialects.stablehlo.base import (
    HloOp,
    Return,
    Scalar,
    Tensor,
    element_of,
    parse_typed,
    print_typed,
    shape_of,
)
from pymlir.dialects.stablehlo.elementwise import Binary
from pymlir.ir import Operation, Region, TensorType, Type, Value, bit_width, i1
from pymlir.ods import (
    BoolAttr,
    DenseI64ArrayAttr,
    I64Attr,
    RecursiveEffects,
    SameVariadicOperandSize,
    attr,
    operand,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.syntax import Argument, Parser, Printer
from pymlir.syntax.parser import OperandRef

_COMMUTATIVE = {f"stablehlo.{name}" for name in "add multiply maximum minimum and or xor".split()}


def scalar_types(elements: Sequence[Type]) -> list[Type]:
    return [TensorType((), each) for each in elements]


def verify_reducer(op: HloOp, body: Region, elements: Sequence[Type]) -> list[Type]:
    """Check a region that combines two of each, in their types or wider ones. Gives those."""
    given = body.arguments[: len(elements)]
    is_scalar = len(given) == len(elements) and all(Scalar.accepts(each.type) for each in given)
    op.require(is_scalar, f"a region that takes {2 * len(elements)} scalar tensors")
    wide = list(map(element_of, given))
    for old, new in zip(elements, wide, strict=True):
        is_wider = old is new or (type(old) is type(new) and bit_width(old) <= bit_width(new))
        op.require(is_wider, f"its region to take '{old}' or a wider type, not '{new}'")
    op.require_region(body, scalar_types(wide * 2), scalar_types(wide))
    return wide


class Slide(NamedTuple):
    """How a window moves along one dimension."""

    size: int | None
    stride: int
    dilation: int
    low: int
    high: int
    input_dilation: int

    def positions(self, extent: int | None) -> int | None:
        if extent is None or self.size is None:
            return None
        padded = self.low + max((extent - 1) * self.input_dilation + 1, 0) + self.high
        span = max((self.size - 1) * self.dilation + 1, 0)
        return 0 if padded <= 0 else max((padded - span) // self.stride + 1, 0)


def slides(
    op: HloOp,
    sizes: Shape,
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    padding: Sequence[Sequence[int]] | None,
    input_dilations: Sequence[int] | None = None,
) -> list[Slide]:
    """Check a window's attributes, of which absent or empty ones have their defaults."""
    ones = [1] * len(sizes)
    strides, dilations, spread = strides or ones, dilations or ones, input_dilations or ones
    padding = padding or [(0, 0)] * len(sizes)
    op.require_count(len(sizes), strides=strides, dilations=dilations, padding=padding)
    op.require_count(len(sizes), input_dilations=spread)
    op.require(min([1, *strides, *dilations, *spread]) > 0, "positive strides and dilations")
    rows = zip(sizes, strides, dilations, padding, spread, strict=True)
    return [Slide(size, by, gap, low, high, step) for size, by, gap, (low, high), step in rows]


def _positions(op: HloOp, shape: Shape, window: Sequence[Slide]) -> list[int | None]:
    op.require_count(len(shape), window_dimensions=window)
    op.require(all((each.size or 0) > 0 for each in window), "positive window dimensions")
    return list(map(Slide.positions, window, shape))


class _Reducing(HloOp):
    traits = [RecursiveEffects, SameVariadicOperandSize]

    inputs: Sequence[Value] = variadic(Tensor)
    init_values: Sequence[Value] = variadic(Scalar)
    outputs = variadic_result(Tensor)
    body = region(blocks=1)

    def reduced_shape(self, shape: Shape) -> Shape:
        raise NotImplementedError

    def verify(self) -> None:
        elements = list(map(element_of, self.inputs))
        self.require(self.inputs, "an input")
        self.require(
            elements == list(map(element_of, self.init_values)), "inits of the inputs' types"
        )
        shape = tuple(self.reduced_shape(self.common_shape(*map(shape_of, self.inputs))))
        types = [TensorType(shape, each) for each in verify_reducer(self, self.body, elements)]
        self.require_types(self.result_types, types, "the result types")


class Reduce(_Reducing, name="stablehlo.reduce"):
    """Folds dimensions away with its region, in any order."""

    dimensions: Sequence[int] = attr(DenseI64ArrayAttr)

    def reduced_shape(self, shape: Shape) -> Shape:
        self.require_dims(self.dimensions, len(shape), "dimensions")
        return [size for dim, size in enumerate(shape) if dim not in self.dimensions]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def pair() -> tuple[OperandRef, OperandRef]:
            parser.expect("(")
            given = parser.operand()
            parser.expect("init", ":")
            init = parser.operand()
            parser.expect(")")
            return given, init

        inputs, inits = zip(*parser.separated(pair), strict=True)
        start = parser.position
        applied = parser.keyword() if parser.accept("applies") else None
        parser.expect("across", "dimensions", "=")
        dims = parser.delimited("[", parser.integer)
        op: Self = parse_typed(cls, parser, inputs + inits, dimensions=dims)
        if applied is None:
            parser.expect("reducer")
            pairs: list[list[Argument]] = []
            while parser.peek("("):
                pairs.append(parser.delimited("(", parser.argument))
            op.add_region(
                parser.region([each for side in zip(*pairs, strict=True) for each in side])
            )
            return op
        dialect = parser.context.dialect("stablehlo")
        kind = dialect.ops.get(applied) if dialect else None
        if kind is None or not issubclass(kind, Binary) or len(inputs) != 1:
            raise parser.error("expected a binary elementwise op, and one input", start)
        site, scalar = parser.builder.site or op.site, op.operands[1].type
        block = op.add_region().add_block([scalar, scalar])
        inner = kind.create(block.arguments, [scalar], site=site)
        block.insert(inner)
        block.insert(Return.create([inner], site=site))
        return op

    def _applied(self) -> Operation | None:
        first, last = self.body.entry.ops[0], self.body.entry.terminator
        is_plain = first.name in _COMMUTATIVE and not first.attributes and not last.attributes
        is_plain = is_plain and first.next_op is last and first.results == last.operands
        is_plain = is_plain and first.result_types == (self.init_values[0].type,)
        return first if is_plain and list(first.operands) == self.body.arguments else None

    def print(self, printer: Printer) -> str:
        pairs, inner = zip(self.inputs, self.init_values, strict=True), self._applied()
        text = ", ".join(f"({printer.value(a)} init: {printer.value(b)})" for a, b in pairs)
        text += f" applies {inner.name}" if inner else ""
        text += f" across dimensions = {list(self.dimensions)}"
        text += print_typed(self, printer, "dimensions")
        if inner:
            return text
        count, names = len(self.inputs), list(map(printer.argument, self.body.arguments))
        arguments = "".join(f"({names[n]}, {names[count + n]}) " for n in range(count))
        body = printer.region(self.body, arguments=False)
        return f"{text}{printer.newline} reducer{arguments} {body}"


class ReduceWindow(_Reducing, name="stablehlo.reduce_window"):
    """A `reduce` over each position of a window. The inputs are padded with the inits."""

    window_dimensions: Sequence[int] = attr(DenseI64ArrayAttr)
    window_strides: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    base_dilations: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    window_dilations: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    padding: Sequence[Sequence[int]] | None = attr(Padding, default=None)

    @property
    def window(self) -> list[Slide]:
        steps = self.window_strides, self.window_dilations
        return slides(self, self.window_dimensions, *steps, self.padding, self.base_dilations)

    def reduced_shape(self, shape: Shape) -> Shape:
        return _positions(self, shape, self.window)


class SelectAndScatter(HloOp, name="stablehlo.select_and_scatter"):
    """Picks an element of each window, and combines the window's element of `source` in there."""

    traits = [RecursiveEffects]

    input: Value = operand(Tensor)
    source: Value = operand(Tensor)
    init_value: Value = operand(Scalar)
    window_dimensions: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    window_strides: Sequence[int] | None = attr(DenseI64ArrayAttr, default=None)
    padding: Sequence[Sequence[int]] | None = attr(Padding, default=None)
    output = result(Tensor)
    select = region(blocks=1)
    scatter = region(blocks=1)

    @property
    def window(self) -> list[Slide]:
        return slides(self, self.window_dimensions or (), self.window_strides, None, self.padding)

    def verify(self) -> None:
        shape, element = shape_of(self.input), element_of(self.input)
        self.require(len(set(map(element_of, self.operands))) == 1, "one element type")
        self.common_shape(_positions(self, shape, self.window), shape_of(self.source))
        self.require_region(self.select, scalar_types([element] * 2), scalar_types([i1]))
        self.require_result(shape, *verify_reducer(self, self.scatter, [element]))


class Sort(HloOp, name="stablehlo.sort"):
    """Sorts tensors together along a dimension. The region says if one element precedes another."""

    traits = [RecursiveEffects]

    inputs: Sequence[Value] = variadic(Tensor)
    dimension: int = attr(I64Attr, default=-1, implied=True)
    is_stable: bool = attr(BoolAttr, default=False, implied=True)
    outputs = variadic_result(Tensor)
    comparator = region(blocks=1)

    def verify(self) -> None:
        self.require(self.inputs, "an input")
        rank = len(self.common_shape(*map(shape_of, self.inputs)))
        self.require(-rank <= self.dimension < rank, f"a dimension in [-{rank}, {rank})")
        pairs = [element_of(each) for each in self.inputs for _ in range(2)]
        self.require_region(self.comparator, scalar_types(pairs), scalar_types([i1]))
        self.require_types(self.result_types, self.operand_types, "the result types")


class Map(HloOp, name="stablehlo.map"):
    """Applies its region to each element."""

    traits = [RecursiveEffects]

    inputs: Sequence[Value] = variadic(Tensor)
    dimensions: Sequence[int] = attr(DenseI64ArrayAttr)
    output = result(Tensor)
    body = region(blocks=1)

    def verify(self) -> None:
        rank = len(self.common_shape(*map(shape_of, [*self.inputs, self.output])))
        self.require(self.inputs and list(self.dimensions) == list(range(rank)), "all dimensions")
        arguments = scalar_types(list(map(element_of, self.inputs)))
        self.require_region(self.body, arguments, scalar_types([element_of(self.output)]))
