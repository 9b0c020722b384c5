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
    verifier = _Verifier()
    visible = set(root.operands)
    if root.block is not None and not root.has(IsolatedFromAbove):
        visible.update(value for region in root.regions for value in region.captured_values())
    verifier.check_ops(root, root.next_op, visible, [], 1)
    if verifier.errors:
        first, *others = verifier.errors
        first.diagnostics += [error.diagnostic for error in others]
        raise first
    symbols = Symbols()
    for op in verifier.symbol_users:
        try:
            op.verify_symbol_uses(symbols)
        except MLIRError as error:
            raise error.at(op.site) from None
        except MALFORMED as cause:
            raise malformed(f"'{op.name}' op", cause, op.site) from cause


class _Verifier:
    def __init__(self) -> None:
        self.accepted: set[tuple[object, ...]] = set()
        self.symbol_users: list[Operation] = []
        self.errors: list[MLIRError] = []
        self.plans: dict[type[Operation], tuple[bool, bool]] = {}

    def check_ops(
        self,
        op: Operation | None,
        stop: Operation | None,
        visible: set[Value],
        defined: list[Value],
        depth: int,
    ) -> None:
        """Check the ops from `op` up to `stop`, adding their results to `visible` and `defined`."""
        accepted, plans = self.accepted, self.plans
        while op is not stop and op is not None:
            kind, operands, results = type(op), op._operands, op.results
            try:
                if not visible.issuperset(operands):
                    raise _unavailable(op, visible)
                signature = [kind, id(op._attributes), len(op.regions), len(op._successors)]
                for value in operands:
                    signature.append(value.type)
                signature.append(None)
                for value in results:
                    signature.append(value.type)
                if (key := tuple(signature)) not in accepted:
                    op.verify_declaration()
                    accepted.add(key)
                if op._successors or kind.is_terminator:
                    _check_terminator(op)
                for check in kind.structure_checks:
                    check(op)
                if op.regions:
                    descend(depth, self.check_regions, op, visible, depth + 1)
                has_verify, uses_symbols = plans.get(kind) or self.plan(kind)
                if has_verify and not (op.regions and self.errors and self.failed_inside(op)):
                    op.verify()
                if uses_symbols:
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

    def failed_inside(self, op: Operation) -> bool:
        return op.contains(self.last_failed)

    def plan(self, kind: type[Operation]) -> tuple[bool, bool]:
        plan = self.plans[kind] = (
            kind.verify is not Operation.verify,
            kind.verify_symbol_uses is not Operation.verify_symbol_uses,
        )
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
