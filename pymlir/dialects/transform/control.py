"""Sequences of transforms, and their control flow."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.transform.base import SIGNATURE, Anything, OnFailure, Ops, TransformOp
from pymlir.ir import ArrayAttr, Operation, SymbolRefAttr, Symbols, Type, Value
from pymlir.ods import (
    AttrSizedOperandSegments,
    Directive,
    Function,
    ImplicitTerminator,
    Op,
    Terminator,
    array_of,
    attr,
    flag,
    operand,
    optional,
    region,
    result,
    variadic,
    variadic_region,
    variadic_result,
)
from pymlir.syntax import OperandRef, Parser, Printer

_ENDS = ImplicitTerminator("transform.yield")


class Yield(Op, name="transform.yield"):
    """Ends a sequence, with its results."""

    traits = [Terminator]
    format = "$values attr-dict (`:` type($values)^)?"

    values: Sequence[Value] = variadic(Anything, default=())

    def verify(self) -> None:
        parent = self.parent_op
        if isinstance(parent, NamedSequence | InlineSequence | Foreach | Alternatives):
            wanted = (
                parent.output_types if isinstance(parent, NamedSequence) else parent.result_types
            )
            if len(wanted) != len(self.values):
                raise self.error(f"expects {len(wanted)} operands, one for each result")
            if not isinstance(parent, Foreach) and tuple(wanted) != self.operand_types:
                raise self.error("expects its operands to have the types of the results")


class NamedSequence(Function, name="transform.named_sequence"):
    """Transforms that can be included by name. `@__transform_main` is where a script starts."""

    def verify(self) -> None:
        if len(self.body.blocks) > 1:
            raise self.error("expects a body of one block")
        if self.enclosing(TransformOp) or self.enclosing(NamedSequence):
            raise self.error("cannot be defined inside another transform op")
        table = self.parent_op
        if table is not None and "transform.with_named_sequence" not in table.attributes:
            raise self.error("expects its module to have 'transform.with_named_sequence'")
        if not self.is_external and not isinstance(self.body.entry.last_op, Yield):
            raise self.error("expects its body to end with 'transform.yield'")
        self.verify_marks(are_required=self.is_external)

    def verify_marks(self, are_required: bool) -> None:
        """Callers learn from an argument's mark whether its handle outlives the call."""
        for number, marks in enumerate(self.argument_attributes):
            is_consumed, is_readonly = "transform.consumed" in marks, "transform.readonly" in marks
            if is_consumed and is_readonly:
                raise self.error(f"argument #{number} cannot be both readonly and consumed")
            if are_required and not is_consumed and not is_readonly:
                raise self.error(
                    "must provide consumed/readonly status for arguments of external or called ops"
                )
            if is_readonly and not self.is_external and _consumers(self.body.arguments[number]):
                raise self.error(
                    f"argument #{number} is consumed in the body but is not marked as such"
                )


def _consumers(handle: Value) -> list[Operation]:
    return [op for op in handle.users if isinstance(op, TransformOp) and handle in op.consumed()]


def sequence_named(user: Op, name: SymbolRefAttr, symbols: Symbols) -> NamedSequence:
    found = symbols.lookup(user, name)
    if not isinstance(found, NamedSequence):
        raise user.error(f"{name} does not reference a named sequence")
    return found


class Include(TransformOp, name="transform.include"):
    """Runs a named sequence."""

    format = "$callee `failures` `(` $on_failure `)` `(` $arguments `)`" + SIGNATURE

    callee: SymbolRefAttr = attr(SymbolRefAttr, name="target")
    on_failure: str = attr(OnFailure, name="failure_propagation_mode")
    arguments: Sequence[Value] = variadic(Anything, default=())
    arg_attrs: ArrayAttr | None = attr(ArrayAttr, default=None)
    res_attrs: ArrayAttr | None = attr(ArrayAttr, default=None)
    outputs = variadic_result(Anything)

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        callee = sequence_named(self, self.callee, symbols)
        type = callee.function_type
        if (type.inputs, len(type.results)) != (self.operand_types, len(self.results)):
            raise self.error(f"does not match the type of {self.callee}, which is '{type}'")
        callee.verify_marks(are_required=True)


def _parse_bindings(
    parser: Parser,
) -> tuple[OperandRef | None, Type | None, list[OperandRef], list[Type]]:
    if not (refs := parser.operands()):
        return None, None, [], []
    parser.expect(":")
    types = parser.delimited("(", parser.type) if parser.peek("(") else parser.types()
    return refs[0], types[0], refs[1:], types[1:]


def _print_bindings(
    printer: Printer, root: Value | None, _: Type, extra: Sequence[Value], __: Sequence[Type]
) -> str:
    values = [root, *extra] if root else []
    return f"{printer.values(values)} : {printer.types_of(values)}" if values else ""


Bindings = Directive(_parse_bindings, _print_bindings)


