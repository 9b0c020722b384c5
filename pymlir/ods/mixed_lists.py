"""Lists of offsets, sizes or strides in which each entry is an integer or a value."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import DYNAMIC, Operation, Value
from pymlir.ods.directive import Directive
from pymlir.syntax import OperandRef, Parser, Printer


def merge_mixed(values: Sequence[Value], static: Sequence[int]) -> list[int | Value]:
    """`static`, with each `DYNAMIC` replaced by the next of `values`."""
    left = iter(values)
    return [next(left) if entry == DYNAMIC else entry for entry in static]


def split_mixed(entries: Sequence[int | Value]) -> tuple[list[Value], list[int]]:
    """The inverse of `merge_mixed`."""
    values = [entry for entry in entries if isinstance(entry, Value)]
    return values, [DYNAMIC if isinstance(entry, Value) else entry for entry in entries]


def verify_mixed(
    op: Operation,
    what: str,
    values: Sequence[Value],
    static: Sequence[int],
    count: int | None = None,
) -> None:
    """Check that the two halves of a list agree, and that it has `count` entries."""
    if count is not None and len(static) != count:
        raise op.error(f"expected {count} {what} values, got {len(static)}")
    if static.count(DYNAMIC) != len(values):
        raise op.error(f"expected {static.count(DYNAMIC)} dynamic {what} values")


def parse_mixed(parser: Parser, opener: str = "[") -> tuple[list[OperandRef], list[int]]:
    """`[%i, 4]`, as its operands and its static entries."""
    refs: list[OperandRef] = []

    def entry() -> int:
        ref = parser.optional_operand()
        if ref is None:
            return parser.integer()
        refs.append(ref)
        return DYNAMIC

    return refs, parser.delimited(opener, entry)


def print_mixed(printer: Printer, values: Sequence[Value], static: Sequence[int]) -> str:
    entries = merge_mixed(values, static)
    return f"[{', '.join([str(e) if isinstance(e, int) else printer.value(e) for e in entries])}]"


DynamicIndexList = Directive(parse_mixed, print_mixed)
"""`custom<DynamicIndexList>($values, $static)`."""
