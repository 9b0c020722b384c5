"""Lowers structured control flow to blocks and branches."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, cf, scf
from pymlir.dialects._structured import inline_body
from pymlir.ir import (
    Attribute,
    Block,
    DenseElementsAttr,
    Operation,
    Region,
    Value,
    VectorType,
    at_end,
    before,
    i64,
)
from pymlir.ods import SingleBlock
from pymlir.rewrite import Pass, Pattern, convert, option, pattern
from pymlir.transforms.core.block_splitting import split_off_head
from pymlir.transforms.scf.forall import forall_to_parallel

__all__ = ["ConvertSCFToCF", "patterns"]


def _open(op: Operation) -> tuple[Block, Block]:
    """The block that runs up to `op`, with no terminator yet, and the one that goes on after it."""
    parent, rest = op.parent_op, op.block
    assert parent is not None and rest is not None
    if parent.has(SingleBlock) and parent.dialect_name != "scf":
        raise op.error(f"cannot become branches inside '{parent.name}', which has one block")
    return split_off_head(op), rest


def _inline(region: Region, following: Block, target: Block) -> Block:
    """Move the region's blocks before `following`, with branches to `target` for its yields."""
    entry = region.entry
    for block in region.blocks:
        if isinstance(last := block.last_op, scf.Yield):
            with before(last):
                cf.Br(target, last.values)
            last.erase()
    assert following.parent_region is not None
    following.parent_region.take_blocks(region, before=following)
    return entry


def _receive_results(op: Operation, block: Block) -> list[Value]:
    return [block.add_argument(type, op.site) for type in op.result_types]


def _loop_hints(op: Operation) -> dict[str, Attribute]:
    """The llvm dialect's attributes, which LLVM expects on a loop's back edge."""
    return {
        name: value
        for name, value in op.attributes.items()
        if getattr(value, "full_name", "").startswith("llvm.")
    }


@pattern
def lower_for(op: scf.For) -> Sequence[Value]:
    head, rest = _open(op)
    test, last = op.body.entry, op.body.blocks[-1].terminator
    counter, *carried = test.arguments
    with before(last, op.site):
        cf.Br(test, [arith.AddI(counter, op.step), *last.operands], attributes=_loop_hints(op))
    last.erase()
    body = test.split_before(test.first_op)
    _inline(op.body, rest, rest)
    with at_end(head):
        cf.Br(test, [op.lower_bound, *op.inits])
    with at_end(test):
        more = arith.CmpI("ult" if op.unsigned else "slt", counter, op.upper_bound)
        cf.CondBr(more, body, (), rest, ())
    return carried


@pattern
def lower_if(op: scf.If) -> Sequence[Value]:
    head, join = _open(op)
    if op.results:
        rest, join = join, split_off_head(op)
        with at_end(join):
            cf.Br(rest)
    then = _inline(op.then_region, join, join)
    otherwise = _inline(op.else_region, join, join) if op.else_region.blocks else join
    with at_end(head):
        cf.CondBr(op.condition, then, (), otherwise, ())
    return _receive_results(op, join)


@pattern
def lower_execute_region(op: scf.ExecuteRegion) -> Sequence[Value]:
    head, rest = _open(op)
    with at_end(head):
        cf.Br(_inline(op.body, rest, rest))
    return _receive_results(op, rest)


@pattern
def lower_index_switch(op: scf.IndexSwitch) -> Sequence[Value]:
    head, rest = _open(op)
    targets = [_inline(region, rest, rest) for region in op.case_regions]
    default = _inline(op.default_region, rest, rest)
    values = DenseElementsAttr.of(VectorType((len(targets),), i64), op.cases) if targets else None
    with at_end(head):
        selector = arith.IndexCast(op.selector, type=i64)
        cf.Switch(selector, default, (), values, targets, [()] * len(targets))
    return _receive_results(op, rest)


@pattern
def lower_while(op: scf.While) -> Sequence[Value]:
    head, rest = _open(op)
    test, check, last = op.before.entry, op.before.blocks[-1].terminator, op.after.entry.first_op
    assert isinstance(check, scf.Condition)
    results = check.values
    _inline(op.before, rest, rest)
    if isinstance(last, scf.Yield) and list(last.values) == op.after.arguments:
        body, hints = test, _loop_hints(op)
    else:
        end = op.after.blocks[-1]
        body, hints = _inline(op.after, rest, test), {}
        end.terminator.attributes = _loop_hints(op)
    with before(check):
        cf.CondBr(check.condition, body, results, rest, (), attributes=hints)
    check.erase()
    with at_end(head):
        cf.Br(test, op.inits)
    return results


@pattern
def lower_parallel(op: scf.Parallel) -> Sequence[Value]:
    reduce = op.body.entry.terminator
    loops: list[scf.For] = []
    for bounds in zip(op.lower_bounds, op.upper_bounds, op.steps, strict=True):
        with at_end(loops[-1].body.entry) if loops else before(op):
            loop = scf.For(*bounds, loops[-1].carried if loops else op.inits)
            if loops:
                scf.Yield(loop.results)
        loop.body.add_block([loop.step.type, *loop.result_types])
        loops.append(loop)
    body = loops[-1].body.entry
    loops[-1].attributes = _loop_hints(op)
    op.body.entry.inline_into(body, [each.induction_variable for each in loops])
    parts = zip(reduce.regions, loops[-1].carried, reduce.operands, strict=True)
    combined = [inline_body(region, reduce, pair)[0] for region, *pair in parts]
    reduce.erase()
    with at_end(body):
        scf.Yield(combined)
    return loops[0].results


@pattern
def lower_forall(op: scf.Forall) -> bool:
    forall_to_parallel(op)
    return True


def patterns() -> list[Pattern]:
    """For a conversion, which lowers outer ops first."""
    return [
        lower_for, lower_if, lower_execute_region, lower_index_switch, lower_while, lower_parallel,
        lower_forall,
    ]  # fmt: skip


class ConvertSCFToCF(Pass, name="convert-scf-to-cf", thread_safe=True):
    """Lower the scf dialect to blocks and branches."""

    allow_pattern_rollback: bool = option(default=True, help="no effect: nothing is rolled back")

    def run(self, root: Operation) -> None:
        for branch in root.walk(scf.If):
            branch.fold()
        convert(root, patterns(), illegal=[scf.dialect])
