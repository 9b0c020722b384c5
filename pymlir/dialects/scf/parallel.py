"""Loops whose iterations may run in any order, or at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir.dialects._structured import check_types, parse_carried, print_carried
from pymlir.dialects._views import Mixed, known_int
from pymlir.ir import Attribute, Value, constant_int, index
from pymlir.ods import (
    AttrDef,
    AttrKind,
    AutomaticAllocationScope,
    DenseI64ArrayAttr,
    GraphRegions,
    HasParent,
    ImplicitTerminator,
    LoopOp,
    NoRegionArguments,
    NoTerminator,
    Op,
    Pure,
    RecursiveEffects,
    Terminator,
    TypeFrom,
    array_of,
    attr,
    ensure_terminator,
    merge_mixed,
    operand,
    region,
    split_mixed,
    tensor_of,
    variadic,
    variadic_region,
    variadic_result,
    verify_mixed,
)
from pymlir.ods.interfaces import CountedLoop, Counter
from pymlir.ods.mixed_lists import parse_mixed, print_mixed
from pymlir.syntax import Argument, Parser, Printer


def _check_variables(op: Op, variables: Sequence[Value], rank: int) -> None:
    if len(variables) != rank or any(each.type is not index for each in variables):
        raise op.error(f"expects {rank} induction variables of index type")


class _Grid(LoopOp, CountedLoop):
    """A loop with several induction variables."""

    def counters(self: Any) -> Sequence[Counter]:
        parts = self.induction_variables, self.lower_bounds, self.upper_bounds, self.steps
        return [Counter(*each) for each in zip(*parts, strict=True)]


class Parallel(Op, _Grid, name="scf.parallel"):
    """A nest of loops with independent iterations. Each result is a reduction from an init."""

    traits = [
        AutomaticAllocationScope,
        TypeFrom("outputs", "inits", list),
        ImplicitTerminator("scf.reduce"),
        RecursiveEffects,
    ]

    lower_bounds: Sequence[Value] = variadic(index)
    upper_bounds: Sequence[Value] = variadic(index)
    steps: Sequence[Value] = variadic(index)
    inits: Sequence[Value] = variadic(default=())
    outputs = variadic_result()
    body = region(blocks=1)

    @property
    def induction_variables(self) -> Sequence[Value]:
        return self.body.arguments

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = parser.delimited("(", lambda: parser.argument(index))
        bounds = []
        for mark in ("=", "to", "step"):
            parser.expect(mark)
            bounds.append(parser.resolve_all(parser.operands("("), index))
        refs = parser.operands("(") if parser.accept("init") else []
        inits = parser.resolve_all(refs, parser.optional_arrow_types())
        body = ensure_terminator(parser.region(variables), Reduce.name)
        lower, upper, steps = bounds
        return cls(lower, upper, steps, inits, regions=(body,), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        values = printer.values
        return (
            f" ({values(self.induction_variables)}) = ({values(self.lower_bounds)}) to "
            f"({values(self.upper_bounds)}) step ({values(self.steps)})"
            f"{f' init ({values(self.inits)})' if self.inits else ''}"
            f"{printer.optional_arrow_types(self.result_types)} "
            f"{printer.region(self.body, arguments=False)}"
            f"{printer.attr_dict(self.attributes, self.inherent_names)}"
        )

    def verify(self) -> None:
        rank = len(self.steps)
        if not 0 < rank == len(self.lower_bounds) == len(self.upper_bounds):
            raise self.error("needs equally many lower bounds, upper bounds and steps, at least 1")
        if any((known := constant_int(step)) is not None and known <= 0 for step in self.steps):
            raise self.error("constant step operand must be positive")
        _check_variables(self, self.induction_variables, rank)
        reduced = self.body.entry.terminator.operands
        check_types(self, "reduced values", reduced, "results", self.results)


class Reduce(Op, name="scf.reduce"):
    """Ends the body of a `parallel`. Each value has a region that combines two of its type."""

    traits = [Terminator, HasParent("scf.parallel"), RecursiveEffects]
    format = "(`(` $values^ `:` type($values) `)`)? $reductions attr-dict"

    values: Sequence[Value] = variadic(default=())
    reductions = variadic_region(blocks=1)

    def verify(self) -> None:
        if len(self.values) != len(self.reductions):
            raise self.error("expects as many reduction regions as operands")
        for value, each in zip(self.values, self.reductions, strict=True):
            check_types(self, "region arguments", each.arguments, "a pair", [value, value])
            if not isinstance(each.entry.last_op, ReduceReturn):
                raise self.error("reduction bodies must be terminated with 'scf.reduce.return'")
            check_types(
                self, "a returned value", each.entry.last_op.operands, "an operand", [value]
            )


class ReduceReturn(Op, name="scf.reduce.return"):
    """Gives the combination of a reduction's two arguments."""

    traits = [HasParent("scf.reduce"), Pure, Terminator]
    format = "$value attr-dict `:` type($value)"

    value: Value = operand()


_Mapping = array_of(AttrKind("device mapping attributes", lambda each: isinstance(each, AttrDef)))


