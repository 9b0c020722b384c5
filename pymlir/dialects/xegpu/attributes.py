"""The dialect object and its attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pymlir import layouts
from pymlir.ir import ArrayAttr, DictionaryAttr, IntegerAttr, MLIRError
from pymlir.ods import AttrDef, Dialect, Enum, EnumKind, ParameterSyntax, param
from pymlir.ods.parameter_syntax import IntegerList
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


_ONE, _LIST = IntegerAttr(1), IntegerList()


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

    def covers(self, shape: Sequence[int]) -> bool:
        """Whether `sg_data` divides `shape`, and `inst_data` that. Subgroups may hold copies."""
        for name in ("sg_data", "inst_data"):
            if sizes := self.effective(name):
                if not _are_multiples(shape, sizes):
                    return False
                shape = sizes
        return True

    def linear(self, shape: Sequence[int], lanes: int) -> layouts.Layout:
        """For a tile padded to powers of two. Other numbers of subgroups are rounded down to one.

        Without a `lane_layout`, the lanes lie along the last dimension.
        """
        base, rank = self.base, len(self.base.kept_dims)
        own = {dim: number for number, dim in enumerate(self.kept_dims)}
        order, ones = base.order or range(rank)[::-1], [1] * rank
        counts = [1 << max(each, 1).bit_length() - 1 for each in base.sg_layout or ones]
        shares = [
            layouts.power_of_two_above(base.sg_data[dim]) if base.sg_data
            else max(shape[own[dim]] // counts[dim], 1) if dim in own else lanes
            for dim in range(rank)
        ]  # fmt: skip
        steps: list[layouts.Step] = []

        def deal(level: layouts.Level, dim: int, wanted: int) -> int:
            count = min(layouts.power_of_two_above(wanted), shares[dim])
            shares[dim] //= count
            steps.append((level, own.get(dim), count))
            return count

        for dim in order:
            deal("register", dim, (base.lane_data or ones)[dim])
        for dim in order if base.lane_layout else range(rank)[::-1]:
            lanes //= deal(
                "lane", dim, min(base.lane_layout[dim], lanes) if base.lane_layout else lanes
            )
        steps += [("register", own.get(dim), shares[dim]) for dim in order]
        steps += [("lane", None, lanes), *[("wave", own.get(dim), counts[dim]) for dim in order]]
        return layouts.Layout.of(shape, *steps)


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


def describing(linear: layouts.Layout) -> Distribution | None:
    """The attribute that deals a tile to the same subgroups and lanes, if there is one."""
    rank = len(linear.shape)
    copies = [linear.lanes.count(0), linear.waves.count(0)]
    dims = range(rank + any(copies))  # Copies lie along a further dimension, which is sliced off.

    def grid(bases: layouts.Bases, whole: Sequence[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        steps = [[*filter(None, linear.along(dim, bases))] for dim in range(rank)]
        counts = [1 << len(each) for each in steps] + [1 << bases.count(0)]
        data = [min(each, default=size) for each, size in zip([*steps, []], whole, strict=True)]
        return tuple(counts[: len(dims)]), tuple(data[: len(dims)])

    used = [
        next((dim for dim, at in enumerate(linear.coordinates(basis)) if at), rank)
        for basis in linear.waves or linear.lanes
    ]
    order = tuple(dict.fromkeys([*used, *dims[::-1]]))
    subgroups = (
        grid(linear.waves, (*linear.shape, 1 << copies[0])) if linear.waves else (None, None)
    )
    lanes, given = (
        grid(linear.lanes, [1] * (rank + 1)),
        None if order == tuple(dims[::-1]) else order,
    )
    found: Distribution = Layout(subgroups[0], subgroups[1], None, lanes[0], lanes[1], given)
    found = Slice(found, (rank,)) if any(copies) else found
    is_same = found.linear(linear.shape, 1 << len(linear.lanes)).threads == linear.threads
    return found if is_same else None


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
