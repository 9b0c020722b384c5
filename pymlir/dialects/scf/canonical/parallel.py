"""The canonical forms of `parallel` and `forall`."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._structured import inline_body, trip_count
from pymlir.dialects._views import Mixed, as_value, fold_constants
from pymlir.dialects.scf.canonical.loops import (
    sharpen_argument,
    sharper_source,
    tensor_cast,
)
from pymlir.dialects.scf.canonical.passed_values import keep_results, retyped
from pymlir.dialects.scf.parallel import Forall, Parallel
from pymlir.ir import Operation, Value, insert
from pymlir.ir.registry import op_class
from pymlir.ods import split_mixed
from pymlir.rewrite.patterns import canonical


def _trip_counts(op: Parallel | Forall) -> list[int | None]:
    return list(map(trip_count, op.lower_bounds, op.upper_bounds, op.steps))


def _drop_counters(op: Parallel | Forall, counts: Sequence[int | None]) -> list[int]:
    """Put the lower bound in place of each counter that has one value. Gives the others' places."""
    single = [dim for dim, count in enumerate(counts) if count == 1]
    for dim in single:
        op.induction_variables[dim].replace_all_uses_with(as_value(op.lower_bounds[dim]))
    op.body.entry.erase_arguments(single)
    return [dim for dim, count in enumerate(counts) if count != 1]


@canonical
def drop_trivial_parallel_dims(op: Parallel) -> Operation | Sequence[Value] | None:
    counts = _trip_counts(op)
    if 0 in counts:
        return op.inits
    if 1 not in counts:
        return None
    if kept := _drop_counters(op, counts):
        lower, upper, steps = (
            [bounds[dim] for dim in kept] for bounds in (op.lower_bounds, op.upper_bounds, op.steps)
        )
        return Parallel(lower, upper, steps, op.inits, regions=op.regions)
    return reduce_once(op, op, (), op.inits)


def reduce_once(
    op: Parallel, anchor: Operation, variables: Sequence[Value], totals: Sequence[Value]
) -> Sequence[Value]:
    """Move the body before `anchor`, as one iteration. Gives `totals` with its values reduced."""
    reduce = op.body.entry.terminator
    op.body.entry.inline_before(anchor, variables)
    parts = zip(reduce.regions, totals, reduce.operands, strict=True)
    results = [inline_body(region, anchor, pair)[0] for region, *pair in parts]
    reduce.erase()
    return results


@canonical
def merge_nested_parallels(op: Parallel) -> Operation | None:
    inner, outer = op.body.entry.first_op, op.body.entry
    if not isinstance(inner, Parallel) or inner.next_op is not outer.last_op:
        return None
    if op.inits or inner.inits or any(map(op.contains, inner.operands)):
        return None
    for position, old in enumerate(outer.arguments):
        old.replace_all_uses_with(inner.body.entry.add_argument(old.type, old.site, at=position))
    return Parallel(
        [*op.lower_bounds, *inner.lower_bounds],
        [*op.upper_bounds, *inner.upper_bounds],
        [*op.steps, *inner.steps],
        regions=inner.regions,
    )


def _insertions(op: Forall) -> list[Operation]:
    return op.body.entry.terminator.regions[0].entry.ops


@canonical
def size_of_shared_tensor(op: Forall) -> bool:
    queries = [
        (user, shared)
        for result, shared in zip(op.results, op.shared, strict=True)
        for user in result.users
        if user.name == "tensor.dim"
    ]
    for user, shared in queries:
        user.set_operand(0, shared)
    return bool(queries)


