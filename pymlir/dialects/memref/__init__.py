"""The memref dialect: buffers, and views of them."""

from pymlir.dialects.memref import canonical  # noqa: F401
from pymlir.dialects.memref.access import (
    AtomicRMW,
    AtomicYield,
    Copy,
    DmaStart,
    DmaWait,
    GenericAtomicRMW,
    Load,
    Prefetch,
    Store,
)
from pymlir.dialects.memref.allocation import (
    Alloc,
    Alloca,
    AllocaScope,
    AllocaScopeReturn,
    Dealloc,
    GetGlobal,
    Global,
    Realloc,
)
from pymlir.dialects.memref.base import dialect
from pymlir.dialects.memref.casts import AssumeAlignment, Cast, DistinctObjects, MemorySpaceCast
from pymlir.dialects.memref.metadata import (
    Dim,
    ExtractAlignedPointerAsIndex,
    ExtractStridedMetadata,
    Rank,
)
from pymlir.dialects.memref.views import (
    CollapseShape,
    ExpandShape,
    ReinterpretCast,
    Reshape,
    SubView,
    Transpose,
    View,
    reinterpret,
    subview,
)

__all__ = [
    "Alloc", "Alloca", "AllocaScope", "AllocaScopeReturn", "AssumeAlignment", "AtomicRMW",
    "AtomicYield", "Cast", "CollapseShape", "Copy", "Dealloc", "Dim", "DistinctObjects", "DmaStart",
    "DmaWait", "ExpandShape", "ExtractAlignedPointerAsIndex", "ExtractStridedMetadata",
    "GenericAtomicRMW", "GetGlobal", "Global", "Load", "MemorySpaceCast", "Prefetch", "Rank",
    "Realloc", "ReinterpretCast", "Reshape", "Store", "SubView", "Transpose", "View", "dialect",
    "reinterpret", "subview",
]  # fmt: skip
