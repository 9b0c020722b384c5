"""Calls of functions, intrinsics and inline assembly, and the landing of exceptions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from pymlir.dialects.llvm import enums
from pymlir.dialects.llvm.attributes import MemoryEffectsAttr
from pymlir.dialects.llvm.base import Dictionaries, other_attributes
from pymlir.dialects.llvm.control_flow import Weighted, edge_text, parse_edge
from pymlir.dialects.llvm.functions import Func, parse_keyword, words
from pymlir.dialects.llvm.globals import Alias, IFunc
from pymlir.dialects.llvm.metadata import Access
from pymlir.dialects.llvm.types import AnyLLVM, ArrayType, FuncType, PointerType, void
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    Block,
    DictionaryAttr,
    SymbolRefAttr,
    Symbols,
    Type,
    Value,
)
from pymlir.ir.strings import quote, symbol
from pymlir.ods import (
    AttrSizedOperandSegments,
    BranchOp,
    CallOp,
    Effect,
    FlatSymbolRefAttr,
    Op,
    OpValue,
    StrArrayAttr,
    StrAttr,
    attr,
    flag,
    operand_groups,
    optional_result,
    result,
    successor,
    type_attr,
    variadic,
)
from pymlir.ods.functions import attribute_lists
from pymlir.ods.interfaces import LaneVariance, Variance
from pymlir.syntax import OperandRef, Parser, Printer

_SHOWN = (
    "callee intrin var_callee_type CConv TailCallKind operandSegmentSizes op_bundle_sizes "
    "op_bundle_tags arg_attrs res_attrs"
).split()


class Bundles(NamedTuple):
    """Operand bundles, as read."""

    operands: list[list[Value]]
    tags: list[str] | None


def parse_bundles(parser: Parser) -> Bundles:
    """`["tag"(%a : type), ...]`, or nothing."""

    def bundle() -> tuple[str, list[Value]]:
        tag = parser.string()
        parser.expect("(")
        values = parser.typed_operands()
        parser.expect(")")
        return tag, values

    found = parser.delimited("[", bundle) if parser.peek("[") else []
    return Bundles([values for _, values in found], [tag for tag, _ in found] or None)


def bundles_text(printer: Printer, op: Any) -> str:
    pairs = zip(op.op_bundle_tags or (), op.op_bundle_operands, strict=True)
    texts = [f"{quote(tag)}({printer.typed_values(values)})" for tag, values in pairs]
    return f" [{', '.join(texts)}]" if texts else ""


def verify_bundles(op: Any) -> None:
    if len(op.op_bundle_tags or ()) != len(op.op_bundle_operands):
        raise op.error(f"expected {len(op.op_bundle_operands)} operand bundle tags")


def _parse_tail(
    parser: Parser, pointer: OperandRef | None, refs: list[OperandRef]
) -> tuple[list[Value], dict[str, Any]]:
    """All from the bundles on: the operands, and the constructor's keywords."""

    def typed() -> tuple[Type, Mapping[str, Attribute]]:
        return parser.type(), parser.attr_dict()

    bundles, attributes = parse_bundles(parser), parser.attr_dict()
    parser.expect(":")
    values = []
    if pointer is not None:
        values.append(parser.resolve(pointer, parser.type()))
        parser.expect(",")
    start, inputs = parser.position, parser.delimited("(", typed)
    outputs = []
    if parser.accept("->"):
        outputs = parser.delimited("(", typed) if parser.peek("(") else [(parser.type(), {})]
    if len(outputs) > 1 or any(type is void for type, _ in outputs):
        raise parser.error(
            "expected a function type with no result, or one that is not void", start
        )
    attributes |= attribute_lists([each for _, each in inputs], [each for _, each in outputs])
    return values + parser.resolve_all(refs, [type for type, _ in inputs]), {
        "op_bundle_operands": bundles.operands,
        "op_bundle_tags": bundles.tags,
        "attributes": attributes,
        "result_types": [type for type, _ in outputs],
    }


