"""The bounds that an access of a memref must keep, and the assertions that test them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pymlir.analysis.forms import Atom, Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import base_of, is_allocation
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import arith, cf, memref
from pymlir.dialects.memref.base import ranked
from pymlir.dialects.memref.metadata import dynamic_size
from pymlir.ir import (
    Location,
    MemRefType,
    NameLoc,
    Operation,
    Site,
    Source,
    StringAttr,
    Value,
    after,
    at_start,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index

DETAILS = "pymlir.details"
"""On an assertion: more of its message, with `{}` for each of the two numbers that it compares."""
OUT_OF_BOUNDS = "this access is out of bounds"
_IN_BOUNDS = "pymlir.in_bounds"
_MOST_ELEMENTS = 2**48


class _InBounds(tuple[Source, int]):
    """A source position that `in_bounds` has marked."""


def in_bounds(site: Site) -> Site:
    """The same place, marked so that accesses which are built with it get no bounds tests.

    Ops inherit the location of the op that they replace, so the mark passes through any lowering.
    """
    return NameLoc(_IN_BOUNDS, site) if isinstance(site, Location) else _InBounds(site)


def is_in_bounds(site: Site) -> bool:
    return isinstance(site, _InBounds) or (isinstance(site, NameLoc) and site.name == _IN_BOUNDS)


class Bound(NamedTuple):
    """`position` must be from 0 to below `size`, unless one of the `counts` is 0."""

    what: str
    position: Index
    size: Index
    counts: Sequence[Index] = ()


def require(holds: Value, message: str, details: str, unless: Sequence[Value] = ()) -> cf.Assert:
    """Build an assertion of a comparison, whose failure on the host shows the two numbers."""
    for excuse in unless:
        holds = arith.OrI(holds, excuse)
    return cf.Assert(holds, message, attributes={DETAILS: StringAttr(details)})


def require_inside(what: str, position: Index, size: Index, unless: Sequence[Value]) -> cf.Assert:
    details = f": {what} is {{}}, and the size is {{}}"
    return require(ix.compare("ult", position, size), OUT_OF_BOUNDS, details, unless)


class Extents(Integers):
    """Forms in which all the ways to ask for a memref's size give one leaf."""

    def transfer(self, op: Operation, operands: Sequence[Form]) -> Sequence[Form] | None:
        if not isinstance(op, memref.Dim) or (dim := op.known_dim) is None:
            return super().transfer(op, operands)
        buffer = op.source
        while ranked(buffer).shape[dim] is None and (source := _cast_from(buffer)):
            buffer = source
        size = ranked(buffer).shape[dim]
        if (known := dynamic_size(buffer, dim) if size is None else size) is not None:
            return [self.form(known)]
        return [Form.of(Atom("size", 0, _MOST_ELEMENTS, (buffer, dim)))]

    def form(self, entry: Index) -> Form:
        return Form(entry) if isinstance(entry, int) else self[entry]

    def holds(self, bound: Bound) -> bool:
        """Whether a bound is kept whatever the leaves are."""
        position = self.form(bound.position)
        return position.low >= 0 and (self.form(bound.size) - position).low > 0


class ExtentBuilder(ix.FormBuilder):
    """Builds the forms of `Extents`."""

    def _atom(self, atom: Atom) -> Value:
        return memref.Dim(*atom.source) if atom.kind == "size" else super()._atom(atom)


def _cast_from(buffer: Value) -> Value | None:
    is_cast = isinstance(buffer, memref.Cast) and isinstance(buffer.source.type, MemRefType)
    return buffer.operands[0] if is_cast and isinstance(buffer, Operation) else None


def sizes_of(buffer: Value) -> list[Index]:
    """In terms of what it was made from, so that equal sizes are seen to be equal."""
    type = ranked(buffer)
    if isinstance(buffer, memref.CollapseShape) and not type.is_static:
        parts = sizes_of(buffer.operands[0])
        return [ix.product([parts[dim] for dim in group]) for group in buffer.reassociation]
    if isinstance(buffer, memref.ExpandShape) and not type.is_static:
        return list(buffer.mixed_output_shape)
    return [
        dynamic_size(buffer, dim) or memref.Dim(buffer, dim) if size is None else size
        for dim, size in enumerate(type.shape)
    ]


def strides_and_offset(view: Value) -> tuple[Sequence[Index], Index] | None:
    """In elements; None if the layout is not strided."""
    if isinstance(view.op, memref.ReinterpretCast):
        return view.op.mixed_strides, view.op.mixed_offsets[0]
    assert isinstance(view.type, MemRefType) and view.block is not None
    if (layout := view.type.strided) is None:
        return None
    static = [layout.offset, *layout.strides]
    dynamic: Sequence[Value] = ()
    if None in static:
        with at_start(view.block) if view.op is None else after(view.op):
            results = memref.ExtractStridedMetadata(view).results
        dynamic = [results[1], *results[2 + view.type.rank :]]
    offset, *strides = (dynamic[at] if each is None else each for at, each in enumerate(static))
    return strides, offset


def source_indices(view: memref.SubView, indices: Sequence[Index]) -> list[Index]:
    kept, dropped = iter(indices), view.dropped_dims
    steps = enumerate(zip(view.mixed_offsets, view.mixed_strides, strict=True))
    return [
        ix.add(start, ix.multiply(0 if dim in dropped else next(kept), step))
        for dim, (start, step) in steps
    ]


def bounds_of_element(buffer: Value, indices: Sequence[Index]) -> Iterator[Bound]:
    """An element lies in its memref, and in each memref that that is a view of."""
    for dim, (position, size) in enumerate(zip(indices, sizes_of(buffer), strict=True)):
        yield Bound(f"index {dim}", position, size)
    yield from _in_sources(buffer, indices)


def bounds_of_view(view: Value) -> Iterator[Bound]:
    """All of a view lies in what it is a view of."""
    while isinstance(view, memref.CollapseShape | memref.ExpandShape):
        view = view.operands[0]  # It has the same elements, and its subscripts are easier to bound.
    base = base_of(view)
    if isinstance(view.type, MemRefType) and (base is not view or isinstance(base, memref.View)):
        sizes = sizes_of(view)
        for corner in ([0] * len(sizes), [ix.add(size, -1) for size in sizes]):
            yield from [bound._replace(counts=sizes) for bound in _in_sources(view, corner)]


def _in_sources(view: Value, indices: Sequence[Index]) -> Iterator[Bound]:
    if isinstance(view, memref.SubView):
        yield from bounds_of_element(view.source, source_indices(view, indices))
        return
    if (source := _cast_from(view)) is not None:
        yield from bounds_of_element(source, indices)
        return
    base = base_of(view)
    # A memref without dimensions may stand for a whole buffer, as in extract_strided_metadata.
    has_extent = ranked(base).layout is None and (ranked(base).rank or is_allocation(base))
    if not has_extent or (base is view and not isinstance(base, memref.View)):
        return
    if (layout := strides_and_offset(view)) is None:
        return
    position = ix.dot(indices, *layout)
    if base is not view:
        yield Bound("the position in the whole buffer", position, ix.product(sizes_of(base)))
    if isinstance(base, memref.View):
        size = byte_size(ranked(base).element)
        first = ix.dot([position], [size], base.byte_shift)
        for what, byte in (("first", first), ("last", ix.add(first, size - 1))):
            for bound in bounds_of_element(base.source, [byte]):
                yield bound._replace(what=f"the {what} byte")
