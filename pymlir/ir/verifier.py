"""Checks that IR is well formed: each op, terminators, dominance, isolation and symbols."""

from __future__ import annotations

from pymlir.ir.block import Block, Region
from pymlir.ir.diagnostics import MALFORMED, MLIRError, malformed
from pymlir.ir.dominance import DominatorTree, has_dominance
from pymlir.ir.nesting import descend
from pymlir.ir.operation import Operation
from pymlir.ir.symbols import Symbols, symbol_name
from pymlir.ir.traits import IsolatedFromAbove, NoTerminator, SymbolTable
from pymlir.ir.value import Value


def verify(root: Operation) -> None:
    """Raise `MLIRError` if `root` is not valid, with the first fault in each function."""
    Verifier().verify(root)
    if root.block is None and hasattr(type(root), "_verified_state"):
        root._verified_state = _state(root)  # type: ignore[attr-defined]


def is_valid(root: Operation) -> bool:
    """Whether `root` verifies. It is quick for a module that is still as it was last verified."""
    known = getattr(root, "_verified_state", None)
    if known is not None and root.block is None and known == _state(root):
        return True
    try:
        Verifier().verify(root)
    except MLIRError:
        return False
    return True


def forget_verified(root: Operation) -> None:
    """Let go of what `is_valid` compares with, which would keep erased ops alive."""
    if hasattr(root, "_verified_state"):
        del root._verified_state


def _state(root: Operation) -> list[object]:
    """All that verification reads. Each part is replaced to change it, never edited in place."""
    state: list[object] = [root._attributes, root._operands]
    pending = [(root, root.regions)]
    for owner, regions in pending:
        for region in regions:
            state += owner, region
            for block in region.blocks:
                state += block, block.successors, len(block._users)
                for argument in block.arguments:
                    state += argument, argument.type
                op = block.first_op
                while op is not None:
                    state.append(op)
                    state.append(op._attributes)
                    state.append(op._operands)
                    for result in op.results:
                        state.append(result.type)
                    if inner := op.regions:
                        pending.append((op, inner))
                    op = op.next_op
    return state


def _signature(op: Operation) -> tuple[object, ...]:
    """Equal for ops on which `verify_declaration` must agree."""
    signature = [type(op), id(op._attributes), len(op.regions), len(op._successors)]
    for value in op._operands:
        signature.append(value.type)
    signature.append(None)
    for value in op.results:
        signature.append(value.type)
    return tuple(signature)


class _Plan:
    """What is left to check of each op that agrees with `op` in its declaration."""

    def __init__(self, op: Operation) -> None:
        kind = type(op)
        self.attributes = op._attributes  # Its id is in the key, so it must stay alive.
        self.ends_block = bool(op._successors) or kind.is_terminator
        self.structure_checks = kind.structure_checks
        self.has_verify = kind.verify is not Operation.verify
        self.uses_symbols = kind.verify_symbol_uses is not Operation.verify_symbol_uses
        self.has_work = bool(
            self.ends_block
            or self.structure_checks
            or op.regions
            or self.has_verify
            or self.uses_symbols
        )


