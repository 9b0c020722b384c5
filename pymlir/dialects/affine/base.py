"""The dialect object, its terminator, and the operand lists that follow a map."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith
from pymlir.dialects._structured import check_types
from pymlir.ir import AffineMap, IntegerSet, Operation, Value, index
from pymlir.ods import Dialect, HasParent, Op, Pure, ReturnLike, variadic
from pymlir.syntax import Parser, Printer

dialect = Dialect(
    "affine",
    "Loops, conditions and memory accesses whose indices are affine functions.",
    constant=arith.dialect.constant,
    is_lane_wise=True,
)


class Yield(Op, name="affine.yield"):
    """Ends a region, and hands values to the next iteration or to the op's results."""

    traits = [Pure, ReturnLike, HasParent("affine.for", "affine.if", "affine.parallel")]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())

    def verify(self) -> None:
        assert self.parent_op is not None
        check_types(self, "operands", self.values, "a parent with results", self.parent_op.results)


def parse_inputs(parser: Parser, map: AffineMap | IntegerSet) -> list[Value]:
    """`(%dims)[%symbols]`, as many of each as `map` takes."""
    start, dims = parser.position, parser.operands("(")
    symbols = parser.operands("[") if parser.peek("[") else []
    if (len(dims), len(symbols)) != (map.num_dims, map.num_symbols):
        message = f"expected {map.num_dims} dimension and {map.num_symbols} symbol operands"
        raise parser.error(message, start)
    return parser.resolve_all(dims + symbols, index)


def print_applied(printer: Printer, map: AffineMap | IntegerSet, inputs: Sequence[Value]) -> str:
    """`#map(%dims)[%symbols]`."""
    dims, symbols = inputs[: map.num_dims], inputs[map.num_dims :]
    text = f"{printer.attribute(map)}({printer.values(dims)})"
    return f"{text}[{printer.values(symbols)}]" if symbols else text


def check_input_count(op: Operation, map: AffineMap | IntegerSet, inputs: Sequence[Value]) -> None:
    if len(inputs) != map.num_inputs:
        raise op.error("operand count and affine map dimension and symbol count must match")
