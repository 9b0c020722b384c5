"""Sequential loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects._structured import (
    Carrying,
    bind_assignments,
    check_types,
    parse_carried,
    print_carried,
)
from pymlir.dialects.scf.base import Yield
from pymlir.ir import FALSE, TRUE, Attribute, Operation, Value, constant_int, i1, index
from pymlir.ods import (
    AllTypesMatch,
    AutomaticAllocationScope,
    HasParent,
    ImplicitTerminator,
    LoopOp,
    Op,
    Pure,
    RecursiveEffects,
    SignlessIntegerOrIndex,
    Terminator,
    TypeFrom,
    ensure_terminator,
    flag,
    operand,
    region,
    variadic,
    variadic_result,
)
from pymlir.ods.interfaces import Counter, RegionBranchOp, RegionEdge
from pymlir.syntax import Argument, Parser, Printer


class For(Op, LoopOp, Carrying, name="scf.for"):
    """A loop from a lower bound up to, and without, an upper bound, by a positive step.

    The body takes the induction variable and the carried values, which start as `inits`. It
    yields the next ones, and the last are the results. Bounds are signed unless `unsigned`.
    """

    traits = [
        AutomaticAllocationScope,
        AllTypesMatch("lower_bound", "upper_bound", "step"),
        TypeFrom("outputs", "inits", list),
        ImplicitTerminator("scf.yield"),
        RecursiveEffects,
    ]

    lower_bound: Value = operand(SignlessIntegerOrIndex)
    upper_bound: Value = operand(SignlessIntegerOrIndex)
    step: Value = operand(SignlessIntegerOrIndex)
    inits: Sequence[Value] = variadic(default=())
    unsigned: bool = flag(default=False, name="unsignedCmp")
    outputs = variadic_result()
    body = region(blocks=1)

    def counters(self) -> Sequence[Counter]:
        bounds = self.lower_bound, self.upper_bound, self.step
        return [Counter(self.induction_variable, *bounds, self.unsigned)]

    def is_speculatable(self) -> bool:
        # With any other step the counter may wrap around, and the loop never end.
        return constant_int(self.step) == 1

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        unsigned, variable = parser.accept("unsigned"), parser.operand()
        bounds = []
        for mark in ("=", "to", "step"):
            parser.expect(mark)
            bounds.append(parser.operand())
        carried, inits, _ = parse_carried(parser, "iter_args")
        type = parser.type() if parser.accept(":") else index
        body = ensure_terminator(parser.region([Argument(variable, type), *carried]), Yield.name)
        lower, upper, step = parser.resolve_all(bounds, type)
        attributes = parser.attr_dict()
        return cls(lower, upper, step, inits, unsigned, attributes=attributes, regions=(body,))

    def print(self, printer: Printer) -> str:
        value, type = printer.value, self.step.type
        return (
            f"{' unsigned' if self.unsigned else ''} {value(self.induction_variable)} = "
            f"{value(self.lower_bound)} to {value(self.upper_bound)} step {value(self.step)}"
            f"{print_carried(printer, 'iter_args', self.carried, self.inits)} "
            f"{'' if type is index else f' : {printer.type(type)} '}"
            f"{printer.region(self.body, arguments=False, terminator=bool(self.results))}"
            f"{printer.attr_dict(self.attributes, self.inherent_names)}"
        )

    def verify(self) -> None:
        wanted = [self.step, *self.inits]
        check_types(self, "body arguments", self.body.arguments, "a step and inits", wanted)
        check_types(self, "yielded values", self.yielded, "results", self.results)


class Condition(Op, name="scf.condition"):
    """Ends the first region of a `while`: `values` go to the second region, or else leave it."""

    traits = [HasParent("scf.while"), Pure, Terminator]
    format = "`(` $condition `)` attr-dict ($values^ `:` type($values))?"

    condition: Value = operand(i1)
    values: Sequence[Value] = variadic(default=())


class While(Op, LoopOp, RegionBranchOp, name="scf.while"):
    """A loop with a condition.

    `before` takes `inits` and ends in `scf.condition`. While that holds, `after` takes its values
    and yields the next arguments of `before`. When it does not, its values are the results.
    """

    traits = [RecursiveEffects]

    inits: Sequence[Value] = variadic(default=())
    outputs = variadic_result()
    before = region(blocks=1)
    after = region(blocks=1)

    @property
    def condition_op(self) -> Condition:
        found = self.before.entry.terminator
        assert isinstance(found, Condition)
        return found

    @property
    def yielded(self) -> Sequence[Value]:
        return self.after.entry.terminator.operands

    def region_edges(
        self, source: Operation, operands: Sequence[Attribute | None]
    ) -> Sequence[RegionEdge]:
        if not isinstance(source, Condition):
            return [RegionEdge(self.before, source.operands, self.before.arguments)]
        again = RegionEdge(self.after, source.values, self.after.arguments)
        done = RegionEdge(None, source.values, self.results)
        return [again] if operands[0] is TRUE else [done] if operands[0] is FALSE else [again, done]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pairs = parser.assignments() if parser.peek("(") else []
        parser.expect(":")
        start, signature = parser.position, parser.function_type()
        arguments, inits = bind_assignments(parser, pairs, signature.inputs, start)
        before = parser.region(arguments)
        parser.expect("do")
        regions = before, parser.region()
        attributes = parser.attr_dict_with_keyword()
        return cls(inits, result_types=signature.results, attributes=attributes, regions=regions)

    def print(self, printer: Printer) -> str:
        inits = f" {printer.assignments(self.before.arguments, self.inits)}" if self.inits else ""
        return (
            f"{inits} : {printer.function_type(self.operand_types, self.result_types)} "
            f"{printer.region(self.before, arguments=False)} do {printer.region(self.after)}"
            f"{printer.attr_dict_with_keyword(self.attributes)}"
        )

    def verify(self) -> None:
        for name, block, kind in (
            ("before", self.before.entry, Condition),
            ("after", self.after.entry, Yield),
        ):
            if not isinstance(block.last_op, kind):
                raise self.error(f"expects the '{name}' region to terminate with '{kind.name}'")
        forwarded = self.condition_op.values
        check_types(self, "inits", self.inits, "'before' arguments", self.before.arguments)
        check_types(self, "yielded values", self.yielded, "inits", self.inits)
        check_types(self, "condition values", forwarded, "'after' arguments", self.after.arguments)
        check_types(self, "condition values", forwarded, "results", self.results)
