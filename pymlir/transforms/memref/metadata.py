"""A memref's offset, sizes and strides, as numbers where its type has them."""

from __future__ import annotations

from pymlir.dialects import memref
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import Value
from pymlir.transforms.indices import Index


def strided_metadata(buffer: Value) -> tuple[Index, list[Index], list[Index]]:
    """Of a strided memref. It builds a query only if the type leaves something open."""
    type = ranked(buffer)
    layout = layout_of(type)
    static = [layout.offset, *type.shape, *layout.strides]
    held = memref.ExtractStridedMetadata(buffer).results[1:] if None in static else ()
    found = [held[n] if entry is None else entry for n, entry in enumerate(static)]
    return found[0], found[1 : 1 + type.rank], found[1 + type.rank :]
