"""Memory accesses whose indices are a map of dimensions and symbols."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pymlir.dialects import memref
from pymlir.dialects._views import vector_extents
from pymlir.dialects.affine.base import check_input_count
from pymlir.dialects.affine.composition import Applied
from pymlir.dialects.affine.validity import MapUser, Scope, check_inputs
from pymlir.dialects.memref.access import Locality, PrefetchHints  # noqa: F401  (a format names it)
from pymlir.dialects.memref.base import look_through_casts, ranked
from pymlir.ir import (
    AffineMap,
    DenseElementsAttr,
    Folded,
    MemRefType,
    Operation,
    Type,
    Value,
    VectorType,
    element_type,
    index,
    lookup_symbol,
)
from pymlir.ods import (
    AnyScalar,
    BoolAttr,
    Directive,
    Effect,
    Op,
    OpValue,
    Reads,
    TypeFrom,
    Writes,
    attr,
    memref_of,
    operand,
    result,
    variadic,
    vector_of,
)
from pymlir.ods.interfaces import IndexedAccess
from pymlir.syntax import OperandRef, Parser, Printer


def _parse_subscripts(parser: Parser) -> tuple[list[OperandRef], AffineMap]:
    dims: list[OperandRef] = []
    symbols: list[OperandRef] = []
    results = parser.delimited("[", lambda: parser.affine_expr(dims, symbols))
    return dims + symbols, AffineMap(len(dims), len(symbols), tuple(results))


def _print_subscripts(printer: Printer, inputs: Sequence[Value], map: AffineMap) -> str:
    return f"[{printer.affine_map_of_values(map, inputs)}]"


Subscripts = Directive(_parse_subscripts, _print_subscripts)
_ELEMENT = "$memref `` custom<Subscripts>($inputs, $map)"
_Vector = vector_of().where("of non-zero rank", lambda t: isinstance(t, VectorType) and t.rank > 0)


def _check_rank(op: Operation, map: AffineMap, buffer: Value) -> None:
    if len(map.results) != ranked(buffer).rank:
        raise op.error("affine map num results must equal memref rank")


class Access(MapUser, IndexedAccess):
    """An op on the element of `memref` at the indices that `map` makes of `inputs`."""

    if TYPE_CHECKING:
        memref: Value
        inputs: Sequence[Value]
        map: AffineMap

    @property
    def applied(self) -> Applied:
        return Applied(self.map, tuple(self.inputs))

    def map_inputs(self) -> Sequence[Applied]:
        return [self.applied]

    def extents(self) -> Sequence[int] | None:
        assert isinstance(self, Operation)
        return vector_extents(self.memref.type, (self.results or self.operands)[0].type)

    def verify_types(self) -> None:
        assert isinstance(self, Operation)
        check_input_count(self, self.map, self.inputs)
        _check_rank(self, self.map, self.memref)

    def verify(self) -> None:
        assert isinstance(self, Operation)
        check_inputs(self, self.inputs, self.map.num_dims)

    def verify_vector(self, type: Type) -> None:
        assert isinstance(self, Operation)
        if element_type(type) is not ranked(self.memref).element:
            raise self.error("requires memref and vector types of the same elemental type")


class Load(Access, OpValue, name="affine.load"):
    """Reads one element."""

    traits = [Reads("memref"), TypeFrom("output", "memref", element_type)]
    format = f"{_ELEMENT} attr-dict `:` type($memref)"

    memref: Value = operand(memref_of())
    inputs: Sequence[Value] = variadic(index)
    map: AffineMap = attr(AffineMap)
    output = result()

    def fold(self) -> Folded:
        if look_through_casts(self):
            return True
        if not isinstance(self.memref, memref.GetGlobal):
            return None
        table = lookup_symbol(self, self.memref.symbol)
        if not isinstance(table, memref.Global) or not table.constant:
            return None
        elements, indices = table.initial_value, self.map.constants
        if not isinstance(elements, DenseElementsAttr) or not AnyScalar.accepts(self.type):
            return None
        if elements.is_splat:
            return elements.element()
        if indices is None:
            return None
        position = 0
        for at, size in zip(indices, elements.type.static_shape, strict=True):
            if not 0 <= at < size:
                return None
            position = position * size + at
        return elements.element(position)


class Store(Access, Op, name="affine.store"):
    """Writes one element."""

    traits = [Writes("memref"), TypeFrom("value", "memref", element_type)]
    format = f"$value `,` {_ELEMENT} attr-dict `:` type($memref)"

    value: Value = operand()
    memref: Value = operand(memref_of())
    inputs: Sequence[Value] = variadic(index)
    map: AffineMap = attr(AffineMap)

    def fold(self) -> Folded:
        return look_through_casts(self, but=self.value)


class VectorLoad(Access, OpValue, name="affine.vector_load"):
    """Reads a vector of elements, starting at the indices."""

    traits = [Reads("memref")]
    format = f"{_ELEMENT} attr-dict `:` type($memref) `,` type($output)"

    memref: Value = operand(memref_of())
    inputs: Sequence[Value] = variadic(index)
    map: AffineMap = attr(AffineMap)
    output = result(_Vector)

    def verify_types(self) -> None:
        super().verify_types()
        self.verify_vector(self.type)


class VectorStore(Access, Op, name="affine.vector_store"):
    """Writes a vector of elements, starting at the indices."""

    traits = [Writes("memref")]
    format = f"$value `,` {_ELEMENT} attr-dict `:` type($memref) `,` type($value)"

    value: Value = operand(_Vector)
    memref: Value = operand(memref_of())
    inputs: Sequence[Value] = variadic(index)
    map: AffineMap = attr(AffineMap)

    def verify_types(self) -> None:
        super().verify_types()
        self.verify_vector(self.value.type)


def _check_subscripts(op: Operation, inputs: Sequence[Value]) -> None:
    if not all(map(Scope(op, trusting=True).is_dim, inputs)):
        raise op.error("index must be a valid dimension or symbol identifier")


class Prefetch(Access, Op, name="affine.prefetch"):
    """Hints that an element is about to be used. `locality` runs from 0 (once) to 3 (often)."""

    format = f"""
        {_ELEMENT} `,` custom<PrefetchHints>($is_write, $locality, $is_data)
        attr-dict `:` type($memref)
    """

    memref: Value = operand(memref_of())
    inputs: Sequence[Value] = variadic(index)
    map: AffineMap = attr(AffineMap)
    is_write: bool = attr(BoolAttr, name="isWrite")
    locality: int = attr(Locality, name="localityHint")
    is_data: bool = attr(BoolAttr, name="isDataCache")

    def verify(self) -> None:
        _check_subscripts(self, self.inputs)

    def fold(self) -> Folded:
        return look_through_casts(self)


class Dma(Op, MapUser):
    """The base of the DMA ops, whose maps say how their flat list of operands divides.

    As upstream, they keep the maps among their discardable attributes.
    """

    map_names: ClassVar[Sequence[str]]

    values: Sequence[Value] = variadic()

    def parts(self) -> tuple[list[tuple[Value, Applied]], Sequence[Value]]:
        """Each buffer with its subscripts, and the operands after them."""
        elements, rest = [], self.values
        for name in self.map_names:
            map = self.attributes.get(name)
            if not isinstance(map, AffineMap):
                raise self.error(f"requires an affine map as attribute '{name}'")
            if len(rest) <= map.num_inputs or not isinstance(rest[0].type, MemRefType):
                raise self.error(f"expected a memref and {map.num_inputs} indices for '{name}'")
            elements.append((rest[0], Applied(map, tuple(rest[1 : 1 + map.num_inputs]))))
            rest = rest[1 + map.num_inputs :]
        return elements, rest

    def map_inputs(self) -> Sequence[Applied]:
        return [applied for _, applied in self.parts()[0]]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffers, subscripts = [], []
        for _ in cls.map_names:
            buffers.append(parser.operand())
            subscripts.append(parser.affine_map_of_values())
            parser.expect(",")
        counts = parser.resolve_all(parser.operands(), index)
        parser.expect(":")
        values: list[Value] = []
        for buffer, (_, inputs) in zip(
            parser.resolve_all(buffers, parser.types()), subscripts, strict=True
        ):
            values += [buffer, *inputs]
        maps: dict[str, Any] = {
            n: map for n, (map, _) in zip(cls.map_names, subscripts, strict=True)
        }
        return cls([*values, *counts], attributes=maps)

    def print(self, printer: Printer) -> str:
        elements, counts = self.parts()
        texts = [
            printer.value(buffer) + _print_subscripts(printer, inputs, map)
            for buffer, (map, inputs) in elements
        ]
        types = printer.types_of([buffer for buffer, _ in elements])
        return f" {', '.join(texts)}, {printer.values(counts)} : {types}"

    def verify(self) -> None:
        elements, counts = self.parts()
        allowed = (1, 3) if isinstance(self, DmaStart) else (1,)
        if len(counts) not in allowed or any(each.type is not index for each in counts):
            raise self.error("incorrect number or types of operands")
        for _, applied in elements:
            _check_subscripts(self, applied.inputs)

    def fold(self) -> Folded:
        return look_through_casts(self)


class DmaStart(Dma, name="affine.dma_start"):
    """Starts a copy: a source, a target, a tag, a count, and maybe a stride and a run length."""

    map_names = ("src_map", "dst_map", "tag_map")

    def effects(self) -> list[Effect]:
        source, target, tag = (buffer for buffer, _ in self.parts()[0])
        return [Effect("read", source), Effect("write", target), Effect("read", tag)]


class DmaWait(Dma, name="affine.dma_wait"):
    """Waits for the copy of so many elements that was started with this tag element."""

    map_names = ("tag_map",)
