"""Makes copies explicit, and deals them out to threads."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod

from pymlir.dialects import linalg, scf, tensor
from pymlir.dialects.gpu.attributes import MAPPINGS
from pymlir.dialects.linalg.base import element_of, shape_of
from pymlir.ir import Operation, before, bit_width
from pymlir.transforms.linalg.tiling import Tiled, tile_with_forall

__all__ = ["copy_before_insertion", "map_copy_to_threads"]

_MAX_VECTOR_BITS = 128


def copy_before_insertion(op: tensor.InsertSlice | tensor.ParallelInsertSlice) -> Operation:
    """Make the op insert a `linalg.copy` of its source into the slice that it replaces."""
    if isinstance(op.source.op, linalg.Copy):
        return op.source.op
    with before(op.parent_op if isinstance(op.parent_op, scf.InParallel) else op):
        fields = (
            op.offsets,
            op.sizes,
            op.strides,
            op.static_offsets,
            op.static_sizes,
            op.static_strides,
        )
        copy = linalg.Copy(
            [op.source], [tensor.ExtractSlice(op.dest, *fields, type=op.source.type)]
        )
    op.source = copy.results[0]
    return copy


def _threads_for(sizes: Sequence[int], most: int) -> list[int]:
    """A divisor of each size, with the greatest product up to `most`; the last is its size."""
    if len(sizes) == 1:
        return [sizes[0]] if sizes[0] <= most else []
    choices = [
        [count, *rest]
        for count in range(1, min(sizes[0], most) + 1)
        if sizes[0] % count == 0 and (rest := _threads_for(sizes[1:], most // count))
    ]
    return max(choices, key=prod, default=[])


def map_copy_to_threads(op: Operation, threads: int, alignment_bits: int) -> Tiled:
    """Tile a copy or pad of static shape so that each thread moves one vector of each row."""
    result = op.results[0] if op.results else op.operands[-1]
    shape = [size or 0 for size in shape_of(result)]
    if not isinstance(op, linalg.Copy | tensor.Pad) or not 0 < len(shape) <= 3 or 0 in shape:
        raise op.error("must be a linalg.copy or tensor.pad of static shape, and of rank 1 to 3")
    width = bit_width(element_of(result))
    lanes = gcd(max(alignment_bits // width, 1), shape[-1], max(_MAX_VECTOR_BITS // width, 1))
    narrower = [lanes >> shift for shift in range(lanes.bit_length())]
    choices = [_threads_for([*shape[:-1], shape[-1] // each], threads) for each in narrower]
    # Shorter vectors are worth it only if they keep every thread busy.
    if not (
        counts := next((each for each in choices if each and prod(each) == threads), choices[0])
    ):
        raise op.error(f"has rows too long for {threads} threads to copy at once")
    mapping = [MAPPINGS["thread"].attribute(f"linear_dim_{n}") for n in reversed(range(len(shape)))]
    return tile_with_forall(op, threads=counts, mapping=mapping)
