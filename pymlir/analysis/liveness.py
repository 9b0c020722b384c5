"""Which values are still to be used at each point."""

from __future__ import annotations

from pymlir.analysis.dataflow import Solver
from pymlir.ir import Block, Operation, Value
from pymlir.ods import LoopOp
from pymlir.ods.interfaces import RegionBranchOp


class Liveness(Solver[frozenset[Value]]):
    """A value is live at a point if a use of it may follow before it is defined again."""

    def __init__(self, root: Operation) -> None:
        super().__init__()
        self._used: dict[Block, set[Value]] = {}
        """What a block's ops, and those inside them, take from elsewhere."""
        ends = []
        for op in root.walk(post_order=True):
            for block in [each for region in op.regions for each in region.blocks]:
                taken = {value for each in block for value in self._taken_by(each)}
                self._used[block] = {value for value in taken if value.block is not block}
                ends += [block.last_op] if block.last_op else []
        self.schedule(ends)
        self.solve()

    def _taken_by(self, op: Operation) -> list[Value]:
        blocks = [block for region in op.regions for block in region.blocks]
        inner = [value for block in blocks for value in self._used[block]]
        return [*op.operands, *[value for value in inner if value.block not in blocks]]

    def visit(self, op: Operation) -> None:
        block = op.block
        assert block is not None
        later = frozenset[Value]().union(*[self.read(each) or () for each in op.successors])
        passing = {value for value in later if value.block is not block}
        self.write(block, frozenset(passing | self._used[block]))

    def live_in(self, block: Block) -> frozenset[Value]:
        """What the block, or those that follow it in its region, need from before it."""
        return self.facts.get(block, frozenset())

    def live_out(self, block: Block) -> frozenset[Value]:
        successors = block.last_op.successors if block.last_op else ()
        return frozenset[Value]().union(*map(self.live_in, successors))

    def is_live_after(self, value: Value, op: Operation) -> bool:
        """Whether `value` may be used once `op` is done, in a later iteration too."""
        users = {each for user in value.users for each in (user, *user.ancestors())}
        for holder in (op, *op.ancestors()):
            block, parent = holder.block, holder.parent_op
            if block is None or parent is None:
                break
            later = [each for each in users if each.block is block and holder.is_before(each)]
            if later or value in self.live_out(block):
                return True
            if value.block is not None and value.block.parent_op is parent:
                break
            repeats = isinstance(parent, LoopOp) or not isinstance(parent, RegionBranchOp)
            if repeats and any(parent.contains(user) for user in value.users):
                return True
        return False
