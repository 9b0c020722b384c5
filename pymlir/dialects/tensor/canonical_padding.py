"""Canonical forms that make one padding of two."""

from __future__ import annotations

from pymlir.dialects._views import Mixed, as_value, known_int, slice_fields
from pymlir.dialects.tensor.base import type_of
from pymlir.dialects.tensor.slices import ExtractSlice, Pad, slice_type
from pymlir.ir import AffineMap, AffineSymbol, Value
from pymlir.ods import split_mixed
from pymlir.rewrite.patterns import canonical


def sum_of(*terms: Mixed) -> Mixed:
    from pymlir.dialects import affine

    known = [each for each in map(known_int, terms) if each is not None]
    values = [as_value(each) for each in terms if known_int(each) is None]
    total = sum(map(AffineSymbol, range(len(values))), sum(known))
    return (
        total
        if isinstance(total, int)
        else affine.Apply(AffineMap(0, len(values), (total,)), values)
    )


def _pad_alike(first: Pad, second: Pad) -> bool:
    return first.padding_value is not None and first.padding_value is second.padding_value


@canonical
def merge_paddings(op: Pad) -> Value | None:
    inner = op.source
    if not isinstance(inner, Pad) or op.nofold or inner.nofold or not _pad_alike(op, inner):
        return None
    high, static_high = split_mixed(list(map(sum_of, op.mixed_high, inner.mixed_high)))
    low, static_low = split_mixed(list(map(sum_of, op.mixed_low, inner.mixed_low)))
    return Pad(inner.source, low, high, static_low, static_high, type=op.type, regions=op.regions)


def _padded_slice(op: Pad) -> ExtractSlice | None:
    """The source, if it is a plain slice that is padded at its far ends alone."""
    source = op.source
    if not isinstance(source, ExtractSlice) or len(source.mixed_sizes) != type_of(op).rank:
        return None
    is_plain = all(known_int(each) == 1 for each in source.mixed_strides)
    return source if is_plain and all(known_int(each) == 0 for each in op.mixed_low) else None


@canonical
def merge_orthogonal_paddings(op: Pad) -> Value | None:
    """Padded tiles of padded tiles, along different dimensions, are padded tiles of the whole."""
    tile = _padded_slice(op)
    if tile is None or not isinstance(first := tile.source, Pad) or first.nofold:
        return None
    if (outer := _padded_slice(first)) is None or not _pad_alike(op, first):
        return None
    offsets, sizes, high = tile.mixed_offsets, tile.mixed_sizes, op.mixed_high
    for dim, (start, amount) in enumerate(zip(outer.mixed_offsets, first.mixed_high, strict=True)):
        if known_int(amount) != 0:
            if known_int(high[dim]) != 0 or sizes[dim] != type_of(first).shape[dim]:
                return None
            sizes[dim], high[dim] = outer.mixed_sizes[dim], amount
        if known_int(offsets[dim]) == 0:
            offsets[dim] = start
        elif known_int(start) != 0 or known_int(amount) != 0:
            return None
    fields = slice_fields(offsets, sizes, tile.mixed_strides)
    source = ExtractSlice(outer.source, *fields, type=slice_type(outer.source, sizes))
    values, static = split_mixed(high)
    return Pad(
        source, op.low, values, op.static_low, static, op.nofold, type=op.type, regions=op.regions
    )
