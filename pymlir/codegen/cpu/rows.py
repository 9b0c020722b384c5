"""Loops in which each lane walks along a row of its own.

A gather for each step would use one element of each cache line, and rows that lie a power of two
apart would evict one another. So the rows are read ahead, in vectors, and transposed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.analysis.memory import Aliases
from pymlir.codegen.cpu.addresses import is_lane_addressable
from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.lanes import LaneAnalysis
from pymlir.dialects import arith, func, memref, scf, vector
from pymlir.ir import (
    FunctionType,
    MemRefType,
    Operation,
    Site,
    Symbols,
    Type,
    Value,
    VectorType,
    at_end,
    before,
    bit_width,
    constant_int,
    i1,
)
from pymlir.ods.effects import effects_of, is_effect_free
from pymlir.transforms import indices as ix
from pymlir.transforms.scf.annotations import keep_rolled
from pymlir.transforms.vector.transposing import SIDE, transposed

STEPS_AHEAD = 64
TRANSPOSE = "pymlir.transpose"
GATHERING_LANES = 4
"""With more, the rows evict one another from the cache."""


class RowWalks(NamedTuple):
    loads: Sequence[memref.Load]
    """Those that can be read ahead."""
    subscript_ops: Sequence[Operation]
    """The ops of the body that compute their subscripts."""
    most_lanes: int
    """Fewer than the gang's, if other accesses walk along rows too."""


def find_row_walks(loop: scf.For, lanes: LaneAnalysis, group: Group) -> RowWalks:
    lower, upper, step = map(constant_int, loop.operands[:3])
    is_short = lower is not None and upper is not None and upper - lower < STEPS_AHEAD // 2
    if (
        step != 1
        or is_short
        or loop.unsigned
        or lanes.diverges(loop)
        or bit_width(loop.step.type) < 32
    ):
        return RowWalks((), (), group.lanes)
    body = loop.body.entry
    accesses = [op for op in body if isinstance(op, memref.Load | memref.Store) and op.indices]
    slopes = {op: lanes.slope(op.indices[-1], loop, STEPS_AHEAD) for op in accesses}
    walks: list[Operation] = [
        op
        for op in accesses
        if slopes[op] in (1, -1) and lanes.likely_stride(op.indices[-1]) not in (0, 1, -1)
    ]
    aliases = Aliases()
    effects = effects_of(loop) if walks and group.lanes % SIDE == 0 else None
    loads = [
        op
        for op in walks
        if isinstance(op, memref.Load)
        and slopes[op] == 1
        and _is_computed(op.indices[0], loop)
        and op.memref.block is not body
        and is_lane_addressable(op.memref)
        and effects is not None
        and all(
            kind == "read" or not aliases.may_alias(op.memref, other) for kind, other in effects
        )
    ]
    needed = {op.indices[0] for op in loads}
    for op in reversed(body.ops):
        needed.update(op.operands if needed.intersection(op.results) else ())
    subscript_ops = [op for op in body if needed.intersection(op.results)]
    return RowWalks(loads, subscript_ops, group.lanes if loads == walks else _lanes_for(walks))


def _lanes_for(walks: Sequence[Operation]) -> int:
    """A row that is updated in place goes fastest alone: a gather waits long for a scatter."""
    read = {op.memref for op in walks if isinstance(op, memref.Load)}
    written = {op.memref for op in walks if isinstance(op, memref.Store)}
    return 1 if read & written else GATHERING_LANES


def _is_computed(subscript: Value, loop: scf.For) -> bool:
    """Whether the ops that give it can run ahead of the loop's body."""
    pending = [subscript]
    for value in pending:
        if value.block is loop.body.entry and value is not loop.induction_variable:
            if value.op is None or value.op.regions or not is_effect_free(value.op):
                return False
            pending += [each for each in value.op.operands if each not in pending]
    return True


def read_ahead(group: Group, buffer: Value, starts: Value, count: Value, site: Site) -> Value:
    """A tile whose vector `n` has the elements `starts + n`, for `n` below `count`."""
    assert isinstance(buffer.type, MemRefType)
    tile = group.array(STEPS_AHEAD * group.lanes, buffer.type.element)
    flat = MemRefType([None], buffer.type.element)
    arguments = [
        buffer if buffer.type is flat else memref.Cast(buffer, type=flat),
        starts,
        count,
        tile,
    ]
    name = f"{TRANSPOSE}.{group.lanes}x{buffer.type.element}"
    if Symbols().lookup(group.function, name) is None:
        with before(group.function):
            _define_transpose(name, [each.type for each in arguments], group.lanes)
    func.Call(name, arguments, result_types=(), site=site)
    return tile


def _define_transpose(name: str, inputs: Sequence[Type], lanes: int) -> None:
    function = func.Func(name, FunctionType(tuple(inputs), ()), "private", no_inline=True)
    with at_end(function.body.add_block(inputs)):
        buffer, starts, count, tile = function.body.arguments
        assert isinstance(buffer.type, MemRefType)
        zeros = arith.Constant(0, VectorType([SIDE], buffer.type.element))
        with scf.loop(0, lanes, SIDE) as lane:
            firsts = [vector.Extract.at(starts, ix.add(lane, each)) for each in range(SIDE)]
            with scf.loop(0, count, SIDE) as step:
                inside = vector.CreateMask([arith.SubI(count, step)], type=VectorType([SIDE], i1))
                rows: list[Value] = [
                    vector.MaskedLoad(buffer, [arith.AddI(first, step)], inside, zeros)
                    for first in firsts
                ]
                corner = ix.dot([step], [lanes], lane)
                for number, column in enumerate(transposed(rows)):
                    vector.Store(column, tile, [ix.value(ix.add(corner, number * lanes))])
        func.Return()
    keep_rolled(function.walk(scf.For))
