"""Branches, loops, calls, tuples and tokens."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pymlir.dialects._structured import bind_assignments
from pymlir.dialects.stablehlo.base import SIGNATURE, HloOp, TokenType
from pymlir.ir import (
    Attribute,
    DictionaryAttr,
    Region,
    Symbols,
    TensorType,
    TupleType,
    Type,
    Value,
    i1,
    i32,
)
from pymlir.ods import (
    AnyAttr,
    BoolAttr,
    Directive,
    FlatSymbolRefAttr,
    FunctionOp,
    I32Attr,
    OpValue,
    Pure,
    RecursiveEffects,
    StrAttr,
    SymbolNameAttr,
    TypeFrom,
    array_of,
    attr,
    operand,
    region,
    result,
    variadic,
    variadic_region,
    variadic_result,
)
from pymlir.syntax import Parser, Printer


class _Branching(HloOp):
    traits = [RecursiveEffects]

    outputs = variadic_result()

    def verify(self) -> None:
        self.require(self.regions, "a branch")
        for each in self.regions:
            self.require_region(each, [], self.result_types)


class If(_Branching, name="stablehlo.if"):
    """Runs one region or the other, and gives what it returns."""

    pred: Value = operand(TensorType((), i1))
    true_branch = region(blocks=1)
    false_branch = region(blocks=1)


class Case(_Branching, name="stablehlo.case"):
    """Runs the region of that number, or the last if there is none."""

    index: Value = operand(TensorType((), i32))
    branches = variadic_region(blocks=1)


class While(HloOp, name="stablehlo.while"):
    """Replaces the carried values by what `body` makes of them, for as long as `cond` holds."""

    traits = [RecursiveEffects]

    inits: Sequence[Value] = variadic()
    outputs = variadic_result()
    cond = region(blocks=1)
    body = region(blocks=1)

    def verify(self) -> None:
        self.require_region(self.cond, self.operand_types, [TensorType((), i1)])
        self.require_region(self.body, self.operand_types, self.operand_types)
        self.require_types(self.result_types, self.operand_types, "the result types")

    def argument_names(self, region: Region) -> Mapping[Value, str]:
        return dict.fromkeys(region.arguments, "iterArg")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, pairs = parser.position, parser.assignments()
        types = parser.types() if parser.accept(":") else []
        arguments, inits = bind_assignments(parser, pairs, types, start)
        attributes, regions = parser.attr_dict_with_keyword(), []
        for keyword in ("cond", "do"):
            parser.expect(keyword)
            regions.append(parser.region(arguments))
        return cls(inits, result_types=types, attributes=attributes, regions=tuple(regions))

    def print(self, printer: Printer) -> str:
        # Both regions call their arguments by the names in the header.
        names = printer.names.values
        names.update(
            zip(self.cond.arguments, map(names.__getitem__, self.body.arguments), strict=True)
        )
        text = printer.assignments(self.body.arguments, self.inits)
        text += f" : {printer.types_of(self.inits)}" if self.inits else ""
        text += printer.attr_dict_with_keyword(self.attributes)
        cond, body = [printer.region(each, arguments=False) for each in self.regions]
        return f"{text}{printer.newline}cond {cond} do {body}"


class Composite(HloOp, name="stablehlo.composite"):
    """A named op, which means a call of its `decomposition`."""

    format = f"$op_name $inputs {SIGNATURE}"

    inputs: Sequence[Value] = variadic()
    op_name: str = attr(StrAttr, name="name")
    decomposition: str = attr(FlatSymbolRefAttr)
    composite_attributes: DictionaryAttr | None = attr(DictionaryAttr, default=None)
    version: int = attr(I32Attr, default=0, implied=True)
    outputs = variadic_result()

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        callee = symbols.lookup(self, self.decomposition)
        if not isinstance(callee, FunctionOp):
            raise self.error(f"requires its decomposition '{self.decomposition}' to be a function")
        is_same = tuple(callee.input_types) == self.operand_types
        is_same = is_same and tuple(callee.output_types) == self.result_types
        self.require(is_same, "the type of its decomposition")


class CustomCall(HloOp, name="stablehlo.custom_call"):
    """Calls a function that the compiler is to know by its name."""

    format = f"$call_target_name `(` $inputs `)` {SIGNATURE}"

    inputs: Sequence[Value] = variadic()
    call_target_name: str = attr(SymbolNameAttr)
    has_side_effect: bool = attr(BoolAttr, default=False, implied=True)
    backend_config: Attribute | None = attr(AnyAttr, default=None)
    api_version: int = attr(I32Attr, default=1, implied=True)
    called_computations: Sequence[str] | None = attr(array_of(FlatSymbolRefAttr), default=None)
    operand_layouts: Attribute | None = attr(AnyAttr, default=None)
    result_layouts: Attribute | None = attr(AnyAttr, default=None)
    output_operand_aliases: Attribute | None = attr(AnyAttr, default=None)
    outputs = variadic_result()


class OptimizationBarrier(HloOp, name="stablehlo.optimization_barrier"):
    """Gives its operands."""

    traits = [Pure, TypeFrom("outputs", "inputs", list)]
    format = "attr-dict ($inputs^ `:` type($inputs)) : (`(` `)`)?"

    inputs: Sequence[Value] = variadic()
    outputs = variadic_result()


def _parse_tuple(parser: Parser) -> tuple[list[Type], Type]:
    type = parser.type_of(TupleType)
    return list(type.types), type


TupleTypes = Directive(_parse_tuple, lambda printer, parts, whole: printer.type(whole))


class Tuple(HloOp, OpValue, name="stablehlo.tuple"):
    """Its operands as one value."""

    traits = [Pure]
    format = "$values attr-dict `:` custom<TupleTypes>(type($values), type($output))"

    values: Sequence[Value] = variadic()
    output = result(TupleType)

    def infer_result_types(self) -> Sequence[Type]:
        return [TupleType(self.operand_types)]


class GetTupleElement(HloOp, OpValue, name="stablehlo.get_tuple_element"):
    """One value of a tuple."""

    traits = [Pure]
    format = f"$input `[` $index `]` {SIGNATURE}"

    input: Value = operand(TupleType)
    index: int = attr(I32Attr)
    output = result()

    def verify_types(self) -> None:
        whole: Any = self.input.type
        self.require_dims([self.index], len(whole.types), "the index")
        self.require(self.type is whole.types[self.index], "the type of the element")


class CreateToken(HloOp, OpValue, name="stablehlo.create_token"):
    """A token that waits for nothing."""

    traits = [Pure]
    format = "attr-dict `:` qualified(type($output))"

    output = result(TokenType())


def _parse_tokens(parser: Parser, refs: Sequence[Any]) -> tuple[Sequence[Type], Type]:
    if not parser.peek("("):
        return [token := parser.type()] * len(refs), token
    signature = parser.function_type()
    return signature.inputs, parser.require(next(iter(signature.results), None), "a result type")


TokenTypes = Directive(_parse_tokens, lambda printer, values, types, token: printer.type(token))


class AfterAll(HloOp, OpValue, name="stablehlo.after_all"):
    """A token that waits for all of these."""

    traits = [Pure]
    format = "$inputs attr-dict `:` custom<TokenTypes>(ref($inputs), type($inputs), type($output))"

    inputs: Sequence[Value] = variadic(TokenType)
    output = result(TokenType)
