"""Lets a loop carry, as a value, the one part of a tensor or buffer that it keeps updating."""

from __future__ import annotations

from pymlir.analysis.dependences import Dependences, accesses_in
from pymlir.analysis.iterations import Iteration
from pymlir.analysis.memory import is_memref
from pymlir.dialects import scf, tensor, vector
from pymlir.dialects.scf.canonical.passed_values import retyped
from pymlir.ir import Operation, before
from pymlir.rewrite import Pass

__all__ = ["SubsetHoisting", "hoist_subsets", "hoist_transfers"]

_Read = vector.TransferRead | tensor.ExtractSlice


def _are_twins(read: _Read, write: Operation) -> bool:
    """Whether `write` puts back just the elements that `read` takes, given the same base."""
    if isinstance(read, tensor.ExtractSlice):
        is_alike = isinstance(write, tensor.InsertSlice) and write.source.type is read.type
        return is_alike and read.same_slice_as(write)  # type: ignore[arg-type]
    if not isinstance(write, vector.TransferWrite) or read.mask or write.mask:
        return False
    # Out of bounds, the next read would see the padding and not what was written.
    return read.is_plain and write.is_plain and read.touches_same(write)


def _runs(loop: scf.For) -> bool:
    """Whether it has an iteration. Else the hoisted accesses might be out of bounds."""
    run = Iteration()
    run.reach(loop)
    return run.system.implies(run[loop.upper_bound] - run[loop.lower_bound] - 1)


def _carry(loop: scf.For, read: _Read, write: Operation) -> scf.For:
    """Move the read before the loop and the write after it. Gives the loop's replacement."""
    read.replace_all_uses_with(loop.body.entry.add_argument(read.type))
    read.move_before(loop)
    loop.inits = [*loop.inits, read]
    end = loop.body.entry.terminator
    end.operands = [*end.operands, write.operands[0]]
    with before(loop):
        longer = retyped(loop, end.operand_types)
    loop.replace_with(longer.results[:-1])
    write.set_operand(0, longer.results[-1])
    write.move_after(longer)
    return longer


def _hoist_subset(loop: scf.For, number: int) -> scf.For | None:
    whole, write = loop.carried[number], loop.yielded[number].op
    reads = [each for each in whole.users if isinstance(each, _Read) and each.parent_op is loop]
    if write is None or write.parent_op is not loop or len(reads) != 1 or len(whole.users) != 2:
        return None
    (read,) = reads
    if not _are_twins(read, write) or write.operands[1] is not whole:
        return None
    if not write.results[0].has_one_use or write.operands[0] is whole:
        return None
    if any(map(loop.contains, [*read.operands[1:], *write.operands[2:]])):
        return None
    loop.body.entry.terminator.set_operand(number, whole)
    read.set_operand(0, loop.inits[number])
    loop = _carry(loop, read, write)
    loop.results[number].replace_all_uses_with(write.results[0])
    write.set_operand(1, loop.results[number])
    return loop


def hoist_subsets(loop: scf.For) -> scf.For:
    """For the tensors that it carries, and of which it only reads and then writes one part."""
    number = 0
    while number < len(loop.results) and _runs(loop):
        loop, number = _hoist_subset(loop, number) or loop, number + 1
    return loop


def hoist_transfers(loop: scf.For) -> scf.For:
    """For the vectors that it reads from a memref and writes back, and no other op touches."""
    for read in loop.walk(vector.TransferRead):
        if read.parent_op is not loop or not is_memref(read.base) or not _runs(loop):
            continue
        writes = [op for op in read.base.users if op.parent_op is loop and _are_twins(read, op)]
        if any(map(loop.contains, read.operands)) or not writes or writes[0].is_before(read):
            continue
        others = [each for each in accesses_in(loop) if each.op not in (read, writes[0])]
        if not any(Dependences().conflicts(accesses_in(writes[0]), others, loop)):
            loop = _carry(loop, read, writes[0])
    return loop


class SubsetHoisting(Pass, name="loop-invariant-subset-hoisting"):
    """Extract before an scf.for, and insert after it, the part of a tensor that it updates."""

    def run(self, root: Operation) -> None:
        for loop in root.walk(scf.For, post_order=True):
            hoist_subsets(loop)
