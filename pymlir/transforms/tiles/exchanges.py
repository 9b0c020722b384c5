"""Moving a tile between layouts, and reducing it across lanes and waves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from pymlir.analysis.forms import Form
from pymlir.analysis.sizes import byte_size
from pymlir.dialects import arith, gpu, vector
from pymlir.dialects.vector.combining import combine
from pymlir.ir import (
    DenseElementsAttr,
    MLIRError,
    Type,
    Value,
    VectorType,
    element_type,
    i1,
    i8,
    i32,
    i64,
    index,
    with_element_type,
)
from pymlir.layouts import Layout, identity, images, solve
from pymlir.transforms import indices as ix
from pymlir.transforms.tiles.accesses import Access
from pymlir.transforms.tiles.fragments import Fragment, each_chunk, scalar
from pymlir.transforms.tiles.memory import Mover
from pymlir.transforms.tiles.points import PointBuilder, Points, guards
from pymlir.transforms.tiles.team import Team

_MOVABLE: dict[Type, Type] = {i1: i8, index: i64}
MOST_EXCHANGED_BYTES = 16 * 1024


def _cast(fragment: Fragment, element: Type) -> Fragment:
    """To a type that shuffles and memory take, or back."""

    def cast(value: Value) -> Value:
        kind = arith.TruncI if element is i1 else arith.ExtUI
        build = arith.IndexCast if index in (element, element_type(value.type)) else kind
        return build(value, type=with_element_type(value.type, element))

    return fragment if fragment.element is element else each_chunk(cast, fragment)


def _stacked(low: Fragment, high: Fragment, basis: int, lane_bit: int, new: int) -> Fragment:
    """Both halves, where the lane's bit now stands for `new`."""
    lanes = tuple([new if n == lane_bit else each for n, each in enumerate(low.layout.lanes)])
    layout = low.layout._replace(registers=(*low.layout.registers, basis), lanes=lanes)
    return Fragment(layout, low.element, [*low.registers, *high.registers])