class Forall(Op, _Grid, name="scf.forall"):
    """A nest of loops whose iterations are threads, which `mapping` may assign to a device's.

    The threads insert slices into the `shared` tensors, which then are the results. Each bound is
    an integer or a value; `Forall.of` takes them mixed.
    """

    traits = [
        AutomaticAllocationScope,
        TypeFrom("outputs", "shared", list),
        ImplicitTerminator("scf.forall.in_parallel"),
        RecursiveEffects,
    ]

    dynamic_lower_bounds: Sequence[Value] = variadic(index)
    dynamic_upper_bounds: Sequence[Value] = variadic(index)
    dynamic_steps: Sequence[Value] = variadic(index)
    static_lower_bounds: Sequence[int] = attr(DenseI64ArrayAttr, name="staticLowerBound")
    static_upper_bounds: Sequence[int] = attr(DenseI64ArrayAttr, name="staticUpperBound")
    static_steps: Sequence[int] = attr(DenseI64ArrayAttr, name="staticStep")
    shared: Sequence[Value] = variadic(tensor_of(), default=())
    mapping: Sequence[Attribute] | None = attr(_Mapping, default=None)
    outputs = variadic_result()
    body = region(blocks=1)

    @classmethod
    def of(
        cls,
        lower_bounds: Sequence[Mixed],
        upper_bounds: Sequence[Mixed],
        steps: Sequence[Mixed],
        shared: Sequence[Value] = (),
    ) -> Self:
        """A loop with an empty region."""
        lower, upper, step = map(split_mixed, (lower_bounds, upper_bounds, steps))
        return cls(lower[0], upper[0], step[0], lower[1], upper[1], step[1], shared)

    @property
    def lower_bounds(self) -> list[Mixed]:
        return merge_mixed(self.dynamic_lower_bounds, self.static_lower_bounds)

    @property
    def upper_bounds(self) -> list[Mixed]:
        return merge_mixed(self.dynamic_upper_bounds, self.static_upper_bounds)

    @property
    def steps(self) -> list[Mixed]:
        return merge_mixed(self.dynamic_steps, self.static_steps)

    @property
    def induction_variables(self) -> Sequence[Value]:
        return self.body.arguments[: len(self.static_steps)]

    @property
    def shared_arguments(self) -> Sequence[Value]:
        return self.body.arguments[len(self.static_steps) :]

    @property
    def is_normalized(self) -> bool:
        """Whether each loop counts from 0 by 1."""
        pairs = zip(self.lower_bounds, self.steps, strict=True)
        return all((known_int(lower), known_int(step)) == (0, 1) for lower, step in pairs)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def bounds(mark: str) -> list[Mixed]:
            parser.expect(mark)
            refs, static = parse_mixed(parser, "(")
            return merge_mixed(parser.resolve_all(refs, index), static)

        variables: list[Argument] = parser.delimited("(", lambda: parser.argument(index))
        lower: Sequence[Mixed] = [0] * len(variables)
        steps: Sequence[Mixed] = [1] * len(variables)
        if parser.peek("in"):
            upper = bounds("in")
        else:
            lower, upper, steps = bounds("="), bounds("to"), bounds("step")
        arguments, shared, _ = parse_carried(parser, "shared_outs")
        op = cls.of(lower, upper, steps, shared)
        body = parser.region([*variables, *arguments])
        if not body.blocks or not isinstance(body.blocks[-1].last_op, InParallel):
            terminator = InParallel()
            terminator.body.add_block()
            (body.blocks[-1] if body.blocks else body.add_block()).insert(terminator)
        op.body.take_blocks(body)
        op.attributes = {**op.attributes, **parser.attr_dict()}
        return op

    def print(self, printer: Printer) -> str:
        def bounds(entries: Sequence[Mixed]) -> str:
            return f"({print_mixed(printer, *split_mixed(entries))[1:-1]})"

        text, upper = f" ({printer.values(self.induction_variables)})", bounds(self.upper_bounds)
        if self.is_normalized:
            text += f" in {upper}"
        else:
            text += f" = {bounds(self.lower_bounds)} to {upper} step {bounds(self.steps)}"
        text += print_carried(printer, "shared_outs", self.shared_arguments, self.shared)
        text += f" {printer.region(self.body, arguments=False, terminator=bool(self.results))}"
        return text + printer.attr_dict(self.attributes, self.inherent_names - {"mapping"})

    def verify_types(self) -> None:
        rank = len(self.static_lower_bounds)
        verify_mixed(self, "lower bound", self.dynamic_lower_bounds, self.static_lower_bounds)
        verify_mixed(self, "upper bound", self.dynamic_upper_bounds, self.static_upper_bounds, rank)
        verify_mixed(self, "step", self.dynamic_steps, self.static_steps, rank)
        masks = [each for each in self.mapping or () if str(each).startswith("#gpu.mask")]
        if self.mapping and len(self.mapping) - len(masks) != rank:
            raise self.error("mapping attribute size must match op rank")
        if len(masks) > 1:
            raise self.error("supports at most one device masking attribute")

    def verify(self) -> None:
        _check_variables(self, self.induction_variables, len(self.static_steps))
        check_types(self, "shared arguments", self.shared_arguments, "outputs", self.shared)


class InParallel(Op, name="scf.forall.in_parallel"):
    """Ends the body of a `forall`, and holds the insertions into its shared tensors."""

    traits = [
        Pure, Terminator, HasParent("scf.forall"), NoTerminator, GraphRegions, NoRegionArguments,
    ]  # fmt: skip

    body = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        body = parser.region()
        if not body.blocks:
            body.add_block()
        return cls(regions=(body,), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        return f" {printer.region(self.body)}{printer.attr_dict(self.attributes)}"

    def verify(self) -> None:
        loop = self.parent_op
        assert isinstance(loop, Forall)
        for op in self.body.entry:
            if op.name == "tensor.parallel_insert_slice":
                if op.operands[1] not in loop.shared_arguments:
                    raise op.error("may only insert into an output block argument")
