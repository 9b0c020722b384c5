"""Inlining a kernel's helper functions, so that their barriers and ids are the kernel's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects import func, gpu, llvm, scf
from pymlir.ir import (
    Block,
    Operation,
    Region,
    Symbols,
    Type,
    Value,
    at_end,
    before,
    clone_region,
    insert,
)
from pymlir.ods import CallOp

_RETURNS = (func.Return, gpu.Return, llvm.Return)


def yield_instead(region: Region, returns: Any = _RETURNS) -> None:
    for block in region.blocks:
        if isinstance(end := block.terminator, returns):
            with before(end):
                scf.Yield(end.operands)
            end.erase()


def inlined(
    body: Region, arguments: Sequence[Value], types: Sequence[Type], returns: Any = _RETURNS
) -> Sequence[Value]:
    """Build a copy of `body`, and give what it returns."""
    if len(body.blocks) == 1 and isinstance(body.entry.terminator, returns):
        mapping: dict[Any, Any] = dict(zip(body.arguments, arguments, strict=True))
        for op in body.entry.ops[:-1]:
            insert(op.clone(mapping))
        return [mapping[each] for each in body.entry.terminator.operands]
    copy = clone_region(body)
    bind_arguments(copy.entry, arguments)
    yield_instead(copy, returns)
    return scf.ExecuteRegion(result_types=types, regions=(copy,)).results


def bind_arguments(block: Block, values: Sequence[Value]) -> None:
    for argument, value in zip(block.arguments, values, strict=True):
        argument.replace_all_uses_with(value)
    block.erase_arguments(range(len(values)))


def inline_calls(body: Region, home: Operation) -> None:
    """Inline what `home`, the module, defines. A recursive call stays a call."""
    symbols = Symbols()
    pending: list[tuple[Operation, frozenset[Operation]]] = [
        (op, frozenset()) for op in body.walk() if isinstance(op, CallOp)
    ]
    while pending:
        call, callers = pending.pop()
        name = getattr(call, "callee", None)
        callee = symbols.lookup(home, name) if isinstance(name, str) else None
        if callee is None or callee in callers or not callee.regions[0].blocks:
            continue
        block = Block()
        with at_end(block, call.site):
            results = inlined(callee.regions[0], call.operands, call.result_types)
        for op in block:
            pending += [
                (each, callers | {callee}) for each in op.walk() if isinstance(each, CallOp)
            ]
            op.move_before(call)
        call.replace_with(results)
