"""Reductions that find the first greatest or least term, and its index, however they spell that.

Such a body only compares and selects, so running it on each order of its inputs shows what it does.
"""

from __future__ import annotations

from itertools import product
from math import isnan, nan
from typing import Any, NamedTuple

from pymlir.dialects import arith, linalg
from pymlir.ir import Block, FloatType, Operation, Value, at_end, i1, insert
from pymlir.rewrite.folding import folded

_CHOICES = arith.Select, arith.MaximumF, arith.MinimumF, arith.MaxSI, arith.MinSI
_LOGIC = arith.AndI, arith.OrI, arith.XOrI, arith.Select, arith.Constant


class ArgMax(NamedTuple):
    """The op gives what one step of its body gives for the first `term` that wins by `kind`."""

    kind: str
    term: Value
    position: Value
    """The index of the term."""


def argmax_of(op: linalg.StructuredOp) -> ArgMax | None:
    if len(op.outs) != 2 or op.iterators.count("reduction") != 1:
        return None
    pairs = list(zip(op.payload.arguments[-2:], op.payload.terminator.operands, strict=True))
    for (best, value), (place, index) in (pairs, pairs[::-1]):
        term, position = _alternative(value, best), _alternative(index, place)
        if term is None or position is None or not _is_position(position, op):
            continue
        leaves = term, best, position, place
        if (steps := _comparisons(op, leaves)) is None:
            continue
        is_float = isinstance(term.type, FloatType)
        for kind in (
            ("maximumf", "minimumf", "maxnumf", "minnumf") if is_float else ("maxsi", "minsi")
        ):
            numbers = (0, 1, nan if is_float else -1)
            if all(
                _agrees(
                    kind, given, _run(steps, dict(zip(leaves, given, strict=True)), value, index)
                )
                for given in product(numbers, numbers, (0, 1, 2), (1,))
            ):
                return ArgMax(kind, term, position)
    return None


def _alternative(result: Value, accumulator: Value) -> Value | None:
    choices = list(result.operands[-2:]) if isinstance(result, _CHOICES) else []
    return choices[choices[0] is accumulator] if choices.count(accumulator) == 1 else None


def _is_position(value: Value, op: linalg.StructuredOp) -> bool:
    if isinstance(value, arith.IndexCast) and getattr(value.type, "width", 0) >= 32:
        value = value.operands[0]
    return isinstance(value, linalg.Index) and op.iterators[value.dim] == "reduction"


def _comparisons(op: linalg.StructuredOp, leaves: tuple[Value, ...]) -> list[Operation] | None:
    """The ops from the leaves to the results; None if one does more, or another sees their work."""
    steps: list[Any] = list(op.payload.terminator.operands)
    for step in steps:
        for value in [each for each in step.operands if each not in leaves and each not in steps]:
            if isinstance(value, arith.CmpF | arith.CmpI):
                if not any(set(value.operands) <= set(pair) for pair in (leaves[:2], leaves[2:])):
                    return None
            elif value.type is not i1 or not isinstance(value, _LOGIC):
                return None
            steps.append(value)
    inner = [each for each in op.payload.ops if each in steps and not each.is_constant]
    users = {
        user
        for each in (*leaves[1::2], *steps)
        for user in each.users
        if not isinstance(each, arith.Constant)
    }
    return (
        [each for each in steps if each.is_constant] + inner
        if users <= {*inner, op.payload.terminator}
        else None
    )


def _run(steps: list[Operation], given: dict[Value, float], *results: Value) -> list[Any]:
    with at_end(scratch := Block(), steps[0].site):
        values: dict[Any, Any] = {each: arith.Constant(n, each.type) for each, n in given.items()}
        for op in steps:
            values[op] = folded(insert(op.clone(values)))
        found = [getattr(values[each].constant_value(), "value", None) for each in results]
    scratch.erase()
    return found


def _agrees(kind: str, given: tuple[float, ...], found: list[Any]) -> bool:
    term, best, position, place = given
    wins = term > best if kind.startswith("max") else term < best
    wins |= "imum" in kind and isnan(term) and not isnan(best)
    value, index = (term, position) if wins else (best, place)
    # Only the first accumulator can have a later index, and a tie may go to the lower.
    is_tie = term == best and position < place
    return (
        None not in found
        and (found[0] == value or (isnan(value) and isnan(found[0])))
        and found[1] in (index, position if is_tie else index)
    )
