"""Forwards stored values to affine loads, and erases the accesses that this leaves needless."""

from __future__ import annotations

from collections.abc import Iterator
from types import UnionType

from pymlir.analysis.dependences import AffineAccess, Dependences, accesses_in
from pymlir.analysis.iterations import Iteration
from pymlir.dialects import affine
from pymlir.ir import Operation, Value
from pymlir.ods import LoopOp
from pymlir.ods.interfaces import RegionBranchOp
from pymlir.transforms.loops import Reordering
from pymlir.transforms.memref.dead_buffers import erase_if_unread

__all__ = ["AffineScalarReplacement"]

_Load = affine.Load | affine.VectorLoad
_Store = affine.Store | affine.VectorStore


def _data(op: AffineAccess) -> Value:
    return op.value if isinstance(op, _Store) else op


def _is_same_place(first: AffineAccess, second: AffineAccess) -> bool:
    if first.memref is not second.memref or _data(first).type is not _data(second).type:
        return False
    run = Iteration()
    return run.results(first.applied) == run.results(second.applied)


def _earlier(op: Operation) -> Iterator[Operation]:
    """The ops that dominate `op` within structured control flow, and the loops around it."""
    while True:
        parent = op.parent_op
        if op.previous_op is not None:
            yield (op := op.previous_op)
        elif parent and isinstance(parent, RegionBranchOp | LoopOp) and op.block.is_entry:  # type: ignore[union-attr]
            if len(op.parent_region.blocks) > 1:  # type: ignore[union-attr]
                return
            op = parent
            yield from [op] if isinstance(op, LoopOp) else []
        else:
            return


def _known_value(load: _Load, source: UnionType, dependences: Dependences) -> Value | None:
    """What an earlier op of the kind `source` found or left there, if it must still be there."""
    for op in _earlier(load):
        if isinstance(op, AffineAccess) and isinstance(op, source) and _is_same_place(op, load):
            return _data(op)
        if any(dependences.conflicts(accesses_in(op), accesses_in(load), op)):
            return None
    return None


def _is_overwritten(store: _Store, dependences: Dependences) -> bool:
    op = store.next_op
    while op is not None and not (isinstance(op, _Store) and _is_same_place(op, store)):
        readers = [each for each in accesses_in(op) if not isinstance(each.op, _Store)]
        if any(dependences.conflicts(accesses_in(store), readers)):
            return False
        op = op.next_op
    return op is not None


class AffineScalarReplacement(Reordering, name="affine-scalrep"):
    """Forward stores to affine loads; erase repeated loads, dead stores and unread buffers."""

    anchor = "func.func"

    def run(self, root: Operation) -> None:
        dependences = self.dependences()
        buffers = self._forward(root, _Store, dependences)
        for store in root.walk():
            if isinstance(store, _Store) and _is_overwritten(store, dependences):
                store.erase()
        for buffer in buffers:
            erase_if_unread(buffer)
        self._forward(root, _Load, dependences)

    def _forward(self, root: Operation, source: UnionType, dependences: Dependences) -> set[Value]:
        """Gives the buffers that have lost a load."""
        buffers = set()
        for load in root.walk():
            if isinstance(load, _Load) and (value := _known_value(load, source, dependences)):
                buffers.add(load.memref)
                load.replace_with(value)
        return buffers
