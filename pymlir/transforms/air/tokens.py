"""Giving ops tokens, and passing tokens through loops and branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from pymlir.dialects import affine, air, scf
from pymlir.ir import Operation, Region, Value, at_end, before
from pymlir.ir.builder import insert

OpT = TypeVar("OpT", bound=Operation)
Carrier = scf.For | scf.Parallel | scf.If | scf.IndexSwitch | affine.If
"""The ops that can pass a token through."""


def token_of(op: Operation) -> Value | None:
    return next((each for each in reversed(op.results) if each.type is air.token), None)


def join(tokens: Sequence[Value]) -> air.WaitAll:
    """Build a token that is signalled when all of these are."""
    return air.WaitAll(dependencies=tokens, result_types=[air.token])


def with_token(op: OpT) -> OpT:
    """Replace `op` by one that has a token as its last result."""
    types = [*op.result_types, air.token]
    with before(op):
        twin = insert(op.create(op.operands, types, op.attributes, op.regions, site=op.site))
    op.replace_with(twin.results[:-1])
    return twin


def in_execute(op: Operation) -> air.Execute:
    """Put an `air.execute` around `op`, which gives its results."""
    with before(op):
        execute = air.Execute(result_types=[air.token, *op.result_types])
    for old, new in zip(op.results, execute.outputs, strict=True):
        old.replace_all_uses_with(new)
    with at_end(execute.body.add_block(), op.site):
        air.ExecuteTerminator(insert(op).results)
    return execute


class Passage:
    """Threads a token through a loop or a branch: from `start`, by `entry`, to `close`."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        with before(op):
            self.start = join([])
        self.entry = self.start.results[0]
        """What the ops inside wait for: the start, or the end of the last iteration."""
        if isinstance(op, scf.For | scf.Parallel):
            op.inits = [*op.inits, self.entry]
        if isinstance(op, scf.For):
            self.entry = op.body.entry.add_argument(air.token)
        for region in [region for region in op.regions if not region.blocks]:
            with at_end(region.add_block(), op.site):
                affine.Yield() if isinstance(op, affine.If) else scf.Yield()

    def close(self, last: Sequence[Sequence[Value]]) -> Value:
        """Given the tokens with which each region ends, gives that of the op, which is replaced."""
        for region, tokens in zip(self.op.regions, last, strict=True):
            end = region.entry.terminator
            with before(end):
                end.operands = [*end.operands, *join(tokens or [self.entry]).results]
            if isinstance(end, scf.Reduce):
                _fill_reduction(end.add_region(Region()), end)
        return with_token(self.op).results[-1]


def _fill_reduction(region: Region, end: scf.Reduce) -> None:
    with at_end(region.add_block([air.token] * 2), end.site):
        scf.ReduceReturn(*join(region.arguments).results)
