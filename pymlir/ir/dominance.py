"""Which blocks and values dominate which."""

from __future__ import annotations

from pymlir.ir.block import Block, Region
from pymlir.ir.operation import Operation
from pymlir.ir.traits import GraphRegions
from pymlir.ir.value import Value


def reverse_post_order(region: Region) -> list[Block]:
    """The reachable blocks, each after those that dominate it."""
    if len(region.blocks) <= 1:
        return list(region.blocks)
    order, seen = [], {region.entry}
    pending = [(region.entry, iter(region.entry.successors))]
    while pending:
        for successor in pending[-1][1]:
            if successor not in seen and successor.parent_region is region:
                seen.add(successor)
                pending.append((successor, iter(successor.successors)))
                break
        else:
            order.append(pending.pop()[0])
    return order[::-1]


def has_dominance(region: Region) -> bool:
    """Whether definitions must precede uses, as they need not in a graph region."""
    op = region.parent_op
    return len(region.blocks) > 1 or op is None or (op.is_registered and not op.has(GraphRegions))


class DominatorTree:
    """The dominator tree of a region's reachable blocks, by Cooper, Harvey and Kennedy's method."""

    def __init__(self, region: Region) -> None:
        order = reverse_post_order(region)
        number = {block: position for position, block in enumerate(order)}
        # Latest first: the meeting point then only moves up, so many edges cost one climb.
        sources = [
            sorted({number[p] for p in block.predecessors if p in number}, reverse=True)
            for block in order
        ]
        parents = [0] + [-1] * (len(order) - 1)
        changed = True
        while changed:
            changed = False
            for position in range(1, len(order)):
                best = -1
                for other in sources[position]:
                    if parents[other] < 0:
                        continue
                    while best >= 0 and best != other:
                        if best > other:
                            best = parents[best]
                        else:
                            other = parents[other]
                    best = other
                changed |= parents[position] != best
                parents[position] = best
        self.parent: dict[Block, Block] = {
            block: order[parents[position]] for position, block in enumerate(order) if position
        }
        """The immediate dominator of each reachable block but the entry."""
        self.children: dict[Block, list[Block]] = {block: [] for block in order}
        for block in region.blocks:
            if block in self.parent:
                self.children[self.parent[block]].append(block)
        size = dict.fromkeys(order, 1)
        for block in reversed(order[1:]):
            size[self.parent[block]] += size[block]
        self.pre_order: list[Block] = []
        self._span: dict[Block, range] = {}
        pending = order[:1]
        while pending:
            block = pending.pop()
            self._span[block] = range(len(self.pre_order), len(self.pre_order) + size[block])
            self.pre_order.append(block)
            pending += reversed(self.children[block])

    def dominates(self, first: Block, second: Block) -> bool:
        """Whether every path to `second` meets `first`. All blocks dominate an unreachable one."""
        if second not in self._span:
            return True
        return first in self._span and self._span[second].start in self._span[first]


class Dominance:
    """Answers dominance questions. Make a new one after changing a region's branches."""

    def __init__(self) -> None:
        self._trees: dict[Region, DominatorTree] = {}

    def tree(self, region: Region) -> DominatorTree:
        if region not in self._trees:
            self._trees[region] = DominatorTree(region)
        return self._trees[region]

    def is_available(self, value: Value, at: Operation) -> bool:
        """Whether `at` may use `value`, isolation aside."""
        home = value.block
        if home is None or home.parent_region is None:
            return False
        region = home.parent_region
        user = next((op for op in (at, *at.ancestors()) if op.parent_region is region), None)
        if user is None or user.block is None:
            return False
        if user.block is not home:
            return self.tree(region).dominates(home, user.block)
        return value.op is None or not has_dominance(region) or value.op.is_before(user)