def _parse_callee(parser: Parser) -> tuple[str | None, OperandRef | None, list[OperandRef]]:
    pointer = parser.optional_operand()
    return None if pointer else parser.symbol_name(), pointer, parser.operands("(")


def _parse_variadic_type(parser: Parser) -> FuncType | None:
    if not parser.accept("vararg"):
        return None
    parser.expect("(")
    type = parser.type_of(FuncType)
    parser.expect(")")
    return type


class _Calling(Op):
    traits = [AttrSizedOperandSegments]

    op_bundle_tags: Sequence[str] | None = attr(StrArrayAttr, default=None, kw_only=True)
    arg_attrs: Sequence[DictionaryAttr] | None = attr(Dictionaries, default=None, kw_only=True)
    res_attrs: Sequence[DictionaryAttr] | None = attr(Dictionaries, default=None, kw_only=True)
    res = optional_result(AnyLLVM)

    def _tail_text(self, printer: Printer, arguments: Sequence[Value], pointer: str = "") -> str:
        def typed(values: Sequence[Value], dictionaries: Sequence[DictionaryAttr] | None) -> str:
            texts = [printer.type(value.type) for value in values]
            for number, each in enumerate((dictionaries or ())[: len(texts)]):
                texts[number] += printer.attr_dict(each.mapping)
            return ", ".join(texts)

        text = bundles_text(printer, self) + other_attributes(printer, self, _SHOWN)
        inputs, output = typed(arguments, self.arg_attrs), typed(self.results, self.res_attrs)
        is_bare = self.results and not any(each.entries for each in self.res_attrs or ())
        return f"{text} : {pointer}({inputs}) -> {output if is_bare else f'({output})'}"

    def verify_types(self) -> None:
        verify_bundles(self)


class FunctionCall(_Calling, CallOp):
    """Calls `callee` or, where that is None, the pointer that is the first operand."""

    callee: str | None = attr(FlatSymbolRefAttr, default=None)
    callee_operands: Sequence[Value] = variadic(AnyLLVM, default=())
    var_callee_type: FuncType | None = attr(type_attr(FuncType), default=None, kw_only=True)
    cconv: str = attr(enums.CallingConvention, default="ccc", name="CConv", kw_only=True)

    @property
    def call_target(self) -> SymbolRefAttr | Value:
        return self.callee_operands[0] if self.callee is None else SymbolRefAttr(self.callee)

    @property
    def call_arguments(self) -> Sequence[Value]:
        return self.callee_operands[self.callee is None :]

    def _text(self, printer: Printer, marker: str = "", edges: str = "") -> str:
        target, arguments = self.call_target, self.call_arguments
        is_indirect = isinstance(target, Value)
        name = printer.value(target) if isinstance(target, Value) else symbol(target.root)
        text = words(self.cconv if self.cconv != "ccc" else "", marker, name)
        text += f"({printer.values(arguments)}){edges}"
        if self.var_callee_type:
            text += f" vararg({printer.type(self.var_callee_type)})"
        pointer = f"{printer.type(self.operands[0].type)}, " if is_indirect else ""
        return text + self._tail_text(printer, arguments, pointer)

    def verify_types(self) -> None:
        super().verify_types()
        if self.callee is None and not any(
            isinstance(each.type, PointerType) for each in self.callee_operands[:1]
        ):
            raise self.error("must have a `callee`, or a pointer as its first operand")
        if self.var_callee_type is not None:
            if not self.var_callee_type.is_variadic:
                raise self.error("expected var_callee_type to be a variadic function type")
            self._verify_signature(self.var_callee_type)

    def _verify_signature(self, wanted: FuncType) -> None:
        given = tuple([each.type for each in self.call_arguments])
        fixed = given[: len(wanted.inputs)] if wanted.is_variadic else given
        if (fixed, self.result_types) != (wanted.inputs, wanted.results):
            raise self.error(f"does not match the callee's type, which is '{wanted}'")


