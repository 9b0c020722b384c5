"""Ops that run one of their regions once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects._structured import Branching, check_types, parse_branches, print_branches
from pymlir.dialects.scf.base import Yield
from pymlir.ir import Attribute, Folded, IntegerAttr, Region, Value, constant_int, i1, index
from pymlir.ods import (
    DenseI64ArrayAttr,
    ImplicitTerminator,
    NoRegionArguments,
    Op,
    RecursiveEffects,
    Speculatable,
    attr,
    ensure_terminator,
    flag,
    has_bare_terminator,
    operand,
    region,
    variadic_region,
    variadic_result,
)
from pymlir.syntax import Parser, Printer


def _check_yields(op: Op) -> None:
    for each in op.regions:
        for block in each.blocks:
            if isinstance(block.last_op, Yield):
                check_types(op, "yielded values", block.last_op.values, "results", op.results)


class If(Op, Branching, name="scf.if"):
    """Runs one region or the other, and gives what it yields. Without results, `else` may lack."""

    traits = [ImplicitTerminator("scf.yield"), RecursiveEffects, Speculatable, NoRegionArguments]

    condition: Value = operand(i1)
    outputs = variadic_result()
    then_region = region(blocks=1)
    else_region = region()

    def regions_for(self, operands: Sequence[Attribute | None]) -> Sequence[Region]:
        known = operands[0]
        return [self.regions[not known.value]] if isinstance(known, IntegerAttr) else self.regions

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, types = parser.resolve(parser.operand(), i1), parser.optional_arrow_types()
        regions = parse_branches(parser, Yield.name)
        return cls(condition, result_types=types, regions=regions, attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        types = f" -> ({printer.types_of(self.results)})" if self.results else ""
        text = f" {printer.value(self.condition)}{types}{print_branches(printer, self)}"
        return text + printer.attr_dict(self.attributes)

    def verify(self) -> None:
        if self.results and not self.else_region.blocks:
            raise self.error("must have an else block if defining values")
        _check_yields(self)

    def fold(self) -> Folded:
        negation = self.condition.op
        if negation is None or negation.name != "arith.xori" or not self.else_region.blocks:
            return None
        if not constant_int(negation.operands[1]):
            return None
        self.regions = self.else_region, self.then_region
        self.condition = negation.operands[0]
        return True


class IndexSwitch(Op, Branching, name="scf.index_switch"):
    """Runs the region of the case that equals the selector, or else the default region."""

    traits = [ImplicitTerminator("scf.yield"), RecursiveEffects, NoRegionArguments]

    selector: Value = operand(index)
    cases: Sequence[int] = attr(DenseI64ArrayAttr)
    outputs = variadic_result()
    default_region = region(blocks=1)
    case_regions = variadic_region(blocks=1)

    def regions_for(self, operands: Sequence[Attribute | None]) -> Sequence[Region]:
        if not isinstance(known := operands[0], IntegerAttr):
            return self.regions
        cases = dict(zip(self.cases, self.case_regions, strict=True))
        return [cases.get(known.value, self.default_region)]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        selector, attributes = parser.resolve(parser.operand(), index), parser.attr_dict()
        types = parser.types() if parser.accept("->") else []
        cases, regions = [], []
        while parser.accept("case"):
            cases.append((parser.integer() + 2**63) % 2**64 - 2**63)
            regions.append(parser.region())
        parser.expect("default")
        default = ensure_terminator(parser.region(), Yield.name)
        return cls(
            selector, cases, result_types=types, attributes=attributes, regions=(default, *regions)
        )

    def print(self, printer: Printer) -> str:
        text = f" {printer.value(self.selector)}{printer.attr_dict(self.attributes, ['cases'])}"
        text += f" -> {printer.types_of(self.results)} " if self.results else " "
        for case, each in zip(self.cases, self.case_regions, strict=True):
            text += f"{printer.newline}case {case} {printer.region(each)}"
        default = self.default_region
        shown = printer.region(default, terminator=not has_bare_terminator(default))
        return f"{text}{printer.newline}default {shown}"

    def verify_types(self) -> None:
        if len(self.cases) != len(self.case_regions):
            count = len(self.case_regions)
            raise self.error(f"has {count} case regions but {len(self.cases)} case values")
        if len(set(self.cases)) != len(self.cases):
            raise self.error("has a duplicate case value")

    def verify(self) -> None:
        _check_yields(self)


class ExecuteRegion(Op, Branching, name="scf.execute_region"):
    """Runs its region once. The region may have several blocks, where the op's place may not."""

    traits = [RecursiveEffects, NoRegionArguments]

    no_inline: bool = flag(default=False)
    outputs = variadic_result()
    body = region()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        types, no_inline = parser.optional_arrow_types(), parser.accept("no_inline")
        body = parser.region()
        return cls(no_inline, result_types=types, regions=(body,), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        return (
            f"{printer.optional_arrow_types(self.result_types)} "
            f"{'no_inline ' if self.no_inline else ''}{printer.region(self.body)}"
            f"{printer.attr_dict(self.attributes, self.inherent_names)}"
        )

    def verify(self) -> None:
        if not self.body.blocks:
            raise self.error("region needs to have at least one block")
        _check_yields(self)
