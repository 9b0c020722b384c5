"""The tiling interface: how an op computes one box of its iterations. `tiling_of` finds an op's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

from pymlir.dialects import linalg, memref, tensor
from pymlir.dialects._views import Mixed, SliceOp, as_value, known_int, slice_fields, static_or_none
from pymlir.dialects.affine.builders import apply, d0, d1, s0
from pymlir.dialects.affine.flattening import ONE, linear_terms
from pymlir.dialects.linalg.base import is_buffer, is_tensor, shape_of
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import AffineDim, AffineMap, Operation, Value, after, insert
from pymlir.rewrite import folded


class Box(NamedTuple):
    """Part of an iteration space, or of a tensor."""

    offsets: Sequence[Mixed]
    sizes: Sequence[Mixed]

    @staticmethod
    def whole(sizes: Sequence[Mixed]) -> Box:
        return Box([0] * len(sizes), sizes)

    def with_(self, dim: int, offset: Mixed, size: Mixed) -> Box:
        offsets, sizes = list(self.offsets), list(self.sizes)
        offsets[dim], sizes[dim] = offset, size
        return Box(offsets, sizes)

    @property
    def fields(self) -> Any:
        """What the constructors of slice ops take."""
        return slice_fields(self.offsets, self.sizes, [1] * len(self.sizes))


class Tile(NamedTuple):
    """The op that computes a box, and its part of each result."""

    op: Operation
    values: Sequence[Value]


def dimension(value: Value, dim: int) -> Mixed:
    """One size of a tensor or memref."""
    if (size := shape_of(value)[dim]) is not None:
        return size
    return folded((tensor.Dim if is_tensor(value) else memref.Dim)(value, as_value(dim)))


def dimensions(value: Value) -> list[Mixed]:
    return [dimension(value, dim) for dim in range(len(shape_of(value)))]


def box_of(slice: SliceOp) -> Box | None:
    """None if the slice has strides."""
    is_dense = all(known_int(each) == 1 for each in slice.mixed_strides)
    return Box(slice.mixed_offsets, slice.mixed_sizes) if is_dense else None


def part_of(whole: Value, box: Box, drop: Collection[int] = ()) -> Value:
    """A slice of a tensor or memref, less the unit dimensions in `drop`."""
    if is_buffer(whole):
        return memref.subview(whole, *box, drop=drop)
    shape = [static_or_none(size) for dim, size in enumerate(box.sizes) if dim not in drop]
    return tensor.ExtractSlice(whole, *box.fields, type=type_of(whole).with_(shape=tuple(shape)))


def with_operands(op: Operation, operands: Sequence[Value], outs: Sequence[Value]) -> Any:
    """Build a copy of `op` on other operands, whose results have the types of `outs`."""
    copy = op.clone()
    types = [each.type for each in outs if is_tensor(each)]
    twin = op.create(operands, types, op.attributes, copy.regions, site=op.site)
    copy.erase()
    return insert(twin)


class Tiling:
    """What tiling and fusion ask of an op. Each method builds at the insertion point."""

    def __init__(self, op: Any) -> None:
        self.op = op

    @property
    def iterators(self) -> Sequence[str]:
        """Each loop's kind: "parallel", "reduction", or "whole" if it cannot be tiled."""
        raise NotImplementedError

    def destinations(self) -> Sequence[Value]:
        """The tensors that become the results, or the memrefs that are written."""
        raise NotImplementedError

    def domain(self) -> Sequence[Mixed]:
        """The size of each loop."""
        raise NotImplementedError

    def tile(self, box: Box, destinations: Sequence[Value]) -> Tile:
        """Compute these iterations, with these in place of the op's own destinations."""
        raise NotImplementedError

    def result_box(self, number: int, box: Box) -> Box:
        """Where these iterations write in a result."""
        return box

    def iterations_for(self, number: int, box: Box) -> Box | None:
        """The iterations that compute just this part of a result, if there are such."""
        return box


@singledispatch
def tiling_of(op: Operation) -> Tiling | None:
    """None if the op cannot be tiled. `tiling_of.register(op_class, tiling_class)` adds one."""
    return None


class StructuredTiling(Tiling):
    """Slices each operand by its indexing map."""

    op: linalg.StructuredOp

    @property
    def iterators(self) -> Sequence[str]:
        tangled = {
            each.position
            for map in self.op.maps
            for expr in map.results
            if not _is_rising(expr)
            for each in expr.walk()
            if isinstance(each, AffineDim)
        }
        return ["whole" if n in tangled else kind for n, kind in enumerate(self.op.iterators)]

    def destinations(self) -> Sequence[Value]:
        return self.op.outs

    def domain(self) -> Sequence[Mixed]:
        sizes = [dimensions(each) for each in self.op.operands]
        extents = sorted(self.op.loop_extents.items())
        return [sizes[self.op.operands.index(value)][dim] for _, (value, dim) in extents]

    def parts(self, box: Box, operands: Sequence[Value], maps: Sequence[AffineMap]) -> list[Value]:
        """What these iterations touch of each operand."""
        lasts = [apply(d0 - 1, [size]) for size in box.sizes]
        boxes = [
            _touched(value, map, box.offsets, lasts) if map.results else None
            for value, map in zip(operands, maps, strict=True)
        ]
        return [part_of(v, b) if b else v for v, b in zip(operands, boxes, strict=True)]

    def tile(self, box: Box, destinations: Sequence[Value]) -> Tile:
        parts = self.parts(box, [*self.op.ins, *destinations], self.op.maps)
        tiled = with_operands(self.op, parts, parts[len(self.op.ins) :])
        offset_indices(tiled, box.offsets)
        return Tile(tiled, tiled.results)

    def result_box(self, number: int, box: Box) -> Box:
        lasts = [apply(d0 - 1, [size]) for size in box.sizes]
        map = self.op.maps[len(self.op.ins) + number]
        return _touched(self.op.outs[number], map, box.offsets, lasts)

    def iterations_for(self, number: int, box: Box) -> Box | None:
        map = self.op.maps[len(self.op.ins) + number]
        if not map.is_projected_permutation() or "whole" in self.iterators:
            return None
        found = Box.whole(self.domain())
        for loop, offset, size in zip(map.positions or (), *box, strict=True):
            found = found.with_(loop, offset, size)
        return found


def _is_rising(expr: Any) -> bool:
    terms = linear_terms(expr)
    return terms is not None and all(factor > 0 for factor in terms.values())


def _touched(value: Value, map: AffineMap, firsts: Sequence[Mixed], lasts: Sequence[Mixed]) -> Box:
    """A subscript's constant stays in the tile's map, so the box starts that much earlier."""
    offsets: list[Mixed] = []
    sizes: list[Mixed] = []
    for dim, expr in enumerate(map.results):
        is_sliced = _is_rising(expr) and not expr.is_symbolic
        constant = (linear_terms(expr) or {}).get(ONE, 0)
        offsets.append(apply(expr - constant, firsts) if is_sliced else 0)
        sizes.append(
            apply(s0 + 1, (), [apply(expr, lasts)]) if is_sliced else dimension(value, dim)
        )
    return Box(offsets, sizes)


def offset_indices(op: linalg.StructuredOp, offsets: Sequence[Mixed]) -> None:
    """Make the `linalg.index` ops of a tile give positions in the whole."""
    for each in op.walk(linalg.Index):
        if each.parent_op is op and each.has_uses:
            users = each.users
            with after(each):
                moved = as_value(apply(d0 + d1, [each, offsets[each.dim]]))
            each.replace_all_uses_with(moved, where=users.__contains__)


tiling_of.register(linalg.StructuredOp, StructuredTiling)
