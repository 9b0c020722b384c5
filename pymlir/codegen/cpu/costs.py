"""Whether SIMD lanes pay: rough cycles for a gang, and for its work-items one at a time.

They do not where most of the work is gathers and scatters, as in a sparse matrix's rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pymlir.codegen.cpu.group import Group
from pymlir.codegen.cpu.guesses import Guesses
from pymlir.codegen.cpu.interleaving import MOST_STRIDE
from pymlir.codegen.cpu.lanes import LaneAnalysis, Structured
from pymlir.codegen.cpu.rows import GATHERING_LANES, find_row_walks
from pymlir.codegen.cpu.serial_runs import NotVectorizable
from pymlir.codegen.cpu.short_vectors import part_of
from pymlir.dialects import arith, gpu, memref, scf
from pymlir.ir import Operation, constant_int


class _Cycles(NamedTuple):
    gang: float
    item: float


_ARITHMETIC, _DIVISION, _BARRIER = _Cycles(1, 0.35), _Cycles(8, 4), _Cycles(10, 10)
_COALESCED = _Cycles(1, 0.5)
_COALESCED_IN_LOOP = _Cycles(1, 2)
"""Alone, a work-item uses one element of each cache line."""
_GATHER_PER_LANE, _SCATTER_PER_LANE = 3.5, 5
_UNKNOWN_TRIPS = 16
_LANES_ON = 0.7
"""The share of a gang that is at work in divergent code."""
_MARGIN = 1.5


def require_profit(group: Group, lanes: LaneAnalysis, guesses: Guesses) -> None:
    """Raise `NotVectorizable`, with the number of lanes that is better."""

    def access(op: memref.Load | memref.Store, is_in_loop: bool) -> _Cycles:
        stride = guesses.stride(op.indices[-1]) if op.indices else 0
        if stride is not None and 0 <= stride <= max(MOST_STRIDE, part_of(op)[1]):
            return _COALESCED_IN_LOOP if is_in_loop else _COALESCED
        per_lane = _GATHER_PER_LANE if isinstance(op, memref.Load) else _SCATTER_PER_LANE
        return _Cycles(per_lane * group.lanes, 1)

    def within(outer: Structured, is_in_loop: bool) -> Iterator[_Cycles]:
        trips, share = 1, _LANES_ON if lanes.diverges(outer) else 1
        ahead: Sequence[Operation] = ()
        if isinstance(outer, scf.For):
            ahead, _, most_lanes = find_row_walks(outer, lanes, group)
            if most_lanes < group.lanes:
                raise NotVectorizable(most_lanes)
        if not isinstance(outer, scf.If):
            trips, is_in_loop = _trips(outer), True
        for op in [op for region in outer.regions for block in region.blocks for op in block]:
            for gang, item in [_COALESCED_IN_LOOP] if op in ahead else of(op, is_in_loop):
                yield _Cycles(gang * trips, item * trips * share)

    def of(op: Operation, is_in_loop: bool) -> Iterator[_Cycles]:
        if isinstance(op, Structured):
            yield from () if _is_unlikely(op) else within(op, is_in_loop)
        elif isinstance(op, gpu.Barrier):
            yield _BARRIER
        elif isinstance(op, memref.Load | memref.Store):
            yield _COALESCED if lanes.runs_once(op) else access(op, is_in_loop)
        elif op.results and lanes.stride(op.results[0]) is None:
            is_slow = op.dialect_name == "math" and len(op.operands) < 3
            yield _DIVISION if is_slow or isinstance(op, arith.DivF) else _ARITHMETIC

    costs = [each for op in group.body.entry for each in of(op, False)]
    together, apart = sum(each.gang for each in costs), sum(each.item for each in costs)
    if group.lanes > GATHERING_LANES and together > _MARGIN * apart * group.lanes:
        raise NotVectorizable


def _trips(loop: Operation) -> int:
    bounds = [constant_int(each) for each in loop.operands[:3] if isinstance(loop, scf.For)]
    known = [each for each in bounds if each is not None]
    return max(1, (known[1] - known[0]) // max(known[2], 1)) if len(known) == 3 else _UNKNOWN_TRIPS


def _is_unlikely(op: Structured) -> bool:
    """As the branch around a bounds test that a wider one has made needless."""
    test = op.condition.op if isinstance(op, scf.If) else None
    return test is not None and test.name == "llvm.intr.expect"
