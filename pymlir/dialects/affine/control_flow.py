"""Loops with affine bounds, and branches on affine conditions."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import Self

from pymlir.dialects._structured import (
    Branching,
    Carrying,
    check_types,
    parse_branches,
    parse_carried,
    print_branches,
    print_carried,
)
from pymlir.dialects.affine.base import Yield, check_input_count, parse_inputs, print_applied
from pymlir.dialects.affine.bounds import CountingLoop, Range, without_dominated
from pymlir.dialects.affine.composition import Applied, compose, evaluate, tidy
from pymlir.dialects.affine.validity import MapUser, check_inputs
from pymlir.ir import AffineMap, AffineSymbol, Folded, IntegerAttr, IntegerSet, Value, index
from pymlir.ods import (
    AutomaticAllocationScope,
    ImplicitTerminator,
    IndexAttr,
    LoopOp,
    NoRegionArguments,
    Op,
    RecursiveEffects,
    Speculatable,
    TypeFrom,
    attr,
    ensure_terminator,
    region,
    variadic,
    variadic_result,
)
from pymlir.ods.interfaces import Counter
from pymlir.syntax import Parser, Printer

_ONE_SYMBOL = AffineMap(0, 1, (AffineSymbol(0),))


def _parse_bound(parser: Parser, keyword: str) -> Applied:
    has_keyword, start = parser.accept(keyword), parser.position
    if ref := parser.optional_operand():
        return Applied(_ONE_SYMBOL, (parser.resolve(ref, index),))
    found = parser.attribute(index)
    if isinstance(found, IntegerAttr):
        return Applied(AffineMap.constant(found.value), ())
    if not isinstance(found, AffineMap):
        raise parser.error("expected valid affine map representation for loop bounds", start)
    if len(found.results) > 1 and not has_keyword:
        raise parser.error(f"a bound with multiple results requires the '{keyword}' prefix", start)
    return Applied(found, tuple(parse_inputs(parser, found)))


def _print_bound(printer: Printer, bound: Applied, keyword: str) -> str:
    if bound.map is _ONE_SYMBOL:
        return printer.value(bound.inputs[0])
    if not bound.inputs and (known := _constant(bound.map)) is not None:
        return str(known)
    text = print_applied(printer, *bound)
    return text if len(bound.map.results) == 1 else f"{keyword} {text}"


def _constant(map: AffineMap) -> int | None:
    values = map.constants
    return values[0] if values and len(values) == 1 else None


def _simplified_bound(bound: Applied, is_lower: bool) -> Applied:
    try:
        values = evaluate(bound) if _constant(bound.map) is None else []
    except ZeroDivisionError:
        return bound
    known = [value for value in values if value is not None]
    if known and len(known) == len(values):
        return Applied(AffineMap.constant(max(known) if is_lower else min(known)), ())
    if is_lower:
        new = without_dominated(tidy(compose(bound)), is_max=True)
    else:
        new = tidy(compose(without_dominated(bound, is_max=False)))
    new = new.with_results(list(dict.fromkeys(new.map.results)))
    return bound if new.map is bound.map else new


class For(Op, LoopOp, Carrying, CountingLoop, MapUser, name="affine.for"):
    """A loop from the greatest result of one map up to, and without, the least of another.

    The body takes the induction variable and the carried values, which start as `inits`. It
    yields the next ones, and the last are the results.
    """

    traits = [
        AutomaticAllocationScope,
        TypeFrom("outputs", "inits", list),
        ImplicitTerminator("affine.yield"),
        RecursiveEffects,
    ]

    lower_map: AffineMap = attr(AffineMap, name="lowerBoundMap")
    lower_inputs: Sequence[Value] = variadic(index)
    upper_map: AffineMap = attr(AffineMap, name="upperBoundMap")
    upper_inputs: Sequence[Value] = variadic(index)
    step: int = attr(IndexAttr)
    inits: Sequence[Value] = variadic(default=())
    outputs = variadic_result()
    body = region(blocks=1)

    @property
    def lower_bound(self) -> Applied:
        return Applied(self.lower_map, tuple(self.lower_inputs))

    @property
    def upper_bound(self) -> Applied:
        return Applied(self.upper_map, tuple(self.upper_inputs))

    def counters(self) -> Sequence[Counter]:
        lower, upper = _constant(self.lower_map), _constant(self.upper_map)
        return [Counter(self.induction_variable, lower, upper, self.step)]

    def map_inputs(self) -> Sequence[Applied]:
        return self.lower_bound, self.upper_bound

    def is_speculatable(self) -> bool:
        # With any other step the counter may wrap around, and the loop never end.
        return self.step == 1

    def counter_range(self) -> Range:
        lower, upper, count = _constant(self.lower_map), _constant(self.upper_map), self.trip_count
        if lower is not None and count:
            return lower, lower + (count - 1) * self.step
        return lower, None if upper is None else upper - 1

    def counter_divisor(self) -> int:
        return gcd(self.step, *[expr.divisor for expr in self.lower_map.results]) or 1

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.argument(index)
        parser.expect("=")
        lower = _parse_bound(parser, "max")
        parser.expect("to")
        upper, start = _parse_bound(parser, "min"), parser.position
        step = parser.attribute_of(IntegerAttr, index).value if parser.accept("step") else 1
        if step < 0:
            raise parser.error("expected step to be a positive signed integer", start)
        carried, inits, _ = parse_carried(parser, "iter_args")
        body = ensure_terminator(parser.region([variable, *carried]), Yield.name)
        return cls(*lower, *upper, step, inits, regions=(body,), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        return (
            f" {printer.argument(self.induction_variable, typed=False)} = "
            f"{_print_bound(printer, self.lower_bound, 'max')} to "
            f"{_print_bound(printer, self.upper_bound, 'min')}"
            f"{'' if self.step == 1 else f' step {self.step}'}"
            f"{print_carried(printer, 'iter_args', self.carried, self.inits)} "
            f"{printer.region(self.body, arguments=False, terminator=bool(self.results))}"
            f"{printer.attr_dict(self.attributes, self.inherent_names)}"
        )

    def verify(self) -> None:
        if not self.body.arguments or self.induction_variable.type is not index:
            raise self.error("expected body to have an index argument for the induction variable")
        check_types(self, "carried arguments", self.carried, "results", self.results)
        for map, inputs in (self.lower_bound, self.upper_bound):
            if not map.results:
                raise self.error("expected bound maps to have at least one result")
            check_input_count(self, map, inputs)
            check_inputs(self, inputs, map.num_dims)

    def fold(self) -> Folded:
        old = self.lower_bound, self.upper_bound
        lower, upper = _simplified_bound(old[0], True), _simplified_bound(old[1], False)
        if (lower, upper) != old:
            self.lower_map, self.lower_inputs = lower
            self.upper_map, self.upper_inputs = upper
            return True
        if not self.results:
            return None
        return self.inits if self.trip_count == 0 else self._results_of_empty_body()

    def _results_of_empty_body(self) -> Sequence[Value] | None:
        last, count = self.body.entry.terminator, self.trip_count
        if last.previous_op is not None or self.induction_variable in last.operands:
            return None
        initial = dict(zip(self.carried, self.inits, strict=True))
        changing = [
            new for new, old in zip(last.operands, self.carried, strict=True) if new is not old
        ]
        if changing and (count is None or (count > 1 and initial.keys() & changing)):
            return None
        return [initial.get(value, value) for value in last.operands]


class If(Op, Branching, MapUser, name="affine.if"):
    """Runs the first region if the operands lie in the set, and else the second, if it has one."""

    traits = [ImplicitTerminator("affine.yield"), RecursiveEffects, Speculatable, NoRegionArguments]

    condition: IntegerSet = attr(IntegerSet)
    inputs: Sequence[Value] = variadic(index, default=())
    outputs = variadic_result()
    then_region = region(blocks=1)
    else_region = region()

    @property
    def constraints(self) -> Applied:
        """The expressions that the set compares with 0."""
        of = self.condition
        return Applied(AffineMap(of.num_dims, of.num_symbols, of.constraints), tuple(self.inputs))

    def map_inputs(self) -> Sequence[Applied]:
        return [self.constraints]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.attribute_of(IntegerSet)
        inputs, types = parse_inputs(parser, condition), parser.optional_arrow_types()
        regions, attributes = parse_branches(parser, Yield.name), parser.attr_dict()
        return cls(condition, inputs, result_types=types, regions=regions, attributes=attributes)

    def print(self, printer: Printer) -> str:
        return (
            f" {print_applied(printer, self.condition, self.inputs)}"
            f"{printer.optional_arrow_types(self.result_types)}{print_branches(printer, self)}"
            f"{printer.attr_dict(self.attributes, self.inherent_names)}"
        )

    def verify(self) -> None:
        check_input_count(self, self.condition, self.inputs)
        check_inputs(self, self.inputs, self.condition.num_dims)
        if self.results and not self.else_region.blocks:
            raise self.error("must have an else block if defining values")

    def fold(self) -> Folded:
        new = old = self.constraints
        if any(value.op is not None and value.op.name == "affine.apply" for value in old.inputs):
            new = compose(old)
        new = tidy(tidy(new))  # Merging two inputs may leave the one unused.
        if new == old:
            return None
        map, self.inputs = new
        self.condition = IntegerSet(
            map.num_dims, map.num_symbols, map.results, self.condition.is_equality
        )
        return True
