"""The canonical forms of branches."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, ub
from pymlir.dialects.cf.ops import Assert, Br, CondBr, Edge, Switch
from pymlir.ir import Block, Operation, Value, constant_int, i1
from pymlir.rewrite.patterns import Rewritten, canonical


def _sole_branch(block: Block | None) -> Operation | None:
    """The op that has the only edge into `block`."""
    if block is None or len(block._users) != 1:
        return None
    (branch,) = block._users
    return branch if branch._successors.count(block) == 1 else None


def _forwarder(block: Block) -> Br | None:
    """The block's only op, if all that the block does is branch on."""
    branch = block.first_op
    if not isinstance(branch, Br):
        return None
    return branch if all(each._users.keys() <= {branch} for each in block.arguments) else None


def _through(branch: Br, values: Sequence[Value]) -> Edge:
    block = branch.block
    passed = [values[v.number] if v.op is None and v.block is block else v for v in branch.operands]
    return branch.dest, tuple(passed)


def _shortcut(block: Block, values: Sequence[Value]) -> Edge | None:
    """The edge past all blocks that only branch on; None if there are none, or they loop."""
    path: dict[Br, None] = {}
    while (branch := _forwarder(block)) is not None:
        if branch in path:
            return None
        path[branch], block = None, branch.dest
    if not path:
        return None
    # Shortening the whole path keeps the work linear when many edges enter it.
    last = path.popitem()[0]
    for branch in reversed(path):
        branch.dest, branch.operands = _through(last, branch.operands)
        last = branch
    return _through(last, values)


@canonical
def erase_assert_that_holds(op: Assert) -> Rewritten:
    return [] if constant_int(op.condition) == 1 else None


@canonical
def merge_with_sole_successor(op: Br) -> Rewritten:
    block, dest = op.block, op._successors[0]
    if len(dest._users) != 1 or dest is block or block is None:
        return None
    if isinstance(_sole_branch(block), Br):
        # A chain merges from its head, so that each op moves once.
        return None
    if any(value.block is dest for value in op._operands):
        return None
    for argument, value in zip(dest.arguments, op._operands, strict=True):
        argument.replace_all_uses_with(value)
    for inner in dest:
        block.insert(inner)
    # The driver erases this unreachable loop; taking blocks out one by one would be quadratic.
    op.operands = dest.arguments
    dest.insert(op)
    return True


@canonical
def skip_forwarding_block(op: Br) -> Rewritten:
    if op.dest is op.block or len(op.dest._users) == 1:
        return None
    edge = _shortcut(op.dest, op._operands)
    return edge and Br(*edge)


def _edges(op: CondBr) -> tuple[Edge, Edge]:
    first, second = op._successors
    return (first, op.successor_operands(0)), (second, op.successor_operands(1))


def _take(op: CondBr, condition: object) -> Br:
    return Br(*_edges(op)[not condition])


@canonical
def take_known_branch(op: CondBr) -> Rewritten:
    known = constant_int(op._operands[0])
    return None if known is None else _take(op, known)


@canonical
def skip_forwarding_blocks(op: CondBr) -> Rewritten:
    if Br not in (type(op._successors[0].first_op), type(op._successors[1].first_op)):
        return None
    edges = _edges(op)
    first, second = (_shortcut(*edge) for edge in edges)
    if first is None and second is None:
        return None
    return CondBr(op.condition, *(first or edges[0]), *(second or edges[1]), op.branch_weights)


@canonical
def select_between_equal_successors(op: CondBr) -> Rewritten:
    dest, other = op._successors
    if dest is not other:
        return None
    pairs = list(zip(op.true_operands, op.false_operands, strict=True))
    if len(dest._users) > 1 and any(a is not b for a, b in pairs):
        return None
    return Br(dest, [a if a is b else arith.Select(op.condition, a, b) for a, b in pairs])


@canonical
def reuse_predecessors_decision(op: CondBr) -> Rewritten:
    earlier = _sole_branch(op.block)
    if isinstance(earlier, CondBr) and earlier._operands[0] is op._operands[0]:
        return _take(op, earlier.true_dest is op.block)
    return None


@canonical
def propagate_condition(op: CondBr) -> Rewritten:
    """In a block that only this branch enters, the condition is known."""
    condition, changed = op._operands[0], False
    if len(condition._users) == 1:
        return None
    for block, truth in zip(op.successors, (True, False), strict=True):
        if _sole_branch(block) is op and block is not op.block:
            if users := [user for user in block if user in condition._users]:
                known, changed = arith.Constant(truth, i1), True
                for user in users:
                    user.operands = [known if v is condition else v for v in user.operands]
    return changed


@canonical
def avoid_unreachable_successor(op: CondBr) -> Rewritten:
    first, second = op._successors
    if type(first.first_op) is ub.Unreachable:
        return _take(op, False)
    return _take(op, True) if type(second.first_op) is ub.Unreachable else None


def _keeping(op: Switch, cases: Sequence[tuple[int, Edge]]) -> Rewritten:
    return Switch.of(op.flag, op.default, cases) if len(cases) != len(op.case_dests) else None


@canonical
def switch_without_cases(op: Switch) -> Rewritten:
    return None if op.case_dests else Br(*op.default)


@canonical
def drop_cases_like_default(op: Switch) -> Rewritten:
    default = op.default
    return _keeping(op, [case for case in op.cases if case[1] != default])


@canonical
def take_known_case(op: Switch) -> Rewritten:
    known = constant_int(op.flag)
    return None if known is None else Br(*op.edge_for(known))


@canonical
def skip_forwarding_cases(op: Switch) -> Rewritten:
    cases = [(number, _shortcut(*edge) or edge) for number, edge in op.cases]
    default = _shortcut(*op.default) or op.default
    return (
        None if (default, cases) == (op.default, op.cases) else Switch.of(op.flag, default, cases)
    )


@canonical
def reuse_predecessors_case(op: Switch) -> Rewritten:
    earlier = _sole_branch(op.block)
    if not isinstance(earlier, Switch) or earlier.flag is not op.flag or earlier is op:
        return None
    if earlier.default_dest is op.block:
        ruled_out = {number for number, _ in earlier.cases}
        return _keeping(op, [case for case in op.cases if case[0] not in ruled_out])
    return Br(*op.edge_for(next(n for n, (block, _) in earlier.cases if block is op.block)))
