"""The greedy driver: folds and patterns, applied until nothing changes."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable

from pymlir.ir import InsertionPoint, MLIRError, Operation, Region
from pymlir.ir.listener import Listener, listening
from pymlir.ods.effects import is_removable
from pymlir.rewrite.folding import ConstantPool, try_fold
from pymlir.rewrite.patterns import Pattern, PatternIndex, blame, current_tracer, replacement_values
from pymlir.rewrite.regions import erase_dead_cycles, erase_unreachable_blocks

MAX_SWEEPS = 100
REWRITES_PER_OP = 50
MIN_REWRITE_LIMIT = 20_000


def rewrite(
    root: Operation,
    patterns: Iterable[Pattern] = (),
    *,
    fold: bool = True,
    simplify_regions: bool = True,
    max_rewrites: int | None = None,
) -> bool:
    """Rewrite the ops inside `root` to a fixed point. Gives whether anything changed.

    Dead ops are erased on the way. With `fold`, ops are folded and constants gathered, too.
    Patterns that go on past `max_rewrites`, which grows with the IR by default, are an error.
    """
    driver = _Driver(root, PatternIndex(patterns), fold, simplify_regions)
    with listening(driver), driver.point:
        return driver.run(max_rewrites)


class _Driver(Listener):
    def __init__(self, root: Operation, index: PatternIndex, fold: bool, simplify: bool) -> None:
        self.root = root
        self.index = index
        self.fold = fold
        self.simplify = simplify
        self.point = InsertionPoint(None)
        self.tracer = current_tracer()
        self.pending: dict[Operation, None] = {}
        self.recent: deque[str] = deque(maxlen=100)
        self.rewrites = self.limit = 0

    def inserted(self, op: Operation) -> None:
        self.pending[op] = None

    def modified(self, op: Operation) -> None:
        self.pending[op] = None

    def erasing(self, op: Operation) -> None:
        # What it used may now be dead, or have just one user.
        for operand in op._operands:
            if len(operand._users) <= 2 and (source := operand.op) is not None:
                self.pending[source] = None

    def run(self, limit: int | None) -> bool:
        changed = False
        for _ in range(MAX_SWEEPS):
            ops = list(self.root.walk())[1:]
            self.limit = self.limit or limit or max(MIN_REWRITE_LIMIT, REWRITES_PER_OP * len(ops))
            graphs = [r for op in (self.root, *ops) for r in op.regions if len(r.blocks) > 1]
            progress = self.simplify and self.simplify_regions(graphs)
            pool = ConstantPool(self.root)
            kept = [
                op
                for op in ops
                if not op.is_erased and not (self.fold and op.is_constant and not pool.adopt(op))
            ]
            self.pending = dict.fromkeys(reversed(kept))
            if not (self.drain() or progress):
                return changed or len(kept) != len(ops)
            changed = True
        raise self.divergence(self.root)

    def simplify_regions(self, regions: list[Region]) -> bool:
        progress = False
        for region in regions:
            if region.parent_op is not None and not region.parent_op.is_erased:
                progress |= erase_unreachable_blocks(region)
                progress |= erase_dead_cycles(region)
        return progress

    def drain(self) -> bool:
        progress, pending, index = False, self.pending, self.index
        while pending:
            op = pending.popitem()[0]
            if op.block is None or op is self.root:
                continue
            if op.is_unused and is_removable(op):
                op.erase()
                progress = True
            elif not any(operand.op is op for operand in op._operands):
                # An op can use itself only in dead or graph code, where folds would never end.
                progress |= self.simplify_op(op, index[type(op)])
        return progress

    def simplify_op(self, op: Operation, patterns: list[Pattern]) -> bool:
        point, name, changed = self.point, "fold", False
        point.block, point.anchor, point.site = op.block, op, op.site
        try:
            if self.fold and not op.is_constant and (values := try_fold(op)):
                if values is not True:
                    op.replace_with(values)
                self.count(f"{op.name} fold", op)
                if values is not True:
                    return True
                changed = True
            for each in patterns:
                name, outcome = each.name, each.function(op)
                if outcome is None or outcome is False:
                    continue
                if outcome is not True and outcome is not op:
                    op.replace_with(replacement_values(outcome))
                elif not op.is_erased:
                    self.pending[op] = None
                self.count(name, op)
                return True
        except Exception as error:
            blame(error, name, op)
            raise
        return changed

    def count(self, name: str, op: Operation) -> None:
        if self.tracer is not None:
            self.tracer(name, op)
        self.recent.append(name)
        self.rewrites += 1
        if self.rewrites > self.limit:
            raise self.divergence(op)

    def divergence(self, op: Operation) -> MLIRError:
        names = ", ".join(name for name, _ in Counter(self.recent).most_common(5))
        message = f"no fixed point after {self.rewrites} rewrites; still applying: {names}"
        return MLIRError(message, op.site)
