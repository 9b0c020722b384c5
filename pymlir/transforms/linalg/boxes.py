"""Builders of `scf.forall` loops, in which each thread or work-group makes boxes of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from pymlir.analysis.sizes import byte_size
from pymlir.chips import PORTABLE
from pymlir.dialects import linalg, scf, tensor
from pymlir.dialects._views import slice_fields
from pymlir.dialects.gpu.attributes import MAPPINGS
from pymlir.dialects.tensor.base import type_of
from pymlir.ir import Value, at_end, index
from pymlir.ods import is_effect_free
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, generics, shapes

Boxes = tuple[Sequence[Value], Sequence[Index], Sequence[Index]]
"""Parts of some tensors, with their offsets and sizes."""

_FEW, _ENOUGH = 64, 1024
"""So few elements need no work-group; so many keep one busy."""
_SECTOR = 8
"""So many neighbours in memory cost little more to read than one."""
_BUFFERS = 3
"""How many boxes of each tensor a work-group may hold in shared memory."""


def in_boxes(
    counts: Sequence[Index],
    wholes: Sequence[Value],
    work: Callable[[Sequence[Value], Sequence[Value]], Boxes],
) -> scf.Forall:
    """From its numbers and the tensors, each iteration's `work` makes new boxes of those."""
    rank = len(counts)
    loop = scf.Forall.of([0] * rank, counts, [1] * rank, wholes)
    with at_end(loop.body.add_block([*[index] * rank, *loop.result_types])):
        boxes, offsets, sizes = work(loop.induction_variables, loop.shared_arguments)
        fields = slice_fields(offsets, sizes, [1] * len(sizes))
        with at_end(scf.InParallel().regions[0].add_block()):
            for box, whole in zip(boxes, loop.shared_arguments, strict=True):
                tensor.ParallelInsertSlice(box, whole, *fields)
    return loop


def element_at(value: Value, at: Sequence[Index]) -> Value:
    """An iota, or a function of one tensor, is computed here, so that it need not be stored."""
    op, point = value.op, list(map(ix.value, at))
    if not (
        isinstance(op, linalg.Generic)
        and len(op.ins) <= len(op.results) == 1
        and generics.is_parallel(op)
        and op.maps[-1].is_identity
        and not op.payload.arguments[-1].has_uses
        and all(is_effect_free(each) and not each.regions for each in op.payload.ops[:-1])
    ):
        return tensor.Extract(value, point)
    return generics.compute_element(op, point, element_at)


def _divisor(size: Index, most: int) -> int:
    return (
        max(n for n in range(1, max(most, 1) + 1) if size % n == 0) if isinstance(size, int) else 1
    )


def run_length(inputs: Sequence[Value], dim: int) -> int | None:
    """How many elements along `dim` a work-group should take: all, a power of two, or none."""
    shape = type_of(inputs[0]).shape
    sizes = [_ENOUGH if size is None else size for size in shape]
    if (size := shape[dim]) is None or size < 2 or prod(sizes) <= _FEW:
        return None
    each = sum([byte_size(type_of(each).element) for each in inputs]) * _BUFFERS
    room = PORTABLE.workgroup_bytes // each // min(prod(sizes[dim + 1 :]), _SECTOR)
    if room < _FEW:
        return None
    return size if size <= room else min(1 << room.bit_length() - 1, _ENOUGH)


def in_runs(
    inputs: Sequence[Value],
    dim: int,
    length: int,
    work: Callable[[Sequence[Value], Index], Sequence[Value]],
) -> Sequence[Value]:
    """One kernel, whose work-groups each run the ops of `work` on runs of `length` along `dim`.

    `work` also gets the number of elements in a run that exist. The results have whole runs.
    """
    shape = shapes.same_shape(inputs)
    sizes = [length if n == dim else 1 for n in range(len(shape))]
    for n in reversed(range(len(shape))):
        if n != dim:
            most = max(_ENOUGH, length * _SECTOR * (n > dim))
            sizes[n] = _divisor(shape[n], most // prod(sizes))
    counts = list(map(ix.divide_up, shape, sizes))
    is_even = ix.remainder(shape[dim], length) == 0

    def group(numbers: Sequence[Value], _: Sequence[Value]) -> Boxes:
        offsets = list(map(ix.multiply, ix.digits(numbers[0], counts[::-1])[::-1], sizes))

        def element() -> list[Value]:
            at = list(map(ix.add, offsets, builders.point(len(shape))))
            at[dim] = at[dim] if is_even else ix.minimum(at[dim], ix.subtract(shape[dim], 1))
            return [element_at(each, at) for each in inputs]

        count = length if is_even else ix.minimum(ix.subtract(shape[dim], offsets[dim]), length)
        return work(builders.parallel(sizes, [], element), count), offsets, sizes

    padded = list(map(ix.multiply, counts, sizes))
    wholes = [shapes.empty(padded, type_of(each).element) for each in inputs]
    loop = in_boxes([ix.product(counts)], wholes, group)
    loop.mapping = [MAPPINGS["block"].attribute("x")]
    return loop.results
