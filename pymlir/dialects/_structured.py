"""What the ops with regions in scf and affine share: parts of their syntax, and checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymlir.dialects import arith
from pymlir.dialects._views import Mixed
from pymlir.ir import Attribute, Operation, Region, Type, Value, bit_width, constant_int
from pymlir.ods import ensure_terminator
from pymlir.ods.interfaces import CountedLoop, RegionBranchOp, RegionEdge
from pymlir.syntax import Argument, OperandRef, Parser, Printer


class Branching(RegionBranchOp):
    """An op that runs at most one of its regions, once, and gives what that yields."""

    def regions_for(self, operands: Sequence[Attribute | None]) -> Sequence[Region]:
        """The regions that may run, given what is known of the operands."""
        assert isinstance(self, Operation)
        return self.regions

    def region_edges(
        self, source: Operation, operands: Sequence[Attribute | None]
    ) -> Sequence[RegionEdge]:
        assert isinstance(self, Operation)
        if source is not self:
            return [RegionEdge(None, source.operands, self.results)]
        return [
            RegionEdge(each if each.blocks else None, (), ()) for each in self.regions_for(operands)
        ]


class Carrying(RegionBranchOp, CountedLoop):
    """A loop whose body takes a counter and the carried values, which start as `inits`."""

    if TYPE_CHECKING:
        inits: Sequence[Value]
        body: Region

    @property
    def induction_variable(self) -> Value:
        return self.body.arguments[0]

    @property
    def trip_count(self) -> int | None:
        """How often the body runs, if that can be told."""
        ((_, lower, upper, step, is_unsigned),) = self.counters()
        is_known = lower is not None and upper is not None
        return trip_count(lower, upper, step, is_unsigned) if is_known else None  # type: ignore[arg-type]

    @property
    def carried(self) -> Sequence[Value]:
        """The body's arguments for the values that pass from one iteration to the next."""
        return self.body.arguments[1:]

    @property
    def yielded(self) -> Sequence[Value]:
        return self.body.entry.terminator.operands

    def region_edges(
        self, source: Operation, operands: Sequence[Attribute | None]
    ) -> Sequence[RegionEdge]:
        assert isinstance(self, Operation)
        passed = self.inits if source is self else source.operands
        return [RegionEdge(self.body, passed, self.carried), RegionEdge(None, passed, self.results)]


def _bound(entry: Mixed, unsigned: bool) -> int | None:
    """A constant bound or step, as the loop's comparison reads it."""
    if isinstance(entry, int):
        return entry
    if (known := constant_int(entry)) is None:
        return None
    modulus = 1 << bit_width(entry.type)
    return known % modulus if unsigned else (known + modulus // 2) % modulus - modulus // 2


def trip_count(lower: Mixed, upper: Mixed, step: Mixed, unsigned: bool = False) -> int | None:
    """How many iterations a loop has, if that can be told."""
    first, last, by = (_bound(each, unsigned) for each in (lower, upper, step))
    span = 0 if lower is upper else None if first is None or last is None else last - first
    if span is None and isinstance(upper, arith.AddI) and upper.lhs is lower:
        if ("nuw" if unsigned else "nsw") in upper.overflow:
            span = _bound(upper.rhs, unsigned)
    if span is not None and span <= 0:
        return 0
    # A step that is not positive is undefined, and upstream drops such a loop.
    if by == 0 or (span is not None and by is not None and by < 0):
        return 0
    return None if span is None or by is None else -(-span // by)


def inline_body(region: Region, op: Operation, arguments: Sequence[Value] = ()) -> Sequence[Value]:
    """Move the ops of a region with one block before `op`. Gives what its terminator took."""
    last = region.entry.terminator
    region.entry.inline_before(op, arguments)
    values = last.operands
    last.erase()
    return values


def check_types(
    op: Operation, what: str, found: Sequence[Value], against: str, wanted: Sequence[Value]
) -> None:
    """Refuse `found` unless its values have the types of `wanted`, one for one."""
    ours, theirs = ([each.type for each in values] for values in (found, wanted))
    if ours != theirs:
        given, needed = (", ".join(map(str, types)) for types in (ours, theirs))
        raise op.error(f"has {what} of types ({given}), but {against} of types ({needed})")


def parse_carried(parser: Parser, keyword: str) -> tuple[list[Argument], list[Value], list[Type]]:
    """`keyword(%argument = %init, ...) -> (types)` or nothing, as arguments, values and types."""
    if not parser.accept(keyword):
        return [], [], []
    start, pairs = parser.position, parser.assignments()
    if not parser.peek("->"):
        raise parser.expected("'->'")
    types = parser.optional_arrow_types()
    return *bind_assignments(parser, pairs, types, start), types


def bind_assignments(
    parser: Parser, pairs: Sequence[tuple[OperandRef, OperandRef]], types: Sequence[Type], at: int
) -> tuple[list[Argument], list[Value]]:
    """The two sides of `(%argument = %init, ...)`, once their types are known."""
    if len(pairs) != len(types):
        raise parser.error(f"{len(pairs)} loop-carried values, but {len(types)} types", at)
    arguments = [Argument(name, type) for (name, _), type in zip(pairs, types, strict=True)]
    return arguments, parser.resolve_all([init for _, init in pairs], types)


def print_carried(
    printer: Printer, keyword: str, arguments: Sequence[Value], inits: Sequence[Value]
) -> str:
    if not inits:
        return ""
    return f" {keyword}{printer.assignments(arguments, inits)} -> ({printer.types_of(inits)})"


def parse_branches(parser: Parser, terminator: str) -> tuple[Region, Region]:
    """`{ ... } else { ... }`, where the second part is optional."""
    first = ensure_terminator(parser.region(), terminator)
    if not parser.accept("else"):
        return first, Region()
    return first, ensure_terminator(parser.region(), terminator)


def print_branches(printer: Printer, op: Operation) -> str:
    regions = [region for region in op.regions if region.blocks]
    texts = [printer.region(each, arguments=False, terminator=bool(op.results)) for each in regions]
    return " " + " else ".join(texts)