class InlineSequence(TransformOp, name="transform.sequence"):
    """Runs its body on `root`, or on the whole payload."""

    traits = [_ENDS, AttrSizedOperandSegments]
    format = """
        custom<Bindings>($root, type($root), $extra, type($extra)) (`->` type($outputs)^)?
        `failures` `(` $on_failure `)` attr-dict-with-keyword regions
    """

    on_failure: str = attr(OnFailure, name="failure_propagation_mode")
    root: Value | None = optional(Ops, default=None)
    extra: Sequence[Value] = variadic(Anything, default=())
    outputs = variadic_result(Ops)
    body = region(blocks=1)

    def verify(self) -> None:
        block = self.body.entry
        if not block.arguments or not Ops.accepts(block.arguments[0].type):
            raise self.error("expects its first block argument to be a handle to ops")
        if self.root is not None and block.argument_types != self.operand_types:
            raise self.error("expects its block arguments to have the types of its operands")
        if self.root is None and self.enclosing(InlineSequence):
            raise self.error("expects operands to be provided for a nested op")
        for handle in [*block.arguments, *[each for op in block for each in op.results]]:
            if len(consumers := set(_consumers(handle))) > 1:
                error = self.error("has a handle with more than one potential consumer")
                for op in sorted(consumers, key=list(self.walk()).index):
                    error.note("used here as operand", op.site)
                raise error


class Alternatives(TransformOp, name="transform.alternatives"):
    """Tries its regions on copies of `scope`, and keeps the work of the first that succeeds."""

    traits = [_ENDS]
    consumes = ("scope",)
    format = """
        ($scope^ `:` type($scope))? (`->` type($outputs)^)? attr-dict-with-keyword regions
    """

    scope: Value | None = optional(Ops, default=None)
    outputs = variadic_result(Ops)
    choices = variadic_region(blocks=1)


class Foreach(TransformOp, name="transform.foreach"):
    """Runs its body for each position in its operands, and joins what that yields."""

    traits = [_ENDS]
    format = """
        $targets (`with_zip_shortest` $with_zip_shortest^)? `:` type($targets)
        (`->` type($outputs)^)? $body attr-dict
    """

    targets: Sequence[Value] = variadic(Anything)
    with_zip_shortest: bool = flag(default=False)
    outputs = variadic_result(Anything)
    body = region(blocks=1)

    def verify(self) -> None:
        if self.body.entry.argument_types != self.operand_types:
            raise self.error("expects its block arguments to have the types of its operands")


def _parse_rules(parser: Parser) -> tuple[list[SymbolRefAttr], list[SymbolRefAttr]]:
    def rule() -> tuple[SymbolRefAttr, SymbolRefAttr]:
        matcher = SymbolRefAttr(parser.symbol_name())
        parser.expect("->")
        return matcher, SymbolRefAttr(parser.symbol_name())

    rules = parser.separated(rule)
    return [matcher for matcher, _ in rules], [action for _, action in rules]


def _print_rules(
    printer: Printer, matchers: Sequence[SymbolRefAttr], actions: Sequence[SymbolRefAttr]
) -> str:
    return ", ".join(map(f"{printer.newline}    {{}} -> {{}}".format, matchers, actions))


Rules = Directive(_parse_rules, _print_rules)


class ForeachMatch(TransformOp, name="transform.foreach_match"):
    """For each op in `root`, runs the action of the first matcher that succeeds on it."""

    consumes = ("root",)
    format = f"""
        oilist(`restrict_root` $restrict_root | `flatten_results` $flatten_results)
        `in` $root (`,` $inputs^)? custom<Rules>($matchers, $actions) {SIGNATURE}
    """

    root: Value = operand(Ops)
    inputs: Sequence[Value] = variadic(Anything)
    matchers: Sequence[SymbolRefAttr] = attr(array_of(SymbolRefAttr))
    actions: Sequence[SymbolRefAttr] = attr(array_of(SymbolRefAttr))
    restrict_root: bool = flag(default=False)
    flatten_results: bool = flag(default=False)
    updated = result(Ops, name="updated_root")
    outputs = variadic_result(Anything)

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        if len(self.matchers) != len(self.actions):
            raise self.error("expected the same number of matchers and actions")
        for first, second in zip(self.matchers, self.actions, strict=True):
            matcher, action = (sequence_named(self, name, symbols) for name in (first, second))
            matcher.verify_marks(are_required=True)
            action.verify_marks(are_required=True)
            counts = len(self.operands), len(action.input_types), len(self.outputs)
            if counts != tuple(
                map(len, (matcher.input_types, matcher.output_types, action.output_types))
            ):
                raise self.error(f"passes handles that {first} and {second} do not take or give")


class CollectMatching(TransformOp, name="transform.collect_matching"):
    """What a matcher yields for the ops in `root` on which it succeeds."""

    format = "$matcher `in` $root" + SIGNATURE

    root: Value = operand(Ops)
    matcher: SymbolRefAttr = attr(SymbolRefAttr)
    outputs = variadic_result(Anything)
