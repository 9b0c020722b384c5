"""Reading and writing buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects import arith
from pymlir.dialects._structured import check_types
from pymlir.dialects._views import sizes_agree
from pymlir.dialects.memref.base import (
    Alignment,
    AnyMemRef,
    check_indices,
    look_through_casts,
    ranked,
)
from pymlir.dialects.memref.casts import uncast
from pymlir.ir import FloatType, Folded, MemRefType, Type, Value, element_type, index
from pymlir.ods import (
    AllTypesMatch,
    BoolAttr,
    Directive,
    HasParent,
    I32Attr,
    ImplicitTerminator,
    Op,
    OpValue,
    Pure,
    Reads,
    ReturnLike,
    SameOperandsAndResultElementType,
    SameOperandsAndResultShape,
    SignlessInteger,
    TypeFrom,
    Writes,
    attr,
    is_effect_free,
    memref_of,
    operand,
    region,
    result,
    variadic,
)
from pymlir.ods.interfaces import IndexedAccess, SlotAccess
from pymlir.syntax import Parser, Printer

UNORDERED, WITHIN_DEVICE = "pymlir.unordered", "pymlir.within_device"
"""A front end's word that an atomic need order nothing, and that a fence is for one device."""
ORDERING, SYNCSCOPE = "pymlir.ordering", "pymlir.syncscope"
"""What an atomic is lowered with, in place of acq_rel for the whole system."""


class Load(OpValue, SlotAccess, IndexedAccess, name="memref.load"):
    """Reads one element. The indices must be within bounds."""

    traits = [Reads("memref"), TypeFrom("output", "memref", element_type)]
    format = "$memref `[` $indices `]` attr-dict `:` type($memref)"

    memref: Value = operand(memref_of())
    indices: Sequence[Value] = variadic(index, default=())
    nontemporal: bool = attr(BoolAttr, default=False, implied=True)
    alignment: int | None = attr(Alignment, default=None)
    output = result()

    def verify_types(self) -> None:
        check_indices(self, self.memref, self.indices)

    def fold(self) -> Folded:
        return look_through_casts(self)

    def can_promote(self, slot: Value, type: Type) -> bool:
        return self.memref is slot


class Store(Op, SlotAccess, IndexedAccess, name="memref.store"):
    """Writes one element. The indices must be within bounds."""

    traits = [Writes("memref"), TypeFrom("value", "memref", element_type)]
    format = "$value `,` $memref `[` $indices `]` attr-dict `:` type($memref)"

    value: Value = operand()
    memref: Value = operand(memref_of())
    indices: Sequence[Value] = variadic(index, default=())
    nontemporal: bool = attr(BoolAttr, default=False, implied=True)
    alignment: int | None = attr(Alignment, default=None)

    def verify_types(self) -> None:
        check_indices(self, self.memref, self.indices)

    def fold(self) -> Folded:
        return look_through_casts(self, but=self.value)

    def can_promote(self, slot: Value, type: Type) -> bool:
        return self.memref is slot and self.value is not slot

    def stored_value(self) -> Value | None:
        return self.value


class Copy(Op, name="memref.copy"):
    """Copies all elements between two buffers of one shape, whose layouts may differ."""

    traits = [
        Reads("source"),
        Writes("target"),
        SameOperandsAndResultElementType,
        SameOperandsAndResultShape,
    ]
    format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"

    source: Value = operand(AnyMemRef)
    target: Value = operand(AnyMemRef)

    def fold(self) -> Folded:
        operands = tuple(map(uncast, self.operands))
        shapes = [each.type.shape for each in operands if isinstance(each.type, MemRefType)]
        # Sharper types can show a mismatch, in a copy that never runs.
        if operands == self.operands or (len(shapes) == 2 and not sizes_agree(*shapes)):
            return None
        self.operands = operands
        return True


_Number = SignlessInteger | FloatType


class AtomicRMW(OpValue, name="memref.atomic_rmw"):
    """Combines an element with a value, as one indivisible step. Gives the element as it was."""

    traits = [
        Reads("memref"),
        Writes("memref"),
        AllTypesMatch("value", "output"),
        TypeFrom("value", "memref", element_type),
    ]
    format = """
        $kind $value `,` $memref `[` $indices `]` attr-dict
        `:` `(` type($value) `,` type($memref) `)` `->` type($output)
    """

    kind: str = attr(arith.AtomicRMWKind)
    value: Value = operand(_Number)
    memref: Value = operand(memref_of(_Number))
    indices: Sequence[Value] = variadic(index, default=())
    output = result(_Number)

    def verify_types(self) -> None:
        check_indices(self, self.memref, self.indices)
        wants_float = self.kind.endswith("f")
        if self.kind != "assign" and wants_float != isinstance(self.type, FloatType):
            wanted = "a floating-point" if wants_float else "an integer"
            raise self.error(f"with kind '{self.kind}' expects {wanted} type")

    def fold(self) -> Folded:
        return look_through_casts(self)


