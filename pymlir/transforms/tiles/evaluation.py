"""Builds expressions as vector ops on whole tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from pymlir.analysis.forms import Atom, Form
from pymlir.dialects import arith, memref, vector
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.dialects.vector.combining import combine, neutral
from pymlir.ir import (
    AffineMap,
    Operation,
    Type,
    Value,
    VectorType,
    element_type,
    i1,
    index,
    insert,
)
from pymlir.ir.builder import current_site
from pymlir.rewrite.folding import folded
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.tiles.contractions import FASTMATH
from pymlir.transforms.tiles.expressions import (
    Apply,
    Axis,
    Coordinate,
    Graph,
    Load,
    Node,
    Reduce,
    Scalar,
    Size,
    size_of,
)
from pymlir.transforms.tiles.fragments import shape_of
from pymlir.transforms.tiles.rules import DIVISIONS
from pymlir.transforms.vector.building import spread


def broadcast(value: Value, shape: Sequence[int]) -> Value:
    return spread(value, VectorType(shape, element_type(value.type))) if shape else value


def reshaped(value: Value, shape: Sequence[int]) -> Value:
    """A scalar is spread over the shape."""
    if not shape_of(value) or shape_of(value) == tuple(shape):
        return broadcast(value, shape)
    return vector.ShapeCast(value, type=VectorType(shape, element_type(value.type)))


def _common_shape(values: Iterable[Value]) -> list[int]:
    return [max(sizes) for sizes in zip(*filter(None, map(shape_of, values)), strict=True)]


def elementwise(build: Callable[..., Value], *operands: Index) -> Value:
    """With NumPy's broadcasting, of scalars and tiles of one rank."""
    values = [ix.value(each) for each in operands]
    shape = _common_shape(values)
    return build(*[broadcast(each, shape) for each in values])


class _TileIndices(ix.IndexBuilder):
    def build_sum(self, a: Index, b: Index) -> Index:
        return elementwise(arith.AddI, a, b)

    def build_product(self, a: Index, b: Index) -> Index:
        return elementwise(arith.MulI, a, b)


TILES = _TileIndices()


def reduced(kind: str, tile: Value, dims: Sequence[int]) -> Value:
    """The dimensions stay, with a size of 1."""
    shape, element = shape_of(tile), element_type(tile.type)
    kept = [size for dim, size in enumerate(shape) if dim not in dims]
    start = broadcast(arith.Constant(neutral(kind, element), element), kept)
    total = vector.MultiReduction(kind, tile, start, dims)
    return reshaped(total, [1 if dim in dims else size for dim, size in enumerate(shape)])


def contract(
    spelling: Sequence[Sequence[Any]], a: Value, b: Value, c: Value, may_fuse: bool = True
) -> Value:
    """`spelling` names the dimensions of each operand, as for `einsum`."""
    loops = list(dict.fromkeys([name for each in spelling[::-1] for name in each]))
    maps = [AffineMap.projection(len(loops), list(map(loops.index, each))) for each in spelling]
    kinds = ["parallel" if name in spelling[2] else "reduction" for name in loops]
    made = vector.Contract(a, b, c, maps, kinds)
    made.set_attribute(FASTMATH, arith.FastMath.attribute("contract") if may_fuse else None)
    return made


class Stride(NamedTuple):
    """A number times some sizes, which shows when two axes are contiguous."""

    number: int
    sizes: frozenset[tuple[object, int]] = frozenset()
    """Each with a number that tells it from an equal one."""

    def times(self, size: Any) -> Stride:
        if isinstance(size, int):
            return self._replace(number=self.number * size)
        count = sum([each == size for each, _ in self.sizes])
        return self._replace(sizes=self.sizes | {(size, count)})


