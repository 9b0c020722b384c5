"""A structured op as loops over flat memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

from pymlir.analysis.forms import Form
from pymlir.analysis.integers import Integers
from pymlir.analysis.memory import Aliases, is_memref
from pymlir.dialects import affine, linalg, memref
from pymlir.dialects.affine.flattening import ONE, linear_terms
from pymlir.dialects.memref.base import ranked
from pymlir.ir import (
    AffineDim,
    AffineExpr,
    AffineMap,
    Block,
    Value,
    at_start,
    clone_region,
)
from pymlir.ir.block import erase_blocks
from pymlir.ods import effects_of
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg.cpu.complex_parts import interleaved, is_complex, parts_of, split_body
from pymlir.transforms.memref.metadata import flat_view, strided_metadata


class Stream(NamedTuple):
    """The element `start + sum(point * strides)` of a buffer; with no buffer, that number."""

    buffer: Value | None
    start: Index
    strides: Sequence[Index]
    part: int | None = None
    """0 for the real parts of complex numbers, and 1 for the imaginary ones, which come next."""

    def is_adjacent(self, loop: int) -> bool:
        """Whether a loop stays at one element, or goes to the next."""
        return self.strides[loop] in (0, 1 if self.part is None else 2)


def is_vectorizable(op: linalg.StructuredOp) -> bool:
    """Whether each parallel point writes elements of its own, and the body only reads others."""
    parallel = [loop for loop, kind in enumerate(op.iterators) if kind == "parallel"]
    written = [map.positions for map in op.maps[len(op.ins) :]]
    effects, aliases = [effects_of(each) for each in op.payload], Aliases()
    return (
        bool(written)
        and all(each is not None and sorted(each) == parallel for each in written)
        and all(ranked(each).strided is not None for each in op.operands if is_memref(each))
        and all(
            found is not None
            and all(
                kind == "read" and not any(aliases.may_alias(buffer, each) for each in op.outs)
                for kind, buffer in found
            )
            for found in effects
        )
    )


def _coefficients(expr: AffineExpr, loops: int) -> tuple[list[int], int] | None:
    """The factor of each loop, and the constant, if the expression is linear."""
    terms = linear_terms(expr)
    if terms is None:
        return None
    return [terms.get(AffineDim(loop), 0) for loop in range(loops)], terms.get(ONE, 0)


class Nest:
    """`streams` gives the body's arguments, and its `linalg.index` ops, at each point.

    Loops of one trip are dropped, and those that walk memory as one are merged.
    """

    def __init__(self, op: linalg.StructuredOp, fills: Mapping[Value, Value]) -> None:
        self._region = clone_region(op.regions[0])
        self.body: Block = self._region.entry
        self.sizes: list[Index] = [
            memref.Dim(value, dim) if (size := ranked(value).shape[dim]) is None else size
            for _, (value, dim) in sorted(op.loop_extents.items())
        ]
        self.is_reduction = [kind == "reduction" for kind in op.iterators]
        self.streams: dict[Value, Stream] = {}
        self.outputs: Sequence[Value] = self.body.arguments[len(op.ins) :]
        self.fills: dict[Value, Value] = {
            a: fills[v] for a, v in zip(self.outputs, op.outs, strict=True) if v in fills
        }
        """What an output's elements start as, in place of those in memory."""
        for argument, operand, map in zip(self.body.arguments, op.operands, op.maps, strict=True):
            if not is_memref(operand):
                argument.replace_all_uses_with(operand)
            elif argument.has_uses or argument in self.outputs:
                self._add_operand(argument, operand, map)
        for index in [each for each in self._region.walk() if isinstance(each, linalg.Index)]:
            self.body.insert(index.detach(), self.body.first_op)
            steps = [int(loop == index.dim) for loop in range(len(self.sizes))]
            self.streams[index] = Stream(None, 0, steps)
        self._merge_loops()
        if any(is_complex(v) for op in self.body for v in op.operands):
            self._split_complex_numbers()

    def _split_complex_numbers(self) -> None:
        pairs = split_body(self.body)
        self.outputs = [part for each in self.outputs for part in pairs.get(each, [each])]
        for whole, pair in pairs.items():
            if whole in self.fills:
                self.fills.update(zip(pair, parts_of(self.fills.pop(whole)), strict=True))
            if (stream := self.streams.pop(whole, None)) and stream.buffer is not None:
                buffer, strides = (
                    interleaved(stream.buffer),
                    [ix.multiply(n, 2) for n in stream.strides],
                )
                for part, key in enumerate(pair):
                    self.streams[key] = Stream(
                        buffer, ix.dot([stream.start], [2], part), strides, part
                    )

    @property
    def sizes_of_parallel_loops(self) -> list[Index]:
        return [
            size for size, reduces in zip(self.sizes, self.is_reduction, strict=True) if not reduces
        ]

    @property
    def yielded(self) -> Sequence[Value]:
        return self.body.terminator.operands

    def _add_operand(self, argument: Value, operand: Value, map: AffineMap) -> None:
        loops = len(self.sizes)
        linear = [_coefficients(expr, loops) for expr in map.results]
        if None in linear:
            with at_start(self.body):
                point: list[Value] = [linalg.Index(loop) for loop in range(loops)]
                place = [affine.Apply(AffineMap(loops, 0, (expr,)), point) for expr in map.results]
                argument.replace_all_uses_with(memref.Load(operand, place))
            return
        (flat, first), (_, shape, strides) = flat_view(operand), strided_metadata(operand)
        if ranked(operand).layout is None:  # In terms of the loops, so that they can be merged.
            pairs = zip(map.results, shape, strict=True)
            shape = [
                self.sizes[e.position] if isinstance(e, AffineDim) and not isinstance(n, int) else n
                for e, n in pairs
            ]
            strides = ix.row_major(shape)
        factors, constants = (
            [each[0] for each in linear if each],
            [each[1] for each in linear if each],
        )
        steps = [ix.dot([each[loop] for each in factors], strides) for loop in range(loops)]
        start = ix.dot(constants, strides, first)
        self.streams[argument] = Stream(flat, start, steps)

    def _merge_loops(self) -> None:
        integers = Integers()

        def form(entry: Index) -> Form:
            return Form(entry) if isinstance(entry, int) else integers[entry]

        def encloses(outer: int, inner: int) -> bool:
            return self.is_reduction[outer] == self.is_reduction[inner] and all(
                form(each.strides[outer]) == form(each.strides[inner]) * form(self.sizes[inner])
                for each in self.streams.values()
            )

        kept = [loop for loop, size in enumerate(self.sizes) if size != 1]
        for outer in reversed(kept[:]):
            # The order of reductions stays, so only the next one of its kind can take one in.
            later = [
                n for n in kept if n > outer and self.is_reduction[n] == self.is_reduction[outer]
            ]
            for inner in later[:1] if self.is_reduction[outer] else later:
                if encloses(outer, inner):
                    self.sizes[inner] = ix.multiply(self.sizes[outer], self.sizes[inner])
                    kept.remove(outer)
                    break
        self.sizes = [self.sizes[loop] for loop in kept]
        self.is_reduction = [self.is_reduction[loop] for loop in kept]
        for key, stream in self.streams.items():
            self.streams[key] = stream._replace(strides=[stream.strides[loop] for loop in kept])

    def offset(self, stream: Stream, loops: Sequence[int], number: Index) -> Index:
        """How far a stream has moved at the `number`th point of these loops, in row-major order."""
        point = ix.digits(number, [self.sizes[loop] for loop in reversed(loops)])[::-1]
        return ix.dot(point, [stream.strides[loop] for loop in loops])

    def count(self, loops: Sequence[int]) -> Index:
        return ix.product([self.sizes[loop] for loop in loops])

    def part(self, loop: int, first: Index, end: Index) -> Nest:
        """The same, for a range of one loop's trips."""
        part = copy(self)
        part.sizes = [*self.sizes[:loop], ix.subtract(end, first), *self.sizes[loop + 1 :]]
        part.streams = {
            key: each._replace(start=ix.dot([first], [each.strides[loop]], each.start))
            for key, each in self.streams.items()
        }
        return part

    def with_one_trip(self, loops: Sequence[int]) -> Nest:
        part = copy(self)
        part.sizes = [1 if loop in loops else size for loop, size in enumerate(self.sizes)]
        part.streams = dict(self.streams)
        part._merge_loops()
        return part

    def release(self) -> None:
        """Drop the copy of the body, which uses values from outside."""
        erase_blocks(self._region.blocks)
