"""Starting tasks, and waiting for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects.async_.types import ValueOrToken, ValueType, content_of, group, token
from pymlir.ir import DictionaryAttr, FunctionType, SymbolRefAttr, Symbols, Type, Value, index
from pymlir.ods import (
    AutomaticAllocationScope,
    CallOp,
    Directive,
    FlatSymbolRefAttr,
    Function,
    HasParent,
    ImplicitTerminator,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    array_of,
    attr,
    ensure_terminator,
    operand,
    optional_result,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import Argument, Parser, Printer

_Dictionaries = array_of(DictionaryAttr)


class Execute(Op, name="async.execute"):
    """Runs its body as a task, once the `dependencies` and the `arguments` are available.

    The body receives what the arguments hold. The results are a token, then a value for each that
    the body yields.
    """

    traits = [ImplicitTerminator("async.yield"), AutomaticAllocationScope, RecursiveEffects]

    dependencies: Sequence[Value] = variadic(token, default=())
    arguments: Sequence[Value] = variadic(ValueType, default=())
    done = result(token, name="token")
    outputs = variadic_result(ValueType, name="bodyResults")
    body = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tokens = parser.resolve_all(parser.operands("[") if parser.peek("[") else [], token)

        def argument() -> tuple[Value, Argument]:
            outer = parser.operand()
            parser.expect("as")
            inner = parser.operand()
            parser.expect(":")
            type = parser.type_of(ValueType)
            return parser.resolve(outer, type), Argument(inner, type.content)

        passed = parser.delimited("(", argument) if parser.peek("(") else []
        types, attributes = parser.optional_arrow_types(), parser.attr_dict_with_keyword()
        body = ensure_terminator(parser.region([inner for _, inner in passed]), "async.yield")
        arguments = [outer for outer, _ in passed]
        return cls(
            tokens, arguments, result_types=[token, *types], attributes=attributes, regions=(body,)
        )

    def print(self, printer: Printer) -> str:
        text = f" [{printer.values(self.dependencies)}]" if self.dependencies else ""
        passed = [
            f"{printer.value(outer)} as {printer.value(inner)}: {printer.type(outer.type)}"
            for outer, inner in zip(self.arguments, self.body.arguments, strict=True)
        ]
        text += f" ({', '.join(passed)})" if passed else ""
        text += printer.optional_arrow_types(self.result_types[1:])
        text += printer.attr_dict_with_keyword(self.attributes, ["operandSegmentSizes"])
        return f"{text} {printer.region(self.body, arguments=False)}"

    def verify(self) -> None:
        if self.body.entry.argument_types != tuple([content_of(v.type) for v in self.arguments]):
            raise self.error("body's argument types do not match what the operands hold")
        wanted = tuple([content_of(each.type) for each in self.outputs])
        if self.body.entry.terminator.operand_types != wanted:
            raise self.error("body must yield what the results hold")


class Yield(Op, name="async.yield"):
    """Ends an `async.execute`, with what its results will hold."""

    traits = [Pure, ReturnLike, HasParent("async.execute")]
    format = "($values^ `:` type($values))? attr-dict"

    values: Sequence[Value] = variadic(default=())


def _parse_awaited(parser: Parser) -> tuple[Type, Type | None]:
    type = parser.type()
    return type, type.content if isinstance(type, ValueType) else None


Awaited = Directive(_parse_awaited, lambda printer, type, _: printer.type(type))


class Await(Op, name="async.await"):
    """Waits for a token, or for a value, and gives what that holds."""

    format = "$source `:` custom<Awaited>(type($source), type($output)) attr-dict"

    source: Value = operand(ValueOrToken)
    output = optional_result()

    def infer_result_types(self) -> Sequence[Type]:
        return [] if self.source.type is token else [content_of(self.source.type)]


class CreateGroup(OpValue, name="async.create_group"):
    """An empty group, for `size` tokens or values."""

    traits = [Pure]
    format = "$size `:` type($output) attr-dict"

    size: Value = operand(index)
    output = result(group)


class AddToGroup(OpValue, name="async.add_to_group"):
    """Adds a token or a value to a group, and gives its position there."""

    format = "$member `,` $target `:` type($member) attr-dict"

    member: Value = operand(ValueOrToken)
    target: Value = operand(group)
    rank = result(index)


class AwaitAll(Op, name="async.await_all"):
    """Waits for everything in a group."""

    format = "$source attr-dict"

    source: Value = operand(group)


@canonical
def drop_group_that_stays_empty(op: CreateGroup) -> bool:
    if not all(isinstance(user, AwaitAll) for user in op.users):
        return False
    for each in [*op.users, op]:
        each.erase()
    return True


class Func(Function, name="async.func"):
    """A function whose body runs as a task. It gives async values, perhaps after a token."""

    default_dialect = "async"

    def verify(self) -> None:
        types = self.output_types
        if not types:
            raise self.error("needs at least one result")
        if not all(isinstance(each, ValueType) for each in types[types[0] is token :]):
            raise self.error("results must be async values, after at most one token")
        if self.is_external and self.sym_visibility in (None, "public"):
            raise self.error("symbol declaration cannot have public visibility")


class Return(Op, name="async.return"):
    """Leaves an `async.func`, with what its async values will hold."""

    traits = [Pure, ReturnLike, HasParent("async.func")]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())

    def verify(self) -> None:
        function = self.parent_op
        assert isinstance(function, Func)
        wanted = [content_of(each) for each in function.output_types if each is not token]
        if list(self.operand_types) != wanted:
            raise self.error("operand types do not match what the function's results hold")


class Call(Op, CallOp, name="async.call"):
    """Starts an `async.func`."""

    format = "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, results)"

    callee: str = attr(FlatSymbolRefAttr)
    arguments: Sequence[Value] = variadic(default=())
    arg_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    res_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    outputs = variadic_result(ValueOrToken)

    @property
    def call_target(self) -> SymbolRefAttr:
        return SymbolRefAttr(self.callee)

    @property
    def call_arguments(self) -> Sequence[Value]:
        return self.arguments

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        function = symbols.lookup(self, self.callee)
        if not isinstance(function, Func):
            raise self.error(f"'{self.callee}' does not reference a valid async function")
        if function.function_type is not FunctionType(self.operand_types, tuple(self.result_types)):
            raise self.error(f"does not match the type of @{self.callee}")
