"""Removing `vector.mask`: the op inside takes the mask as an operand, or selects by it."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, vector
from pymlir.dialects.vector.base import dims_of
from pymlir.ir import Value, insert
from pymlir.rewrite import Pattern, pattern
from pymlir.rewrite.patterns import Rewritten
from pymlir.transforms.vector import reductions
from pymlir.transforms.vector.building import arranged, both
from pymlir.transforms.vector.transfers import memory_order


@pattern
def dissolve_mask(op: vector.Mask) -> Sequence[Value] | Value:
    inner, mask = op.masked, op.mask
    match inner:
        case vector.Reduction():
            return reductions.masked_reduction(inner, mask)
        case vector.MultiReduction():
            return reductions.multi_reduction(inner, mask)
        case vector.OuterProduct():
            return reductions.outer_product(inner, mask)
        case vector.Contract():
            return reductions.contraction(inner, mask)
        case vector.TransferRead() | vector.TransferWrite() | vector.Gather():
            combined, twin = both(inner.mask, mask), inner.clone()
            twin.mask = combined
            values: Sequence[Value] = insert(twin).results
            if op.passthru and isinstance(inner, vector.TransferRead):
                dims = memory_order(inner)
                mask = mask if dims else vector.Extract.at(mask, 0)
                mask = arranged(mask, dims, inner.vector_type)
        case _:
            values = op.body.entry.terminator.operands
            if op.passthru and dims_of(op.passthru.type) != dims_of(mask.type):
                raise op.error("needs a mask of its result's shape to choose the passthru lanes")
    return arith.Select(mask, values[0], op.passthru) if op.passthru else values


def with_masks(*patterns: Pattern) -> list[Pattern]:
    """These lowerings, and one that first frees their ops from a mask, which can hold just one."""
    kinds = tuple([kind for each in patterns for kind in each.roots])

    @pattern
    def dissolve_mask_first(op: vector.Mask) -> Rewritten:
        return dissolve_mask.function(op) if isinstance(op.masked, kinds) else None

    return [dissolve_mask_first, *patterns]