class Call(FunctionCall, Access, name="llvm.call"):
    """Calls a function. Built as `Call(name, arguments, result_types=[...])`."""

    branch_name = "llvm.br"

    op_bundle_operands: Sequence[Sequence[Value]] = operand_groups(
        AnyLLVM, sizes="op_bundle_sizes", default=(), kw_only=True
    )
    fastmath: Iterable[str] = attr(enums.FastMath, default="none", name="fastmathFlags")
    tail_call: str = attr(enums.TailCall, default="none", name="TailCallKind")
    memory_effects: Attribute | None = attr(MemoryEffectsAttr, default=None)
    convergent: bool = flag(default=False)
    no_unwind: bool = flag(default=False)
    will_return: bool = flag(default=False)
    no_inline: bool = flag(default=False)
    always_inline: bool = flag(default=False)
    inline_hint: bool = flag(default=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        cconv = parse_keyword(parser, enums.CallingConvention, "ccc")
        tail_call = parse_keyword(parser, enums.TailCall, "none")
        (name, pointer, refs), type = _parse_callee(parser), _parse_variadic_type(parser)
        values, rest = _parse_tail(parser, pointer, refs)
        return cls(name, values, var_callee_type=type, cconv=cconv, tail_call=tail_call, **rest)

    def print(self, printer: Printer) -> str:
        return self._text(printer, self.tail_call if self.tail_call != "none" else "")

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        if self.callee is None:
            return
        match symbols.lookup(self, self.callee):
            case Func(function_type=type) | IFunc(i_func_type=type) | Alias(alias_type=type) if (
                isinstance(type, FuncType)
            ):
                if type.is_variadic and self.var_callee_type is None:
                    raise self.error("missing var_callee_type attribute for vararg call")
                self._verify_signature(type)
            case _:
                raise self.error(f"'{self.callee}' does not reference an LLVM function")


class Invoke(FunctionCall, Weighted, BranchOp, name="llvm.invoke"):
    """Calls a function, and goes to `unwind_dest` if it throws."""

    normal_dest: Block = successor()  # type: ignore[misc]
    unwind_dest: Block = successor()  # type: ignore[misc]
    normal_operands: Sequence[Value] = variadic(AnyLLVM, default=())
    unwind_operands: Sequence[Value] = variadic(AnyLLVM, default=())
    op_bundle_operands: Sequence[Sequence[Value]] = operand_groups(
        AnyLLVM, sizes="op_bundle_sizes", default=(), kw_only=True
    )

    def successor_operands(self, number: int) -> Sequence[Value]:
        return self.unwind_operands if number else self.normal_operands

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        setattr(self, "unwind_operands" if number else "normal_operands", values)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        cconv = parse_keyword(parser, enums.CallingConvention, "ccc")
        name, pointer, refs = _parse_callee(parser)
        parser.expect("to")
        normal = parse_edge(parser)
        parser.expect("unwind")
        unwind, type = parse_edge(parser), _parse_variadic_type(parser)
        values, rest = _parse_tail(parser, pointer, refs)
        edges = normal[0], unwind[0], normal[1], unwind[1]
        return cls(name, values, *edges, var_callee_type=type, cconv=cconv, **rest)

    def print(self, printer: Printer) -> str:
        normal = edge_text(printer, self.normal_dest, self.normal_operands)
        unwind = edge_text(printer, self.unwind_dest, self.unwind_operands)
        return self._text(printer, edges=f" to {normal} unwind {unwind}")

    def verify(self) -> None:
        if not isinstance(self.unwind_dest.first_op, LandingPad):
            raise self.error("first operation in unwind destination should be a llvm.landingpad")


class CallIntrinsic(_Calling, LaneVariance, name="llvm.call_intrinsic"):
    """Calls an intrinsic by name, without the suffixes for its overloaded types."""

    intrin: str = attr(StrAttr)
    args: Sequence[Value] = variadic(AnyLLVM, default=())
    op_bundle_operands: Sequence[Sequence[Value]] = operand_groups(
        AnyLLVM, sizes="op_bundle_sizes", default=(), kw_only=True
    )
    fastmath: Iterable[str] = attr(enums.FastMath, default="none", name="fastmathFlags")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.string()
        values, rest = _parse_tail(parser, None, parser.operands("("))
        return cls(name, values, **rest)

    def print(self, printer: Printer) -> str:
        head = f" {quote(self.intrin)}({printer.values(self.args)})"
        return head + self._tail_text(printer, self.args)

    def verify_types(self) -> None:
        super().verify_types()
        if not self.intrin.startswith("llvm."):
            raise self.error("intrinsic name must start with 'llvm.'")

    def lane_variance(self) -> Variance:
        return "lane"


class InlineAsm(Op, LaneVariance, name="llvm.inline_asm"):
    """Assembly text, with LLVM's constraint string for its operands and result."""

    format = """
        (`has_side_effects` $has_side_effects^)? (`is_align_stack` $is_align_stack^)?
        (`tail_call_kind` `=` $tail_call_kind^)? (`asm_dialect` `=` $asm_dialect^)?
        (`operand_attrs` `=` $operand_attrs^)? attr-dict $asm_string `,` $constraints
        operands `:` functional-type(operands, results)
    """

    args: Sequence[Value] = variadic(AnyLLVM)
    asm_string: str = attr(StrAttr)
    constraints: str = attr(StrAttr)
    has_side_effects: bool = flag(default=False)
    is_align_stack: bool = flag(default=False)
    tail_call_kind: str = attr(enums.TailCall, default="none")
    asm_dialect: str | None = attr(enums.AsmDialect, default=None)
    operand_attrs: ArrayAttr | None = attr(ArrayAttr, default=None)
    res = optional_result(AnyLLVM)

    def effects(self) -> list[Effect]:
        return [Effect("write"), Effect("read")] if self.has_side_effects else []

    def verify_types(self) -> None:
        if self.tail_call_kind == "musttail":
            raise self.error("tail call kind 'musttail' is not supported by this operation")

    def lane_variance(self) -> Variance:
        return "lane"


class LandingPad(OpValue, name="llvm.landingpad"):
    """Where an exception arrives. A clause that is an array filters; any other catches."""

    clauses: Sequence[Value] = variadic(AnyLLVM, default=())
    cleanup: bool = flag(default=False)
    res = result(AnyLLVM)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        cleanup, clauses = parser.accept("cleanup"), []
        while parser.accept("("):
            parser.keyword(("filter", "catch"))
            clauses.append(parser.resolve(parser.operand(), parser.colon_type()))
            parser.expect(")")
        attributes = parser.attr_dict()
        return cls(clauses, cleanup, attributes=attributes, type=parser.colon_type())

    def print(self, printer: Printer) -> str:
        clauses = [
            f"({'filter' if isinstance(each.type, ArrayType) else 'catch'} "
            f"{printer.typed_values([each])})"
            for each in self.clauses
        ]
        attributes = printer.attr_dict(self.attributes, ["cleanup"])
        return (
            f"{words('cleanup' * self.cleanup, *clauses)} {attributes}: {printer.type(self.type)}"
        )

    def verify(self) -> None:
        function = self.enclosing(Func)
        if function is not None and function.personality is None:
            raise self.error("needs to be in a function with a personality")
        if not (self.cleanup or self.clauses):
            raise self.error("expects at least one clause or the cleanup attribute")
        constants = "llvm.mlir.zero", "llvm.mlir.addressof", "llvm.bitcast"
        for number, each in enumerate(self.clauses):
            if not isinstance(each.type, ArrayType) and not (each.op and each.op.name in constants):
                raise self.error(f"clause #{number} is not a known constant")
