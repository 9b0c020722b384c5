"""The parallel loop nest with affine bounds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Self

from pymlir.dialects import arith
from pymlir.dialects.affine.base import Yield
from pymlir.dialects.affine.composition import Applied, compose
from pymlir.dialects.affine.validity import MapUser, check_inputs
from pymlir.ir import (
    AffineDim,
    AffineExpr,
    AffineMap,
    AffineSymbol,
    DenseElementsAttr,
    FloatType,
    Folded,
    IntegerType,
    TensorType,
    Type,
    Value,
    i32,
    index,
)
from pymlir.ods import (
    AttrKind,
    AutomaticAllocationScope,
    I64ArrayAttr,
    ImplicitTerminator,
    LoopOp,
    Op,
    RecursiveEffects,
    Speculatable,
    array_of,
    attr,
    ensure_terminator,
    region,
    variadic,
    variadic_result,
)
from pymlir.syntax import OperandRef, Parser, Printer

_GroupSizes = AttrKind(
    "dense i32 elements",
    lambda each: isinstance(each, DenseElementsAttr) and each.type.element is i32,
    lambda each: tuple(each.raw) * (each.type.num_elements if each.is_splat else 1),
    lambda sizes: DenseElementsAttr.of(TensorType((len(sizes),), i32), sizes),
)


def _parse_bounds(parser: Parser, keyword: str) -> tuple[Applied, list[int]]:
    """`(expr, keyword(expr, expr), ...)`, as one map and the size of each group of its results."""
    dims: dict[Value, int] = {}
    symbols: dict[Value, int] = {}

    def group() -> list[AffineExpr]:
        own_dims: list[OperandRef] = []
        own_symbols: list[OperandRef] = []
        if parser.accept(keyword):
            exprs = parser.delimited("(", lambda: parser.affine_expr(own_dims, own_symbols))
        else:
            exprs = [parser.affine_expr(own_dims, own_symbols)]
        first, second = parser.resolve_all(own_dims, index), parser.resolve_all(own_symbols, index)
        new_dims = [AffineDim(dims.setdefault(each, len(dims))) for each in first]
        new_symbols = [AffineSymbol(symbols.setdefault(each, len(symbols))) for each in second]
        return [expr.substitute(new_dims, new_symbols) for expr in exprs]

    groups = parser.delimited("(", group)
    results = [expr for each in groups for expr in each]
    return Applied.of(results, list(dims), list(symbols)), list(map(len, groups))


def _print_bounds(printer: Printer, bounds: Sequence[Applied], keyword: str) -> str:
    texts = [(printer.affine_map_of_values(*each), len(each.map.results)) for each in bounds]
    return ", ".join([text if count == 1 else f"{keyword}({text})" for text, count in texts])


def _grouped(bounds: Applied, sizes: Sequence[int]) -> list[Applied]:
    ends = pairwise([0, *accumulate(sizes)])
    return [bounds.with_results(bounds.map.results[start:end]) for start, end in ends]


def _can_reduce(kind: str, type: Type) -> bool:
    if kind == "assign":
        return True
    if kind.endswith("f"):
        return isinstance(type, FloatType) and "num" not in kind
    sign = kind[-1] if kind[:3] in ("max", "min") else None
    return isinstance(type, IntegerType) and sign in (None, type.sign)


class Parallel(Op, LoopOp, MapUser, name="affine.parallel"):
    """A nest of loops with independent iterations. Each result reduces one yielded value.

    The results of each map fall into groups, one for each loop, whose maximum is the lower bound
    or whose minimum is the upper. `inputs` has the operands of the lower map, then of the upper.
    """

    traits = [
        AutomaticAllocationScope,
        ImplicitTerminator("affine.yield"),
        RecursiveEffects,
        Speculatable,
    ]

    reductions: Sequence[str] = attr(array_of(arith.AtomicRMWKind))
    lower_map: AffineMap = attr(AffineMap, name="lowerBoundsMap")
    lower_groups: Sequence[int] = attr(_GroupSizes, name="lowerBoundsGroups")
    upper_map: AffineMap = attr(AffineMap, name="upperBoundsMap")
    upper_groups: Sequence[int] = attr(_GroupSizes, name="upperBoundsGroups")
    steps: Sequence[int] = attr(I64ArrayAttr)
    inputs: Sequence[Value] = variadic(index, default=())
    outputs = variadic_result()
    body = region(blocks=1)

    def map_inputs(self) -> Sequence[Applied]:
        inputs, count = tuple(self.inputs), self.lower_map.num_inputs
        return Applied(self.lower_map, inputs[:count]), Applied(self.upper_map, inputs[count:])

    @property
    def lower_bounds(self) -> list[Applied]:
        return _grouped(self.map_inputs()[0], self.lower_groups)

    @property
    def upper_bounds(self) -> list[Applied]:
        return _grouped(self.map_inputs()[1], self.upper_groups)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = parser.delimited("(", lambda: parser.argument(index))
        parser.expect("=")
        lower, lower_groups = _parse_bounds(parser, "max")
        parser.expect("to")
        upper, upper_groups = _parse_bounds(parser, "min")
        has_steps = parser.accept("step")
        steps = parser.delimited("(", parser.integer) if has_steps else [1] * len(variables)
        kinds = parser.delimited("(", parser.string) if parser.accept("reduce") else []
        types = parser.optional_arrow_types()
        body = ensure_terminator(parser.region(variables), Yield.name)
        return cls(
            kinds, lower.map, lower_groups, upper.map, upper_groups, steps,
            lower.inputs + upper.inputs,
            result_types=types, regions=(body,), attributes=parser.attr_dict(),
        )  # fmt: skip

    def print(self, printer: Printer) -> str:
        text = (
            f" ({printer.values(self.body.arguments)}) = "
            f"({_print_bounds(printer, self.lower_bounds, 'max')}) to "
            f"({_print_bounds(printer, self.upper_bounds, 'min')})"
        )
        if set(self.steps) - {1}:
            text += f" step ({', '.join(map(str, self.steps))})"
        if self.results:
            kinds = ", ".join([f'"{kind}"' for kind in self.reductions])
            text += f" reduce ({kinds}) -> ({printer.types_of(self.results)})"
        text += f" {printer.region(self.body, arguments=False, terminator=bool(self.results))}"
        return text + printer.attr_dict(self.attributes, self.inherent_names)

    def verify(self) -> None:
        types = self.body.entry.argument_types
        if not len(types) == len(self.lower_groups) == len(self.upper_groups) == len(self.steps):
            raise self.error("needs as many lower bounds, upper bounds and steps as body arguments")
        if set(types) - {index} or len(self.inputs) != (
            self.lower_map.num_inputs + self.upper_map.num_inputs
        ):
            raise self.error("needs index arguments, and an operand for each input of its maps")
        groups = self.lower_groups, self.upper_groups
        for (map, inputs), sizes in zip(self.map_inputs(), groups, strict=True):
            if min(sizes, default=1) < 1 or sum(sizes) != len(map.results):
                raise self.error("expected the groups to share out the results of a bounds map")
            check_inputs(self, inputs, map.num_dims)
        if len(self.reductions) != len(self.results):
            raise self.error("a reduction must be specified for each output")
        if not all(
            _can_reduce(*each) for each in zip(self.reductions, self.result_types, strict=True)
        ):
            raise self.error("result type cannot match reduction attribute")

    def fold(self) -> Folded:
        old = self.map_inputs()
        lower, upper = map(compose, old)
        if (lower, upper) == old:
            return None
        self.lower_map, self.upper_map = lower.map, upper.map
        self.inputs = lower.inputs + upper.inputs
        return True
