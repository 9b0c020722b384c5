"""Removing what a region does not need: unreachable blocks, and values that nothing live uses."""

from __future__ import annotations

from pymlir.ir import Block, BlockArgument, Operation, Region, Value
from pymlir.ir.block import erase_blocks
from pymlir.ir.dominance import reverse_post_order
from pymlir.ir.operation import destroy
from pymlir.ods import BranchOp
from pymlir.ods.effects import is_removable


def erase_unreachable_blocks(region: Region) -> bool:
    """Gives whether there were any."""
    reachable = set(reverse_post_order(region))
    doomed = [block for block in region.blocks if block not in reachable]
    if doomed:
        erase_blocks(doomed)
    return bool(doomed)


def _incoming(argument: BlockArgument) -> list[Value]:
    """What the branches to an argument's block pass for it."""
    assert argument.block is not None
    return [
        branch.successor_operands(number)[position]
        for branch in argument.block.branches
        if isinstance(branch, BranchOp)
        for number, target in enumerate(branch.successors)
        if target is argument.block
        and (position := argument.number - branch.produced_operands(number)) >= 0
    ]


def _is_adjustable(block: Block) -> bool:
    """Whether the block's arguments can be removed along with what is passed for them."""
    return not block.is_entry and all(
        isinstance(branch, BranchOp)
        and not any(map(branch.produced_operands, range(len(branch.successors))))
        for branch in block.branches
    )


def _own_operands(op: Operation, adjustable: set[Block]) -> list[Value]:
    """The operands of `op`, less those that it only passes on."""
    operands = list(op.operands)
    if isinstance(op, BranchOp):
        for number, target in enumerate(op.successors):
            for value in op.successor_operands(number) if target in adjustable else ():
                operands.remove(value)
    return operands


def erase_dead_cycles(region: Region) -> bool:
    """Erase the block arguments of `region` that feed only one another, with the ops between.

    Gives whether there were any.
    """
    adjustable = {block for block in region.blocks if block.arguments and _is_adjustable(block)}
    if not adjustable:
        return False
    ops = list(region.walk())
    idle = {op for block in region.blocks for op in block if not op.regions and is_removable(op)}
    pending = [value for op in ops if op not in idle for value in _own_operands(op, adjustable)]
    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value in live:
            continue
        live.add(value)
        if value.op in idle:
            idle.remove(value.op)
            pending += value.op.operands
        elif isinstance(value, BlockArgument) and value.block in adjustable:
            pending += _incoming(value)
    dead = {block: [a.number for a in block.arguments if a not in live] for block in adjustable}
    for block in region.blocks:
        branch = block.last_op
        if isinstance(branch, BranchOp):
            for number, target in enumerate(branch.successors):
                if positions := dead.get(target):
                    passed = enumerate(branch.successor_operands(number))
                    branch.set_successor_operands(
                        number, [v for at, v in passed if at not in positions]
                    )
    destroy([op for op in ops if op in idle])
    for block, positions in dead.items():
        block.erase_arguments(positions)
    return bool(idle) or any(dead.values())
