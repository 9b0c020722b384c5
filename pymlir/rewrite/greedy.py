"""The greedy driver: folds and patterns, applied until nothing changes."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from pymlir.ir import Block, Folded, InsertionPoint, MLIRError, Operation, Region
from pymlir.ir.listener import Listener, listening
from pymlir.ir.registry import Dialect, find_dialect
from pymlir.ir.traits import IsolatedFromAbove
from pymlir.ods.effects import NoMemoryEffect, is_removable, is_trivially_dead
from pymlir.ods.traits import Commutative
from pymlir.rewrite.folding import ConstantPool, fold_values, is_in_place, move_constants_right
from pymlir.rewrite.patterns import Pattern, PatternIndex, blame, current_tracer, replacement_values
from pymlir.rewrite.regions import erase_dead_cycles, erase_unreachable_blocks

MAX_SWEEPS = 1_000
REWRITES_PER_OP = 50
MIN_REWRITE_LIMIT = 20_000
MIN_SWEEP_LENGTH = 2_000


def rewrite(
    root: Operation,
    patterns: Iterable[Pattern] = (),
    *,
    fold: bool = True,
    simplify_regions: bool = True,
    max_rewrites: int | None = None,
) -> bool:
    """Rewrite the ops inside `root` to a fixed point. Gives whether anything changed.

    Dead ops and unreachable blocks are erased on the way. With `fold`, ops are folded and constants
    gathered, too. Patterns that go on past `max_rewrites`, which grows with the IR by default, are
    an error.
    """
    driver = Driver(root, patterns, fold, simplify_regions, max_rewrites)
    while driver.sweep():
        pass
    return driver.changed


class _Plan(NamedTuple):
    """What the driver does with the ops of one class."""

    is_pure: bool
    folds: bool
    commutes: bool
    patterns: list[Pattern]


class Driver(Listener):
    """Rewrites in sweeps: first all of `root`, and then the functions that changed."""

    def __init__(
        self,
        root: Operation,
        patterns: Iterable[Pattern],
        fold: bool = True,
        simplify_regions: bool = True,
        max_rewrites: int | None = None,
    ) -> None:
        self.root = root
        self.index = PatternIndex(patterns)
        for each in self.index.patterns:
            if each.converts:
                raise TypeError(f"'{each.name}' is a lowering, so it needs `convert`")
        self.pattern_count = len(self.index.patterns)
        self.fold = fold
        self.simplify_regions = simplify_regions
        self.limit = max_rewrites
        self.changed = False
        self.rewrites = self.sweeps = 0
        self.point = InsertionPoint(None)
        self.tracer = current_tracer()
        self.plans: dict[type[Operation], _Plan] = {}
        self.dialects: dict[str, Dialect | None] = {}
        self.pending: dict[Operation, None] = {}
        self.touched: dict[Block | None, None] = {}
        self.edited: Operation | None = None
        self.unsettled: set[Operation] | None = None
        self.recent: deque[str] = deque(maxlen=100)
        self.sweep_end = 0

    def inserted(self, op: Operation) -> None:
        self.pending[op] = self.touched[op.block] = None
        self.edited = op

    modified = inserted

    def erasing(self, op: Operation) -> None:
        self.touched[op.block] = None
        # What it used may now be dead, or have just one user.
        for operand in op._operands:
            if len(operand._users) <= 2 and (source := operand.op) is not None:
                self.pending[source] = None

    def sweep(self, top_down: bool = True, max_rewrites: int | None = None) -> bool:
        """Visit each op, and again those that change. Gives whether another sweep is due."""
        is_first = self.unsettled is None
        # A rewrite may have loaded a dialect, which has patterns for the ops of others too.
        if self.pattern_count != len(self.index.patterns):
            self.pattern_count, self.plans = len(self.index.patterns), {}
            self.index.clear()
        with listening(None):
            ops, graphs = self.gather(top_down)
        self.unsettled = set()
        self.limit = self.limit or max(MIN_REWRITE_LIMIT, REWRITES_PER_OP * len(ops))
        # A sweep is cut short so that code which has become unreachable cannot keep it going.
        length = max(MIN_SWEEP_LENGTH, 4 * len(ops)) if max_rewrites is None else max_rewrites
        self.sweep_end = self.rewrites + length
        self.pending = dict.fromkeys(reversed(ops) if top_down else ops)
        with listening(self), self.point:
            for region in graphs if is_first else ():
                if erase_unreachable_blocks(region):
                    self.touched[region.entry] = None
            self.drain()
            owners = self.settle() | {r.parent_op: None for r in graphs if is_first}
            while owners and not self.pending:
                self.simplify(owners)
                owners = self.settle()
        if self.pending:
            self.unsettled = None
        elif not self.unsettled:
            return False
        self.changed = True
        self.sweeps += 1
        if self.sweeps > MAX_SWEEPS:
            raise self.divergence(self.root)
        return True

    def gather(self, top_down: bool) -> tuple[list[Operation], list[Region]]:
        """The ops to visit and the regions with branches. Constants move up on the way."""
        found = [op for region in self.root.regions for block in region.blocks for op in block]
        if self.unsettled is not None:
            found = [op for op in found if op in self.unsettled or not op.has(IsolatedFromAbove)]
        ops = [each for op in found for each in op._flattened(post_order=not top_down)]
        if self.sweeps:
            # An op that lost its last use to an edit in place must not shape the constants' order.
            for op in reversed(ops) if top_down else ops:
                if op.results and not op.results[0]._users and op.block and is_trivially_dead(op):
                    op.erase()
            ops = [op for op in ops if op.block is not None]
        holders = [self.root, *[op for op in ops if op.regions]]
        graphs = [region for op in holders for region in op.regions if len(region.blocks) > 1]
        if self.fold:
            count, adopt = len(ops), ConstantPool(self.root).adopt
            ops = [op for op in ops if not op.is_constant or adopt(op)]
            self.changed |= len(ops) != count
        return ops, graphs

    def enqueue_parents(self) -> dict[Operation | None, None]:
        """Queue, and give, the ops around the changes. Waiting keeps large regions linear."""
        assert self.unsettled is not None
        parents: dict[Any, None] = {}
        for block in self.touched:
            op = block.parent_op if block is not None else None
            while op is not None and op not in parents:
                parents[op] = None
                op = None if op is self.root else op.parent_op
        self.touched = {}
        self.unsettled.update(parents)
        self.pending = dict.fromkeys(reversed(parents)) | self.pending
        return parents

    def settle(self) -> dict[Operation | None, None]:
        """Visit the ops around the changes, until there are no more. Gives those ops."""
        owners: dict[Operation | None, None] = {}
        while self.touched:
            owners |= self.enqueue_parents()
            self.drain()
        return owners

    def simplify(self, owners: Iterable[Operation | None]) -> None:
        for op in owners:
            for region in op.regions if op is not None and not op.is_erased else ():
                if len(region.blocks) > 1:
                    erase_unreachable_blocks(region)
                    if self.simplify_regions:
                        erase_dead_cycles(region)
        # These changes leave nothing more of their kind, unless patterns now apply.
        self.enqueue_parents()
        self.drain()

    def plan(self, op: Operation) -> _Plan:
        kind = type(op)
        folds = self.fold and kind.fold is not Operation.fold and not kind.is_constant
        plan = self.plans[kind] = _Plan(
            kind.has(NoMemoryEffect) and is_removable(op),
            folds,
            self.fold and kind.has(Commutative),
            self.index[kind],
        )
        return plan

    def drain(self) -> None:
        pending, plans, point, root = self.pending, self.plans, self.point, self.root
        op, name = root, "fold"
        try:
            while pending and self.rewrites < self.sweep_end:
                op, name = pending.popitem()[0], "fold"
                if op.block is None or op is root:
                    continue
                is_pure, folds, commutes, patterns = plans.get(type(op)) or self.plan(op)
                for result in op.results:
                    if result._users:
                        break
                else:
                    if is_pure or is_removable(op):
                        op.erase()
                        continue
                if op.results and op in op.results[0]._users:
                    # An op can use itself only in dead or graph code, where folds would never end.
                    continue
                point.block, point.anchor, point.site = op.block, op, op.site
                outcome = op.fold() if folds else None
                if outcome is None or outcome is False:
                    operands = op._operands
                    may_move = commutes and (len(operands) != 2 or operands[0].is_constant)
                    if may_move and move_constants_right(op):
                        self.count(f"{op.name} fold", op)
                elif is_in_place(op, outcome):
                    self.modified(op)
                    self.count(f"{op.name} fold", op)
                elif self.replace_by_fold(op, outcome):
                    continue
                self.edited = None
                for each in patterns:
                    name = each.name
                    rewritten = each.function(op)
                    if rewritten is None or rewritten is False:
                        if self.edited is None or self.edited.block is None:
                            continue
                        name += " (which changes the IR but reports no match)"
                        rewritten = True
                    if rewritten is not True and rewritten is not op:
                        op.replace_with(replacement_values(rewritten))
                    elif not op.is_erased:
                        self.modified(op)
                    self.count(name, op)
                    break
        except Exception as error:
            blame(error, name, op)
            raise

    def replace_by_fold(self, op: Operation, outcome: Folded) -> bool:
        if (name := op.dialect_name) not in self.dialects:
            self.dialects[name] = find_dialect(name)
        previous, was_touched = op.previous_op, op.block in self.touched
        if values := fold_values(op, outcome, self.dialects[name]):
            op.replace_with(values)
            self.count(f"{op.name} fold", op)
            return True
        # Constants built for the first results must not pass for progress on every sweep.
        while op.previous_op is not previous and op.previous_op is not None:
            op.previous_op.erase()
        if not was_touched:
            self.touched.pop(op.block, None)
        return False

    def count(self, name: str, op: Operation) -> None:
        if self.tracer is not None:
            self.tracer(name, op)
        self.recent.append(name)
        self.rewrites += 1
        if self.limit is not None and self.rewrites > self.limit:
            raise self.divergence(op)

    def divergence(self, op: Operation) -> MLIRError:
        names = ", ".join(name for name, _ in Counter(self.recent).most_common(5))
        names = names or "a pattern that builds ops, erases them and reports no match"
        message = f"no fixed point after {self.rewrites} rewrites; still applying: {names}"
        return MLIRError(message, op.site)