class Memory:
    """The sizes and flat views that tiles need. It builds them where it is first asked."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._values: dict[Any, Value] = {}

    def strides(self, buffer: Value) -> list[Stride]:
        type = ranked(buffer)
        if type.layout is not None:
            return [
                Stride(1).times((buffer, "stride", dim) if known is None else known)
                for dim, known in enumerate(layout_of(type).strides)
            ]
        sizes = [self.graph.size(buffer, dim) for dim in range(type.rank)]
        return [reduce(Stride.times, sizes[dim + 1 :], Stride(1)) for dim in range(type.rank)]

    def offset(self, buffer: Value) -> Any:
        known = layout_of(ranked(buffer)).offset
        return (buffer, "offset", 0) if known is None else known

    def raw(self, size: Any) -> Value:
        if len(size) == 2:
            return folded(memref.Dim(*size))
        parts = memref.ExtractStridedMetadata(size[0])
        found: Value = parts.offset if size[1] == "offset" else parts.strides[size[2]]
        return found

    def number(self, size: Size | Stride) -> Index:
        if isinstance(size, Stride):
            sizes: list[Any] = sorted([each for each, _ in size.sizes], key=self._order)
            return ix.product([*map(self.number, sizes), size.number])
        if isinstance(size, int):
            return size
        if size not in self._values:
            unit = self.graph.multiples.get(size, 1)
            self._values[size] = ix.value(ix.multiply(ix.divide(self.raw(size), unit), unit))
        return self._values[size]

    def _order(self, size: Any) -> int:
        self.number(size)
        return list(self._values).index(size)

    def prepare(self, nodes: Iterable[Node]) -> None:
        """Build all that these will need, ahead of any loop."""
        for node in nodes:
            if isinstance(node, Load):
                self.flat(node.buffer)
            for axis in node.bound if isinstance(node, Reduce) else ():
                self.number(size_of(axis))

    def flat(self, buffer: Value) -> Value:
        """A 1-D view from the start of the allocation, in which offsets count."""
        if buffer not in self._values:
            type, strides = ranked(buffer), self.strides(buffer)
            sizes = [self.number(self.graph.size(buffer, dim)) for dim in range(type.rank)]
            lasts = [ix.subtract(size, 1) for size in sizes]
            start = ix.add(self.number(self.offset(buffer)), 1)
            extent = ix.dot(lasts, map(self.number, strides), start)
            extent = max(extent, 0) if isinstance(extent, int) else extent
            is_flat = type.rank == 1 and type.layout is None
            self._values[buffer] = (
                buffer if is_flat else memref.reinterpret(buffer, 0, [extent], [1])
            )
        return self._values[buffer]


class Span(NamedTuple):
    """`size` points of some axes, taken in row-major order from `start`."""

    axes: Sequence[Axis]
    start: Index = 0
    size: int = 1
    limit: Index | None = None
    """Where the points end, if the span may overhang that."""


class Tiles:
    """Values over a tile whose dimensions are `spans`. Each `fixed` span is one point.

    A value has size 1 along the dimensions that it does not depend on; or it is a scalar.
    """

    def __init__(self, memory: Memory, spans: Sequence[Span], fixed: Sequence[Span] = ()) -> None:
        self.memory, self.spans, self.fixed = memory, spans, fixed
        self.shape = [span.size for span in spans]
        self.values: dict[Node, Value] = {}
        self._built: dict[Any, Index] = {}

    def _once(self, key: Any, build: Callable[[], Index]) -> Index:
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    def position(self, number: int) -> Index:
        """Each element's place among the points of a span."""
        span = [*self.spans, *self.fixed][number]

        def build() -> Index:
            step = vector.Step(type=VectorType([span.size], index))
            shape = [span.size if dim == number else 1 for dim in range(len(self.spans))]
            return TILES.add(span.start, reshaped(step, shape))

        return span.start if span.size == 1 else self._once(number, build)

    def mask(self, axes: Iterable[Axis]) -> Value | None:
        """Whether a value that depends on these axes is at one of their points."""
        found = [
            ix.value(self._once(("within", n), partial(self._is_below, n, span.limit)))
            for n, span in enumerate(self.spans)
            if span.limit is not None and not set(span.axes).isdisjoint(axes)
        ]
        return reduce(partial(elementwise, arith.AndI), found) if found else None

    def _is_below(self, number: int, limit: Index) -> Value:
        return elementwise(partial(arith.CmpI, "slt"), self.position(number), limit)

    def masked(self, value: Value, axes: Iterable[Axis], filler: float) -> Value:
        if (mask := self.mask(axes)) is None:
            return value
        return elementwise(
            arith.Select, mask, value, arith.Constant(filler, element_type(value.type))
        )

    def _digits(self, number: int, first: int, last: int) -> Index:
        """The position among the points of some adjacent axes of a span."""

        def build() -> Index:
            axes, found = [*self.spans, *self.fixed][number].axes, self.position(number)
            sizes = [self.memory.number(size_of(axis)) for axis in axes]
            if found != 0 and (inner := ix.product(sizes[last + 1 :])) != 1:
                found = elementwise(arith.DivUI, found, inner)
            if found != 0 and first:
                found = elementwise(arith.RemUI, found, ix.product(sizes[first : last + 1]))
            return found

        return self._once((number, first, last), build)

    def _atom(self, atom: Atom) -> Index:
        if atom.parts:
            build = {"//": arith.DivUI, "%": arith.RemUI}[atom.kind]
            return self._once(atom, lambda: elementwise(build, *map(self.coordinate, atom.parts)))
        spans = [*self.spans, *self.fixed]
        number = next(n for n, span in enumerate(spans) if atom in span.axes)
        return self._digits(number, *[list(spans[number].axes).index(atom)] * 2)

    def coordinate(self, form: Form) -> Index:
        return TILES.dot(map(self._atom, form.terms), form.terms.values(), form.constant)

    def address(self, place: Load) -> Index:
        """Axes that are contiguous in memory need no division to tell them apart."""
        memory, steps = self.memory, dict[Axis, Stride]()
        total: Index = memory.number(memory.offset(place.buffer))
        for subscript, stride in zip(place.operands, memory.strides(place.buffer), strict=True):
            if not isinstance(subscript, Coordinate):
                total = TILES.dot([self[subscript]], [memory.number(stride)], total)
                continue
            terms = subscript.form.terms
            plain = {atom: n for atom, n in terms.items() if not atom.parts and atom not in steps}
            steps |= {axis: stride.times(factor) for axis, factor in plain.items()}
            rest = subscript.form - Form(0, plain)
            if rest != Form():
                total = TILES.dot([self.coordinate(rest)], [memory.number(stride)], total)
        spans = [*self.spans, *self.fixed]
        for number, span in sorted(enumerate(spans), key=lambda pair: pair[1].size > 1):
            axes, first = span.axes, 0
            for last, axis in enumerate(axes):
                inner = steps.get(axes[last + 1]) if last + 1 < len(axes) else None
                if inner is None or steps.get(axis) != inner.times(size_of(axes[last + 1])):
                    if axis in steps:
                        at = self._digits(number, first, last)
                        total = TILES.dot([at], [memory.number(steps[axis])], total)
                    first = last + 1
        return total

    def _access(self, place: Load, shape: Sequence[int] = ()) -> tuple[Value, Value]:
        """The indices and the mask."""
        address = ix.value(self.address(place))
        mask = self.mask(place.axes) or arith.Constant(1, i1)
        shape = shape or _common_shape([address, mask])
        return broadcast(address, shape), broadcast(mask, shape)

    def load(self, place: Load) -> Value:
        flat, (indices, mask) = self.memory.flat(place.buffer), self._access(place)
        if not shape_of(indices):
            return memref.Load(flat, [indices])
        type = VectorType(shape_of(indices), place.type)
        return vector.Gather(flat, [ix.value(0)], indices, mask, arith.Constant(0, type), type=type)

    def store(self, place: Load, value: Value) -> None:
        shape = [1 if place.axes.isdisjoint(span.axes) else span.size for span in self.spans]
        flat, (indices, mask) = self.memory.flat(place.buffer), self._access(place, shape)
        vector.Scatter(flat, [ix.value(0)], indices, mask, broadcast(value, shape))

    def write(self, outputs: Sequence[tuple[Load, Node]]) -> None:
        """All that is read comes before anything is written."""
        for place, value in [(place, self[node]) for place, node in outputs]:
            self.store(place, value)

    def reduction(self, node: Reduce) -> Value:
        """Of axes that all lie within the tile."""
        dims = [dim for dim, span in enumerate(self.spans) if set(span.axes) & set(node.bound)]
        term = self.masked(self[node.term], node.bound, neutral(node.kind, node.type))
        own = shape_of(term) or [1] * len(self.shape)
        shape = [self.shape[dim] if dim in dims else size for dim, size in enumerate(own)]
        return self.combined(node, reduced(node.kind, broadcast(term, shape), dims))

    def combined(self, node: Reduce, total: Value) -> Value:
        return elementwise(lambda a, b: combine(node.kind, a, b), self[node.init], total)

    def __getitem__(self, root: Node) -> Value:
        def is_leaf(node: Node) -> bool:
            return node in self.values or isinstance(node, Load | Reduce)

        for node in root.walk(is_leaf):
            if node not in self.values:
                self.values[node] = self._evaluate(node)
        return self.values[root]

    def _evaluate(self, node: Node) -> Value:
        match node:
            case Scalar():
                return (
                    node.source if isinstance(node.source, Value) else arith.Constant(node.source)
                )
            case Coordinate():
                return ix.value(self.coordinate(node.form))
            case Load():
                return self.load(node)
            case Reduce():
                return self.reduction(node)
        assert isinstance(node, Apply)
        operands = [self.values[each] for each in node.operands]
        if node.op in DIVISIONS:
            operands[1] = self.masked(operands[1], node.operands[1].axes, 1)
        return elementwise(
            lambda *all: _apply(node.op, dict(node.attributes), node.type, all), *operands
        )


def _apply(
    kind: type[Operation], attributes: Mapping[str, Any], element: Type, operands: Sequence[Value]
) -> Value:
    shape = shape_of(operands[0])
    type = VectorType(shape, element) if shape else element
    return insert(kind.create(operands, [type], attributes, site=current_site())).results[0]
