"""Where buffers come from: the heap, the stack and globals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects._structured import Branching, check_types
from pymlir.dialects.memref.base import (
    Alignment,
    AnyMemRef,
    Named,
    check_identity_layout,
    check_same_storage,
    look_through_casts,
    ranked,
)
from pymlir.ir import (
    UNIT,
    AffineMap,
    Attribute,
    ElementsAttr,
    Folded,
    MemRefType,
    StridedLayout,
    Symbols,
    TensorType,
    Type,
    Value,
    index,
)
from pymlir.ir.attributes import OpaqueAttr
from pymlir.ods import (
    Allocates,
    AnyAttr,
    AutomaticAllocationScope,
    Directive,
    FlatSymbolRefAttr,
    Frees,
    HasParent,
    ImplicitTerminator,
    NoRegionArguments,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    StrAttr,
    Symbol,
    SymbolNameAttr,
    attr,
    ensure_terminator,
    flag,
    memref_of,
    operand,
    optional,
    region,
    result,
    variadic,
    variadic_result,
)
from pymlir.ods.interfaces import SlotAllocation, SymbolAddress
from pymlir.syntax import Parser, Printer


class Allocation(Named):
    """The base of `Alloc` and `Alloca`: a size for each `?`, and a value for each layout symbol."""

    traits = [Allocates("output")]
    format = "`(` $dynamic_sizes `)` (`` `[` $symbols^ `]`)? attr-dict `:` type($output)"

    dynamic_sizes: Sequence[Value] = variadic(index, default=())
    symbols: Sequence[Value] = variadic(index, default=())
    alignment: int | None = attr(Alignment, default=None)
    output = result(memref_of())

    def verify_types(self) -> None:
        type, wanted = ranked(self), 0
        if len(self.dynamic_sizes) != type.num_dynamic:
            raise self.error(
                "dimension operand count does not equal memref dynamic dimension count"
            )
        if isinstance(type.layout, AffineMap):
            wanted = type.layout.num_symbols
        elif isinstance(type.layout, StridedLayout):
            wanted = [type.layout.offset, *type.layout.strides].count(None)
        if len(self.symbols) != wanted:
            raise self.error(
                "symbol operand count does not equal memref symbol count: "
                f"expected {wanted}, got {len(self.symbols)}"
            )


class Alloc(Allocation, name="memref.alloc"):
    """A buffer on the heap, with undefined contents. It lasts until `memref.dealloc`."""

    output = result(memref_of(), name="alloc")


class Alloca(Allocation, SlotAllocation, name="memref.alloca"):
    """A buffer on the stack. It lasts until the closest automatic allocation scope ends."""

    output = result(memref_of(), name="alloca")

    def verify(self) -> None:
        if all(
            op.is_registered and not op.has(AutomaticAllocationScope) for op in self.ancestors()
        ):
            raise self.error("requires an ancestor op with AutomaticAllocationScope trait")

    def slot_type(self) -> Type | None:
        type = ranked(self)
        return type.element if type.is_static and type.num_elements == 1 else None

    def initial_value(self, type: Type) -> Value:
        from pymlir.dialects import ub

        return ub.Poison(type=type)


class Realloc(OpValue, name="memref.realloc"):
    """A heap buffer of another size that starts with the source's contents. It frees the source."""

    traits = [Frees("source"), Allocates("output")]
    format = "$source (`(` $size^ `)`)? attr-dict `:` type($source) `to` type($output)"

    source: Value = operand(memref_of(ranks=[1]))
    size: Value | None = optional(index, default=None)
    alignment: int | None = attr(Alignment, default=None)
    output = result(memref_of(ranks=[1]))

    def verify_types(self) -> None:
        check_identity_layout(self, self.source.type, self.type)
        check_same_storage(self, self.source.type, self.type)
        if ranked(self).is_static != (self.size is None):
            fault = "missing" if self.size is None else "unnecessary"
            raise self.error(f"{fault} dimension operand for result type '{self.type}'")


class Dealloc(Op, name="memref.dealloc"):
    """Frees a buffer that `memref.alloc` gave."""

    traits = [Frees("memref")]
    format = "$memref attr-dict `:` type($memref)"

    memref: Value = operand(AnyMemRef)

    def fold(self) -> Folded:
        return look_through_casts(self)


