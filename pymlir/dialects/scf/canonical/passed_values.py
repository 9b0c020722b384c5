"""Tidying the values that pass into, round and out of regions, alike for loops and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from pymlir.dialects.scf.branches import ExecuteRegion, If, IndexSwitch
from pymlir.dialects.scf.loops import For, While
from pymlir.ir import Operation, Type, Value, insert
from pymlir.rewrite.patterns import canonical

OpT = TypeVar("OpT", bound=Operation)
_Passing = For | While | If | IndexSwitch | ExecuteRegion


def retyped(op: OpT, result_types: Sequence[Type]) -> OpT:
    """Build a twin of `op` with other results, which takes its regions."""
    return insert(op.create(op.operands, result_types, op.attributes, op.regions, site=op.site))


def keep_results(op: OpT, positions: Sequence[int]) -> OpT:
    """Replace `op` by a twin that has only these results, in this order. The others are unused."""
    twin = retyped(op, [op.results[position].type for position in positions])
    for position, new in zip(positions, twin.results, strict=True):
        op.results[position].replace_all_uses_with(new)
    op.erase()
    return twin


class _Slot(NamedTuple):
    """An operand, of the op or of a terminator, that is passed on."""

    owner: Operation
    position: int

    @property
    def value(self) -> Value:
        return self.owner.operands[self.position]


def _sources(op: _Passing) -> Iterator[Operation]:
    yield op
    for region in op.regions:
        for block in region.blocks:
            if block.terminator.dialect_name == "scf":
                yield block.terminator


def _feeders(op: _Passing) -> dict[Value, list[_Slot]]:
    """For each result and region argument that receives values, where they come from."""
    feeders: dict[Value, list[_Slot]] = defaultdict(list)
    if op.results or isinstance(op, While):
        for source in _sources(op):
            for edge in op.region_edges(source, [None] * len(source.operands)):
                first = len(source.operands) - len(edge.passed)
                for position, receiver in enumerate(edge.receivers, first):
                    feeders[receiver].append(_Slot(source, position))
    return feeders


def _sole_origin(receiver: Value, feeders: dict[Value, list[_Slot]]) -> Value | None:
    origin, pending, seen = None, [receiver], {receiver}
    while pending:
        for slot in feeders[pending.pop()]:
            if (value := slot.value) not in feeders:
                if origin not in (None, value):
                    return None
                origin = value
            elif value not in seen:
                seen.add(value)
                pending.append(value)
    return origin


@canonical(benefit=0)
def forward_sole_origin(op: _Passing) -> bool:
    """Use a value from outside in place of a result or argument that can only ever be it."""
    feeders, changed = _feeders(op), False
    for receiver in feeders:
        origin = _sole_origin(receiver, feeders) if receiver.has_uses else None
        if origin is not None and not op.contains(origin):
            receiver.replace_all_uses_with(origin)
            changed = True
    return changed


@canonical(benefit=0)
def merge_duplicate_receivers(op: _Passing) -> bool:
    """Use the first of the results, or of a block's arguments, that always get the same values."""
    first: dict[tuple[object, ...], Value] = {}
    changed = False
    for receiver, slots in _feeders(op).items():
        twin = first.setdefault(
            (receiver.op or receiver.block, *[s.value for s in slots]), receiver
        )
        if twin is not receiver and receiver.has_uses:
            receiver.replace_all_uses_with(twin)
            changed = True
    return changed


@canonical(benefit=0)
def drop_unused_receivers(op: _Passing) -> bool:
    """Stop passing a value when none of the results and arguments that get it is used."""
    feeders = _feeders(op)
    # Receivers that share one slot share all their slots.
    needed = {slot for receiver, slots in feeders.items() if receiver.has_uses for slot in slots}
    dead = {receiver for receiver, slots in feeders.items() if slots[0] not in needed}
    if not dead:
        return False
    dropped = {slot for receiver in dead for slot in feeders[receiver]}
    for source in _sources(op):
        operands = enumerate(source.operands)
        source.operands = [each for n, each in operands if (source, n) not in dropped]
    for region in op.regions:
        if region.blocks:
            region.entry.erase_arguments([each.number for each in region.arguments if each in dead])
    keep_results(op, [each.number for each in op.results if each not in dead])
    return True
