"""Branches, loops and variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir.dialects._structured import bind_assignments
from pymlir.dialects.tosa.base import Tensor
from pymlir.ir import Attribute, DenseElementsAttr, ElementsAttr, TensorType, Type, Value, i1, index
from pymlir.ir.strings import symbol
from pymlir.ods import (
    AnyAttr,
    ImplicitTerminator,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    StrAttr,
    Symbol,
    SymbolNameAttr,
    Terminator,
    TypeAttr,
    attr,
    operand,
    region,
    result,
    tensor_of,
    variadic,
    variadic_result,
)
from pymlir.syntax import Parser, Printer


class Yield(Op, name="tosa.yield"):
    """Ends a region of a branch or a loop."""

    traits = [Terminator, Pure]
    format = "$inputs attr-dict `:` type($inputs)"

    inputs: Sequence[Value] = variadic(Tensor, default=())


class CondIf(Op, name="tosa.cond_if"):
    """Runs one region or the other on `inputs`, and gives what it yields."""

    traits = [RecursiveEffects, ImplicitTerminator("tosa.yield")]

    condition: Value = operand(tensor_of(i1, unranked=True))
    inputs: Sequence[Value] = variadic(Tensor, default=())
    outputs = variadic_result(Tensor)
    then_graph = region(blocks=1)
    else_graph = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ref, pairs = parser.operand(), parser.assignments() if parser.peek("(") else []
        condition, inputs = parser.resolve(ref, parser.colon_type()), list[Value]()
        if pairs:
            signature = parser.function_type()
            inputs, types = (
                parser.resolve_all([each for _, each in pairs], signature.inputs),
                signature.results,
            )
        else:
            types = tuple(parser.optional_arrow_types())
        first = parser.region()
        parser.expect("else")
        regions = first, parser.region()
        return cls(
            condition, inputs, result_types=types, regions=regions, attributes=parser.attr_dict()
        )

    def print(self, printer: Printer) -> str:
        text = f" {printer.value(self.condition)}"
        text += (
            f" {printer.assignments(self.then_graph.arguments, self.inputs)}" if self.inputs else ""
        )
        text += f" : {printer.type(self.condition.type)}"
        text += f" ({printer.types_of(self.inputs)})" if self.inputs else ""
        text += printer.optional_arrow_types(self.result_types)
        text += f" {printer.region(self.then_graph)} else {printer.region(self.else_graph)}"
        return text + printer.attr_dict(self.attributes)

    def verify(self) -> None:
        for each in self.regions:
            if len(each.arguments) != len(self.inputs) or len(
                each.entry.terminator.operands
            ) != len(self.results):
                raise self.error("needs regions that take its inputs and yield its results")


class WhileLoop(Op, name="tosa.while_loop"):
    """Replaces its values by what the body yields, while the first region yields true."""

    traits = [RecursiveEffects, ImplicitTerminator("tosa.yield")]

    inputs: Sequence[Value] = variadic(Tensor, default=())
    outputs = variadic_result(Tensor)
    cond_graph = region(blocks=1)
    body_graph = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pairs = parser.assignments() if parser.peek("(") else []
        parser.expect(":")
        start, signature = parser.position, parser.function_type()
        arguments, inputs = bind_assignments(parser, pairs, signature.inputs, start)
        first = parser.region(arguments)
        parser.expect("do")
        regions = first, parser.region()
        return cls(
            inputs,
            result_types=signature.results,
            regions=regions,
            attributes=parser.attr_dict_with_keyword(),
        )

    def print(self, printer: Printer) -> str:
        inputs = (
            f" {printer.assignments(self.cond_graph.arguments, self.inputs)}" if self.inputs else ""
        )
        return (
            f"{inputs} : {printer.function_type(self.operand_types, self.result_types)} "
            f"{printer.region(self.cond_graph, arguments=False)} "
            f"do {printer.region(self.body_graph)}"
            f"{printer.attr_dict_with_keyword(self.attributes)}"
        )

    def verify(self) -> None:
        lists = (
            *[each.arguments for each in self.regions],
            self.body_graph.entry.terminator.operands,
            self.results,
        )
        if any(len(each) != len(self.inputs) for each in lists):
            raise self.error("needs as many arguments, yielded values and results as inputs")
        if len(self.cond_graph.entry.terminator.operands) != 1:
            raise self.error("needs a condition that yields one value")


class Custom(Op, name="tosa.custom"):
    """An operator that TOSA does not define."""

    format = "operands attr-dict `:` functional-type(operands, results)"

    operator_name: str = attr(StrAttr)
    domain_name: str = attr(StrAttr)
    implementation_attrs: str = attr(StrAttr)
    inputs: Sequence[Value] = variadic(Tensor, default=())
    outputs = variadic_result(Tensor)


class Variable(Op, name="tosa.variable"):
    """A tensor that lasts from one call to the next."""

    traits = [Symbol]

    sym_name: str = attr(SymbolNameAttr)
    var_shape: DenseElementsAttr = attr(DenseElementsAttr)
    element: Type = attr(TypeAttr, name="type")
    initial_value: Attribute | None = attr(AnyAttr, default=None)

    @property
    def tensor_type(self) -> TensorType:
        sizes: Any = [each.value for each in self.var_shape.elements()]
        return TensorType(tuple([None if size < 0 else size for size in sizes]), self.element)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, attributes = parser.symbol_name(), parser.attr_dict()
        value = parser.attribute_of(ElementsAttr) if parser.accept("=") else None
        type = parser.colon_type() if value is None else value.type
        if not isinstance(type, TensorType):
            raise parser.expected("a ranked tensor type")
        sizes = [-1 if size is None else size for size in type.shape]
        shape = DenseElementsAttr.of(TensorType((type.rank,), index), sizes)
        return cls(name, shape, type.element, value, attributes=attributes)

    def print(self, printer: Printer) -> str:
        text, value = (
            f" {symbol(self.sym_name)}{printer.attr_dict(self.discardable_attributes)}",
            self.initial_value,
        )
        return (
            f"{text} : {printer.type(self.tensor_type)}"
            if value is None
            else f"{text} = {printer.attribute(value)}"
        )


class VariableRead(OpValue, name="tosa.variable_read"):
    """The value that a variable has now."""

    format = "$variable attr-dict `:` type($output)"

    variable: str = attr(SymbolNameAttr, name="name")
    output = result(Tensor)


class VariableWrite(Op, name="tosa.variable_write"):
    """Sets a variable."""

    format = "$variable attr-dict `,` $input1 `:` type($input1)"

    variable: str = attr(SymbolNameAttr, name="name")
    input1: Value = operand(Tensor)
