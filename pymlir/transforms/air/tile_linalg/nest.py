"""A structured op as a loop nest whose operands can be read and written at any point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import gcd
from typing import Any

from pymlir.dialects import affine, linalg, memref, vector
from pymlir.ir import (
    AffineDim,
    AffineMap,
    FloatType,
    IntegerType,
    MemRefType,
    Value,
    VectorType,
    bit_width,
    element_type,
    insert,
)
from pymlir.transforms import indices as ix
from pymlir.transforms.air.copies import WIDE_BYTES
from pymlir.transforms.air.tile_linalg.kernel import divides
from pymlir.transforms.air.tile_linalg.placement import starts_aligned
from pymlir.transforms.indices import Index

Point = Mapping[int, Index]
"""A value for each loop that matters, by its position."""


def load(buffer: Value, at: Sequence[Index], width: int = 1) -> Value:
    """One element, or a vector of `width` that is aligned to its size."""
    subscripts, element = list(map(ix.value, at)), element_type(buffer.type)
    if width == 1:
        return memref.Load(buffer, subscripts)
    alignment = width * bit_width(element) // 8
    return vector.Load(buffer, subscripts, alignment=alignment, type=VectorType([width], element))


def store(piece: Value, buffer: Value, at: Sequence[Index]) -> None:
    """The inverse of `load`."""
    subscripts = list(map(ix.value, at))
    if piece.type is element_type(buffer.type):
        memref.Store(piece, buffer, subscripts)
    else:
        assert isinstance(piece.type, VectorType)
        alignment = piece.type.num_elements * bit_width(piece.type.element) // 8
        vector.Store(piece, buffer, subscripts, alignment=alignment)


def split(piece: Value, width: int) -> list[Value]:
    return [piece] if width == 1 else [vector.Extract.at(piece, n) for n in range(width)]


def join(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    return vector.FromElements(parts, type=VectorType([len(parts)], parts[0].type))


class Operand:
    """A memref or scalar, with the map from the loops to its element."""

    def __init__(self, value: Value, map: AffineMap, is_read: bool) -> None:
        self.value = value
        self.map = map
        self.is_read = is_read
        self.is_buffer = isinstance(value.type, MemRefType)
        self.element = element_type(value.type) if self.is_buffer else value.type
        self.loops = {
            leaf.position for e in map.results for leaf in e.walk() if isinstance(leaf, AffineDim)
        }
        is_plain = isinstance(self.element, IntegerType | FloatType)
        bits = bit_width(self.element) if is_plain else 0
        self.element_bytes = bits // 8 if bits in (8, 16, 32, 64) else 0
        """0 where vectors of the element are not laid out as its arrays are."""
        self.fastest = self._fastest_loop()
        """The loop along which the elements are adjacent, if there is one."""
        self.unknown_length = 1
        """What dynamic lengths are taken to be multiples of; 0 for anything."""

    def _fastest_loop(self) -> int | None:
        strided, positions = getattr(self.value.type, "strided", None), self.map.positions
        if not (strided and positions and self.map.is_projected_permutation()):
            return None
        return positions[-1] if strided.strides[-1] == 1 and self.element_bytes else None

    def _lengths(self) -> list[int | None]:
        """What the width of an aligned access must divide: row length, offset and outer strides."""
        type: Any = self.value.type
        layout = [type.strided.offset, *type.strided.strides[:-1]] if type.layout else []
        return [type.shape[-1], *layout]

    def width_along(self, loop: int) -> int:
        """How many elements one aligned access can take along this loop."""
        if loop != self.fastest or not starts_aligned(self.value):
            return 1
        lengths = [self.unknown_length if each is None else each for each in self._lengths()]
        return gcd(WIDE_BYTES // self.element_bytes, *lengths)

    def assume_widest(self) -> list[Value]:
        """Take dynamic lengths to allow the widest access; builds the conditions for that."""
        self.unknown_length = 0
        if self.fastest is None or (width := self.width_along(self.fastest)) == 1:
            return []
        found: list[Value] = []
        if None in (lengths := self._lengths()):
            parts = memref.ExtractStridedMetadata(self.value)
            values = [parts.sizes[-1], parts.offset, *parts.strides]
            found = [value for value, known in zip(values, lengths, strict=False) if known is None]
        return [ix.compare("eq", ix.remainder(each, width), 0) for each in found]

    def _subscripts(self, point: Point) -> list[Index]:
        dims = range(self.map.num_dims)
        return [
            point[expr.position]
            if isinstance(expr, AffineDim)
            else affine.Apply(
                AffineMap(len(dims), 0, (expr,)), [ix.value(point.get(n, 0)) for n in dims]
            )
            for expr in self.map.results
        ]

    def piece(self, point: Point, width: int = 1) -> Value:
        """The element at `point`, or a vector that starts there."""
        return load(self.value, self._subscripts(point), width) if self.is_buffer else self.value

    def read(self, point: Point, loop: int, count: int) -> list[Value]:
        """`count` elements along `loop`, from a multiple of `count`."""
        if loop not in self.loops:
            return [self.piece(point)] * count
        width = gcd(count, self.width_along(loop))
        starts = [{**point, loop: ix.add(point[loop], n)} for n in range(0, count, width)]
        return [part for start in starts for part in split(self.piece(start, width), width)]

    def write(self, parts: Sequence[Value], point: Point, loop: int) -> None:
        """The inverse of `read`."""
        width = gcd(len(parts), self.width_along(loop))
        for n in range(0, len(parts), width):
            start = {**point, loop: ix.add(point[loop], n)} if n else point
            store(join(parts[n : n + width]), self.value, self._subscripts(start))


class Nest:
    """Made just before the op, where it builds the sizes that are dynamic."""

    def __init__(self, op: linalg.StructuredOp) -> None:
        self.body = op.payload
        self.operands = [
            Operand(value, map, argument.has_uses)
            for value, map, argument in zip(op.operands, op.maps, self.body.arguments, strict=True)
        ]
        self.ins, self.outs = self.operands[: len(op.ins)], self.operands[len(op.ins) :]
        self.sizes: dict[int, Index] = {}
        for loop, static in enumerate(op.loop_sizes):
            self.sizes[loop] = memref.Dim(*op.loop_extents[loop]) if static is None else static
        self.parallel = list(op.maps[-1].positions or ())
        """In the order of the last output's dimensions."""
        self.reduced = [loop for loop in self.sizes if loop not in self.parallel]
        self.uses_indices = any(op.walk(linalg.Index))

    def apply(self, elements: Sequence[Value | None], point: Point) -> list[Value]:
        """Build the body for one element of each operand that it reads. Gives those of `outs`."""
        values: dict[Any, Any] = dict(zip(self.body.arguments, elements, strict=True))
        for op in self.body.ops[:-1]:
            if isinstance(op, linalg.Index):
                values[op] = ix.value(point[op.dim])
                continue
            for inner in insert(op.clone(values)).walk(linalg.Index):
                inner.replace_with(ix.value(point[inner.dim]))
        return [values.get(each, each) for each in self.body.terminator.operands]

    def clamped(self, loop: int, at: Index, tile: int, width: int = 1) -> Index:
        """`at`, or the last place where `width` elements fit if a tile may overhang the loop.

        What is read there is never used, and reading needs no branch.
        """
        size = self.sizes[loop]
        return at if divides(tile, size) else ix.minimum(at, ix.subtract(size, width))

    def within(self, loop: int, at: Index, tile: int) -> list[Value]:
        """The condition that `at` is inside the loop, unless tiles cannot overhang it."""
        return [] if divides(tile, self.sizes[loop]) else [ix.compare("slt", at, self.sizes[loop])]
