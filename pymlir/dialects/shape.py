"""The ops of the shape dialect by which exported StableHLO broadcasts tensors of dynamic size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.ir import DenseElementsAttr, StringAttr, TensorType, Value, index
from pymlir.ods import (
    Dialect,
    ImplicitTerminator,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    TypeDef,
    attr,
    operand,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.syntax import Parser, Printer

__all__ = [
    "Assuming",
    "AssumingYield",
    "Broadcast",
    "ConstShape",
    "CstrBroadcastable",
    "NumElements",
    "ShapeOf",
    "ShapeType",
    "SizeType",
    "ValueShapeType",
    "WitnessType",
    "dialect",
]

dialect = Dialect(
    "shape",
    "Shapes as tensors of indices, as far as exported StableHLO uses them.",
    allows_unknown_ops=True,
    is_lane_wise=True,
)


class ShapeType(TypeDef, name="shape.shape"):
    """A shape, or an error. Nothing lowers it."""


class SizeType(TypeDef, name="shape.size"):
    """A size, or an error. Nothing lowers it."""


class ValueShapeType(TypeDef, name="shape.value_shape"):
    """A value with its shape. Nothing lowers it."""


class WitnessType(TypeDef, name="shape.witness"):
    """Stands for a constraint that holds."""


class ShapeOf(OpValue, name="shape.shape_of"):
    """The sizes of a tensor."""

    traits = [Pure]
    format = "$input attr-dict `:` type($input) `->` type($output)"

    input: Value = operand()
    output = result()


class ConstShape(OpValue, name="shape.const_shape"):
    """Sizes that are known."""

    traits = [Pure]

    shape: DenseElementsAttr = attr(DenseElementsAttr)
    output = result()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, sizes = parser.attr_dict(), parser.delimited("[", parser.integer)
        parser.expect(":")
        shape = DenseElementsAttr.of(TensorType((len(sizes),), index), sizes)
        return cls(shape, type=parser.type(), attributes=attributes)

    def verify(self) -> None:
        if self.shape.type is not TensorType((self.shape.type.num_elements,), index):
            raise self.error("needs its sizes as a one-dimensional tensor of indices")

    def print(self, printer: Printer) -> str:
        sizes = ", ".join([str(getattr(each, "value", each)) for each in self.shape.elements()])
        attributes = printer.attr_dict(self.attributes, self.inherent_names)
        return f"{attributes} [{sizes}] : {printer.type(self.type)}"


class NumElements(OpValue, name="shape.num_elements"):
    """The product of some sizes."""

    traits = [Pure]
    format = "$shape attr-dict `:` type($shape) `->` type($output)"

    shape: Value = operand()
    output = result()


class Broadcast(OpValue, name="shape.broadcast"):
    """The shape that some shapes give, by NumPy's rule."""

    traits = [Pure]
    format = "$shapes attr-dict `:` type($shapes) `->` type($output)"

    shapes: Sequence[Value] = variadic()
    message: StringAttr | None = attr(StringAttr, name="error", default=None)
    output = result()


class CstrBroadcastable(OpValue, name="shape.cstr_broadcastable"):
    """Requires that NumPy's rule fits some shapes."""

    format = "$shapes attr-dict `:` type($shapes)"

    shapes: Sequence[Value] = variadic()
    output = result(WitnessType())


class AssumingYield(Op, name="shape.assuming_yield"):
    """Gives the results of a `shape.assuming`."""

    traits = [Pure, ReturnLike]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())


class Assuming(Op, name="shape.assuming"):
    """Runs its region, which relies on a constraint."""

    traits = [RecursiveEffects, ImplicitTerminator("shape.assuming_yield")]
    format = "$witness (`->` `(` type($outputs)^ `)`)? $body attr-dict"

    witness: Value = operand(WitnessType())
    outputs = variadic_result()
    body = region(blocks=1)

    def verify(self) -> None:
        if self.body.arguments:
            raise self.error("takes no arguments in its region")
        if self.body.entry.terminator.operand_types != self.result_types:
            raise self.error("yields other types than those of its results")
