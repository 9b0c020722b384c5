"""The xegpu dialect: tiles, gathers and matrix products on Intel GPUs."""

from pymlir.dialects.xegpu.attributes import (
    BlockEncoding,
    Layout,
    MemLayout,
    Range,
    ScatterEncoding,
    Slice,
    dialect,
)
from pymlir.dialects.xegpu.blocks import (
    ConvertLayout,
    CreateNdDesc,
    Dpas,
    LoadNd,
    PrefetchNd,
    StoreNd,
    UpdateNdOffset,
)
from pymlir.dialects.xegpu.scattered import (
    AtomicRMW,
    CreateDesc,
    Load,
    Prefetch,
    Store,
    UpdateOffset,
)
from pymlir.dialects.xegpu.shared_memory import (
    AllocNbarrier,
    CreateMemDesc,
    Fence,
    InitNbarrier,
    LoadMatrix,
    NbarrierArrive,
    NbarrierWait,
    StoreMatrix,
)
from pymlir.dialects.xegpu.types import MemDesc, NamedBarrier, TensorDesc

__all__ = [
    "AllocNbarrier", "AtomicRMW", "BlockEncoding", "ConvertLayout", "CreateDesc", "CreateMemDesc",
    "CreateNdDesc", "Dpas", "Fence", "InitNbarrier", "Layout", "Load", "LoadMatrix", "LoadNd",
    "MemDesc", "MemLayout", "NamedBarrier", "NbarrierArrive", "NbarrierWait", "Prefetch",
    "PrefetchNd", "Range", "ScatterEncoding", "Slice", "Store", "StoreMatrix", "StoreNd",
    "TensorDesc", "UpdateNdOffset", "UpdateOffset", "dialect",
]  # fmt: skip
