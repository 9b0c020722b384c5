"""The air dialect's types, and the ops that only order others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from pymlir.ir import Operation, StringAttr, SymbolRefAttr, Type, Value, symbol_name
from pymlir.ir.strings import symbol
from pymlir.ods import (
    AttrDef,
    Dialect,
    Directive,
    HasParent,
    ImplicitTerminator,
    Op,
    Pure,
    RecursiveEffects,
    ReturnLike,
    TypeDef,
    attr,
    ensure_terminator,
    has_bare_terminator,
    optional_result,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import OperandRef, Parser, Printer

dialect = Dialect(
    "air", "MLIR-AIR: launches, segments and herds, and the data that they move.", is_lane_wise=True
)


class TokenType(TypeDef, name="air.async.token"):
    """Signals that an asynchronous op is complete. `!air.token` is read as the same type."""


class UniverseType(TypeDef, name="air.universe"):
    """A pool of devices."""


class SymmetricHeap(AttrDef, name="air.symmetric_heap"):
    """The memory space that all ranks can address."""

    is_global_memory: ClassVar[bool] = True


dialect.types["token"] = TokenType
token = TokenType()


def parse_dependencies(parser: Parser) -> tuple[Type | None, list[OperandRef]]:
    type = token if parser.accept("async") else None
    return type, parser.operands("[") if parser.peek("[") else []


def print_dependencies(printer: Printer, type: Type | None, tokens: Sequence[Value]) -> str:
    words = ["async"] if type else []
    return " ".join([*words, f"[{printer.values(tokens)}]"] if tokens else words)


Dependencies = Directive(parse_dependencies, print_dependencies)


class AsyncOp(Op):
    """An op that starts after its `dependencies`. With a token it does not block."""

    dependencies: Sequence[Value] = variadic(token, default=(), kw_only=True)
    async_token = optional_result(token)

    def infer_result_types(self) -> Sequence[Type]:
        return ()

    def accepts_result_types(self, inferred: Sequence[Type]) -> bool:
        return True

    def print_head(self, printer: Printer) -> str:
        """` @name async [%tokens]`, or what there is of it."""
        name = symbol_name(self)
        order = print_dependencies(printer, token if self.results else None, self.dependencies)
        return ("" if name is None else f" {symbol(name)}") + (order and f" {order}")


class WaitAll(AsyncOp, name="air.wait_all"):
    """Joins tokens into one or, without a result, blocks until all are signalled."""

    format = "custom<Dependencies>(type($async_token), $dependencies) attr-dict"


class Execute(Op, name="air.execute"):
    """Runs ordinary ops asynchronously. Gives a token, then what the body yields."""

    traits = [ImplicitTerminator("air.execute_terminator"), RecursiveEffects]

    dependencies: Sequence[Value] = variadic(token, default=())
    async_token = result(token)
    outputs = variadic_result(name="results")
    body = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tokens = parser.resolve_all(parser.operands("[") if parser.peek("[") else [], token)
        types = [token, *parser.optional_arrow_types()]
        body = ensure_terminator(parser.region(), "air.execute_terminator")
        return cls(tokens, result_types=types, regions=(body,), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        text = f" [{printer.values(self.dependencies)}]" if self.dependencies else ""
        text += f" -> ({printer.types_of(self.outputs)})" if self.outputs else ""
        body = printer.region(self.body, terminator=not has_bare_terminator(self.body))
        return f"{text} {body}{printer.attr_dict(self.attributes)}"

    def verify(self) -> None:
        if self.body.arguments:
            raise self.error("body takes no arguments")
        if self.body.entry.terminator.operand_types != tuple(self.result_types[1:]):
            raise self.error("must yield one value for each result after the token, of its type")


class ExecuteTerminator(Op, name="air.execute_terminator"):
    """Ends an `air.execute`, with its results."""

    traits = [Pure, ReturnLike, HasParent("air.execute")]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())


class Custom(AsyncOp, name="air.custom"):
    """Stands for an op that only MLIR-AIR's performance model knows. It cannot be run."""

    handle: SymbolRefAttr | None = attr(SymbolRefAttr, default=None, name="symbol")
    arguments: Sequence[Value] = variadic(default=())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.optional_symbol_name()
        type, tokens = parse_dependencies(parser)
        refs = parser.operands("(") if parser.accept("operands") else []
        if refs:
            parser.expect(":")
        arguments = parser.resolve_all(refs, parser.types() if refs else [])
        named = {} if name is None else {"sym_name": StringAttr(name)}
        return cls(
            arguments=arguments,
            dependencies=parser.resolve_all(tokens, token),
            result_types=[type] if type else [],
            attributes=parser.attr_dict_with_keyword() | named,
        )

    def print(self, printer: Printer) -> str:
        text = self.print_head(printer)
        if self.arguments:
            values = self.arguments
            text += f" operands ({printer.values(values)}) : {printer.types_of(values)}"
        return text + printer.attr_dict_with_keyword(self.attributes, hidden_attributes(self))


def hidden_attributes(op: Operation) -> list[str]:
    """The attributes that the head of an op's custom form already shows."""
    return ["operandSegmentSizes", *([] if symbol_name(op) is None else ["sym_name"])]


def _is_signalled(dependency: Value) -> bool:
    return isinstance(dependency.op, WaitAll) and not dependency.op.dependencies


@canonical
def drop_idle_dependencies(op: AsyncOp | Execute) -> bool:
    kept = [each for each in dict.fromkeys(op.dependencies) if not _is_signalled(each)]
    if len(kept) == len(op.dependencies):
        return False
    op.dependencies = kept
    return True


@canonical
def drop_idle_wait(op: WaitAll) -> Sequence[Value] | bool:
    if op.discardable_attributes:
        return False
    if op.is_unused and (op.results or not op.dependencies):
        op.erase()
        return True
    return op.dependencies if len(op.results) == len(op.dependencies) == 1 else False
