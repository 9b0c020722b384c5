"""A memref's offset, sizes and strides, as numbers where its type has them."""

from __future__ import annotations

from functools import reduce

from pymlir.dialects import memref
from pymlir.dialects._views import slice_fields
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import MemRefType, Value
from pymlir.transforms import indices as ix
from pymlir.transforms.indices import Index


def strided_metadata(buffer: Value) -> tuple[Index, list[Index], list[Index]]:
    """Of a strided memref. It builds a query only if the type leaves something open."""
    type = ranked(buffer)
    layout = layout_of(type)
    static = [layout.offset, *type.shape, *layout.strides]
    held = memref.ExtractStridedMetadata(buffer).results[1:] if None in static else ()
    found = [held[n] if entry is None else entry for n, entry in enumerate(static)]
    return found[0], found[1 : 1 + type.rank], found[1 + type.rank :]


def flat_view(buffer: Value) -> Value:
    """One dimension from the base pointer, to be indexed by the offset and the strides.

    It ends after the highest element.
    """
    type = ranked(buffer)
    if type.rank == 1 and type.layout is None:
        return buffer
    offset, sizes, strides = strided_metadata(buffer)
    if type.layout is None:
        length = ix.product(sizes)
    else:
        reaches = map(ix.multiply, [ix.subtract(size, 1) for size in sizes], strides)
        length = reduce(ix.add, [ix.maximum(each, 0) for each in reaches], ix.add(offset, 1))
    known = length if isinstance(length, int) else None
    flat = MemRefType([known], type.element, None, type.memory_space)
    return memref.ReinterpretCast(buffer, *slice_fields([0], [length], [1]), type=flat)
