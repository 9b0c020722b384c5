"""Rewrites `memref.reshape` as a cast whose sizes are explicit."""

from __future__ import annotations

from pymlir.dialects import arith, memref
from pymlir.dialects._views import Mixed, slice_fields
from pymlir.dialects.memref.base import ranked
from pymlir.ir import MemRefType, Operation, Value
from pymlir.rewrite import Pass, convert, pattern
from pymlir.transforms import indices as ix

__all__ = ["MemRefExpand"]


def _is_unranked(op: memref.Reshape) -> bool:
    return not isinstance(op.type, MemRefType)


@pattern
def expand_reshape(op: memref.Reshape) -> Value | None:
    if _is_unranked(op):
        return None
    sizes: list[Mixed] = []
    strides: list[Mixed] = []
    stride: Mixed = 1
    for dim, known in reversed(list(enumerate(ranked(op).shape))):
        size = ix.as_index(memref.Load(op.shape, [ix.value(dim)])) if known is None else known
        sizes, strides = [size, *sizes], [stride, *strides]
        stride = ix.multiply(stride, size) if dim else stride
    return memref.ReinterpretCast(op.source, *slice_fields([0], sizes, strides), type=op.type)


class MemRefExpand(Pass, name="memref-expand", thread_safe=True):
    """Rewrite memref.reshape as memref.reinterpret_cast."""

    def run(self, root: Operation) -> None:
        legal, reshapes = [arith.dialect, memref.dialect], {memref.Reshape: _is_unranked}
        convert(root, [expand_reshape], legal=legal, legal_if=reshapes, fold=True)
