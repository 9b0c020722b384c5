"""Making room for branches in the middle of a block."""

from __future__ import annotations

from pymlir.ir import Block, Operation


def split_off_head(op: Operation) -> Block:
    """Make `op` the first of its block. Gives a new block, with no terminator, for what was before.

    The new block takes over the arguments and the predecessors. Moving the head and not the tail
    keeps it linear to split one block at many ops, from first to last.
    """
    block, head = op.block, Block()
    assert block is not None and block.parent_region is not None
    block.parent_region.insert(head, before=block)
    head.arguments, block.arguments = block.arguments, []
    for argument in head.arguments:
        argument.block = head
    for branch in block.branches:
        branch.successors = [head if each is block else each for each in branch.successors]
    while block.first_op is not op and block.first_op is not None:
        head.insert(block.first_op)
    return head
