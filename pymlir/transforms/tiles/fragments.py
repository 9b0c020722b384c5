"""The registers in which a work-item holds its part of a tile."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from pymlir.dialects import vector
from pymlir.ir import Type, Value, VectorType, element_type
from pymlir.layouts import Layout, images, power_of_two_above, solve

CHUNK = 16
"""The registers that one elementwise op handles. LLVM is slow on much longer vectors."""

Piece = Value | Callable[[], Value]
"""A scalar or a 1-D vector; or what builds one, when it is first needed."""
Register = tuple[Piece, int]


def shape_of(value: Value) -> tuple[int, ...]:
    """Of a tile; () for a scalar."""
    return tuple(value.type.static_shape) if isinstance(value.type, VectorType) else ()


def padded_shape(value: Value) -> tuple[int, ...]:
    """The shape that a tile's layouts have. What lies in the padding means nothing."""
    return tuple(map(power_of_two_above, shape_of(value)))


def registers_of(value: Value) -> list[Register]:
    return [(value, number) for number in range((shape_of(value) or (1,))[0])]


def lazily(build: Callable[[], Value], count: int) -> list[Register]:
    piece = cache(build)
    return [(piece, number) for number in range(count)]


def _built(piece: Piece) -> Value:
    return piece if isinstance(piece, Value) else piece()


def scalar(register: Register) -> Value:
    piece = _built(register[0])
    return vector.Extract.at(piece, register[1]) if shape_of(piece) else piece


def joined(registers: Sequence[Register]) -> Value:
    """One vector. It builds nothing if the registers are one already."""
    sources = list(dict.fromkeys([_built(piece) for piece, _ in registers]))
    type = VectorType([len(registers)], element_type(sources[0].type))
    if not all(map(shape_of, sources)):
        if len(sources) == 1:
            return vector.Broadcast(sources[0], type=type)
        return vector.FromElements([scalar(each) for each in registers], type=type)
    if len(sources) > 2:
        half = len(registers) // 2
        return vector.Shuffle(
            joined(registers[:half]), joined(registers[half:]), range(len(registers))
        )
    size = shape_of(sources[0])[0]
    mask = [number + size * (_built(piece) is not sources[0]) for piece, number in registers]
    if mask == list(range(size)):
        return sources[0]
    return vector.Shuffle(sources[0], sources[-1], mask)


class Fragment(NamedTuple):
    """Reordering registers is free: vectors are built only when an op asks for one."""

    layout: Layout
    element: Type
    registers: Sequence[Register]

    @staticmethod
    def of(layout: Layout, pieces: Iterable[Value]) -> Fragment:
        registers = [each for piece in pieces for each in registers_of(piece)]
        return Fragment(layout, element_type(_built(registers[0][0]).type), registers)

    @staticmethod
    def splat(layout: Layout, value: Value) -> Fragment:
        return Fragment(layout, value.type, [(value, 0)] * layout.register_count)

    def whole(self) -> Value:
        return joined(self.registers)

    def chunks(self, size: int = CHUNK) -> list[Value]:
        starts = range(0, len(self.registers), size)
        return [joined(self.registers[start : start + size]) for start in starts]

    def picked(self, bases: Sequence[int], start: int = 0) -> list[Register]:
        """The registers of the elements that `bases` span, counted from the element `start`."""
        first, *steps = [solve(self.layout.registers, basis) for basis in (start, *bases)]
        assert first is not None and None not in steps
        return [self.registers[first ^ step] for step in images(tuple(steps))]

    def reordered(self, layout: Layout) -> Fragment | None:
        """In another layout, if the lane has all that it needs for that."""
        order = layout.registers_in(self.layout)
        return order and Fragment(layout, self.element, [self.registers[n] for n in order]) or None

    def halves(self, basis: int) -> tuple[Fragment, Fragment]:
        """The registers whose elements lack a bit, and those that have it."""
        rest = tuple([each for each in self.layout.registers if each != basis])
        layout = self.layout._replace(registers=rest)
        low, high = (Fragment(layout, self.element, self.picked(rest, at)) for at in (0, basis))
        return low, high


def each_chunk(build: Callable[..., Value], *fragments: Fragment) -> Fragment:
    """Apply an elementwise builder to fragments of one layout."""
    chunks = zip(*[each.chunks() for each in fragments], strict=True)
    return Fragment.of(fragments[0].layout, [build(*operands) for operands in chunks])
