"""Patterns that move a `tensor.extract_slice` above the op that it is a slice of."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import affine, tensor
from pymlir.dialects._views import Mixed, as_value, in_bounds, known_int, same_entry
from pymlir.dialects.affine.builders import apply, s0, s1
from pymlir.dialects.linalg.base import shape_of
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import Value, index
from pymlir.ods import split_mixed
from pymlir.rewrite import pattern
from pymlir.transforms.linalg.shapes import collapse, expand
from pymlir.transforms.linalg.tileable import Box, box_of, part_of


def _is_whole(box: Box, dim: int, size: Mixed | None) -> bool:
    is_sized = size is not None and same_entry(box.sizes[dim], size)
    return is_sized and known_int(box.offsets[dim]) == 0


def _is_one_run(box: Box, group: Sequence[int], shape: Sequence[Mixed]) -> bool:
    """Whether, in these dimensions, the box's elements follow one another."""
    wide = [dim for dim in group if known_int(box.sizes[dim]) != 1]
    return all(_is_whole(box, dim, shape[dim]) for dim in group if wide and dim > wide[0])


def _of_expansion(op: tensor.ExpandShape, box: Box) -> Value | None:
    shape = op.mixed_output_shape
    if not all(_is_one_run(box, group, shape) for group in op.reassociation):
        return None
    offsets: list[Mixed] = []
    sizes: list[Mixed] = []
    for group in op.reassociation:
        size: Mixed = 1
        for dim in group:
            size = apply(s0 * s1, (), [size, box.sizes[dim]])
        start = box.offsets[group[0]]
        if len(group) > 1:
            digits = [as_value(box.offsets[dim]) for dim in group]
            start = affine.LinearizeIndex(digits, *split_mixed([shape[dim] for dim in group]), True)
        offsets.append(start)
        sizes.append(size)
    return expand(part_of(op.source, Box(offsets, sizes)), op.reassociation, box.sizes)


def _of_collapse(op: tensor.CollapseShape, box: Box) -> Value | None:
    shape = shape_of(op.source)
    wide = [[dim for dim in group if shape[dim] != 1] for group in op.reassociation]
    for number, dims in enumerate(wide):
        is_simple = known_int(box.sizes[number]) == 1 or _is_whole(
            box, number, shape_of(op)[number]
        )
        if len(dims) > 1 and not (is_simple and all(shape[dim] for dim in dims)):
            return None
    found = Box.whole([size or 0 for size in shape])
    for group, dims, offset, size in zip(op.reassociation, wide, *box, strict=True):
        if len(dims) < 2:
            found = found.with_((dims or group)[0], offset, size)
        elif known_int(size) == 1:
            basis, types = split_mixed([found.sizes[dim] for dim in dims]), [index] * len(dims)
            digits = affine.DelinearizeIndex(as_value(offset), *basis, result_types=types)
            for dim, digit in zip(dims, digits.results, strict=True):
                found = found.with_(dim, digit, 1)
    return collapse(part_of(op.source, found), op.reassociation)


@pattern
def slice_before_reshape(op: tensor.ExtractSlice) -> Value | None:
    source, box, found = op.source, box_of(op), None
    if box is None or len(shape_of(op)) != len(box.sizes) or not box.sizes:
        return None
    if isinstance(source, tensor.ExpandShape) and source.reassociation:
        found = _of_expansion(source, box)
    elif isinstance(source, tensor.CollapseShape):
        found = _of_collapse(source, box)
    return found and cast_to(found, op.type)


@pattern
def merge_slices(op: tensor.ExtractSlice) -> bool:
    """Take a slice of a slice, or of a cast, from their source."""
    source = op.source
    if isinstance(source, tensor.Cast) and (shape := shape_of(source.source)):
        if fits := in_bounds(shape, op.mixed_offsets, op.mixed_sizes, op.mixed_strides):
            op.source = source.source
        return fits
    if not isinstance(source, tensor.ExtractSlice) or not (outer := box_of(source)):
        return False
    if len(outer.offsets) != len(op.static_offsets):
        return False
    pairs = zip(outer.offsets, op.mixed_offsets, strict=True)
    offsets = [apply(s0 + s1, (), pair) for pair in pairs]
    op.source, (op.offsets, op.static_offsets) = source.source, split_mixed(offsets)
    return True
