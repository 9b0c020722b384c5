"""Terminators that stay within a function, or leave it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir.dialects.llvm.metadata import LoopAnnotationAttr
from pymlir.dialects.llvm.types import AnyLLVM, Pointer, PointerType
from pymlir.ir import Attribute, Block, DenseElementsAttr, IntegerType, Value, VectorType, i1
from pymlir.ir.integers import signed
from pymlir.ods import (
    BranchOp,
    DenseI32ArrayAttr,
    FunctionOp,
    Op,
    Pure,
    ReturnLike,
    SignlessInteger,
    Terminator,
    attr,
    operand,
    operand_groups,
    optional,
    successor,
    variadic,
    variadic_successor,
)
from pymlir.syntax import Parser, Printer


def parse_edge(parser: Parser) -> tuple[Block, list[Value]]:
    """`^block`, or `^block(%a : type)`."""
    block, values = parser.successor(), []
    if parser.accept("("):
        values = parser.typed_operands()
        parser.expect(")")
    return block, values


def edge_text(printer: Printer, block: Block, values: Sequence[Value]) -> str:
    return printer.successor(block) + (f"({printer.typed_values(values)})" if values else "")


class Weighted(Op):
    """A terminator that may say how often each edge is taken."""

    branch_weights: Sequence[int] | None = attr(DenseI32ArrayAttr, default=None, kw_only=True)

    def verify(self) -> None:
        if self.branch_weights and len(self.branch_weights) != len(self.successors):
            raise self.error("expects number of branch weights to match number of successors")


class Br(Op, BranchOp, name="llvm.br"):
    """Goes to a block."""

    traits = [Pure]
    format = "$dest (`(` $dest_operands^ `:` type($dest_operands) `)`)? attr-dict"

    dest: Block = successor()
    dest_operands: Sequence[Value] = variadic(AnyLLVM, default=())
    loop_annotation: Attribute | None = attr(LoopAnnotationAttr, default=None)

    def successor_operands(self, number: int) -> Sequence[Value]:
        return self.dest_operands

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        self.dest_operands = values


class CondBr(Weighted, BranchOp, name="llvm.cond_br"):
    """Goes to one of two blocks."""

    traits = [Pure]
    format = """
        $condition (`weights` `(` $branch_weights^ `)`)? `,`
        $true_dest (`(` $true_operands^ `:` type($true_operands) `)`)? `,`
        $false_dest (`(` $false_operands^ `:` type($false_operands) `)`)? attr-dict
    """

    condition: Value = operand(i1)
    true_dest: Block = successor()
    false_dest: Block = successor()
    true_operands: Sequence[Value] = variadic(AnyLLVM, default=())
    false_operands: Sequence[Value] = variadic(AnyLLVM, default=())
    loop_annotation: Attribute | None = attr(LoopAnnotationAttr, default=None)

    def successor_operands(self, number: int) -> Sequence[Value]:
        return self.false_operands if number else self.true_operands

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        setattr(self, "false_operands" if number else "true_operands", values)


def _replaced(groups: Sequence[Any], position: int, group: Any) -> list[Any]:
    return [*groups[:position], group, *groups[position + 1 :]]


class Switch(Weighted, BranchOp, name="llvm.switch"):
    """Goes to the block of the case that equals `value`, or else to the default."""

    traits = [Pure]

    value: Value = operand(SignlessInteger)
    default_dest: Block = successor()
    default_operands: Sequence[Value] = variadic(default=())
    case_values: DenseElementsAttr | None = attr(DenseElementsAttr, default=None)
    case_dests: Sequence[Block] = variadic_successor(default=())
    case_operands: Sequence[Sequence[Value]] = operand_groups(
        sizes="case_operand_segments", default=()
    )

    @property
    def cases(self) -> list[int]:
        """Each case's value, signed."""
        assert isinstance(self.value.type, IntegerType)
        values = self.case_values.elements() if self.case_values else []
        return [signed(int(each.value), self.value.type.width) for each in values]

    def successor_operands(self, number: int) -> Sequence[Value]:
        return self.case_operands[number - 1] if number else self.default_operands

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        if number:
            self.case_operands = _replaced(self.case_operands, number - 1, values)
        else:
            self.default_operands = values

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def case() -> tuple[int, Block, list[Value]]:
            number = parser.integer()
            parser.expect(":")
            return number, *parse_edge(parser)

        ref = parser.operand()
        parser.expect(":")
        type = parser.type_of(IntegerType)
        parser.expect(",")
        default, cases = parse_edge(parser), parser.delimited("[", case)
        numbers, blocks, operands = zip(*cases, strict=True) if cases else ((), (), ())
        values = DenseElementsAttr.of(VectorType((len(cases),), type), numbers) if cases else None
        value = parser.resolve(ref, type)
        return cls(value, *default, values, blocks, operands, attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        default = edge_text(printer, self.default_dest, self.default_operands)
        cases = [
            f"{printer.newline}  {number}: {edge_text(printer, block, values)}"
            for number, block, values in zip(
                self.cases, self.case_dests, self.case_operands, strict=True
            )
        ]
        shown = "case_values", *self.declaration.size_names
        return (
            f" {printer.typed_values([self.value])}, {default} [{','.join(cases)}"
            f"{printer.newline}]{printer.attr_dict(self.attributes, shown)}"
        )

    def verify_types(self) -> None:
        if self.case_values and self.case_values.type.element is not self.value.type:
            raise self.error("expects case value type to match condition value type")
        if not len(self.cases) == len(self.case_dests) == len(self.case_operands):
            raise self.error("expects number of case values to match number of case destinations")


class IndirectBr(Op, BranchOp, name="llvm.indirectbr"):
    """Goes to the block at an address, which is one of those listed."""

    traits = [Pure]

    addr: Value = operand(Pointer)
    dests: Sequence[Block] = variadic_successor()
    dest_operands: Sequence[Sequence[Value]] = operand_groups(sizes="indbr_operand_segments")

    def successor_operands(self, number: int) -> Sequence[Value]:
        return self.dest_operands[number]

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        self.dest_operands = _replaced(self.dest_operands, number, values)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ref = parser.operand()
        parser.expect(":")
        address = parser.resolve(ref, parser.stripped(PointerType))
        parser.expect(",")
        edges = parser.delimited("[", lambda: parse_edge(parser))
        blocks, operands = [block for block, _ in edges], [values for _, values in edges]
        return cls(address, blocks, operands, attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        edges = [
            printer.newline + edge_text(printer, *edge)
            for edge in zip(self.dests, self.dest_operands, strict=True)
        ]
        return (
            f" {printer.value(self.addr)} : {printer.stripped(self.addr.type)}, [{','.join(edges)}"
            f"{printer.newline * bool(edges)}]"
            + printer.attr_dict(self.attributes, self.declaration.size_names)
        )

    def verify_types(self) -> None:
        if len(self.dests) != len(self.dest_operands):
            raise self.error("expects one operand list for each successor")


class Return(Op, name="llvm.return"):
    """Leaves a function or a global's initializer."""

    traits = [Pure, ReturnLike]
    format = "attr-dict ($arg^ `:` type($arg))?"

    arg: Value | None = optional(AnyLLVM, default=None)

    def verify(self) -> None:
        function = self.parent_op
        if isinstance(function, FunctionOp) and function.name == "llvm.func":
            if self.operand_types != tuple(function.output_types):
                wanted = ", ".join(map(str, function.output_types))
                raise self.error(f"does not match the function's result, which is ({wanted})")


class Resume(Op, name="llvm.resume"):
    """Passes an exception on."""

    traits = [Terminator]
    format = "$value attr-dict `:` type($value)"

    value: Value = operand(AnyLLVM)


class Unreachable(Op, name="llvm.unreachable"):
    """Marks a place that is never reached."""

    traits = [Terminator]
    format = "attr-dict"
