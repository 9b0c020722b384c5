"""The canonical forms of `if`, `index_switch` and `execute_region`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith
from pymlir.dialects._structured import inline_body
from pymlir.dialects.scf.base import Yield
from pymlir.dialects.scf.branches import ExecuteRegion, If, IndexSwitch
from pymlir.dialects.scf.canonical.passed_values import keep_results
from pymlir.ir import (
    FALSE,
    TRUE,
    Operation,
    Region,
    Value,
    at_end,
    before,
    constant_of,
    i1,
)
from pymlir.ods import FunctionOp
from pymlir.rewrite.patterns import canonical


def yields(region: Region) -> Sequence[Value]:
    return region.entry.terminator.operands if region.blocks else ()


def only_yields(region: Region) -> bool:
    return not region.blocks or region.entry.first_op is region.entry.last_op


def _negates(first: Value, second: Value) -> bool:
    return isinstance(first, arith.XOrI) and (first.lhs, constant_of(first.rhs)) == (second, TRUE)


def _joined(first: Region, second: Region) -> Region:
    """One region that runs both, and yields the values of both."""
    if not (first.blocks and second.blocks):
        return first if first.blocks else second
    values = [*yields(first), *yields(second)]
    first.entry.terminator.erase()
    second.entry.inline_into(first.entry)
    first.entry.terminator.operands = values
    return first


@canonical
def merge_adjacent_ifs(op: If) -> Sequence[Value] | None:
    earlier = op.previous_op
    if not isinstance(earlier, If):
        return None
    if op.condition is earlier.condition:
        regions = op.regions
    elif _negates(op.condition, earlier.condition) or _negates(earlier.condition, op.condition):
        regions = op.regions[::-1]
    else:
        return None
    for first, second in zip(earlier.regions, regions, strict=True):
        for result, value in zip(earlier.results, yields(first), strict=False):
            result.replace_all_uses_with(value, where=second.contains)
    merged = If(
        earlier.condition,
        result_types=[*earlier.result_types, *op.result_types],
        regions=tuple(map(_joined, earlier.regions, regions)),
    )
    count = len(earlier.results)
    earlier.replace_with(merged.results[:count])
    return merged.results[count:]


@canonical
def merge_nested_ifs(op: If) -> Sequence[Value] | None:
    inner, last = op.then_region.entry.first_op, op.then_region.entry.terminator
    if not isinstance(inner, If) or inner.next_op is not last:
        return None
    if not (only_yields(op.else_region) and only_yields(inner.else_region)):
        return None
    then_values, else_values, selected = list(last.operands), yields(op.else_region), []
    for position, value in enumerate(last.operands):
        if value.op is not inner:
            selected.append(position)
        elif yields(inner.else_region)[value.number] is else_values[position]:
            then_values[position] = yields(inner.then_region)[value.number]
        else:
            return None
    both = arith.AndI(op.condition, inner.condition)
    selects = {n: arith.Select(op.condition, then_values[n], else_values[n]) for n in selected}
    inner.then_region.entry.terminator.operands = then_values
    regions = inner.then_region, op.else_region if op.results else Region()
    merged = If(both, result_types=op.result_types, regions=regions)
    return [selects.get(result.number, result) for result in merged.results]


def _branch_around(user: Operation, op: If) -> Region | None:
    for outer in (user, *user.ancestors()):
        if outer.parent_op is op:
            return outer.parent_region
    return None


@canonical
def propagate_condition(op: If) -> bool:
    """Within each branch the condition is known."""
    condition = op.condition
    if constant_of(condition) is not None or condition.has_one_use:
        return False
    known: dict[Region, Value] = {}
    for user in reversed(_users_within(op, condition)):
        if (region := _branch_around(user, op)) is not None:
            if region not in known:
                known[region] = arith.Constant(int(region is op.then_region), i1)
            user.operands = [known[region] if each is condition else each for each in user.operands]
    return bool(known)


def _users_within(op: Operation, value: Value) -> list[Operation]:
    """At least the users of `value` that are inside `op`, found from whichever side is smaller."""
    if len(value._users) < 64:
        return value.users
    return [each for each in op.walk() if value in each.operands]


@canonical
def select_between_outer_values(op: If) -> bool:
    pairs = list(zip(yields(op.then_region), yields(op.else_region), strict=False))
    kept = [n for n, pair in enumerate(pairs) if any(map(op.contains, pair))]
    if len(kept) == len(pairs):
        return False
    for result, (first, second) in zip(op.results, pairs, strict=True):
        if result.number not in kept:
            chosen = first if first is second else arith.Select(op.condition, first, second)
            result.replace_all_uses_with(chosen)
    for region in op.regions:
        region.entry.terminator.operands = [yields(region)[n] for n in kept]
    keep_results(op, kept)
    return True


@canonical
def drop_empty_else(op: If) -> bool:
    if op.results or not op.else_region.blocks or not only_yields(op.else_region):
        return False
    op.else_region.entry.erase()
    return True


@canonical
def take_known_branch(op: If | IndexSwitch) -> Sequence[Value] | None:
    known = constant_of(op.operands[0])
    regions = op.regions_for([known])
    if known is None or len(regions) != 1:
        return None
    return inline_body(regions[0], op) if regions[0].blocks else []


@canonical
def yield_the_condition(op: If) -> bool:
    changed = False
    for result, *pair in zip(
        op.results, yields(op.then_region), yields(op.else_region), strict=False
    ):
        constants = tuple(map(constant_of, pair))
        if result.has_uses and constants in ((TRUE, FALSE), (FALSE, TRUE)):
            is_same = constants[0] is TRUE
            result.replace_all_uses_with(
                op.condition if is_same else arith.XOrI(op.condition, arith.Constant(1, i1))
            )
            changed = True
    return changed


@canonical
def inline_executed_region(op: ExecuteRegion) -> Sequence[Value] | None:
    if op.no_inline:
        return None
    if len(op.body.blocks) == 1 and isinstance(op.body.entry.last_op, Yield):
        return inline_body(op.body, op)
    head, outer = op.block, op.parent_region
    if not isinstance(op.parent_op, FunctionOp | ExecuteRegion) or head is None or outer is None:
        return None
    from pymlir.dialects import cf

    rest = head.split_before(op)
    with at_end(head):
        cf.Br(op.body.entry)
    for block in op.body.blocks:
        if isinstance(last := block.last_op, Yield):
            with before(last):
                cf.Br(rest, last.values)
            last.erase()
    outer.take_blocks(op.body, before=rest)
    return [rest.add_argument(type, op.site) for type in op.result_types]
