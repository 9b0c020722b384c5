"""Reorders and merges the loops of a structured op."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import linalg, memref
from pymlir.dialects.linalg.base import is_tensor, shape_of
from pymlir.dialects.memref.base import ranked
from pymlir.dialects.memref.layouts import collapsed_type
from pymlir.ir import AffineMap, Value, before
from pymlir.transforms.linalg.shapes import collapse, expand, sizes_of
from pymlir.transforms.linalg.tileable import with_operands

__all__ = ["flatten", "interchange"]


def interchange(op: linalg.Generic, order: Sequence[int]) -> None:
    """Make loop `order[n]` the `n`th."""
    rank = len(op.iterators)
    if sorted(order) != list(range(rank)):
        raise op.error(f"has {rank} loops, of which {list(order)} is no permutation")
    inverse = AffineMap.projection(rank, [order.index(loop) for loop in range(rank)])
    op.indexing_maps = [each.compose(inverse) for each in op.maps]
    op.iterator_types = [op.iterators[loop] for loop in order]
    for each in op.walk(linalg.Index):
        each.dim = order.index(each.dim) if each.parent_op is op else each.dim


def flatten(op: linalg.StructuredOp) -> linalg.StructuredOp:
    """Replace an elementwise op by one that has a single loop."""
    rank, groups = len(op.iterators), [range(len(op.iterators))]
    is_plain = all(
        each.is_identity or not shape_of(v) for each, v in zip(op.maps, op.operands, strict=True)
    )
    if not is_plain or set(op.iterators) - {"parallel"} or any(op.walk(linalg.Index)):
        raise op.error("can be flattened only if all its operands are indexed alike")
    if rank < 2:
        return op

    def flat(value: Value) -> Value:
        if is_tensor(value) or not shape_of(value):
            return collapse(value, groups) if shape_of(value) else value
        if (type := collapsed_type(ranked(value), groups)) is None:
            raise op.error("can be flattened only if its memrefs are contiguous")
        return memref.CollapseShape(value, groups, type=type)

    with before(op):
        operands = list(map(flat, op.operands))
        twin: linalg.StructuredOp = with_operands(op, operands, operands[len(op.ins) :])
        maps = [
            AffineMap.identity(1) if shape_of(each) else AffineMap(1, 0, ()) for each in operands
        ]
        if isinstance(twin, linalg.Generic | linalg.Elementwise):
            twin.indexing_maps = maps
        if isinstance(twin, linalg.Generic):
            twin.iterator_types = ["parallel"]
        pairs = zip(twin.results, op.outs, strict=False)
        op.replace_with([expand(result, groups, sizes_of(out)) for result, out in pairs])
    return twin