@canonical
def share_uncast_tensors(op: Forall) -> Sequence[Value] | None:
    sources = list(map(sharper_source, op.shared))
    if not any(sources) or not _are_slices(_insertions(op)):
        return None
    for old, source in reversed(list(zip(op.shared_arguments, sources, strict=True))):
        if source is not None:
            position = old.number
            cast = sharpen_argument(op.body.entry, position, source.type)
            for insertion in _insertions(op):
                if insertion.operands[1] is cast:
                    insertion.set_operand(1, op.body.arguments[position])
    op.shared = [source or shared for source, shared in zip(sources, op.shared, strict=True)]
    results = retyped(op, [each.type for each in op.shared]).results
    return [
        new if new.type is old.type else tensor_cast(new, old.type)
        for old, new in zip(op.results, results, strict=True)
    ]


def _are_slices(insertions: Sequence[Operation]) -> bool:
    return all(each.name == "tensor.parallel_insert_slice" for each in insertions)


def set_bounds(
    op: Forall, lower: Sequence[Mixed], upper: Sequence[Mixed], steps: Sequence[Mixed]
) -> None:
    op.dynamic_lower_bounds, op.static_lower_bounds = split_mixed(lower)
    op.dynamic_upper_bounds, op.static_upper_bounds = split_mixed(upper)
    op.dynamic_steps, op.static_steps = split_mixed(steps)


@canonical
def forall_with_constant_bounds(op: Forall) -> bool:
    bounds = op.lower_bounds, op.upper_bounds, op.steps
    folded = list(map(fold_constants, bounds))
    if any(folded):
        set_bounds(op, *[new or old for new, old in zip(folded, bounds, strict=True)])
    return any(folded)


@canonical
def drop_idle_shared_tensors(op: Forall) -> bool:
    """Stop sharing a tensor that no thread writes, or whose result is not used."""
    insertions, arguments, kept = _insertions(op), op.shared_arguments, []
    if not _are_slices(insertions):
        return False
    for result, argument, shared in zip(op.results, arguments, op.shared, strict=True):
        writes = [
            each for each in insertions if not each.is_erased and each.operands[1] is argument
        ]
        if writes and result.has_uses:
            kept.append(result.number)
            continue
        for each in writes:
            each.erase()
        argument.replace_all_uses_with(shared)
        result.replace_all_uses_with(shared)
    if len(kept) == len(arguments):
        return False
    op.body.entry.erase_arguments(
        [each.number for n, each in enumerate(arguments) if n not in kept]
    )
    op.shared = [op.shared[position] for position in kept]
    keep_results(op, kept)
    return True


def run_once(
    op: Forall, anchor: Operation, variables: Sequence[Value], shared: Sequence[Value]
) -> Sequence[Value]:
    """Move the body before `anchor`, as one iteration. Gives `shared` with its slices inserted."""
    last, results = op.body.entry.terminator, list(shared)
    insertions = [(each, each.operands[1].number - len(variables)) for each in _insertions(op)]
    op.body.entry.inline_before(anchor, [*variables, *shared])
    for each, position in insertions:
        source, _, *entries = each.operands
        into = results[position]
        plain = op_class("tensor.insert_slice").create(
            [source, into, *entries], [into.type], each.attributes, site=each.site
        )
        results[position] = insert(plain).results[0]
    last.erase()
    return results


@canonical
def drop_trivial_forall_dims(op: Forall) -> Sequence[Value] | bool:
    counts = _trip_counts(op)
    if op.mapping or not _are_slices(_insertions(op)):
        return False
    if 0 in counts:
        return op.shared
    if counts and 1 not in counts:
        return False
    if not (kept := _drop_counters(op, counts)):
        return run_once(op, op, (), op.shared)
    bounds = op.lower_bounds, op.upper_bounds, op.steps
    set_bounds(op, *[[entries[dim] for dim in kept] for entries in bounds])
    return True


@canonical
def fix_single_valued_counters(op: Forall) -> bool:
    fixed = [
        (counter, lower)
        for counter, lower, count in zip(
            op.induction_variables, op.lower_bounds, _trip_counts(op), strict=True
        )
        if count == 1 and counter.has_uses
    ]
    for counter, lower in fixed:
        counter.replace_all_uses_with(as_value(lower))
    return bool(fixed)
