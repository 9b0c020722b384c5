"""The dialect object and its attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir.ir import ArrayAttr, DictionaryAttr, IntegerAttr, MLIRError
from pymlir.ods import AttrDef, Dialect, Enum, EnumKind, ParameterSyntax, param
from pymlir.syntax import AttributeParser, AttributePrinter

dialect = Dialect("xegpu", "Tiles and matrix products on Intel GPUs.")

_SPACE = Enum({"global": 0, "slm": 3})
MemorySpace = EnumKind("xegpu.memory_space", _SPACE, "Global or shared local memory.", "$value")
FenceScope = EnumKind("xegpu.fence_scope", Enum("workgroup gpu"), "Who sees a fence.", "$value")
CacheHint = EnumKind(
    "xegpu.cache_hint",
    Enum("cached uncached streaming read_invalidate write_back write_through"),
    "How one cache treats an access.",
)
_STRUCT = "`<` struct(params) `>`"


class _Space(ParameterSyntax):
    """It is printed as an attribute without its name, which leaves a space."""

    def is_next(self, parser: AttributeParser) -> bool:
        return MemorySpace.is_next(parser)

    def parse(self, parser: AttributeParser) -> Any:
        return MemorySpace.view(MemorySpace.parse(parser))

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return f" {value}"


class _Integers(ParameterSyntax):
    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("[")

    def parse(self, parser: AttributeParser) -> Any:
        return tuple(parser.delimited("[", parser.integer))

    def print(self, printer: AttributePrinter, value: Any) -> str:
        return str(list(value))


_ONE, _LIST = IntegerAttr(1), _Integers()


class BlockEncoding(AttrDef, name="xegpu.block_tdesc_attr", format=_STRUCT):
    """Describes `array_length` tiles that lie side by side."""

    memory_space: str = param(_Space(), default="global")
    array_length: IntegerAttr = _ONE
    boundary_check: bool = True


class ScatterEncoding(AttrDef, name="xegpu.scatter_tdesc_attr", format=_STRUCT):
    """Describes an address for each lane, with `chunk_size` elements at each."""

    memory_space: str = param(_Space(), default="global")
    chunk_size: IntegerAttr = _ONE

    def verify(self) -> None:
        if self.chunk_size.value <= 0:
            raise MLIRError("invalid chunk size")


_LEVELS = ("sg_layout", "sg_data"), (None, "inst_data"), ("lane_layout", "lane_data")


def _are_multiples(wholes: Sequence[int], parts: Sequence[int]) -> bool:
    return all(part and not whole % part for whole, part in zip(wholes, parts, strict=True))


class Distribution(AttrDef):
    """How a tile is shared out among subgroups and lanes."""

    @property
    def base(self) -> Layout:
        raise NotImplementedError

    @property
    def kept_dims(self) -> list[int]:
        """The dimensions of `base` that are left."""
        raise NotImplementedError

    def effective(self, name: str) -> list[int]:
        """A list of `base`, for the dimensions left; empty if it is not given."""
        values = getattr(self.base, name)
        return [values[dim] for dim in self.kept_dims] if values else []

    def divides(self, shape: Sequence[int]) -> bool:
        """Whether subgroups, instructions and lanes in turn each get a whole share of `shape`."""
        for grid, data in _LEVELS:
            counts, sizes = self.effective(grid) if grid else [], self.effective(data)
            if any(given and len(given) != len(shape) for given in (counts, sizes)):
                return False
            if counts:
                if not _are_multiples(shape, counts):
                    return False
                shape = [size // count for size, count in zip(shape, counts, strict=True)]
            if sizes:
                # Subgroups may share data, and so hold more than their part.
                is_shared = data == "sg_data" and _are_multiples(sizes, shape)
                if not (is_shared or _are_multiples(shape, sizes)):
                    return False
                shape = sizes
        return True


class Layout(Distribution, name="xegpu.layout", format=_STRUCT):
    """The grids of subgroups and lanes, and the piece that each takes at a time."""

    sg_layout: Sequence[int] | None = param(_LIST, default=None)
    sg_data: Sequence[int] | None = param(_LIST, default=None)
    inst_data: Sequence[int] | None = param(_LIST, default=None)
    lane_layout: Sequence[int] | None = param(_LIST, default=None)
    lane_data: Sequence[int] | None = param(_LIST, default=None)
    order: Sequence[int] | None = param(_LIST, default=None)

    @property
    def base(self) -> Layout:
        return self

    @property
    def kept_dims(self) -> list[int]:
        return list(range(len(self.sg_layout or self.inst_data or self.lane_layout or ())))

    def verify(self) -> None:
        if (self.sg_layout, self.inst_data, self.lane_layout) == (None, None, None):
            raise MLIRError("expected at least one of sg_layout, inst_data or lane_layout")
        if len({len(each) for each in self.arguments if each is not None}) > 1:
            raise MLIRError("expected all the lists of a layout to have the same rank")
        for data, grid in (("sg_data", "sg_layout"), ("lane_data", "lane_layout")):
            if getattr(self, data) is not None and getattr(self, grid) is None:
                raise MLIRError(f"expected {grid} being used with {data}")
        if self.order is not None and self.sg_layout is None and self.lane_layout is None:
            raise MLIRError("expected sg_layout/lane_layout being used with order")


class Slice(Distribution, name="xegpu.slice", format="`<` $parent `,` `dims` `=` $dims `>`"):
    """A layout without some dimensions, as after a reduction."""

    parent: Distribution
    dims: Sequence[int] = param(_LIST)

    @property
    def base(self) -> Layout:
        return self.parent.base

    @property
    def kept_dims(self) -> list[int]:
        return [dim for number, dim in enumerate(self.parent.kept_dims) if number not in self.dims]

    def verify(self) -> None:
        if min(self.dims, default=0) < 0 or len(set(self.dims)) != len(self.dims):
            raise MLIRError("invalid or repeated dim in slice attribute")


class Range(AttrDef, name="xegpu.range", format="`<` `[` $start `,` $end `]` `>`"):
    """The subgroup ids from `start` up to, but without, `end`."""

    start: IntegerAttr
    end: IntegerAttr

    def verify(self) -> None:
        if self.start.value >= self.end.value:
            raise MLIRError("'end' must be greater than 'start'")


class MemLayout(AttrDef, name="xegpu.mem_layout"):
    """How a matrix lies in shared local memory: its `stride` and its `block` shape."""

    settings: DictionaryAttr

    def integers(self, name: str) -> list[int] | None:
        found = self.settings.mapping.get(name)
        if not isinstance(found, ArrayAttr):
            return None
        return [each.value for each in found.elements if isinstance(each, IntegerAttr)]

    @classmethod
    def parse(cls, parser: AttributeParser) -> Self:
        def entry() -> tuple[str, Any]:
            name = parser.keyword()
            parser.expect("=")
            return name, parser.attribute()

        entries = parser.delimited("<", entry)
        if len(dict(entries)) != len(entries):
            raise MLIRError("duplicate key in mem layout attribute")
        return cls(DictionaryAttr(tuple(entries)))

    def print(self, printer: AttributePrinter) -> str:
        entries = [f"{name} = {printer.attribute(value)}" for name, value in self.settings.entries]
        return f"<{', '.join(entries)}>"