class GenericAtomicRMW(OpValue, name="memref.generic_atomic_rmw"):
    """Replaces an element by what the region makes of it, as one indivisible step.

    The region has no effects, since it may run several times.
    """

    traits = [
        Reads("memref"),
        Writes("memref"),
        ImplicitTerminator("memref.atomic_yield"),
        TypeFrom("output", "memref", element_type),
    ]

    memref: Value = operand(memref_of(_Number))
    indices: Sequence[Value] = variadic(index, default=())
    output = result(_Number)
    body = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ref, indices = parser.operand(), parser.resolve_all(parser.operands("["), index)
        memref = parser.resolve(ref, parser.colon_type())
        return cls(memref, indices, regions=(parser.region(),), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        return (
            f" {printer.value(self.memref)}[{printer.values(self.indices)}] : "
            f"{printer.type(self.memref.type)} {printer.region(self.body)}"
            f"{printer.attr_dict(self.attributes)}"
        )

    def verify(self) -> None:
        check_indices(self, self.memref, self.indices)
        check_types(self, "body arguments", self.body.arguments, "a result", self.results)
        yielded = self.body.entry.terminator.operands
        check_types(self, "a yielded value", yielded, "a result", self.results)
        for op in self.body.entry:
            if op.is_registered and not is_effect_free(op):
                raise op.error(f"has side effects, which the body of '{self.name}' must not")


class AtomicYield(Op, name="memref.atomic_yield"):
    """Gives the new element of a `generic_atomic_rmw`."""

    traits = [HasParent("memref.generic_atomic_rmw"), Pure, ReturnLike]
    format = "$value attr-dict `:` type($value)"

    value: Value = operand()


def _parse_hints(parser: Parser) -> tuple[bool, int, bool]:
    is_write = parser.keyword(("read", "write")) == "write"
    parser.expect(",", "locality", "<")
    locality = parser.integer(32)
    parser.expect(">", ",")
    return is_write, locality, parser.keyword(("data", "instr")) == "data"


def _print_hints(printer: Printer, is_write: bool, locality: int, is_data: bool) -> str:
    access, cache = "write" if is_write else "read", "data" if is_data else "instr"
    return f"{access}, locality<{locality}>, {cache}"


PrefetchHints = Directive(_parse_hints, _print_hints)
Locality = I32Attr.where("from 0 to 3", lambda level: 0 <= level <= 3)


class Prefetch(Op, name="memref.prefetch"):
    """Hints that an element is about to be used. `locality` runs from 0 (once) to 3 (often)."""

    traits = [Writes("memref")]
    format = """
        $memref `[` $indices `]` `,` custom<PrefetchHints>($is_write, $locality, $is_data)
        attr-dict `:` type($memref)
    """

    memref: Value = operand(memref_of())
    indices: Sequence[Value] = variadic(index)
    is_write: bool = attr(BoolAttr, name="isWrite")
    locality: int = attr(Locality, name="localityHint")
    is_data: bool = attr(BoolAttr, name="isDataCache")

    def verify_types(self) -> None:
        check_indices(self, self.memref, self.indices)

    def fold(self) -> Folded:
        return look_through_casts(self)


class DmaStart(Op, name="memref.dma_start"):
    """Starts a copy that `memref.dma_wait` on the same tag element waits for.

    The operands are a source and a target, each with indices; a count of elements; a tag with
    indices; and maybe a stride and the elements per stride.
    """

    values: Sequence[Value] = variadic()

    def _parts(self) -> list[Sequence[Value]]:
        """The source, target, count, tag and stride operands."""
        parts, rest = [], self.values
        for role in ("source", "destination", "count", "tag"):
            if not rest:
                raise self.error(f"has too few operands: the {role} is missing")
            if role != "count" and not isinstance(rest[0].type, MemRefType):
                raise self.error(f"expected {role} to be of memref type")
            size = 1 if role == "count" else 1 + ranked(rest[0]).rank
            if len(rest) < size:
                raise self.error(f"has too few indices for its {role}")
            parts.append(rest[:size])
            rest = rest[size:]
        return [*parts, rest]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.operand(), parser.operands("[")
        parser.expect(",")
        target = parser.operand(), parser.operands("[")
        parser.expect(",")
        count = parser.resolve(parser.operand(), index)
        parser.expect(",")
        tag = parser.operand(), parser.operands("[")
        stride = parser.resolve_all(parser.operands() if parser.accept(",") else [], index)
        attributes = parser.attr_dict()
        parser.expect(":")
        memrefs = parser.resolve_all([source[0], target[0], tag[0]], parser.types())
        first, second, third = (
            [memref, *parser.resolve_all(indices, index)]
            for memref, (_, indices) in zip(memrefs, (source, target, tag), strict=True)
        )
        return cls([*first, *second, count, *third, *stride], attributes=attributes)

    def print(self, printer: Printer) -> str:
        source, target, count, tag, stride = self._parts()
        texts = [
            f"{printer.value(part[0])}[{printer.values(part[1:])}]"
            for part in (source, target, tag)
        ]
        texts.insert(2, printer.values(count))
        return (
            f" {', '.join([*texts, *map(printer.value, stride)])}"
            f"{printer.attr_dict(self.attributes)} : "
            f"{printer.types_of([source[0], target[0], tag[0]])}"
        )

    def verify_types(self) -> None:
        source, target, count, tag, stride = self._parts()
        if len(stride) not in (0, 2):
            raise self.error("expected two stride related operands, or none")
        numbers = [*source[1:], *target[1:], *count, *tag[1:], *stride]
        if any(each.type is not index for each in numbers):
            raise self.error("expected indices, the count and strides to be of index type")

    def fold(self) -> Folded:
        return look_through_casts(self)


class DmaWait(Op, name="memref.dma_wait"):
    """Waits for the copy of `count` elements that was started with this tag element."""

    format = "$tag `[` $indices `]` `,` $count attr-dict `:` type($tag)"

    tag: Value = operand(memref_of())
    indices: Sequence[Value] = variadic(index)
    count: Value = operand(index)

    def verify_types(self) -> None:
        check_indices(self, self.tag, self.indices)

    def fold(self) -> Folded:
        return look_through_casts(self)
