"""Comparisons and selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects.arith import float_math, integer_math
from pymlir.dialects.arith.attributes import CmpFPredicate, CmpIPredicate, FastMath
from pymlir.dialects.arith.casts import ExtSI, ExtUI
from pymlir.dialects.arith.constant import can_fill, evaluate, filled, uniform, uniform_of
from pymlir.dialects.arith.floating import format_of
from pymlir.dialects.arith.integer import bool_like, width_of
from pymlir.dialects.ub import POISON
from pymlir.ir import (
    ComplexType,
    DenseElementsAttr,
    FloatAttr,
    Folded,
    TensorType,
    UnrankedTensorType,
    Value,
    VectorType,
    constant_of,
    element_type,
    i1,
)
from pymlir.ods import (
    AllTypesMatch,
    BoolLike,
    Elementwise,
    FloatLike,
    OpValue,
    Pure,
    SameTypeOperands,
    SignlessIntegerOrIndexLike,
    TypeFrom,
    attr,
    operand,
    result,
)
from pymlir.ods.interfaces import IntegerFunction, SelectLike
from pymlir.syntax import Parser, Printer

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_INVERTED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def mirrored_predicate(predicate: str) -> str:
    """The integer predicate that gives the same answer with the operands swapped."""
    return predicate[:-2] + _MIRRORED[predicate[-2:]]


def inverted_predicate(predicate: str) -> str:
    """The integer predicate that gives the opposite answer."""
    return predicate[:-2] + _INVERTED[predicate[-2:]]


class _Comparison(OpValue):
    traits = [Pure, SameTypeOperands, Elementwise]


class CmpI(_Comparison, IntegerFunction, name="arith.cmpi"):
    """Compares integers. A predicate that starts with `s` reads them as signed."""

    traits = [TypeFrom("output", "lhs", bool_like)]
    format = "$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)"

    predicate: str = attr(CmpIPredicate)
    lhs: Value = operand(SignlessIntegerOrIndexLike)
    rhs: Value = operand(SignlessIntegerOrIndexLike)
    output = result(BoolLike)

    def fold(self) -> Folded:
        lhs, rhs = self._operands
        if lhs is rhs and can_fill(self.type):
            return filled(integer_math.compare(self.predicate, 0, 0, 1), self.type)
        if not (lhs.is_constant or rhs.is_constant):
            return None
        left, right = constant_of(lhs), constant_of(rhs)
        if right is None:
            self.predicate, self.operands = mirrored_predicate(self.predicate), (rhs, lhs)
            return True
        predicate = self.predicate
        if (predicate, uniform(right)) == ("ne", 0) and isinstance(lhs, ExtSI | ExtUI):
            if lhs.input.type is self.type:
                return lhs.input
        if lhs.type is self.type and (predicate, uniform(right)) in (("ne", 0), ("eq", 1)):
            return lhs
        if left is None or POISON in (left, right):
            return None
        width = width_of(lhs.type)
        return evaluate(
            lambda a, b: integer_math.compare(predicate, a, b, width), self.type, left, right
        )


class CmpF(_Comparison, name="arith.cmpf"):
    """Compares floats. With a NaN, the predicates that start with `u` hold, and no others."""

    traits = [TypeFrom("output", "lhs", bool_like)]
    format = "$predicate `,` $lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($lhs)"

    predicate: str = attr(CmpFPredicate)
    lhs: Value = operand(FloatLike)
    rhs: Value = operand(FloatLike)
    fastmath: frozenset[str] | str = attr(FastMath, default="none")
    output = result(BoolLike)

    def fold(self) -> Folded:
        known = [c.bits for c in map(constant_of, self._operands) if isinstance(c, FloatAttr)]
        if not known:
            return None
        format = format_of(self.lhs.type)
        if len(known) == 1 and not format.is_nan(known[0]):
            return None
        return filled(float_math.compare(self.predicate, known[0], known[-1], format), i1)


class Select(OpValue, IntegerFunction, SelectLike, name="arith.select"):
    """One of two values. A shaped condition chooses each element by itself."""

    traits = [Pure, AllTypesMatch("true_value", "false_value", "output"), Elementwise]

    condition: Value = operand(BoolLike)
    true_value: Value = operand()
    false_value: Value = operand()
    output = result()

    def choices(self) -> Sequence[Value]:
        return self.true_value, self.false_value

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        refs, attributes, first = parser.operands(), parser.attr_dict(), parser.colon_type()
        condition, type = (first, parser.type()) if parser.accept(",") else (i1, first)
        operands = parser.resolve_all(refs, [condition, type, type])
        return cls.create(operands, [type], attributes)

    def print(self, printer: Printer) -> str:
        types = [self] if self.condition.type is i1 else [self.condition, self]
        attributes = printer.attr_dict(self.attributes)
        return f" {printer.values(self.operands)}{attributes} : {printer.types_of(types)}"

    def verify_types(self) -> None:
        found = self.condition.type
        shaped = isinstance(self.type, VectorType | TensorType | UnrankedTensorType)
        if found is not i1 and not (shaped and found is bool_like(self.type)):
            raise self.error(f"expected a condition of i1, or of the result's shape, not '{found}'")

    def fold(self) -> Folded:
        condition, if_true, if_false = self._operands
        chosen = uniform_of(condition)
        if if_true is if_false or chosen is not None:
            return if_false if chosen == 0 else if_true
        first, second = constant_of(if_true), constant_of(if_false)
        if first is POISON or second is POISON:
            return if_false if first is POISON else if_true
        if self.type is i1 and (uniform(first), uniform(second)) == (1, 0):
            return condition
        if isinstance(condition, CmpI) and {if_true, if_false} == {*condition._operands}:
            return {"eq": if_false, "ne": if_true}.get(condition.predicate)
        mask = constant_of(condition)
        if not isinstance(mask, DenseElementsAttr) or isinstance(
            element_type(self.type), ComplexType
        ):
            return None
        return evaluate(lambda bit, a, b: a if bit else b, self.type, mask, first, second)
