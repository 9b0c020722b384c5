"""The sdy dialect: how tensors are spread over a mesh of devices. Only one device can run it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, Self

from pymlir.ir import Value
from pymlir.ir.strings import quote
from pymlir.ods import (
    AttrDef,
    Dialect,
    Directive,
    I64Attr,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    SameOperandsAndResultType,
    StrAttr,
    Symbol,
    SymbolNameAttr,
    attr,
    declare_op,
    operand,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.syntax import AttributeParser, AttributePrinter, Parser, Printer

dialect = Dialect("sdy", "How tensors are spread over a mesh of devices.", is_lane_wise=True)


class MeshShape(AttrDef, name="sdy.mesh"):
    """`<["x"=2, "y"=4]>`: the named axes of a mesh, and perhaps the order of its devices."""

    axes: tuple[tuple[str, int], ...]
    device_ids: tuple[int, ...] = ()

    @property
    def device_count(self) -> int:
        return prod(size for _, size in self.axes)

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        def axis() -> tuple[str, int]:
            name = parser.string()
            parser.expect("=")
            return name, parser.integer()

        parser.expect("<")
        axes, devices = parser.delimited("[", axis), []
        if parser.accept(","):
            parser.expect("device_ids", "=")
            devices = parser.delimited("[", parser.integer)
        parser.expect(">")
        return cls(tuple(axes), tuple(devices))

    def print(self, printer: AttributePrinter) -> str:
        devices = f", device_ids={list(self.device_ids)}" if self.device_ids else ""
        return f"<[{', '.join(f'{quote(name)}={size}' for name, size in self.axes)}]{devices}>"


class _Verbatim(AttrDef):
    """An attribute that means nothing on one device, and so is kept as text."""

    body: str

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        if not parser.peek("<"):
            raise parser.expected("'<'")
        return cls(parser.opaque_body())

    def print(self, printer: AttributePrinter) -> str:
        return self.body


class Sharding(_Verbatim, name="sdy.sharding"):
    """The axes along which each dimension of a tensor is split."""


class Shardings(_Verbatim, name="sdy.sharding_per_value"):
    """A sharding for each of several tensors."""


class ShardingRule(_Verbatim, name="sdy.op_sharding_rule"):
    """How shardings pass through an op."""


class ManualAxes(AttrDef, name="sdy.manual_axes"):
    """The axes along which a region sees its own part of each tensor."""

    axes: tuple[str, ...]

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        return cls(tuple(parser.delimited("{", parser.string)))

    def print(self, printer: AttributePrinter) -> str:
        return f"{{{', '.join(map(quote, self.axes))}}}"


class Mesh(Op, name="sdy.mesh"):
    """Names a mesh of devices."""

    traits = [Symbol]
    format = "$sym_name `=` $mesh attr-dict"

    sym_name: str = attr(SymbolNameAttr)
    mesh: MeshShape = attr(MeshShape)


class Annotation(OpValue):
    """An op that gives its input a sharding."""

    traits = [Pure, SameOperandsAndResultType]
    format = "$input $sharding attr-dict `:` type($output)"

    input: Value = operand()
    sharding: Sharding = attr(Sharding)
    output = result()


declare_op(Annotation, "sdy.sharding_constraint", "Asks that a tensor have a sharding.")
declare_op(Annotation, "sdy.reshard", "Moves a tensor to another sharding.")


class ShardingGroup(Op, name="sdy.sharding_group"):
    """Asks that the tensors of one group have one sharding."""

    format = "$input `group_id` `` `=` `` $group_id attr-dict `:` type($input)"

    input: Value = operand()
    group_id: int = attr(I64Attr)


class Return(Op, name="sdy.return"):
    """Ends a region, with its results."""

    traits = [Pure, ReturnLike]
    format = "attr-dict $values (`:` type($values)^)?"

    values: Sequence[Value] = variadic(default=())


def _parse_shardings(parser: Parser) -> Shardings:
    return Shardings(f"<[{', '.join(parser.delimited('[', lambda: Sharding.parse(parser).body))}]>")


def _parse_body(parser: Parser) -> Any:
    return parser.region(parser.delimited("(", parser.argument))


def _print_body(printer: Printer, body: Any) -> str:
    arguments = ", ".join(map(printer.argument, body.arguments))
    return f"({arguments}) {printer.region(body, arguments=False)}"


ShardingList = Directive(_parse_shardings, lambda printer, shardings: shardings.body[1:-1])
Body = Directive(_parse_body, _print_body)


class Computation(Op):
    """An op that runs its region once, on its operands."""

    traits = [RecursiveEffects]

    inputs: Sequence[Value] = variadic()
    outputs = variadic_result()
    body = region(blocks=1)

    def verify(self) -> None:
        end = self.body.entry.last_op
        if not isinstance(end, Return) or len(end.values) != len(self.results):
            raise self.error("requires its region to return each result with 'sdy.return'")
        if len(self.body.arguments) != len(self.inputs):
            raise self.error("requires a region argument for each operand")


class ManualComputation(Computation, name="sdy.manual_computation"):
    """Runs its region on each device, with that device's part of each tensor."""

    format = """
        `(` $inputs `)` `in_shardings` `` `=` `` custom<ShardingList>($in_shardings)
        `out_shardings` `` `=` `` custom<ShardingList>($out_shardings)
        `manual_axes` `` `=` `` $manual_axes custom<Body>($body)
        attr-dict `:` functional-type($inputs, results)
    """

    in_shardings: Shardings = attr(Shardings)
    out_shardings: Shardings = attr(Shardings)
    manual_axes: ManualAxes = attr(ManualAxes)


class NamedComputation(Computation, name="sdy.named_computation"):
    """Gives some ops a name."""

    format = """
        `<` $op_name `>` `` `(` $inputs `)`
        (`in_shardings` `` `=` `` custom<ShardingList>($in_shardings)^)?
        (`out_shardings` `` `=` `` custom<ShardingList>($out_shardings)^)? custom<Body>($body)
        attr-dict `:` functional-type($inputs, results)
    """

    op_name: str = attr(StrAttr, name="name")
    in_shardings: Shardings | None = attr(Shardings, default=None)
    out_shardings: Shardings | None = attr(Shardings, default=None)
