"""The canonical forms of `for` and `while`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith
from pymlir.dialects._structured import inline_body
from pymlir.dialects.scf.branches import If
from pymlir.dialects.scf.canonical.branches import only_yields, yields
from pymlir.dialects.scf.canonical.passed_values import keep_results, retyped
from pymlir.dialects.scf.loops import For, While
from pymlir.ir import (
    Block,
    TensorType,
    Type,
    Value,
    at_start,
    before,
    i1,
    insert,
)
from pymlir.ir.builder import current_site
from pymlir.ir.registry import op_class
from pymlir.rewrite.patterns import canonical


@canonical
def resolve_trivial_loop(op: For) -> Sequence[Value] | None:
    count = op.trip_count
    if count == 0:
        return op.inits
    if count == 1:
        return inline_body(op.body, op, [op.lower_bound, *op.inits])
    is_idle = only_yields(op.body) and not any(map(op.contains, op.yielded))
    return op.yielded if count and is_idle else None


def sharper_source(value: Value) -> Value | None:
    """What `value` is a `tensor.cast` of, if that type says more of the shape and nothing less."""
    if value.op is None or value.op.name != "tensor.cast":
        return None
    source = value.op.operands[0]
    known, claimed = source.type, value.type
    if not (isinstance(known, TensorType) and isinstance(claimed, TensorType)) or known is claimed:
        return None
    sizes = zip(known.shape, claimed.shape, strict=True)
    is_sharper = all(size is not None or claim is None for size, claim in sizes)
    return source if is_sharper and known.encoding is claimed.encoding else None


def tensor_cast(value: Value, type: Type) -> Value:
    return insert(op_class("tensor.cast").create([value], [type], site=current_site())).results[0]


def sharpen_argument(block: Block, position: int, type: Type) -> Value:
    """Give a tensor argument another type, and its users a cast. Gives that cast."""
    old = block.arguments[position]
    with at_start(block):
        cast = tensor_cast(block.add_argument(type, old.site, at=position), old.type)
    old.replace_all_uses_with(cast)
    block.erase_arguments([old.number])
    return cast


@canonical
def carry_uncast_tensor(op: For) -> Sequence[Value] | None:
    for position, (init, result) in enumerate(zip(op.inits, op.results, strict=True)):
        if (source := sharper_source(init)) is not None and result.has_one_use:
            last = op.body.entry.terminator
            sharpen_argument(op.body.entry, position + 1, source.type)
            with before(last):
                last.set_operand(position, tensor_cast(last.operands[position], source.type))
            op.set_operand(position + 3, source)
            results = list(retyped(op, last.operand_types).results)
            results[position] = tensor_cast(results[position], result.type)
            return results
    return None


@canonical
def condition_holds_in_body(op: While) -> bool:
    check = op.condition_op
    pairs = zip(check.values, op.after.arguments, strict=True)
    copies = [each for value, each in pairs if value is check.condition and each.has_uses]
    if copies:
        true = arith.Constant(1, i1)
        for each in copies:
            each.replace_all_uses_with(true)
    return bool(copies)


_OPPOSITES = [{"eq", "ne"}, {"slt", "sge"}, {"sle", "sgt"}, {"ult", "uge"}, {"ule", "ugt"}]


@canonical
def comparison_holds_in_body(op: While) -> bool:
    test, changed = op.condition_op.condition, False
    if not isinstance(test, arith.CmpI):
        return False
    for value, argument in zip(op.condition_op.values, op.after.arguments, strict=True):
        again = [(argument, test.rhs)] * (value is test.lhs) + [(test.lhs, argument)] * (
            value is test.rhs
        )
        for user in reversed(argument.users):
            if isinstance(user, arith.CmpI) and user.operands in again:
                is_same = user.predicate == test.predicate
                if is_same or {user.predicate, test.predicate} in _OPPOSITES:
                    user.replace_with(arith.Constant(int(is_same), i1))
                    changed = True
    return changed


@canonical
def forward_arguments_in_order(op: While) -> bool:
    """Where the condition passes on a permutation of its block's arguments, undo that."""
    check, arguments, body = op.condition_op, op.before.arguments, op.after.entry
    passed = list(check.values)
    if passed == arguments or len(passed) != len(arguments) or set(passed) != set(arguments):
        return False
    order = list(map(passed.index, arguments))
    check.values = arguments
    for old in [body.arguments[position] for position in order]:
        old.replace_all_uses_with(body.add_argument(old.type, old.site))
    body.erase_arguments(range(len(order)))
    keep_results(op, order)
    return True


@canonical
def move_guarded_code_to_body(op: While) -> Sequence[Value] | None:
    """What runs just before the condition, and only if that holds, can start the body instead."""
    check, body = op.condition_op, op.after.entry
    guard = check.previous_op
    if not isinstance(guard, If) or guard.condition is not check.condition:
        return None
    if not only_yields(guard.else_region):
        return None
    needed = [each for each in guard.then_region.captured_values() if each.block is check.block]
    passed = list(zip(check.values, body.arguments, strict=True))
    for each in needed:
        argument = body.add_argument(each.type, each.site)
        each.replace_all_uses_with(argument, where=guard.then_region.contains)
    assert body.first_op is not None
    taken = inline_body(guard.then_region, body.first_op)
    for value, argument in passed:
        if value.op is guard:
            argument.replace_all_uses_with(taken[value.number])
    guard.replace_with(yields(guard.else_region))
    check.values = [*check.values, *needed]
    return retyped(op, check.operand_types[1:]).results[: len(op.results)]
