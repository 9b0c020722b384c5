"""A kernel runs ops in one order, so what feeds a herd must be parted from what waits for it."""

from __future__ import annotations

from pymlir.dialects import affine, air, memref, scf
from pymlir.ir import Operation, before, insert
from pymlir.ods import is_effect_free
from pymlir.transforms.air.early_gets import early_gets
from pymlir.transforms.air.hazards import Hazards, may_clash, shares_origin
from pymlir.transforms.air.promises import Promises

_NESTS = scf.For, scf.Parallel, scf.If, affine.For


def part_early_gets(root: Operation, split: bool) -> None:
    """Let no put wait for an early get to another argument; `split` the loops that hold both."""
    if not (early := early_gets(root)):
        return
    promises = Promises(root, Hazards(root))
    for waiter in dict.fromkeys(early.values()):
        if (steps := _steps(waiter)) is None:
            continue
        late = _tied_to([op for op in steps if op in early], steps, promises.hazards)
        prompt = [op for op in steps if op not in late]
        assert waiter.block is not None
        puts = [
            op for op in waiter.block if isinstance(op, air.ChannelPut) and waiter.is_before(op)
        ]
        first, second = [
            [access for op in ops for access in promises.hazards.accesses(op)]
            for ops in (late, prompt + puts)
        ]
        pairs = [(a, b) for a in first for b in second if not shares_origin(a, b)]
        if promises.keep_apart([pair for pair in pairs if may_clash(*pair)]) and prompt and split:
            with before(waiter):
                copy = insert(waiter.clone())
            twins = dict(zip(waiter.walk(), copy.walk(), strict=True))
            for op in [*prompt, *[twins[each] for each in late]]:
                op.erase()
    promises.mark()


def _steps(waiter: Operation) -> list[Operation] | None:
    """Its transfers and frees; None if it does anything else."""
    steps: list[Operation] = []
    for op in waiter.walk():
        if isinstance(op, air.Transfer | memref.Dealloc) and not op.results:
            steps.append(op)
        elif isinstance(op, _NESTS):
            if op.results:
                return None
        elif not (op.is_terminator or isinstance(op, memref.Alloc) or is_effect_free(op)):
            return None
    return steps


def _tied_to(gets: list[Operation], steps: list[Operation], hazards: Hazards) -> list[Operation]:
    """The gets, with each step that shares a buffer or a channel with one of those found."""
    found = list(gets)
    for known in found:
        for op in [each for each in steps if each not in found]:
            pairs = [(a, b) for a in hazards.accesses(known) for b in hazards.accesses(op)]
            names = [each.chan_name for each in (known, op) if isinstance(each, air.ChannelEnd)]
            if len(set(names)) < len(names) or any(
                shares_origin(*p) and may_clash(*p) for p in pairs
            ):
                found.append(op)
    return found