class Exchanges:
    """Builds, within one block, what moves data among a team."""

    def __init__(self, team: Team, points: Points, build: PointBuilder) -> None:
        self.team, self.points, self.build = team, points, build

    def convert(self, fragment: Fragment, layout: Layout) -> Fragment:
        if moved := fragment.reordered(layout):
            return moved
        movable = _cast(fragment, _MOVABLE.get(fragment.element, fragment.element))
        if fragment.layout.waves == layout.waves:
            movable = self._by_shuffles(movable, layout)
        else:
            movable = self._through_memory(movable, layout)
        result = _cast(movable, fragment.element).reordered(layout)
        assert result is not None
        return result

    def _shuffle(self, fragment: Fragment, offset: Value, mode: str) -> Fragment:
        width = arith.Constant(self.team.wave_size or self.team.lanes, i32)
        return each_chunk(lambda part: gpu.Shuffle(part, offset, width, mode).results[0], fragment)

    def _selector(self, lane_bit: int) -> Callable[[Fragment, Fragment], Fragment]:
        """Gives the first of two in the lanes that have this bit, and else the second."""
        bit = self.team.image((0,) * lane_bit + (1,))
        is_set = self.build.condition(guards("ne", bit, Form()))
        assert is_set is not None
        return partial(each_chunk, partial(arith.Select, is_set))

    def _by_shuffles(self, fragment: Fragment, target: Layout) -> Fragment:
        """Trade bits between the registers and the lanes, then renumber the lanes."""
        spare = [basis for basis in fragment.layout.registers if basis not in target.registers]
        for bit, basis in enumerate(fragment.layout.lanes):
            if basis not in target.registers:
                continue
            select, offset = self._selector(bit), arith.Constant(1 << bit, i32)
            given = target.lanes[bit] if target.lanes[bit] in spare else spare[0] if spare else 0
            if given:
                spare.remove(given)
            low, high = fragment.halves(given) if given else (fragment, fragment)
            other = self._shuffle(select(low, high) if given else fragment, offset, "xor")
            fragment = _stacked(select(other, low), select(high, other), basis, bit, given)
        for basis in spare:
            lanes = list(fragment.layout.lanes)
            wanted = target.lanes.index(basis)
            bit = wanted if not lanes[wanted] else lanes.index(0)
            lanes[bit], (low, high) = basis, fragment.halves(basis)
            fragment = self._selector(bit)(high, low)
            fragment = fragment._replace(layout=fragment.layout._replace(lanes=tuple(lanes)))
        if fragment.layout.lanes == target.lanes:
            return fragment
        sources = tuple([solve(fragment.layout.lanes, basis) or 0 for basis in target.lanes])
        if self.team.wave_size > self.team.lanes:
            sources += identity(self.team.wave_size)[len(sources) :]
        source = arith.IndexCast(self.build(self.team.image(sources)), type=i32)
        moved = self._shuffle(fragment, source, "idx")
        return moved._replace(layout=moved.layout._replace(lanes=target.lanes))

    def _through_memory(self, fragment: Fragment, target: Layout) -> Fragment:
        if self.team.scratch is None:
            raise MLIRError("a tile would have to move between waves, which share no memory here")
        kept = [basis for basis in fragment.layout.registers if basis in target.registers]
        if kept and prod(target.shape) * byte_size(fragment.element) > MOST_EXCHANGED_BYTES:
            return self._by_halves(fragment, target, max(kept))
        access = Access(
            self.points, self.team.scratch(target.shape, fragment.element), target.shape
        )
        mover = partial(Mover, access, team=self.team, build=self.build, fetch=_no_operands)
        mover(fragment.layout).write(fragment)
        gpu.Barrier()
        moved = mover(target).read()
        gpu.Barrier()
        return moved

    def _by_halves(self, fragment: Fragment, target: Layout, basis: int) -> Fragment:
        """One after the other, through one buffer of half the size."""
        shape = [
            size // 2 if basis in target.bits_of(dim) else size
            for dim, size in enumerate(target.shape)
        ]

        def halved(layout: Layout) -> Layout:
            parts = layout.reshaped((prod(shape) // basis, 2, basis))
            return parts.without([1]).reshaped(shape)

        registers = [
            register
            for half in fragment.halves(basis)
            for register in self.convert(
                half._replace(layout=halved(half.layout)), halved(target)
            ).registers
        ]
        order = (*[each for each in target.registers if each != basis], basis)
        return Fragment(target._replace(registers=order), fragment.element, registers)

    def reduce(self, kind: str, fragment: Fragment, dims: Sequence[int]) -> Fragment:
        """As a tree of fixed shape: over registers, then lanes, then waves."""
        layout = fragment.layout
        reduced = {basis for dim in dims for basis in layout.bits_of(dim)}
        for basis in reversed([each for each in layout.registers if each in reduced]):
            fragment = each_chunk(partial(combine, kind), *fragment.halves(basis))
        element = fragment.element
        fragment = _cast(fragment, i64 if element is index else element)
        bits = [bit for bit, basis in enumerate(layout.lanes) if basis in reduced]
        for first in [bit for bit in bits if bit - 1 not in bits]:
            size = 1 << next(n for n in range(len(bits) + 1) if first + n not in bits)
            parts = [
                gpu.SubgroupReduce(scalar(each), kind, False, size, 1 << first)
                for each in fragment.registers
            ]
            fragment = Fragment.of(fragment.layout, parts)
        fragment = _cast(fragment, element)
        result = fragment.layout.without(dims)
        across = [bit for bit, basis in enumerate(layout.waves) if basis in reduced]
        if not across:
            return fragment._replace(layout=result)
        # Each wave's part gets a place along a new last dimension, which every lane then gathers.
        count = 1 << len(across)
        registers, lanes, waves = ([b * count for b in bases] for bases in result[1:])
        gathered = Layout(
            (*result.shape, count), (*identity(count), *registers), tuple(lanes), tuple(waves)
        )
        for number, bit in enumerate(across):
            waves[bit] = 1 << number
        spread = gathered._replace(registers=tuple(registers), waves=tuple(waves))
        parts_of_all = self.convert(fragment._replace(layout=spread), gathered)
        return self.reduce(kind, parts_of_all, [len(result.shape)])

    def coordinates(self, layout: Layout, dim: int) -> Fragment:
        """Each element's coordinate along `dim`."""
        own = layout.projected([layout.shape[dim]], [dim])
        type = VectorType([own.register_count], index)
        steps = arith.Constant(DenseElementsAttr.of(type, list(images(own.registers))))
        first = vector.Broadcast(self.build(self.team.origin(own)[0]), type=type)
        line = Fragment.of(own, [arith.AddI(first, steps)])
        return Fragment(layout, index, line.picked(layout.along(dim, layout.registers)))

    def within(self, layout: Layout, bounds: Sequence[ix.Index]) -> Fragment | None:
        """Whether each element's coordinates are below the bounds; None if all are."""
        mask = None
        for dim, bound in enumerate(bounds):
            if not isinstance(bound, int) or bound < layout.shape[dim]:
                limit = Fragment.splat(layout, ix.value(bound))
                below = each_chunk(partial(arith.CmpI, "slt"), self.coordinates(layout, dim), limit)
                mask = each_chunk(arith.AndI, mask, below) if mask else below
        return mask

    def padded_with(self, fragment: Fragment, bounds: Sequence[int], number: float) -> Fragment:
        """With a number in place of the elements beyond the bounds."""
        if (mask := self.within(fragment.layout, bounds)) is None:
            return fragment
        filler = Fragment.splat(fragment.layout, arith.Constant(number, fragment.element))
        return each_chunk(arith.Select, mask, fragment, filler)


def _no_operands(value: Value, layout: Layout) -> Fragment:
    raise AssertionError("a plain access has no operands")
