"""The xevm dialect: the block accesses, matrix products and ids of Intel's GPUs, lane by lane."""

from pymlir.dialects.xevm.attributes import MMAShape, MMATypes, TargetAttr, dialect
from pymlir.dialects.xevm.blocks import (
    BlockLoad,
    BlockLoad2d,
    BlockPrefetch2d,
    BlockStore,
    BlockStore2d,
)
from pymlir.dialects.xevm.ops import MMA, Id, MemFence, Prefetch

__all__ = [
    "MMA", "BlockLoad", "BlockLoad2d", "BlockPrefetch2d", "BlockStore", "BlockStore2d", "Id",
    "MMAShape", "MMATypes", "MemFence", "Prefetch", "TargetAttr", "dialect",
]  # fmt: skip
