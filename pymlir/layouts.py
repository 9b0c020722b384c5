"""Linear layouts over GF(2): which element of a tile each register of each lane holds.

A linear map is a tuple of *bases*. Bit `n` of its input contributes `bases[n]`, and contributions
combine by XOR. The same maps say where an element lies in shared memory, swizzles included.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cache, reduce
from math import prod
from operator import xor
from typing import Any, Literal, NamedTuple, TypeVar

__all__ = ["Bases", "Layout", "Step", "apply", "solve"]

Bases = tuple[int, ...]
Level = Literal["register", "lane", "wave"]
Step = tuple[Level, int | None, int]
"""So many registers, lanes or waves lie along a dimension; with None, they hold copies."""

Number = TypeVar("Number")


def log2(count: int) -> int:
    """Rounded up."""
    return max(count - 1, 0).bit_length()


def power_of_two_above(count: int) -> int:
    """The least that is `count` or more."""
    return 1 << log2(count)


def identity(count: int) -> Bases:
    return tuple([1 << bit for bit in range(log2(count))])


@cache
def _fields(bases: Bases) -> list[tuple[int, int, list[int]]]:
    """Runs of output bits: the position and width of each, and where its inputs start."""
    found: list[tuple[int, int, list[int]]] = []
    for bit in range(max(bases, default=0).bit_length()):
        inputs = [n for n, basis in enumerate(bases) if basis >> bit & 1]
        position, width, starts = found[-1] if found else (0, 0, [])
        if inputs and position + width == bit and inputs == [start + width for start in starts]:
            found[-1] = position, width + 1, starts
        elif inputs:
            found.append((bit, 1, inputs))
    return found


def apply(bases: Bases, number: Number) -> Number:
    """The image of an integer, or of anything with an integer's operators, such as a `Form`."""
    given: Any = number
    total = given * 0
    for position, width, starts in _fields(bases):
        parts = [given // (1 << start) % (1 << width) for start in starts]
        total += reduce(xor, parts) * (1 << position)
    image: Number = total
    return image


@cache
def images(bases: Bases) -> tuple[int, ...]:
    """The image of each input, in order."""
    found = [0]
    for basis in bases:
        found += [each ^ basis for each in found]
    return tuple(found)


def solve(bases: Bases, image: int) -> int | None:
    """An input that has this image, if there is one. It uses the earliest bases that it can."""
    pivots: list[tuple[int, int]] = []

    def reduced(value: int, source: int) -> tuple[int, int]:
        for pivot, origin in pivots:
            if value ^ pivot < value:
                value, source = value ^ pivot, source ^ origin
        return value, source

    for bit, basis in enumerate(bases):
        if (row := reduced(basis, 1 << bit))[0]:
            pivots.append(row)
    rest, source = reduced(image, 0)
    return None if rest else source


def independent(bases: Iterable[int], known: Bases = ()) -> Bases:
    """Those that the earlier ones, and the `known` ones, do not span."""
    found: Bases = ()
    for basis in bases:
        if solve(known + found, basis) is None:
            found += (basis,)
    return found


class Layout(NamedTuple):
    """Maps (register, lane, wave) to an element's row-major number. All sizes are powers of two.

    A basis of 0 means that the lanes or waves which differ in that bit hold copies.
    """

    shape: tuple[int, ...]
    registers: Bases = ()
    lanes: Bases = ()
    waves: Bases = ()

    @staticmethod
    def of(shape: Sequence[int], *steps: Step) -> Layout:
        """Deal each dimension out from its fastest end, in the order of the steps.

        Lanes and waves beyond a dimension's end hold copies. Registers take what is left over,
        the last dimension first. So `of((16, 16), ("register", 0, 4), ("lane", 1, 16),
        ("lane", 0, 4))` gives lane `l` the rows `4 * (l // 16) + r` of column `l % 16`.
        """
        if any(size.bit_count() != 1 for size in (*shape, *[step[2] for step in steps])):
            raise ValueError(f"a layout's sizes are powers of two: {shape}, {steps}")
        empty = Layout(tuple(shape))
        left = [list(empty.bits_of(dim)) for dim in range(len(shape))]
        bases: dict[Level, list[int]] = {"register": [], "lane": [], "wave": []}
        for level, dim, count in steps:
            for _ in range(log2(count)):
                basis = left[dim].pop(0) if dim is not None and left[dim] else 0
                if basis or level != "register":
                    bases[level].append(basis)
        bases["register"] += [basis for bits in reversed(left) for basis in bits]
        return Layout(empty.shape, *map(tuple, bases.values()))

    @property
    def register_count(self) -> int:
        return 1 << len(self.registers)

    @property
    def threads(self) -> Bases:
        """The bases of `wave * lanes + lane`."""
        return self.lanes + self.waves

    def stride(self, dim: int) -> int:
        return prod(self.shape[dim + 1 :])

    def bits_of(self, dim: int) -> Bases:
        """The bits of an element's number that make up one coordinate."""
        return tuple([bit * self.stride(dim) for bit in identity(self.shape[dim])])

    def coordinates(self, element: int) -> tuple[int, ...]:
        return tuple([element // self.stride(dim) % size for dim, size in enumerate(self.shape)])

    def element(self, point: Iterable[int]) -> int:
        return sum([at * self.stride(dim) for dim, at in enumerate(point)])

    def at(self, register: int, lane: int = 0, wave: int = 0) -> tuple[int, ...]:
        """The coordinates of the element that is held there."""
        parts = apply(self.registers, register), apply(self.lanes, lane), apply(self.waves, wave)
        return self.coordinates(parts[0] ^ parts[1] ^ parts[2])

    def holder(self, *point: int) -> tuple[int, int, int]:
        """The first (register, lane, wave) that holds an element."""
        source = solve(self.registers + self.threads, self.element(point))
        if source is None:
            raise ValueError(f"nothing holds {point}")
        thread, register = divmod(source, self.register_count)
        return register, thread % (1 << len(self.lanes)), thread >> len(self.lanes)

    def along(self, dim: int, bases: Bases) -> Bases:
        """One coordinate of each of these bases."""
        return tuple([basis // self.stride(dim) % self.shape[dim] for basis in bases])

    def projected(self, shape: Sequence[int], dims: Sequence[int | None]) -> Layout:
        """The layout of a tile whose dimension `n` is this one's `dims[n]`, or its first part.

        That is a transpose, the result of a reduction, or the source of a broadcast. A dimension
        of size 1 may be None. Registers that would hold copies are dropped.
        """
        empty = Layout(tuple(shape))

        def moved(basis: int) -> int:
            point = self.coordinates(basis)
            pairs = zip(dims, shape, strict=True)
            return empty.element([0 if dim is None else point[dim] % size for dim, size in pairs])

        registers, lanes, waves = (tuple(map(moved, bases)) for bases in self[1:])
        return Layout(empty.shape, independent(registers), lanes, waves)

    def transposed(self, order: Sequence[int] = (1, 0)) -> Layout:
        return self.projected([self.shape[dim] for dim in order], order)

    def without(self, dims: Collection[int]) -> Layout:
        kept = [dim for dim in range(len(self.shape)) if dim not in dims]
        return self.projected([self.shape[dim] for dim in kept], kept)

    def reshaped(self, shape: Sequence[int]) -> Layout:
        return self._replace(shape=tuple(shape))

    def refined(self, count: int) -> Layout:
        """With `count` adjacent elements, in a lane's first registers, in place of each one."""
        registers, lanes, waves = [
            tuple([basis * count for basis in bases])
            for bases in (self.registers, self.lanes, self.waves)
        ]
        return Layout((*self.shape, count), identity(count) + registers, lanes, waves)

    def repeated(self, shape: Sequence[int]) -> Layout:
        """Of a larger tile, whose first block lies as this; further registers hold the others."""
        whole = Layout(tuple(shape))
        registers, lanes, waves = (
            tuple([whole.element(self.coordinates(basis)) for basis in bases])
            for bases in (self.registers, self.lanes, self.waves)
        )
        rest = [
            bit for dim, size in enumerate(self.shape) for bit in whole.bits_of(dim)[log2(size) :]
        ]
        return Layout(whole.shape, (*registers, *rest), lanes, waves)

    def run(self, dim: int) -> int:
        """How many adjacent elements along `dim` a lane holds, in whichever registers."""
        count = 1
        for bit in self.bits_of(dim):
            if bit not in self.registers or any(basis & bit for basis in self.threads):
                break
            count *= 2
        return count

    def registers_in(self, source: Layout) -> tuple[int, ...] | None:
        """For each register, the one of `source` with its element, if the lane has them all."""
        found = [solve(source.registers, basis) for basis in self.registers]
        if self.threads != source.threads or None in found:
            return None
        return images(tuple(found))

    def __str__(self) -> str:
        levels = {"registers": self.registers, "lanes": self.lanes, "waves": self.waves}
        return ", ".join(
            f"{name} {[list(self.coordinates(basis)) for basis in bases]}"
            for name, bases in levels.items()
        )
