"""Ranks, launches, segments and herds: isolated bodies that run over an iteration space."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pymlir.dialects.air.tokens import (
    AsyncOp,
    UniverseType,
    hidden_attributes,
    parse_dependencies,
    token,
)
from pymlir.ir import Block, Region, Value, constant_int, index
from pymlir.ods import (
    AffineScope,
    AllTypesMatch,
    HasParent,
    ImplicitTerminator,
    IsolatedFromAbove,
    Op,
    OpValue,
    Pure,
    StrAttr,
    Terminator,
    attr,
    ensure_terminator,
    has_bare_terminator,
    memref_of,
    operand,
    optional,
    region,
    result,
    variadic,
)
from pymlir.ods.interfaces import Convergent, CountedLoop, Counter
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import Argument, OperandRef, Parser, Printer


class _End(Op):
    traits = [Pure, Terminator]
    format = "attr-dict"


class RankTerminator(_End, name="air.rank_terminator"):
    """Ends an `air.rank`."""

    traits = [HasParent("air.rank")]


class LaunchTerminator(_End, name="air.launch_terminator"):
    """Ends an `air.launch`."""

    traits = [HasParent("air.launch")]


class SegmentTerminator(_End, name="air.segment_terminator"):
    """Ends an `air.segment`."""

    traits = [HasParent("air.segment")]


class HerdTerminator(_End, name="air.herd_terminator"):
    """Ends an `air.herd`."""

    traits = [HasParent("air.herd")]


class _Placed(AsyncOp):
    # A rank's universe stands between the dependencies and the sizes, so it is declared apart.
    universe: Value | None = optional(UniverseType, default=None, kw_only=True)


class Hierarchy(AsyncOp, CountedLoop, Convergent):
    """A body whose arguments are its coordinates, the `sizes`, then the `arguments`."""

    traits = [IsolatedFromAbove, AffineScope]
    space_opener: ClassVar[str] = ""

    sizes: Sequence[Value] = variadic(index, default=())
    arguments: Sequence[Value] = variadic(default=())
    sym_name: str | None = attr(StrAttr, default=None)
    body = region(blocks=1)

    @classmethod
    def with_body(
        cls,
        sizes: Sequence[Value],
        arguments: Sequence[Value] = (),
        name: str | None = None,
        **others: Any,
    ) -> Self:
        """An op whose body holds just the terminator."""
        block = Block([index] * 2 * len(sizes) + [each.type for each in arguments])
        body = ensure_terminator(Region(block), f"{cls.name}_terminator")
        return cls(sizes, arguments, name, regions=(body,), **others)

    @property
    def ids(self) -> Sequence[Value]:
        """The coordinates, as the body sees them."""
        return self.body.arguments[: len(self.sizes)]

    @property
    def inner_sizes(self) -> Sequence[Value]:
        return self.body.arguments[len(self.sizes) : 2 * len(self.sizes)]

    @property
    def inner_arguments(self) -> Sequence[Value]:
        return self.body.arguments[2 * len(self.sizes) :]

    def counters(self) -> Sequence[Counter]:
        return [Counter(id, 0, size, 1) for id, size in zip(self.ids, self.sizes, strict=True)]

    def pass_in(self, value: Value) -> Value:
        """Make `value` an argument. Gives what the body sees."""
        self.arguments = [*self.arguments, value]
        return self.body.entry.add_argument(value.type, value.site)

    def isolate(self, first: Sequence[Value] = ()) -> None:
        """Pass in what the body uses from outside: `first`, scalars, then buffers.

        Constants are copied instead.
        """
        captured = sorted(self.body.captured_values(), key=lambda each: each.type is not index)
        entry = self.body.entry
        start = entry.first_op
        for value in dict.fromkeys([*first, *captured]):
            if value.op is not None and value.op.is_constant:
                entry.insert(twin := value.op.clone(), start)
                inner = twin.results[0]
            else:
                inner = self.pass_in(value)
            value.replace_all_uses_with(inner, where=self.contains)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.optional_symbol_name()
        type, tokens = (None, []) if parser.accept("sync") else parse_dependencies(parser)
        extra: dict[str, Any] = {}
        if issubclass(cls, Rank) and parser.accept("universe"):
            parser.expect("(")
            extra["universe"] = parser.resolve(parser.operand(), UniverseType())
            parser.expect(")")
        ids, sizes = cls._parse_space(parser)
        passed = parser.assignments() if parser.accept("args") else []
        if passed:
            parser.expect(":")
        arguments = parser.resolve_all([ref for _, ref in passed], parser.types() if passed else [])
        inner = [Argument(ref, index) for ref in [*ids, *[ref for ref, _ in sizes]]]
        inner += [Argument(ref, v.type) for (ref, _), v in zip(passed, arguments, strict=True)]
        size_values = parser.resolve_all([ref for _, ref in sizes], index)
        attributes = parser.attr_dict_with_keyword()
        body = parser.optional_region(inner) or Region(Block([each.type for each in inner]))
        return cls(
            size_values,
            arguments,
            name,
            dependencies=parser.resolve_all(tokens, token),
            result_types=[type] if type else [],
            attributes=attributes,
            regions=(ensure_terminator(body, f"{cls.name}_terminator"),),
            **extra,
        )

    @classmethod
    def _parse_space(
        cls, parser: Parser
    ) -> tuple[list[OperandRef], list[tuple[OperandRef, OperandRef]]]:
        opener, start = cls.space_opener.strip(), parser.position
        if not (parser.accept(opener) if opener else parser.peek("(")):
            return [], []
        ids = parser.operands("(")
        parser.expect("in")
        sizes = parser.assignments()
        if len(ids) != len(sizes):
            raise parser.error(f"{len(ids)} coordinates, but {len(sizes)} sizes", start)
        return ids, sizes

    def print(self, printer: Printer) -> str:
        def bound(inner: Sequence[Value], outer: Sequence[Value]) -> str:
            pairs = zip(inner, outer, strict=True)
            return ", ".join([f"{printer.value(a)}={printer.value(b)}" for a, b in pairs])

        text = self.print_head(printer)
        if isinstance(self, Rank) and self.universe is not None:
            text += f" universe({printer.value(self.universe)})"
        if self.sizes or not isinstance(self, Segment):
            text += f" {self.space_opener}({printer.values(self.ids)})"
            text += f" in ({bound(self.inner_sizes, self.sizes)})"
        if self.arguments:
            text += f" args({bound(self.inner_arguments, self.arguments)})"
            text += f" : {printer.types_of(self.arguments)}"
        text += printer.attr_dict_with_keyword(self.attributes, hidden_attributes(self))
        shows_end = not has_bare_terminator(self.body)
        return f"{text} {printer.region(self.body, arguments=False, terminator=shows_end)}"

    def verify(self) -> None:
        wanted = (index,) * 2 * len(self.sizes) + tuple([each.type for each in self.arguments])
        if self.body.entry.argument_types != wanted:
            raise self.error("body must take the coordinates, the sizes, then each argument")


class Rank(Hierarchy, _Placed, name="air.rank"):
    """Runs its body on each of several devices."""

    traits = [ImplicitTerminator("air.rank_terminator")]

    def verify(self) -> None:
        super().verify()
        if any(isinstance(outer, Segment | Herd | Rank) for outer in self.ancestors()):
            raise self.error("cannot be nested inside air.segment, air.herd, or another air.rank")


class Launch(Hierarchy, name="air.launch"):
    """Independent instances of its body: on a GPU, the grid."""

    traits = [ImplicitTerminator("air.launch_terminator")]


class Segment(Hierarchy, name="air.segment"):
    """Herds, with the memory that they share (space 1): on a GPU, a work-group."""

    traits = [ImplicitTerminator("air.segment_terminator")]
    space_opener = "unroll"


class Herd(Hierarchy, name="air.herd"):
    """An array of processing elements (PEs) that all run the body: on a GPU, a wave each."""

    traits = [ImplicitTerminator("air.herd_terminator")]
    space_opener = "tile "

    link_with: str | None = attr(StrAttr, default=None)


@canonical
def drop_unused_arguments(op: Hierarchy) -> bool:
    unused = [each.number for each in op.inner_arguments if not each.has_uses]
    if not unused:
        return False
    pairs = zip(op.arguments, op.inner_arguments, strict=True)
    op.arguments = [outer for outer, inner in pairs if inner.has_uses]
    op.body.entry.erase_arguments(unused)
    return True


class UniverseAlloc(OpValue, name="air.universe.alloc"):
    """A pool of `capacity` devices, for ranks to run on."""

    traits = [Pure]
    format = "`(` $capacity `)` attr-dict"

    capacity: Value = operand(index)
    universe = result(UniverseType())


class Translate(OpValue, name="air.translate"):
    """A buffer of the symmetric heap, at the address that it has on another rank."""

    traits = [Pure, AllTypesMatch("source", "output")]
    format = """
        $source `,` $from_rank `,` $to_rank `,` $heap_bases
        attr-dict `:` type($source) `,` type($heap_bases)
    """

    source: Value = operand(memref_of())
    from_rank: Value = operand(index)
    to_rank: Value = operand(index)
    heap_bases: Value = operand(memref_of(index, ranks=[1]))
    output = result(memref_of())

    def fold(self) -> Value | None:
        start = constant_int(self.from_rank)
        is_same = start is not None and start == constant_int(self.to_rank)
        return self.source if is_same or self.from_rank is self.to_rank else None
