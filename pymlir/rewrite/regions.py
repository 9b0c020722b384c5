"""Removing what a region does not need: unreachable blocks, and values that nothing live uses."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from pymlir.ir import Block, Operation, Region, Value
from pymlir.ir.block import erase_blocks
from pymlir.ir.operation import destroy
from pymlir.ods import BranchOp
from pymlir.ods.effects import is_removable


def erase_unreachable_blocks(region: Region) -> bool:
    """Gives whether there were any."""
    pending = region.blocks[:1]
    reachable = set(pending)
    for block in pending:
        for successor in block.successors:
            if successor not in reachable:
                reachable.add(successor)
                pending.append(successor)
    if len(reachable) == len(region.blocks):
        return False
    erase_blocks([block for block in region.blocks if block not in reachable])
    return True


def incoming_edges(block: Block) -> list[tuple[Any, int]]:
    """Each branch to `block`, with the number of the successor that it is."""
    return [
        (branch, number)
        for branch in block._users
        for number, target in enumerate(branch._successors)
        if target is block
    ]


def is_adjustable(block: Block) -> bool:
    """Whether arguments can be added to the block, or removed, with what is passed for them."""
    for branch in block._users:
        if not isinstance(branch, BranchOp):
            return False
        if type(branch).produced_operands is not BranchOp.produced_operands:
            if any(map(branch.produced_operands, range(len(branch._successors)))):
                return False
    return not block.is_entry


def remove_arguments(doomed: Mapping[Block, Collection[int]]) -> None:
    """Erase arguments of adjustable blocks, by position, and what the branches pass for them."""
    _stop_passing(doomed)
    for block, positions in doomed.items():
        block.erase_arguments(positions)


def _stop_passing(doomed: Mapping[Block, Collection[int]]) -> None:
    for block, positions in doomed.items():
        for branch, number in incoming_edges(block):
            passed = enumerate(branch.successor_operands(number))
            branch.set_successor_operands(number, [v for at, v in passed if at not in positions])


def erase_dead_cycles(region: Region) -> bool:
    """Erase the block arguments of `region` that feed only one another, with the ops between.

    Gives whether there were any.
    """
    adjustable = {block for block in region.blocks if block.arguments and is_adjustable(block)}
    if not adjustable:
        return False
    idle: dict[Operation | None, None] = {}
    incoming: dict[Value, list[Value]] = {a: [] for block in adjustable for a in block.arguments}
    pending: list[Value] = []
    for block in region.blocks:
        for op in block:
            if op._successors:
                pending += _route_operands(op, adjustable, incoming)
            elif op.regions:
                pending += [operand for inner in op.walk() for operand in inner._operands]
            elif is_removable(op):
                idle[op] = None
            else:
                pending += op._operands
    for value in pending:
        if (source := value.op) is None:
            pending += incoming.pop(value, ())
        elif source in idle:
            del idle[source]
            pending += source._operands
    dead: dict[Block, set[int]] = {}
    for block in region.blocks if incoming else ():
        if positions := {each.number for each in block.arguments if each in incoming}:
            dead[block] = positions
    _stop_passing(dead)
    destroy([op for op in idle if op is not None])
    for block, positions in dead.items():
        block.erase_arguments(positions)
    return bool(idle or dead)


def _route_operands(
    branch: Any, adjustable: set[Block], incoming: dict[Value, list[Value]]
) -> list[Value]:
    """File what a branch passes under the arguments that get it. Gives its other operands."""
    own = list(branch._operands)
    for number, target in enumerate(branch._successors):
        if target in adjustable:
            passed = branch.successor_operands(number)
            for argument, value in zip(target.arguments, passed, strict=True):
                incoming[argument].append(value)
                own.remove(value)
    return own
