"""The ops of the cf dialect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pymlir.ir import (
    Attribute,
    Block,
    DenseElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    Value,
    VectorType,
    i1,
)
from pymlir.ir.integers import decimal_text, unsigned
from pymlir.ods import (
    AnyInteger,
    AttrKind,
    BranchOp,
    DenseI32ArrayAttr,
    Dialect,
    Op,
    Pure,
    StrAttr,
    Writes,
    attr,
    operand,
    operand_groups,
    successor,
    variadic,
    variadic_successor,
)
from pymlir.syntax import Parser, Printer

dialect = Dialect("cf", "Branches between blocks.", is_lane_wise=True)

Edge = tuple[Block, Sequence[Value]]
"""A block to branch to, and the values for its arguments."""

_IntegerElements = AttrKind(
    "integer elements attribute",
    lambda each: (
        isinstance(each, DenseElementsAttr)
        and isinstance(each.type.element, IntegerType | IndexType)
    ),
)


class Assert(Op, name="cf.assert"):
    """Stops the program with a message, unless the condition holds."""

    traits = [Writes()]
    format = "$condition `,` $msg attr-dict"

    condition: Value = operand(i1)
    msg: str = attr(StrAttr)


class Br(Op, BranchOp, name="cf.br"):
    """Goes to a block: `Br(block, values)`."""

    traits = [Pure]
    format = "$dest (`(` $dest_operands^ `:` type($dest_operands) `)`)? attr-dict"

    dest: Block = successor()
    dest_operands: Sequence[Value] = variadic(default=())

    def successor_operands(self, number: int) -> Sequence[Value]:
        return self._operands

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        self.operands = values

    def successor_for(self, operands: Sequence[Attribute | None]) -> Block | None:
        return self.dest


class CondBr(Op, BranchOp, name="cf.cond_br"):
    """Goes to one of two blocks: `CondBr(condition, block, values, other_block, other_values)`."""

    traits = [Pure]
    format = """
        $condition (`weights` `(` $branch_weights^ `)`)? `,`
        $true_dest (`(` $true_operands^ `:` type($true_operands) `)`)? `,`
        $false_dest (`(` $false_operands^ `:` type($false_operands) `)`)? attr-dict
    """

    condition: Value = operand(i1)
    true_dest: Block = successor()
    true_operands: Sequence[Value] = variadic()
    false_dest: Block = successor()
    false_operands: Sequence[Value] = variadic()
    branch_weights: Sequence[int] | None = attr(DenseI32ArrayAttr, default=None)

    def verify_types(self) -> None:
        weights = self.branch_weights
        if weights and len(weights) != 2:
            raise self.error(f"expects 2 branch weights, one a successor, not {len(weights)}")
        if weights and not any(weights):
            raise self.error("branch weights cannot all be zero")

    def successor_operands(self, number: int) -> Sequence[Value]:
        sizes: Any = self._attributes["operandSegmentSizes"]
        middle = 1 + sizes.values[1]
        return self._operands[middle:] if number else self._operands[1:middle]

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        setattr(self, "false_operands" if number else "true_operands", values)

    def successor_for(self, operands: Sequence[Attribute | None]) -> Block | None:
        condition = operands[0]
        return self.successors[1 - condition.value] if isinstance(condition, IntegerAttr) else None


def _parse_edge(parser: Parser) -> Edge:
    block, values = parser.successor(), []
    if parser.accept("("):
        values = parser.typed_operands()
        parser.expect(")")
    return block, values


class Switch(Op, BranchOp, name="cf.switch"):
    """Goes to the block of the case that equals an integer, or else to the default one.

    `Switch.of(flag, (block, values), [(3, (block, values))])` builds one.
    """

    traits = [Pure]

    flag: Value = operand(AnyInteger)
    default_dest: Block = successor()
    default_operands: Sequence[Value] = variadic(default=())
    case_values: DenseElementsAttr | None = attr(_IntegerElements, default=None)
    case_dests: Sequence[Block] = variadic_successor(default=())
    case_operands: Sequence[Sequence[Value]] = operand_groups(
        sizes="case_operand_segments", default=()
    )

    @classmethod
    def of(
        cls,
        flag: Value,
        default: Edge,
        cases: Sequence[tuple[int, Edge]],
        attributes: Mapping[str, Attribute] = {},
    ) -> Self:
        numbers = None
        if cases:
            shape = VectorType((len(cases),), flag.type)
            numbers = DenseElementsAttr.of(shape, [number for number, _ in cases])
        blocks, values = [edge[0] for _, edge in cases], [edge[1] for _, edge in cases]
        return cls(flag, *default, numbers, blocks, values, attributes=attributes)

    @property
    def default(self) -> Edge:
        return self.default_dest, self.default_operands

    @property
    def cases(self) -> list[tuple[int, Edge]]:
        numbers: Any = self.case_values.elements() if self.case_values else ()
        edges = zip(self.case_dests, self.case_operands, strict=True)
        return [(number.value, edge) for number, edge in zip(numbers, edges, strict=True)]

    def edge_for(self, number: int) -> Edge:
        """Where the op goes when the flag is `number`."""
        return next((edge for case, edge in self.cases if case == number), self.default)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag = parser.resolve(parser.operand(), parser.colon_type())
        if not isinstance(flag.type, IntegerType):
            raise parser.error(f"the flag must be an integer, not '{flag.type}'")
        parser.expect(",", "[", "default", ":")
        default, cases = _parse_edge(parser), []
        while parser.accept(","):
            number = parser.require(parser.optional_integer(), "an integer")
            parser.expect(":")
            cases.append((number, _parse_edge(parser)))
        parser.expect("]")
        return cls.of(flag, default, cases, parser.attr_dict())

    def print(self, printer: Printer) -> str:
        width: int = self.flag.type.width  # type: ignore[attr-defined]
        rows = [("default", self.default)]
        rows += [(decimal_text(unsigned(number, width)), edge) for number, edge in self.cases]
        table = ",".join(
            f"{printer.newline}  {label}: {printer.successor(block)}"
            + (f"({printer.typed_values(values)})" if values else "")
            for label, (block, values) in rows
        )
        end = printer.newline if len(rows) > 1 else ""
        attributes = printer.attr_dict(self.attributes, self.inherent_names)
        return f" {printer.typed_values([self.flag])}, [{table}{end}]{attributes}"

    def verify_types(self) -> None:
        numbers = self.case_values
        if numbers is not None and numbers.type.element is not self.flag.type:
            raise self.error(f"'flag' type ({self.flag.type}) should match the case values' type")
        if len(self.case_operands) != (numbers.type.num_elements if numbers else 0):
            raise self.error("the number of case values should match that of the destinations")
        if len(self.case_operands) != len(self.case_dests):
            raise self.error("needs a list of operands for each case destination")

    def successor_operands(self, number: int) -> Sequence[Value]:
        if len(self._operands) == 1:
            return ()
        return self.case_operands[number - 1] if number else self.default_operands

    def set_successor_operands(self, number: int, values: Sequence[Value]) -> None:
        groups = [self.default_operands, *self.case_operands]
        groups[number] = values
        self.default_operands, self.case_operands = groups[0], groups[1:]

    def successor_for(self, operands: Sequence[Attribute | None]) -> Block | None:
        if isinstance(operands[0], IntegerAttr):
            return self.edge_for(operands[0].value)[0]
        return None if self.case_dests else self.default_dest
