"""Merging the blocks of a region that do the same, and the arguments that hold the same."""

from __future__ import annotations

from collections.abc import Hashable

from pymlir.ir import Block, Operation, Region, Value
from pymlir.ir.block import erase_blocks
from pymlir.ods.interfaces import Convergent
from pymlir.rewrite.regions import incoming_edges, is_adjustable, remove_arguments


def merge_blocks(root: Operation) -> bool:
    """Do both, in every region inside `root`. Gives whether anything changed."""
    changed = False
    for op in root.walk():
        for region in op.regions:
            if len(region.blocks) > 1:
                changed |= _merge_twins(region)
                changed |= _drop_uniform_arguments(region)
    return changed


def _shape(block: Block) -> tuple[Hashable, list[Value]] | None:
    """What a block does, apart from the values that it takes from outside; and those values."""
    local: list[Value] = [*block.arguments, *[result for op in block for result in op.results]]
    # Lanes that came by different branches must not meet in a convergent op.
    if any(op.regions or isinstance(op, Convergent) for op in block) or not is_adjustable(block):
        return None
    if any(user.block is not block for value in local for user in value.users):
        return None
    numbers = {value: number for number, value in enumerate(local)}
    steps = [
        (
            op.name,
            frozenset(op.attributes.items()),
            getattr(op, "properties", None),
            tuple([numbers.get(operand, operand.type) for operand in op.operands]),
            tuple(op.result_types),
            tuple(op.successors),
        )
        for op in block
    ]
    outside = [operand for op in block for operand in op.operands if operand not in numbers]
    return (block.argument_types, *steps), outside


def _merge_twins(region: Region) -> bool:
    groups: dict[Hashable, list[Block]] = {}
    for block in region.blocks[1:]:
        if shape := _shape(block):
            groups.setdefault(shape[0], []).append(block)
    doomed: list[Block] = []
    touched: set[Block] = set()
    for blocks in groups.values():
        # An earlier merge has changed the branches of these; the next round sees them afresh.
        if len(blocks) > 1 and touched.isdisjoint(blocks):
            touched.update([source for block in blocks for source in block.predecessors])
            doomed += _merge(blocks)
    erase_blocks(doomed)
    return bool(doomed)


def _merge(blocks: list[Block]) -> list[Block]:
    """Lead all edges to the first block, passing it the values that differ. Gives the others."""
    leader = blocks[0]
    outsides = [shape[1] for block in blocks if (shape := _shape(block))]
    columns = list(zip(*outsides, strict=True))
    varying = dict.fromkeys([column for column in columns if len(set(column)) > 1])
    if any(value.op is not None and value.op.successors for each in varying for value in each):
        return []
    if varying and any(source in blocks for block in blocks for source in block.predecessors):
        return []
    arguments = {column: leader.add_argument(column[0].type, column[0].site) for column in varying}
    shared = iter([arguments.get(column, column[0]) for column in columns])
    for op in leader:
        op.operands = [each if each.block is leader else next(shared) for each in op.operands]
    edges = [incoming_edges(block) for block in blocks]
    for position, entering in enumerate(edges):
        for branch, number in entering:
            extra = [column[position] for column in varying]
            branch.set_successor_operands(number, [*branch.successor_operands(number), *extra])
            branch.successors = [
                leader if at == number else each for at, each in enumerate(branch.successors)
            ]
    return blocks[1:]


def _drop_uniform_arguments(region: Region) -> bool:
    doomed: dict[Block, list[int]] = {}
    for block in region.blocks:
        if block.arguments and is_adjustable(block):
            rows = [branch.successor_operands(number) for branch, number in incoming_edges(block)]
            for argument, column in zip(block.arguments, zip(*rows, strict=True), strict=False):
                if len(set(column)) == 1 and column[0].block is not block:
                    argument.replace_all_uses_with(column[0])
                    doomed.setdefault(block, []).append(argument.number)
    remove_arguments(doomed)
    return bool(doomed)