class Verifier:
    """Verifies ops in turn, and checks a declaration once for all the ops that agree in it.

    `around` has symbol tables that are known not to change meanwhile.
    """

    def __init__(self, around: Symbols | None = None) -> None:
        self.around = around or Symbols()
        self.accepted: dict[tuple[object, ...], _Plan] = {}
        self.symbol_users: list[Operation] = []
        self.errors: list[MLIRError] = []

    def verify(self, root: Operation) -> None:
        self.symbol_users, self.errors = [], []
        visible = set(root.operands)
        if root.block is not None and not root.has(IsolatedFromAbove):
            visible.update(value for region in root.regions for value in region.captured_values())
        self.check_ops(root, root.next_op, visible, [], 1)
        if self.errors:
            first, *others = self.errors
            first.diagnostics += [error.diagnostic for error in others]
            raise first
        symbols = self.around.copy()
        for op in self.symbol_users:
            try:
                op.verify_symbol_uses(symbols)
            except MLIRError as error:
                raise error.at(op.site) from None
            except MALFORMED as cause:
                raise malformed(f"'{op.name}' op", cause, op.site) from cause

    def check_ops(
        self,
        op: Operation | None,
        stop: Operation | None,
        visible: set[Value],
        defined: list[Value],
        depth: int,
    ) -> None:
        """Check the ops from `op` up to `stop`, adding their results to `visible` and `defined`."""
        accepted = self.accepted
        while op is not stop and op is not None:
            operands, results = op._operands, op.results
            try:
                if not visible.issuperset(operands):
                    raise _unavailable(op, visible)
                key: tuple[object, ...]
                if len(results) != 1 or op.regions or op._successors or len(operands) > 2:
                    key = _signature(op)
                elif operands:  # Most ops are of these two shapes, for which no loop is needed.
                    first, last = operands[0].type, operands[-1].type
                    key = type(op), id(op._attributes), results[0].type, first, last, len(operands)
                else:
                    key = type(op), id(op._attributes), results[0].type
                plan = accepted.get(key) or self.accept(op, key)
                if plan.has_work:
                    if plan.ends_block:
                        _check_terminator(op)
                    for check in plan.structure_checks:
                        check(op)
                    if op.regions:
                        descend(depth, self.check_regions, op, visible, depth + 1)
                    if plan.has_verify and not (self.errors and op.contains(self.last_failed)):
                        op.verify()
                    if plan.uses_symbols:
                        self.symbol_users.append(op)
            except MLIRError as error:
                self.fail(op, error.at(op.site), depth)
            except MALFORMED as cause:
                self.fail(op, malformed(f"'{op.name}' op", cause, op.site), depth)
            visible.update(results)
            defined += results
            op = op.next_op

    def fail(self, op: Operation, error: MLIRError, depth: int) -> None:
        """Give up on the function around `op`, and go on with the next."""
        if depth > 1 and not op.has(IsolatedFromAbove):
            raise error
        self.errors.append(error)
        self.last_failed = op

    def accept(self, op: Operation, key: tuple[object, ...]) -> _Plan:
        op.verify_declaration()
        plan = self.accepted[key] = _Plan(op)
        return plan

    def check_regions(self, op: Operation, visible: set[Value], depth: int) -> None:
        if IsolatedFromAbove in op.all_traits:
            visible = set()
        for region in op.regions:
            if not region.blocks:
                continue
            if region.entry._users:
                raise op.error("entry block of region may not have predecessors")
            for block in region.blocks:
                _check_block_end(block, region, op)
            if len(region.blocks) > 1:
                self.check_graph(region, visible, depth)
            elif has_dominance(region):
                visible.difference_update(self.check_block(region.entry, visible, depth))
            else:
                self.check_unordered(region, region.blocks, visible, depth)
        if SymbolTable in op.all_traits:
            _check_symbol_table(op)

    def check_block(self, block: Block, visible: set[Value], depth: int) -> list[Value]:
        defined: list[Value] = list(block.arguments)
        visible.update(defined)
        self.check_ops(block.first_op, None, visible, defined, depth)
        return defined

    def check_graph(self, region: Region, visible: set[Value], depth: int) -> None:
        tree = DominatorTree(region)
        open_blocks: list[tuple[Block, list[Value]]] = []
        for block in tree.pre_order:
            while open_blocks and open_blocks[-1][0] is not tree.parent[block]:
                visible.difference_update(open_blocks.pop()[1])
            open_blocks.append((block, self.check_block(block, visible, depth)))
        for _, defined in open_blocks:
            visible.difference_update(defined)
        if unreachable := [block for block in region.blocks if block not in tree.children]:
            self.check_unordered(region, unreachable, visible, depth)

    def check_unordered(
        self, region: Region, blocks: list[Block], visible: set[Value], depth: int
    ) -> None:
        """Check blocks whose ops may use any value of the region."""
        values: list[Value] = [each for block in region.blocks for each in block.arguments]
        values += [each for block in region.blocks for op in block for each in op.results]
        visible.update(values)
        for block in blocks:
            self.check_block(block, visible, depth)
        visible.difference_update(values)


def _unavailable(op: Operation, visible: set[Value]) -> MLIRError:
    position, value = next(each for each in enumerate(op.operands) if each[1] not in visible)
    if value.block is None:
        return op.error(f"operand #{position} is defined by an op that is in no block")
    for outer in op.ancestors():
        if outer.contains(value):
            break
        if outer.has(IsolatedFromAbove):
            error = op.error("using value defined outside the region")
            return error.note("required by region isolation constraints", outer.site)
    error = MLIRError(f"operand #{position} does not dominate this use", op.site)
    return error.note("operand defined here", value.site)


def _check_terminator(op: Operation) -> None:
    if op.next_op is not None:
        raise op.error("must be the last operation in the parent block")
    for successor in op._successors:
        if successor.parent_region is not op.parent_region:
            raise op.error("branching to block of a different region")


def _check_block_end(block: Block, region: Region, owner: Operation) -> None:
    last = block.last_op
    if last is not None and (last.is_terminator or not last.is_registered):
        return
    if len(region.blocks) == 1 and (not owner.is_registered or owner.has(NoTerminator)):
        return
    if last is None:
        raise MLIRError("empty block: expect at least a terminator", owner.site)
    raise MLIRError(f"block with no terminator, has '{last.name}'", last.site)


def _check_symbol_table(table: Operation) -> None:
    if len(table.regions) != 1 or len(table.regions[0].blocks) != 1:
        raise table.error("Operations with a 'SymbolTable' must have exactly one block")
    seen: dict[str, Operation] = {}
    for op in table.regions[0].entry:
        name = symbol_name(op)
        if name is not None and seen.setdefault(name, op) is not op:
            error = MLIRError(f"redefinition of symbol named '{name}'", op.site)
            raise error.note("see existing symbol definition here", seen[name].site)