class AllocaScope(Op, Branching, name="memref.alloca_scope"):
    """Runs its region, and then frees what `memref.alloca` gave inside it."""

    traits = [
        AutomaticAllocationScope,
        ImplicitTerminator("memref.alloca_scope.return"),
        RecursiveEffects,
        NoRegionArguments,
    ]

    outputs = variadic_result()
    body = region(blocks=1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        types = parser.optional_arrow_types()
        body = ensure_terminator(parser.region(), AllocaScopeReturn.name)
        return cls(result_types=types, regions=(body,), attributes=parser.attr_dict())

    def print(self, printer: Printer) -> str:
        types = f" -> ({printer.types_of(self.results)})" if self.results else ""
        body = printer.region(self.body, terminator=bool(self.results))
        return f" {types} {body}{printer.attr_dict(self.attributes)}"

    def verify(self) -> None:
        returned = self.body.entry.terminator.operands
        check_types(self, "returned values", returned, "results", self.results)


class AllocaScopeReturn(Op, name="memref.alloca_scope.return"):
    """Ends an `alloca_scope`, with its results."""

    traits = [HasParent("memref.alloca_scope"), Pure, ReturnLike]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())


def _parse_contents(parser: Parser) -> tuple[MemRefType, Attribute | None]:
    start, type = parser.position, parser.type()
    if not isinstance(type, MemRefType) or not type.is_static:
        raise parser.error(f"type should be static shaped memref, but got '{type}'", start)
    if not parser.accept("="):
        return type, None
    if parser.accept("uninitialized"):
        return type, UNIT
    return type, parser.attribute_of(ElementsAttr, TensorType(type.shape, type.element))


def _print_contents(printer: Printer, type: MemRefType, value: Attribute | None) -> str:
    if value is None:
        return printer.type(type)
    return f"{printer.type(type)} = {'uninitialized' if value is UNIT else printer.untyped(value)}"


TypeAndContents = Directive(_parse_contents, _print_contents)


class Global(Op, name="memref.global"):
    """A named buffer of static shape.

    `initial_value` holds its elements, or is `unit` for undefined ones. Without it the buffer is
    defined elsewhere.
    """

    traits = [Symbol]
    format = """
        ($sym_visibility^)? (`constant` $constant^)? $sym_name `:`
        custom<TypeAndContents>($memref_type, $initial_value) attr-dict
    """

    sym_name: str = attr(SymbolNameAttr)
    sym_visibility: str | None = attr(StrAttr, default=None, kw_only=True)
    memref_type: MemRefType = attr(MemRefType, name="type")
    initial_value: Attribute | None = attr(AnyAttr, default=None)
    constant: bool = flag(default=False)
    alignment: int | None = attr(Alignment, default=None)

    def verify_types(self) -> None:
        type, value = self.memref_type, self.initial_value
        if not type.is_static:
            raise self.error(f"type should be static shaped memref, but got '{type}'")
        if isinstance(value, ElementsAttr):
            if (value.type.shape, value.type.element) != (type.shape, type.element):
                raise self.error(f"initial value of type '{value.type}' does not fit '{type}'")
        elif value not in (None, UNIT) and not isinstance(value, OpaqueAttr):
            raise self.error(f"initial value should be a unit or elements attribute, not {value}")


class GetGlobal(OpValue, SymbolAddress, name="memref.get_global"):
    """The buffer of a `memref.global`."""

    traits = [Pure]
    format = "$symbol `:` type($output) attr-dict"

    symbol: str = attr(FlatSymbolRefAttr, name="name")
    output = result(memref_of())

    def addressed_symbol(self) -> str:
        return self.symbol

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        found = symbols.lookup(self, self.symbol)
        if not isinstance(found, Global):
            raise self.error(f"'{self.symbol}' does not reference a valid global memref")
        if found.memref_type is not self.type:
            raise self.error(
                f"result type '{self.type}' does not match type '{found.memref_type}' "
                f"of the global memref @{self.symbol}"
            )
