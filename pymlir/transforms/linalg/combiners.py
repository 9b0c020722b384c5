"""Which reductions may be regrouped."""

from __future__ import annotations

from typing import NamedTuple

from pymlir.dialects.linalg import StructuredOp
from pymlir.dialects.vector.combining import kind_of
from pymlir.ir import Operation, Value


class Combiner(NamedTuple):
    """An associative and commutative op that folds `term` into an accumulator."""

    op: Operation
    kind: str
    """As the vector dialect names it."""
    term: Value


def combiner_of(accumulator: Value, yielded: Value) -> Combiner | None:
    """The op by which a body gets `yielded`, if nothing else in it sees the running value."""
    op = yielded.op
    kind = None if op is None else kind_of(op)
    if op is None or not kind or not (accumulator.has_one_use and yielded.has_one_use):
        return None
    if accumulator not in op.operands:
        return None
    return Combiner(op, kind, op.operands[op.operands[0] is accumulator])


def combiners(op: StructuredOp) -> list[Combiner | None]:
    """That of each output."""
    pairs = zip(op.payload.arguments[len(op.ins) :], op.payload.terminator.operands, strict=True)
    return [combiner_of(*pair) for pair in pairs]
