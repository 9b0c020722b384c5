"""Keeping in a register what a loop adds up in one element of an array.

LLVM does this too, but not for a gather and a scatter, nor in a loop with bounds checks.
"""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.memory import Aliases
from pymlir.codegen.cpu.building import is_harmless, is_scalar
from pymlir.codegen.cpu.group import Group
from pymlir.dialects import arith, memref, scf
from pymlir.ir import Operation, Value, before
from pymlir.ods.effects import effects_of


def promote_accumulators(group: Group) -> None:
    aliases = Aliases()
    for loop in list(group.item.walk(scf.For))[::-1]:
        stores = [
            op
            for op in loop.body.entry
            if isinstance(op, memref.Store)
            and op.memref in group.arguments
            and is_scalar(op.value.type)
        ]
        effects = effects_of(loop) if stores else None
        if effects is None:
            continue
        elements = {}
        for store in stores:
            accesses = [op for op in loop.body.entry if _place(op) == _place(store)]
            rivals = [each for each in effects if aliases.may_alias(store.memref, each.value)]
            if len(rivals) == len(accesses) and _hoist(store.indices, loop):
                elements[_place(store)] = accesses
        if elements:
            _carry(loop, elements)


def _place(op: Operation) -> tuple[Value, ...]:
    """The memref and the subscripts of a load or a store."""
    is_access = isinstance(op, memref.Load | memref.Store)
    return tuple(op.operands[isinstance(op, memref.Store) :]) if is_access else ()


def _hoist(values: Sequence[Value], loop: scf.For) -> bool:
    """Compute values ahead of a loop, if they are the same on every trip."""
    body, needed, ops = loop.body.entry, set(values), []
    for op in reversed(body.ops):
        if needed.intersection(op.results):
            needed.update(op.operands)
            ops.append(op)
    if needed.intersection(body.arguments) or not all(map(is_harmless, ops)):
        return False
    for op in reversed(ops):
        op.move_before(loop)
    return True


def _carry(loop: scf.For, elements: dict[tuple[Value, ...], list[Operation]]) -> None:
    lower, upper, step, *inits = loop.operands
    body = loop.body.entry

    def promoted() -> Sequence[Value]:
        firsts = [memref.Load(buffer, indices) for buffer, *indices in elements]
        new = scf.For(lower, upper, step, [*inits, *firsts], attributes=loop.attributes)
        new.body.take_blocks(loop.body)
        end = body.terminator
        for first, accesses in zip(firsts, elements.values(), strict=True):
            held: Value = body.add_argument(first.type)
            first.site = accesses[0].site
            for op in accesses:
                if isinstance(op, memref.Store):
                    held = op.value
                    op.erase()
                else:
                    op.replace_with(held)
            end.operands = [*end.operands, held]
        for last, (buffer, *indices) in zip(new.results[len(inits) :], elements, strict=True):
            memref.Store(last, buffer, indices)
        return new.results[: len(inits)]

    with before(loop):
        runs = arith.CmpI("ult" if loop.unsigned else "slt", lower, upper)
        loop.replace_with(scf.if_(runs, promoted, lambda: inits))
