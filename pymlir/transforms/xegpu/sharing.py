"""What the rules for XeGPU's ops share: the kernel's team, and who takes part in an access."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pymlir.analysis.forms import Form
from pymlir.dialects import arith, scf
from pymlir.dialects.xegpu.attributes import Distribution
from pymlir.dialects.xegpu.blocks import mixed_offsets
from pymlir.ir import Operation, Type, Value
from pymlir.layouts import Bases, Layout, identity, log2
from pymlir.ods import split_mixed
from pymlir.transforms import indices as ix
from pymlir.transforms.tiles import Team, WorkItem
from pymlir.transforms.tiles.points import guards
from pymlir.transforms.xegpu.levels import stated_layout


class Subgroups(NamedTuple):
    """The team of a kernel. Any subgroups beyond it repeat its work, and store nothing."""

    team: Team
    is_member: Value | None = None

    def linear(self, layout: Distribution, shape: Sequence[int]) -> Layout:
        found = layout.linear(shape, self.team.lanes)
        count = log2(self.team.waves)
        return found._replace(waves=(*found.waves, *[0] * count)[:count])

    def for_access(self, op: Operation, wanted: Layout) -> Layout:
        """A subgroup touches the memory that the op's own layout gives it, if it has one."""
        stated = stated_layout(op)
        if stated is None or not stated.base.sg_layout:
            return wanted
        own = self.linear(stated, wanted.shape)
        return wanted if own.waves == wanted.waves else own

    def condition(
        self, item: WorkItem, point: Sequence[Form], shape: Sequence[int], copies: Bases = ()
    ) -> Value | None:
        """Whether a point is within the shape, and the work-item the first of any `copies`."""
        found = [
            e for at, size in zip(point, shape, strict=True) for e in guards("slt", at, Form(size))
        ]
        spare = iter(identity(self.team.size))
        copy = self.team.image(tuple([0 if basis else next(spare) for basis in copies]))
        parts = [item.here.build.condition(found + guards("eq", copy, Form()))]
        parts += [self.is_member] * bool(copies)
        present = [each for each in parts if each is not None]
        return ix.all_of(present) if present else None


def placed(block: Layout, shape: Sequence[int], waves: Bases) -> Layout:
    """The layout that repeats `block` over a tile, and shares that among waves where it can."""
    whole = Layout(tuple(shape))
    registers, lanes = [
        tuple([whole.element(block.coordinates(basis)) for basis in bases])
        for bases in (block.registers, block.lanes)
    ]
    waves = tuple([0 if basis in registers + lanes else basis for basis in waves])
    bits = [bit for dim in range(len(shape)) for bit in whole.bits_of(dim)]
    rest = tuple([bit for bit in bits if bit not in (*registers, *lanes, *waves)])
    return Layout(whole.shape, registers + rest, lanes, waves)


def moved_offsets(op: Operation, item: WorkItem, point: Sequence[Form]) -> dict[str, Any]:
    """The op's own offsets plus a point, as a constructor takes them."""
    own = mixed_offsets(op) or [0] * len(point)
    moves = [item.here.build(at) if at.terms else at.constant for at in point]
    offsets, static = split_mixed(list(map(ix.add, own, moves)))
    return {"offsets": offsets, "const_offsets": static}


def load_if(condition: Value | None, type: Type, load: Callable[[], Value]) -> Value:
    if condition is None:
        return load()
    return scf.if_(condition, lambda: [load()], lambda: [arith.Constant(0, type)])[0]


def store_if(condition: Value | None, store: Callable[[], object]) -> None:
    if condition is None:
        store()
    else:
        with scf.when(condition):
            store()
