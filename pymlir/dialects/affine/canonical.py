"""The canonical forms of the affine ops that have maps."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects._structured import inline_body
from pymlir.dialects.affine.arithmetic import Apply, Evaluation, Max, Min
from pymlir.dialects.affine.bounds import simplify_divisions
from pymlir.dialects.affine.composition import Applied, compose, leaves, tidy
from pymlir.dialects.affine.control_flow import If
from pymlir.dialects.affine.flattening import ONE, ZERO, is_pure, linear_terms, simplify
from pymlir.dialects.affine.memory import Access
from pymlir.ir import Value
from pymlir.rewrite.patterns import canonical


def _update(op: Evaluation | Access, applied: Applied) -> bool:
    """Gives whether that changes the op."""
    if applied == op.applied:
        return False
    op.map, op.inputs = applied
    return True


@canonical
def apply_single_result(op: Min | Max) -> Value | None:
    if len(op.map.results) != 1:
        return None
    # `affine.apply` refuses a dimension in a symbol's place, which `tidy` corrects.
    return Apply(*tidy(op.applied))


@canonical
def drop_repeated_results(op: Min | Max) -> bool:
    return _update(op, op.applied.with_results(list(dict.fromkeys(op.map.results))))


@canonical
def merge_nested_extrema(op: Min | Max) -> bool:
    applied = op.applied
    dims, symbols, own, nested = list(applied.dims), list(applied.symbols), [], []
    for expr in op.map.results:
        inner = applied.input_for(expr)
        if isinstance(inner, Min | Max) and inner.name == op.name:
            nested += inner.applied.results_after(dims, symbols)
        else:
            own.append(expr)
    return _update(op, Applied.of(own + nested, dims, symbols))


@canonical
def compose_and_simplify(op: Evaluation | Access) -> bool:
    return _update(op, simplify_divisions(tidy(compose(op.applied))))


@canonical
def sort_results(op: Min | Max) -> bool:
    """Order linear results by their coefficients, so that equal ops look alike."""
    keys = {}
    for expr in op.map.results:
        if not is_pure(expr) or (terms := linear_terms(expr)) is None:
            return False
        keys[expr] = [terms.get(term, 0) for term in (*leaves(op.map), ONE)]
    ordered = sorted(op.map.results, key=keys.__getitem__)
    if tuple(ordered) == op.map.results:
        return False
    return _update(op, op.applied.with_results([simplify(expr) for expr in ordered]))


@canonical
def drop_empty_else(op: If) -> bool:
    blocks = op.else_region.blocks
    if op.results or not blocks or blocks[0].first_op is not blocks[0].last_op:
        return False
    blocks[0].erase()
    return True


@canonical
def take_known_branch(op: If) -> Sequence[Value] | None:
    constraints = op.condition.constraints
    if op.condition.is_equality != (True,) or constraints[0] not in (ZERO, ONE):
        return None
    region = op.then_region if constraints[0] is ZERO else op.else_region
    return inline_body(region, op) if region.blocks else []
