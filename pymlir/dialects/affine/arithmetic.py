"""Ops that evaluate a map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects.affine.base import check_input_count, parse_inputs, print_applied
from pymlir.dialects.affine.bounds import interval_of
from pymlir.dialects.affine.composition import Applied, evaluate
from pymlir.dialects.affine.validity import Scope, stay_valid_at
from pymlir.ir import (
    AffineConstant,
    AffineMap,
    AffineSymbol,
    Folded,
    IntegerAttr,
    Operation,
    Value,
    index,
)
from pymlir.ods import OpValue, Pure, attr, result, variadic
from pymlir.ods.interfaces import InliningLimit, IntegerRange
from pymlir.syntax import Parser, Printer, parse_attribute


class Evaluation(OpValue, IntegerRange):
    """The base of the ops that are a map applied to dimensions and then symbols."""

    traits = [Pure]

    map: AffineMap = attr(AffineMap)
    inputs: Sequence[Value] = variadic(index, default=())
    output = result(index)

    @property
    def applied(self) -> Applied:
        return Applied(self.map, tuple(self.inputs))

    def integer_range(self, operands: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
        found = [interval_of(expr, self.map, operands) for expr in self.map.results]
        pick = max if isinstance(self, Max) else min
        return pick([low for low, _ in found]), pick([high for _, high in found])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        map = parser.attribute_of(AffineMap)
        return cls(map, parse_inputs(parser, map), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        text = print_applied(printer, self.map, self.inputs)
        return f" {text}{printer.attr_dict(self.attributes, self.inherent_names)}"

    def verify_types(self) -> None:
        check_input_count(self, self.map, self.inputs)
        if not self.map.results:
            raise self.error("affine map expect at least one result")


class Apply(Evaluation, InliningLimit, name="affine.apply"):
    """The value of a map that has one result."""

    def verify_types(self) -> None:
        super().verify_types()
        if len(self.map.results) != 1:
            raise self.error("mapping must produce one value")

    def verify(self) -> None:
        if symbols := self.applied.symbols:
            scope = Scope(self, trusting=True)
            if any(not scope.is_symbol(value) and scope.is_dim(value) for value in symbols):
                raise self.error("dimensional operand cannot be used as a symbol")

    def can_inline_at(self, call: Operation) -> bool:
        return stay_valid_at(call, (), self.applied.symbols)

    def fold(self) -> Folded:
        if same := self.applied.input_for(self.map.results[0]):
            return same
        try:
            (known,) = evaluate(self.applied)
        except ZeroDivisionError:
            return parse_attribute("#ub.poison")
        return None if known is None else IntegerAttr(known, index)


class Extremum(Evaluation):
    """The base of `Min` and `Max`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        # Upstream asks only for the right total, whichever brackets hold the operands.
        map, refs = parser.attribute_of(AffineMap), parser.operands("(")
        refs += parser.operands("[") if parser.peek("[") else []
        return cls(map, parser.resolve_all(refs, index), attributes=parser.attr_dict())

    def fold(self) -> Folded:
        applied = self.applied
        try:
            values = evaluate(applied)
        except ZeroDivisionError:
            return None
        known = [value for value in values if value is not None]
        if len(known) == len(values):
            return IntegerAttr(max(known) if isinstance(self, Max) else min(known), index)
        if self.map is AffineMap(0, 1, (AffineSymbol(0),)):
            return self.inputs[0]
        pairs = zip(self.map.results, values, strict=True)
        folded = applied.with_results([e if n is None else AffineConstant(n) for e, n in pairs]).map
        if folded is self.map:
            return None
        self.map = folded
        return True


class Min(Extremum, name="affine.min"):
    """The least of a map's results."""


class Max(Extremum, name="affine.max"):
    """The greatest of a map's results."""
