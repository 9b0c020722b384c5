"""A lane's loads and stores of its part of a tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from pymlir.analysis.alignment import WIDEST_ACCESS
from pymlir.analysis.forms import Form
from pymlir.dialects import arith, memref, scf, vector, warp
from pymlir.ir import Value, VectorType
from pymlir.layouts import Bases, Layout, identity, images
from pymlir.transforms import indices as ix
from pymlir.transforms.tiles.accesses import Access
from pymlir.transforms.tiles.fragments import Fragment, Register, joined, lazily, scalar
from pymlir.transforms.tiles.points import Guard, Point, PointBuilder, guards
from pymlir.transforms.tiles.team import Team

Fetch = Callable[[Value, Layout], Fragment]


def _with_first(layout: Layout, first: Bases) -> Layout:
    return layout._replace(registers=(*first, *[b for b in layout.registers if b not in first]))


class Mover:
    """Moves one access's tile in one layout. `fetch` gives its other operands."""

    def __init__(
        self, access: Access, layout: Layout, team: Team, build: PointBuilder, fetch: Fetch
    ) -> None:
        self.access, self.team, self.build, self.fetch = access, team, build, fetch
        dim = access.fastest
        self.width = 1 if dim is None else min(access.width, layout.run(dim))
        run = () if dim is None else layout.bits_of(dim)[: self.width.bit_length() - 1]
        self.layout = _with_first(layout, run)
        self.origin = team.origin(layout)

    def _point(self, element: int, origin: Sequence[Form]) -> Point:
        steps = self.layout.coordinates(element)
        return tuple([at + step for at, step in zip(origin, steps, strict=True)])

    def _place(self, register: int, more: Sequence[Guard] = ()) -> tuple[list[Value], Value | None]:
        """The subscripts of a register's element, and the condition for touching it."""
        access, layout = self.access, self.layout
        element = images(layout.registers)[register]
        point = self._point(element, self.origin)
        subscripts = [self.build(each) for each in access.subscripts(point)]
        condition = self.build.condition([*access.guards(point), *more])
        if access.loose_indices is not None:
            step = scalar(self.fetch(access.loose_indices, layout).registers[register])
            subscripts[-1] = arith.AddI(subscripts[-1], ix.as_index(step))
        if access.loose_mask is not None:
            own = layout.transposed(access.mask_dims)
            at = own.element([layout.coordinates(element)[dim] for dim in access.mask_dims])
            is_set = scalar(self.fetch(access.loose_mask, own).picked((), at)[0])
            condition = is_set if condition is None else arith.AndI(condition, is_set)
        return subscripts, condition

    def _load(self, register: int) -> Value:
        access, (subscripts, condition) = self.access, self._place(register)
        element = access.type.element
        type = VectorType([self.width], element) if self.width > 1 else element

        def load() -> list[Value]:
            if self.width == 1:
                return [memref.Load(access.base, subscripts)]
            alignment = self.width * access.element_bytes
            return [vector.Load(access.base, subscripts, alignment=alignment, type=type)]

        if condition is None:
            return load()[0]
        if access.padding is None or _is_zero(access.padding):
            padding: Value = arith.Constant(0, type)
        else:
            part = self.fetch(access.padding, self.layout).registers[register:][: self.width]
            padding = joined(part) if self.width > 1 else scalar(part[0])
        return scf.if_(condition, load, lambda: [padding])[0]

    def read(self, is_lazy: bool = False) -> Fragment:
        """With `is_lazy`, each load is built just before its first use."""
        layout, width, load = self._as_matrices() or (self.layout, self.width, self._load)
        registers: list[Register] = []
        for start in range(0, layout.register_count, width):
            piece = partial(load, start) if is_lazy else partial(lambda done: done, load(start))
            registers += lazily(piece, width)
        return Fragment(layout, self.access.type.element, registers)

    def write(self, fragment: Fragment) -> None:
        access, layout = self.access, self.layout
        registers = fragment.picked(layout.registers)
        # Of the work-items that hold copies, only the first writes.
        copies = iter(identity(self.team.size))
        copy = self.team.image(tuple([0 if basis else next(copies) for basis in layout.threads]))
        is_first = guards("eq", copy, Form())
        for start in range(0, layout.register_count, self.width):
            subscripts, condition = self._place(start, is_first)
            store: Callable[[], object]
            if self.width == 1:
                store = partial(memref.Store, scalar(registers[start]), access.base, subscripts)
            else:
                piece = joined(registers[start : start + self.width])
                alignment = self.width * access.element_bytes
                store = partial(vector.Store, piece, access.base, subscripts, alignment=alignment)
            if condition is None:
                store()
            else:
                with scf.when(condition):
                    store()

    def _as_matrices(self) -> tuple[Layout, int, Callable[[int], Value]] | None:
        """With `ldmatrix`, which gives each lane a word of each of up to four 8x8 matrices."""
        access, layout, dim = self.access, self.layout, self.access.fastest
        if not (self.team.chip.has_matrix_loads and access.is_shared and self.team.lanes == 32):
            return None
        size = access.element_bytes
        if dim is None or size > 2 or access.width * size != WIDEST_ACCESS:
            return None
        if access.guards(access.any_point()) or 0 in layout.lanes:
            return None
        row = layout.bits_of(dim)[: access.width.bit_length() - 1]
        others = [basis for basis in layout.registers if basis not in row]
        if self.width * size == 4 and layout.lanes[:2] == row[-2:]:
            is_transposed, word, rows = False, row[:-2], layout.lanes[2:]
        elif size == 2 and layout.lanes[2:] == row and others:
            is_transposed, word = True, (others.pop(0),)
            rows = (*word, *layout.lanes[:2])
        else:
            return None
        layout = _with_first(layout, (*word, *others[:2]))
        origin = self.team.origin(layout._replace(lanes=(*rows, *others[:2], 0, 0)[:5]))
        type = VectorType([1 << len(word) + len(others[:2])], access.type.element)

        def load(register: int) -> Value:
            point = self._point(images(layout.registers)[register], origin)
            subscripts = [self.build(each) for each in access.subscripts(point)]
            return warp.LoadMatrices(access.base, subscripts, is_transposed, type=type)

        return layout, type.num_elements, load


def _is_zero(value: Value) -> bool:
    """Whether all its bits are."""
    while isinstance(value, vector.Broadcast):
        value = value.source
    return warp.is_zero(value)
