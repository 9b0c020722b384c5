"""The func dialect: functions, calls and returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pymlir.ir import (
    Attribute,
    DictionaryAttr,
    FunctionType,
    SymbolRefAttr,
    Symbols,
    Type,
    Value,
    at_end,
    constant_of,
    lookup_symbol,
)
from pymlir.ir.builder import current_point
from pymlir.ods import (
    AffineScope,
    AutomaticAllocationScope,
    CallOp,
    ConstantLike,
    Dialect,
    FlatSymbolRefAttr,
    Function,
    HasParent,
    Op,
    OpValue,
    Pure,
    ReturnLike,
    TypeFrom,
    array_of,
    attr,
    flag,
    operand,
    result,
    variadic,
    variadic_result,
)
from pymlir.rewrite.patterns import canonical

__all__ = ["Call", "CallIndirect", "Constant", "Func", "Return", "define", "dialect"]


def _constant(value: Attribute, type: Type) -> Value | None:
    return Constant(value.root, type=type) if isinstance(value, SymbolRefAttr) else None


dialect = Dialect("func", "Functions, calls and returns.", constant=_constant, is_lane_wise=True)

_Dictionaries = array_of(DictionaryAttr)


class Func(Function, name="func.func"):
    """A named function. Without a body it is a declaration, which cannot be public."""

    traits = [AffineScope, AutomaticAllocationScope]
    default_dialect = "func"

    no_inline: bool = flag(default=False)

    def verify(self) -> None:
        if self.is_external and self.sym_visibility in (None, "public"):
            raise self.error("symbol declaration cannot have public visibility")


class Return(Op, name="func.return"):
    """Leaves the function, with its results."""

    traits = [Pure, ReturnLike, HasParent("func.func")]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())

    def verify(self) -> None:
        function = self.parent_op
        assert isinstance(function, Func)
        if self.operand_types != function.function_type.results:
            given, wanted = (
                ", ".join(map(str, types)) for types in (self.operand_types, function.output_types)
            )
            raise self.error(f"returns ({given}), but @{function.sym_name} returns ({wanted})")


def _function(user: Op, name: str, symbols: Symbols) -> Func:
    function = symbols.lookup(user, name)
    if not isinstance(function, Func):
        raise user.error(f"'{name}' does not reference a valid function")
    return function


class Call(Op, CallOp, name="func.call"):
    """Calls a function by name. The constructor takes its result types from a callee in sight."""

    format = "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, results)"

    callee: str = attr(FlatSymbolRefAttr)
    arguments: Sequence[Value] = variadic(default=())
    arg_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    res_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    no_inline: bool = flag(default=False)
    outputs = variadic_result()

    def _construct(self, args: tuple[Any, ...], given: dict[str, Any]) -> None:
        point, name = current_point.get(), args[0] if args else given.get("callee")
        around = point and point.block and point.block.parent_op
        if "result_types" not in given and around and isinstance(name, str | SymbolRefAttr):
            if isinstance(callee := lookup_symbol(around, name), Func):
                given["result_types"] = callee.output_types
        super()._construct(args, given)

    @property
    def call_target(self) -> SymbolRefAttr:
        return SymbolRefAttr(self.callee)

    @property
    def call_arguments(self) -> Sequence[Value]:
        return self.arguments

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        wanted = _function(self, self.callee, symbols).function_type
        if (wanted.inputs, wanted.results) != (self.operand_types, self.result_types):
            raise self.error(f"does not match the type of @{self.callee}, which is '{wanted}'")


class CallIndirect(Op, CallOp, name="func.call_indirect"):
    """Calls a function value."""

    traits = [
        TypeFrom("arguments", "callee", lambda type: list(type.inputs)),
        TypeFrom("outputs", "callee", lambda type: list(type.results)),
    ]
    format = "$callee `(` $arguments `)` attr-dict `:` type($callee)"

    callee: Value = operand(FunctionType)
    arguments: Sequence[Value] = variadic(default=())
    arg_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    res_attrs: Sequence[DictionaryAttr] | None = attr(_Dictionaries, default=None)
    outputs = variadic_result()

    @property
    def call_target(self) -> Value:
        return self.callee

    @property
    def call_arguments(self) -> Sequence[Value]:
        return self.arguments


@canonical
def call_known_function_directly(op: CallIndirect) -> Call | None:
    target = constant_of(op.callee)
    if not isinstance(target, SymbolRefAttr):
        return None
    return Call(target.root, op.arguments, result_types=op.result_types)


class Constant(OpValue, name="func.constant"):
    """A function, as a value."""

    traits = [ConstantLike, Pure]
    format = "attr-dict $value `:` type($output)"

    value: str = attr(FlatSymbolRefAttr)
    output = result()

    def result_names(self) -> Sequence[str]:
        return ["f"]

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        if _function(self, self.value, symbols).function_type is not self.type:
            raise self.error("reference to function with mismatched type")


@contextmanager
def define(name: str, *inputs: Type, private: bool = False) -> Iterator[Sequence[Value]]:
    """Build a function; gives its arguments. Its results are those of its `Return`, if any."""
    function = Func(name, FunctionType(inputs, ()), "private" if private else None)
    with at_end(function.body.add_block(inputs)):
        yield function.body.arguments
        last = function.body.entry.last_op
        if last is None or not last.is_terminator:
            Return()
    for block in function.body.blocks:
        if isinstance(block.last_op, Return):
            function.set_signature(inputs, block.last_op.operand_types)
