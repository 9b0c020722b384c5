"""A memref's offset, sizes and strides, as numbers where its type has them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pymlir.analysis.sizes import byte_size
from pymlir.dialects import builtin, memref
from pymlir.dialects._views import slice_fields, static_or_none
from pymlir.dialects.memref.base import layout_of, ranked
from pymlir.ir import MemRefType, StridedLayout, Type, Value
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


def retyped(buffer: Value, element: Type) -> Value:
    """The same descriptor, whose offset, sizes and strides now count other elements."""
    type = ranked(buffer).with_element(element)
    return builtin.UnrealizedConversionCast([buffer], result_types=[type]).results[0]


def footprint(dims: Iterable[tuple[Index, Index]]) -> tuple[Index, Index]:
    """Of sizes with their strides: how many elements lie below the first, and how many in all."""
    back: Index = 0
    length: Index = 1
    for size, stride in dims:
        reach = ix.multiply(ix.maximum(ix.subtract(size, 1), 0), stride)
        below = 0 if isinstance(stride, int) and stride >= 0 else ix.minimum(reach, 0)
        back = ix.subtract(back, below)
        length = ix.add(length, ix.subtract(reach, ix.multiply(below, 2)))
    return back, length


class AddressRange(NamedTuple):
    start: Index
    stop: Index

    @classmethod
    def of(cls, buffer: Value, lowest: Index, length: Index) -> AddressRange:
        """The bytes of so many elements, counted from the buffer's aligned pointer."""
        size = byte_size(ranked(buffer).element)
        start = ix.dot([lowest], [size], memref.ExtractAlignedPointerAsIndex(buffer))
        return cls(start, ix.dot([length], [size], start))

    def meets(self, other: AddressRange) -> Value:
        is_before = ix.compare("ult", self.start, other.stop)
        return is_before & ix.compare("ult", other.start, self.stop)


def flat_view(buffer: Value) -> tuple[Value, Index]:
    """Its memory from the lowest element to the highest, and where its first element is in that."""
    type = ranked(buffer)
    if type.rank == 1 and type.layout is None:
        return buffer, 0
    offset, sizes, strides = strided_metadata(buffer)
    if type.layout is None:
        back, length = ix.literal(0), ix.product(sizes)
    else:
        back, length = footprint(zip(sizes, strides, strict=True))
    lowest = ix.subtract(offset, back)
    layout = None if lowest == 0 else StridedLayout((1,), static_or_none(lowest))
    flat = MemRefType([static_or_none(length)], type.element, layout, type.memory_space)
    return memref.ReinterpretCast(buffer, *slice_fields([lowest], [length], [1]), type=flat), back
