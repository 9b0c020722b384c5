"""The dialect object, the types of handles and parameters, and what most transform ops share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pymlir.ir import DYNAMIC, Type, Value, i32, symbol_name
from pymlir.ods import (
    Dialect,
    Directive,
    Effect,
    Enum,
    IntegerEnumKind,
    Op,
    TypeDef,
    any_of,
    operand,
)
from pymlir.ods.mixed_lists import merge_mixed, parse_mixed, print_mixed
from pymlir.syntax import OperandRef, Parser, Printer

dialect = Dialect(
    "transform",
    "Scripts that transform other IR, the payload, through handles to its ops and values.",
    allows_unknown_ops=True,
)


class AnyOpType(TypeDef, name="transform.any_op"):
    """A handle to any ops."""


class OpType(TypeDef, name="transform.op", format="`<` $op_name `>`"):
    """A handle to ops of one name."""

    op_name: str


class AnyValueType(TypeDef, name="transform.any_value"):
    """A handle to any values."""


class AnyParamType(TypeDef, name="transform.any_param"):
    """Parameters that are any attributes."""


class ParamType(TypeDef, name="transform.param", format="`<` $element `>`"):
    """Parameters that are integers of one type."""

    element: Type


class AffineMapParamType(TypeDef, name="transform.affine_map"):
    """Parameters that are affine maps."""


class TypeParamType(TypeDef, name="transform.type"):
    """Parameters that are types."""


Ops = any_of(AnyOpType, OpType)
Params = any_of(AnyParamType, ParamType, AffineMapParamType, TypeParamType)
Sizes = Ops | Params
Anything = Ops | Params | any_of(AnyValueType)
OnFailure = IntegerEnumKind(Enum({"propagate": 1, "suppress": 2}), i32)

ENTRY_POINT = "__transform_main"
SIGNATURE = " attr-dict `:` functional-type(operands, results)"


class TransformOp(Op):
    """A step of a script."""

    consumes: ClassVar[Sequence[str]] = ()
    """The operands whose payload it may erase. They, and all handles into it, become invalid."""

    def consumed(self) -> list[Value]:
        return [each for name in self.consumes if (each := getattr(self, name)) is not None]


class Query(TransformOp):
    """A step that changes no payload. As upstream's, it is dead if its results are unused.

    Unlike upstream's it stays where its failure may choose what the script does next.
    """

    can_fail: ClassVar[bool] = True

    def effects(self) -> list[Effect] | None:
        parent = self.parent_op
        if self.can_fail and (parent is None or symbol_name(parent) != ENTRY_POINT):
            return None
        return [Effect("read"), *[Effect("allocate", each) for each in self.results]]


class OnOps(TransformOp):
    """A step that works on the ops of one handle."""

    format = "$target" + SIGNATURE

    target: Value = operand(Ops)


class Replacing(OnOps):
    """A step that replaces the ops of one handle."""

    consumes = ("target",)


WITHOUT_RESULTS = "$target attr-dict `:` type($target)"


def _parse_positions(parser: Parser) -> tuple[list[int], bool, bool]:
    if parser.accept("all"):
        return [], False, True
    if parser.accept("except"):
        return parser.delimited("(", parser.integer), True, False
    return parser.separated(parser.integer), False, False


def _print_positions(printer: Printer, listed: Sequence[int], inverted: bool, every: bool) -> str:
    text = ", ".join(map(str, listed))
    return "all" if every else f"except({text})" if inverted else text


Positions = Directive(_parse_positions, _print_positions)
"""`all`, `0, -1` or `except(0)`."""


def _parse_scalable(parser: Parser) -> tuple[list[OperandRef], list[int], list[bool]]:
    def entry() -> tuple[OperandRef | int, bool]:
        is_scalable = parser.accept("[")
        size = parser.optional_operand() or parser.integer()
        parser.expect(*["]"] * is_scalable)
        return size, is_scalable

    entries = parser.delimited("[", entry)
    refs = [size for size, _ in entries if not isinstance(size, int)]
    static = [size if isinstance(size, int) else DYNAMIC for size, _ in entries]
    return refs, static, [is_scalable for _, is_scalable in entries]


def _print_scalable(
    printer: Printer, values: Sequence[Value], static: Sequence[int], scalable: Sequence[bool]
) -> str:
    texts = [
        str(e) if isinstance(e, int) else printer.value(e) for e in merge_mixed(values, static)
    ]
    return (
        f"[{', '.join(f'[{t}]' if any(scalable[n : n + 1]) else t for n, t in enumerate(texts))}]"
    )


ScalableList = Directive(_parse_scalable, _print_scalable)
"""`[%n, 4, [8]]`, in which the last is a multiple of `vector.vscale`."""


def _parse_packed(parser: Parser) -> tuple[OperandRef | None, list[OperandRef], list[int]]:
    if not parser.accept("*"):
        return None, *parse_mixed(parser)
    return parser.operands("(")[0], [], []


PackedList = Directive(
    _parse_packed,
    lambda printer, packed, values, static: (
        f"*({printer.value(packed)})" if packed else print_mixed(printer, values, static)
    ),
)
"""`[%n, 4]`, or `*(%sizes)` for one handle that has them all."""


def _parse_signature(parser: Parser) -> tuple[Type, list[Type]]:
    if not parser.peek("("):
        return parser.type(), []
    signature = parser.function_type()
    return signature.inputs[0], list(signature.results)


def _parse_optional_result(parser: Parser) -> tuple[Type, Type | None]:
    given, results = _parse_signature(parser)
    return given, next(iter(results), None)


def _print_signature(printer: Printer, given: Type, results: Sequence[Type]) -> str:
    return printer.function_type([given], results) if results else printer.type(given)


Signature = Directive(_parse_signature, _print_signature)
"""`(type) -> results`, or the type alone where there is no result."""
OptionalResult = Directive(
    _parse_optional_result,
    lambda printer, given, result: _print_signature(printer, given, [result] if result else []),
)


def shared_result_type(count: int) -> Directive:
    """`(type) -> result`, where so many results have the one type."""

    def parse(parser: Parser) -> tuple[Type, ...]:
        given, results = _parse_signature(parser)
        return given, *results[:1] * count

    return Directive(
        parse, lambda printer, given, *types: _print_signature(printer, given, types[:1])
    )
