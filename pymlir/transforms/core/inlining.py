"""The inliner: a copy of a region in place of a call, or at the insertion point."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pymlir.ir import (
    Block,
    Operation,
    Region,
    Symbols,
    Type,
    Value,
    at_start,
    before,
    clone_region,
    insert,
)
from pymlir.ir.dominance import has_dominance
from pymlir.ir.locations import CallSiteLoc
from pymlir.ir.registry import op_class
from pymlir.ods import CallOp, FunctionOp, InliningCasts, Op, ReturnLike, SingleBlock
from pymlir.transforms import indices as ix


def _exits(body: Region) -> list[Operation]:
    return [block.terminator for block in body.blocks if block.terminator.has(ReturnLike)]


def is_straight(body: Region) -> bool:
    return len(body.blocks) == 1 and bool(_exits(body))


def takes_branches(region: Region) -> bool:
    """Whether blocks may be added to it."""
    owner = region.parent_op
    if isinstance(owner, FunctionOp) or len(region.blocks) > 1:
        return True
    if not isinstance(owner, Op) or owner.has(SingleBlock) or not has_dominance(region):
        return False
    return all(field.blocks is None for field in owner.declaration.regions.fields)


def bind_arguments(block: Block, values: Sequence[Value]) -> None:
    for argument, value in zip(block.arguments, values, strict=True):
        argument.replace_all_uses_with(value)
    block.erase_arguments(range(len(values)))


def move_here(block: Block, arguments: Sequence[ix.Index] = ()) -> Sequence[Value]:
    """Move a block's ops to the insertion point. Gives what its terminator yielded."""
    for old, new in zip(block.arguments, arguments, strict=False):
        if old.has_uses:
            old.replace_all_uses_with(ix.value(new))
    for op in block.ops[:-1]:
        insert(op)
    return block.terminator.operands


def yield_instead(body: Region) -> None:
    """Make each return an `scf.yield`."""
    for end in _exits(body):
        with before(end):
            insert(op_class("scf.yield").create(end.operands, site=end.site))
        end.erase()


def splice(body: Region, arguments: Sequence[Value], types: Sequence[Type]) -> Sequence[Value]:
    """Move a region's ops to the insertion point, and give what it returns.

    One with branches goes into an `scf.execute_region`.
    """
    bind_arguments(body.entry, arguments)
    if not is_straight(body):
        yield_instead(body)
        site = body.entry.terminator.site
        holder = op_class("scf.execute_region").create((), types, regions=[body], site=site)
        return insert(holder).results
    *ops, end = body.entry.ops
    for op in ops:
        insert(op)
    results = end.operands
    end.erase()
    return results


def inline_call(call: Any, callee: Operation, keep_structure: bool = False) -> list[Operation]:
    """Replace a call by a copy of its callee's body, and give the new ops.

    A body with branches joins the caller's blocks where it can, unless `keep_structure`: then
    its ops also keep their own places in a file, for errors at run time.
    """
    body, caller = clone_region(callee.regions[0]), call.location
    if isinstance(call, InliningCasts):
        _cast_signature(call, body)
    ops = list(body.walk())
    for op in ops:
        if not keep_structure or not (isinstance(op.site, tuple) or op.site.file_position()):
            op.site = CallSiteLoc(op.location, caller)
    if keep_structure or is_straight(body) or not takes_branches(call.parent_region):
        with before(call):
            call.replace_with(splice(body, call.call_arguments, call.result_types))
    else:
        _join_blocks(call, body)
    return [op for op in ops if not op.is_erased]


def _cast_signature(call: Any, body: Region) -> None:
    """Make a copy of the callee's body take and return the call's types."""
    entry = body.entry
    old = list(entry.arguments)

    def as_types(values: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        pairs = zip(values, types, strict=True)
        return [value if value.type is type else call.cast(value, type) for value, type in pairs]

    new = [entry.add_argument(each.type, call.site) for each in call.call_arguments]
    with at_start(entry, call.site):
        for argument, value in zip(old, as_types(new, [each.type for each in old]), strict=True):
            argument.replace_all_uses_with(value)
    entry.erase_arguments(range(len(new)))
    for end in _exits(body):
        with before(end, call.site):
            end.operands = as_types(end.operands, call.result_types)


def _join_blocks(call: Any, body: Region) -> None:
    head: Block = call.block
    tail, branch = head.split_before(call), op_class(call.branch_name)
    for end in _exits(body):
        with before(end):
            insert(branch.create(end.operands, successors=[tail], site=end.site))
        end.erase()
    body.entry.inline_into(head, call.call_arguments)
    call.parent_region.take_blocks(body, before=tail)
    call.replace_with([tail.add_argument(result.type, call.site) for result in call.results])


def inline_calls(
    ops: Iterable[Operation],
    home: Operation | None = None,
    wanted: Callable[[Any, Any, bool], bool] = lambda call, callee, can: can,
) -> list[Operation]:
    """Inline the calls among `ops`, and those that this brings in. Gives the callees.

    Names are looked up from `home`, or else from each call. `wanted(call, callee, can)` decides
    each; `can` is false for a callee without a body, and for a recursive call.
    """
    symbols, inlined = Symbols(), dict[Operation, None]()
    pending: list[tuple[Any, tuple[Operation, ...]]] = [(op, ()) for op in ops]
    while pending:
        call, chain = pending.pop()
        if not isinstance(call, CallOp) or isinstance(call.call_target, Value):
            continue
        assert isinstance(call, Operation)
        if (callee := symbols.lookup(home or call, call.call_target)) is None:
            continue
        can = bool(callee.regions[0].blocks) and callee not in chain and not callee.contains(call)
        if wanted(call, callee, can):
            pending += [(op, (*chain, callee)) for op in inline_call(call, callee, True)]
            inlined[callee] = None
    return list(inlined)


def inline_and_erase(entries: Sequence[Operation]) -> None:
    """Inline what a module's entry points call. The callees go, unless something else needs one."""
    callees = inline_calls([op for entry in entries for op in entry.walk()])
    others = [op for each in callees[:1] for op in each.block or () if op not in callees]
    if not any(isinstance(op, CallOp) for each in others for op in each.walk()):
        for callee in callees:
            callee.erase()
