"""Rewrites `memref.realloc` as an allocation and a copy."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import memref, scf
from pymlir.dialects._views import Mixed, slice_fields
from pymlir.dialects.memref.base import ranked
from pymlir.ir import Operation, Value, before
from pymlir.rewrite import Pass, option
from pymlir.transforms import indices as ix

__all__ = ["ExpandRealloc"]


def _expanded(op: memref.Realloc, frees: bool) -> Sequence[Value]:
    (had,), (wanted,) = ranked(op.source).shape, ranked(op).shape
    old: Mixed = memref.Dim(op.source, ix.value(0)) if had is None else had
    new: Mixed = op.size or wanted or 0

    def grow() -> list[Value]:
        larger = memref.Alloc([op.size] if op.size else [], alignment=op.alignment, type=op.type)
        memref.Copy(op.source, memref.subview(larger, [0], [old]))
        if frees:
            memref.Dealloc(op.source)
        return [larger]

    def keep() -> list[Value]:
        return [memref.ReinterpretCast(op.source, *slice_fields([0], [new], [1]), type=op.type)]

    if isinstance(old, int) and isinstance(new, int):
        return grow() if old < new else keep()
    return scf.if_(ix.compare("ult", old, new), grow, keep)


class ExpandRealloc(Pass, name="expand-realloc"):
    """Rewrite memref.realloc: a buffer that grows is copied to a new one, and any other is cast."""

    emit_deallocs: bool = option(default=True, help="free the buffer that was copied")

    def run(self, root: Operation) -> None:
        for op in root.walk(memref.Realloc):
            with before(op):
                op.replace_with(_expanded(op, self.emit_deallocs))
