"""Which ops can be distributed, and how each relates the layouts of its tiles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import NamedTuple, Protocol

from pymlir.dialects import arith, scf, ub, vector
from pymlir.ir import (
    Block,
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    Operation,
    Value,
    VectorType,
    constant_int,
)
from pymlir.layouts import Layout
from pymlir.ods import Elementwise
from pymlir.transforms.tiles.accesses import READS, WRITES
from pymlir.transforms.tiles.exchanges import Exchanges
from pymlir.transforms.tiles.fragments import Fragment, padded_shape, shape_of
from pymlir.transforms.tiles.points import REARRANGING
from pymlir.transforms.tiles.team import Team

SOURCES = arith.Constant, ub.Poison, vector.Step, vector.CreateMask, vector.ConstantMask
EXTRACTS = vector.Extract, vector.ExtractStridedSlice
INSERTS = vector.Insert, vector.InsertStridedSlice
REDUCTIONS = vector.Reduction, vector.MultiReduction
CONTROL = scf.For, scf.If, scf.While, scf.IndexSwitch
EXITS = scf.Yield, scf.Condition
DIVISIONS = (
    arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI,
    arith.CeilDivSI, arith.CeilDivUI, arith.FloorDivSI,
)  # fmt: skip
"""The ops that must not see a zero in the padding of a tile."""


class WorkItem(Protocol):
    """What a rule for another dialect's op may ask of the distribution."""

    team: Team

    @property
    def here(self) -> Exchanges:
        """For the block that is being built."""

    def layout_of(self, tile: Value) -> Layout:
        """The one that it is held in; or, before it is made, the one that propagated to it."""

    def fetch(self, value: Value, layout: Layout) -> Fragment:
        """A tile, or a scalar in each element, in this layout."""


class Foreign(NamedTuple):
    """How to distribute an op of another dialect. A tile with no layout here gets what propagates.

    `build` gives the results, each tile as a fragment in whichever layout suits it.
    """

    operands: Mapping[int, Layout]
    results: Mapping[int, Layout]
    build: Callable[[WorkItem], Sequence[Fragment | Value]]


def bit_cast_layout(layout: Layout, other: Value) -> Layout:
    """For the other side of a bit cast: a lane has all the parts of each wide element."""
    shape = padded_shape(other)
    if prod(shape) >= prod(layout.shape):
        return layout.refined(prod(shape) // prod(layout.shape)).reshaped(shape)
    parts = layout.reshaped((*shape, prod(layout.shape) // prod(shape)))
    return parts.without([len(shape)])


def source_layout(op: Operation, layout: Layout) -> Layout:
    """What a broadcast, transpose or shape cast needs of its source to give this layout."""
    shape, rank = padded_shape(op.operands[0]), len(layout.shape)
    if isinstance(op, vector.Transpose):
        return layout.transposed([list(op.permutation).index(dim) for dim in range(rank)])
    if isinstance(op, vector.Broadcast):
        return layout.projected(shape, range(rank - len(shape), rank))
    return layout.reshaped(shape)


def reduced_dims(op: vector.Reduction | vector.MultiReduction) -> Sequence[int]:
    is_partial = isinstance(op, vector.MultiReduction)
    return op.reduction_dims if is_partial else range(len(shape_of(op.source)))  # type: ignore[union-attr]


def carried_arguments(op: Operation) -> list[tuple[Block, Sequence[Value]]]:
    """Those of each block of a loop."""
    if isinstance(op, scf.For):
        return [(op.body.entry, list(op.carried))]
    blocks = [region.entry for region in op.regions] if isinstance(op, scf.While) else []
    return [(block, list(block.arguments)) for block in blocks]


def carriers(op: Operation) -> dict[Operation, Sequence[Value]]:
    """For a loop or a branch, and for each of its terminators: what gets its last operands."""
    first = next((own for _, own in carried_arguments(op)), None)
    ends = [block.terminator for region in op.regions for block in region.blocks]
    return {op: first or ()} | {
        end: first if first is not None and isinstance(end, scf.Yield) else op.results
        for end in ends
    }


class Box(NamedTuple):
    """The part of a tile that an op extracts or inserts."""

    whole: Value
    part: Value
    start: tuple[int, ...]
    shape: tuple[int, ...]
    """With the whole tile's rank."""

    @staticmethod
    def of(op: Operation) -> Box | None:
        """None unless it is a whole block of a power-of-two grid."""
        assert isinstance(op, (*EXTRACTS, *INSERTS))
        whole, part = (op.source, op) if isinstance(op, EXTRACTS) else (op.dest, op.value)
        given = op.position if isinstance(op, vector.Extract | vector.Insert) else op.offsets
        known = [each if isinstance(each, int) else constant_int(each) for each in given]
        start = [each for each in known if each is not None and each >= 0]
        rank, own = len(shape_of(whole)), shape_of(part)
        box = Box(whole, part, (*start, *[0] * rank)[:rank], (*[1] * (rank - len(own)), *own))
        is_block = all(
            size == extent or (size.bit_count() == 1 and at % size == 0)
            for at, size, extent in zip(box.start, box.shape, shape_of(whole), strict=True)
        )
        return box if is_block and len(start) == len(known) else None

    def inner(self, layout: Layout) -> Layout:
        """The part's layout that is nearest to this one of the whole."""
        return layout.projected(self._padded, range(len(self.shape))).reshaped(
            padded_shape(self.part)
        )

    @property
    def _padded(self) -> tuple[int, ...]:
        return (*[1] * (len(self.shape) - len(shape_of(self.part))), *padded_shape(self.part))

    def outer(self, layout: Layout) -> Layout:
        """The layout of the whole whose first registers hold a part in this layout."""
        return layout.reshaped(self._padded).repeated(padded_shape(self.whole))


def obstacle(op: Operation) -> str | None:
    """Why an op with vector operands or results cannot be distributed; None if it can."""
    types = [t for t in (*op.operand_types, *op.result_types) if isinstance(t, VectorType)]
    for type in types:
        if type.is_scalable or not isinstance(type.element, IntegerType | IndexType | FloatType):
            return f"'{type}' is no tile of numbers"
    if isinstance(op, (*READS, *WRITES)):
        base = op.base.type
        is_plain = isinstance(base, MemRefType) and base.strided is not None
        if not is_plain or isinstance(base.element, VectorType):  # type: ignore[attr-defined]
            return "it needs a strided memref of numbers"
    elif isinstance(op, (*EXTRACTS, *INSERTS)):
        if Box.of(op) is None:
            return "a slice needs a constant place, and sizes that are powers of two and divide it"
    elif isinstance(op, vector.ShapeCast):
        shapes = [[size for size in type.static_shape if size > 1] for type in types]
        if shapes[0] != shapes[1] and types[0].num_elements.bit_count() != 1:
            return "a reshape needs sizes that are powers of two"
    elif isinstance(op, EXITS):
        if not isinstance(op.parent_op, CONTROL):
            return "only scf's for, while, if and index_switch can carry a tile"
    elif not op.has(Elementwise) and not isinstance(
        op, (*SOURCES, *REARRANGING, *REDUCTIONS, vector.BitCast, vector.Contract, *CONTROL)
    ):
        return "it has no rule for a tile"
    return None
