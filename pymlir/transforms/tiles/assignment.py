"""Choosing a layout for each tile.

Layouts spread from the matrix instructions, and then from the widest memory accesses, along the
ops that can keep them. Any choice is right, since the distribution converts where two disagree.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from math import prod

from pymlir.analysis.memory import own_accesses
from pymlir.dialects import gpu, vector
from pymlir.ir import Operation, Value
from pymlir.layouts import Layout
from pymlir.ods import Elementwise
from pymlir.transforms.tiles import rules, warpgroups
from pymlir.transforms.tiles.accesses import READS, WRITES, Access
from pymlir.transforms.tiles.contractions import Contraction, Factor
from pymlir.transforms.tiles.fragments import padded_shape
from pymlir.transforms.tiles.points import REARRANGING, Points
from pymlir.transforms.tiles.rules import Box, Foreign
from pymlir.transforms.tiles.team import Team


def _changes_memory(op: Operation) -> bool:
    return any(
        isinstance(each, gpu.Barrier) or any(writes for _, writes in own_accesses(each))
        for each in op.walk()
    )


def can_wait(read: Operation) -> bool:
    """Whether a read may be put off until the contraction that alone uses it."""
    users = read.results[0].users
    if len(users) != 1 or not isinstance(users[0], vector.Contract):
        return False
    if read.results[0] is users[0].acc or users[0].lhs is users[0].rhs:
        return False
    op = read.next_op
    while op is not None and op is not users[0] and not _changes_memory(op):
        op = op.next_op
    return op is users[0]


class Assignment(dict[Value, Layout]):
    """The layout of each tile but the `free` ones, which are computed anew wherever needed."""

    def __init__(
        self,
        ops: Sequence[Operation],
        tiles: Collection[Value],
        team: Team,
        points: Points,
        given: Mapping[Value, Layout],
        foreign: Mapping[Operation, Foreign],
        hints: Sequence[tuple[Value, Layout]] = (),
    ) -> None:
        self.team, self.tiles = team, tiles
        self.free: set[Value] = set()
        self.contractions: dict[Operation, Contraction] = {}
        self.accesses: dict[Operation, Access] = {}
        self._links: dict[Value, list[tuple[Value, Callable[[Layout], Layout]]]] = defaultdict(list)
        for op in ops:
            if isinstance(op, (*READS, *WRITES)) and op not in foreign:
                self.accesses[op] = Access.of(op, points)
            if op not in foreign:
                self._link(op)
        anchors = list(given.items())
        for op, rule in foreign.items():
            anchors += [(op.results[n], layout) for n, layout in rule.results.items()]
        self._spread(anchors)
        keeps_rows = any(isinstance(op, vector.MultiReduction) for op in ops)
        keeps_rows |= sum([isinstance(op, vector.Contract) for op in ops]) > 1
        wishes = [(op.operands[n], it) for op in foreign for n, it in foreign[op].operands.items()]
        for op in ops:
            if isinstance(op, vector.Contract) and op not in foreign:
                self.contractions[op] = plan = self._plan(op, keeps_rows)
                self._spread([(op, plan.layouts[2])])
                wishes += zip(op.operands, plan.layouts, strict=True)
        self._spread(wishes)
        for hint in hints:
            self._spread([hint])
        self._follow_memory()
        for value in sorted(tiles, key=lambda each: -prod(padded_shape(each))):
            self._spread([(value, team.blocked(padded_shape(value)))])

    def _follow_memory(self) -> None:
        def urgency(op: Operation) -> tuple[int, bool, bool, int]:
            access = self.accesses[op]
            has_order = access.fastest is not None and not access.is_shared
            return prod(access.padded), has_order, isinstance(op, WRITES), access.width

        for op in sorted(self.accesses, key=urgency, reverse=True):
            tile = op.value if isinstance(op, WRITES) else op.results[0]
            if tile not in self and tile not in self.free:
                self._spread([(tile, self.accesses[op].coalesced(self.team))])

    def _plan(self, op: vector.Contract, keeps_rows: bool) -> Contraction:
        plan = Contraction(op, self.team)
        factors = [Factor(self.get(each), self.accesses.get(each.op)) for each in op.operands[:2]]  # type: ignore[arg-type]
        waiting = [
            factor if each.op in self.accesses and can_wait(each.op) else Factor()
            for factor, each in zip(factors, op.operands, strict=False)
        ]
        for instruction in plan.candidates():
            if instruction.family != "wgmma" or warpgroups.fits(plan, waiting):
                plan.plan_on_cores(instruction, factors, keeps_rows)
                if instruction.family == "wgmma":
                    plan.described = [warpgroups.can_describe(each) for each in waiting]
                return plan
        plan.plan_on_lanes()
        return plan

    def _spread(self, anchors: Sequence[tuple[Value, Layout]]) -> None:
        pending = list(anchors)
        for value, layout in pending:
            if value not in self and value in self.tiles and value not in self.free:
                self[value] = layout
                pending += [(other, derive(layout)) for other, derive in self._links[value]]

    def _join(self, *values: Value | None) -> None:
        held = [each for each in values if each in self.tiles and each not in self.free]
        for first, second in zip(held, held[1:], strict=False):
            assert first is not None and second is not None
            self._links[first].append((second, lambda layout: layout))
            self._links[second].append((first, lambda layout: layout))

    def _link(self, op: Operation) -> None:
        links, inputs = self._links, [each for each in op.operands if each in self.tiles]
        is_pure = op.has(Elementwise) or isinstance(op, (*rules.SOURCES, *REARRANGING))
        if is_pure and self.free.issuperset(inputs):
            self.free.update(op.results)
        elif op.has(Elementwise):
            self._join(*op.operands, *op.results)
        elif isinstance(op, REARRANGING):
            links[op].append((op.source, partial(rules.source_layout, op)))
            if isinstance(op, vector.Transpose):
                links[op.source].append((op, lambda layout: layout.transposed(op.permutation)))
            elif isinstance(op, vector.ShapeCast):
                links[op.source].append((op, lambda layout: layout.reshaped(padded_shape(op))))
        elif isinstance(op, vector.BitCast):
            for one, other in ((op, op.source), (op.source, op)):
                links[one].append((other, partial(rules.bit_cast_layout, other=other)))
        elif isinstance(op, rules.REDUCTIONS):
            links[op.source].append((op, lambda layout: layout.without(rules.reduced_dims(op))))
            self._join(op, op.acc)
        elif isinstance(op, vector.Contract):
            self._join(op, op.acc)
        elif isinstance(op, (*rules.EXTRACTS, *rules.INSERTS)) and (box := Box.of(op)):
            links[box.whole].append((box.part, box.inner))
            links[box.part].append((box.whole, box.outer))
            self._join(box.whole, op if isinstance(op, rules.INSERTS) else None)
        elif isinstance(op, vector.Gather | vector.Scatter):
            self._join(op.value if isinstance(op, vector.Scatter) else op, op.indices, op.mask)
        elif isinstance(op, rules.CONTROL):
            for source, targets in rules.carriers(op).items():
                for pair in zip(source.operands[::-1], targets[::-1], strict=False):
                    self._join(*pair)
            for _, own in rules.carried_arguments(op)[-1:]:
                for pair in zip(own, op.results, strict=True):
                    self._join(*pair)
